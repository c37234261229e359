// SPDX-License-Identifier: MIT
/* An open node with no handle: for write(), and for a relay. */
#include <fcntl.h>
#include <stdlib.h>

#include "encode.h"
#include "node.h"
#include "sys.h"

#define ON_STACK 2048

static int configure(int fd, const struct weir_stream_options *options)
{
	struct weir_message headed = WEIR_INIT(weir_message, .headers = options->headers,
					       .header_count = options->header_count);
	struct weir_stream_args arguments = {
		.framing = options->framing,
		.acks = options->acks,
		.timeout_ms = options->timeout_ms,
		.partition = options->flags ? options->partition : WEIR_ALL_PARTITIONS,
	};
	struct weir_draft draft;
	int error = weir_draft_measure(&draft, &headed, sizeof(arguments.headers));

	if (error || (options->flags & ~WEIR_TO_PARTITION))
		return error ? error : -EINVAL;
	arguments.headers_length = weir_draft_extras_length(&draft);
	if (arguments.headers_length)
		weir_encode_extras(arguments.headers, &draft);
	return weir_sys_ioctl(fd, WEIR_IOC_STREAM, &arguments);
}

int weir_stream_open(const char *topic, const struct weir_stream_options *options)
{
	int error = options ? weir_check_size(options, sizeof(*options)) : 0;
	int fd = error ? error : weir_node_open(topic, O_WRONLY);
	struct weir_topic_info info;

	if (fd < 0)
		return fd;
	error = weir_node_info(fd, &info);
	if (!error && options)
		error = configure(fd, options);
	if (error)
		weir_sys_close(fd);
	return error ? error : fd;
}

int weir_stream_relay(int fd, const struct weir_message *message, const struct weir_sender *sender)
{
	int error = message && sender ? weir_check_size(message, sizeof(*message)) : -EINVAL;
	uint64_t on_stack[ON_STACK / 8];
	struct weir_draft draft;
	struct weir_relay relay;
	void *record;

	if (!error)
		error = weir_draft_measure(&draft, message, WEIR_RECORD_MAX);
	if (error || (message->flags & WEIR_TO_PARTITION))
		return error ? error : -EINVAL;
	record = weir_draft_length(&draft) > ON_STACK ? malloc(weir_draft_length(&draft)) :
							on_stack;
	if (!record)
		return -ENOMEM;
	weir_encode(record, &draft);
	relay = (struct weir_relay){
		.pid = sender->pid,
		.uid = sender->uid,
		.gid = sender->gid,
		.length = weir_draft_length(&draft),
		.record = (uintptr_t)record,
		.cgroup = (uintptr_t)sender->cgroup,
		.cgroup_length = sender->cgroup ? weir_min(sender->cgroup_length, WEIR_CGROUP_MAX) :
						  0,
	};
	if (sender->comm)
		memcpy(relay.comm, sender->comm, weir_min(sender->comm_length, sizeof(relay.comm)));
	error = weir_sys_ioctl(fd, WEIR_IOC_RELAY, &relay);
	if (record != on_stack)
		free(record);
	return error;
}
