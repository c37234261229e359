// SPDX-License-Identifier: MIT
/* Opening and closing a consumer, with the extensions that its options ask for. */
#include <stdlib.h>

#include "core/node.h"
#include "ext/ext.h"

#define MEMBER_FLAGS (WEIR_CONSUMER_MANUAL_COMMIT | WEIR_CONSUMER_NEED_OFFSET)
#define KNOWN_FLAGS                                                                              \
	(WEIR_CONSUMER_ONE_PARTITION | WEIR_CONSUMER_MERGE | WEIR_CONSUMER_COPY |                \
	 WEIR_CONSUMER_NO_SPIN | WEIR_CONSUMER_TO_END | WEIR_CONSUMER_REPLICATED |               \
	 WEIR_CONSUMER_ACCEPT_FILTERS | WEIR_CONSUMER_DROP_FAILED | WEIR_CONSUMER_CHANGE_GROUP | \
	 WEIR_CONSUMER_CURSORS | MEMBER_FLAGS)
#define CURSOR_FLAGS (WEIR_CONSUMER_CURSORS | WEIR_CONSUMER_COPY | WEIR_CONSUMER_REPLICATED)
/* The size of the options in the first release, which programs may still pass. */
#define FIRST_OPTIONS_SIZE offsetof(struct weir_consumer_options, on_reject)

/* Do the options suit the consumer's role: standalone, a group's member or a queue's worker? */
static bool suits_role(const struct weir_consumer_options *options)
{
	bool for_queue = options->lease_ms || options->attempts || options->backoff_ms ||
			 options->dead_letter || options->on_reject ||
			 (options->flags & WEIR_CONSUMER_DROP_FAILED);

	if ((options->flags & WEIR_CONSUMER_CURSORS) &&
	    ((options->flags & ~CURSOR_FLAGS) || options->group || options->filter ||
	     options->accept || options->records_per_second || options->bytes_per_second ||
	     options->interceptor_count))
		return false;
	if (!options->group)
		return !for_queue &&
		       !(options->flags & (MEMBER_FLAGS | WEIR_CONSUMER_CHANGE_GROUP)) &&
		       !options->sharing && !options->poll_interval_ms;
	if (!weir_name_valid(options->group, WEIR_NAME_MAX + 1))
		return false;
	if (options->sharing == WEIR_SHARE_QUEUE)
		return !(options->flags & (MEMBER_FLAGS | WEIR_CONSUMER_MERGE));
	return !for_queue && !(options->flags & WEIR_CONSUMER_ONE_PARTITION);
}

static int read_options(struct weir_consumer_options *options,
			const struct weir_consumer_options *given)
{
	*options = WEIR_INIT(weir_consumer_options);
	if (given) {
		size_t size = weir_max(weir_min(given->size, sizeof(*given)), FIRST_OPTIONS_SIZE);
		int error = weir_check_size(given, size);

		if (error)
			return error;
		memcpy(options, given, size);
	}
	if ((options->flags & ~KNOWN_FLAGS) || options->whence > WEIR_SEEK_TIME ||
	    options->max_records > INT32_MAX || !suits_role(options))
		return -EINVAL;
	return (options->flags & WEIR_CONSUMER_ACCEPT_FILTERS) && !options->accept ? -EINVAL : 0;
}

int weir_consumer_open_fd(struct weir_consumer **consumer, int fd,
			  const struct weir_consumer_options *options)
{
	struct weir_consumer_options checked;
	struct weir_ext_consumer *ext;
	int error;

	if (!consumer)
		return -EINVAL;
	*consumer = NULL;
	error = read_options(&checked, options);
	ext = error ? NULL : calloc(1, sizeof(*ext));
	if (!ext)
		return error ? error : -ENOMEM;
	weir_consumer_init(&ext->base, &checked);
	if (weir_filter_throttle_init(&ext->filter_throttle, &ext->base.options))
		ext->base.cursors.admission = &ext->filter_throttle.admission;
	error = weir_intercept_consumer(&ext->base);
	if (!error)
		error = weir_retry_start(&ext->base, fd);
	if (!error)
		error = weir_consumer_start(&ext->base, fd);
	if (error) {
		/* The interceptors hear of a close only if the open succeeded. */
		ext->chain.count = 0;
		weir_consumer_close(&ext->base);
		return error;
	}
	*consumer = &ext->base;
	return 0;
}

int weir_consumer_open(struct weir_consumer **consumer, const char *topic,
		       const struct weir_consumer_options *options)
{
	int fd;

	if (!consumer)
		return -EINVAL;
	*consumer = NULL;
	fd = weir_node_open(topic, O_RDONLY);
	return fd < 0 ? fd : weir_node_close(fd, weir_consumer_open_fd(consumer, fd, options));
}

int weir_consumer_close(struct weir_consumer *consumer)
{
	struct weir_ext_consumer *ext = weir_ext_consumer(consumer);
	int error;

	if (!consumer)
		return 0;
	if (weir_handle_is_ours(&consumer->handle) && consumer->member.in_callback)
		return -EBUSY;
	error = weir_consumer_destroy(consumer);
	weir_filter_throttle_free(&ext->filter_throttle);
	weir_dead_letter_close(&ext->dead_letter);
	weir_chain_close(&ext->chain);
	free(ext->chain.links);
	ext->closed = true;
	if (!ext->inputs)
		free(ext);
	return error;
}
