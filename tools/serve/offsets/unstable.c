// SPDX-License-Identifier: MIT
/* The offsets that open transactions are about to commit. */
#include "../base/map.h"
#include "unstable.h"

/* Each value is a count of transactions. */
static struct map unstable;

struct bytes offset_key(struct bytes group_id, uint64_t topic_id, int32_t partition)
{
	static char key[sizeof(topic_id) + sizeof(partition) + INT16_MAX];
	char *end = mempcpy(mempcpy(key, &topic_id, sizeof(topic_id)), &partition,
			    sizeof(partition));

	end = mempcpy(end, group_id.data ?: "", group_id.length);
	return (struct bytes){ key, end - key };
}

void unstable_count(struct bytes group_id, uint64_t topic_id, int32_t partition, int change)
{
	struct bytes key = offset_key(group_id, topic_id, partition);
	intptr_t count = (intptr_t)map_get(&unstable, key) + change;

	if (count)
		map_put(&unstable, key, (void *)count);
	else
		map_remove(&unstable, key);
}

bool is_unstable(struct bytes group_id, uint64_t topic_id, int32_t partition)
{
	return unstable.count && map_get(&unstable, offset_key(group_id, topic_id, partition));
}
