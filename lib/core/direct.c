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

void weir_direct_init(struct weir_direct *direct, struct weir_handle *handle)
{
	direct->pid = weir_to_le32(getpid());
	direct->uid = weir_to_le32(getuid());
	direct->gid = weir_to_le32(getgid());
	direct->mappings.handle = handle;
	direct->mappings.writable = true;
}

static int attach(struct weir_direct *direct, struct weir_direct_partition *part, uint32_t topic,
		  uint32_t partition)
{
	struct weir_attach attach = { .topic = topic, .partition = partition };
	int error = weir_sys_ioctl(direct->mappings.handle->fd, WEIR_IOC_ATTACH, &attach);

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
}

static int lease(struct weir_direct *direct, struct weir_direct_partition *part, uint32_t topic,
		 struct weir_roll *roll)
{
	int error;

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
		part->seen = word;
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
