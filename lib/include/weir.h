/* SPDX-License-Identifier: MIT */
/*
 * libweir: produce to and consume from weir topics.
 *
 * A call returns 0 or a count, or else a negative errno; weir_strerror() words
 * it. A producer or consumer is for one thread at a time, and for the process
 * that opened it: in a forked child every call but close gives -EPERM. The
 * library starts no thread, and runs callbacks only inside your calls.
 *
 * A time-out is in milliseconds: 0 does not wait (-EAGAIN), a negative one waits
 * for ever, and one that runs out gives -ETIMEDOUT. A signal gives -EINTR.
 *
 * Structs that you fill start with their size, so that they can grow; zero is
 * the default for every other field. WEIR_INIT() sets both up in C. Structs that
 * the library fills are its own, and grow at the end.
 */
#ifndef WEIR_H
#define WEIR_H

#include <stddef.h>
#include <stdint.h>

#include <linux/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define WEIR_VERSION "0.2.0"

#define WEIR_INIT(type, ...) ((struct type){ .size = sizeof(struct type), __VA_ARGS__ })

const char *weir_version(void);
/* What a negative result of this library means. The text is static. */
const char *weir_strerror(int error);
/* The partition that Kafka's Java client gives a key. */
uint32_t weir_key_partition(const void *key, size_t length, uint32_t partitions);
/* The standard CRC-32C, which weir's batches and Kafka's both use. Start @crc at 0. */
uint32_t weir_checksum(uint32_t crc, const void *bytes, size_t length);

/* A NULL @value is absent, which differs from empty. */
struct weir_header {
	const char *name;
	size_t name_length;
	const void *value;
	size_t value_length;
};

/* Flags of a message and of a record. */
#define WEIR_HAS_EVENT_TIME (1U << 1)
/* A piece of an overlong line; its sender's next record goes on with it. */
#define WEIR_CONTINUED (1U << 4)
/* A last line that had no newline. */
#define WEIR_UNTERMINATED (1U << 5)
/* Of a message only: use @partition. Otherwise the key decides, or else round-robin. */
#define WEIR_TO_PARTITION (1U << 16)
/*
 * Of a message only, and at most one: queues keep it from their workers for @delay_ms, or until
 * @due_time. This adds a header; <linux/weir_delay.h> has it, and the errors.
 */
#define WEIR_AFTER_DELAY (1U << 17)
#define WEIR_AT_TIME (1U << 18)

/* What to send. The library keeps no pointer into it. NULL @key or @value is absent. */
struct weir_message {
	size_t size;
	const void *value;
	size_t value_length;
	const void *key;
	size_t key_length;
	const struct weir_header *headers;
	size_t header_count;
	int64_t event_time; /* nanoseconds since 1970 */
	void *cookie; /* comes back in the receipt */
	uint32_t flags;
	uint32_t topic; /* 0, or what weir_producer_join() returned */
	uint32_t partition;
	/* For a named producer: a number that rises from message to message; 0 for the next. */
	uint64_t sequence;
	uint64_t delay_ms; /* with WEIR_AFTER_DELAY: from its append on */
	int64_t due_time; /* with WEIR_AT_TIME: nanoseconds since 1970, by the wall clock */
};

/* What became of a message. */
struct weir_receipt {
	void *cookie;
	uint64_t offset;
	uint32_t topic;
	uint32_t partition;
	int error; /* 0, or why it was not stored */
};

struct weir_record;

/*
 * One link of a chain, which a producer or a consumer copies when it opens. Links
 * are called in order, and must not call into the producer or consumer.
 */
struct weir_interceptor {
	size_t size;
	/*
	 * May change this copy of the message; what it points to must last until the send
	 * returns. A negative result refuses the message, and is the send's. A reserved
	 * message has no value yet, and cannot be given one.
	 */
	int (*on_send)(struct weir_message *message, void *context);
	void (*on_receipt)(const struct weir_receipt *receipt, void *context);
	/* For each record that a poll is about to give. */
	void (*on_consume)(const struct weir_record *record, void *context);
	/* The group has finished with all before @next, or a worker with record @next - 1. */
	void (*on_commit)(uint32_t topic, uint32_t partition, uint64_t next, void *context);
	/* Last of all, and only if the open succeeded. */
	void (*on_close)(void *context);
	void *context;
};

/* Stage even where direct writing is possible. */
#define WEIR_PRODUCER_STAGED (1U << 0)
/* Give -EAGAIN rather than wait for room; EPOLLOUT then says that the message fits. */
#define WEIR_PRODUCER_NONBLOCK (1U << 1)

struct weir_producer_options {
	size_t size;
	uint32_t flags;
	/*
	 * enum weir_acks: what a receipt or a flush vouches for, which is never
	 * less than appended. With WEIR_ACKS_NONE, a topic that drops may do so:
	 * the send then gives -ENOBUFS, and the producer's first topic counts it.
	 */
	uint32_t acks;
	/* Staged bytes that start a drain; 64 KiB, or 512 a partition. With 1, nothing lingers. */
	uint32_t batch_bytes;
	uint32_t linger_us; /* the longest wait for one; 5 ms */
	uint32_t staging_bytes; /* 512 KiB; grows for a message that needs more */
	int timeout_ms; /* if positive, the longest that a send or close waits */
	/*
	 * Called once for each message that a send or a commit accepted, in
	 * order. It must not call into this producer.
	 */
	void (*on_receipt)(const struct weir_receipt *receipt, void *context);
	void *context;
	/* Chooses among @partitions for a message without WEIR_TO_PARTITION. */
	uint32_t (*partitioner)(const struct weir_message *message, uint32_t partitions,
				void *context);
	const struct weir_interceptor *interceptors;
	size_t interceptor_count;
	/*
	 * Spelled like a topic; each user has its own names. The open takes the name from
	 * whoever had it, whose commits then give -EKEYREVOKED. A named producer sends only
	 * in transactions: outside one, each call is its own.
	 */
	const char *name;
};

struct weir_producer;

/* @topic is a name, or a node's path if it has a slash. @options may be NULL. */
int weir_producer_open(struct weir_producer **producer, const char *topic,
		       const struct weir_producer_options *options);
/* The same from an open node, which stays yours. */
int weir_producer_open_fd(struct weir_producer **producer, int fd,
			  const struct weir_producer_options *options);
/* Add a topic. Returns its number, for weir_message.topic. */
int weir_producer_join(struct weir_producer *producer, const char *topic);
int weir_producer_join_fd(struct weir_producer *producer, int fd);
/*
 * Flushes, frees @producer even if that fails, and returns the flush's result. NULL is fine.
 * From one of its own callbacks it gives -EBUSY, and does nothing.
 */
int weir_producer_close(struct weir_producer *producer);

/*
 * Once a send has returned 0, the message survives this process's death.
 * -EMSGSIZE: over the topic's limit. -ENXIO: no such partition. -ENOKEY: a compacted topic needs a key.
 */
int weir_producer_send(struct weir_producer *producer, const void *value, size_t length);
int weir_producer_send_message(struct weir_producer *producer, const struct weir_message *message);
/* Returns how many were accepted, from the first on; an error only if none was. */
int weir_producer_send_batch(struct weir_producer *producer, const struct weir_message *messages,
			     size_t count);
/*
 * Send, and wait for the producer's acks level. @offset and @partition may be
 * NULL. After -ETIMEDOUT or -EINTR the message may still be stored.
 */
int weir_producer_send_sync(struct weir_producer *producer, const struct weir_message *message,
			    int timeout_ms, uint64_t *offset, uint32_t *partition);

/*
 * Build a value in place: reserve gives @length writable bytes, 8-byte aligned,
 * and commit sends the first @length of them. @message, which may be NULL, gives
 * everything but the value. Until the commit or abort, other sends give -EBUSY;
 * on a direct topic other producers wait, for the topic's stall limit at most.
 * A commit that gives -EAGAIN, -ETIMEDOUT or -EINTR keeps the bytes: commit
 * again, or abort.
 */
int weir_producer_reserve(struct weir_producer *producer, const struct weir_message *message,
			  size_t length, void **value);
int weir_producer_commit(struct weir_producer *producer, size_t length);
int weir_producer_abort(struct weir_producer *producer);
/* As weir_record_map(), for the value that is reserved in a direct topic, and writable. */
int weir_producer_map(struct weir_producer *producer, void **value);

/* Wait for all that was sent. Gives the error of a message that failed since the last flush. */
int weir_producer_flush(struct weir_producer *producer, int timeout_ms);
/* Deliver the receipts that are due, waiting for one unless none is owed. Returns how many. */
int weir_producer_poll(struct weir_producer *producer, int timeout_ms);
/*
 * For poll or epoll: EPOLLIN when receipts are due, EPOLLOUT as above. Do not close
 * it. With receipts and acks beyond appended, the producer stages from now on.
 */
int weir_producer_fd(struct weir_producer *producer);
/* Valid until the producer's next call. NULL if there is no such topic. */
const struct weir_topic_info *weir_producer_topic(struct weir_producer *producer, uint32_t topic);
/* 1 if messages to @topic are written in place, 0 if they are staged. */
int weir_producer_is_direct(struct weir_producer *producer, uint32_t topic);

/* What a name has committed, over all of its producers. Both start at 0. */
struct weir_progress {
	uint64_t transactions;
	uint64_t sequence; /* of its last message; a send at or below it gives -EALREADY */
	uint8_t note[WEIR_NOTE_SIZE]; /* see weir_transaction_mark() */
};

/* Valid until the producer's next call. NULL if it has no name. */
const struct weir_progress *weir_producer_progress(struct weir_producer *producer);
/* Close a named producer, and have the store forget its name. */
int weir_producer_forget(struct weir_producer *producer);

/* Messages for one partition that get consecutive offsets, or are not stored at all. */
struct weir_append {
	size_t size;
	/* Their own topics, partitions, cookies and sequences are ignored. */
	const struct weir_message *messages;
	size_t count;
	uint32_t topic;
	uint32_t partition;
	uint32_t acks; /* enum weir_acks; the producer's */
	uint32_t flags; /* WEIR_APPEND_ANY_START, WEIR_APPEND_IN_TRANSACTION */
	/* Unless this is 0, a repeat stores nothing, and gets the first one's result. */
	uint64_t producer_id;
	uint32_t epoch;
	/* Of the first message. It starts at 0 in each partition and epoch, and counts messages. */
	uint32_t sequence;
	uint64_t cookie; /* comes back in the result */
	/* In place of @messages: @count records, as <linux/weir_format.h> lays them out. */
	const void *records;
	size_t length;
};

/* Make a producer id that nobody has used: 63 random bits, and never 0. */
int weir_producer_id_new(uint64_t *id);
/*
 * Append, and wait for the acks. Returns the result's error; @result may be NULL. After -ETIMEDOUT
 * or -EINTR it may still be stored. struct weir_append_args has the errors for a producer id.
 */
int weir_producer_append(struct weir_producer *producer, const struct weir_append *append,
			 int timeout_ms, struct weir_append_result *result);
/*
 * Start an append, and never wait. After 0 there will be one result. -EAGAIN: earlier sends, or too
 * many appends, are unfinished.
 */
int weir_producer_append_start(struct weir_producer *producer, const struct weir_append *append);
/*
 * Take up to @count results of started appends, waiting for one unless none is owed. Returns how
 * many. weir_producer_fd() gives EPOLLIN while one is due.
 */
int weir_producer_append_results(struct weir_producer *producer, struct weir_append_result *results,
				 size_t count, int timeout_ms);

/* Strings are not NUL-terminated. @comm, @cgroup and @boot_id are NULL if not recorded. */
struct weir_sender {
	uint32_t pid;
	uint32_t uid;
	uint32_t gid;
	int attested; /* the kernel's word, not the sender's; never so on a direct topic */
	const char *comm;
	size_t comm_length;
	const char *cgroup;
	size_t cgroup_length;
	const uint8_t *boot_id; /* 16 bytes */
	int relayed; /* a privileged relay's word, rather than the kernel's */
};

struct weir_stream_options {
	size_t size;
	uint32_t flags; /* WEIR_TO_PARTITION; otherwise open nodes take the partitions in turn */
	uint32_t partition;
	uint32_t framing; /* enum weir_framing */
	uint32_t acks; /* enum weir_acks: what each write() or relay waits for */
	uint32_t timeout_ms; /* for WEIR_ACKS_REPLICATED; 0 for none */
	const struct weir_header *headers; /* for every record; about 240 bytes in all */
	size_t header_count;
};

/* Open a topic's node for write(). Returns a close-on-exec descriptor. @options may be NULL. */
int weir_stream_open(const char *topic, const struct weir_stream_options *options);
/*
 * Append @message, in the name of @sender, to the partition that @fd writes to. It
 * waits or drops as a write() would. -EPERM without CAP_SYS_ADMIN.
 */
int weir_stream_relay(int fd, const struct weir_message *message, const struct weir_sender *sender);

/* Borrowed: it and its bytes last until the consumer's next poll, seek or close. */
struct weir_record {
	const void *value; /* 8-byte aligned; NULL if absent */
	size_t value_length;
	const void *key; /* NULL if absent */
	size_t key_length;
	uint64_t offset;
	/* Of the append, in nanoseconds since 1970. Direct with no checksums, up to 4 ms early. */
	int64_t time;
	int64_t event_time; /* with WEIR_HAS_EVENT_TIME */
	uint32_t topic;
	uint32_t partition;
	uint32_t epoch;
	uint32_t flags;
	uint32_t header_count;
	uint32_t deliveries; /* in a queue, how often it has been taken, this time included */
	uint64_t generation; /* in a group, the assignment or the lease under which it was read */
};

/* Start with *@place at 0. Returns 1 and the next header, or 0 after the last. */
int weir_record_header(const struct weir_record *record, size_t *place, struct weir_header *header);
/* 1 if it was sent with a delay, and then *@due is when that ends, in nanoseconds since 1970. */
int weir_record_due(const struct weir_record *record, int64_t *due);
/* Lasts as long as @record, or until the next call of this for the same consumer. */
const struct weir_sender *weir_record_sender(const struct weir_record *record);
/*
 * Map a lent record's value once more, at an address that is the caller's until it calls munmap().
 * The bytes last only as long as the record. -EOPNOTSUPP if it is not in the topic's own pages.
 */
int weir_record_map(const struct weir_record *record, void **value);

struct weir_loss {
	uint32_t cause; /* enum weir_loss_cause */
	uint32_t topic;
	uint32_t partition;
	uint64_t first;
	uint64_t count;
};

/* Read @partition alone. Otherwise all are read, those added later too. */
#define WEIR_CONSUMER_ONE_PARTITION (1U << 0)
/* Merge partitions and topics by append time. Otherwise they take turns. */
#define WEIR_CONSUMER_MERGE (1U << 1)
/* Copy records rather than map them. */
#define WEIR_CONSUMER_COPY (1U << 2)
/* Sleep at once when there is nothing to read. */
#define WEIR_CONSUMER_NO_SPIN (1U << 3)
/* Stop at the end that each partition had when it joined: poll then gives -ENODATA. */
#define WEIR_CONSUMER_TO_END (1U << 4)

/* In a group: commit only when told to. Otherwise each poll commits the batch before it. */
#define WEIR_CONSUMER_MANUAL_COMMIT (1U << 5)
/* In a group: with no valid offset, poll gives -ERANGE until that partition is sought. */
#define WEIR_CONSUMER_NEED_OFFSET (1U << 6)

/* Read only what the topic's followers have confirmed: below the high watermark. */
#define WEIR_CONSUMER_REPLICATED (1U << 7)
/* Call @accept for every record. It applies @filter itself, and so sees what that leaves out. */
#define WEIR_CONSUMER_ACCEPT_FILTERS (1U << 8)
/* A worker with no dead-letter topic drops the jobs that it rejects, rather than keep them. */
#define WEIR_CONSUMER_DROP_FAILED (1U << 9)
/*
 * Give the group this filter, and make it a queue or not, if it has no other member.
 * A queue with failed jobs stays one: -ENOTEMPTY.
 */
#define WEIR_CONSUMER_CHANGE_GROUP (1U << 10)
/* Read only through weir_cursor_open(). Of the other flags, only COPY and REPLICATED go with it. */
#define WEIR_CONSUMER_CURSORS (1U << 11)

/* What became of a job that was rejected. */
enum weir_rejection {
	WEIR_REJECTION_KEPT, /* as failed: see weir_jobs_list() */
	WEIR_REJECTION_MOVED, /* to the dead-letter topic */
	WEIR_REJECTION_DROPPED,
};

struct weir_consumer;
struct weir_filter;

struct weir_consumer_options {
	size_t size;
	uint32_t flags;
	uint32_t partition;
	uint32_t whence; /* enum weir_whence: where each partition starts */
	uint32_t max_records; /* in one poll; 256 */
	uint64_t from; /* goes with @whence */
	/* How long to look for records before sleeping; 50, or 0 on one CPU. If set, it never naps. */
	uint32_t spin_us;

	/* A member starts at the group's offsets, and by @whence where it has none. */
	uint32_t sharing; /* enum weir_sharing */
	const char *group;
	uint32_t poll_interval_ms; /* the longest between polls; five minutes */
	/*
	 * Called inside a poll or the close, with an enum weir_assignment_type. It may
	 * seek, pause and commit; for WEIR_REVOKED that is the last chance to.
	 */
	void (*on_assignment)(struct weir_consumer *consumer, uint32_t type, uint32_t topic,
			      uint32_t partition, void *context);
	void *context;

	/* For WEIR_SHARE_QUEUE, where a poll leases up to @max_records (here 1 by default). */
	uint32_t lease_ms; /* 30 s */
	uint32_t attempts; /* before a job is rejected; 0 for no limit */
	uint32_t backoff_ms; /* a first retry's delay; it doubles, up to an hour */
	const char *dead_letter; /* the topic that takes rejected jobs; NULL keeps them as failed */

	/*
	 * A poll gives only records that pass both of these. The others count as read,
	 * and in a queue as finished. @filter must outlive the consumer. A group has one
	 * filter, or none: a member with another gets -ENOMSG.
	 */
	const struct weir_filter *filter;
	int (*accept)(const struct weir_record *record, void *context);
	/* The most that polls give on average; 0 for no limit. Bytes are of keys and values. */
	uint64_t records_per_second;
	uint64_t bytes_per_second;
	const struct weir_interceptor *interceptors;
	size_t interceptor_count;
	/*
	 * Called with an enum weir_rejection for each job that this worker rejects. A poll does
	 * that by itself with a job whose last attempt ended its worker. @reason may be empty.
	 */
	void (*on_reject)(const struct weir_record *record, uint32_t outcome, const char *reason,
			  void *context);
};

/* As for a producer. */
int weir_consumer_open(struct weir_consumer **consumer, const char *topic,
		       const struct weir_consumer_options *options);
int weir_consumer_open_fd(struct weir_consumer **consumer, int fd,
			  const struct weir_consumer_options *options);
int weir_consumer_join(struct weir_consumer *consumer, const char *topic);
int weir_consumer_join_fd(struct weir_consumer *consumer, int fd);
/* A member commits its last batch only as far as weir_consumer_record() has been called for it. */
int weir_consumer_close(struct weir_consumer *consumer);

/*
 * Give back the last batch, wait until @min records are ready, and borrow the
 * next. Returns its count, which is below @min only if the time ran out, a loss
 * is next, a segment or a copy ended, or a worker met its rate limit. Never 0: with
 * no record it gives -EAGAIN or -ETIMEDOUT.
 *
 * -EPIPE (overrun or trim) and -EBADMSG (damage) come once for each loss, in its place
 * in the stream; weir_consumer_loss() describes it, and the next poll goes on.
 * -ESTALE, likewise: a power cut pulled the group's offset back. -ENOTCONN: an
 * anonymous topic's writers have gone, and all is read.
 * -ENODEV: a topic was deleted. -ESHUTDOWN: its store was stopped. Each comes
 * once for that topic, and for good when no other is left.
 */
int weir_consumer_poll(struct weir_consumer *consumer, unsigned int min, int timeout_ms);
/*
 * NULL if @index is not within the batch. A worker should call it as it comes to each job:
 * if it then dies, those that it had not come to lose no attempt.
 */
const struct weir_record *weir_consumer_record(struct weir_consumer *consumer, unsigned int index);
const struct weir_loss *weir_consumer_loss(struct weir_consumer *consumer);

/* @partition may be WEIR_ALL_PARTITIONS. See enum weir_whence. */
int weir_consumer_seek(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		       uint32_t whence, uint64_t value);
/* The offset that such a seek would reach. */
int weir_consumer_find(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		       uint32_t whence, uint64_t value, uint64_t *offset);
/* The offset of the next record that a poll would give. */
int weir_consumer_position(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
			   uint64_t *offset);
/* Stop and restart the flow from a partition, or from WEIR_ALL_PARTITIONS. */
int weir_consumer_pause(struct weir_consumer *consumer, uint32_t topic, uint32_t partition);
int weir_consumer_resume(struct weir_consumer *consumer, uint32_t topic, uint32_t partition);

/* Commit all that polls have given. This and the next are a store, and seldom a system call. */
int weir_consumer_commit(struct weir_consumer *consumer);
/*
 * Commit its partition up to and including @record, which may be your own copy of
 * the struct from an earlier poll. -ESTALE if the partition has been lost since,
 * even if it was then gained again.
 */
int weir_consumer_commit_record(struct weir_consumer *consumer, const struct weir_record *record);
/*
 * For a follower, before it commits past @record or acknowledges it: it could not store this
 * one, so its producer gets -ENOLINK. @record may be a copy. -ESTALE as for a commit.
 */
int weir_consumer_skip(struct weir_consumer *consumer, const struct weir_record *record);
/* Wait until what was committed or acknowledged is on stable storage. */
int weir_consumer_sync(struct weir_consumer *consumer, int timeout_ms);

/*
 * A queue's worker settles each record, or its lease runs out. -ESTALE: another
 * worker has it by now. Each takes a copy of the struct too. A release with a negative
 * delay backs off, or rejects once the attempts are spent. A reject keeps the job as
 * failed, with up to WEIR_REASON_MAX bytes of @reason, unless the dead-letter topic
 * takes it. There its origin is in headers named weir.*.
 */
int weir_consumer_ack(struct weir_consumer *consumer, const struct weir_record *record);
int weir_consumer_release(struct weir_consumer *consumer, const struct weir_record *record,
			  int delay_ms);
int weir_consumer_reject(struct weir_consumer *consumer, const struct weir_record *record);
int weir_consumer_reject_because(struct weir_consumer *consumer, const struct weir_record *record,
				 const char *reason);
/* A release with a negative delay, whose @reason is kept should the attempts be spent. */
int weir_consumer_retry(struct weir_consumer *consumer, const struct weir_record *record,
			const char *reason);
int weir_consumer_extend(struct weir_consumer *consumer, const struct weir_record *record,
			 uint32_t lease_ms);
/* Give it back untried: it is offered again at once, and this delivery does not count. */
int weir_consumer_return(struct weir_consumer *consumer, const struct weir_record *record);

/*
 * For poll or epoll: EPOLLIN when a poll may give something. From now on, a poll
 * that gives -EAGAIN arms the wake-up, so EPOLLET works too. Do not close it.
 */
int weir_consumer_fd(struct weir_consumer *consumer);
const struct weir_topic_info *weir_consumer_topic(struct weir_consumer *consumer, uint32_t topic);

/*
 * A cursor reads one partition wherever it is told to, and never waits for records. It is for a
 * server that reads for others: a consumer with WEIR_CONSUMER_CURSORS may have many in a partition.
 * Closing the consumer closes its cursors.
 */
struct weir_cursor;

int weir_cursor_open(struct weir_cursor **cursor, struct weir_consumer *consumer, uint32_t topic,
		     uint32_t partition);
void weir_cursor_close(struct weir_cursor *cursor);
/*
 * Borrow the consumer's next batch from the records at *@offset and before @end, and advance
 * *@offset. Returns its count, which is 0 if there is none or if a loss is next. A loss gives
 * -EPIPE or -EBADMSG as from a poll, and is passed. -ERANGE: *@offset is past the partition's end.
 */
int weir_cursor_read(struct weir_cursor *cursor, uint64_t *offset, uint64_t end);
/* This waits until what write() has accepted is appended. */
int weir_cursor_bounds(struct weir_cursor *cursor, struct weir_bounds *bounds);
/* This does not. It moves @cursor to the end, and weir_consumer_fd() gives EPOLLIN once there is more. */
int weir_cursor_watch(struct weir_cursor *cursor, struct weir_bounds *bounds);
/* 0 if the watch has surely seen no append, trim or alter. Otherwise 1, and the watch is over. */
int weir_cursor_changed(struct weir_cursor *cursor);
/* For a search by event time: how early and late the records from @offset on can be. */
int weir_cursor_zone(struct weir_cursor *cursor, uint64_t offset, struct weir_zone *zone);

/*
 * From here to the commit or abort, the producer's sends stay in this process, and
 * vanish with it. They give -EFBIG past WEIR_TRANSACTION_MAX, and -EOPNOTSUPP for a
 * direct topic. weir_producer_send_sync() gives -EBUSY. A send that fails, but for
 * -EALREADY, makes the commit fail. Receipts come at the end, with -ECANCELED after
 * an abort or a close.
 */
int weir_transaction_begin(struct weir_producer *producer);
/*
 * Have the commit also finish @record, or with NULL all that the last poll gave or
 * filtered out. @consumer is a queue's worker or a member with
 * WEIR_CONSUMER_MANUAL_COMMIT; if it is closed first, the commit fails. Call
 * it before the sends, so that any abort rewinds. If it fails, so will the commit.
 */
int weir_transaction_consume(struct weir_producer *producer, struct weir_consumer *consumer,
			     const struct weir_record *record);
/*
 * Put the sends that follow in the name of @sender, as weir_stream_relay() does. -EINVAL if the
 * transaction has a send in its own name. Without CAP_SYS_ADMIN the commit gives -EPERM.
 */
int weir_transaction_relay(struct weir_producer *producer, const struct weir_sender *sender);
/*
 * Have the commit raise a named producer's sequence to @sequence, with or without a message,
 * and replace its note with up to WEIR_NOTE_SIZE bytes. Other commits keep the note.
 */
int weir_transaction_mark(struct weir_producer *producer, uint64_t sequence, const void *note,
			  size_t length);
/*
 * Store all of it, durably if it is on disk, or none. The time-out is for room in
 * the partitions. After -EAGAIN, -ETIMEDOUT, -EINTR or -ENOBUFS it is still open:
 * commit again, or abort. Any other error aborts it:
 *
 * -ESTALE: a partition or a lease was lost. -EKEYREVOKED: so was the name.
 * -EXDEV: it mixes memory and disk. -EFBIG: it needs over half of a partition.
 * -EIO: the disk failed, and only a crash before the next commit can still apply it.
 *
 * With WEIR_ACKS_REPLICATED the time-out is also for the followers. -EHOSTDOWN: too few
 * are in sync. -ENOLINK is no abort: it is committed here, but was not confirmed.
 */
int weir_transaction_commit(struct weir_producer *producer, int timeout_ms);
/*
 * Its consumers give their borrowed records back, and will read what it consumed again.
 * Closing the producer does the same.
 */
int weir_transaction_abort(struct weir_producer *producer);

/*
 * An open transaction is the kernel's, under a producer id of yours, and outlives this process. Its
 * records are appended at once, with WEIR_APPEND_IN_TRANSACTION, and readers wait at the first until
 * it ends. <linux/weir_open.h> has the errors. @label, which may be NULL, is cut to fit.
 */
int weir_open_transaction_begin(struct weir_producer *producer, uint64_t producer_id,
				uint32_t epoch, uint32_t timeout_ms, const char *label);
int weir_open_transaction_abort(struct weir_producer *producer, uint64_t producer_id,
				uint32_t epoch);
/* 0 if it is still open. */
int weir_open_transaction_query(struct weir_producer *producer, uint64_t producer_id,
				uint32_t epoch);
/* Have weir_transaction_commit() commit that open transaction too. If it fails, that stays open. */
int weir_transaction_include(struct weir_producer *producer, uint64_t producer_id, uint32_t epoch);
/* Have it do weir_coordinator_commit() too. @coordinator must stay open until then. */
int weir_transaction_coordinate(struct weir_producer *producer, int coordinator, uint32_t partition,
				uint64_t offset, uint64_t tag);

/*
 * Move a group that has no member on @topic, durably. @uid is its user, or ~0 for
 * your own. @partition may be WEIR_ALL_PARTITIONS. -EBUSY: it has members.
 */
int weir_group_reset(const char *topic, const char *group, uint32_t uid, uint32_t partition,
		     uint32_t whence, uint64_t value);
/* Forget its offsets in @topic. -EBUSY too if the topic declares it. */
int weir_group_delete(const char *topic, const char *group, uint32_t uid);
/* Ask for the offset of one of your groups, in a node that is open to read. */
int weir_group_committed(int fd, const char *group, uint32_t partition,
			 struct weir_committed *committed);

/*
 * Join @group for consumers that divide the partitions among themselves, in the topic whose node
 * @fd is open to read, or with -1 in none. Returns a close-on-exec descriptor, which any thread may
 * use. Until this process has closed all such, no other member can join. -EBUSY: another process
 * coordinates it. -EPROTOTYPE: it has other members, or is a queue. -ENOMSG: it has a filter.
 */
int weir_coordinator_open(int fd, const char *group);
/*
 * -ERANGE past the end. @tag is saved with the offset until anything else moves that.
 * WEIR_NO_OFFSET, with no tag, forgets the partition's offset, and may wait for the disk.
 */
int weir_coordinator_commit(int coordinator, uint32_t partition, uint64_t offset, uint64_t tag);
/* Wait until what was committed is on stable storage. */
int weir_coordinator_sync(int coordinator, int timeout_ms);

/* The group is @uid's, not the caller's own. That needs CAP_SYS_ADMIN. */
#define WEIR_JOBS_OF_USER (1U << 0)
/* Only those in @partition. */
#define WEIR_JOBS_IN_PARTITION (1U << 1)
/* Only those at @offset. */
#define WEIR_JOBS_AT_OFFSET (1U << 2)

/* Some of a queue's unfinished jobs: those that it has given out, and the delayed ones. */
struct weir_job_selection {
	size_t size;
	const char *group;
	uint32_t flags;
	uint32_t states; /* WEIR_JOB_*; the failed ones */
	uint32_t uid;
	uint32_t partition;
	uint64_t offset;
};

/* The fields are as in struct weir_job_entry. */
struct weir_job {
	uint64_t offset;
	int64_t due;
	const char *reason; /* may be empty */
	uint32_t partition;
	uint32_t state;
	uint32_t attempts;
	uint32_t unreadable;
};

/*
 * Call @each for every such job, by partition and offset, until it returns other than 0. Returns
 * that, or an error. -ESRCH: the topic has no such queue group.
 */
int weir_jobs_list(const char *topic, const struct weir_job_selection *selection,
		   int (*each)(const struct weir_job *job, void *context), void *context);
/*
 * Offer them again now with all their attempts, or count them as finished; durably. Running
 * ones cannot be selected. @count, if not NULL, gets how many there were, also after an error.
 */
int weir_jobs_retry(const char *topic, const struct weir_job_selection *selection, uint64_t *count);
int weir_jobs_discard(const char *topic, const struct weir_job_selection *selection,
		      uint64_t *count);

/*
 * Look up a key in a compacted topic, in one partition or in WEIR_ALL_PARTITIONS. Returns 1 and its
 * latest record, which is yours until weir_record_free(), or 0 if it has no value. -EOPNOTSUPP: the
 * topic is not compacted. -EBADMSG: the latest may be among damaged records.
 */
int weir_get(const char *topic, uint32_t partition, const void *key, size_t length,
	     struct weir_record **record);
/* The same from a node that is open to read, which stays yours. Any thread may call it. */
int weir_get_fd(int fd, uint32_t partition, const void *key, size_t length,
		struct weir_record **record);
/* Only for a record from those two. NULL is fine. */
void weir_record_free(struct weir_record *record);
/*
 * Compact all that the topic has now, and wait for that. It takes the right to produce. Some was
 * left if it gives -EBUSY, for records that are held, or -EBADMSG, for damaged segments.
 */
int weir_compact(const char *topic, int timeout_ms);

/* Staged rather than direct, so that the two ends need not trust each other. */
#define WEIR_PAIR_UNTRUSTED (1U << 0)

struct weir_pair_options {
	size_t size;
	uint32_t flags;
	uint32_t partitions; /* 1 */
	uint64_t budget; /* 8 MiB, or what @max_record needs */
	uint32_t max_record;
};

/*
 * An anonymous topic that blocks for its readers. As from pipe(), @fds[0] is for
 * consumers and @fds[1] for producers; both are close-on-exec, and yours to pass
 * on and to close. Producers get -EPIPE once the reading end has gone.
 */
int weir_pair(int fds[2], const struct weir_pair_options *options);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* WEIR_H */
