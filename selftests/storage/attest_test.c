// SPDX-License-Identifier: GPL-2.0
/* A batch that is hidden in a value never passes for one that the kernel vouches for. */
#include <weir/damage.h>

#include "common/kernel.h"
#include "offline.h"

#define VICTIM 4242
#define RECORDS 6
/* Record 1 carries the forgery, which claims to be record 2. */
#define CARRIER 1

struct forgery {
	struct weir_batch_header batch;
	struct weir_record_header record;
	char value[8];
};

enum injury {
	FLIP_CRC,
	SHORTEN, /* so that its length leads to the forgery */
	ERASE_HEADER,
	ERASE_HEADER_AND_INDEX,
	ERASE_THREE_HEADERS, /* so that no real record contradicts the forgery */
};

OWN_STORE_FIXTURE(attest)

FIXTURE_VARIANT(attest)
{
	enum injury harm;
};

FIXTURE_VARIANT_ADD(attest, crc){ FLIP_CRC };
FIXTURE_VARIANT_ADD(attest, length){ SHORTEN };
FIXTURE_VARIANT_ADD(attest, header){ ERASE_HEADER };
FIXTURE_VARIANT_ADD(attest, header_and_index){ ERASE_HEADER_AND_INDEX };
FIXTURE_VARIANT_ADD(attest, three_headers){ ERASE_THREE_HEADERS };

/* One batch each. Returns how far into the carrier's batch the forgery lies. */
static uint32_t produce(const struct topic *topic)
{
	struct weir_producer *producer = OPEN_PRODUCER(topic, .acks = WEIR_ACKS_APPENDED);
	struct forgery forgery = {
		.batch = { .length = weir_to_le32(sizeof(forgery)),
			   .offset = weir_to_le64(CARRIER + 1),
			   .count = weir_to_le16(1),
			   .flags = weir_to_le16(WEIR_BATCH_VOUCHED),
			   .uid = weir_to_le32(VICTIM) },
		.record.value_length = weir_to_le32(sizeof(forgery.value)),
		.value = "a forger",
	};
	int handle = raw_consumer(topic);
	uint32_t value_at = 0;

	for (int i = 0; i < RECORDS; i++) {
		if (i == CARRIER) {
			struct weir_extent extent = raw_fetch(handle, raw_attach(handle, 0), 0);

			value_at = extent.length - strlen("just one");
			forgery.batch.crc = weir_to_le32(weir_batch_crc(&forgery, sizeof(forgery),
									extent.segment_id,
									extent.length + value_at));
			MUST(weir_producer_send(producer, &forgery, sizeof(forgery)));
		} else {
			MUST(weir_producer_send(producer, "just one", strlen("just one")));
		}
		MUST(weir_producer_flush(producer, TIMEOUT_MS));
	}
	close(handle);
	MUST(weir_producer_close(producer));
	return value_at;
}

static void damage(struct path log, enum injury harm, uint32_t forgery_at)
{
	struct file_image image = image_load(log);
	struct weir_batch_header *carrier = image_batch(image, CARRIER);

	for (int i = 2; harm == ERASE_THREE_HEADERS && i; i--)
		memset(image_batch(image, CARRIER + i), 0, sizeof(*carrier));
	if (harm == FLIP_CRC)
		carrier->crc ^= weir_to_le32(1);
	else if (harm == SHORTEN)
		carrier->length = weir_to_le32(forgery_at);
	else
		memset(carrier, 0, sizeof(*carrier));
	image_save(log, image);
	if (harm == ERASE_HEADER_AND_INDEX)
		MUST(unlink(with_suffix(log, "idx").text));
}

/* A letter for each record from @first on: A if attested, u if not, and f for the forgery. */
static const char *read_senders(const struct topic *topic, uint64_t first)
{
	struct weir_consumer *consumer = OPEN_CONSUMER(topic, .flags = WEIR_CONSUMER_TO_END,
						       .whence = WEIR_SEEK_OFFSET, .from = first);
	static char letters[RECORDS + 1];
	int count;

	memset(letters, '-', RECORDS);
	while ((count = weir_consumer_poll(consumer, 1, TIMEOUT_MS)) != -ENODATA) {
		/* What was damage is a gap once it is salvaged. */
		for (int i = 0; count != -EBADMSG && count != -EPIPE && i < MUST(count); i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);
			const struct weir_sender *sender = weir_record_sender(record);
			bool vouched = sender->attested || sender->relayed;

			CHECK(record->offset < RECORDS);
			CHECK(sender->uid != VICTIM || !vouched);
			letters[record->offset] = vouched ? 'A' : sender->uid == VICTIM ? 'f' : 'u';
		}
	}
	weir_consumer_close(consumer);
	return letters + first;
}

static int occurrences(const char *text, const char *part)
{
	int count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

TEST_F(attest, no_reader_believes_a_forgery)
{
	static const char *const due[] = {
		[FLIP_CRC] = "A-AAAA",
		[SHORTEN] = "A-uuuu",
		[ERASE_HEADER] = "A-uuuu",
		[ERASE_HEADER_AND_INDEX] = "A-uuuu",
		[ERASE_THREE_HEADERS] = "A-f-uu",
	};
	const char *letters = due[variant->harm];
	struct topic *topic = &self->topic;
	uint32_t forgery_at;
	struct path dir;

	topic_create(topic, NULL);
	forgery_at = produce(topic);
	dir = topic_directory(OWN_STORE, topic_status(topic).id);
	store_stop();
	damage(nth_file(dir, "*.log", 0), variant->harm, forgery_at);

	for (int load = 0; load < 2; load++) {
		ASSERT_EQ(0, store_start(OWN_STORE));
		ASSERT_STREQ(letters + CARRIER + 1, read_senders(topic, CARRIER + 1));
		ASSERT_STREQ(letters, read_senders(topic, 0));
		store_stop();
	}
	ASSERT_EQ(occurrences(letters, "A"),
		  occurrences(WEIR("dump", "--json", OWN_STORE).out, "\"attested\":true"));
	ASSERT_EQ(0, WEIR("salvage", OWN_STORE).status);
	ASSERT_EQ(0, store_start(SALVAGED));
	ASSERT_STREQ(letters, read_senders(topic, 0));
}

TEST_HARNESS_MAIN
