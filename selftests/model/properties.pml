/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the models check. Each ends in a judge, which runs once nothing else can. Until then it
 * is in an accepting state, so "pan -a" reports any run that goes on for ever.
 */

mtype = {
	lost_wake_up, /* somebody sleeps with work to do */
	two_writers, /* two are about to write the same bytes */
	published_changed, /* or a reader finds other bytes than were published there */
	reused_in_use, /* a client touches a segment that was reused or truncated */
	record_lost, /* an accepted record is not at the offset that its sender was told */
	record_doubled,
	appender_overtaken, /* a new claim gets ahead of an appender that waits */
	wrong_reference, /* a short batch follows anything but its own sender's published batches */
	stale_time, /* a record's time is more than one tick old */
	model_too_small
};

#ifdef LARGE
#define BOUND(small, large) large
#else
#define BOUND(small, large) small
#endif

/* A removal may break several properties, and the search stops at the first. */
#ifdef ONLY
#define check(property, holds) assert((holds) || property != ONLY)
#else
#define check(property, holds) assert((holds) || !property)
#endif
