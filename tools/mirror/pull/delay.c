// SPDX-License-Identifier: GPL-2.0
/*
 * Delayed jobs that a local topic's age limit would remove before they are due. The kernel refuses
 * the whole transaction for one, and does not say which, so pull looks first.
 */
#include <sys/param.h>
#include <weir-admin.h>
#include <weir/delay.h>

#include "../../common/system.h"
#include "pull.h"

/* As in the kernel, the last of its delay headers counts. 0 if it has none. */
static uint64_t due_in_ms(const struct weir_message *message)
{
	struct weir_delay delay = { 0 };

	for (size_t i = 0; i < message->header_count; i++) {
		const struct weir_header *header = &message->headers[i];
		const struct weir_header_view view = { .value = header->value,
						       .name_length = header->name_length,
						       .value_length = header->value_length };

		if (weir_names_delay(header->name, header->name_length))
			weir_delay_parse(&view, &delay);
	}
	if (delay.is_time)
		delay.ms -= MIN(delay.ms, (uint64_t)(wall_time() / NS_PER_MS));
	return delay.ms;
}

static int take_age_limit(const struct weir_topic_status *status, void *context)
{
	uint64_t *limit_ms = context;

	*limit_ms = status->settings->retain_ms ?: UINT64_MAX;
	return 0;
}

bool outlasts_age_limit(const struct weir_message *message, const char *topic, uint64_t *limit_ms)
{
	uint64_t wait_ms = due_in_ms(message);
	struct weir_admin *admin;

	if (!wait_ms || wait_ms < *limit_ms)
		return false;
	/* The limit may have been raised. Where it cannot be read, the commit has the last word. */
	*limit_ms = UINT64_MAX;
	if (!weir_admin_open(&admin)) {
		weir_admin_settings(admin, topic, take_age_limit, limit_ms);
		weir_admin_close(admin);
	}
	return wait_ms >= *limit_ms;
}
