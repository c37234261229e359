// SPDX-License-Identifier: GPL-2.0
/* A Redis stream. An address is the server's Unix socket. */
#include <error.h>
#include <hiredis/hiredis.h>

#include "end.h"

/* About as many bytes as weir's default batch. Two are in flight, so the server never idles. */
#define PIPELINE 512
#define READ_COUNT "1024"
/* Bounds the server's memory. A reader that fell this far behind would fail its check. */
#define STREAM_LENGTH "1000000"

struct outlet {
	redisContext *redis;
	unsigned int unanswered;
};

struct inlet {
	redisContext *redis;
	char last[48];
};

static redisContext *connect_to(const char *path)
{
	redisContext *redis = need(redisConnectUnix(path));

	if (redis->err)
		error(EXIT_FAILURE, 0, "%s: %s", path, redis->errstr);
	/* Or it would free and allocate its buffer for every large reply. */
	redis->reader->maxbuf = 0;
	return redis;
}

static redisReply *next_reply(redisContext *redis, int type)
{
	redisReply *reply;

	if (redisGetReply(redis, (void **)&reply) != REDIS_OK)
		error(EXIT_FAILURE, 0, "%s", redis->errstr);
	if (reply->type != type)
		error(EXIT_FAILURE, 0, "a reply of type %d: %s", reply->type, reply->str ?: "");
	return reply;
}

struct outlet *open_outlet(const char *address)
{
	struct outlet *outlet = need(calloc(1, sizeof(*outlet)));

	outlet->redis = connect_to(address);
	return outlet;
}

static void settle(struct outlet *outlet, unsigned int leave)
{
	for (int done = 0; !done;)
		if (redisBufferWrite(outlet->redis, &done) != REDIS_OK)
			error(EXIT_FAILURE, 0, "%s", outlet->redis->errstr);
	for (; outlet->unanswered > leave; outlet->unanswered--)
		freeReplyObject(next_reply(outlet->redis, REDIS_REPLY_STRING));
}

void send_records(struct outlet *outlet, struct turn *turn, uint64_t count)
{
	static const char *const command[] = {
		"XADD", "s", "MAXLEN", "~", STREAM_LENGTH, "*", "v"
	};
	const int value = sizeof(command) / sizeof(*command);
	const char *words[value + 1];
	size_t lengths[value + 1];

	for (int i = 0; i < value; i++) {
		words[i] = command[i];
		lengths[i] = strlen(command[i]);
	}
	while (count--) {
		const struct card *card = draw(turn);

		words[value] = card->record;
		lengths[value] = card->length;
		if (redisAppendCommandArgv(outlet->redis, value + 1, words, lengths) != REDIS_OK)
			error(EXIT_FAILURE, 0, "%s", outlet->redis->errstr);
		if (++outlet->unanswered == 2 * PIPELINE)
			settle(outlet, PIPELINE);
	}
}

void flush_outlet(struct outlet *outlet)
{
	settle(outlet, 0);
}

struct inlet *open_inlet(const char *address)
{
	struct inlet *inlet = need(calloc(1, sizeof(*inlet)));

	inlet->redis = connect_to(address);
	inlet->last[0] = '0';
	return inlet;
}

void receive_records(struct inlet *inlet, struct sink *sink)
{
	while (sink->owed) {
		const redisReply *entries;
		redisReply *reply;

		redisAppendCommand(inlet->redis, "XREAD COUNT " READ_COUNT " BLOCK 0 STREAMS s %s",
				   inlet->last);
		reply = next_reply(inlet->redis, REDIS_REPLY_ARRAY);
		entries = reply->element[0]->element[1];
		for (size_t i = 0; i < entries->elements; i++) {
			const redisReply *value = entries->element[i]->element[1]->element[1];

			check(sink, value->str, value->len);
		}
		(void)snprintf(inlet->last, sizeof(inlet->last), "%s",
			       entries->element[entries->elements - 1]->element[0]->str);
		freeReplyObject(reply);
	}
}
