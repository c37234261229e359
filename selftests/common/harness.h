/* SPDX-License-Identifier: GPL-2.0 */
/* All that a suite includes. */
#ifndef COMMON_HARNESS_H
#define COMMON_HARNESS_H

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <kselftest_harness.h>

#include "cases.h"
#include "check.h"
#include "process.h"
#include "scratch.h"
#include "system.h"
#include "topic.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT (TEST_SECONDS + 60)

/* A fixture whose tests make their own topics, the first of them in self->topic. */
#define TOPIC_FIXTURE(name)           \
	FIXTURE(name)                 \
	{                             \
		struct topic topic;   \
	};                            \
	FIXTURE_SETUP(name)           \
	{                             \
		scratch_begin();      \
	}                             \
	FIXTURE_TEARDOWN_PARENT(name) \
	{                             \
		scratch_end();        \
	}

#endif /* COMMON_HARNESS_H */
