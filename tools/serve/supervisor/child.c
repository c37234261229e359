// SPDX-License-Identifier: MIT
/*
 * A child does not keep the supervisor's standard error, which may be root's terminal. It writes
 * to a pipe, and the supervisor logs each line escaped, under the child's name and within a limit.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "../../common/report.h"
#include "child.h"

#define NOTE_PREFIX "weir: "
/* Enough to empty a pipe of the usual size. */
#define LAST_READS_MAX 32

static LIST_HEAD(, child) children;

static void log_line(struct child *child, const char *line, size_t length)
{
	size_t skip = strlen(NOTE_PREFIX);

	if (length < skip || memcmp(line, NOTE_PREFIX, skip) != 0)
		skip = 0;
	note_within(&child->role->log_limit, "%s: %.*s", child->role->name, (int)(length - skip),
		    line + skip);
}

/* False if there was nothing to read. */
static bool relay_log(struct child *child)
{
	char *start = child->line, *end = start + child->line_length, *newline;
	ssize_t length = read(event_get_fd(child->log), end, start + sizeof(child->line) - end);

	if (!length)
		event_del(child->log);
	if (length <= 0)
		return false;
	end += length;
	for (; (newline = memchr(start, '\n', end - start)); start = newline + 1)
		log_line(child, start, newline - start);
	if (end - start == sizeof(child->line)) {
		log_line(child, start, end - start);
		start = end;
	}
	child->line_length = end - start;
	memmove(child->line, start, child->line_length);
	return true;
}

static void on_log(int fd, short what, void *child)
{
	relay_log(child);
}

static int arrange_descriptors(int channel, int log, int extra)
{
	int null = open("/dev/null", O_RDWR);
	int sources[CHILD_DESCRIPTORS] = { null, null, STDERR_FILENO, channel, log, extra };

	/* By way of higher numbers, since a source may have the number that another is to get. */
	for (int fd = 0; fd < CHILD_DESCRIPTORS; fd++) {
		sources[fd] = fcntl(sources[fd], F_DUPFD, CHILD_DESCRIPTORS);
		if (sources[fd] < 0)
			return -1;
	}
	for (int fd = 0; fd < CHILD_DESCRIPTORS; fd++)
		if (dup2(sources[fd], fd) < 0)
			return -1;
	return close_range(CHILD_DESCRIPTORS, ~0U, 0);
}

static int prepare_process(int channel, int log, int extra)
{
	sigset_t none;

	sigemptyset(&none);
	/* A session of its own takes it away from the supervisor's terminal. */
	if (arrange_descriptors(channel, log, extra) || setsid() < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) || sigprocmask(SIG_SETMASK, &none, NULL))
		return fail("cannot prepare a new process: %s", strerror(errno));
	return EXIT_SUCCESS;
}

struct child *child_start(struct role *role, int extra, int (*run)(void *argument), void *argument)
{
	int channel[2] = { -1, -1 }, log[2] = { -1, -1 };
	struct child *child;
	pid_t pid = -1;

	if (!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, channel) && !pipe(log))
		pid = fork();
	if (!pid)
		_exit(prepare_process(channel[1], log[1], extra) ?: run(argument));
	if (pid < 0) {
		note_within(&role->log_limit, "cannot start %s: %m", role->name);
		for (int i = 0; i < 2; i++) {
			close(channel[i]);
			close(log[i]);
		}
		return NULL;
	}
	close(channel[1]);
	close(log[1]);
	fcntl(log[0], F_SETFL, O_NONBLOCK);

	child = must(calloc(1, sizeof(*child)));
	child->role = role;
	child->pid = pid;
	child->channel = channel[0];
	child->log = must(event_new(event_loop, log[0], EV_READ | EV_PERSIST, on_log, child));
	event_add(child->log, NULL);
	LIST_INSERT_HEAD(&children, child, link);
	return child;
}

void child_close_channel(struct child *child)
{
	if (child->channel >= 0)
		close(child->channel);
	child->channel = -1;
}

static void report_end(const struct child *child, int status)
{
	struct role *role = child->role;
	bool asked = child->channel < 0;

	if (asked && (!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM)))
		return;
	if (WIFSIGNALED(status))
		note_within(&role->log_limit, "%s was ended by signal %d (%s)", role->name,
			    WTERMSIG(status), strsignal(WTERMSIG(status)));
	else
		note_within(&role->log_limit, "%s ended with status %d", role->name,
			    WEXITSTATUS(status));
}

static void forget_child(struct child *child, int status)
{
	int log = event_get_fd(child->log);

	for (int i = 0; i < LAST_READS_MAX && relay_log(child); i++)
		continue;
	if (child->line_length)
		log_line(child, child->line, child->line_length);
	report_end(child, status);
	LIST_REMOVE(child, link);
	if (child->ended)
		child->ended(child->context);
	child_close_channel(child);
	event_free(child->log);
	close(log);
	free(child);
}

static struct child *find_child(pid_t pid)
{
	struct child *child = LIST_FIRST(&children);

	while (child && child->pid != pid)
		child = LIST_NEXT(child, link);
	return child;
}

void children_reap(void)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		struct child *child = find_child(pid);

		if (child)
			forget_child(child, status);
	}
}

void children_signal(int signal)
{
	for (struct child *child = LIST_FIRST(&children); child; child = LIST_NEXT(child, link))
		kill(child->pid, signal);
}

bool children_remain(void)
{
	return !LIST_EMPTY(&children);
}

bool child_is_stopped(const struct child *child)
{
	siginfo_t info = { 0 };

	return !waitid(P_PID, child->pid, &info, WSTOPPED | WNOHANG | WNOWAIT) && info.si_pid;
}
