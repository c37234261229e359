// SPDX-License-Identifier: GPL-2.0
#include "disk.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <linux/fs.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "check.h"

#define OPEN_DIRECTORIES 8

/* nftw() passes its callback no context. */
static size_t root_length;
static const char *destination;
static uint32_t checksum;

struct path path_of(const char *format, ...)
{
	struct path path;
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	length = vsnprintf(path.text, sizeof(path.text), format, arguments);
	va_end(arguments);
	CHECK(length < sizeof(path.text));
	return path;
}

struct path topic_directory(const char *store, uint64_t id)
{
	return path_of("%s/%016llx", store, (unsigned long long)id);
}

int count_files(struct path dir, const char *pattern)
{
	glob_t found = {};
	int count;

	glob(path_of("%s/%s", dir.text, pattern).text, GLOB_NOSORT, NULL, &found);
	count = found.gl_pathc;
	globfree(&found);
	return count;
}

struct path nth_file(struct path dir, const char *pattern, int nth)
{
	glob_t found = {};
	struct path file;

	CHECK_EQ(0, glob(path_of("%s/%s", dir.text, pattern).text, 0, NULL, &found));
	nth += nth < 0 ? found.gl_pathc : 0;
	CHECK((size_t)nth < found.gl_pathc);
	file = path_of("%s", found.gl_pathv[nth]);
	globfree(&found);
	return file;
}

struct path with_suffix(struct path file, const char *suffix)
{
	return path_of("%.*s.%s", (int)(strrchr(file.text, '.') - file.text), file.text, suffix);
}

struct file_image image_load(struct path file)
{
	int fd = MUST(open(file.text, O_RDONLY | O_CLOEXEC));
	struct file_image image = { .size = MUST(lseek(fd, 0, SEEK_END)) };

	image.bytes = malloc(image.size + 1);
	CHECK_EQ(image.size, pread(fd, image.bytes, image.size, 0));
	close(fd);
	return image;
}

void image_save(struct path file, struct file_image image)
{
	int fd = MUST(open(file.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));

	CHECK_EQ(image.size, write(fd, image.bytes, image.size));
	close(fd);
	free(image.bytes);
}

void image_save_valid(struct path file, struct file_image image)
{
	struct weir_meta_header *header = (void *)image.bytes;

	header->crc = weir_to_le32(weir_meta_crc(header));
	image_save(file, image);
}

void *image_payload(struct file_image image)
{
	return image.bytes + sizeof(struct weir_meta_header);
}

void *image_section(struct file_image image)
{
	return (struct weir_section *)image_payload(image) + 1;
}

struct weir_batch_header *image_batch(struct file_image image, int nth)
{
	struct weir_batch_view batch;

	for (size_t at = 0;; at += batch.length) {
		CHECK(weir_batch_parse(image.bytes + at, image.size - at, &batch));
		if (!nth--)
			return (void *)(image.bytes + at);
	}
}

void set_attribute(struct path file, int attribute)
{
	int fd = MUST(open(file.text, O_RDONLY | O_CLOEXEC)), flags;

	MUST(ioctl(fd, FS_IOC_GETFLAGS, &flags));
	flags = (flags & ~(FS_IMMUTABLE_FL | FS_APPEND_FL)) | attribute;
	MUST(ioctl(fd, FS_IOC_SETFLAGS, &flags));
	close(fd);
}

void set_both_copies(struct path dir, const char *pattern, int attribute)
{
	for (int copy = 0; copy < 2; copy++)
		set_attribute(nth_file(dir, pattern, copy), attribute);
}

static int copy_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	struct path to = path_of("%s%s", destination, path + root_length);

	(void)place;
	if (type == FTW_D)
		return mkdir(to.text, status->st_mode);
	image_save(to, image_load(path_of("%s", path)));
	return 0;
}

void copy_tree(const char *from, const char *to)
{
	root_length = strlen(from);
	destination = to;
	MUST(nftw(from, copy_one, OPEN_DIRECTORIES, FTW_PHYS));
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

void remove_tree(const char *path)
{
	CHECK(!nftw(path, remove_one, OPEN_DIRECTORIES, FTW_PHYS | FTW_DEPTH) || errno == ENOENT);
}

static int sum_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	uint32_t crc = weir_crc32c(~0U, path, strlen(path));

	(void)type;
	(void)place;
	if (S_ISREG(status->st_mode)) {
		struct file_image image = image_load(path_of("%s", path));

		crc = weir_crc32c(crc, image.bytes, image.size);
		free(image.bytes);
	}
	checksum += crc;
	return 0;
}

uint32_t tree_checksum(const char *path)
{
	checksum = 0;
	MUST(nftw(path, sum_one, OPEN_DIRECTORIES, FTW_PHYS));
	return checksum;
}
