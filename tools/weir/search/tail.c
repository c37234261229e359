// SPDX-License-Identifier: GPL-2.0
/* Polling some topics, and joining the pieces of their split lines. */
#include <sys/param.h>

#include "../../common/system.h"
#include "../admin/store.h"
#include "tail.h"

void tail_give_ended(struct tail *tail)
{
	struct split_line *line;

	while ((line = pieces_take(&tail->pieces))) {
		const struct record_view view = split_line_view(line);

		tail->on_line(&view, split_line_last(line)->offset, tail->context);
		split_line_free(line);
	}
}

static void take_record(struct tail *tail, const struct weir_record *record)
{
	const struct record_view view = view_of_lent(tail->sources.consumer, record);

	if (pieces_concern(&tail->pieces, record) && pieces_add(&tail->pieces, &view))
		tail_give_ended(tail);
	else
		tail->on_line(&view, record->offset, tail->context);
}

void tail_flush(struct tail *tail)
{
	pieces_give_up(&tail->pieces, 0, WEIR_ALL_PARTITIONS);
	tail_give_ended(tail);
}

static int take_error(struct tail *tail, int error)
{
	struct sources *sources = &tail->sources;
	const struct weir_loss *loss;

	switch (-error) {
	case EAGAIN:
		if (steady_time() - tail->paused_at > PIECE_WAIT_NS)
			pieces_give_up_stale(&tail->pieces, steady_time() - PIECE_WAIT_NS);
		tail_give_ended(tail);
		return error;
	case ENODATA:
	case ESHUTDOWN:
		return error;
	case EINTR:
		return 0;
	case EPIPE:
	case EBADMSG:
	case ESTALE:
		loss = weir_consumer_loss(sources->consumer);
		/* The rest of a line may be among what was lost. */
		pieces_give_up(&tail->pieces, loss->topic, loss->partition);
		tail_give_ended(tail);
		tail->on_loss(loss, tail->context);
		return 0;
	case ENODEV:
		tail_flush(tail);
		return error;
	default:
		tail->status = fail("cannot consume: %s", weir_strerror(error));
		return error;
	}
}

int tail_step(struct tail *tail)
{
	struct weir_consumer *consumer = tail->sources.consumer;
	int result = tail->sources.next_scan ? -EAGAIN : -ENODATA;

	if (consumer) {
		/* Once the descriptor has been asked for, an empty poll arms its wake-up. */
		result = weir_consumer_fd(consumer);
		result = result < 0 ? result : weir_consumer_poll(consumer, 1, 0);
	}
	for (int i = 0; i < result; i++)
		take_record(tail, weir_consumer_record(consumer, i));
	return result < 0 ? take_error(tail, result) : result;
}

int tail_timeout(const struct tail *tail)
{
	int64_t to_scan = tail->sources.next_scan - steady_time();

	if (tail->sources.next_scan)
		return (int)(MAX(to_scan, 0) / NS_PER_MS) + 1;
	return tail->pieces.count ? 1000 : -1;
}

int tail_close(struct tail *tail)
{
	tail->status |= sources_close(&tail->sources);
	pieces_free(&tail->pieces);
	return tail->status;
}

int tail_reopen(struct tail *tail)
{
	int error;

	if (!tail->sources.follow)
		return fail("the store was stopped; 'sudo weir start' attaches it again");
	tail_close(tail);
	error = await_store();
	if (error)
		return error == -EINTR ? EXIT_SUCCESS : EXIT_FAILURE;
	return sources_open(&tail->sources);
}
