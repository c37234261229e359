// SPDX-License-Identifier: MIT
#include <pthread.h>

#include "base.h"
#include "crc32c.h"

#define POLYNOMIAL 0x82f63b78U

/* by_byte[n][b] is the CRC of the byte b and then n zeros. */
static uint32_t by_byte[8][256];

static uint32_t add_byte(uint32_t crc, uint8_t byte)
{
	return by_byte[0][(uint8_t)crc ^ byte] ^ (crc >> 8);
}

static void fill_by_byte(void)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		uint32_t crc = byte;

		for (int bit = 0; bit < 8; bit++)
			crc = (crc >> 1) ^ (crc & 1 ? POLYNOMIAL : 0);
		by_byte[0][byte] = crc;
	}
	for (int zeros = 1; zeros < 8; zeros++)
		for (int byte = 0; byte < 256; byte++)
			by_byte[zeros][byte] = add_byte(by_byte[zeros - 1][byte], 0);
}

static __always_inline uint64_t load_word(const uint8_t *at)
{
	__le64 word;

	memcpy(&word, at, sizeof(word));
	return weir_le64(word);
}

static __u32 crc_by_table(__u32 crc, const void *data, size_t length)
{
	const uint8_t *at = data;

	for (; length >= 8; at += 8, length -= 8) {
		uint64_t word = load_word(at) ^ crc;

		crc = 0;
#pragma GCC unroll 8
		for (int i = 0; i < 8; i++)
			crc ^= by_byte[7 - i][(uint8_t)(word >> (8 * i))];
	}
	while (length--)
		crc = add_byte(crc, *at++);
	return crc;
}

weir_crc32c_fn weir_crc32c_portable(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, fill_by_byte);
	return crc_by_table;
}

#if defined(__x86_64__)
#include <nmmintrin.h>

#define CRC_TARGET __attribute__((target("sse4.2")))
#define cpu_has_crc() (__builtin_cpu_init(), __builtin_cpu_supports("sse4.2"))
#define cpu_add_u64 _mm_crc32_u64
#define cpu_add_u32 _mm_crc32_u32
#define cpu_add_u8 _mm_crc32_u8
#elif defined(__aarch64__)
#include <sys/auxv.h>

#ifdef __clang__
#define CRC_TARGET __attribute__((target("crc")))
#define cpu_add_u64 __builtin_arm_crc32cd
#define cpu_add_u32 __builtin_arm_crc32cw
#define cpu_add_u8 __builtin_arm_crc32cb
#else
#define CRC_TARGET __attribute__((target("+crc")))
#define cpu_add_u64 __builtin_aarch64_crc32cx
#define cpu_add_u32 __builtin_aarch64_crc32cw
#define cpu_add_u8 __builtin_aarch64_crc32cb
#endif
#define cpu_has_crc() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#endif

#ifdef CRC_TARGET
/*
 * The instruction takes three cycles but can start in each, so three stripes
 * run side by side. A CRC is linear: that of two stripes is the first's, moved
 * past a stripe of zeros, xor the second's.
 */
#define STRIPE ((size_t)256)

static uint32_t past_stripe[4][256];

CRC_TARGET static void fill_past_stripe(void)
{
	for (int place = 0; place < 4; place++) {
		for (uint32_t byte = 0; byte < 256; byte++) {
			uint32_t lowest = byte & -byte;
			uint64_t crc = byte << (8 * place);

			if (byte != lowest)
				crc = past_stripe[place][lowest] ^
				      past_stripe[place][byte ^ lowest];
			else
				for (size_t i = 0; i < STRIPE; i += 8)
					crc = cpu_add_u64(crc, 0);
			past_stripe[place][byte] = crc;
		}
	}
}

static __always_inline uint32_t skip_stripe(uint32_t crc)
{
	return past_stripe[0][(uint8_t)crc] ^ past_stripe[1][(uint8_t)(crc >> 8)] ^
	       past_stripe[2][(uint8_t)(crc >> 16)] ^ past_stripe[3][crc >> 24];
}

CRC_TARGET static __u32 crc_by_cpu(__u32 start, const void *data, size_t length)
{
	const uint8_t *at = data;
	uint64_t crc = start;

	for (; length >= 3 * STRIPE; at += 3 * STRIPE, length -= 3 * STRIPE) {
		uint64_t second = 0, third = 0;

#pragma GCC unroll 32
		for (size_t i = 0; i < STRIPE; i += 8) {
			crc = cpu_add_u64(crc, load_word(at + i));
			second = cpu_add_u64(second, load_word(at + STRIPE + i));
			third = cpu_add_u64(third, load_word(at + 2 * STRIPE + i));
		}
		crc = skip_stripe(skip_stripe(crc) ^ second) ^ third;
	}
	for (; length >= 64; at += 64, length -= 64)
#pragma GCC unroll 8
		for (size_t i = 0; i < 64; i += 8)
			crc = cpu_add_u64(crc, load_word(at + i));
	for (; length >= 8; at += 8, length -= 8)
		crc = cpu_add_u64(crc, load_word(at));
	/* Every batch ends this way, since its CRC leaves out its first four bytes. */
	if (length >= 4) {
		__le32 half;

		memcpy(&half, at, sizeof(half));
		crc = cpu_add_u32(crc, weir_le32(half));
		at += 4;
		length -= 4;
	}
	while (length--)
		crc = cpu_add_u8(crc, *at++);
	return crc;
}

weir_crc32c_fn weir_crc32c_hardware(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!cpu_has_crc())
		return NULL;
	pthread_once(&once, fill_past_stripe);
	return crc_by_cpu;
}
#else
weir_crc32c_fn weir_crc32c_hardware(void)
{
	return NULL;
}
#endif

__u32 weir_crc32c(__u32 crc, const void *data, size_t length)
{
	/* Release and acquire: whoever sees the function sees its tables. */
	static weir_crc32c_fn chosen;
	weir_crc32c_fn compute = __atomic_load_n(&chosen, __ATOMIC_ACQUIRE);

	if (unlikely(!compute)) {
		compute = weir_crc32c_hardware();
		if (!compute)
			compute = weir_crc32c_portable();
		__atomic_store_n(&chosen, compute, __ATOMIC_RELEASE);
	}
	return compute(crc, data, length);
}

uint32_t weir_checksum(uint32_t crc, const void *bytes, size_t length)
{
	return ~weir_crc32c(~crc, bytes, length);
}
