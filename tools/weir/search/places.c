// SPDX-License-Identifier: GPL-2.0
/* Places are kept by the topic's id, since another consumer numbers the topics differently. */
#include "../../common/report.h"
#include "places.h"

static struct topic_places *find_topic(struct places *places, const struct weir_topic_info *info)
{
	struct topic_places *topic;

	for (size_t i = 0; i < places->count; i++)
		if (places->topics[i]->id == info->id)
			return places->topics[i];
	topic = must(calloc(1, sizeof(*topic)));
	topic->id = info->id;
	topic->in_memory = info->flags & WEIR_TOPIC_MEMORY;
	*APPEND(places->topics, places->count) = topic;
	return topic;
}

static struct place *find_partition(struct topic_places *topic, uint32_t partition)
{
	while (topic->count <= partition)
		*APPEND(topic->partitions, topic->count) = (struct place){ 0 };
	return &topic->partitions[partition];
}

struct place *places_find(struct places *places, const struct weir_topic_info *topic,
			  uint32_t partition)
{
	return find_partition(find_topic(places, topic), partition);
}

struct place *places_of(struct places *places, struct weir_consumer *consumer,
			const struct weir_record *record)
{
	const struct weir_topic_info *info = weir_consumer_topic(consumer, record->topic);
	struct topic_places **topic = &places->numbered[record->topic];

	if (!*topic || (*topic)->id != info->id)
		*topic = find_topic(places, info);
	return find_partition(*topic, record->partition);
}

void places_seek(struct places *places, const struct sources *sources)
{
	for (size_t i = 0; i < sources->count; i++) {
		int number = sources->all[i].number;
		struct topic_places *topic;

		if (number < 0)
			continue;
		topic = find_topic(places, weir_consumer_topic(sources->consumer, number));
		for (uint32_t partition = 0; partition < topic->count; partition++) {
			struct place *place = &topic->partitions[partition];

			/* A store that was restored from a copy may not reach that far. */
			if (!place->known ||
			    weir_consumer_seek(sources->consumer, number, partition,
					       WEIR_SEEK_OFFSET, place->read_from) != -ERANGE)
				continue;
			weir_consumer_seek(sources->consumer, number, partition, WEIR_SEEK_LATEST,
					   0);
			*place = (struct place){ 0 };
		}
	}
}

void places_forget_memory(struct places *places)
{
	for (size_t i = 0; i < places->count; i++)
		if (places->topics[i]->in_memory)
			places->topics[i]->count = 0;
}

void places_free(struct places *places)
{
	for (size_t i = 0; i < places->count; i++) {
		free(places->topics[i]->partitions);
		free(places->topics[i]);
	}
	free(places->topics);
}
