// SPDX-License-Identifier: MIT
/* Finding the details that a direct producer gives as its sender's. Nobody checks them. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "direct.h"

/* Copy up to @size bytes of what follows @prefix on the first line that has it. */
static size_t read_line(const char *path, const char *prefix, char *text, size_t size)
{
	size_t skip = strlen(prefix), capacity = 0, length = 0;
	FILE *file = fopen(path, "re");
	char *line = NULL;

	if (!file)
		return 0;
	while (getline(&line, &capacity, file) > 0) {
		if (strncmp(line, prefix, skip) == 0) {
			length = weir_min(strcspn(line + skip, "\n"), size);
			memcpy(text, line + skip, length);
			break;
		}
	}
	free(line);
	(void)fclose(file);
	return length;
}

static void read_boot_id(uint8_t *id, size_t size)
{
	char text[40] = "";
	const char *at = text;

	read_line("/proc/sys/kernel/random/boot_id", "", text, sizeof(text) - 1);
	for (size_t i = 0; i < size; i++, at += 2) {
		at += *at == '-';
		if (!isxdigit((unsigned char)at[0]) || !isxdigit((unsigned char)at[1]))
			return;
		id[i] = strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16);
	}
}

uint32_t weir_origin_read(struct weir_origin *origin)
{
	size_t length;

	memset(origin, 0, sizeof(*origin));
	read_boot_id(origin->fixed.boot_id, sizeof(origin->fixed.boot_id));
	read_line("/proc/self/comm", "", origin->fixed.comm, sizeof(origin->fixed.comm) - 1);
	length = read_line("/proc/self/cgroup", "0::", origin->cgroup, sizeof(origin->cgroup));
	origin->fixed.cgroup_length = weir_to_le32(length);
	return sizeof(origin->fixed) + weir_pad(length);
}
