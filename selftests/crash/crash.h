/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The two halves of a crash test: the load before it, and the survey after. Both write the history.
 */
#ifndef CRASH_CRASH_H
#define CRASH_CRASH_H

#include <stdint.h>

/*
 * Start a mixed load on the attached store, in children that never end unless something fails.
 * Each load on one store needs a new @round, from 1 on.
 */
void crash_load(uint64_t seed, uint32_t round);
/* Have the next attach stop for good at one of the store's files, and say "midway" then. */
void crash_hold_midway(const char *store, uint64_t seed);
/* Attach the store at @path. */
void crash_recover(const char *path);
/* The same, and then report all that is in the store. */
void crash_survey(const char *path);

#endif /* CRASH_CRASH_H */
