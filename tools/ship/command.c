// SPDX-License-Identifier: GPL-2.0
/* A command as a sink. Its input is a file in memory, so it may read as little as it likes. */
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sysexits.h>

#include "../common/signals.h"
#include "../common/system.h"
#include "sink.h"

struct command_sink {
	struct sink sink;
	char **argv;
};

/* Returns a descriptor at the start of the batch, or an errno. */
static int write_batch(const struct item *items, size_t count)
{
	int fd = memfd_create("batch", MFD_CLOEXEC);
	FILE *out = fd < 0 ? NULL : fdopen(dup(fd), "w");
	bool failed = !out;

	for (size_t i = 0; i < count && !failed; i++) {
		const struct record_view view = entry_view(items[i].entry);
		json_t *object = entry_json(&view, items[i].topic);

		failed = json_dumpf(object, out, JSON_COMPACT) || fputc('\n', out) == EOF;
		json_decref(object);
	}
	if ((!out || !fclose(out)) && !failed && !lseek(fd, 0, SEEK_SET))
		return fd;
	if (fd >= 0)
		close(fd);
	return -ENOMEM;
}

/* In a process group of its own, so that a time-out ends its children too. Returns an errno. */
static int start(char **argv, int input, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t usual;
	int error;

	sigemptyset(&usual);
	sigaddset(&usual, SIGPIPE);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &usual);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	error = posix_spawnp(pid, *argv, &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -error;
}

/* The first signal lets the batch finish. False if it was cut short by a second, or the time-out. */
static bool await_exit(pid_t pid, int64_t timeout_ms, int *status)
{
	struct pollfd exited = { .fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN };
	int64_t deadline = steady_time() + timeout_ms * NS_PER_MS;

	while (!exited.revents && stop_requests() < 2 && steady_time() < deadline && exited.fd >= 0)
		wait_for_events(&exited, 1, (int)((deadline - steady_time()) / NS_PER_MS) + 1,
				stop_requests());
	if (!exited.revents && exited.fd >= 0)
		kill(-pid, SIGKILL);
	waitpid(pid, status, 0);
	close(exited.fd);
	return exited.revents || exited.fd < 0;
}

static void send_to_command(struct sink *sink, const struct item *items, size_t count,
			    struct answer *answer)
{
	char **argv = ((struct command_sink *)sink)->argv;
	int input = write_batch(items, count), status = -1;
	pid_t pid = 0;
	int error = input < 0 ? input : start(argv, input, &pid);

	if (input >= 0)
		close(input);
	if (error)
		set_answer(answer, error == -ENOMEM || error == -EAGAIN ? UNAVAILABLE : FAILED,
			   "cannot run %s: %s", *argv, strerror(-error));
	else if (!await_exit(pid, sink->timeout_ms, &status))
		set_answer(answer, UNAVAILABLE, "%s did not finish in time, and was killed", *argv);
	else if (WIFSIGNALED(status))
		set_answer(answer, UNAVAILABLE, "%s was killed by signal %d", *argv,
			   WTERMSIG(status));
	else if (WEXITSTATUS(status))
		set_answer(answer, WEXITSTATUS(status) == EX_DATAERR ? REFUSED : UNAVAILABLE,
			   "%s exited with status %d", *argv, WEXITSTATUS(status));
}

static void close_command(struct sink *sink)
{
	free(sink);
}

struct sink *command_sink_open(char **argv, int64_t timeout_ms)
{
	struct command_sink *command = must(malloc(sizeof(*command)));

	/* If it were ignored, the kernel would discard the command's status. */
	signal(SIGCHLD, SIG_DFL);
	*command = (struct command_sink){ { send_to_command, close_command, timeout_ms }, argv };
	return &command->sink;
}
