// SPDX-License-Identifier: GPL-2.0
#include <sys/ioctl.h>

#include "../../common/explain.h"
#include "refuse.h"

int refuse_direct(const char *topic)
{
	return fail("'%s' is a direct topic, which takes no transaction or named producer", topic);
}

int refuse_delay(const char *topic)
{
	return fail("'%s' is a direct topic, which takes no delayed job: %s", topic,
		    "its producers write in place, so the kernel never sees when one is due");
}

int refuse_synced(const char *topic, bool named)
{
	struct weir_topic_info info = { 0 };
	int fd = weir_stream_open(topic, NULL);

	if (fd < 0)
		return explain_node(topic, fd, "produce to");
	ioctl(fd, WEIR_IOC_INFO, &info);
	close(fd);
	if (info.flags & WEIR_TOPIC_MEMORY)
		return fail("--acks synced needs a disk topic, and '%s' is in memory", topic);
	if (named && (info.flags & WEIR_TOPIC_DIRECT))
		return refuse_direct(topic);
	return fail("--acks synced needs a disk, and '%s' is in a store on tmpfs or ramfs, %s",
		    topic, "where nothing outlives a reboot");
}

int refuse_line(const char *topic, const struct weir_topic_info *info, const char *file,
		uint64_t line, int error)
{
	if (error == -EMSGSIZE)
		return fail("%s: line %" PRIu64 " is too large: '%s' takes records of up to %u %s",
			    file, line, topic, info->max_record,
			    "bytes; raise that with 'weir alter --max-record'");
	if (error == -ENOLINK)
		return fail("%s: line %" PRIu64
			    " is in '%s', but too few followers confirmed it; %s",
			    file, line, topic, "see 'weir describe'");
	if (error == -EIO)
		return fail("%s: line %" PRIu64 " may or may not be in '%s': %s", file, line, topic,
			    "its disk failed; see 'sudo weir doctor'");
	if (error == -EOPNOTSUPP && info->flags & WEIR_TOPIC_DIRECT)
		return refuse_delay(topic);
	if (error == -ETIME)
		return fail("%s: line %" PRIu64 " was not stored: the age limit of '%s' %s", file,
			    line, topic, OUTLASTS_AGE_LIMIT);
	if (error == -ENOKEY)
		return fail("%s: line %" PRIu64
			    " has no key, which the compacted topic '%s' needs; %s",
			    file, line, topic, "give one with -k, -K or --json");
	if (error == -ENOBUFS && info->flags & WEIR_TOPIC_COMPACT)
		return fail("%s: line %" PRIu64 " was rejected: '%s' is full of live keys; %s",
			    file, line, topic, "--delete some, or raise its --size");
	if (error == -ENOBUFS)
		return fail("%s: line %" PRIu64 " was rejected: '%s' is full; %s", file, line,
			    topic, "'weir describe' shows who holds it");
	return fail("%s: line %" PRIu64 " was not stored in '%s': %s", file, line, topic,
		    weir_strerror(error));
}
