// SPDX-License-Identifier: GPL-2.0
/*
 * A library to preload, which puts a process's clocks ahead. The size of the file that
 * $WEIR_CLOCKS_AHEAD names says by how many seconds, since a size changes in one step.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

static int (*real_clock_gettime)(clockid_t clock_id, struct timespec *tp);
static const char *path;

static __attribute__((constructor)) void set_up(void)
{
	real_clock_gettime = dlsym(RTLD_NEXT, sizeof(time_t) > sizeof(long) ? "__clock_gettime64" :
									      "clock_gettime");
	path = getenv("WEIR_CLOCKS_AHEAD");
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	int result = real_clock_gettime(clock_id, tp), error = errno;
	struct stat file;

	if (!result && path && !stat(path, &file))
		tp->tv_sec += file.st_size;
	errno = error;
	return result;
}

#if __TIMESIZE == 32
/* There the function above is __clock_gettime64(). This is the one that libevent calls. */
int clock_gettime32(clockid_t clock_id, long tp[2]) __asm__("clock_gettime");

int clock_gettime32(clockid_t clock_id, long tp[2])
{
	struct timespec now = {};
	int result = clock_gettime(clock_id, &now);

	tp[0] = (long)now.tv_sec;
	tp[1] = now.tv_nsec;
	return result;
}
#endif
