// SPDX-License-Identifier: GPL-2.0
/* Stopping an attach part of the way through. A lease on a file holds up whoever opens it. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <string.h>

#include "common/check.h"
#include "common/disk.h"
#include "common/process.h"
#include "crash.h"
#include "history.h"

#define FILES_MAX 900

struct leases {
	glob_t files;
	int fds[FILES_MAX];
	size_t certain; /* how many, from the first, every attach opens */
};

static void take_leases(struct leases *leases, const char *store)
{
	glob(path_of("%s/store.0", store).text, 0, NULL, &leases->files);
	glob(path_of("%s/*/topic.?", store).text, GLOB_APPEND, NULL, &leases->files);
	glob(path_of("%s/journal-*", store).text, GLOB_APPEND, NULL, &leases->files);
	leases->certain = leases->files.gl_pathc;
	/* Those of a topic that was being deleted are only removed. */
	glob(path_of("%s/*/*.idx", store).text, GLOB_APPEND, NULL, &leases->files);
	glob(path_of("%s/*/group-*", store).text, GLOB_APPEND, NULL, &leases->files);
	CHECK(leases->certain && leases->files.gl_pathc <= FILES_MAX);
	for (size_t i = 0; i < leases->files.gl_pathc; i++) {
		leases->fds[i] = MUST(open(leases->files.gl_pathv[i], O_RDONLY));
		MUST(fcntl(leases->fds[i], F_SETSIG, SIGRTMIN));
		MUST(fcntl(leases->fds[i], F_SETLEASE, F_RDLCK));
	}
}

/* Returns the file that the attach is now waiting to open. */
static const char *let_pass(struct leases *leases, const sigset_t *signals, uint32_t passes)
{
	for (size_t certain = leases->certain;; passes--) {
		siginfo_t info;
		size_t i = 0;

		MUST(sigwaitinfo(signals, &info));
		while (leases->fds[i] != info.si_fd)
			CHECK(++i < leases->files.gl_pathc);
		certain -= i < leases->certain;
		if (!passes || !certain)
			return leases->files.gl_pathv[i];
		MUST(fcntl(info.si_fd, F_SETLEASE, F_UNLCK));
	}
}

void crash_hold_midway(const char *store, uint64_t seed)
{
	static struct leases leases;
	sigset_t signals;
	int ready[2];
	pid_t pid;
	char byte;

	MUST(pipe(ready));
	CHILD(pid) {
		sigemptyset(&signals);
		sigaddset(&signals, SIGRTMIN);
		MUST(sigprocmask(SIG_BLOCK, &signals, NULL));
		take_leases(&leases, store);
		MUST(write(ready[1], "", 1));
		/*
		 * Let the attach open at least three files, the store's and one topic's, so that it
		 * has begun its work.
		 */
		history_say("midway %s", let_pass(&leases, &signals,
						  3 + random_below(&seed, leases.files.gl_pathc)));
		pause();
	}
	close(ready[1]);
	CHECK_EQ(1, read(ready[0], &byte, 1));
	close(ready[0]);
}
