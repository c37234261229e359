// SPDX-License-Identifier: GPL-2.0
/*
 * Takes the place of lib/core/sys.c, so that the library's own code can be timed where no module
 * can be loaded. It leases the segments of one ipc topic, which is a file in tmpfs, to one producer
 * and one reader. Unlike the module it checks nothing, waits by yielding, and ticks by a signal.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>
#include <weir-admin.h>
#include <weir/short_batch.h>

#include "../../../lib/core/sys.h"
#include "end.h"

#define SEGMENTS 8
#define PAGE ((size_t)getpagesize())
#define DESCRIPTORS 64

/* The file's first page. A page for each tail word follows, and then the segments. */
struct ring {
	uint64_t started; /* segments so far */
	uint64_t passed; /* and how many of them the reader has left */
	uint64_t bases[SEGMENTS];
};

static struct client {
	struct ring *ring;
	struct weir_settings settings;
	struct weir_position *position;
	uint64_t lease;
} clients[DESCRIPTORS];

static uint64_t *tick_word;

static uint32_t segment_size(const struct client *client)
{
	return client->settings.budget / SEGMENTS;
}

static off_t tail_place(uint64_t segment)
{
	return (off_t)((1 + segment % SEGMENTS) * PAGE);
}

static off_t segment_place(const struct client *client, uint64_t segment)
{
	return (off_t)((1 + SEGMENTS) * PAGE + segment * segment_size(client));
}

static uint64_t *tail_of(struct ring *ring, uint64_t segment)
{
	return (uint64_t *)((char *)ring + tail_place(segment));
}

static uint64_t load(const uint64_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static struct weir_settings topic_settings(void)
{
	struct weir_settings settings = WEIR_INIT(weir_settings, .set = WEIR_SET_MAX_RECORD);

	settings.max_record = number_option("max-record", 1 << 20);
	MUST(weir_settings_preset(&settings, "ipc"));
	if (number_option("checksums", 0))
		settings.flags &= ~WEIR_TOPIC_NO_CHECKSUM;
	return settings;
}

static int describe(struct weir_topic_info *info)
{
	struct weir_settings settings = topic_settings();

	*info = (struct weir_topic_info){
		.abi_version = WEIR_ABI_VERSION,
		.flags = settings.flags,
		.when_full = settings.when_full,
		.partitions = 1,
		.max_record = settings.max_record,
	};
	return 0;
}

static int open_handle(int node)
{
	char path[32];
	struct client *client;
	int fd;

	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", node);
	fd = (int)MUST(open(path, O_RDWR));
	if (fd >= DESCRIPTORS)
		return -EMFILE;
	client = &clients[fd];
	client->settings = topic_settings();
	MUST(-posix_fallocate(fd, 0, segment_place(client, SEGMENTS)));
	client->ring = mmap(NULL, segment_place(client, 0), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			    0);
	return client->ring == MAP_FAILED ? -errno : fd;
}

/* Lease @segment, from its start. */
static struct weir_extent lease(struct client *client, uint64_t segment)
{
	uint64_t word = load(tail_of(client->ring, segment));

	client->lease = segment;
	return (struct weir_extent){
		.flags = WEIR_EXTENT_LEASED | (word & WEIR_TAIL_SEALED ? 0 : WEIR_EXTENT_OPEN),
		.segment_id = segment,
		.file_id = 1 + segment % SEGMENTS,
		.base_offset = client->ring->bases[segment % SEGMENTS],
		.batch_offset = client->ring->bases[segment % SEGMENTS],
		.size = segment_size(client),
		.length = WEIR_TAIL_LENGTH(word),
		.holder = 1,
	};
}

static uint64_t end_of(struct ring *ring, uint64_t segment)
{
	return ring->bases[segment % SEGMENTS] + WEIR_TAIL_COUNT(load(tail_of(ring, segment)));
}

/* With one producer, it is asked only when the segment is full. */
static int roll(struct client *client, struct weir_roll *roll)
{
	struct ring *ring = client->ring;
	uint64_t next = ring->started;

	while (next - load(&ring->passed) >= SEGMENTS)
		sched_yield();
	ring->bases[next % SEGMENTS] = next ? end_of(ring, next - 1) : 0;
	*tail_of(ring, next) = 0;
	if (next)
		__atomic_fetch_or(tail_of(ring, next - 1), WEIR_TAIL_SEALED, __ATOMIC_RELEASE);
	__atomic_store_n(&ring->started, next + 1, __ATOMIC_RELEASE);
	roll->extent = lease(client, next);
	return 0;
}

static int fetch(struct client *client, struct weir_fetch *fetch)
{
	struct ring *ring = client->ring;
	uint64_t started = load(&ring->started), segment = client->lease;
	struct weir_extent *extent = &fetch->extent;
	bool checksummed = !(client->settings.flags & WEIR_TOPIC_NO_CHECKSUM);
	struct weir_short_view short_batch;
	struct weir_batch_view batch;
	char *bytes;

	if (!started)
		return 0;
	while (segment + 1 < started && fetch->offset >= ring->bases[(segment + 1) % SEGMENTS])
		segment++;
	__atomic_store_n(&ring->passed, segment, __ATOMIC_RELEASE);
	*extent = lease(client, segment);
	if (fetch->offset == extent->batch_offset)
		return 0;

	/* Rare: the module would use its index. */
	bytes = mmap(NULL, extent->size, PROT_READ, MAP_SHARED, (int)(client - clients),
		     segment_place(client, segment % SEGMENTS));
	if (bytes == MAP_FAILED)
		return -errno;
	while (extent->position < extent->length) {
		const char *at = bytes + extent->position;
		uint32_t room = extent->length - extent->position;

		if (weir_short_parse(at, room, extent->position, checksummed, &short_batch))
			batch = (struct weir_batch_view){ .length = short_batch.length,
							  .count = 1 };
		else if (!weir_batch_parse(at, room, &batch))
			break;
		if (extent->batch_offset + batch.count > fetch->offset)
			break;
		extent->position += batch.length;
		extent->batch_offset += batch.count;
	}
	return munmap(bytes, extent->size);
}

static void tick(int signal_number)
{
	(void)signal_number;
	__atomic_fetch_add(tick_word, 1, __ATOMIC_RELAXED);
}

/* Unlike the module's, this ticker never stops. */
static int start_ticker(void)
{
	const struct timeval period = { .tv_usec = WEIR_TICK_NS / NSEC_PER_USEC };

	if (signal(SIGALRM, tick) == SIG_ERR ||
	    setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL))
		return -errno;
	tick(SIGALRM);
	return 0;
}

int weir_sys_ioctl(int fd, unsigned long command, void *argument)
{
	switch (command) {
	case WEIR_IOC_INFO:
		return describe(argument);
	case WEIR_IOC_PRODUCER:
	case WEIR_IOC_CONSUMER:
		return open_handle(fd);
	case WEIR_IOC_ATTACH:
	case WEIR_IOC_DETACH:
	case WEIR_IOC_SEEK:
		/* There is one cursor, and it starts at 0. */
		return 0;
	case WEIR_IOC_ROLL:
		return roll(&clients[fd], argument);
	case WEIR_IOC_TICK:
		return start_ticker();
	case WEIR_IOC_FETCH:
		return fetch(&clients[fd], argument);
	default:
		return -ENOTTY;
	}
}

int weir_sys_map(int fd, uint64_t region, size_t size, bool writable, void **at)
{
	int protection = PROT_READ | (writable ? PROT_WRITE : 0);
	struct client *client = &clients[fd];

	if (region == WEIR_MAP_SEGMENT(0))
		*at = mmap(NULL, size, protection, MAP_SHARED, fd,
			   segment_place(client, client->lease % SEGMENTS));
	else if (region == WEIR_MAP_TAIL(0))
		*at = mmap(NULL, size, protection, MAP_SHARED, fd, tail_place(client->lease));
	else
		*at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (*at == MAP_FAILED)
		return -errno;
	if (region == WEIR_MAP_TICK)
		tick_word = *at;
	if (region == WEIR_MAP_POSITIONS(0)) {
		client->position = *at;
		client->position->limit = WEIR_FOREVER;
	}
	return 0;
}

void weir_sys_unmap(void *at, size_t size)
{
	if (at)
		munmap(at, size);
}

static bool has_news(const struct client *client)
{
	uint64_t started = load(&client->ring->started);

	return started && client->position->next < end_of(client->ring, started - 1);
}

int weir_sys_wait(int fd, uint64_t deadline)
{
	while (!has_news(&clients[fd])) {
		if (weir_now(CLOCK_MONOTONIC) >= deadline)
			return deadline ? -ETIMEDOUT : -EAGAIN;
		sched_yield();
	}
	return 0;
}

bool weir_sys_is_read_write(int fd)
{
	return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

void weir_sys_close(int fd)
{
	close(fd);
}
