// SPDX-License-Identifier: GPL-2.0
/* Starting a command with a record as its input. */
#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "job.h"

/* Well within what execve() takes, so that no key can keep the command from starting. */
#define KEY_MAX (32 << 10)

static int check_file(const char *path)
{
	struct stat file;

	if (stat(path, &file) || eaccess(path, X_OK))
		return errno;
	return S_ISREG(file.st_mode) ? 0 : EACCES;
}

int job_check(const char *program)
{
	char *directories, *rest;
	int error = ENOENT;

	if (!*program || strchr(program, '/'))
		return check_file(program);
	directories = must(strdup(getenv("PATH") ?: _PATH_DEFPATH));
	for (rest = directories; rest && error;) {
		const char *directory = strsep(&rest, ":");
		char *path = format_text("%s/%s", *directory ? directory : ".", program);
		int found = check_file(path);

		if (!found || found == EACCES)
			error = found;
		free(path);
	}
	free(directories);
	return error;
}

/* A file rather than a pipe: a command that never reads its input then holds nothing up. */
static bool set_input(const struct weir_record *record)
{
	int fd = memfd_create("weir-record", 0);

	for (size_t done = 0; fd >= 0 && done < record->value_length;) {
		ssize_t written = pwrite(fd, (const char *)record->value + done,
					 record->value_length - done, (off_t)done);

		if (written < 0)
			return false;
		done += written;
	}
	return fd == STDIN_FILENO || (fd >= 0 && dup2(fd, STDIN_FILENO) >= 0 && !close(fd));
}

static void set_text(const char *name, const char *text)
{
	if (setenv(name, text, 1))
		must(NULL);
}

static void set_number(const char *name, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	set_text(name, text);
}

static void set_environment(const char *topic, const struct weir_record *record)
{
	set_text("WEIR_TOPIC", topic);
	set_number("WEIR_PARTITION", record->partition);
	set_number("WEIR_OFFSET", record->offset);
	set_number("WEIR_DELIVERIES", record->deliveries);
	if (record->key && record->key_length <= KEY_MAX &&
	    !memchr(record->key, 0, record->key_length))
		set_text("WEIR_KEY", must(strndup(record->key, record->key_length)));
	else
		unsetenv("WEIR_KEY");
}

/* Returns only if it fails. */
static void become_command(char **command, const char *topic, const struct weir_record *record,
			   pid_t worker)
{
	/* A dead worker's record goes to another at once, so its command must not live on. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != worker || !set_input(record))
		return;
	set_environment(topic, record);
	signal(SIGPIPE, SIG_DFL);
	execvp(command[0], command);
}

int job_start(struct job *job, char **command, const char *topic, const struct weir_record *record)
{
	pid_t worker = getpid();
	int report[2], error = 0;

	/* If it were inherited as ignored, there would be no exit status to collect. */
	signal(SIGCHLD, SIG_DFL);
	if (pipe2(report, O_CLOEXEC))
		return errno;
	job->pid = fork();
	if (!job->pid) {
		become_command(command, topic, record, worker);
		error = errno;
		_exit(write(report[1], &error, sizeof(error)) < 0 ? 126 : 127);
	}
	job->fd = job->pid < 0 ? -1 : (int)syscall(SYS_pidfd_open, job->pid, 0);
	if (job->fd < 0)
		error = errno;
	close(report[1]);
	/* A successful exec closes the pipe with nothing in it. */
	if (!error && read(report[0], &error, sizeof(error)) < 0)
		error = errno;
	close(report[0]);
	if (error && job->pid > 0) {
		kill(job->pid, SIGKILL);
		job_finish(job);
	}
	return error;
}

int job_finish(struct job *job)
{
	int status;

	if (job->fd >= 0)
		close(job->fd);
	return waitpid(job->pid, &status, 0) < 0 ? W_EXITCODE(EXIT_FAILURE, 0) : status;
}
