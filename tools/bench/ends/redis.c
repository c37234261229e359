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

struct sender {
	redisContext *redis;
	unsigned int unanswered;
};

struct receiver {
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

struct sender *open_sender(const char *address)
{
	struct sender *sender = need(calloc(1, sizeof(*sender)));

	sender->redis = connect_to(address);
	return sender;
}

static void settle(struct sender *sender, unsigned int leave)
{
	for (int done = 0; !done;)
		if (redisBufferWrite(sender->redis, &done) != REDIS_OK)
			error(EXIT_FAILURE, 0, "%s", sender->redis->errstr);
	for (; sender->unanswered > leave; sender->unanswered--)
		freeReplyObject(next_reply(sender->redis, REDIS_REPLY_STRING));
}

void send_records(struct sender *sender, struct progress *progress, uint64_t count)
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
		const struct sample *sample = next_sample(progress);

		words[value] = sample->record;
		lengths[value] = sample->length;
		if (redisAppendCommandArgv(sender->redis, value + 1, words, lengths) != REDIS_OK)
			error(EXIT_FAILURE, 0, "%s", sender->redis->errstr);
		if (++sender->unanswered == 2 * PIPELINE)
			settle(sender, PIPELINE);
	}
}

void flush_sender(struct sender *sender)
{
	settle(sender, 0);
}

struct receiver *open_receiver(const char *address)
{
	struct receiver *receiver = need(calloc(1, sizeof(*receiver)));

	receiver->redis = connect_to(address);
	receiver->last[0] = '0';
	return receiver;
}

void receive_records(struct receiver *receiver, struct sink *sink)
{
	while (sink->owed) {
		const redisReply *entries;
		redisReply *reply;

		redisAppendCommand(receiver->redis,
				   "XREAD COUNT " READ_COUNT " BLOCK 0 STREAMS s %s",
				   receiver->last);
		reply = next_reply(receiver->redis, REDIS_REPLY_ARRAY);
		entries = reply->element[0]->element[1];
		for (size_t i = 0; i < entries->elements; i++) {
			const redisReply *value = entries->element[i]->element[1]->element[1];

			check(sink, value->str, value->len);
		}
		(void)snprintf(receiver->last, sizeof(receiver->last), "%s",
			       entries->element[entries->elements - 1]->element[0]->str);
		freeReplyObject(reply);
	}
}
