// SPDX-License-Identifier: GPL-2.0
/* weir top */
#include <locale.h>

#include "../../common/explain.h"
#include "../../common/parse.h"
#include "../../common/signals.h"
#include "../top/frame.h"
#include "commands.h"

#define INTERVAL_LEAST_MS 10
#define INTERVAL_MOST_MS 86400000

struct top {
	struct weir_admin *admin;
	struct frame frame;
	int64_t interval;
	uint64_t count;
	bool json;
	bool on_screen;
};

static void parse_options(struct top *top, int argc, char **argv)
{
	static const struct option options[] = {
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{ 0 },
	};
	uint64_t ms = 1000;
	int option;

	while ((option = next_option(argc, argv, "i:c:", options)) != -1) {
		if (option == 'i')
			ms = parse_duration("--interval", optarg, INTERVAL_MOST_MS);
		else if (option == 'c')
			top->count = parse_number("-c", optarg, 1, INT64_MAX);
		else
			top->json = true;
	}
	expect_operands(argc, argv, 0, 0);
	if (ms < INTERVAL_LEAST_MS)
		usage_error("--interval must be at least %dms", INTERVAL_LEAST_MS);
	top->interval = (int64_t)ms * NS_PER_MS;
}

static int advance(struct top *top)
{
	struct frame next;
	int error = frame_take(&next, &top->frame, top->admin);

	frame_free(&top->frame);
	top->frame = next;
	return error;
}

static void draw(const struct frame *frame)
{
	struct screen_size size = screen_size();
	char *text = NULL;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));

	frame_print(frame, out, &size);
	fclose(out);
	screen_draw(must(text));
	free(text);
}

/* False if it is time to go. */
static bool wait_for_next(const struct top *top)
{
	enum screen_event event;

	do {
		if (top->on_screen)
			draw(&top->frame);
		if (!output_flush())
			return false;
		event = screen_wait(top->frame.steady_time + top->interval);
	} while (event == SCREEN_REDRAW);
	return event == SCREEN_DUE;
}

static int watch(struct top *top)
{
	int error = advance(top);

	/* With -c, print plain frames: the alternate screen would vanish at the end. */
	top->on_screen = !error && !top->json && !top->count && screen_open();
	for (uint64_t done = 0; !error && (!top->count || done < top->count); done++) {
		if (!wait_for_next(top))
			break;
		error = advance(top);
		if (error || top->on_screen)
			continue;
		if (top->json) {
			print_json(frame_json(&top->frame));
		} else {
			fputs(done ? "\n" : "", stdout);
			frame_print(&top->frame, stdout, NULL);
		}
	}
	screen_close();
	return error ? explain_admin(top->admin, NULL, error, "list the topics") : EXIT_SUCCESS;
}

static int run_top(int argc, char **argv)
{
	struct top top = { 0 };
	int status;

	parse_options(&top, argc, argv);
	setlocale(LC_CTYPE, "");
	top.admin = connect_admin();
	catch_stop_signals();
	status = watch(&top);
	frame_free(&top.frame);
	weir_admin_close(top.admin);
	die_of_stop_signal(status);
	return status;
}

const struct command top_command = {
	.name = "top",
	.summary = "Watch rates, lag, drops and the busiest senders",
	.help = "On a terminal it fills the screen, and q quits. Elsewhere it prints plain frames.\n\n"
		"  -i, --interval DURATION   between frames (1s)\n"
		"  -c, --count N             print N plain frames, and end\n"
		"  --json                    print an object for each frame\n",
	.run = run_top,
};
