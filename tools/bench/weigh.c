// SPDX-License-Identifier: GPL-2.0
/* weigh NODE: the records in a topic's first partition and the bytes that they take, as JSON. */
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include <linux/weir.h>
#include <linux/weir_format.h>

#define MUST(call) must(call, #call)

static int must(int result, const char *text)
{
	if (result < 0)
		error(EXIT_FAILURE, errno, "%s", text);
	return result;
}

int main(int argc, char **argv)
{
	struct weir_seek seek = { .whence = WEIR_SEEK_LATEST };
	struct weir_consumer_args arguments = { .format = WEIR_FORMAT_VERSION };
	struct weir_attach attach = { 0 };
	unsigned long long bytes = 0;
	int handle;

	if (argc != 2)
		error(2, 0, "name one node");
	handle = MUST(ioctl(MUST(open(argv[1], O_RDONLY)), WEIR_IOC_CONSUMER, &arguments));
	MUST(ioctl(handle, WEIR_IOC_ATTACH, &attach));
	MUST(ioctl(handle, WEIR_IOC_SEEK, &seek));
	/* Backwards, since a fetch tells where its segment starts. */
	for (__u64 end = seek.end; end > seek.start;) {
		struct weir_fetch fetch = { .offset = end - 1 };

		MUST(ioctl(handle, WEIR_IOC_FETCH, &fetch));
		if (!(fetch.extent.flags & WEIR_EXTENT_LEASED))
			error(EXIT_FAILURE, 0, "offset %llu is lost", fetch.offset);
		bytes += fetch.extent.length;
		end = fetch.extent.base_offset;
	}
	printf("{\"records\": %llu, \"bytes\": %llu}\n", seek.end - seek.start, bytes);
	return EXIT_SUCCESS;
}
