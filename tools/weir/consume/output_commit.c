// SPDX-License-Identifier: GPL-2.0
/* Finding out how much of standard output is safe, and committing that much. */
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdio_ext.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <linux/sockios.h>

#include "../../common/signals.h"
#include "../../common/system.h"
#include "output_commit.h"

/* A file is synced no more often, unless this many records wait for it. */
#define SYNC_INTERVAL_MS 100
#define UNSYNCED_MAX 65536
/* Nothing wakes a writer when its pipe runs empty, so it looks at growing intervals. */
#define CHECK_MAX_MS 100
#define BURST_MAX 4096
#define BURST_WAIT_MS 2000
/* How long a reader may go on after a stop signal; less than catch_stop_signals() allows. */
#define STOP_WAIT_NS (2 * NS_PER_SECOND)

static uint64_t written;
/* After one failed write all later ones fail too, so that the output never has a hole. */
static int write_error;

static ssize_t write_counted(void *unused __attribute__((unused)), const char *bytes, size_t length)
{
	struct pollfd output = { .fd = STDOUT_FILENO, .events = POLLOUT };
	size_t done = 0;

	while (done < length && !write_error) {
		ssize_t took = write(STDOUT_FILENO, bytes + done, length - done);

		if (took >= 0)
			done += took;
		else if (errno == EAGAIN)
			poll(&output, 1, -1);
		else if (errno != EINTR)
			write_error = errno == ECONNRESET ? EPIPE : errno;
	}
	written += done;
	if (write_error)
		errno = write_error;
	return (ssize_t)done;
}

static bool has_reader(const struct output_commits *commits)
{
	return commits->kind == OUTPUT_PIPE || commits->kind == OUTPUT_SOCKET;
}

void output_commits_start(struct output_commits *commits, uint32_t poll_interval_ms)
{
	struct stat output = { 0 };

	*commits = (struct output_commits){ .kind = OUTPUT_FILE, .burst_wait_ms = BURST_WAIT_MS };
	fstat(STDOUT_FILENO, &output);
	if (S_ISFIFO(output.st_mode))
		commits->kind = OUTPUT_PIPE;
	else if (S_ISSOCK(output.st_mode))
		commits->kind = OUTPUT_SOCKET;
	/* A device's node has no new name to sync. */
	commits->name_synced = !S_ISREG(output.st_mode);
	commits->burst = has_reader(commits);
	if (poll_interval_ms)
		commits->burst_wait_ms = MIN(BURST_WAIT_MS, poll_interval_ms / 4);
	stdout = must(fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_counted }));
}

/* Returns POLLERR or POLLHUP if the reader has gone, which also ends the wait. */
static int watch_reader(int timeout_ms)
{
	struct pollfd output = { .fd = STDOUT_FILENO };

	return poll(&output, 1, timeout_ms) > 0 ? output.revents : 0;
}

/* At least as many bytes as the reader has yet to take. */
static uint64_t unread_bytes(const struct output_commits *commits)
{
	int unread = 0;

	/* Some families of sockets cannot tell, and there a write is all that we can know of. */
	ioctl(STDOUT_FILENO, commits->kind == OUTPUT_PIPE ? FIONREAD : SIOCOUTQ, &unread);
	/* A socket that is closed with bytes unread drops them, after it has raised an error. */
	if (commits->kind == OUTPUT_SOCKET && (write_error || watch_reader(0) & POLLERR))
		return written;
	return MIN((uint64_t)unread, written);
}

/*
 * A reader such as head(1) reads all that the pipe holds and drops what it does not want, yet those
 * records would be committed. So output starts with a burst of one record, and the burst doubles
 * each time that the reader empties the pipe.
 */
static void end_burst(struct output_commits *commits)
{
	int64_t deadline = steady_time() + commits->burst_wait_ms * NS_PER_MS;

	commits->in_burst = 0;
	commits->burst = commits->burst < BURST_MAX ? 2 * commits->burst : 0;
	while (output_flush() && unread_bytes(commits) && !stop_signal() && !watch_reader(1))
		if (steady_time() > deadline) {
			commits->burst = 0;
			return;
		}
}

static void make_room(struct output_commits *commits)
{
	if (commits->first > commits->count / 2) {
		commits->count -= commits->first;
		memmove(commits->records, commits->records + commits->first,
			commits->count * sizeof(*commits->records));
		commits->first = 0;
		return;
	}
	commits->capacity = MAX(2 * commits->capacity, 256);
	commits->records =
		must(reallocarray(commits->records, commits->capacity, sizeof(*commits->records)));
}

void output_commits_add(struct output_commits *commits, const struct weir_record *record)
{
	if (write_error) {
		commits->incomplete = true;
		return;
	}
	if (commits->count == commits->capacity)
		make_room(commits);
	commits->records[commits->count++] = (struct printed_record){ written + __fpending(stdout),
								      *record };
	commits->check_ms = 0;
	if (commits->burst && ++commits->in_burst == commits->burst)
		end_burst(commits);
}

static void check_reader(struct output_commits *commits)
{
	uint64_t unread = unread_bytes(commits), taken = written - unread;

	/*
	 * The reader may have crashed on the last record that it read, so that one is not safe
	 * until it has emptied the pipe.
	 */
	if (taken && (unread || write_error))
		taken--;
	commits->safe = MAX(commits->safe, taken);
	commits->check_ms = MIN(2 * commits->check_ms + 1, CHECK_MAX_MS);
}

/* Sync the output's directory: the file may be new, and a power cut could lose its entry. */
static int sync_name(void)
{
	char *path = realpath("/proc/self/fd/1", NULL);
	int directory = path ? open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	int error = (directory < 0 ? syncfs(STDOUT_FILENO) : fsync(directory)) ? errno : 0;

	if (directory >= 0)
		close(directory);
	free(path);
	return error == EINVAL ? 0 : error;
}

static void sync_file(struct output_commits *commits)
{
	int error = fdatasync(STDOUT_FILENO) ? errno : 0;

	if (error == EINVAL) {
		commits->kind = OUTPUT_OTHER;
		return;
	}
	if (!error && !commits->name_synced)
		error = sync_name();
	if (error) {
		note("cannot sync the output: %s; the group will get those records again",
		     strerror(error));
		commits->failed = true;
		return;
	}
	commits->name_synced = true;
	commits->safe = written;
	commits->next_sync = steady_time() + SYNC_INTERVAL_MS * NS_PER_MS;
}

static void check_output(struct output_commits *commits)
{
	if (commits->kind == OUTPUT_FILE && (steady_time() >= commits->next_sync ||
					     commits->count - commits->first >= UNSYNCED_MAX))
		sync_file(commits);
	if (commits->kind == OUTPUT_OTHER)
		commits->safe = written;
	else if (has_reader(commits))
		check_reader(commits);
}

static bool is_safe(const struct output_commits *commits, size_t index)
{
	return index < commits->count && commits->records[index].end <= commits->safe;
}

static int commit_records(struct output_commits *commits, struct weir_consumer *consumer)
{
	int error = 0;

	while (is_safe(commits, commits->first)) {
		const struct weir_record *record = &commits->records[commits->first++].record;

		/* A commit covers all that came before it in its partition. */
		if (is_safe(commits, commits->first) &&
		    commits->records[commits->first].record.generation == record->generation)
			continue;
		error = weir_consumer_commit_record(consumer, record) ?: error;
	}
	return error;
}

static bool topic_is_gone(int error)
{
	return error == -ENODEV || error == -ESHUTDOWN;
}

static void note_stall(void)
{
	note("the output stalled for longer than --poll-interval; %s",
	     "the group will get some records again");
}

bool output_commits_advance(struct output_commits *commits, struct weir_consumer *consumer,
			    bool all_added)
{
	bool writable = output_flush();
	int error;

	/* After a failed sync, the next would succeed without the pages that were lost. */
	if (commits->failed)
		return false;
	if (commits->first < commits->count)
		check_output(commits);
	if (all_added && !commits->incomplete &&
	    (commits->first == commits->count || is_safe(commits, commits->count - 1))) {
		commits->first = commits->count;
		error = weir_consumer_commit(consumer);
	} else {
		error = commit_records(commits, consumer);
	}

	if (error == -ESTALE) {
		note_stall();
	} else if (error && !topic_is_gone(error)) {
		note("cannot commit: %s", weir_strerror(error));
		commits->failed = true;
	}
	return writable && !commits->failed;
}

int output_commits_timeout(const struct output_commits *commits)
{
	if (commits->first == commits->count)
		return -1;
	if (has_reader(commits))
		return commits->check_ms;
	return (int)(MAX(commits->next_sync - steady_time(), 0) / NS_PER_MS + 1);
}

void output_commits_drain(struct output_commits *commits, struct weir_consumer *consumer,
			  bool all_added, void (*on_progress)(void *context), void *context)
{
	int64_t deadline = INT64_MAX;
	bool gone = false;

	commits->next_sync = 0;
	for (;;) {
		uint64_t before = commits->safe;

		if (!output_commits_advance(commits, consumer, all_added) || gone ||
		    commits->first == commits->count || steady_time() > deadline)
			return;
		if (on_progress && commits->safe > before) {
			commits->check_ms /= 4;
			on_progress(context);
		}
		if (stop_signal() && deadline == INT64_MAX)
			deadline = steady_time() + STOP_WAIT_NS;
		gone = watch_reader(commits->check_ms);
	}
}

void output_commits_forget(struct output_commits *commits, struct weir_consumer *consumer,
			   uint32_t topic, uint32_t partition)
{
	size_t kept = commits->first;
	uint64_t offset;

	for (size_t i = commits->first; i < commits->count; i++) {
		const struct weir_record *record = &commits->records[i].record;

		if (record->topic != topic || record->partition != partition)
			commits->records[kept++] = commits->records[i];
	}
	if (kept < commits->count && output_ok() && !watch_reader(0) &&
	    !topic_is_gone(weir_consumer_position(consumer, topic, partition, &offset)))
		note_stall();
	commits->count = kept;
}

int output_commits_end(struct output_commits *commits)
{
	bool failed = commits->failed;

	free(commits->records);
	*commits = (struct output_commits){ .incomplete = true };
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
