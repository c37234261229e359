// SPDX-License-Identifier: MIT
/* Anonymous topics. */
#include "node.h"
#include "sys.h"

int weir_pair(int fds[2], const struct weir_pair_options *options)
{
	struct weir_anonymous topic = {
		.flags = WEIR_TOPIC_MEMORY | WEIR_TOPIC_NO_CHECKSUM | WEIR_TOPIC_HOLD_READERS,
		.when_full = WEIR_FULL_BLOCK,
		.fds = (uintptr_t)fds,
	};
	int error = options ? weir_check_size(options, sizeof(*options)) : 0;
	struct weir_pair_options chosen;
	int control;

	if (error)
		return error;
	chosen = options ? *options : WEIR_INIT(weir_pair_options);
	if (!fds || (chosen.flags & ~WEIR_PAIR_UNTRUSTED))
		return -EINVAL;
	if (!(chosen.flags & WEIR_PAIR_UNTRUSTED))
		topic.flags |= WEIR_TOPIC_DIRECT;
	topic.partitions = chosen.partitions;
	topic.max_record = chosen.max_record;
	topic.size = chosen.budget;
	control = weir_node_open_control();
	if (control < 0)
		return control;
	return weir_node_close(control, weir_sys_ioctl(control, WEIR_IOC_ANONYMOUS, &topic));
}
