// SPDX-License-Identifier: MIT
/* A stream is a topic's node, open for write() or for relaying other senders' messages. */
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
	struct weir_prepared prepared;
	int error = weir_prepare_record(&prepared, &headed, sizeof(arguments.headers));

	if (error > 0)
		return -EOPNOTSUPP;
	if (error || (options->flags & ~WEIR_TO_PARTITION))
		return error ? error : -EINVAL;
	arguments.headers_length = weir_prepared_extras_length(&prepared);
	if (arguments.headers_length)
		weir_encode_extras(arguments.headers, &prepared);
	return weir_sys_ioctl(fd, WEIR_IOC_STREAM, &arguments);
}

int weir_stream_open(const char *topic, const struct weir_stream_options *options)
{
	int error = options ? weir_check_size(options, sizeof(*options)) : 0;
	struct weir_topic_info info;
	int fd = error ? error : weir_node_open_info(topic, O_WRONLY, &info);

	if (fd >= 0 && options)
		error = configure(fd, options);
	return fd >= 0 && error ? weir_node_close(fd, error) : fd;
}

int weir_stream_relay(int fd, const struct weir_message *message, const struct weir_sender *sender)
{
	int error = message && sender ? weir_message_check(message) : -EINVAL;
	uint64_t on_stack[ON_STACK / 8];
	struct weir_prepared prepared;
	struct weir_relay relay;
	void *record;

	if (!error)
		error = weir_prepare_record(&prepared, message, WEIR_RECORD_MAX);
	if (error > 0)
		return -EOPNOTSUPP;
	if (error || (message->flags & WEIR_TO_PARTITION))
		return error ? error : -EINVAL;
	record = weir_prepared_length(&prepared) > ON_STACK ?
			 malloc(weir_prepared_length(&prepared)) :
			 on_stack;
	if (!record)
		return -ENOMEM;
	weir_encode(record, &prepared);
	relay = weir_relay_of(sender);
	relay.length = weir_prepared_length(&prepared);
	relay.record = (uintptr_t)record;
	error = weir_sys_ioctl(fd, WEIR_IOC_RELAY, &relay);
	if (record != on_stack)
		free(record);
	return error;
}
