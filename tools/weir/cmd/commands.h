/* SPDX-License-Identifier: GPL-2.0 */
/* The commands, each of which is defined in the file of its name. */
#ifndef WEIR_CMD_COMMANDS_H
#define WEIR_CMD_COMMANDS_H

#include "../cli/options.h"

extern const struct command create_command, alter_command, delete_command, list_command,
	describe_command, produce_command, consume_command, events_command, bench_command,
	start_command, stop_command, dump_command, verify_command, salvage_command, groups_command,
	reset_command, work_command, jobs_command, syslog_command, run_command, apply_command,
	doctor_command, top_command, metrics_command, mirror_command;

#endif /* WEIR_CMD_COMMANDS_H */
