// SPDX-License-Identifier: GPL-2.0
/* weir bench */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include <linux/weir_format.h>

#include "../../common/emulated.h"
#include "../../common/parse.h"
#include "../../common/signals.h"
#include "../../common/system.h"
#include "../admin/store.h"
#include "../bench/transfer.h"
#include "../cli/json.h"
#include "commands.h"

#define ROUNDS_MAX 99
#define RECORD_SIZE_MAX (1 << 20)
/*
 * The warm-up sends more than an ipc topic holds, so that its pages are allocated and mapped before
 * timing starts.
 */
#define WARM_UP_BYTES (80 << 20)
#define EMULATED_ROUND_BYTES (24 << 20)
#define NATIVE_ROUND_BYTES (256 << 20)

static const char *const way_names[] = { "direct", "staged", "write", NULL };

struct bench {
	struct transfer transfer;
	uint64_t records;
	uint32_t rounds;
	bool json;
	bool discard;
	bool emulated;
	/* Each of these has a value for each round. */
	double topic_rates[ROUNDS_MAX], pipe_rates[ROUNDS_MAX], ratios[ROUNDS_MAX];
};

struct spread {
	double median, least, most;
};

static uint64_t records_in(const struct bench *bench, uint64_t bytes)
{
	return bytes / (bench->transfer.record_size + sizeof(struct weir_batch_header) +
			sizeof(struct weir_record_header));
}

static void parse_options(struct bench *bench, int argc, char **argv)
{
	enum {
		OPTION_SIZE = OPTION_OWN,
		OPTION_ROUNDS,
		OPTION_WAY,
		OPTION_DISCARD
	};
	static const struct option options[] = {
		{ "count", required_argument, NULL, 'c' },
		{ "size", required_argument, NULL, OPTION_SIZE },
		{ "rounds", required_argument, NULL, OPTION_ROUNDS },
		{ "way", required_argument, NULL, OPTION_WAY },
		{ "discard", no_argument, NULL, OPTION_DISCARD },
		{ 0 },
	};
	struct transfer *transfer = &bench->transfer;
	int option;

	while ((option = next_option(argc, argv, "c:", options)) != -1) {
		switch (option) {
		case 'c':
			bench->records = parse_number("-c", optarg, 1, 1ULL << 40);
			break;
		case OPTION_SIZE:
			transfer->record_size = parse_size("--size", optarg, RECORD_SIZE_MAX);
			break;
		case OPTION_ROUNDS:
			bench->rounds = parse_number("--rounds", optarg, 1, ROUNDS_MAX);
			break;
		case OPTION_WAY:
			transfer->way = parse_choice("--way", optarg, way_names);
			break;
		case OPTION_DISCARD:
			bench->discard = true;
			break;
		default:
			bench->json = true;
		}
	}
	if (!transfer->record_size || transfer->record_size % 8)
		usage_error("--size takes a multiple of 8 bytes, from 8 on");
	expect_operands(argc, argv, 0, 1);
	transfer->topic = argv[optind];
	if (!bench->records)
		bench->records = records_in(bench, bench->emulated ? EMULATED_ROUND_BYTES :
								     NATIVE_ROUND_BYTES);
}

static int run_round(struct bench *bench, uint32_t round)
{
	double *rates[] = {
		[CHANNEL_TOPIC] = &bench->topic_rates[round],
		[CHANNEL_PIPE] = &bench->pipe_rates[round],
	};

	/* The topic and the pipe take turns to go first. */
	for (uint32_t turn = round; turn < round + 2; turn++)
		if (transfer_run(&bench->transfer, turn % 2, bench->records, rates[turn % 2]))
			return EXIT_FAILURE;
	bench->ratios[round] = *rates[CHANNEL_TOPIC] / *rates[CHANNEL_PIPE];
	if (!bench->json) {
		printf("%6u  %12.0f  %12.0f  %6.1f\n", round + 1, *rates[CHANNEL_TOPIC],
		       *rates[CHANNEL_PIPE], bench->ratios[round]);
		output_flush();
	}
	return EXIT_SUCCESS;
}

static int by_value(const void *a, const void *b)
{
	double first = *(const double *)a, second = *(const double *)b;

	return (first > second) - (first < second);
}

static struct spread spread_of(double *values, uint32_t count)
{
	qsort(values, count, sizeof(*values), by_value);
	return (struct spread){ (values[(count - 1) / 2] + values[count / 2]) / 2, values[0],
				values[count - 1] };
}

static json_t *spread_json(struct spread spread)
{
	return json_pack("{sfsfsf}", "median", spread.median, "min", spread.least, "max",
			 spread.most);
}

static void print_summary(struct bench *bench)
{
	struct spread topic = spread_of(bench->topic_rates, bench->rounds);
	struct spread pipe = spread_of(bench->pipe_rates, bench->rounds);
	struct spread ratio = spread_of(bench->ratios, bench->rounds);
	const char *machine = bench->emulated ? "emulated" : "native";
	json_t *object;

	if (!bench->json) {
		printf("median  %12.0f  %12.0f  %6.1f\n\n", topic.median, pipe.median,
		       ratio.median);
		printf("weir moved records at %.1f times a pipe's rate (%.1f to %.1f; %s).\n",
		       ratio.median, ratio.least, ratio.most, machine);
		return;
	}
	object = must(json_object());
	json_put(object, "machine", json_string(machine));
	json_put(object, "way", json_string(way_names[bench->transfer.way]));
	json_put_number(object, "record_size", bench->transfer.record_size);
	json_put_number(object, "records", bench->records);
	json_put_number(object, "rounds", bench->rounds);
	json_put(object, "weir", spread_json(topic));
	json_put(object, "pipe", spread_json(pipe));
	json_put(object, "ratio", spread_json(ratio));
	print_json(object);
}

static int measure(struct bench *bench)
{
	struct transfer *transfer = &bench->transfer;
	uint64_t warm_up = records_in(bench, WARM_UP_BYTES);
	int status = transfer_start(transfer);
	double unused;

	/* A short run is not worth a long warm-up. */
	warm_up = MIN(warm_up, 4 * bench->records);
	if (!status && !bench->json) {
		printf("Two processes, %" PRIu64 " records of %zu bytes a round, %s, %s\n\n",
		       bench->records, transfer->record_size, way_names[transfer->way],
		       "after a warm-up");
		printf("%6s  %12s  %12s  %6s\n", "ROUND", "WEIR/s", "PIPE/s", "RATIO");
		output_flush();
	}
	status = status ?: transfer_run(transfer, CHANNEL_TOPIC, warm_up, &unused);
	status = status ?: transfer_run(transfer, CHANNEL_PIPE, warm_up / 16 + 1, &unused);
	for (uint32_t round = 0; round < bench->rounds && !status; round++)
		status = run_round(bench, round);
	transfer_end(transfer);
	if (!status)
		print_summary(bench);
	return status;
}

static int measure_on_new_topic(struct bench *bench, const char *name)
{
	struct weir_settings settings = WEIR_INIT(weir_settings);
	struct weir_admin *admin = connect_admin();
	int error, status;

	weir_settings_preset(&settings, "ipc");
	error = weir_admin_create(admin, name, &settings);
	if (error == -ENOMEDIUM && !attach_first_store(admin))
		error = weir_admin_create(admin, name, &settings);

	if (error) {
		status = explain_admin(admin, name, error, "create");
	} else {
		bench->transfer.topic = name;
		status = measure(bench);
		error = weir_admin_delete(admin, name);
		if (error)
			status = explain_admin(admin, name, error, "delete");
	}
	weir_admin_close(admin);
	return status;
}

/*
 * Counts partition 0, the only one that bench uses. An unreadable topic counts as empty, and is
 * refused later.
 */
static uint64_t count_records(const char *topic)
{
	struct weir_seek seek = { .flags = WEIR_SEEK_QUERY };
	char *path = node_path(topic);
	int node = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	free(path);
	if (node < 0)
		return 0;
	ioctl(node, WEIR_IOC_SEEK, &seek);
	close(node);
	return seek.end - seek.start;
}

static int measure_on_named_topic(struct bench *bench)
{
	uint64_t records = bench->discard ? 0 : count_records(bench->transfer.topic);

	if (records)
		return fail("bench would overwrite the %" PRIu64 " records of '%s'; %s", records,
			    bench->transfer.topic, "--discard allows that");
	return measure(bench);
}

static int run_bench(int argc, char **argv)
{
	struct bench bench = { .transfer.record_size = 128,
			       .rounds = 5,
			       .emulated = is_emulated() };
	char name[32];

	parse_options(&bench, argc, argv);
	catch_stop_signals();
	snprintf(name, sizeof(name), "weir-bench.%d", getpid());
	return bench.transfer.topic ? measure_on_named_topic(&bench) :
				      measure_on_new_topic(&bench, name);
}

const struct command bench_command = {
	.name = "bench",
	.operands = "[TOPIC]",
	.summary = "Time records between two processes, through a topic and through a pipe",
	.help = "With no TOPIC, an ipc topic is made for the run, which needs root. A TOPIC that\n"
		"you name is filled with the benchmark's records.\n\n"
		"  --way WAY       direct (the default), staged or write\n"
		"  --size SIZE     of a record (128)\n"
		"  -c, --count N   records in each round\n"
		"  --rounds N      how many rounds (5)\n"
		"  --discard       use TOPIC although it has records\n"
		"  --json          print one object\n",
	.run = run_bench,
};
