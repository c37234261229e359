// SPDX-License-Identifier: MIT
/* A topic's settings: the presets, and the way to and from netlink attributes. */
#include <sys/param.h>

#include <weir/settings.h>

#include "admin.h"

#define IPC_BUDGET (64ULL << 20)
#define PARTITION_BUDGET_MIN (64ULL << 10)
#define DIRECT_SEGMENTS 8ULL
#define FRAMES_IN_SEGMENT 4
#define PAGE 4096

/* Of the first release's struct weir_settings. Programs that were built with it go on working. */
#define SETTINGS_SIZE_MIN (offsetof(struct weir_settings, followers) + sizeof(void *))
#define SETTINGS_SIZE_ANNOTATED (offsetof(struct weir_settings, annotation) + sizeof(void *))

#define FIELD(type, field, attribute, bit, member, ...)           \
	{ bit, attribute, offsetof(struct weir_settings, member), \
	  sizeof(((struct weir_settings *)0)->member) },

static const struct field {
	uint32_t bit;
	int attr;
	size_t offset;
	size_t size;
} fields[] = { WEIR_NUMBERS(FIELD) };

#define FIELDS_END (fields + sizeof(fields) / sizeof(*fields))

/* A roll is a system call, so a segment takes several frames, until that costs too much memory. */
static uint64_t ipc_budget(const struct weir_settings *settings)
{
	uint64_t partitions = settings->set & WEIR_SET_PARTITIONS ? settings->partitions : 1;
	uint64_t each = PARTITION_BUDGET_MIN;

	if (settings->set & WEIR_SET_MAX_RECORD) {
		uint64_t frame = roundup((uint64_t)settings->max_record + WEIR_BATCH_OVERHEAD,
					 PAGE);
		uint64_t segment = MIN(FRAMES_IN_SEGMENT * frame, WEIR_RECORD_MAX);

		each = MAX(each, DIRECT_SEGMENTS * segment);
	}
	return MAX(IPC_BUDGET, each * partitions);
}

int weir_settings_preset(struct weir_settings *settings, const char *preset)
{
	uint32_t flags = 0;

	if (!preset || settings->size < SETTINGS_SIZE_MIN)
		return -EINVAL;
	if (!strcmp(preset, "log")) {
		flags = WEIR_TOPIC_COMPRESS | WEIR_TOPIC_DROP | WEIR_TOPIC_LEVEL_PREFIX;
		settings->when_full = WEIR_FULL_OVERWRITE;
		settings->set |= WEIR_SET_EOF_IF_NEW;
	} else if (!strcmp(preset, "ipc")) {
		flags = WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT | WEIR_TOPIC_NO_CHECKSUM |
			WEIR_TOPIC_HOLD_READERS;
		settings->when_full = WEIR_FULL_BLOCK;
		settings->budget = ipc_budget(settings);
		settings->set |= WEIR_SET_BUDGET;
	} else if (!strcmp(preset, "queue")) {
		flags = WEIR_TOPIC_FREE_FINISHED;
		settings->when_full = WEIR_FULL_BLOCK;
	} else {
		return -EINVAL;
	}
	settings->set |= WEIR_SET_WHEN_FULL;
	settings->flags = (settings->flags & ~WEIR_TOPIC_MEMORY) | flags;
	settings->clear_flags &= ~flags;
	return 0;
}

/* By hand, since some versions of libnl drop an empty nest, which is what clears a list. */
static struct nlattr *start_nest(struct request *request, int type)
{
	struct nlattr *nest = request->error ? NULL : nlmsg_tail(nlmsg_hdr(request->message));

	weir_request_put(request, type | NLA_F_NESTED, "", 0);
	return nest;
}

static void end_nest(struct request *request, struct nlattr *nest)
{
	if (nest && !request->error)
		nest->nla_len = (char *)nlmsg_tail(nlmsg_hdr(request->message)) - (char *)nest;
}

static int put_holds(struct weir_admin *admin, struct request *request, int type,
		     const struct weir_hold *holds, uint32_t count)
{
	if (count > WEIR_HOLDS_MAX)
		return weir_admin_fail(admin, -EINVAL, "a topic can declare 16 groups at most");
	if (count && !holds)
		return weir_admin_fail(admin, -EINVAL, "the settings count groups but give none");
	if (!count)
		start_nest(request, type);
	for (uint32_t i = 0; i < count; i++) {
		struct nlattr *nest = start_nest(request, type);

		put_string(request, WEIR_A_HOLD_GROUP, holds[i].group);
		if (holds[i].uid != WEIR_TOPIC_OWNER)
			put_u32(request, WEIR_A_HOLD_UID, holds[i].uid);
		end_nest(request, nest);
	}
	return 0;
}

static int put_grants(struct weir_admin *admin, struct request *request,
		      const struct weir_settings *settings)
{
	if (settings->grant_count > WEIR_GRANTS_MAX)
		return weir_admin_fail(admin, -EINVAL, "a topic can have 16 grants at most");
	if (settings->grant_count && !settings->grants)
		return weir_admin_fail(admin, -EINVAL, "the settings count grants but give none");
	if (!settings->grant_count)
		start_nest(request, WEIR_A_TOPIC_GRANT);
	for (uint32_t i = 0; i < settings->grant_count; i++) {
		struct nlattr *nest = start_nest(request, WEIR_A_TOPIC_GRANT);
		const struct weir_grant *grant = &settings->grants[i];

		put_u32(request, grant->is_group ? WEIR_A_GRANT_GID : WEIR_A_GRANT_UID, grant->id);
		put_u32(request, WEIR_A_GRANT_ACCESS, grant->access);
		end_nest(request, nest);
	}
	return 0;
}

int weir_request_put_settings(struct weir_admin *admin, struct request *request,
			      const struct weir_settings *settings, bool creating)
{
	const char *bytes = (const char *)settings;
	uint32_t unknown, flags;

	if (settings->size < SETTINGS_SIZE_MIN)
		return weir_admin_fail(admin, -EINVAL, "the settings lack their size");
	for (size_t i = sizeof(*settings); i < settings->size; i++)
		if (bytes[i])
			return weir_admin_fail(admin, -E2BIG,
					       "the settings need a newer libweir-admin");

	unknown = settings->set & ~(WEIR_SET_HOLDS | WEIR_SET_GRANTS | WEIR_SET_FOLLOWERS |
				    WEIR_SET_DISCARD | WEIR_SET_EOF_IF_NEW);
	for (const struct field *field = fields; field < FIELDS_END; field++) {
		if (field->offset + field->size > settings->size)
			continue;
		if (settings->set & field->bit)
			weir_request_put(request, field->attr, bytes + field->offset, field->size);
		unknown &= ~field->bit;
	}
	if ((unknown & WEIR_SET_ANNOTATION) && settings->size >= SETTINGS_SIZE_ANNOTATED) {
		const char *text = settings->annotation ?: "";

		if (strlen(text) >= WEIR_ANNOTATION_SIZE)
			return weir_admin_fail(admin, -EINVAL,
					       "an annotation is at most 2047 bytes");
		put_string(request, WEIR_A_TOPIC_ANNOTATION, text);
		unknown &= ~WEIR_SET_ANNOTATION;
	}
	if (unknown)
		return weir_admin_fail(admin, -EINVAL, "the settings have an unknown WEIR_SET bit");

	if (settings->set & WEIR_SET_DISCARD)
		weir_request_put(request, WEIR_A_TOPIC_DISCARD, "", 0);
	flags = settings->flags;
	if (creating && (settings->set & WEIR_SET_EOF_IF_NEW))
		flags |= WEIR_TOPIC_EOF;
	if (flags | settings->clear_flags) {
		put_u32(request, WEIR_A_TOPIC_FLAGS, flags & ~settings->clear_flags);
		put_u32(request, WEIR_A_TOPIC_FLAGS_MASK, flags | settings->clear_flags);
	}
	if ((settings->set & WEIR_SET_GRANTS) && put_grants(admin, request, settings))
		return -EINVAL;
	if ((settings->set & WEIR_SET_HOLDS) &&
	    put_holds(admin, request, WEIR_A_TOPIC_HOLD, settings->holds, settings->hold_count))
		return -EINVAL;
	if (!(settings->set & WEIR_SET_FOLLOWERS))
		return 0;
	return put_holds(admin, request, WEIR_A_TOPIC_FOLLOWER, settings->followers,
			 settings->follower_count);
}

void weir_settings_from_attrs(struct weir_settings *settings, struct nlattr **attrs)
{
	*settings = WEIR_INIT(weir_settings, .flags = get_u32(attrs[WEIR_A_TOPIC_FLAGS]));
	/* Its bit is left clear, so a copy that outlives the reply is still safe to send back. */
	settings->annotation = get_string(attrs[WEIR_A_TOPIC_ANNOTATION]) ?: "";
	for (const struct field *field = fields; field < FIELDS_END; field++) {
		const struct nlattr *attr = attrs[field->attr];

		if (!attr || (size_t)nla_len(attr) != field->size)
			continue;
		memcpy((char *)settings + field->offset, nla_data(attr), field->size);
		settings->set |= field->bit;
	}
}

static uint32_t read_holds(struct weir_hold *holds, uint32_t room, int type, struct nlmsghdr *reply)
{
	struct nlattr *nest, *attrs[WEIR_A_HOLD_MAX + 1];
	uint32_t count = 0;
	int left;

	nlmsg_for_each_attr(nest, reply, GENL_HDRLEN, left) {
		if (nla_type(nest) != type || count == room ||
		    nla_parse_nested(attrs, WEIR_A_HOLD_MAX, nest, NULL) ||
		    !get_string(attrs[WEIR_A_HOLD_GROUP]))
			continue;
		holds[count++] = (struct weir_hold){
			.group = get_string(attrs[WEIR_A_HOLD_GROUP]),
			.uid = get_u32(attrs[WEIR_A_HOLD_UID]),
		};
	}
	return count;
}

void weir_settings_read_holds(struct weir_settings *settings, struct weir_hold *holds,
			      struct nlmsghdr *reply)
{
	uint32_t count = read_holds(holds, WEIR_HOLDS_MAX, WEIR_A_TOPIC_HOLD, reply);

	settings->set |= WEIR_SET_HOLDS | WEIR_SET_FOLLOWERS;
	settings->holds = holds;
	settings->hold_count = count;
	settings->followers = holds + count;
	settings->follower_count = read_holds(holds + count, WEIR_HOLDS_MAX - count,
					      WEIR_A_TOPIC_FOLLOWER, reply);
}

void weir_settings_read_grants(struct weir_settings *settings, struct weir_grant *grants,
			       struct nlmsghdr *reply)
{
	struct nlattr *nest, *attrs[WEIR_A_GRANT_MAX + 1];
	int left;

	settings->set |= WEIR_SET_GRANTS;
	settings->grants = grants;
	nlmsg_for_each_attr(nest, reply, GENL_HDRLEN, left) {
		if (nla_type(nest) != WEIR_A_TOPIC_GRANT ||
		    settings->grant_count == WEIR_GRANTS_MAX ||
		    nla_parse_nested(attrs, WEIR_A_GRANT_MAX, nest, NULL))
			continue;
		grants[settings->grant_count++] = (struct weir_grant){
			.id = get_u32(attrs[WEIR_A_GRANT_UID]) | get_u32(attrs[WEIR_A_GRANT_GID]),
			.is_group = !!attrs[WEIR_A_GRANT_GID],
			.access = get_u32(attrs[WEIR_A_GRANT_ACCESS]),
		};
	}
}
