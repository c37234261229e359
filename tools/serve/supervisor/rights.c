// SPDX-License-Identifier: MIT
/* Changing user, and dropping what a change of user leaves. */
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "../../common/system.h"
#include "child.h"
#include "rights.h"

#define NOGROUP 65534

static long call_capabilities(long number, struct __user_cap_data_struct *sets)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };

	return syscall(number, &header, sets);
}

bool may_change_user(void)
{
	const uint32_t needed = 1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_KILL;
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !geteuid() && !call_capabilities(SYS_capget, sets) &&
	       (sets[0].effective & needed) == needed;
}

static gid_t group_of_user(uid_t uid)
{
	const struct passwd *known;

	if (uid == geteuid())
		return getegid();
	known = getpwuid(uid);
	if (known)
		return known->pw_gid;
	/* A uid without an account gets the gid of that number, unless that is somebody's group. */
	return getgrgid(uid) ? NOGROUP : uid;
}

static int change_ids(uid_t uid, bool with_groups)
{
	gid_t gid = group_of_user(uid);
	const struct passwd *known = with_groups ? getpwuid(uid) : NULL;

	if (uid != geteuid() && (known ? initgroups(known->pw_name, gid) : setgroups(0, NULL)))
		return -1;
	return setresgid(gid, gid, gid) || setresuid(uid, uid, uid);
}

/* The environment is that of whoever started the gateway, and may hold secrets. */
static void erase_environment(void)
{
	for (char **each = environ; each && *each; each++)
		explicit_bzero(*each, strlen(*each));
	clearenv();
}

/*
 * The module gives a service's cgroup one rate, but a process with a login uid spends its user's.
 * The kernel may refuse to replace a login uid, and the one that is there then serves as well.
 */
static void log_in(uid_t uid)
{
	int fd = open("/proc/self/loginuid", O_WRONLY | O_CLOEXEC);

	if (fd < 0 || (dprintf(fd, "%u", uid) < 0 && errno != EPERM))
		note("%s shares topics' rates with the gateway's other users: /proc/self/loginuid: %s",
		     user_name(uid), strerror(errno));
	if (fd >= 0)
		close(fd);
}

int become_user(uid_t uid, bool with_groups)
{
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	bool other = uid != geteuid();
	pid_t supervisor = getppid();

	/* Before the change, so that the user's process never holds the supervisor's. */
	if (dup2(CHILD_LOG, STDERR_FILENO) < 0 || close(CHILD_LOG) || chdir("/"))
		return fail("cannot prepare a new process: %s", strerror(errno));
	if (other)
		erase_environment();
	if (other && with_groups)
		log_in(uid);
	/* Ambient capabilities and SECBIT_NO_SETUID_FIXUP would outlast the change of user. */
	if (change_ids(uid, with_groups) || (uid && call_capabilities(SYS_capset, none)) ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || (other && prctl(PR_SET_DUMPABLE, 0)))
		return fail("cannot run as %s: %s", user_name(uid), strerror(errno));
	/* A change of user clears this, and the supervisor may have died meanwhile. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != supervisor)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
