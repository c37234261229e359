// SPDX-License-Identifier: GPL-2.0
/* A running service holds a lock on its file. */
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "../../common/report.h"
#include "service_metrics.h"

#define PARENT "/run/weir"
#define DIRECTORY PARENT "/metrics"
#define INSTANCES_MAX 256

/* A descriptor that must stay open, or -1. */
static int take_file(enum service_kind kind, const char *name, uint32_t *instance)
{
	const struct flock exclusive = { .l_type = F_WRLCK };
	mode_t usual = umask(022);
	int fd = -1;

	mkdir(PARENT, 0755);
	mkdir(DIRECTORY, 0755);
	for (*instance = 0; *instance < INSTANCES_MAX; ++*instance) {
		char *path = format_text(DIRECTORY "/%u-%08x-%u", kind,
					 weir_checksum(0, name, strlen(name)), *instance);

		fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
		free(path);
		if (fd < 0 || !fcntl(fd, F_OFD_SETLK, &exclusive))
			break;
		close(fd);
		fd = -1;
	}
	umask(usual);
	return fd;
}

struct service_metrics *service_metrics_open(enum service_kind kind, const char *name)
{
	static struct service_metrics unpublished;
	struct service_metrics *metrics = MAP_FAILED;
	uint32_t instance;
	int fd = take_file(kind, name, &instance);

	if (fd >= 0 && !posix_fallocate(fd, 0, sizeof(*metrics)))
		metrics = mmap(NULL, sizeof(*metrics), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (metrics == MAP_FAILED)
		return &unpublished;
	snprintf(metrics->name, sizeof(metrics->name), "%s", name);
	metrics->instance = instance;
	metrics->kind = kind;
	return metrics;
}

struct service_metrics *service_metrics_list(size_t *count)
{
	struct service_metrics *all = NULL, one;
	glob_t found = { 0 };

	*count = 0;
	glob(DIRECTORY "/*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int fd = open(found.gl_pathv[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		struct flock lock = { .l_type = F_RDLCK };

		if (fd < 0)
			continue;
		if (read(fd, &one, sizeof(one)) == sizeof(one) && !fcntl(fd, F_OFD_GETLK, &lock)) {
			one.name[sizeof(one.name) - 1] = '\0';
			one.running = lock.l_type != F_UNLCK;
			*APPEND(all, *count) = one;
		}
		close(fd);
	}
	globfree(&found);
	return all;
}
