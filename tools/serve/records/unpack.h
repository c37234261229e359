/* SPDX-License-Identifier: MIT */
/* Kafka's four codecs. */
#ifndef WEIR_SERVE_RECORDS_UNPACK_H
#define WEIR_SERVE_RECORDS_UNPACK_H

#include "../base/bytes.h"

/* As a batch's attributes number them. */
enum codec {
	CODEC_NONE,
	CODEC_GZIP,
	CODEC_SNAPPY,
	CODEC_LZ4,
	CODEC_ZSTD,
	CODEC_COUNT
};

/*
 * Unpack into the @room bytes at @to, which must be under 2 GiB, and return the length. -EFBIG: it
 * does not fit. -EBADMSG: it is damaged. @codec is one of the four. Whatever @packed asks for, the
 * codec takes at most 9 MiB of its own.
 */
ssize_t unpack(enum codec codec, struct bytes packed, char *to, size_t room);

#endif /* WEIR_SERVE_RECORDS_UNPACK_H */
