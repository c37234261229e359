// SPDX-License-Identifier: GPL-2.0
/* The health of the store, its topics, their groups and their senders. */
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include <linux/magic.h>
#include <linux/weir_format.h>

#include "../../common/group.h"
#include "../../common/system.h"
#include "../admin/snapshot.h"
#include "doctor.h"

#define FULL_BYTES (1 << 20)
/* A tenth of a large disk is plenty. */
#define AMPLE_BYTES (10ULL << 30)

void examine_nodes(struct doctor *doctor)
{
	char *directory = format_text("%s" NODE_DIRECTORY, doctor->root);
	char **names = tree_list(doctor, NODE_DIRECTORY);
	struct stat status;

	if (!lstat(directory, &status) && !S_ISDIR(status.st_mode))
		diagnose(doctor, LEVEL_ERROR, "stray-file",
			 format_text(NODE_DIRECTORY
				     " is a stray file, so no topic can have a node"),
			 format_text("move it away, then run " RESTART));
	for (char **name = names; *name; name++) {
		char *path = format_text("%s/%s", directory, *name);

		if (!lstat(path, &status) && !S_ISCHR(status.st_mode))
			diagnose(doctor, LEVEL_ERROR, "stray-file",
				 format_text(NODE_DIRECTORY "/%s is a stray file of %jd bytes, %s",
					     *name, (intmax_t)status.st_size,
					     "written while no topic's node was there"),
				 format_text(
					 "move it away, create the topic or restore its node, %s",
					 "cat the file into it, and restart the writer"));
		free(path);
	}
	tree_free_list(names);
	free(directory);
}

static void examine_versions(struct doctor *doctor, const struct weir_store_status *store)
{
	if (store->abi_version < WEIR_ABI_VERSION)
		diagnose(doctor, LEVEL_WARNING, "abi",
			 format_text("the loaded module has ABI %u, and will refuse what needs %u",
				     store->abi_version, WEIR_ABI_VERSION),
			 format_text("install all of weir from one release, and reboot"));
	if (store->format_version != WEIR_FORMAT_VERSION)
		diagnose(doctor, LEVEL_WARNING, "format",
			 format_text("the loaded module writes format %u, and this tool reads %u",
				     store->format_version, WEIR_FORMAT_VERSION),
			 format_text("install all of weir from one release before you %s",
				     "dump, verify or salvage a store"));
}

static void explain_detached(struct doctor *doctor, const char *path)
{
	if (access(path, F_OK) && errno == ENOENT)
		diagnose(doctor, LEVEL_WARNING, "no-store",
			 format_text("there is no store yet in %s", path),
			 format_text("'sudo weir start' makes one; mount its file system first"));
	else
		diagnose(doctor, LEVEL_ERROR, "detached",
			 format_text("the store in %s is not attached", path),
			 format_text("run 'sudo weir start', which says why if it cannot"));
}

static void examine_type(struct doctor *doctor, const char *path, const struct statfs *disk)
{
	const char *trouble = "a file system that weir is not tested on";

	if (disk->f_flags & ST_RDONLY)
		diagnose(doctor, LEVEL_ERROR, "read-only",
			 format_text("the file system of %s is read-only", path),
			 format_text("see 'sudo dmesg'; run 'sudo weir stop', %s",
				     "check and mount it again, then 'sudo weir start'"));
	if (disk->f_type == EXT4_SUPER_MAGIC || disk->f_type == XFS_SUPER_MAGIC)
		return;
	if (disk->f_type == TMPFS_MAGIC)
		trouble = "tmpfs, where nothing outlives a reboot";
	else if ((uint32_t)disk->f_type == BTRFS_SUPER_MAGIC)
		trouble = "btrfs, which takes no direct topics and is not tested with power cuts";
	diagnose(doctor, LEVEL_WARNING, "file-system",
		 format_text("the store in %s is on %s", path, trouble),
		 format_text("run 'sudo weir stop', move it to ext4 or XFS, then %s",
			     "'sudo weir start DIRECTORY'"));
}

static void examine_budgets(struct doctor *doctor, const struct snapshot *snapshot,
			    uint64_t free_bytes, uint64_t disk_bytes)
{
	uint64_t to_come = 0, in_memory = 0;
	struct sysinfo machine;

	for (size_t i = 0; i < snapshot->count; i++) {
		const struct topic *topic = &snapshot->topics[i].topic;
		uint64_t budget = topic->settings.budget;

		/* A topic that would keep more than the whole disk is meant to have no limit. */
		if (topic->settings.flags & WEIR_TOPIC_MEMORY)
			in_memory += budget;
		else if (!(topic->settings.flags & WEIR_TOPIC_KEEP) || budget < disk_bytes)
			to_come += budget - MIN(budget, topic->status.bytes);
	}
	if (to_come > free_bytes)
		diagnose(doctor, LEVEL_WARNING, "budgets",
			 format_text("topics on disk may grow by %s, and only %s is free",
				     size_words(to_come).text, size_words(free_bytes).text),
			 format_text("make room, or shrink some with 'weir alter TOPIC --size'"));
	if (!sysinfo(&machine) && in_memory > (uint64_t)machine.totalram * machine.mem_unit)
		diagnose(doctor, LEVEL_WARNING, "budgets",
			 format_text("topics in memory may grow to %s, more than this machine has",
				     size_words(in_memory).text),
			 format_text("shrink some with 'weir alter TOPIC --size'"));
}

static void examine_disk(struct doctor *doctor, const struct snapshot *snapshot)
{
	const char *path = snapshot->store.path;
	uint64_t free_bytes, total;
	struct statfs disk;
	bool full;

	if (statfs(path, &disk)) {
		diagnose(doctor, LEVEL_NOTE, "unseen",
			 format_text("cannot look at the disk of %s: %s", path, strerror(errno)),
			 format_text("run this as root, on the host"));
		return;
	}
	examine_type(doctor, path, &disk);
	/* Some, such as a tmpfs with no limit, have no size. */
	total = (uint64_t)disk.f_blocks * disk.f_frsize;
	free_bytes = total ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX;
	full = free_bytes < FULL_BYTES || (disk.f_files && !disk.f_ffree);
	if (full || free_bytes < MIN(total / 10, AMPLE_BYTES))
		diagnose(doctor, full ? LEVEL_ERROR : LEVEL_WARNING,
			 full ? "disk-full" : "disk-nearly-full",
			 format_text("the disk of %s is %sfull: %s of %s and %ju inodes are free",
				     path, full ? "" : "nearly ", size_words(free_bytes).text,
				     size_words(total).text, (uintmax_t)disk.f_ffree),
			 format_text("make room, or shrink topics with 'weir alter TOPIC --size'"));
	examine_budgets(doctor, snapshot, free_bytes, total);
}

static char *name_process(uint32_t pid)
{
	const char *name = process_name(pid);

	return format_text("pid %u (%s)", pid, *name ? name : "gone");
}

static bool is_stopped(struct doctor *doctor, uint32_t pid)
{
	char *status = tree_read(doctor, "/proc/%u/status", pid);
	bool stopped = strstr(status, "\nState:\tT") || strstr(status, "\nState:\tt");

	free(status);
	return stopped;
}

/* A partition that blocks or rejects shows these errors once a producer has found it full. */
static bool is_held_up(const struct weir_partition_status *partition)
{
	return partition->error == EAGAIN || partition->error == ENOBUFS;
}

static bool awaits_group(const struct topic_snapshot *snapshot,
			 const struct weir_partition_status *partition)
{
	return holds_by_default(&snapshot->topic) && !partition->holding_group;
}

/*
 * Whether the partition is full, and a group still needs its oldest segment. The error that
 * is_held_up() looks for is cleared once no producer is waiting.
 */
static bool is_pinned(const struct topic_snapshot *snapshot,
		      const struct weir_partition_status *partition)
{
	const struct topic *topic = &snapshot->topic;
	uint64_t records = partition->records;

	if (!records || partition->bytes + topic->status.segment_size <=
				topic->settings.budget / topic->settings.partitions)
		return false;
	for (size_t i = 0; i < snapshot->group_part_count && partition->holding_group; i++) {
		const struct weir_group_status *part = &snapshot->group_parts[i];

		if (part->partition == partition->index &&
		    !strcmp(part->name, partition->holding_group) &&
		    part->lag + part->failed > records - records / MAX(partition->segments, 1))
			return true;
	}
	return awaits_group(snapshot, partition);
}

/* The group that holds the partition, if it has nothing there that a worker could do now. */
static const struct weir_group_status *idle_holder(const struct topic_snapshot *snapshot,
						   const struct weir_partition_status *partition)
{
	for (size_t i = 0; i < snapshot->group_part_count; i++) {
		const struct weir_group_status *part = &snapshot->group_parts[i];

		if (part->partition == partition->index && (part->failed || part->delayed) &&
		    part->lag == part->delayed && !strcmp(part->name, partition->holding_group))
			return part;
	}
	return NULL;
}

static void examine_holder(struct doctor *doctor, const struct topic_snapshot *snapshot,
			   const char *where, const struct weir_partition_status *partition)
{
	char *process = name_process(partition->holding_pid);
	const char *topic = snapshot->topic.name;
	const struct weir_group_status *idle = partition->holding_group ?
						       idle_holder(snapshot, partition) :
						       NULL;

	if (snapshot->topic.settings.flags & WEIR_TOPIC_KEEP)
		diagnose(doctor, LEVEL_WARNING, "held",
			 format_text("%s is full, and keeps its records", where),
			 format_text("give it a larger --size or a shorter --retain, or trim it"));
	else if (awaits_group(snapshot, partition))
		diagnose(
			doctor, LEVEL_WARNING, "held",
			format_text("%s is full, and has no group yet to take its records", where),
			format_text(
				"start one as its owner or root, or declare another user's with %s%s %s",
				"'weir alter ", topic, "--hold-for USER:GROUP'"));
	else if (idle && idle->delayed > idle->failed)
		diagnose(doctor, LEVEL_WARNING, "held",
			 format_text("%s is full of the delayed jobs of group '%s'", where,
				     partition->holding_group),
			 format_text("give it a larger --size, or see 'weir jobs %s %s'", topic,
				     "--state delayed"));
	else if (idle)
		diagnose(doctor, LEVEL_WARNING, "held",
			 format_text("%s is full of the failed jobs of group '%s'", where,
				     partition->holding_group),
			 format_text("retry or discard them with 'weir jobs %s', or %s", topic,
				     "give it a larger --size"));
	else if (partition->holding_group)
		diagnose(doctor, LEVEL_WARNING, "held",
			 format_text("%s is full, and held by group '%s', which %s reads for",
				     where, partition->holding_group,
				     partition->holding_pid ? process : "nobody"),
			 format_text("run its consumers, or skip ahead with %s%s %s --to latest'",
				     "'weir reset ", partition->holding_group, topic));
	else if (partition->holding_pid)
		diagnose(doctor, LEVEL_WARNING, "held",
			 format_text("%s is full, and held by the reader %s", where, process),
			 format_text("get that process to read on, or end it"));
	else
		diagnose(doctor, LEVEL_WARNING, "held", format_text("%s is full", where),
			 format_text("give it a larger --size, a shorter --retain, or %s",
				     "--when-full overwrite"));
	free(process);
}

static const char *stall_fix(uint32_t error)
{
	if (error == ENOSPC)
		return "make room on the disk; it then goes on by itself";
	if (error == EIO)
		return "see 'sudo dmesg'; " ACCEPT_LOSS_FIX;
	return "see 'sudo dmesg', fix the cause, then run " RESTART;
}

static void examine_files(struct doctor *doctor, const char *where,
			  const struct weir_partition_status *partition)
{
	if (partition->damaged)
		diagnose(doctor, LEVEL_ERROR, "damage",
			 format_text("readers of %s lost %" PRIu64 " records to damage", where,
				     partition->damaged),
			 format_text("see 'sudo dmesg' for disk errors; run 'weir stop', then %s",
				     "'weir verify' and 'weir salvage' on the store"));
	if (partition->missing)
		diagnose(doctor, LEVEL_ERROR, "missing-files",
			 format_text("the files of %" PRIu64 " records in %s were %s",
				     partition->missing, where, "removed, renamed or truncated"),
			 format_text("copy what is left out with 'weir consume' before %s",
				     "the next stop, and keep other programs out of the store"));
}

static void examine_partition(struct doctor *doctor, const struct topic_snapshot *snapshot,
			      const struct weir_partition_status *partition)
{
	const char *topic = snapshot->topic.name;
	char *where = format_text("partition %u of '%s'", partition->index, topic), *process;

	if (is_held_up(partition) || (!partition->error && is_pinned(snapshot, partition)))
		examine_holder(doctor, snapshot, where, partition);
	else if (partition->error)
		diagnose(doctor, LEVEL_ERROR, "stalled",
			 format_text("%s takes no records: %s", where,
				     strerror((int)partition->error)),
			 format_text("%s", stall_fix(partition->error)));
	if (partition->unclaimed)
		diagnose(doctor, LEVEL_WARNING, "unclaimed",
			 format_text("%s has lost %" PRIu64 " records while it had no group", where,
				     partition->unclaimed),
			 format_text("start its consumers, or give it a longer --retain"));
	if (partition->bad_end > partition->bad_start)
		diagnose(doctor, LEVEL_ERROR, "failed-flush",
			 format_text("in %s a flush failed for offsets %" PRIu64 " to %" PRIu64,
				     where, partition->bad_start, partition->bad_end - 1),
			 format_text(
				 "copy them out with 'weir consume' while they are cached; %s",
				 "fix the disk, then 'weir stop', 'weir verify' and 'weir start'"));
	examine_files(doctor, where, partition);
	examine_compaction(doctor, topic, where, partition);
	if (partition->claim_pid && is_stopped(doctor, partition->claim_pid)) {
		process = name_process(partition->claim_pid);
		diagnose(doctor, LEVEL_WARNING, "claim",
			 format_text("%s is stopped, and holds the claim on %s", process, where),
			 format_text(
				 "continue it or end it; other writers wait for the stall limit"));
		free(process);
	}
	free(where);
}

static void examine_delayed(struct doctor *doctor, const struct topic *topic,
			    const struct group_sum *sum, const char *who)
{
	const char *risk = NULL, *fix;

	if (topic->settings.flags & WEIR_TOPIC_MEMORY) {
		risk = "which is in memory, so a reboot would lose them";
		fix = "send them to a topic on disk";
	} else if (topic->settings.when_full == WEIR_FULL_OVERWRITE || !sum->parts->holds) {
		risk = "which may overwrite them before they are due";
		fix = "give it --when-full block, and name the group in any --hold-for";
	} else {
		fix = "'weir work -f' runs each when it is due";
	}
	if (risk || !sum->members)
		diagnose(doctor, risk ? LEVEL_WARNING : LEVEL_NOTE, "delayed-jobs",
			 format_text("%s has %" PRIu64 " delayed job%s in '%s', %s", who,
				     sum->delayed, sum->delayed == 1 ? "" : "s", topic->name,
				     risk ?: "and no worker"),
			 format_text("%s", fix));
}

static void examine_group(struct doctor *doctor, const struct topic_snapshot *snapshot,
			  const struct group_sum *sum)
{
	const struct topic *topic = &snapshot->topic;
	const char *name = sum->parts->name;
	char *who = format_text("group '%s' of %s", name, user_name(sum->parts->uid));
	const char *fix = sum->members ? "add consumers" : "start its consumers";
	uint64_t lag = sum->lag - MIN(sum->delayed, sum->lag);

	if (sum->trimmed)
		diagnose(doctor, LEVEL_NOTE, "trimmed",
			 format_text("%s had not finished %" PRIu64
				     " records of '%s' when they were trimmed",
				     who, sum->trimmed, topic->name),
			 format_text("if it needs every record, see 'weir groups %s' before a trim",
				     name));
	if (sum->lost > sum->trimmed)
		diagnose(
			doctor, LEVEL_WARNING, "overrun",
			format_text("%s has lost %" PRIu64
				    " records of '%s' to overruns, expiry or damage",
				    who, sum->lost - sum->trimmed, topic->name),
			format_text(
				"%s, give the topic a larger --size or --retain, or let the group %s",
				fix, "hold it with --hold-for and --when-full block"));
	if (sum->failed)
		diagnose(doctor, LEVEL_WARNING, "failed-jobs",
			 format_text("%s has %" PRIu64 " failed job%s in '%s'", who, sum->failed,
				     sum->failed == 1 ? "" : "s", topic->name),
			 format_text("'weir jobs %s -g %s' lists them; add --retry or --discard",
				     topic->name, name));
	if (sum->delayed)
		examine_delayed(doctor, topic, sum, who);
	/* Warn once the unread records take half of the budget. A count alone would say nothing. */
	if (lag && (double)lag * (double)topic->status.bytes * 2 >=
			   (double)topic->status.records * (double)topic->settings.budget)
		diagnose(doctor, LEVEL_WARNING, "lag",
			 format_text("%s lags by %" PRIu64 " records, half of '%s' or more", who,
				     lag, topic->name),
			 format_text("%s; 'weir groups %s' has the details", fix, name));
	else if (lag && !sum->members)
		diagnose(doctor, LEVEL_NOTE, "idle-group",
			 format_text("%s has no member, and %" PRIu64 " records wait in '%s'", who,
				     lag, topic->name),
			 format_text("%s, or forget it with 'weir groups --delete %s'", fix, name));
	free(who);
}

static void examine_senders(struct doctor *doctor, const struct topic_snapshot *topic)
{
	const struct sender *worst = NULL;
	size_t count = 0;

	for (size_t i = 0; i < topic->sender_count; i++) {
		const struct sender *sender = &topic->senders[i];

		count += sender->status.dropped > 0;
		if (sender->status.dropped > (worst ? worst->status.dropped : 0))
			worst = sender;
	}
	if (!worst)
		return;
	diagnose(doctor, LEVEL_WARNING, "drops",
		 format_text("'%s' has dropped %" PRIu64 " records from %s (%s)%s",
			     topic->topic.name, worst->status.dropped, worst->name,
			     worst->status.comm, count > 1 ? ", and fewer from others" : ""),
		 format_text("quieten the sender, or %s; 'weir top' shows whether it goes on",
			     topic->topic.settings.rate ? "raise --rate or --burst" : "make room"));
}

static bool is_log_that_waits(const struct weir_settings *settings)
{
	const uint32_t log = WEIR_TOPIC_COMPRESS | WEIR_TOPIC_DROP;

	return (settings->flags & (log | WEIR_TOPIC_EOF)) == log;
}

static void examine_topic(struct doctor *doctor, const struct topic_snapshot *topic)
{
	const char *name = topic->topic.name;
	struct group_sum sum = { 0 };

	if (topic->topic.status.no_node)
		diagnose(doctor, LEVEL_ERROR, "no-node",
			 format_text("'%s' has no node in " NODE_DIRECTORY, name),
			 format_text("run 'sudo weir alter %s --restore-node'", name));
	if (is_log_that_waits(&topic->topic.settings))
		diagnose(doctor, LEVEL_NOTE, "at-end",
			 format_text("'%s' is a log whose node has no end, so grep waits on it",
				     name),
			 format_text("unless its readers rely on that, run %s%s --at-end eof'",
				     "'sudo weir alter ", name));
	for (size_t i = 0; i < topic->partition_count; i++)
		examine_partition(doctor, topic, &topic->partitions[i]);
	while (snapshot_next_group(topic, &sum))
		examine_group(doctor, topic, &sum);
	examine_senders(doctor, topic);
}

static void examine_attached(struct doctor *doctor, const struct snapshot *snapshot)
{
	const struct weir_store_status *store = &snapshot->store;

	diagnose(doctor, LEVEL_OK, "store",
		 format_text("the store in %s is attached, with %u topic%s", store->path,
			     store->topics, store->topics == 1 ? "" : "s"),
		 NULL);
	if (store->topics > snapshot->count && geteuid())
		diagnose(doctor, LEVEL_NOTE, "unseen",
			 format_text("topics that you may not read, and so go unchecked: %zu",
				     store->topics - snapshot->count),
			 format_text("run this as root"));
	examine_disk(doctor, snapshot);
	examine_quotas(doctor, snapshot);
	examine_producer_ids(doctor, snapshot);
	for (size_t i = 0; i < snapshot->count; i++)
		examine_transactions(doctor, &snapshot->topics[i]);
	examine_gateways(doctor, snapshot);
	for (size_t i = 0; i < snapshot->count; i++)
		examine_topic(doctor, &snapshot->topics[i]);
}

void examine_store(struct doctor *doctor)
{
	struct weir_admin *admin;
	struct snapshot snapshot;
	int error = weir_admin_open(&admin);

	if (error) {
		diagnose(doctor, LEVEL_ERROR, "unreachable",
			 format_text("the module does not answer over netlink: %s",
				     weir_strerror(error)),
			 format_text("run this in the host's network namespace"));
		return;
	}
	error = snapshot_take(&snapshot, admin, NULL, SNAPSHOT_ALL | SNAPSHOT_QUOTAS);
	if (snapshot.store.abi_version)
		examine_versions(doctor, &snapshot.store);
	if (error)
		diagnose(doctor, LEVEL_ERROR, "unreachable",
			 format_text("cannot list the topics: %s", weir_admin_error(admin)),
			 format_text("if the module is older than this tool, reload it or reboot"));
	else if (snapshot.store.attached)
		examine_attached(doctor, &snapshot);
	else
		explain_detached(doctor, snapshot.store.path);
	examine_broken(doctor, admin);
	examine_holders(doctor);
	snapshot_free(&snapshot);
	weir_admin_close(admin);
}
