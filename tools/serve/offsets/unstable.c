// SPDX-License-Identifier: MIT
/* The offsets that open transactions are about to commit. */
#include "../base/map.h"
#include "unstable.h"

/* Each value is a count of transactions. */
static struct map unstable;

struct bytes offset_key(const char *group, uint64_t topic_id, int32_t partition)
{
	static char key[sizeof(topic_id) + sizeof(partition) + WEIR_NAME_MAX];
	char *end = mempcpy(mempcpy(key, &topic_id, sizeof(topic_id)), &partition,
			    sizeof(partition));

	end = mempcpy(end, group, strnlen(group, WEIR_NAME_MAX));
	return (struct bytes){ key, end - key };
}

void unstable_count(const char *group, uint64_t topic_id, int32_t partition, int change)
{
	struct bytes key = offset_key(group, topic_id, partition);
	intptr_t count = (intptr_t)map_get(&unstable, key) + change;

	if (count)
		map_put(&unstable, key, (void *)count);
	else
		map_remove(&unstable, key);
}

bool is_unstable(const char *group, uint64_t topic_id, int32_t partition)
{
	return unstable.count && map_get(&unstable, offset_key(group, topic_id, partition));
}
