// SPDX-License-Identifier: GPL-2.0
/*
 * Reading and writing a store's files. None is mapped, so a bad sector or a shrinking file gives an
 * error rather than SIGBUS.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "../../common/report.h"
#include "files.h"

#define SECTOR_GROUP 4096U

void *blob_add(struct blob *blob, const void *bytes, size_t length)
{
	uint8_t *at;

	if (!blob->bytes || blob->size + length > blob->capacity) {
		blob->capacity = MAX(blob->size + length, 2 * blob->capacity);
		blob->bytes = must(realloc(blob->bytes, blob->capacity ?: 1));
	}
	at = blob->bytes + blob->size;
	blob->size += length;
	return bytes ? memcpy(at, bytes, length) : memset(at, 0, length);
}

void blob_free(struct blob *blob)
{
	free(blob->bytes);
	*blob = (struct blob){};
}

bool all_zeros(const uint8_t *bytes, size_t length)
{
	return !length || (!bytes[0] && !memcmp(bytes, bytes + 1, length - 1));
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

int list_directory(int dir, struct listing *listing)
{
	int count;

	*listing = (struct listing){};
	count = scandirat(dir, ".", &listing->entries, is_visible, alphasort);
	if (count < 0)
		return -errno;
	listing->count = count;
	return 0;
}

void listing_free(struct listing *listing)
{
	while (listing->count)
		free(listing->entries[--listing->count]);
	free(listing->entries);
	listing->entries = NULL;
}

int open_directory(int dir, const char *name)
{
	int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int open_regular(int dir, const char *name, uint64_t *size)
{
	struct stat status;
	int fd;

	/* Merely opening a device can do harm. */
	if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW))
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -EMEDIUMTYPE;
	fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	*size = status.st_size;
	return fd;
}

ssize_t read_at(int fd, void *buffer, size_t length, uint64_t position)
{
	size_t done = 0;

	while (done < length) {
		ssize_t got = pread(fd, (char *)buffer + done, length - done, position + done);

		if (got < 0)
			return -errno;
		if (!got)
			break;
		done += got;
	}
	return done;
}

int read_around_errors(int fd, uint8_t *to, size_t length, uint64_t position)
{
	int error = 0;

	if (read_at(fd, to, length, position) >= 0)
		return 0;
	/* A bad sector should cost no more than its page. */
	for (size_t done = 0; done < length; done += SECTOR_GROUP) {
		ssize_t got = read_at(fd, to + done, MIN(SECTOR_GROUP, length - done),
				      position + done);

		error = got < 0 ? (int)got : error;
	}
	return error;
}

int read_file(int dir, const char *name, size_t limit, struct blob *blob)
{
	uint64_t size = 0;
	int fd = open_regular(dir, name, &size);
	int error;

	blob->size = 0;
	if (fd < 0)
		return fd;
	size = MIN(size, limit);
	error = read_around_errors(fd, blob_add(blob, NULL, size), size, 0);
	close(fd);
	/* A file system's EBADMSG, for its own bad checksum, must not be taken for weir's. */
	return error == -EBADMSG ? -EIO : error;
}

int write_file(int dir, const char *name, const struct blob *blob)
{
	int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int error = 0;

	if (fd < 0)
		return -errno;
	for (size_t done = 0; done < blob->size && !error;) {
		ssize_t written = write(fd, blob->bytes + done, blob->size - done);

		if (written > 0)
			done += written;
		else
			error = written ? -errno : -EIO;
	}
	if (close(fd) && !error)
		error = -errno;
	return error;
}

const char *file_trouble(int error)
{
	static char text[128];

	switch (-error) {
	case ENOENT:
		return "is missing";
	case EMEDIUMTYPE:
		return "is not a regular file";
	case EBADMSG:
		return "is damaged";
	case EPROTONOSUPPORT:
		return "was written by a later version of weir";
	default:
		snprintf(text, sizeof(text), "cannot be read: %s", strerror(-error));
		return text;
	}
}
