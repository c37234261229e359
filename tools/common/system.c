// SPDX-License-Identifier: MIT
/* Small questions to the system: paths, names, clocks, sockets and systemd. */
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stddef.h>
#include <time.h>

#include "parse.h"
#include "system.h"

char *node_path(const char *topic)
{
	return format_text("%s%s", strchr(topic, '/') ? "" : NODE_DIRECTORY "/", topic);
}

const char *user_name(uint32_t uid)
{
	const struct passwd *user = getpwuid(uid);
	static char number[16];

	snprintf(number, sizeof(number), "%u", uid);
	return user ? user->pw_name : number;
}

const char *unix_group_name(uint32_t gid)
{
	const struct group *group = getgrgid(gid);
	static char number[16];

	snprintf(number, sizeof(number), "%u", gid);
	return group ? group->gr_name : number;
}

char *owner_name(uint32_t uid, uint32_t gid)
{
	return format_text("%s:%s", user_name(uid), unix_group_name(gid));
}

const char *process_name(uint32_t pid)
{
	static char name[64];
	size_t length = 0;
	char path[32];
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%u/comm", pid);
	file = fopen(path, "re");
	if (file) {
		length = fread(name, 1, sizeof(name), file);
		fclose(file);
	}
	name[length ? length - 1 : 0] = '\0';
	return name;
}

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t wall_time(void)
{
	return read_clock(CLOCK_REALTIME);
}

int64_t steady_time(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

bool socket_has_option(int fd, int option, int wanted)
{
	socklen_t size = sizeof(int);
	int value;

	return !getsockopt(fd, SOL_SOCKET, option, &value, &size) && value == wanted;
}

socklen_t make_unix_address(struct sockaddr_un *address, const char *path)
{
	size_t length = strlen(path);

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (!length || length >= sizeof(address->sun_path))
		return 0;
	memcpy(address->sun_path, path, length + 1);
	return offsetof(struct sockaddr_un, sun_path) + length;
}

static timer_t interrupter;

static void on_interruption(int number)
{
	(void)number;
}

/* With SIGURG, since a stray one does no harm, and SIGALRM has another use. */
void start_interrupting(unsigned int ms)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG };
	const struct itimerspec times = { .it_value = { ms / 1000, ms % 1000 * NS_PER_MS },
					  .it_interval.tv_nsec = NS_PER_MS };

	sigaction(SIGURG, &(struct sigaction){ .sa_handler = on_interruption }, NULL);
	if (timer_create(CLOCK_MONOTONIC, &event, &interrupter))
		exit(fail("cannot make a timer: %s", strerror(errno)));
	timer_settime(interrupter, 0, &times, NULL);
}

void stop_interrupting(void)
{
	timer_delete(interrupter);
	signal(SIGURG, SIG_DFL);
}

void close_untrusted(int fd)
{
	start_interrupting(1);
	close(fd);
	stop_interrupting();
}

void notify_ready(void)
{
	static const char ready[] = "READY=1";
	struct sockaddr_un address;
	socklen_t length = make_unix_address(&address, getenv("NOTIFY_SOCKET") ?: "");
	int fd;

	if (!length)
		return;
	if (address.sun_path[0] == '@')
		address.sun_path[0] = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || sendto(fd, ready, strlen(ready), 0, (struct sockaddr *)&address, length) < 0)
		note("cannot write to NOTIFY_SOCKET: %s", strerror(errno));
	if (fd >= 0)
		close(fd);
}

int count_passed_sockets(void)
{
	const char *pid = getenv("LISTEN_PID"), *number = getenv("LISTEN_FDS");

	if (!pid || !number || strtol(pid, NULL, 10) != getpid())
		return 0;
	return (int)parse_number("LISTEN_FDS", number, 0, PASSED_SOCKETS_MAX);
}
