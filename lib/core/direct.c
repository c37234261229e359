// SPDX-License-Identifier: MIT
#include <unistd.h>

#include "direct.h"
#include "sys.h"

/* Each look takes the tail word's cache line from the holder, so the pauses between them grow. */
#define CLAIM_PAUSE_FIRST 16
#define CLAIM_PAUSE_LAST 64
/* If the word does not change for this many looks, its holder is not running: sleep. */
#define CLAIM_STILL_LOOKS 4
/* While other producers keep the word changing there is room, so keep trying for this long. */
#define CLAIM_LOOKS 256
/* After this many leases with no claim, assume that another process is corrupting the word. */
#define CLAIM_ROLLS 64
/* This many full batches within one tick are a stream, which is worth the ticker's interrupts. */
#define STREAM_BATCHES 64
/* The tick word never has this value. */
#define NO_TICK UINT64_MAX

static const uint64_t stopped_tick;

void weir_direct_init(struct weir_direct *direct, struct weir_handle *handle)
{
	direct->tick = &stopped_tick;
	direct->pid = weir_to_le32(getpid());
	direct->uid = weir_to_le32(getuid());
	direct->gid = weir_to_le32(getgid());
	direct->mappings.handle = handle;
	direct->mappings.writable = true;
}

void weir_direct_destroy(struct weir_direct *direct)
{
	if (direct->tick != &stopped_tick)
		weir_sys_unmap((void *)direct->tick, weir_page_size());
}

static int attach(struct weir_direct *direct, struct weir_direct_partition *part, uint32_t topic,
		  uint32_t partition)
{
	struct weir_attach attach = { .topic = topic, .partition = partition };
	const struct weir_topic_info *info = &direct->mappings.handle->topics[topic].info;
	int error = weir_sys_ioctl(direct->mappings.handle->fd, WEIR_IOC_ATTACH, &attach);

	part->allows_short = weir_topic_allows_short(info->flags) && info->abi_version >= 2;
	part->cursor = attach.cursor;
	part->attached = !error;
	return error;
}

void weir_direct_detach(struct weir_direct *direct, struct weir_direct_partition *part)
{
	struct weir_attach detach = { .cursor = part->cursor };

	weir_mapping_release(&direct->mappings, &part->mapping);
	if (part->attached)
		weir_sys_ioctl(direct->mappings.handle->fd, WEIR_IOC_DETACH, &detach);
	part->attached = false;
	part->short_end = 0;
}

static int lease(struct weir_direct *direct, struct weir_direct_partition *part, uint32_t topic,
		 struct weir_roll *roll)
{
	int error;

	part->short_end = 0;
	roll->cursor = part->cursor;
	memset(&roll->extent, 0, sizeof(roll->extent));
	error = weir_sys_ioctl(direct->mappings.handle->fd, WEIR_IOC_ROLL, roll);
	if (!error)
		error = weir_mapping_move(&direct->mappings, &part->mapping, topic, part->cursor,
					  &roll->extent);
	if (error) {
		weir_mapping_release(&direct->mappings, &part->mapping);
		return error;
	}
	part->holder = WEIR_TAIL(0, 0, roll->extent.holder);
	part->base_offset = roll->extent.base_offset;
	part->segment_id = roll->extent.segment_id;
	return 0;
}

static bool spin_for_claim(struct weir_direct_partition *part, uint32_t length, uint32_t count,
			   uint64_t *claim)
{
	int pause = CLAIM_PAUSE_FIRST, still = 0;
	uint64_t last = 0;

	for (int looks = 0; part->mapping.tail && looks < CLAIM_LOOKS; looks++) {
		uint64_t word = weir_once(*part->mapping.tail);

		if ((word & WEIR_TAIL_SEALED) ||
		    !weir_batch_fits(word, length, count, part->mapping.size))
			break;
		weir_mapping_prepare(&part->mapping, WEIR_TAIL_LENGTH(word), length);
		weir_direct_see(part, word);
		if (weir_direct_try_claim(part, length, count, claim))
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

int weir_direct_claim(struct weir_direct *direct, struct weir_direct_partition *part,
		      uint32_t topic, uint32_t partition, struct weir_roll *roll, uint64_t *claim)
{
	int error = part->attached ? 0 : attach(direct, part, topic, partition);

	for (int rolls = 0; !error; rolls++) {
		if (spin_for_claim(part, roll->length, roll->count, claim))
			break;
		error = rolls < CLAIM_ROLLS ? lease(direct, part, topic, roll) : -EDQUOT;
	}
	return error;
}

/* The kernel set a flag in the tail word: it has waiters to wake, or it has fenced our claim. */
int weir_direct_publish_slowly(struct weir_direct *direct, struct weir_direct_partition *part,
			       uint32_t length, uint32_t count)
{
	struct weir_publish publish = { .cursor = part->cursor, .length = length, .count = count };

	return weir_sys_ioctl(direct->mappings.handle->fd, WEIR_IOC_PUBLISH, &publish);
}

/* Start the ticker once the sends make a stream. If that fails, they only stay full batches. */
static void count_burst(struct weir_direct *direct, uint64_t time)
{
	int fd = direct->mappings.handle->fd;
	void *page;

	if (time - direct->burst_start > WEIR_TICK_NS) {
		direct->burst_start = time;
		direct->burst_count = 0;
	}
	if (++direct->burst_count != STREAM_BATCHES)
		return;
	if (direct->tick == &stopped_tick &&
	    !weir_sys_map(fd, WEIR_MAP_TICK, weir_page_size(), false, &page))
		direct->tick = page;
	weir_sys_ioctl(fd, WEIR_IOC_TICK, NULL);
}

void weir_direct_set_reference(struct weir_direct *direct, struct weir_direct_partition *part,
			       uint64_t claim, struct weir_moment moment, bool checksummed)
{
	uint32_t position = WEIR_TAIL_LENGTH(claim);
	uint32_t end = weir_min(position + WEIR_SHORT_REACH, part->mapping.ready);

	/* Leave room in the tail word's count for the smallest batches, so that no send need check. */
	if (WEIR_TAIL_LENGTH(part->seen) >= end ||
	    WEIR_TAIL_COUNT(part->seen) > WEIR_TAIL_COUNT_MAX - WEIR_SHORT_REACH / 8)
		return;
	if (!checksummed && !moment.tick) {
		count_burst(direct, moment.time);
		return;
	}
	part->reference.position = position;
	part->reference_at = weir_direct_batch(part, claim);
	part->reference.time = moment.time;
	if (checksummed)
		part->reference.seed = weir_reference_seed(weir_direct_batch(part, claim),
							   weir_direct_prefix(direct, true),
							   part->segment_id, position);
	/* With checksums every record reads the clock. */
	part->tick = checksummed ? NO_TICK : moment.tick;
	part->short_end = end;
}
