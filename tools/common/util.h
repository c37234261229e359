/* SPDX-License-Identifier: GPL-2.0 */
/* What every command of weir(1) uses: options, messages and signals. */
#ifndef WEIR_COMMAND_H
#define WEIR_COMMAND_H

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weir-admin.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))
#define NORETURN __attribute__((noreturn))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
/* Evaluates to the new element. */
#define APPEND(array, count) \
	((array) = must(reallocarray(array, (count) + 1, sizeof(*(array)))), &(array)[(count)++])

#define NODE_DIRECTORY "/dev/weir"
#define EXIT_USAGE 2

#define NS_PER_MS 1000000LL
#define NS_PER_SECOND 1000000000LL

struct command {
	const char *name;
	const char *operands;
	const char *summary;
	const char *help;
	/* Returns the exit status. */
	int (*run)(int argc, char **argv);
};

extern const struct command create_command, alter_command, delete_command, list_command,
	describe_command, produce_command, consume_command, events_command, bench_command,
	start_command, stop_command, dump_command, verify_command, salvage_command, groups_command,
	reset_command, work_command, jobs_command, syslog_command, run_command, apply_command,
	doctor_command, top_command, metrics_command, mirror_command;

/* Options with no letter are numbered from here. */
enum {
	OPTION_JSON = 256,
	OPTION_OWN
};

/* options.c. Returns the exit status. */
int invoke_command(const struct command *command, int argc, char **argv);
void print_help(const struct command *command);
/* Like getopt_long(), with --json added. --help and mistakes end the program. */
int next_option(int argc, char **argv, const char *letters, const struct option *options);
/* For a command whose only option is --json: whether it was given. */
bool parse_json_option(int argc, char **argv);
/* Ends the program unless the operands from optind on are @least to @most. */
void expect_operands(int argc, char **argv, int least, int most);

/* usage.c. Name the command whose --help a usage_error() points to. */
void usage_set_command(const char *name);
NORETURN PRINTF_LIKE(1) void usage_error(const char *format, ...);
/* Runs @work, which a usage_error() ends in place of the program. Returns its message, or NULL. */
char *catch_usage_error(void (*work)(void *context), void *context);

/* report.c. Messages go to standard error, escaped. fail() returns EXIT_FAILURE. */
PRINTF_LIKE(1) void note(const char *format, ...);
#define fail(...) (note(__VA_ARGS__), EXIT_FAILURE)
/* Ends the program if an allocation gave NULL. */
void *must(void *allocated);
/* The caller frees it. */
PRINTF_LIKE(1) char *format_text(const char *format, ...);
__attribute__((format(printf, 1, 0))) char *vformat_text(const char *format, va_list arguments);
/* Shown only on a terminal, and only once the work has lasted a while. @total may be 0. */
void progress_show(uint64_t records, uint64_t done, uint64_t total);
void progress_clear(void);
/* False once standard output has failed. */
bool output_ok(void);
bool output_flush(void);
/* The exit status, given the command's and what became of its output. */
int output_finish(int status);

/* explain.c. These say what went wrong and what to do next, and return EXIT_FAILURE. */
int explain_node(const char *topic, int error, const char *action);
int explain_admin(struct weir_admin *admin, const char *topic, int error, const char *action);
int explain_partition(const char *topic, uint32_t partition, uint32_t partitions);
/* Says so, and is true, if the topic exists and its node is not in its place. */
bool explain_lost_node(const char *topic);
bool module_is_loaded(void);
/* Ends the program if the module cannot be reached. */
struct weir_admin *connect_admin(void);
/* Whether @candidate is a likelier meaning of @typed than any so far. *@best starts at 0. */
bool is_closer(const char *typed, const char *candidate, size_t *best);

/* system.c */
/* The caller frees these two. */
char *node_path(const char *topic);
char *owner_name(uint32_t uid, uint32_t gid);
/* A number if there is no name. Each lasts until its next call. */
const char *user_name(uint32_t uid);
const char *unix_group_name(uint32_t gid);
/* Empty if the process is gone. Lasts until the next call. */
const char *process_name(uint32_t pid);
int64_t wall_time(void);
int64_t steady_time(void);

/* signals.c. From now on SIGINT, SIGTERM and SIGHUP only set what stop_signal() returns. */
void catch_stop_signals(void);
/* The same, but the first sets no limit on how long the stopping takes. */
void catch_stop_signals_without_deadline(void);
int stop_signal(void);
/* How often the program has been asked to stop. */
int stop_requests(void);
/* If one was caught: finish the output, and end as that signal would have ended us. */
void die_of_stop_signal(int status);
struct pollfd;
/* poll(), unless stop_requests() is above @known_requests or until it is. */
void wait_for_events(struct pollfd *watched, size_t count, int timeout_ms, int known_requests);
/* Flush the output, and sleep on @fd. False if there is no reason to go on. */
bool wait_for_input(int fd, int timeout_ms);

/* store.c. Attaches the store if all it lacks is its directory; otherwise -ENOMEDIUM. */
int attach_first_store(struct weir_admin *admin);

#endif /* WEIR_COMMAND_H */
