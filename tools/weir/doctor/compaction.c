// SPDX-License-Identifier: GPL-2.0
/* Compacted partitions that are full, or that compaction cannot finish. */
#include "../../common/report.h"
#include "doctor.h"

void examine_compaction(struct doctor *doctor, const char *topic, const char *where,
			const struct weir_partition_status *partition)
{
	switch (partition->compaction_error) {
	case 0:
		break;
	case ENOBUFS:
		diagnose(doctor, LEVEL_WARNING, "keys-full",
			 format_text("%s is full of live keys, and refuses values", where),
			 format_text("delete some with 'weir produce %s --delete', or %s", topic,
				     "give it a larger --size"));
		break;
	case EBUSY:
		diagnose(doctor, LEVEL_NOTE, "compaction",
			 format_text(
				 "%s is compacted only as far as those who hold it have read, %s",
				 where, "and --compact-after allows"),
			 format_text("'weir groups' shows who is behind"));
		break;
	case EBADMSG:
		diagnose(doctor, LEVEL_ERROR, "compaction",
			 format_text("%s has a damaged segment, which cannot be compacted", where),
			 format_text("run 'weir stop', then 'weir verify' and 'weir salvage' %s",
				     "on the store"));
		break;
	default:
		diagnose(
			doctor, LEVEL_ERROR, "compaction",
			format_text("%s cannot be compacted: %s", where,
				    strerror((int)partition->compaction_error)),
			format_text(
				"see 'sudo dmesg'; after a failed flush, fix the disk and run " RESTART));
	}
}
