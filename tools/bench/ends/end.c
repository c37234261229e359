// SPDX-License-Identifier: GPL-2.0
/*
 * One end of a benchmark:
 *
 *	end-TRANSPORT [to=ADDRESS] [from=ADDRESS] [echo=1] [NAME=VALUE...]
 *
 * With both addresses it makes round trips, or with echo=1 answers them. It prints a line once
 * it is ready, and runs a lap for each line of input, "COUNT START INTERVAL". Senders begin
 * together at START. With an interval, record n is due at START + n * INTERVAL, and a receiver
 * measures its delay from then, however late it was sent. Each lap is answered in JSON. Times
 * are CLOCK_MONOTONIC nanoseconds.
 */
#include <error.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "end.h"

#define CALL_EVENT "/sys/kernel/tracing/events/raw_syscalls/sys_enter/id"
#define WAKE_EARLY 50000000

struct lap {
	uint64_t count;
	int64_t start;
	int64_t interval;
};

struct usage {
	int64_t cpu;
	int64_t faults;
	int64_t calls;
};

static char **options;
static struct sender *sender;
static struct receiver *receiver;
static struct progress source;
static struct sink sink;

const char *text_option(const char *name, const char *otherwise)
{
	for (char **option = options; *option; option++)
		if (!strncmp(*option, name, strlen(name)) && (*option)[strlen(name)] == '=')
			return *option + strlen(name) + 1;
	return otherwise;
}

long number_option(const char *name, long otherwise)
{
	const char *text = text_option(name, NULL);

	return text ? strtol(text, NULL, 10) : otherwise;
}

void failed(long result, const char *call)
{
	error(0, result == -1 ? errno : (int)-result, "%s", call);
	exit(EXIT_FAILURE);
}

void *need(void *memory)
{
	if (!memory)
		failed(-ENOMEM, "allocating");
	return memory;
}

/* This slows every system call, so no timed lap asks for it. */
static int open_call_counter(void)
{
	struct perf_event_attr event = { .type = PERF_TYPE_TRACEPOINT, .size = sizeof(event) };
	FILE *file = fopen(CALL_EVENT, "re");
	char id[32];

	if (!file || !fgets(id, sizeof(id), file))
		failed(-1, CALL_EVENT);
	fclose(file);
	event.config = strtoull(id, NULL, 10);
	return (int)MUST(syscall(SYS_perf_event_open, &event, 0, -1, -1, 0));
}

static struct usage read_usage(int call_counter)
{
	struct usage usage = { 0 };
	struct rusage rusage;
	struct timespec cpu;

	MUST(getrusage(RUSAGE_SELF, &rusage));
	MUST(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu));
	usage.cpu = cpu.tv_sec * 1000000000LL + cpu.tv_nsec;
	usage.faults = rusage.ru_minflt + rusage.ru_majflt;
	if (call_counter >= 0)
		MUST(read(call_counter, &usage.calls, sizeof(usage.calls)));
	return usage;
}

static int64_t due(const struct lap *lap, uint64_t record)
{
	return lap->start + (int64_t)record * lap->interval;
}

static void sleep_until(int64_t time)
{
	const struct timespec until = { time / 1000000000, time % 1000000000 };

	while (time > now())
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static void send_lap(const struct lap *lap)
{
	if (!lap->interval)
		send_records(sender, &source, lap->count);
	for (uint64_t i = 0; lap->interval && i < lap->count; i++) {
		while (now() < due(lap, i))
			continue;
		send_records(sender, &source, 1);
	}
	flush_sender(sender);
}

static void receive(uint64_t count)
{
	sink.owed = count;
	receive_records(receiver, &sink);
}

static int compare_times(const void *left, const void *right)
{
	const int64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static void receive_timed_lap(const struct lap *lap)
{
	static const double percentiles[] = { 50, 75, 90, 99, 99.9, 100 };
	int64_t *delays = need(calloc(lap->count, sizeof(*delays)));

	/* Touch the array now, so that its page faults are not among the delays. */
	memset(delays, -1, lap->count * sizeof(*delays));
	sink.arrivals = delays;
	receive(lap->count);
	sink.arrivals = NULL;
	for (uint64_t i = 0; i < lap->count; i++)
		delays[i] -= due(lap, i);
	qsort(delays, lap->count, sizeof(*delays), compare_times);
	for (size_t i = 0; i < sizeof(percentiles) / sizeof(*percentiles); i++)
		printf("\"p%g\": %" PRId64 ", ", percentiles[i],
		       delays[(size_t)((double)(lap->count - 1) * percentiles[i] / 100)]);
	free(delays);
}

static void run_round_trips(uint64_t count, bool echo)
{
	while (count--) {
		if (echo)
			receive(1);
		send_records(sender, &source, 1);
		if (!echo)
			receive(1);
	}
}

static void run_lap(const struct lap *lap, int call_counter)
{
	struct usage before = read_usage(call_counter), after;
	int64_t began, ended;

	if (sender)
		sleep_until(lap->start - (lap->interval ? WAKE_EARLY : 0));
	began = now();
	printf("{");
	if (receiver && sender)
		run_round_trips(lap->count, number_option("echo", 0));
	else if (sender)
		send_lap(lap);
	else if (lap->interval)
		receive_timed_lap(lap);
	else
		receive(lap->count);
	ended = now();
	after = read_usage(call_counter);
	printf("\"began\": %" PRId64 ", \"ended\": %" PRId64 ", \"cpu\": %" PRId64
	       ", \"faults\": %" PRId64 ", \"calls\": %" PRId64 "}\n",
	       began, ended, after.cpu - before.cpu, after.faults - before.faults,
	       after.calls - before.calls);
}

static struct progress first_progress(void)
{
	return (struct progress){
		.sample = make_samples(number_option("size", 128), text_option("lines", ""),
				       number_option("sender", 0) % SENDERS_MAX,
				       text_option("prefix", "")),
		.sequence = SEQUENCE_ZERO,
	};
}

int main(int argc, char **argv)
{
	int call_counter = -1;
	char line[128];

	options = argv + (argc > 0);
	source = first_progress();
	sink.progress[0] = first_progress();
	for (int i = 1; i < SENDERS_MAX; i++)
		sink.progress[i] = sink.progress[0];
	if (text_option("from", NULL))
		receiver = open_receiver(text_option("from", NULL));
	if (text_option("to", NULL))
		sender = open_sender(text_option("to", NULL));
	if (!receiver && !sender)
		error(2, 0, "give to=ADDRESS, from=ADDRESS or both");
	if (number_option("calls", 0))
		call_counter = open_call_counter();

	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("{}");
	while (fgets(line, sizeof(line), stdin)) {
		struct lap lap;
		char *rest;

		lap.count = strtoull(line, &rest, 10);
		lap.start = strtoll(rest, &rest, 10);
		lap.interval = strtoll(rest, &rest, 10);
		if (!lap.count)
			error(2, 0, "a lap needs at least one record");
		run_lap(&lap, call_counter);
	}
	return EXIT_SUCCESS;
}
