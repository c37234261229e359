// SPDX-License-Identifier: GPL-2.0
/* weir run */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "../../common/explain.h"
#include "commands.h"

/* As in a shell. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static struct sigaction inherited_sigpipe;

/* Save how SIGPIPE was handled before main() ignores it, so that the command inherits that. */
static __attribute__((constructor)) void remember_sigpipe(void)
{
	sigaction(SIGPIPE, NULL, &inherited_sigpipe);
}

static int choose_partition(const char *topic)
{
	int fd = weir_stream_open(topic, NULL), result;
	struct weir_topic_info info = { 0 };

	if (fd < 0)
		return fd;
	result = ioctl(fd, WEIR_IOC_INFO, &info) ? -errno : (int)(getpid() % info.partitions);
	close(fd);
	/* Every write would fail, the command's complaint about that included. */
	return info.flags & WEIR_TOPIC_COMPACT ? -ENOKEY : result;
}

/*
 * Returns a descriptor above 2, even if a standard one is closed, so that dup2() cannot clobber it.
 */
static int open_stream(const char *topic, uint32_t partition, const char *name)
{
	const struct weir_header header = { "stream", strlen("stream"), name, strlen(name) };
	const struct weir_stream_options options =
		WEIR_INIT(weir_stream_options, .flags = WEIR_TO_PARTITION, .partition = partition,
			  .framing = WEIR_FRAMING_LINES, .headers = &header, .header_count = 1);
	int fd = weir_stream_open(topic, &options), moved;

	if (fd < 0)
		return fd;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (moved < 0)
		moved = -errno;
	close(fd);
	return moved;
}

/* Returns only if it fails. */
static int become(char **command, int output, int errors)
{
	int usual_errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), error;

	if (dup2(output, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0) {
		sigaction(SIGPIPE, &inherited_sigpipe, NULL);
		execvp(command[0], command);
	}
	error = errno;
	if (usual_errors >= 0)
		dup2(usual_errors, STDERR_FILENO);
	note("cannot run '%s': %s", command[0], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int run_run(int argc, char **argv)
{
	int partition, output, errors;
	const char *topic;

	/* With no -- before it, the command's own options must still not be taken for ours. */
	if ((argc < 3 || argv[1][0] == '-' || argv[2][0] == '-') && parse_json_option(argc, argv))
		usage_error("run has no --json; the command's options go after --");
	expect_operands(argc, argv, 2, INT_MAX);
	topic = argv[optind];

	/* One partition keeps the two streams in the order in which they were written. */
	partition = choose_partition(topic);
	output = partition < 0 ? partition : open_stream(topic, partition, "stdout");
	errors = output < 0 ? output : open_stream(topic, partition, "stderr");
	if (errors < 0)
		return explain_node(topic, errors, "write to");
	return become(argv + optind + 1, output, errors);
}

const struct command run_command = {
	.name = "run",
	.operands = "TOPIC -- COMMAND...",
	.summary = "Run a command, with a record for each line of its output and errors",
	.help = "Each record has the header stream=stdout or stream=stderr. The command takes this\n"
		"process's place, so the sender, signals and the exit status are its own. The status\n"
		"is 127 if it is not found, and 126 if it cannot be run.\n",
	.run = run_run,
};
