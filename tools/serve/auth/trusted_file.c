// SPDX-License-Identifier: MIT
/* Opening the files that decide who may log in. */
#include <fcntl.h>
#include <sys/stat.h>

#include "../../common/system.h"
#include "trusted_file.h"

static bool is_protected(const char *path, int fd, bool secret)
{
	struct stat status;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		note("%s is not a regular file", path);
	else if (status.st_uid && status.st_uid != geteuid())
		note("%s belongs to %s, who could change it; run: chown %u %s", path,
		     user_name(status.st_uid), geteuid(), path);
	else if (secret && status.st_mode & 0077)
		note("%s is open to other users; run: chmod 600 %s", path, path);
	else if (status.st_mode & 0022)
		note("other users can change %s; run: chmod go-w %s", path, path);
	else
		return true;
	return false;
}

static FILE *open_checked(const char *path, bool secret)
{
	/* Without O_NONBLOCK, a FIFO would hang here before it could be refused. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0) {
		note("cannot read %s: %s", path, strerror(errno));
		return NULL;
	}
	if (is_protected(path, fd, secret))
		return must(fdopen(fd, "r"));
	close(fd);
	return NULL;
}

FILE *open_trusted(const char *path)
{
	return open_checked(path, false);
}

FILE *open_secret(const char *path)
{
	return open_checked(path, true);
}
