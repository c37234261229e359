// SPDX-License-Identifier: GPL-2.0
/* Checking the blocks of job states that a queue group's file names. */
#include <weir/jobs.h>

#include "job_states.h"

/* @jobs is what follows @block in the group's file, and @fd the file of job states or negative. */
static bool is_whole(const struct weir_disk_block *block, struct weir_span jobs, int fd)
{
	static uint8_t stored[WEIR_BLOCK_LENGTH_MAX] __attribute__((aligned(8)));
	uint32_t place = weir_le32(block->place), length = weir_le32(block->length);

	if (!weir_block_valid(block))
		return false;
	if (!place)
		return weir_jobs_valid(block, jobs);
	return read_at(fd, stored, length, (uint64_t)(place - 1) * WEIR_BLOCK_ALIGN) ==
		       (ssize_t)length &&
	       weir_jobs_valid(block, (struct weir_span){ stored, length });
}

void check_job_states(struct findings *findings, struct finding what, int dir,
		      const struct blob *file)
{
	const struct weir_disk_block *block;
	char name[WEIR_FILE_NAME_SIZE];
	struct weir_span payload, jobs;
	uint64_t size;
	int fd;

	if (weir_meta_parse(file->bytes, file->size, WEIR_META_GROUP, &payload))
		return;
	snprintf(name, sizeof(name), WEIR_JOB_FILE_PREFIX "%.16s",
		 what.file + strlen(WEIR_GROUP_PREFIX));
	fd = open_regular(dir, name, &size);
	while ((block = weir_block_parse(&payload, &jobs)))
		if (!is_whole(block, jobs, fd))
			found(findings, what,
			      "names the states of %u jobs of partition %u, from offset %" PRIu64
			      " on, that cannot be read",
			      weir_le16(block->count), weir_le32(block->partition),
			      (uint64_t)weir_le64(block->first));
	if (fd >= 0)
		close(fd);
}
