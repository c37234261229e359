// SPDX-License-Identifier: GPL-2.0
/* Moves that map shared pages, rewrite them, and change the mappings. */
#include <sys/mman.h>
#include <unistd.h>

#include "actor.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define OPERATIONS_ON(name) OP_MAP_##name, OP_REWRITE_##name

static const struct {
	uint64_t offset;
	enum operation map;
	enum operation rewrite;
	uint32_t meaningful; /* bytes at its start that the kernel is likely to read */
} regions[REGIONS] = {
	[PRODUCER_CONTROL] = { WEIR_MAP_CONTROL, OPERATIONS_ON(CONTROL), 176 },
	[PRODUCER_STAGING] = { WEIR_MAP_STAGING, OPERATIONS_ON(STAGING), 8 * KIB },
	[PRODUCER_TAIL] = { WEIR_MAP_TAIL(0), OPERATIONS_ON(TAIL), 8 },
	[PRODUCER_SEGMENT] = { WEIR_MAP_SEGMENT(0), OPERATIONS_ON(SEGMENT), 4 * KIB },
	[CONSUMER_CONTROL] = { WEIR_MAP_CONTROL, OPERATIONS_ON(CONTROL), 176 },
	[CONSUMER_POSITIONS] = { WEIR_MAP_POSITIONS(0), OPERATIONS_ON(POSITIONS), 192 },
	[CONSUMER_TAIL] = { WEIR_MAP_TAIL(0), OPERATIONS_ON(TAIL), 8 },
	[CONSUMER_SEGMENT] = { WEIR_MAP_SEGMENT(0), OPERATIONS_ON(SEGMENT), 4 * KIB },
};

static bool is_lent(enum region region)
{
	return region == CONSUMER_TAIL || region == CONSUMER_SEGMENT;
}

bool map_region(struct actor *actor, enum region region, uint32_t cursor, size_t size)
{
	int fd = actor->kit->fds[region < CONSUMER_CONTROL ? PRODUCER : CONSUMER];
	uint64_t offset = regions[region].offset + WEIR_MAP(0, cursor);
	int protection = is_lent(region) ? PROT_READ : READ_WRITE, flags = MAP_SHARED;
	bool mapped;

	switch (below(actor, 64)) {
	case 0:
		size = odd_number(actor, size);
		break;
	case 1:
		protection = below(actor, 8);
		break;
	case 2:
		flags = MAP_PRIVATE;
		break;
	case 3:
		flags |= rarely(actor, 2) ? MAP_POPULATE : MAP_LOCKED;
		break;
	case 4:
		offset += (uint64_t)odd_number(actor, 0) << (rarely(actor, 2) ? 12 : 28) &
			  ~WEIR_MAP(7, 0);
		break;
	case 5:
		fd = actor->kit->fds[NODE];
		break;
	}
	size = size < MAPPING_MAX ? size : MAPPING_MAX;
	mapped = mmap(window(actor->kit, region), size, protection, flags | MAP_FIXED, fd,
		      offset) != MAP_FAILED;
	tally(regions[region].map, mapped ? 0 : -1);
	actor->kit->mapped[region] = mapped ? size : 0;
	if (mapped && is_lent(region) && (protection & PROT_WRITE))
		FAIL("a consumer mapped lent bytes for writing");
	return mapped;
}

/* Prefers one that is mapped. */
static enum region some_region(struct actor *actor)
{
	enum region region = below(actor, REGIONS);

	for (int tries = 0; tries < 4 && !actor->kit->mapped[region]; tries++)
		region = below(actor, REGIONS);
	return region;
}

/* Flip a word to and fro, so that a second look by the kernel would see another value. */
static void flicker(struct actor *actor, atomic_uint *word)
{
	uint32_t old = *word, odd = odd_number(actor, old);

	for (int flips = below(actor, 20000); flips; flips--)
		atomic_store_explicit(word, flips % 2 ? old : odd, memory_order_relaxed);
}

void move_rewrite(struct actor *actor)
{
	enum region region = some_region(actor);
	uint32_t size = actor->kit->mapped[region];
	atomic_uint *words = window(actor->kit, region);

	if (size < sizeof(*words))
		return;
	if (size > regions[region].meaningful && !rarely(actor, 8))
		size = regions[region].meaningful;
	if (rarely(actor, 16))
		random_fill(&actor->random, words, size);
	else if (rarely(actor, 3))
		flicker(actor, words + below(actor, size / sizeof(*words)));
	else
		garble(actor, words, size);
	tally(regions[region].rewrite, 0);
}

static void remap(struct actor *actor, enum region region, size_t size)
{
	size_t new_size = rarely(actor, 2) ? size : below(actor, MAPPING_MAX);
	struct kit *other = &kits[below(actor, KITS)];
	int flags = other == actor->kit ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED;
	bool done;

	if (flags && rarely(actor, 4))
		flags |= MREMAP_DONTUNMAP;
	/* An old size of 0 asks for a second mapping of the same pages. */
	done = mremap(window(actor->kit, region), rarely(actor, 8) ? 0 : size, new_size, flags,
		      window(other, region)) != MAP_FAILED;
	tally(OP_MREMAP, done ? 0 : -1);
	if (!done)
		return;
	actor->kit->mapped[region] = 0;
	other->mapped[region] = new_size;
}

void move_remap(struct actor *actor)
{
	static const int advice[] = { MADV_DONTNEED,	   MADV_REMOVE,	   MADV_WILLNEED,
				      MADV_DOFORK,	   MADV_FREE,	   MADV_HUGEPAGE,
				      MADV_COLD,	   MADV_PAGEOUT,   MADV_POPULATE_READ,
				      MADV_POPULATE_WRITE, MADV_WIPEONFORK };
	enum region region = some_region(actor);
	size_t size = rarely(actor, 4) ? (size_t)getpagesize() : actor->kit->mapped[region];
	int protection = rarely(actor, 2) ? READ_WRITE : below(actor, 8);
	void *at = window(actor->kit, region);

	if (!size)
		return;
	switch (below(actor, 6)) {
	case 0:
		tally(OP_MUNMAP, munmap(at, size));
		actor->kit->mapped[region] = 0;
		break;
	case 1:
		remap(actor, region, size);
		break;
	case 2:
		if (!tally(OP_MPROTECT, mprotect(at, size, protection)) && is_lent(region) &&
		    (protection & PROT_WRITE))
			FAIL("a consumer made lent bytes writable");
		break;
	default:
		tally(OP_MADVISE, madvise(at, size, advice[below(actor, COUNT_OF(advice))]));
	}
}
