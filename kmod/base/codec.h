/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CODEC_H
#define WEIR_CODEC_H

#include <linux/types.h>

void weir_codec_init(void);
void weir_codec_exit(void);
/* -ENOPKG, here and below, if the kernel has no zstd. */
int weir_codec_check(void);
/* Both return the length of the result. A bad frame is -EBADMSG. */
int weir_codec_compress(const void *from, u32 length, void *to, u32 room);
int weir_codec_decompress(const void *from, u32 length, void *to, u32 room);

#endif /* WEIR_CODEC_H */
