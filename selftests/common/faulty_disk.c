// SPDX-License-Identifier: GPL-2.0
#include "faulty_disk.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "check.h"
#include "process.h"
#include "scratch.h"
#include "system.h"

#define IMAGE "/tmp/disk-image"
/* A link to the loop device, under the device that is mounted. */
#define LOOP "/tmp/disk-loop"
#define SAVED "/tmp/disk-saved"
#define DEVICE "weir-disk"
#define NODE "/dev/" DEVICE
#define FILLER DISK_STORE "/filler"
#define WRITEBACK "/proc/sys/vm/dirty_writeback_centisecs"
/* The least that XFS takes. */
#define SECTORS (320 * MIB / 512)
/* The most device-mapper targets: two failing files, and the three ranges around them. */
#define TARGETS 5

struct table {
	uint32_t count;
	struct target {
		struct dm_target_spec spec;
		char parameters[88];
	} targets[TARGETS];
};

static const char *mounted;

void shell(const char *format, ...)
{
	char command[1024], *words[] = { "sh", "-ec", command, NULL };
	va_list args;
	int status;
	pid_t pid;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	CHECK_EQ(0, posix_spawnp(&pid, "sh", NULL, NULL, words, environ));
	MUST(waitpid(pid, &status, 0));
	if (status)
		FAIL("this failed: %s", command);
}

/* Returns the device's number. */
static dev_t mapper_command(unsigned long command, uint32_t flags, const struct table *table)
{
	struct {
		struct dm_ioctl header;
		struct target targets[TARGETS];
	} message = { .header = { .version = { DM_VERSION_MAJOR },
				  .data_size = sizeof(message),
				  .data_start = sizeof(message.header),
				  .target_count = table->count,
				  .flags = flags,
				  .name = DEVICE } };
	int fd = MUST(open("/dev/mapper/control", O_RDWR | O_CLOEXEC));

	memcpy(message.targets, table->targets, sizeof(message.targets));
	MUST(ioctl(fd, command, &message));
	close(fd);
	return message.header.dev;
}

/* The sectors from @first to before @end, in their own place on the loop device. */
static void add_target(struct table *table, unsigned long first, unsigned long end,
		       const char *faults)
{
	struct target *target = &table->targets[table->count++];

	target->spec.sector_start = first;
	target->spec.length = end - first;
	target->spec.next = sizeof(*target);
	stpcpy(target->spec.target_type, *faults ? "flakey" : "linear");
	snprintf(target->parameters, sizeof(target->parameters), LOOP " %lu%s", first, faults);
}

static void switch_table(const struct table *table)
{
	mapper_command(DM_TABLE_LOAD, 0, table);
	disk_resume();
}

static const char *mkfs_options(const char *filesystem)
{
	if (!strcmp(filesystem, "ext4"))
		return "-b 4096 -N 2048 -J size=4 -E lazy_journal_init=1";
	return strcmp(filesystem, "xfs") ? "" : "-K";
}

void disk_mount(void)
{
	/*
	 * Turn off ext4's timed journal commits, which would wait on a stalled disk and hold up
	 * appends. Turn off barriers too: dm-flakey fails them all, and that would abort the
	 * journal.
	 */
	const char *options = strcmp(mounted, "ext4") ? "" : "commit=600,nobarrier,noinit_itable";

	if (!strcmp(mounted, "tmpfs"))
		options = "size=8m";
	MUST(mount(NODE, DISK_STORE, mounted, 0, options));
}

void disk_unmount(void)
{
	WAIT_UNTIL(!umount(DISK_STORE));
}

/* Only mkfs is a program here, since each one is slow to start under emulation. */
static void make_device(const char *filesystem)
{
	struct loop_config config = { .info.lo_flags = LO_FLAGS_AUTOCLEAR };
	int control = MUST(open("/dev/loop-control", O_RDWR | O_CLOEXEC)), loop;
	char path[32];
	dev_t device;

	config.fd = MUST(open(IMAGE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
	MUST(ftruncate(config.fd, SECTORS * 512));
	shell("exec mkfs.%s -q %s " IMAGE " %s >/dev/null", filesystem, mkfs_options(filesystem),
	      strcmp(filesystem, "ext4") ? "" : "96M");
	snprintf(path, sizeof(path), "/dev/loop%ld", MUST(ioctl(control, LOOP_CTL_GET_FREE)));
	MUST(symlink(path, LOOP));
	loop = MUST(open(LOOP, O_RDWR | O_CLOEXEC));
	MUST(ioctl(loop, LOOP_CONFIGURE, &config));
	device = mapper_command(DM_DEV_CREATE, 0, &(struct table){});
	MUST(mknod(NODE, S_IFBLK | 0600, device));
	disk_fix();
	close(loop);
	close(config.fd);
	close(control);
}

void disk_begin(const char *filesystem)
{
	scratch_begin();
	mounted = filesystem;
	/* Turn off timed write-back, so that only weir's own flushes reach the disk. */
	file_set(WRITEBACK, "0");
	MUST(mkdir(DISK_STORE, 0700));
	if (strcmp(filesystem, "tmpfs"))
		make_device(filesystem);
	disk_mount();
	MUST(weir_admin_detach(admin()));
	MUST(weir_admin_attach(admin(), DISK_STORE));
}

void disk_end(void)
{
	bool has_device = !access(NODE, F_OK);

	if (has_device)
		disk_resume();
	admin_forget();
	if (!access("/sys/module/weir", F_OK)) {
		weir_admin_detach(admin());
		MUST(weir_admin_attach(admin(), STORE));
	}
	scratch_end();
	WAIT_UNTIL(ERRNO(umount(DISK_STORE)) != EBUSY);
	MUST(rmdir(DISK_STORE));
	if (has_device)
		mapper_command(DM_DEV_REMOVE, 0, &(struct table){});
	unlink(NODE);
	unlink(LOOP);
	unlink(IMAGE);
	unlink(SAVED);
	file_set(WRITEBACK, "500");
}

void disk_restart(void)
{
	module_unload();
	if (strcmp(mounted, "tmpfs")) {
		disk_unmount();
		disk_mount();
	}
	CHECK_EQ(0, module_load("dir=" DISK_STORE));
}

void disk_fill(void)
{
	int fd = MUST(open(FILLER, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	off_t size = MUST(lseek(fd, 0, SEEK_END));

	MUST(syncfs(fd));
	for (off_t step = 64 * MIB; step >= 4096; step /= 4) {
		while (!fallocate(fd, 0, size, step))
			size += step;
		CHECK_EQ(ENOSPC, errno);
	}
	close(fd);
}

static void sync_store(void)
{
	int fd = MUST(open(DISK_STORE, O_RDONLY | O_CLOEXEC));

	MUST(syncfs(fd));
	close(fd);
}

void disk_make_room(void)
{
	MUST(unlink(FILLER));
	sync_store();
}

uint64_t disk_bytes_written(void)
{
	unsigned long long number = 0;
	struct stat loop;
	char path[64], *text;

	sync_store();
	MUST(stat(LOOP, &loop));
	snprintf(path, sizeof(path), "/sys/block/loop%u/stat", minor(loop.st_rdev));
	text = (char *)file_text(path);
	for (int field = 0; field < 7; field++)
		number = strtoull(text, &text, 10);
	return number * 512;
}

void disk_stall(void)
{
	mapper_command(DM_DEV_SUSPEND, DM_SKIP_LOCKFS_FLAG | DM_SUSPEND_FLAG, &(struct table){});
}

void disk_resume(void)
{
	mapper_command(DM_DEV_SUSPEND, DM_SKIP_LOCKFS_FLAG, &(struct table){});
}

struct path disk_first_segment(const struct topic *topic)
{
	return nth_file(topic_directory(DISK_STORE, topic_status(topic).id), "0-*.log", 0);
}

static struct fiemap_extent extent_at(struct path file, uint64_t position)
{
	struct fiemap *map = calloc(1, sizeof(*map) + sizeof(*map->fm_extents));
	int fd = MUST(open(file.text, O_RDONLY | O_CLOEXEC));
	struct fiemap_extent extent;

	CHECK(map);
	map->fm_start = position;
	map->fm_length = FIEMAP_MAX_OFFSET;
	map->fm_extent_count = 1;
	MUST(ioctl(fd, FS_IOC_FIEMAP, map));
	CHECK_EQ(1, map->fm_mapped_extents);
	extent = map->fm_extents[0];
	close(fd);
	free(map);
	return extent;
}

uint64_t disk_segment_place(const struct topic *topic)
{
	return extent_at(disk_first_segment(topic), 0).fe_physical;
}

/* Make I/O to both files fail as @faults tells dm-flakey. They may be the same file. */
static void fail_files(struct path one, struct path other, const char *faults)
{
	const struct fiemap_extent extents[] = { extent_at(one, 0), extent_at(other, 0) };
	bool swapped = extents[1].fe_physical < extents[0].fe_physical;
	struct table table = {};
	unsigned long done = 0;

	for (int i = 0; i < 2; i++) {
		unsigned long first = extents[i ^ swapped].fe_physical / 512;

		if (first < done)
			continue;
		if (first > done)
			add_target(&table, done, first, "");
		done = first + extents[i ^ swapped].fe_length / 512;
		add_target(&table, first, done, faults);
	}
	add_target(&table, done, SECTORS, "");
	switch_table(&table);
}

void disk_break_files(struct path one, struct path other)
{
	fail_files(one, other, " 0 1 1 error_writes");
}

void disk_break_file(struct path file)
{
	disk_break_files(file, file);
}

void disk_break_segment(const struct topic *topic)
{
	disk_break_file(disk_first_segment(topic));
}

void disk_lose_files(struct path one, struct path other)
{
	fail_files(one, other, " 0 1");
}

void disk_lose_segment(const struct topic *topic)
{
	disk_lose_files(disk_first_segment(topic), disk_first_segment(topic));
}

void disk_lose_place(uint64_t place)
{
	unsigned long first = place / 4096 * 8;
	struct table table = {};

	add_target(&table, 0, first, "");
	add_target(&table, first, first + 8, " 0 1");
	add_target(&table, first + 8, SECTORS, "");
	switch_table(&table);
}

void disk_lose_block(struct path file, uint64_t position)
{
	struct fiemap_extent extent = extent_at(file, position);

	disk_lose_place(extent.fe_physical + position - extent.fe_logical);
}

void disk_fix(void)
{
	struct table table = {};

	add_target(&table, 0, SECTORS, "");
	switch_table(&table);
}

void disk_read(uint64_t place, void *buffer, size_t length)
{
	int fd = MUST(open(IMAGE, O_RDONLY | O_CLOEXEC));

	CHECK_EQ(length, pread(fd, buffer, length, place));
	close(fd);
}

static void copy_image(const char *from, const char *to)
{
	int in = MUST(open(from, O_RDONLY | O_CLOEXEC));
	int out = MUST(open(to, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	off_t at = 0;

	MUST(fallocate(out, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SECTORS * 512));
	while ((at = lseek(in, at, SEEK_DATA)) >= 0) {
		off_t end = MUST(lseek(in, at, SEEK_HOLE));

		MUST(lseek(out, at, SEEK_SET));
		while (at < end)
			MUST(sendfile(out, in, &at, end - at));
	}
	close(out);
	close(in);
}

void disk_save(void)
{
	disk_stall();
	copy_image(IMAGE, SAVED);
	disk_resume();
}

void disk_restore(void)
{
	disk_unmount();
	copy_image(SAVED, IMAGE);
	disk_mount();
}
