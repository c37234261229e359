// SPDX-License-Identifier: MIT
/* Both sides of a worker's exec. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "../../common/parse.h"
#include "../../common/report.h"
#include "../../common/text.h"
#include "../base/config.h"
#include "../base/counters.h"
#include "../state/state.h"
#include "../worker/worker.h"
#include "rights.h"
#include "worker_process.h"

#define PROGRAM "weir-serve"

static int exec_worker(void *uid)
{
	/* This is the supervisor's own file, even after an upgrade has replaced it. */
	execl("/proc/self/exe", PROGRAM, WORKER_ARGUMENT, uid, NULL);
	return fail("cannot run /proc/self/exe: %s", strerror(errno));
}

struct child *worker_process_start(struct role *role, uid_t uid, int counters_fd)
{
	struct words number = format_words("%u", uid);
	struct child *child = child_start(role, counters_fd, exec_worker, number.text);

	if (!child)
		return NULL;
	/* If this fails, the worker finds the channel's end or a client in its place, and exits. */
	send(child->channel, &config, sizeof(config), MSG_NOSIGNAL);
	shutdown(child->channel, SHUT_RD);
	return child;
}

int worker_process_run(const char *uid_text)
{
	uid_t uid = parse_number(WORKER_ARGUMENT, uid_text, 0, UINT32_MAX - 1);
	struct pollfd channel = { .fd = CHILD_CHANNEL, .events = POLLIN };

	/* Records carry this name, which the exec made "exe". */
	prctl(PR_SET_NAME, PROGRAM);
	if (poll(&channel, 1, -1) < 0 ||
	    recv(CHILD_CHANNEL, &config, sizeof(config), MSG_TRUNC) != sizeof(config))
		return fail(WORKER_ARGUMENT " is only for the processes that 'weir serve' starts");
	counters = mmap(NULL, sizeof(*counters), PROT_READ | PROT_WRITE, MAP_SHARED, CHILD_EXTRA,
			0);
	if (counters == MAP_FAILED)
		return fail("cannot map a worker's counters: %s", strerror(errno));
	close(CHILD_EXTRA);

	if (!geteuid() && uid)
		state_prepare(uid);
	return become_user(uid, true) ?: worker_run(CHILD_CHANNEL);
}
