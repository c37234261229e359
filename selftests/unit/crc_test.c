// SPDX-License-Identifier: GPL-2.0
/* libweir's arithmetic: CRC-32C and the key partitioner. */
#include "common/harness.h"

#include "core/crc32c.h"

static __u32 crc_by_bits(__u32 crc, const void *data, size_t length)
{
	for (size_t i = 0; i < length * 8; i++) {
		bool odd = (crc ^ (((const uint8_t *)data)[i / 8] >> (i % 8))) & 1;

		crc = (crc >> 1) ^ (odd ? 0x82f63b78 : 0);
	}
	return crc;
}

static void check_known_values(weir_crc32c_fn crc)
{
	uint8_t bytes[32] = { 0 };

	CHECK_EQ(0, ~crc(~0U, "", 0));
	CHECK_EQ(0xe3069283, ~crc(~0U, "123456789", 9));
	/* These four are in RFC 3720, B.4. */
	CHECK_EQ(0x8a9136aa, ~crc(~0U, bytes, sizeof(bytes)));
	memset(bytes, 0xff, sizeof(bytes));
	CHECK_EQ(0x62a8ab43, ~crc(~0U, bytes, sizeof(bytes)));
	for (int i = 0; i < 32; i++)
		bytes[i] = i;
	CHECK_EQ(0x46dd794e, ~crc(~0U, bytes, sizeof(bytes)));
	for (int i = 0; i < 32; i++)
		bytes[i] = 31 - i;
	CHECK_EQ(0x113fdb5c, ~crc(~0U, bytes, sizeof(bytes)));
}

/* Every length up to several interleaved rounds, at every alignment, and then a long one. */
static void check_crc(weir_crc32c_fn crc)
{
	static uint8_t bytes[256 * KIB];
	uint64_t seed = 1;

	check_known_values(crc);
	random_fill(&seed, bytes, sizeof(bytes));
	for (size_t start = 0; start < 8; start++) {
		__u32 first = random_next(&seed), expected = first;

		for (size_t length = 0; length < 2500; length++) {
			CHECK_EQ(expected, crc(first, bytes + start, length));
			expected = crc_by_bits(expected, bytes + start + length, 1);
		}
	}
	CHECK_EQ(crc_by_bits(7, bytes, sizeof(bytes)), crc(7, bytes, sizeof(bytes)));
}

TEST(reference_is_right)
{
	check_known_values(crc_by_bits);
}

TEST(portable)
{
	check_crc(weir_crc32c_portable());
}

/* Every CPU that the guests run on has the instructions. */
TEST(hardware)
{
#if defined(__x86_64__) || defined(__aarch64__)
	CHECK(weir_crc32c_hardware());
	check_crc(weir_crc32c_hardware());
#else
	CHECK(!weir_crc32c_hardware());
#endif
}

TEST(chosen_at_run_time)
{
	check_crc(weir_crc32c);
}

TEST(the_public_call_is_the_standard_crc)
{
	CHECK_EQ(0xe3069283, weir_checksum(0, "123456789", 9));
	CHECK_EQ(0xe3069283, weir_checksum(weir_checksum(0, "1234", 4), "56789", 5));
}

TEST(keys_go_where_kafka_sends_them)
{
	static const struct {
		const char *key;
		int32_t hash;
	} known[] = {
		{ "21", -973932308 }, { "foobar", -790332482 },
		{ "abc", 479470107 }, { "a-little-bit-long-string", -985981536 },
		{ "", 0x106e08d9 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		size_t length = strlen(known[i].key);
		uint32_t positive = known[i].hash & INT32_MAX;

		CHECK_EQ(positive, weir_key_partition(known[i].key, length, 1U << 31));
		CHECK_EQ(positive % 12, weir_key_partition(known[i].key, length, 12));
	}
	CHECK_EQ(0, weir_key_partition("abc", 3, 0));
}

TEST_HARNESS_MAIN
