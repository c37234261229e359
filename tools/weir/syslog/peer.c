// SPDX-License-Identifier: GPL-2.0
/*
 * Looking up a datagram's sender. The socket gives its ids. Its comm and cgroup are read from
 * /proc, where the pid may have been reused by now.
 */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>

#include <linux/weir_format.h>

#include <weir/sender.h>

#include "../../common/system.h"
#include "peer.h"

#define CACHED_PROCESSES 64
#define JOURNALD "systemd-journald"
#define JOURNALD_COMM "systemd-journal"
/* In /proc/PID/stat, counting from the one after the comm. */
#define START_TIME_FIELD 20

/* A cached look-up. One process had @pid from @since to @until, by wall_time(). */
struct process {
	pid_t pid;
	int64_t since;
	int64_t until;
	bool is_journald;
	char comm[17];
	char cgroup[WEIR_CGROUP_MAX + 1];
};

/* Empty if it cannot be read. Lasts until the next call. */
static const char *read_file(int directory, const char *name)
{
	static char text[16 << 10];
	int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
	ssize_t length = 0;

	if (fd >= 0) {
		length = read(fd, text, sizeof(text) - 1);
		close(fd);
	}
	text[MAX(length, 0)] = '\0';
	return text;
}

/* *@started is in nanoseconds since the boot, rounded down to a tick. */
static bool read_status(int directory, struct process *process, int64_t *started)
{
	const char *text = read_file(directory, "stat");
	const char *comm = strchr(text, '('), *at = strrchr(text, ')');

	if (!comm || !at)
		return false;
	snprintf(process->comm, sizeof(process->comm), "%.*s", (int)(at - comm - 1), comm + 1);
	for (int i = 0; i < START_TIME_FIELD && at; i++)
		at = strchr(at + 1, ' ');
	if (at)
		*started = strtoll(at, NULL, 10) * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
	return at;
}

/* Reads the cgroup in the unified hierarchy, which is the one that the module records. */
static void read_cgroup(int directory, struct process *process)
{
	const char *text = read_file(directory, "cgroup");
	const char *line = strncmp(text, "0::", strlen("0::")) ? strstr(text, "\n0::") : text;
	const char *path = line ? strstr(line, "::") + strlen("::") : "";

	snprintf(process->cgroup, sizeof(process->cgroup), "%.*s", (int)strcspn(path, "\n"), path);
}

/* Anybody can take journald's comm, so that counts only for root's processes. */
static bool is_journald(int directory, const struct process *process)
{
	const struct weir_sender sender = { .cgroup = process->cgroup,
					    .cgroup_length = strlen(process->cgroup) };
	size_t length;
	const char *unit = weir_sender_unit(&sender, &length);

	if (unit && length > strlen(JOURNALD) && !strncmp(unit, JOURNALD, strlen(JOURNALD)) &&
	    strchr(".@", unit[strlen(JOURNALD)]))
		return true;
	return !strcmp(process->comm, JOURNALD_COMM) &&
	       strstr(read_file(directory, "status"), "\nUid:\t0\t");
}

static bool is_the_sender(const struct datagram *datagram, int64_t started)
{
	struct timespec uptime;
	int64_t age;

	/* The sender still has its pid, whether or not we may signal it. */
	if (datagram->pidfd >= 0) {
		if (!syscall(SYS_pidfd_send_signal, datagram->pidfd, 0, NULL, 0))
			return true;
		if (errno == ESRCH)
			return false;
	}
	/* In this order, a delay between the two can only make the datagram seem older. */
	clock_gettime(CLOCK_BOOTTIME, &uptime);
	age = wall_time() - datagram->sent;
	/* A process that reused the pid would have started after the datagram was sent. */
	return started <= uptime.tv_sec * NS_PER_SECOND + uptime.tv_nsec - age;
}

static bool look_up(const struct datagram *datagram, struct process *process)
{
	int64_t started;
	char path[32];
	int directory;
	bool found;

	process->since = datagram->sent;
	process->until = wall_time();
	snprintf(path, sizeof(path), "/proc/%d", datagram->peer.pid);
	/* The open directory stays with one process, so both files describe the same one. */
	directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0)
		return false;
	read_cgroup(directory, process);
	found = read_status(directory, process, &started) && is_the_sender(datagram, started);
	process->is_journald = found && is_journald(directory, process);
	close(directory);
	return found;
}

struct weir_sender identify_peer(const struct datagram *datagram)
{
	static struct process cache[CACHED_PROCESSES];
	const struct ucred *peer = &datagram->peer;
	struct process *process = &cache[(uint32_t)peer->pid % CACHED_PROCESSES];
	struct weir_sender sender = {
		.pid = peer->pid, .uid = peer->uid, .gid = peer->gid, .relayed = true
	};

	/*
	 * A cached look-up covers all that the process had sent by then, even if it has exited
	 * since.
	 */
	if (process->pid != peer->pid || datagram->sent < process->since ||
	    datagram->sent > process->until)
		process->pid = look_up(datagram, process) ? peer->pid : 0;
	/* For a process that has exited, journald forwards the true ids with its own pid. */
	if (process->pid && process->is_journald) {
		sender.pid = 0;
	} else if (process->pid) {
		sender.comm = process->comm;
		sender.comm_length = strlen(process->comm);
		sender.cgroup = process->cgroup;
		sender.cgroup_length = strlen(process->cgroup);
	}
	return sender;
}
