// SPDX-License-Identifier: MIT
/* Where a process counts until it has mapped its user's counters. */
#include "counters.h"

static struct counters unshared;

struct counters *counters = &unshared;
