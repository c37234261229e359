// SPDX-License-Identifier: GPL-2.0
/* Making the store's directory, attaching a new store for the first topic, and waiting for one. */
#include <sys/stat.h>

#include "../../common/signals.h"
#include "store.h"

#define STORE_MODE 0700
#define LOOK_MS 200

/* Later on, a module that is being replaced cannot be told from one that is out of reach. */
static bool store_is_visible;

bool is_missing(const char *path)
{
	return access(path, F_OK) && errno == ENOENT;
}

int make_store_directory(const char *path)
{
	if (mkdir(path, STORE_MODE) && errno != EEXIST)
		return fail("cannot make the store's directory %s: %s", path, strerror(errno));
	note("made a new store in %s", path);
	return EXIT_SUCCESS;
}

/*
 * Only a missing directory is made and attached. One that exists may have been stopped on purpose,
 * or be waiting for its mount.
 */
int attach_first_store(struct weir_admin *admin)
{
	const struct weir_store_status *store;
	int error;

	/* A user with no store has no quota either. */
	if (geteuid())
		return -ENOMEDIUM;
	if (weir_admin_store(admin, &store) || !*store->path || !is_missing(store->path) ||
	    make_store_directory(store->path))
		return -ENOMEDIUM;
	error = weir_admin_attach(admin, NULL);
	/* Another weir create may have got there first. */
	if (!error || error == -EBUSY)
		return 0;
	explain_admin(admin, NULL, error, "attach the store");
	return -ENOMEDIUM;
}

/*
 * 1 if a store is attached, 0 if not, or an errno. Nothing stays open between two looks, so the
 * module can be replaced meanwhile.
 */
static int look_at_store(void)
{
	const struct weir_store_status *store;
	struct weir_admin *admin;
	int result = weir_admin_open(&admin);

	if (!result)
		result = weir_admin_store(admin, &store) ?: store->attached && store->id;
	weir_admin_close(admin);
	return result;
}

int await_store(void)
{
	if (!store_is_visible) {
		note("the store was stopped, and outside the host's network namespace its start cannot be seen; run this again after 'weir start'");
		return -ESHUTDOWN;
	}
	note("the store is stopped; waiting for 'weir start'");
	while (!stop_signal() && look_at_store() <= 0)
		wait_for_events(NULL, 0, LOOK_MS, 0);
	return stop_signal() ? -EINTR : 0;
}

bool await_store_at_start(void)
{
	int attached = look_at_store();

	store_is_visible = attached >= 0;
	return attached || !await_store();
}
