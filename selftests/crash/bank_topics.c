// SPDX-License-Identifier: GPL-2.0
/* The bank's topics and records. */
#include <stdio.h>
#include <string.h>

#include "common/check.h"
#include "common/client.h"
#include "bank_steps.h"

#define VALUE_MAX 400
#define AMOUNT_MAX 1000

const char *const bank_topics[BANK_TOPICS] = { "transfers", "debits", "credits", "book" };

struct bank_entry bank_transfer(uint32_t number)
{
	uint64_t dice = (uint64_t)number << 8;
	struct bank_entry transfer = { .number = number };

	transfer.account = random_below(&dice, BANK_ACCOUNTS);
	transfer.payee = random_below(&dice, BANK_ACCOUNTS);
	transfer.amount = 1 + random_below(&dice, AMOUNT_MAX);
	return transfer;
}

/* The padding fills segments sooner, and shows a torn record. Returns the length. */
static size_t make_value(char value[VALUE_MAX], struct bank_entry entry)
{
	uint64_t dice = (uint64_t)entry.number << 32 | (uint32_t)entry.amount;
	size_t padding = random_below(&dice, VALUE_MAX - sizeof(entry));

	memcpy(value, &entry, sizeof(entry));
	random_fill(&dice, value + sizeof(entry), padding);
	return sizeof(entry) + padding;
}

int bank_send(struct weir_producer *producer, uint32_t topic, struct bank_entry entry,
	      uint64_t sequence)
{
	char value[VALUE_MAX];
	size_t length = make_value(value, entry);

	return weir_producer_send_message(producer, MESSAGE(.value = value, .value_length = length,
							    .key = &entry.account,
							    .key_length = sizeof(entry.account),
							    .topic = topic, .sequence = sequence));
}

struct bank_entry bank_entry_in(const struct weir_record *record)
{
	struct bank_entry entry;
	char value[VALUE_MAX];

	CHECK(record->value_length >= sizeof(entry));
	memcpy(&entry, record->value, sizeof(entry));
	CHECK_EQ(make_value(value, entry), record->value_length);
	CHECK(!memcmp(value, record->value, record->value_length));
	CHECK_EQ(sizeof(entry.account), record->key_length);
	CHECK(!memcmp(&entry.account, record->key, record->key_length));
	return entry;
}

struct weir_producer *bank_feeder(void)
{
	struct weir_producer *producer;

	MUST(weir_producer_open(&producer, bank_topics[TRANSFERS],
				&WEIR_INIT(weir_producer_options, .name = "feeder")));
	return producer;
}

void bank_open(void)
{
	for (int topic = 0; topic < BANK_TOPICS; topic++) {
		struct weir_hold hold = { topic == TRANSFERS ? TELLERS : CLERKS, WEIR_TOPIC_OWNER };
		struct weir_settings settings = *SETTINGS(.partitions = BANK_PARTITIONS,
							  .budget = 64 * MIB * BANK_PARTITIONS,
							  .max_record = KIB);
		int error;

		if (topic != BOOK) {
			MUST(weir_settings_preset(&settings, "queue"));
			settings.budget = 128 * KIB * BANK_PARTITIONS;
			settings.hold_count = 1;
			settings.holds = &hold;
		}
		error = weir_admin_create(admin(), bank_topics[topic],
					  settings_complete(&settings));
		if (error && error != -EEXIST)
			FAIL("cannot create %s: %s", bank_topics[topic], weir_admin_error(admin()));
	}
}

static void survey_partition(enum bank_topic topic, uint32_t partition)
{
	const uint32_t flags = WEIR_CONSUMER_ONE_PARTITION | WEIR_CONSUMER_TO_END;
	struct weir_consumer *consumer;
	uint64_t start;
	int count;

	MUST(weir_consumer_open(&consumer, bank_topics[topic],
				&WEIR_INIT(weir_consumer_options, .flags = flags,
					   .partition = partition)));
	while ((count = weir_consumer_poll(consumer, 1, TIMEOUT_MS)) != -ENODATA) {
		/* Finished records may retire meanwhile. The judge looks for them downstream. */
		if (count < 0 && (count != -EPIPE || topic == BOOK))
			FAIL("%s, partition %u: %s", bank_topics[topic], partition,
			     weir_strerror(count));
		for (int i = 0; i < count; i++) {
			struct bank_entry entry = bank_entry_in(weir_consumer_record(consumer, i));

			printf("found %d %u %u %u %u %d\n", topic, partition, entry.number,
			       entry.account, entry.payee, entry.amount);
		}
	}
	MUST(weir_consumer_find(consumer, 0, partition, WEIR_SEEK_EARLIEST, 0, &start));
	printf("retired %llu\n", (unsigned long long)start);
	weir_consumer_close(consumer);
}

void bank_survey(void)
{
	struct weir_producer *feeder = bank_feeder();

	printf("survey %llu\n", (unsigned long long)weir_producer_progress(feeder)->sequence);
	MUST(weir_producer_close(feeder));
	for (int topic = 0; topic < BANK_TOPICS; topic++)
		for (uint32_t partition = 0; partition < BANK_PARTITIONS; partition++)
			survey_partition(topic, partition);
	puts("surveyed");
	MUST(fflush(stdout));
}
