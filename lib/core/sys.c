// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sys.h"

int weir_sys_ioctl(int fd, unsigned long command, void *argument)
{
	int result = ioctl(fd, command, argument);

	return result < 0 ? -errno : result;
}

int weir_sys_map(int fd, uint64_t region, size_t size, bool writable, void **at)
{
	int protection = PROT_READ | (writable ? PROT_WRITE : 0);
	void *mapping = mmap64(NULL, size, protection, MAP_SHARED, fd, (off64_t)region);

	if (mapping == MAP_FAILED)
		return -errno;
	*at = mapping;
	return 0;
}

void weir_sys_unmap(void *at, size_t size)
{
	if (at)
		munmap(at, size);
}

int weir_sys_wait(int fd, uint64_t deadline)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };
	struct timespec left = { 0 };
	int ready;

	if (deadline && deadline != WEIR_FOREVER)
		left = weir_timespec(deadline - weir_min(deadline, weir_now(CLOCK_MONOTONIC)));
	ready = ppoll(&watch, 1, deadline == WEIR_FOREVER ? NULL : &left, NULL);
	if (ready < 0)
		return -errno;
	if (!ready)
		return deadline ? -ETIMEDOUT : -EAGAIN;
	return watch.revents & POLLNVAL ? -EBADF : 0;
}

bool weir_sys_is_read_write(int fd)
{
	return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

void weir_sys_close(int fd)
{
	close(fd);
}
