// SPDX-License-Identifier: MIT
#include "mapping.h"
#include "sys.h"

/* The kernel's default fault_around_bytes. */
#define FAULT_AROUND (64U << 10)

static bool in_memory(const struct weir_mappings *mappings, uint32_t topic)
{
	return mappings->handle->topics[topic].info.flags & WEIR_TOPIC_MEMORY;
}

static void unmap(struct weir_mapping *mapping)
{
	weir_sys_unmap(mapping->bytes, mapping->size);
	weir_sys_unmap(mapping->tail, weir_page_size());
}

static bool shows(const struct weir_mapping *mapping, uint32_t topic,
		  const struct weir_extent *extent)
{
	return mapping->file_id == extent->file_id && mapping->topic == topic &&
	       mapping->size == extent->size;
}

static struct weir_mapping take_kept(struct weir_mappings *mappings, unsigned int index)
{
	struct weir_mapping *kept = &mappings->kept[index];
	struct weir_mapping taken = *kept;

	mappings->count--;
	memmove(kept, kept + 1, (mappings->count - index) * sizeof(*kept));
	return taken;
}

void weir_mapping_release(struct weir_mappings *mappings, struct weir_mapping *mapping)
{
	if (!mapping->bytes)
		return;
	if (in_memory(mappings, mapping->topic)) {
		if (mappings->count == WEIR_MAPPINGS_KEPT) {
			struct weir_mapping oldest = take_kept(mappings, 0);

			unmap(&oldest);
		}
		mappings->kept[mappings->count++] = *mapping;
	} else {
		unmap(mapping);
	}
	*mapping = (struct weir_mapping){ 0 };
}

static int find_or_map(struct weir_mappings *mappings, struct weir_mapping *mapping, uint32_t topic,
		       uint32_t cursor, const struct weir_extent *extent)
{
	void *bytes;
	int error;

	for (unsigned int i = 0; i < mappings->count; i++) {
		if (shows(&mappings->kept[i], topic, extent)) {
			*mapping = take_kept(mappings, i);
			return 0;
		}
	}
	error = weir_sys_map(mappings->handle->fd, WEIR_MAP_SEGMENT(cursor), extent->size,
			     mappings->writable, &bytes);
	if (error)
		return error;
	*mapping = (struct weir_mapping){
		.bytes = bytes,
		.file_id = extent->file_id,
		.size = extent->size,
		.topic = topic,
	};
	return 0;
}

int weir_mapping_move(struct weir_mappings *mappings, struct weir_mapping *mapping, uint32_t topic,
		      uint32_t cursor, const struct weir_extent *extent)
{
	void *tail;
	int error;

	if (!shows(mapping, topic, extent)) {
		weir_mapping_release(mappings, mapping);
		error = find_or_map(mappings, mapping, topic, cursor, extent);
		if (error)
			return error;
	}
	/* A kept mapping that was written to its end has its pages already. */
	if (mapping->ready != mapping->size)
		mapping->ready = in_memory(mappings, topic) ? 0 : mapping->size;
	if (mapping->tail || !(extent->flags & WEIR_EXTENT_OPEN))
		return 0;
	error = weir_sys_map(mappings->handle->fd, WEIR_MAP_TAIL(cursor), weir_page_size(),
			     mappings->writable, &tail);
	if (!error)
		mapping->tail = tail;
	return error;
}

/*
 * Fault the pages in by reading them. A write would fault them one by one, while other producers
 * wait for the claim. A read maps the neighbouring pages too, and in shmem they are then writable.
 * On disk the write would still fault, so disk segments count as ready from the start.
 */
void weir_mapping_prepare(struct weir_mapping *mapping, uint32_t position, uint32_t length)
{
	while (mapping->ready < position + length) {
		uint32_t at = weir_max(mapping->ready, position);

		(void)*(volatile uint8_t *)(mapping->bytes + at);
		at += FAULT_AROUND - (uintptr_t)(mapping->bytes + at) % FAULT_AROUND;
		mapping->ready = weir_min(at, mapping->size);
	}
}

void weir_mappings_clear(struct weir_mappings *mappings)
{
	while (mappings->count)
		unmap(&mappings->kept[--mappings->count]);
}
