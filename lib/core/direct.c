// SPDX-License-Identifier: MIT
#include <unistd.h>

#include "direct.h"
#include "sys.h"

/* Each look takes the tail word's cache line from the holder, so the pauses between them grow. */
#define CLAIM_PAUSE_FIRST 16
#define CLAIM_PAUSE_LAST 64
/* A running holder is done within this many looks; for any other we sleep. */
#define CLAIM_STILL_LOOKS 4
/* While rivals keep it moving there is room, and a producer that cannot wait should not give up. */
#define CLAIM_LOOKS 256
/* Losing the race this often in a row means that someone is toying with the word. */
#define CLAIM_ROLLS 64

void weir_direct_init(struct weir_direct *direct, struct weir_handle *handle)
{
	direct->pid = weir_to_le32(getpid());
	direct->uid = weir_to_le32(getuid());
	direct->gid = weir_to_le32(getgid());
	direct->mappings.handle = handle;
	direct->mappings.writable = true;
}

static int attach(struct weir_direct *direct, struct weir_lane *lane, uint32_t topic,
		  uint32_t partition)
{
	struct weir_attach attach = { .topic = topic, .partition = partition };
	int error = weir_sys_ioctl(direct->mappings.handle->fd, WEIR_IOC_ATTACH, &attach);

	if (error)
		return error;
	lane->cursor = attach.cursor;
	lane->attached = true;
	return 0;
}

void weir_lane_detach(struct weir_direct *direct, struct weir_lane *lane)
{
	struct weir_attach detach = { .cursor = lane->cursor };

	weir_mapping_release(&direct->mappings, &lane->mapping);
	if (lane->attached)
		weir_sys_ioctl(direct->mappings.handle->fd, WEIR_IOC_DETACH, &detach);
	lane->attached = false;
}

static int lease(struct weir_direct *direct, struct weir_lane *lane, uint32_t topic,
		 struct weir_roll *roll)
{
	int error;

	roll->cursor = lane->cursor;
	memset(&roll->extent, 0, sizeof(roll->extent));
	error = weir_sys_ioctl(direct->mappings.handle->fd, WEIR_IOC_ROLL, roll);
	if (!error)
		error = weir_mapping_move(&direct->mappings, &lane->mapping, topic, lane->cursor,
					  &roll->extent);
	if (error) {
		weir_mapping_release(&direct->mappings, &lane->mapping);
		return error;
	}
	lane->holder = WEIR_TAIL(0, 0, roll->extent.holder);
	lane->base_offset = roll->extent.base_offset;
	lane->segment_id = roll->extent.segment_id;
	return 0;
}

static bool spin_for_claim(struct weir_lane *lane, uint32_t length, uint32_t count, uint64_t *claim)
{
	int pause = CLAIM_PAUSE_FIRST, still = 0;
	uint64_t last = 0;

	for (int looks = 0; lane->mapping.tail && looks < CLAIM_LOOKS; looks++) {
		uint64_t word = weir_once(*lane->mapping.tail);

		if ((word & WEIR_TAIL_SEALED) ||
		    !weir_batch_fits(word, length, count, lane->mapping.size))
			break;
		weir_mapping_prepare(&lane->mapping, WEIR_TAIL_LENGTH(word), length);
		lane->seen = word;
		if (weir_lane_try_claim(lane, length, count, claim))
			return true;
		still = word == last ? still + 1 : 0;
		if (still == CLAIM_STILL_LOOKS)
			break;
		last = word;
		for (int i = 0; i < pause; i++)
			weir_relax();
		pause = pause < CLAIM_PAUSE_LAST ? 2 * pause : pause;
	}
	return false;
}

int weir_lane_claim(struct weir_direct *direct, struct weir_lane *lane, uint32_t topic,
		    uint32_t partition, struct weir_roll *roll, uint64_t *claim)
{
	int error = lane->attached ? 0 : attach(direct, lane, topic, partition);

	for (int rolls = 0; !error; rolls++) {
		if (spin_for_claim(lane, roll->length, roll->count, claim))
			break;
		error = rolls < CLAIM_ROLLS ? lease(direct, lane, topic, roll) : -EDQUOT;
	}
	return error;
}

/* The kernel set a flag, so it either has waiters to wake or has fenced us. */
int weir_lane_publish_slowly(struct weir_direct *direct, struct weir_lane *lane, uint32_t length,
			     uint32_t count)
{
	struct weir_publish publish = { .cursor = lane->cursor, .length = length, .count = count };

	return weir_sys_ioctl(direct->mappings.handle->fd, WEIR_IOC_PUBLISH, &publish);
}
