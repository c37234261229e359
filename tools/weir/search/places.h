/* SPDX-License-Identifier: GPL-2.0 */
/* Where a consumer goes on in each partition: after a search, or after a restart of the store. */
#ifndef WEIR_SEARCH_PLACES_H
#define WEIR_SEARCH_PLACES_H

#include "../../common/sources.h"

struct place {
	uint64_t read_from; /* the first piece of any line that ends at @first or later */
	uint64_t first; /* lines that end before this are passed over */
	bool known;
};

struct topic_places {
	uint64_t id;
	bool in_memory;
	size_t count;
	struct place *partitions;
};

/* Start with zeros. */
struct places {
	struct topic_places **topics;
	size_t count;
	/* By the topic's number in the consumer that was last sought. */
	struct topic_places *numbered[WEIR_HANDLE_TOPICS_MAX];
};

/* The place, which is added if it is new. */
struct place *places_find(struct places *places, const struct weir_topic_info *topic,
			  uint32_t partition);
/* The same for a record of @consumer, which places_seek() has been given. */
struct place *places_of(struct places *places, struct weir_consumer *consumer,
			const struct weir_record *record);
/* Move a consumer that has just opened to the places that are known. */
void places_seek(struct places *places, const struct sources *sources);
/* The store was stopped, which empties memory topics. */
void places_forget_memory(struct places *places);
void places_free(struct places *places);

#endif /* WEIR_SEARCH_PLACES_H */
