// SPDX-License-Identifier: GPL-2.0
/* Opening and looking at log files, whose owners may rename or replace them at any moment. */
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include "../common/system.h"
#include "log_file.h"

/* Descriptors that are kept free for all else. */
#define SPARE_DESCRIPTORS 32
/* Where it cannot be seen whether a writer has the file open, it has let go after this long. */
#define QUIET_NS (5 * NS_PER_SECOND)
#define LINKS_MAX 40

static rlim_t open_files, open_files_max;

static int64_t nanoseconds(struct statx_timestamp time)
{
	return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec);
}

char *parent_of(const char *path)
{
	return must(strndup(path, strrchr(path, '/') + 1 - path));
}

int file_status_take(struct file_status *status, int fd, const char *path)
{
	struct statx found;

	if (statx(path ? AT_FDCWD : fd, path ?: "", path ? 0 : AT_EMPTY_PATH,
		  STATX_BASIC_STATS | STATX_BTIME, &found))
		return -errno;
	*status = (struct file_status){
		.device = makedev(found.stx_dev_major, found.stx_dev_minor),
		.inode = found.stx_ino,
		.birth = found.stx_mask & STATX_BTIME ? nanoseconds(found.stx_btime) : 0,
		.modified = nanoseconds(found.stx_mtime),
		.changed = nanoseconds(found.stx_ctime),
		.owner = found.stx_uid,
		.size = found.stx_size,
		.deleted = !found.stx_nlink,
	};
	return S_ISREG(found.stx_mode) ? 0 : -EISDIR;
}

/* A path, as far as it has been resolved. */
struct walk {
	int directory;
	char *path;
	char *rest; /* of @path */
	int links;
	uid_t link_owner; /* of those that are neither root's nor ours; or 0 */
};

static int enter(struct walk *walk, int directory)
{
	close(walk->directory);
	walk->directory = directory;
	return directory < 0 ? -errno : 0;
}

static int follow_link(struct walk *walk, int link, uid_t owner)
{
	char target[PATH_MAX], *longer;
	ssize_t length = readlinkat(link, "", target, sizeof(target));

	if (length <= 0)
		return -ENOENT;
	if (owner && owner != geteuid()) {
		if (walk->link_owner && walk->link_owner != owner)
			return -ELOOP;
		walk->link_owner = owner;
	}
	if (++walk->links > LINKS_MAX)
		return -EMLINK;
	longer = format_text("%.*s%s%s", (int)length, target, walk->rest ? "/" : "",
			     walk->rest ?: "");
	free(walk->path);
	walk->rest = walk->path = longer;
	return *target == '/' ? enter(walk, open("/", O_PATH | O_CLOEXEC)) : 0;
}

/* Take the next component. Returns an errno, and sets *@fd if that was the last. */
static int step(struct walk *walk, int *fd)
{
	const char *name = strsep(&walk->rest, "/") ?: "";
	int next = openat(walk->directory, *name ? name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat found = { 0 };
	int error;

	if (next < 0)
		return -errno;
	fstat(next, &found);
	if (walk->rest && !S_ISLNK(found.st_mode))
		return enter(walk, next);
	if (S_ISLNK(found.st_mode)) {
		error = follow_link(walk, next, found.st_uid);
	} else {
		*fd = openat(walk->directory, name,
			     O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
		error = *fd < 0 ? -errno : 0;
	}
	close(next);
	return error;
}

/*
 * A service may write its log's directory. With a link there to /etc, it would have root copy
 * /etc/shadow to the topic. So each link on the way must be root's, ours, or the file's owner's.
 */
int open_log(const char *path, const struct file_status *status)
{
	struct walk walk = { open("/", O_PATH | O_CLOEXEC), must(strdup(path)), NULL, 0, 0 };
	int fd = -1, error = walk.directory < 0 ? -errno : 0;
	struct file_status opened = { 0 };

	for (walk.rest = walk.path; !error && fd < 0;)
		error = step(&walk, &fd);
	close(walk.directory);
	free(walk.path);
	if (error)
		return error;
	if (file_status_take(&opened, fd, NULL) || opened.device != status->device ||
	    opened.inode != status->inode || opened.birth != status->birth)
		error = -ENOENT;
	else if (walk.link_owner && walk.link_owner != opened.owner)
		error = -ELOOP;
	if (error)
		close(fd);
	return error ?: fd;
}

void log_files_raise_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	getrlimit(RLIMIT_NOFILE, &limit);
	open_files_max = limit.rlim_cur;
}

int log_file_open(struct log_file *file)
{
	int fd = file->fd >= 0 ? file->fd : open_log(file->path, &file->status);

	if (fd >= 0) {
		open_files += file->fd < 0;
		file->fd = fd;
	} else if (fd != -ENOENT && !file->unreadable) {
		note("cannot read %s: %s", file->path,
		     fd == -ELOOP ? "its path has a link that its owner did not make" :
				    strerror(-fd));
		file->unreadable = true;
	}
	return fd;
}

void log_file_close(struct log_file *file)
{
	if (file->fd < 0)
		return;
	close(file->fd);
	file->fd = -1;
	open_files--;
}

void log_file_rest(struct log_file *file)
{
	if (open_files + SPARE_DESCRIPTORS > open_files_max && !file->status.deleted &&
	    (!file->advanced || log_file_sync(file)))
		log_file_close(file);
}

bool log_file_is(const struct log_file *file, const struct file_status *status)
{
	struct stat directory;
	char *parent;
	bool same;

	if (file->position.inode != status->inode || file->position.birth != status->birth)
		return false;
	if (file->status.device)
		return file->status.device == status->device;
	/* A device's number may change at a reboot, so ask what it is now. */
	parent = parent_of(file->path);
	same = status->birth || (!stat(parent, &directory) && directory.st_dev == status->device);
	free(parent);
	return same;
}

bool log_file_is_complete(const struct log_file *file)
{
	struct file_status now = { 0 };
	bool closed;

	if (!file->status.deleted && !strcmp(file->path, file->origin))
		return false;
	/* The kernel grants a lease to read only on a file that nobody has open to write. */
	if (!fcntl(file->fd, F_SETLEASE, F_RDLCK))
		closed = !fcntl(file->fd, F_SETLEASE, F_UNLCK);
	else
		closed = errno != EAGAIN && wall_time() - file->status.changed > QUIET_NS;
	return closed && !file_status_take(&now, file->fd, NULL) && now.size == file->status.size;
}

/*
 * If a power cut took lines that the position is past, the file's next lines would lie in their
 * place, and it would pass for a truncated one.
 */
bool log_file_sync(struct log_file *file)
{
	if (file->fd < 0 || !fdatasync(file->fd) || errno == EINVAL || errno == EROFS)
		return true;
	note("cannot sync %s: %s", file->path, strerror(errno));
	return false;
}

void log_file_sync_deletion(const struct log_file *file)
{
	char *parent = parent_of(file->path);
	int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (directory >= 0) {
		fsync(directory);
		close(directory);
	}
	free(parent);
}

void log_file_forget(struct log_file *file)
{
	file->forgotten = true;
	file->present = false;
	file->dirty = file->stored;
	log_file_close(file);
}

void log_file_free(struct log_file *file)
{
	log_file_close(file);
	free(file->origin);
	free(file->path);
	free(file);
}
