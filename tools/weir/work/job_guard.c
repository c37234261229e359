// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping a job to one run at a time.
 *
 * The guard outlives a worker that is killed, and adopts whatever the command starts, even in
 * another session. So it can end all of the job. Until it has, it holds a lock on a byte of the
 * topic's node, by which the guard of the job's next run finds it and waits for it.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "../../common/system.h"
#include "job_guard.h"

/* Between SIGTERM and SIGKILL. */
#define TERM_GRACE_MS 2000
/* A filter on the command's output, as in "exec > >(logger)", gets this long to end by itself. */
#define LEFTOVER_GRACE_MS 100
/* An earlier run that is still there after this is stuck in the kernel, or not ours to kill. */
#define EARLIER_RUN_MS 10000
#define LOOK_MS 5
#define NO_DEADLINE INT64_MAX

static int64_t in_ms(uint64_t ms)
{
	return steady_time() + (int64_t)ms * NS_PER_MS;
}

/* Returns the signal, or 0 at the deadline. */
static int wait_for_signal(const struct guard *guard, int64_t deadline)
{
	int64_t left = MIN(MAX(deadline - steady_time(), 0), 3600 * NS_PER_SECOND);
	const struct timespec timeout = { left / NS_PER_SECOND, left % NS_PER_SECOND };
	siginfo_t info;
	sigset_t all;
	int number;

	sigfillset(&all);
	number = sigtimedwait(&all, &info, &timeout);
	/* A job that sends a stop signal to its parent means the worker, so pass it on. */
	if ((number == SIGTERM || number == SIGINT || number == SIGHUP) && info.si_pid &&
	    getsid(info.si_pid) == getpid() && getppid() == guard->worker)
		kill(guard->worker, number);
	return MAX(number, 0);
}

static bool is_own_process(pid_t pid)
{
	char path[32];
	struct stat process;

	snprintf(path, sizeof(path), "/proc/%d", pid);
	/* A process that has changed its user shows as root's there, but takes our signals. */
	return !stat(path, &process) &&
	       (process.st_uid == geteuid() || (geteuid() && !kill(pid, 0)));
}

/* Any reader of the topic can take locks on its node, so only our own user's count. */
static pid_t earlier_guard(const struct guard *guard)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = guard->lock, .l_len = 1 };

	if (fcntl(guard->setup->node, F_GETLK, &lock) || lock.l_type == F_UNLCK ||
	    lock.l_len != 1 || lock.l_pid <= 0 || !is_own_process(lock.l_pid))
		return 0;
	return lock.l_pid;
}

/* Kill any earlier run of the job, and take its lock. False if this run is cancelled meanwhile. */
static bool take_over(const struct guard *guard)
{
	const struct flock lock = { .l_type = F_RDLCK, .l_start = guard->lock, .l_len = 1 };
	int64_t deadline = in_ms(EARLIER_RUN_MS);
	pid_t earlier;

	while (guard->repeated && steady_time() < deadline && (earlier = earlier_guard(guard))) {
		int number;

		kill(earlier, GUARD_KILL);
		number = wait_for_signal(guard, in_ms(LOOK_MS));
		if (number == GUARD_KILL || number == GUARD_CANCEL)
			return false;
	}
	fcntl(guard->setup->node, F_SETLK, &lock);
	return true;
}

static NORETURN void become_command(const struct guard *guard, pid_t parent)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action;

	/* The worker's handlers must not take a signal that comes before the exec. */
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		if (!sigaction(caught[i], NULL, &action) && action.sa_handler != SIG_IGN)
			signal(caught[i], SIG_DFL);
	signal(SIGPIPE, SIG_DFL);
	guard->result->pid = getpid();
	if (!setpgid(0, 0) && !prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent &&
	    dup2(guard->input, STDIN_FILENO) >= 0 && !fcntl(STDIN_FILENO, F_SETFD, 0) &&
	    !sigprocmask(SIG_SETMASK, &guard->usual, NULL))
		execvp(guard->setup->command[0], guard->setup->command);
	guard->result->error = errno;
	_exit(127);
}

/*
 * Whether the command has ended. This reaps every other child, but leaves the command a zombie so
 * that its process group's id cannot be reused.
 */
static bool has_ended(pid_t command)
{
	for (;;) {
		siginfo_t info = { 0 };

		if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) || !info.si_pid)
			return false;
		if (info.si_pid == command)
			return true;
		waitpid(info.si_pid, NULL, 0);
	}
}

static enum job_end supervise(const struct guard *guard, pid_t command)
{
	int64_t deadline = guard->setup->timeout_ms ? in_ms(guard->setup->timeout_ms) : NO_DEADLINE;
	enum job_end end = JOB_ENDED;

	while (!has_ended(command)) {
		int number = wait_for_signal(guard, deadline);
		bool late = steady_time() >= deadline && !has_ended(command);

		if (number == GUARD_KILL || (late && end != JOB_ENDED))
			return end != JOB_ENDED ? end : JOB_CANCELLED;
		if (end == JOB_ENDED && (late || number == GUARD_CANCEL)) {
			end = late ? JOB_TIMED_OUT : JOB_CANCELLED;
			kill(-command, SIGTERM);
			kill(-command, SIGCONT);
			deadline = in_ms(TERM_GRACE_MS);
		}
	}
	return end;
}

static pid_t parent_of(const char *pid)
{
	char path[NAME_MAX + 16], text[512];
	const char *after_name;
	ssize_t length;
	int fd;

	snprintf(path, sizeof(path), "/proc/%s/stat", pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	if (fd >= 0)
		close(fd);
	text[MAX(length, 0)] = '\0';
	/* The name is in brackets. A letter for the state follows, and then the parent. */
	after_name = strrchr(text, ')');
	return after_name && strlen(after_name) > 4 ? (pid_t)strtol(after_name + 4, NULL, 10) : 0;
}

/* Only the guard can reap its children, so their pids cannot be reused during the scan. */
static void kill_children(void)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;

	while (processes && (entry = readdir(processes))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && parent_of(entry->d_name) == getpid()) {
			kill(-pid, SIGKILL);
			kill(pid, SIGKILL);
		}
	}
	if (processes)
		closedir(processes);
}

static bool has_children(void)
{
	pid_t pid;

	do
		pid = waitpid(-1, NULL, WNOHANG);
	while (pid > 0);
	return !pid;
}

/*
 * The guard is a subreaper and inherits each dead child's children, so repeat until none is left.
 */
static void end_descendants(const struct guard *guard, int64_t deadline)
{
	while (has_children()) {
		if (steady_time() >= deadline)
			kill_children();
		if (wait_for_signal(guard, MAX(deadline, in_ms(LOOK_MS))) == GUARD_KILL)
			deadline = 0;
	}
}

void guard_job(const struct guard *guard)
{
	struct job_result *result = guard->result;
	pid_t self = getpid(), command;
	enum job_end end = JOB_CANCELLED;

	/*
	 * With its own session and name, the guard escapes signals for the worker's process group
	 * and 'killall weir'.
	 */
	setsid();
	prctl(PR_SET_NAME, "job-guard");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, GUARD_KILL);
	result->status = W_EXITCODE(0, SIGTERM);
	if (getppid() == guard->worker && take_over(guard)) {
		command = fork();
		if (!command)
			become_command(guard, self);
		if (command < 0) {
			result->error = errno;
		} else {
			setpgid(command, command);
			end = supervise(guard, command);
			if (end != JOB_ENDED) {
				kill(-command, SIGKILL);
				kill(command, SIGKILL);
			}
			waitpid(command, &result->status, 0);
			end_descendants(guard, end == JOB_ENDED ? in_ms(LEFTOVER_GRACE_MS) : 0);
		}
	}
	result->end = end;
	_exit(EXIT_SUCCESS);
}
