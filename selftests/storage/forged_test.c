// SPDX-License-Identifier: GPL-2.0
/*
 * Groups' files, names and journals with wrong numbers under right CRCs, in the module. The
 * hostile suite has the other files. WEIR_SEED picks other numbers, and WEIR_ROUNDS more.
 */
#include "common/bundle.h"
#include "common/kernel.h"
#include "common/transactions.h"
#include "offline.h"

#define MODEL "selftests/fuzz/seeds/store/in-use"
#define FORGERIES 3

static const struct topic input = { "in", "/dev/weir/in" }, output = { "out", "/dev/weir/out" };

OWN_STORE_FIXTURE(forged)

static void unpack_forged(const char *pattern, int forgeries, uint64_t *state)
{
	struct file_image model = image_load(path_of(MODEL));

	store_stop();
	while (forgeries--)
		bundle_forge(model.bytes, model.size, pattern, state);
	bundle_seal(model.bytes, model.size);
	remove_tree(OWN_STORE);
	bundle_unpack(model.bytes, model.size, OWN_STORE);
	free(model.bytes);
}

/* A group may have lost its place, but can be served from wherever it now is. */
static void poll_group(const char *group, uint32_t sharing)
{
	struct weir_consumer *consumer = CONSUMER(&input, .group = group, .sharing = sharing);
	int count = weir_consumer_poll(consumer, 1, 0);

	if (count < 0 && count != -EAGAIN && count != -EPIPE && count != -ESTALE)
		FAIL("%s: %s", group, weir_strerror(count));
	weir_consumer_close(consumer);
}

static void exercise(uint64_t records)
{
	struct weir_producer *producer = PRODUCER(&output, .name = "newcomer");
	uint64_t before = census_by_read(&output).records;

	CHECK_EQ(records, census_by_read(&input).records);
	poll_group("copiers", WEIR_SHARE_DEFAULT);
	poll_group(GROUP, WEIR_SHARE_QUEUE);
	commit_numbers(producer, 0, 1, 8);
	weir_producer_close(producer);
	CHECK(census_by_read(&output).records > before);
}

static void try_forgeries(const char *pattern)
{
	uint64_t state = strtoull(getenv("WEIR_SEED") ?: "1", NULL, 10) << 32, records;
	unsigned long rounds = strtoul(getenv("WEIR_ROUNDS") ?: "30", NULL, 10), served = 0;

	unpack_forged(pattern, 0, &state);
	CHECK_EQ(0, store_start(OWN_STORE));
	records = census_by_read(&input).records;
	CHECK(records);
	for (unsigned long round = 0; round < rounds; round++) {
		int error;

		unpack_forged(pattern, FORGERIES, &state);
		error = weir_admin_attach(admin(), OWN_STORE);
		/* A forged version or feature refuses the store, or the topic. */
		if (error && error != -EPROTONOSUPPORT)
			FAIL("round %lu: %s", round, weir_admin_error(admin()));
		if (error) {
			remove_tree(OWN_STORE);
			MUST(mkdir(OWN_STORE, 0700));
			store_start(OWN_STORE);
		} else if (!access(input.path, F_OK) && !access(output.path, F_OK)) {
			exercise(records);
			served++;
		}
	}
	CHECK(served > rounds / 3);
}

TEST_F(forged, groups_files_cost_no_record_and_stop_no_client)
{
	try_forgeries(WEIR_GROUP_PREFIX "*");
}

TEST_F(forged, names_cost_no_record_and_stop_no_client)
{
	try_forgeries("names.?");
}

TEST_F(forged, journals_cost_no_record_and_stop_no_client)
{
	try_forgeries(WEIR_JOURNAL_PREFIX "*");
}

TEST_HARNESS_MAIN
