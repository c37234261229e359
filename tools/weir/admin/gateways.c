// SPDX-License-Identifier: GPL-2.0
/* Finding the gateways and reading their status. Any user can pose as one, so all is checked. */
#include <fcntl.h>

#include "../../common/system.h"
#include "gateways.h"

#define ANSWER_MS 5000
#define GATEWAYS_OF_A_USER_MAX 16
#define ADDRESS_CHARACTERS "0123456789abcdef.:[]"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
/* In the Flags column of /proc/net/unix. */
#define LISTENING "00010000"

static bool receive(int fd, void *bytes, size_t length)
{
	return recv(fd, bytes, length, MSG_WAITALL) == (ssize_t)length;
}

static bool is_made_of(const char *text, size_t size, const char *characters)
{
	return memchr(text, '\0', size) && !text[strspn(text, characters)];
}

static bool is_well_formed(const struct gateway_status *status)
{
	if (status->layout != STATUS_LAYOUT ||
	    !is_made_of(status->address, sizeof(status->address), ADDRESS_CHARACTERS))
		return false;
	for (size_t key = 0; key < COUNTED_APIS; key++) {
		const char *name = status->api_names[key];

		if (!is_made_of(name, sizeof(status->api_names[key]), LETTERS))
			return false;
		for (size_t earlier = 0; *name && earlier < key; earlier++)
			if (!strcmp(name, status->api_names[earlier]))
				return false;
	}
	return true;
}

static bool read_status(int fd, struct gateway *gateway)
{
	struct gateway_status status;

	if (fcntl(fd, F_SETFL, 0) || !receive(fd, &status, sizeof(status)) ||
	    !is_well_formed(&status) || (gateway->owner && status.user_count > 1))
		return false;
	while (gateway->user_count < status.user_count) {
		struct user_status user;

		if (!receive(fd, &user, sizeof(user)) ||
		    (gateway->owner && user.uid != gateway->owner))
			return false;
		*APPEND(gateway->users, gateway->user_count) = user;
	}
	gateway->status = status;
	return true;
}

/* However many sockets another user opens, they cost little time and memory. */
static bool is_worth_asking(const struct gateways *gateways, uid_t owner)
{
	size_t count = 0;

	if (!owner || owner == geteuid())
		return true;
	if (geteuid())
		return false;
	for (size_t i = 0; i < gateways->count; i++) {
		const struct gateway *earlier = &gateways->all[i];

		if (earlier->owner == owner &&
		    (!earlier->answered || ++count == GATEWAYS_OF_A_USER_MAX))
			return false;
	}
	return true;
}

static bool is_listed(const struct gateways *gateways, const struct gateway *gateway)
{
	for (size_t i = 0; i < gateways->count; i++)
		if (gateways->all[i].answered && gateways->all[i].owner == gateway->owner &&
		    !strcmp(gateways->all[i].status.address, gateway->status.address))
			return true;
	return false;
}

static void ask(struct gateways *gateways, int fd)
{
	struct gateway gateway = { 0 };
	struct ucred peer;
	bool answered;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    !is_worth_asking(gateways, peer.uid))
		return;
	gateway.owner = peer.uid;
	gateway.pid = peer.pid;
	start_interrupting(ANSWER_MS);
	answered = read_status(fd, &gateway);
	stop_interrupting();
	/* Two with one address would repeat a series, and Prometheus would refuse them all. */
	if (answered && !is_listed(gateways, &gateway)) {
		gateway.answered = true;
	} else {
		free(gateway.users);
		gateway = (struct gateway){ .owner = peer.uid, .pid = peer.pid };
	}
	*APPEND(gateways->all, gateways->count) = gateway;
}

static void connect_and_ask(struct gateways *gateways, const char *name)
{
	/* It must not wait for a place in the queue of a socket whose owner is still unknown. */
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	socklen_t length = make_unix_address(&address, name);

	if (fd < 0)
		return;
	address.sun_path[0] = '\0';
	if (!connect(fd, (struct sockaddr *)&address, length))
		ask(gateways, fd);
	close_untrusted(fd);
}

static int by_text(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Returns the count of *@names, which are sorted. */
static size_t list_sockets(char ***names)
{
	FILE *table = fopen("/proc/net/unix", "re");
	char line[256], flags[9], name[64];
	size_t count = 0;

	if (!table)
		return 0;
	while (fgets(line, sizeof(line), table))
		if (sscanf(line, "%*s %*s %*s %8s %*s %*s %*s %63s", flags, name) == 2 &&
		    !strcmp(flags, LISTENING) &&
		    !strncmp(name, "@" STATUS_SOCKET_PREFIX, strlen("@" STATUS_SOCKET_PREFIX)))
			*APPEND(*names, count) = must(strdup(name));
	fclose(table);
	if (count)
		qsort(*names, count, sizeof(**names), by_text);
	return count;
}

void gateways_take(struct gateways *gateways)
{
	char **names = NULL;
	size_t count = list_sockets(&names);

	*gateways = (struct gateways){ 0 };
	/* A name with a newline in it can make the table repeat another's. */
	for (size_t i = 0; i < count; i++)
		if (!i || strcmp(names[i], names[i - 1]) != 0)
			connect_and_ask(gateways, names[i]);
	while (count)
		free(names[--count]);
	free(names);
}

void gateways_free(struct gateways *gateways)
{
	for (size_t i = 0; i < gateways->count; i++)
		free(gateways->all[i].users);
	free(gateways->all);
}

bool gateway_told_all(const struct gateway *gateway)
{
	return gateway->answered && (!geteuid() || geteuid() == gateway->owner);
}
