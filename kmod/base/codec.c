// SPDX-License-Identifier: GPL-2.0
/* zstd by way of the crypto API, which loads it on demand, so that weir.ko depends on nothing. */

#include <linux/mutex.h>

#include "base/codec.h"
#include "compat/acomp.h"

/* Each codec has megabytes of workspace, so there are few, made when first used. */
static struct codec {
	struct mutex lock; /* one user at a time */
	struct crypto_acomp *tfm;
} codecs[4];

void __init weir_codec_init(void)
{
	for (int i = 0; i < ARRAY_SIZE(codecs); i++)
		mutex_init(&codecs[i].lock);
}

void weir_codec_exit(void)
{
	for (int i = 0; i < ARRAY_SIZE(codecs); i++)
		if (codecs[i].tfm)
			crypto_free_acomp(codecs[i].tfm);
}

static struct codec *take_codec(void)
{
	struct codec *codec = &codecs[raw_smp_processor_id() % ARRAY_SIZE(codecs)];
	struct crypto_acomp *tfm;

	if (mutex_lock_killable(&codec->lock))
		return ERR_PTR(-EINTR);
	tfm = codec->tfm ?: crypto_alloc_acomp("zstd", 0, 0);
	if (IS_ERR(tfm)) {
		mutex_unlock(&codec->lock);
		return PTR_ERR(tfm) == -ENOENT ? ERR_PTR(-ENOPKG) : ERR_CAST(tfm);
	}
	codec->tfm = tfm;
	return codec;
}

int weir_codec_check(void)
{
	struct codec *codec = take_codec();

	if (!IS_ERR(codec))
		mutex_unlock(&codec->lock);
	return PTR_ERR_OR_ZERO(codec);
}

static int run(bool compress, const void *from, u32 length, void *to, u32 room)
{
	struct codec *codec = take_codec();
	int err;

	if (IS_ERR(codec))
		return PTR_ERR(codec);
	err = acomp_flat(codec->tfm, compress, from, length, to, &room);
	mutex_unlock(&codec->lock);
	if (err)
		return err == -ENOMEM ? err : -EBADMSG;
	return room;
}

int weir_codec_compress(const void *from, u32 length, void *to, u32 room)
{
	return run(true, from, length, to, room);
}

int weir_codec_decompress(const void *from, u32 length, void *to, u32 room)
{
	return run(false, from, length, to, room);
}
