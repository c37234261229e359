/* SPDX-License-Identifier: GPL-2.0 */
/* The commands, each of which is defined in the file of its name, or in programs.c. */
#ifndef WEIR_CMD_COMMANDS_H
#define WEIR_CMD_COMMANDS_H

#include "../cli/options.h"

extern const struct command alter_command;
extern const struct command apply_command;
extern const struct command bench_command;
extern const struct command collect_command;
extern const struct command compact_command;
extern const struct command consume_command;
extern const struct command create_command;
extern const struct command delete_command;
extern const struct command describe_command;
extern const struct command doctor_command;
extern const struct command dump_command;
extern const struct command events_command;
extern const struct command get_command;
extern const struct command groups_command;
extern const struct command jobs_command;
extern const struct command list_command;
extern const struct command logs_command;
extern const struct command metrics_command;
extern const struct command mirror_command;
extern const struct command produce_command;
extern const struct command quota_command;
extern const struct command reset_command;
extern const struct command run_command;
extern const struct command salvage_command;
extern const struct command serve_command;
extern const struct command ship_command;
extern const struct command start_command;
extern const struct command stop_command;
extern const struct command syslog_command;
extern const struct command top_command;
extern const struct command trim_command;
extern const struct command verify_command;
extern const struct command work_command;

#endif /* WEIR_CMD_COMMANDS_H */
