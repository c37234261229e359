// SPDX-License-Identifier: MIT
/*
 * OffsetForLeaderEpoch. A power cut raises a partition's epoch, and its lost offsets are given out
 * again. A consumer that sees the new epoch asks where its own ended, and goes back to there.
 */
#include "../net/request.h"
#include "leader_epoch.h"
#include "readers.h"

int32_t epoch_at(const struct topic *topic, uint32_t partition, uint64_t offset)
{
	const struct topic_epochs *epochs = topic_epochs(topic, partition);
	uint32_t count = epochs->count;

	while (count > 1 && epochs->items[count - 1].start > offset)
		count--;
	return count ? (int32_t)epochs->items[count - 1].epoch : -1;
}

/*
 * An epoch ends at the lowest start of any later one, since a second cut can go deeper than the
 * first. If that leaves it no record, the answer names the last epoch before it that has some.
 */
static void find_end(const struct topic_epochs *epochs, int32_t epoch, uint64_t log_end,
		     struct epoch_end *out)
{
	uint32_t count = epochs->count;
	uint64_t end = log_end;

	if (epoch == -1 || !count || epoch > (int32_t)epochs->items[count - 1].epoch)
		return;
	out->leader_epoch = epoch;
	for (; count; count--) {
		const struct weir_epoch *item = &epochs->items[count - 1];

		if ((int32_t)item->epoch <= epoch &&
		    (item->start < end || count == epochs->count)) {
			out->leader_epoch = item->epoch;
			break;
		}
		if (item->start < end)
			end = item->start;
	}
	out->end_offset = end;
}

static int answer(struct bytes name, const struct epoch_partition *in, struct epoch_end *out)
{
	struct partition *partition;
	struct topic *topic;
	int error = topic_find_partition(name, in->partition, TOPIC_READ, &topic);

	error = error ?: topic_check_epoch(topic, in->partition, in->current_leader_epoch);
	error = error ?: partition_find(topic, in->partition, &partition);
	if (!error)
		find_end(topic_epochs(topic, in->partition), in->leader_epoch,
			 partition->bounds.end, out);
	return error;
}

void handle_offset_for_leader_epoch(struct request *request,
				    const struct offset_for_leader_epoch_request *in,
				    struct offset_for_leader_epoch_response *out)
{
	ALLOC_ITEMS(&request->arena, out->topics, in->topics.count);
	for (size_t i = 0; i < in->topics.count; i++) {
		const struct epoch_topic *asked = &in->topics.items[i];
		struct epoch_end *end = ALLOC_ITEMS(&request->arena,
						    out->topics.items[i].partitions,
						    asked->partitions.count);

		out->topics.items[i].topic = asked->topic;
		for (size_t j = 0; j < asked->partitions.count; j++, end++) {
			end->partition = asked->partitions.items[j].partition;
			end->leader_epoch = -1;
			end->end_offset = -1;
			end->error_code = answer(asked->topic, &asked->partitions.items[j], end);
		}
	}
	request_reply(request);
}
