/* SPDX-License-Identifier: GPL-2.0 */
/* For finding and changing a store's files while it is detached. */
#ifndef COMMON_DISK_H
#define COMMON_DISK_H

#include <stdint.h>
#include <weir/meta.h>

struct path {
	char text[256];
};

struct file_image {
	uint8_t *bytes;
	size_t size;
};

__attribute__((format(printf, 1, 2))) struct path path_of(const char *format, ...);
struct path topic_directory(const char *store, uint64_t id);
/* How many files in @dir match @pattern, and the @nth of them by name; -1 is the last. */
int count_files(struct path dir, const char *pattern);
struct path nth_file(struct path dir, const char *pattern, int nth);
struct path with_suffix(struct path file, const char *suffix);

struct file_image image_load(struct path file);
/* Write @image to @file, and free it. */
void image_save(struct path file, struct file_image image);
/* The same, after giving its header the right CRC. */
void image_save_valid(struct path file, struct file_image image);
/* The payload of an .idx or a .pack, or the first section of a file that is kept twice. */
void *image_payload(struct file_image image);
void *image_section(struct file_image image);
/* The @nth batch of a .log. */
struct weir_batch_header *image_batch(struct file_image image, int nth);

/* As chattr does: FS_IMMUTABLE_FL, FS_APPEND_FL or neither. */
void set_attribute(struct path file, int attribute);
/* The same for both copies of a file that is kept twice. */
void set_both_copies(struct path dir, const char *pattern, int attribute);

void copy_tree(const char *from, const char *to);
void remove_tree(const char *path);
/* A checksum of every name and byte below @path. */
uint32_t tree_checksum(const char *path);

#endif /* COMMON_DISK_H */
