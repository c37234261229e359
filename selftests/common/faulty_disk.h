/* SPDX-License-Identifier: GPL-2.0 */
/* A store on a scratch disk that a test may fill, stall and break. */
#ifndef COMMON_FAULTY_DISK_H
#define COMMON_FAULTY_DISK_H

#include <stddef.h>
#include <stdint.h>

#include "disk.h"
#include "topic.h"

#define DISK_STORE "/tmp/disk-store"

/* For a fixture's set-up and teardown. In between, the module has DISK_STORE attached. */
void disk_begin(const char *filesystem);
void disk_end(void);

void disk_mount(void);
void disk_unmount(void);
/* Unload the module and unmount, so that only what is on the disk comes back. */
void disk_restart(void);

/* Take all free space, and give it back. */
void disk_fill(void);
void disk_make_room(void);

/*
 * The functions from here on do not work on tmpfs. This one syncs, and returns how many bytes were
 * ever written to the disk.
 */
uint64_t disk_bytes_written(void);
/* Hold all I/O, and let it go. */
void disk_stall(void);
void disk_resume(void);
struct path disk_first_segment(const struct topic *topic);
/* Writes to these files, or the topic's first segment, fail until disk_fix(). No others do. */
void disk_break_files(struct path one, struct path other);
void disk_break_file(struct path file);
void disk_break_segment(const struct topic *topic);
/* As disk_break_*(), but reads fail too. */
void disk_lose_files(struct path one, struct path other);
void disk_lose_segment(const struct topic *topic);
/* The same for only the 4 KiB block that holds this byte of @file. */
void disk_lose_block(struct path file, uint64_t position);
/* The same for the block that holds this byte of the disk. */
void disk_lose_place(uint64_t place);
void disk_fix(void);
/* Keep what a power cut would leave now; and mount that, once the store is detached. */
void disk_save(void);
void disk_restore(void);
/* Where on the disk the topic's first segment starts. ext4 only. */
uint64_t disk_segment_place(const struct topic *topic);
/* Bytes as the disk has them, whatever is cached above it. */
void disk_read(uint64_t place, void *buffer, size_t length);

/* Run a shell command that must succeed. */
void shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif /* COMMON_FAULTY_DISK_H */
