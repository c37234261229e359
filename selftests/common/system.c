// SPDX-License-Identifier: GPL-2.0
#include "system.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"
#include "disk.h"
#include "topic.h"

void require_guest(void)
{
	if (access("/run/vm/session", F_OK))
		FAIL("the suites only run in a guest: make test");
}

void module_unload(void)
{
	require_guest();
	admin_forget();
	WAIT_UNTIL(syscall(SYS_delete_module, "weir", O_NONBLOCK) == 0);
}

int module_load(const char *parameters)
{
	const char *path = getenv("WEIR_KO");
	int fd, error;

	require_guest();
	if (!path)
		FAIL("WEIR_KO does not name the module");
	fd = MUST(open(path, O_RDONLY | O_CLOEXEC));
	error = ERRNO(syscall(SYS_finit_module, fd, parameters, 0));
	close(fd);
	return error;
}

void module_reload(void)
{
	module_unload();
	CHECK_EQ(0, module_load(""));
}

unsigned long module_set(const char *parameter, unsigned long value)
{
	char path[128], text[32];
	unsigned long old;

	require_guest();
	snprintf(path, sizeof(path), "/sys/module/weir/parameters/%s", parameter);
	snprintf(text, sizeof(text), "%lu", value);
	old = strtoul(file_text(path), NULL, 10);
	file_set(path, text);
	return old;
}

static int store_ioctl(unsigned long command)
{
	int fd, error;

	require_guest();
	fd = MUST(open(STORE, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	error = ERRNO(ioctl(fd, command, 0));
	close(fd);
	return error;
}

void store_freeze(void)
{
	CHECK_EQ(0, store_ioctl(FIFREEZE));
}

void store_thaw(void)
{
	int error = store_ioctl(FITHAW);

	CHECK(!error || error == EINVAL);
}

const char *file_text(const char *path)
{
	static char text[8192];
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	long length;

	if (fd < 0)
		FAIL("cannot open %s: %m", path);
	length = MUST(read(fd, text, sizeof(text) - 1));
	close(fd);
	text[length - (length && text[length - 1] == '\n')] = '\0';
	return text;
}

void file_set(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	if (fd < 0 || write(fd, text, strlen(text)) != (long)strlen(text))
		FAIL("cannot write '%s' to %s: %m", text, path);
	close(fd);
}

/*
 * This rewrites code in the running kernel. QEMU 7.2 may keep a translation that another CPU made
 * meanwhile, and the guest then dies of "Oops: int3". So an emulated guest's other CPU goes offline.
 */
void trace_events(const char *events, bool on)
{
	static const char other_cpu[] = "/sys/devices/system/cpu/cpu1/online";
	bool is_emulated = !strcmp(getenv("WEIR_ACCEL") ?: "", "tcg");

	require_guest();
	if (is_emulated)
		file_set(other_cpu, "0");
	file_set(path_of(TRACING "/events/%s/enable", events).text, on ? "1" : "0");
	if (is_emulated)
		file_set(other_cpu, "1");
}
