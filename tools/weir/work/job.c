// SPDX-License-Identifier: GPL-2.0
/* Starting a command with a record as its input. */
#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <weir/env.h>

#include "../../common/report.h"
#include "../../common/text.h"
#include "job_guard.h"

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
static int make_input(const struct weir_record *record)
{
	int fd = memfd_create("weir-record", MFD_CLOEXEC);

	for (size_t done = 0; fd >= 0 && done < record->value_length;) {
		ssize_t written = pwrite(fd, (const char *)record->value + done,
					 record->value_length - done, (off_t)done);
		int error = errno;

		if (written < 0) {
			close(fd);
			return -error;
		}
		done += written;
	}
	return fd < 0 ? -errno : fd;
}

/* An assignment that putenv() can keep: setenv() would never free the values of past jobs. */
struct variable {
	char text[32 + KEY_MAX];
};

static void set_text(struct variable *variable, const char *name, const char *text, size_t length)
{
	snprintf(variable->text, sizeof(variable->text), "%s=%.*s", name, (int)length, text);
	if (putenv(variable->text))
		must(NULL);
}

static void set_number(struct variable *variable, const char *name, uint64_t number)
{
	struct words digits = format_words("%" PRIu64, number);

	set_text(variable, name, digits.text, strlen(digits.text));
}

static void set_environment(const char *topic, const struct weir_record *record)
{
	static struct variable variables[5];

	set_text(&variables[0], "WEIR_TOPIC", topic, strlen(topic));
	set_number(&variables[1], "WEIR_PARTITION", record->partition);
	set_number(&variables[2], "WEIR_OFFSET", record->offset);
	set_number(&variables[3], "WEIR_DELIVERIES", record->deliveries);
	if (record->key && record->key_length <= KEY_MAX &&
	    !memchr(record->key, 0, record->key_length))
		set_text(&variables[4], "WEIR_KEY", record->key, record->key_length);
	else
		unsetenv("WEIR_KEY");
}

/*
 * The byte of the topic's node that a job's guard locks. It is a hash of the user, group, partition
 * and offset, so two jobs share one only by chance.
 */
static off_t lock_for(const struct job_setup *setup, const struct weir_record *record)
{
	const uint32_t place[] = { geteuid(), record->partition };
	uint64_t hash = weir_crc32c(weir_crc32c(~0U, place, sizeof(place)), setup->group,
				    strlen(setup->group));

	return (off_t)(hash << 30 ^ record->offset);
}

static int start_guard(struct job *job, struct guard *guard)
{
	sigset_t all;
	int error;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &guard->usual);
	job->guard = fork();
	if (!job->guard)
		guard_job(guard);
	job->fd = job->guard < 0 ? -1 : (int)syscall(SYS_pidfd_open, job->guard, 0);
	error = job->fd < 0 ? errno : 0;
	sigprocmask(SIG_SETMASK, &guard->usual, NULL);
	return error;
}

int job_start(struct job *job, const struct job_setup *setup, const struct weir_record *record)
{
	struct guard guard = {
		.setup = setup,
		.worker = getpid(),
		.input = make_input(record),
		.lock = lock_for(setup, record),
		.repeated = record->deliveries > 1,
	};
	int error;

	if (guard.input < 0)
		return -guard.input;
	job->result = mmap(NULL, sizeof(*job->result), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (job->result == MAP_FAILED)
		must(NULL);
	job->result->end = JOB_UNGUARDED;
	guard.result = job->result;
	set_environment(setup->topic, record);
	/* If SIGCHLD were inherited as ignored, there would be no exit status to collect. */
	signal(SIGCHLD, SIG_DFL);
	error = start_guard(job, &guard);
	close(guard.input);
	if (error) {
		job_cancel(job);
		job_finish(job);
	}
	return error;
}

void job_cancel(const struct job *job)
{
	if (job->guard > 0)
		kill(job->guard, GUARD_CANCEL);
}

struct job_result job_finish(struct job *job)
{
	struct job_result result;
	int status = 0;

	if (job->fd >= 0)
		close(job->fd);
	if (job->guard > 0)
		waitpid(job->guard, &status, 0);
	result = *job->result;
	munmap(job->result, sizeof(*job->result));
	if (result.end == JOB_UNGUARDED) {
		result.status = status;
		if (result.pid)
			kill(-result.pid, SIGKILL);
	}
	return result;
}
