// SPDX-License-Identifier: GPL-2.0
/* Moves that producers and consumers share. */
#include "actor.h"

static enum role some_handle(struct actor *actor)
{
	return rarely(actor, 2) ? PRODUCER : CONSUMER;
}

void move_info(struct actor *actor)
{
	struct weir_topic_info args = { .topic = rarely(actor, 4) };

	call(actor, below(actor, ROLES), OP_INFO, &args);
}

void move_join(struct actor *actor)
{
	struct weir_join args = { .fd = kits[below(actor, KITS)].fds[NODE] };

	call(actor, some_handle(actor), OP_JOIN, &args);
}

bool attach_cursor(struct actor *actor, enum role role)
{
	struct weir_attach args = { .topic = rarely(actor, 6), .partition = some_partition(actor) };

	if (call(actor, role, OP_ATTACH, &args))
		return false;
	actor->kit->cursors[role] = args.cursor + 1;
	return true;
}

void move_detach(struct actor *actor)
{
	enum role role = some_handle(actor);
	struct weir_attach args = { .cursor = some_cursor(actor, role) };

	/* The next cursor gets the number that this one leaves. */
	if (!call(actor, role, OP_DETACH, &args))
		actor->kit->cursors[role] = args.cursor;
}
