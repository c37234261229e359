// SPDX-License-Identifier: GPL-2.0
/* On older kernels, only the crypto API reaches the processor's own CRC-32C instruction. */

#include <crypto/hash.h>
#include <linux/sizes.h>

/* It may run with preemption off. */
#define PIECE SZ_64K

static struct crypto_shash *shash;

static u32 add_piece(u32 crc, const u8 *data, u32 length)
{
	SHASH_DESC_ON_STACK(desc, shash);
	u32 result;

	desc->tfm = shash;
	if (crypto_shash_import(desc, &crc) || crypto_shash_update(desc, data, length) ||
	    crypto_shash_export(desc, &result))
		return __crc32c_le(crc, data, length);
	return result;
}

u32 weir_compat_crc32c(u32 crc, const void *data, size_t length)
{
	if (!shash)
		return __crc32c_le(crc, data, length);
	for (; length > PIECE; data += PIECE, length -= PIECE)
		crc = add_piece(crc, data, PIECE);
	return add_piece(crc, data, length);
}

/* A driver's state is its own affair, so see that it is just the running CRC. */
static bool state_is_crc(void)
{
	static const u8 sample[] = "a few bytes";

	return crypto_shash_statesize(shash) == sizeof(u32) &&
	       add_piece(1, sample, sizeof(sample)) == __crc32c_le(1, sample, sizeof(sample));
}

void weir_crc32c_init(void)
{
	shash = crypto_alloc_shash("crc32c", 0, 0);
	if (IS_ERR(shash))
		shash = NULL;
	else if (!state_is_crc())
		weir_crc32c_exit();
}

void weir_crc32c_exit(void)
{
	if (shash)
		crypto_free_shash(shash);
	shash = NULL;
}
