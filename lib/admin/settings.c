// SPDX-License-Identifier: MIT
/* A topic's settings: the presets, and the way to and from netlink attributes. */
#include "admin.h"

#define FIELD(bit, attr, member)                                    \
	{                                                           \
		bit, attr, offsetof(struct weir_settings, member),  \
			sizeof(((struct weir_settings *)0)->member) \
	}

static const struct field {
	uint32_t bit;
	int attr;
	size_t offset;
	size_t size;
} fields[] = {
	FIELD(WEIR_SET_PARTITIONS, WEIR_A_TOPIC_PARTITIONS, partitions),
	FIELD(WEIR_SET_BUDGET, WEIR_A_TOPIC_SIZE, budget),
	FIELD(WEIR_SET_RETAIN, WEIR_A_TOPIC_RETAIN_MS, retain_ms),
	FIELD(WEIR_SET_WHEN_FULL, WEIR_A_TOPIC_WHEN_FULL, when_full),
	FIELD(WEIR_SET_MAX_RECORD, WEIR_A_TOPIC_MAX_RECORD, max_record),
	FIELD(WEIR_SET_FLUSH, WEIR_A_TOPIC_FLUSH_MS, flush_ms),
	FIELD(WEIR_SET_STALL, WEIR_A_TOPIC_STALL_MS, stall_ms),
	FIELD(WEIR_SET_UID, WEIR_A_TOPIC_UID, uid),
	FIELD(WEIR_SET_GID, WEIR_A_TOPIC_GID, gid),
	FIELD(WEIR_SET_MODE, WEIR_A_TOPIC_MODE, mode),
	{ 0 },
};

int weir_settings_preset(struct weir_settings *settings, const char *preset)
{
	uint32_t flags = 0;

	if (!preset || settings->size < sizeof(*settings))
		return -EINVAL;
	if (!strcmp(preset, "log")) {
		flags = WEIR_TOPIC_COMPRESS | WEIR_TOPIC_DROP;
		settings->when_full = WEIR_FULL_OVERWRITE;
	} else if (!strcmp(preset, "ipc")) {
		flags = WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT | WEIR_TOPIC_NO_CHECKSUM |
			WEIR_TOPIC_HOLD_READERS;
		settings->when_full = WEIR_FULL_BLOCK;
		settings->budget = 64 << 20;
		settings->set |= WEIR_SET_BUDGET;
	} else if (!strcmp(preset, "queue")) {
		settings->when_full = WEIR_FULL_BLOCK;
	} else {
		return -EINVAL;
	}
	settings->set |= WEIR_SET_WHEN_FULL;
	settings->flags = (settings->flags & ~WEIR_TOPIC_MEMORY) | flags;
	settings->clear_flags &= ~flags;
	return 0;
}

int weir_request_put_settings(struct weir_admin *admin, struct request *request,
			      const struct weir_settings *settings)
{
	const char *bytes = (const char *)settings;
	uint32_t unknown;

	if (settings->size < sizeof(*settings))
		return weir_admin_fail(admin, -EINVAL, "the settings lack their size");
	for (size_t i = sizeof(*settings); i < settings->size; i++)
		if (bytes[i])
			return weir_admin_fail(admin, -E2BIG,
					       "the settings need a newer libweir-admin");

	unknown = settings->set;
	for (const struct field *field = fields; field->bit; field++) {
		if (settings->set & field->bit)
			weir_request_put(request, field->attr, bytes + field->offset, field->size);
		unknown &= ~field->bit;
	}
	if (unknown)
		return weir_admin_fail(admin, -EINVAL, "the settings have an unknown WEIR_SET bit");

	if (settings->flags | settings->clear_flags) {
		put_u32(request, WEIR_A_TOPIC_FLAGS, settings->flags & ~settings->clear_flags);
		put_u32(request, WEIR_A_TOPIC_FLAGS_MASK, settings->flags | settings->clear_flags);
	}
	return 0;
}

void weir_settings_from_attrs(struct weir_settings *settings, struct nlattr **attrs)
{
	*settings = WEIR_INIT(weir_settings, .flags = get_u32(attrs[WEIR_A_TOPIC_FLAGS]));
	for (const struct field *field = fields; field->bit; field++) {
		const struct nlattr *attr = attrs[field->attr];

		if (!attr || (size_t)nla_len(attr) != field->size)
			continue;
		memcpy((char *)settings + field->offset, nla_data(attr), field->size);
		settings->set |= field->bit;
	}
}
