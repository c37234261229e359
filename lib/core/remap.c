// SPDX-License-Identifier: MIT
/* A second mapping of part of a leased segment, which the caller owns. */
#include "cursor.h"
#include "sys.h"

int weir_mapping_repeat(const struct weir_mappings *mappings, const struct weir_mapping *mapping,
			uint32_t cursor, const void *bytes, size_t length, void **again)
{
	size_t at = (uintptr_t)bytes - (uintptr_t)mapping->bytes;
	size_t before = at - at % weir_page_size();
	uint8_t *whole;
	int error;

	if (!mapping->bytes || !length || at >= mapping->size || length > mapping->size - at)
		return -EOPNOTSUPP;
	/* The kernel maps a segment only from its start. */
	error = weir_sys_map(mappings->handle->fd, WEIR_MAP_SEGMENT(cursor), at + length,
			     mappings->writable, (void **)&whole);
	if (error)
		return error;
	if (before)
		weir_sys_unmap(whole, before);
	*again = whole + at;
	return 0;
}

int weir_record_map(const struct weir_record *record, void **value)
{
	const struct weir_cursors *cursors = record ? ((const struct weir_slot *)record)->cursors :
						      NULL;

	if (!cursors || !value)
		return -EINVAL;
	if (cursors->handle && !weir_handle_is_ours(cursors->handle))
		return -EPERM;
	for (uint32_t i = 0; i < cursors->count; i++) {
		const struct weir_cursor *cursor = cursors->all[i];
		int error = weir_mapping_repeat(&cursors->mappings, &cursor->mapping, cursor->id,
						record->value, record->value_length, value);

		if (error != -EOPNOTSUPP)
			return error;
	}
	return -EOPNOTSUPP;
}
