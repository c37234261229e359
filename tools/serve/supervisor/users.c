// SPDX-License-Identifier: MIT
/* The table of users, which is fixed at the start, and their counters. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "../../common/system.h"
#include "rights.h"
#include "settings.h"
#include "users.h"
#include "worker_process.h"

#define RESTART_MS 200
#define BACKLOG_MAX 4096
/* Descriptors for listeners and for whatever is open for a moment. */
#define SPARE_DESCRIPTORS 128
/* A channel, a log and the counters. */
#define DESCRIPTORS_OF_A_WORKER 3

static bool map_counters(struct user *user)
{
	int fd = memfd_create("counters", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	void *mapped = MAP_FAILED;

	/* Without the seals, a worker could shrink the file and so crash the supervisor. */
	if (fd >= 0 && !ftruncate(fd, sizeof(struct counters)) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		mapped = mmap(NULL, sizeof(struct counters), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			      0);
	if (mapped == MAP_FAILED) {
		note_limited("cannot start %s: %m", user->backlog.role.name);
		close(fd);
		return false;
	}
	/* The authenticator is forked with no exec. */
	madvise(mapped, sizeof(struct counters), MADV_DONTFORK);
	user->counters = mapped;
	user->counters_fd = fd;
	return true;
}

static struct child *start_worker(struct backlog *backlog)
{
	struct user *user = (struct user *)backlog;

	if (!user->counters && !map_counters(user))
		return NULL;
	return worker_process_start(&backlog->role, user->uid, user->counters_fd);
}

static void clear_gauges(struct backlog *backlog)
{
	struct counters *shared = ((struct user *)backlog)->counters;

	shared->connections = 0;
	shared->groups = 0;
	shared->members = 0;
	shared->state_bytes = 0;
}

static void add_user(struct users *users, uid_t uid, bool local)
{
	for (size_t i = 0; i < users->count; i++) {
		if (users->all[i].uid == uid) {
			users->all[i].local |= local;
			return;
		}
	}
	*APPEND(users->all, users->count) = (struct user){ .uid = uid, .local = local };
}

static void add_identities(struct users *users, const struct identities *identities)
{
	for (size_t i = 0; i < identities->count; i++)
		add_user(users, identities->all[i].uid, false);
}

static int by_uid(const void *left, const void *right)
{
	const struct user *a = left, *b = right;

	return COMPARE(a->uid, b->uid);
}

/* Every backlog can be full at once, and there is still a descriptor for the next connection. */
static size_t share_descriptors(size_t backlogs)
{
	struct rlimit files;
	rlim_t share;

	getrlimit(RLIMIT_NOFILE, &files);
	share = (files.rlim_cur - MIN(files.rlim_cur, SPARE_DESCRIPTORS)) / backlogs;
	if (share <= DESCRIPTORS_OF_A_WORKER)
		return 1;
	return MIN(share - DESCRIPTORS_OF_A_WORKER, BACKLOG_MAX);
}

int users_init(struct users *users, bool with_self)
{
	if (with_self)
		add_user(users, geteuid(), true);
	for (size_t i = 0; i < settings.allowed_count; i++)
		add_user(users, settings.allowed[i], true);
	add_identities(users, &settings.auth.sasl_users);
	add_identities(users, &settings.auth.certificate_users);
	if (settings.auth.anonymous)
		add_user(users, settings.auth.anonymous, false);
	if (users->count)
		qsort(users->all, users->count, sizeof(*users->all), by_uid);
	users->backlog_limit = share_descriptors(users->count + 1);

	for (struct user *user = users->all; user < users->all + users->count; user++) {
		if (user->uid != geteuid() && !may_change_user())
			return fail(
				"cannot serve %s: only root may run a worker as another user; %s",
				user_name(user->uid),
				geteuid() ? "use sudo, or let that user run 'weir serve'" :
					    "it needs CAP_SETUID, CAP_SETGID and CAP_KILL");
		user->backlog = (struct backlog){
			.role.name = format_text("the worker of %s", user_name(user->uid)),
			.start = start_worker,
			.detach = clear_gauges,
			.restart_ms = RESTART_MS,
			.limit = users->backlog_limit,
		};
		backlog_init(&user->backlog);
	}
	return EXIT_SUCCESS;
}

struct user *users_find(const struct users *users, uid_t uid)
{
	const struct user wanted = { .uid = uid };

	if (!users->count)
		return NULL;
	return bsearch(&wanted, users->all, users->count, sizeof(wanted), by_uid);
}
