/* SPDX-License-Identifier: MIT */
/* A batch's sender, and the systemd unit of its cgroup, for the library and the tools. */
#ifndef WEIR_SENDER_H
#define WEIR_SENDER_H

#include <weir.h>
#include <weir/format.h>

/* @direct: the topic is direct, so nobody vouches for its senders. */
static inline void weir_batch_sender(const uint8_t *bytes, uint32_t length, bool direct,
				     struct weir_sender *sender)
{
	const struct weir_batch_header *header = (const void *)bytes;
	struct weir_batch_parts parts;
	struct weir_batch_view batch;

	/* The sender is nobody if a direct producer has spoilt the batch since it was lent. */
	*sender = (struct weir_sender){ .uid = UINT32_MAX, .gid = UINT32_MAX };
	if (!weir_batch_parse(bytes, length, &batch) || !weir_batch_open(bytes, &batch, &parts))
		return;

	sender->pid = weir_le32(weir_once(header->pid));
	sender->uid = weir_le32(weir_once(header->uid));
	sender->gid = weir_le32(weir_once(header->gid));
	sender->attested = (batch.flags & WEIR_BATCH_ATTESTED) && !direct;
	sender->relayed = (batch.flags & WEIR_BATCH_RELAYED) && !direct;
	if (parts.origin) {
		sender->comm = parts.origin->comm;
		sender->comm_length = strnlen(parts.origin->comm, sizeof(parts.origin->comm));
		sender->cgroup = parts.cgroup;
		sender->cgroup_length = parts.cgroup_length;
		sender->boot_id = parts.origin->boot_id;
	}
}

static inline bool weir_unit_has_type(const char *name, size_t length, const char *type)
{
	return length > strlen(type) && !memcmp(name + length - strlen(type), type, strlen(type));
}

/*
 * Points into the sender's cgroup; NULL if it has no unit. As for systemd, it is the first
 * name below the slices: deeper ones are the unit's own to choose, and so prove nothing.
 */
static inline const char *weir_sender_unit(const struct weir_sender *sender, size_t *length)
{
	static const char *const types[] = { ".service", ".scope", ".socket", ".mount", ".swap" };
	const char *name = sender->cgroup;
	size_t left = name ? sender->cgroup_length : 0, size = 0;

	*length = 0;
	do {
		const char *slash;

		if (left <= size + 1 || name[size] != '/')
			return NULL;
		name += size + 1;
		left -= size + 1;
		slash = memchr(name, '/', left);
		size = slash ? (size_t)(slash - name) : left;
	} while (weir_unit_has_type(name, size, ".slice"));

	/* systemd puts this before a name that could be taken for one of the kernel's files. */
	if (size && *name == '_') {
		name++;
		size--;
	}
	for (size_t i = 0; i < sizeof(types) / sizeof(types[0]); i++)
		if (weir_unit_has_type(name, size, types[i]))
			*length = size;
	return *length ? name : NULL;
}

static inline bool weir_same_text(const char *a, size_t a_length, const char *b, size_t b_length)
{
	return a_length == b_length && (!a_length || (a && b && !memcmp(a, b, a_length)));
}

static inline bool weir_sender_equal(const struct weir_sender *a, const struct weir_sender *b)
{
	return a->pid == b->pid && a->uid == b->uid && a->gid == b->gid &&
	       a->attested == b->attested && a->relayed == b->relayed &&
	       weir_same_text(a->comm, a->comm_length, b->comm, b->comm_length) &&
	       weir_same_text(a->cgroup, a->cgroup_length, b->cgroup, b->cgroup_length);
}

#endif /* WEIR_SENDER_H */
