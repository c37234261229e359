/* SPDX-License-Identifier: GPL-2.0 */
/* Cleans up what a test leaves behind, however it ends. */
#ifndef COMMON_SCRATCH_H
#define COMMON_SCRATCH_H

#define TEST_SECONDS 240

/* For FIXTURE_SETUP. Ends a test that hangs while its teardown can still run. */
void scratch_begin(void);
/*
 * For FIXTURE_TEARDOWN_PARENT. Kills the test's processes, thaws the store, loads the module
 * if it is missing, and deletes the test's topics.
 */
void scratch_end(void);

#endif /* COMMON_SCRATCH_H */
