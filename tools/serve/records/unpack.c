// SPDX-License-Identifier: MIT
/*
 * Kafka's four codecs. Each writes straight into one flat buffer, which also serves as its window,
 * so a frame that asks for a huge window gets no memory for it.
 */
#define ZLIB_CONST
#include <endian.h>
#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "unpack.h"

/* Tells zlib to expect gzip's header. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

/* Java's framing is this, two version numbers, and then raw blocks, each after its length. */
#define JAVA_SNAPPY_MAGIC "\x82SNAPPY"
#define JAVA_SNAPPY_HEADER_SIZE 16

static void skip(struct bytes *bytes, size_t count)
{
	bytes->data += count;
	bytes->length -= count;
}

static ssize_t unpack_gzip(struct bytes packed, char *to, size_t room)
{
	z_stream stream = {
		.next_in = (const Bytef *)packed.data,
		.avail_in = packed.length,
		.next_out = (Bytef *)to,
		.avail_out = room,
	};
	int status;

	must(inflateInit2(&stream, GZIP_WINDOW_BITS) == Z_OK ? &stream : NULL);
	/* A gzip stream may have several members. */
	while ((status = inflate(&stream, Z_FINISH)) == Z_STREAM_END && stream.avail_in)
		inflateReset(&stream);
	inflateEnd(&stream);
	if (status == Z_STREAM_END)
		return (ssize_t)(room - stream.avail_out);
	return stream.avail_out ? -EBADMSG : -EFBIG;
}

static ssize_t unpack_raw_snappy(struct bytes packed, char *to, size_t room)
{
	switch (snappy_uncompress(packed.data, packed.length, to, &room)) {
	case SNAPPY_OK:
		return (ssize_t)room;
	case SNAPPY_BUFFER_TOO_SMALL:
		return -EFBIG;
	default:
		return -EBADMSG;
	}
}

static bool has_java_header(struct bytes packed)
{
	return packed.length >= JAVA_SNAPPY_HEADER_SIZE &&
	       !memcmp(packed.data, JAVA_SNAPPY_MAGIC, sizeof(JAVA_SNAPPY_MAGIC));
}

static ssize_t unpack_snappy(struct bytes packed, char *to, size_t room)
{
	ssize_t length = 0;

	if (!has_java_header(packed))
		return unpack_raw_snappy(packed, to, room);
	while (packed.length) {
		uint32_t size;
		ssize_t block;

		/* Streams may follow each other. */
		if (has_java_header(packed)) {
			skip(&packed, JAVA_SNAPPY_HEADER_SIZE);
			continue;
		}
		if (packed.length < sizeof(size))
			return -EBADMSG;
		memcpy(&size, packed.data, sizeof(size));
		size = be32toh(size);
		skip(&packed, sizeof(size));
		if (size > packed.length)
			return -EBADMSG;
		block = unpack_raw_snappy((struct bytes){ packed.data, size }, to + length,
					  room - length);
		if (block < 0)
			return block;
		length += block;
		skip(&packed, size);
	}
	return length;
}

/* Like Kafka, this reads one frame. The library buffers two blocks, of at most 4 MiB each. */
static ssize_t unpack_lz4(struct bytes packed, char *to, size_t room)
{
	const LZ4F_decompressOptions_t options = { .stableDst = 1 };
	size_t length = room, wanted;
	LZ4F_dctx *context = NULL;

	LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
	wanted = LZ4F_decompress(must(context), to, &length, packed.data, &packed.length, &options);
	LZ4F_freeDecompressionContext(context);
	if (!wanted)
		return (ssize_t)length;
	return !LZ4F_isError(wanted) && length == room ? -EFBIG : -EBADMSG;
}

static ssize_t unpack_zstd(struct bytes packed, char *to, size_t room)
{
	static ZSTD_DCtx *context;
	size_t length;

	/* The library also reads zstd's draft formats, with old code that no client needs. */
	for (struct bytes rest = packed; rest.length; skip(&rest, length)) {
		uint32_t magic = 0;

		if (rest.length >= sizeof(magic))
			memcpy(&magic, rest.data, sizeof(magic));
		if (le32toh(magic) != ZSTD_MAGICNUMBER &&
		    (le32toh(magic) & ZSTD_MAGIC_SKIPPABLE_MASK) != ZSTD_MAGIC_SKIPPABLE_START)
			return -EBADMSG;
		length = ZSTD_findFrameCompressedSize(rest.data, rest.length);
		if (ZSTD_isError(length))
			return -EBADMSG;
	}
	if (!context)
		context = must(ZSTD_createDCtx());
	length = ZSTD_decompressDCtx(context, to, room, packed.data, packed.length);
	if (!ZSTD_isError(length))
		return (ssize_t)length;
	return ZSTD_getErrorCode(length) == ZSTD_error_dstSize_tooSmall ? -EFBIG : -EBADMSG;
}

ssize_t unpack(enum codec codec, struct bytes packed, char *to, size_t room)
{
	static ssize_t (*const unpackers[CODEC_COUNT])(struct bytes, char *, size_t) = {
		[CODEC_GZIP] = unpack_gzip,
		[CODEC_SNAPPY] = unpack_snappy,
		[CODEC_LZ4] = unpack_lz4,
		[CODEC_ZSTD] = unpack_zstd,
	};

	return unpackers[codec](packed, to, room);
}
