// SPDX-License-Identifier: GPL-2.0
/* weir start */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "../../common/broken.h"
#include "../admin/store.h"
#include "../cli/json.h"
#include "commands.h"

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static bool has_file(DIR *directory, const char *entry, const char *name)
{
	char *path = format_text("%s/%s", entry, name);
	bool found = !faccessat(dirfd(directory), path, F_OK, 0);

	free(path);
	return found;
}

/*
 * Whether @path is neither empty nor a store. Attaching it would make a store among somebody's
 * files, and remove those that look stale.
 */
static bool holds_other_files(const char *path)
{
	static const char *const signs[] = { "store.0", "store.1", "topic.0", "topic.1" };
	DIR *directory = opendir(path);
	bool other = false, store = false;
	const struct dirent *entry;

	if (!directory)
		return false;
	while (!store && (entry = readdir(directory))) {
		const char *name = entry->d_name;

		if (!strcmp(name, "..") || !strcmp(name, "lost+found") || !strcmp(name, "lock"))
			continue;
		other |= name[0] != '.';
		/* A store's own files are in ".", and each topic's in a directory of its own. */
		for (size_t i = strcmp(name, ".") ? 2 : 0; i < ARRAY_SIZE(signs); i++)
			store |= has_file(directory, name, signs[i]);
	}
	closedir(directory);
	return other && !store;
}

static int attach_at(struct weir_admin *admin, const char *directory, uint32_t flags)
{
	char path[PATH_MAX];
	int error;

	if (!*directory)
		return fail("the module has no default store; name one: weir start DIRECTORY");
	if (!geteuid() && is_missing(directory) && make_store_directory(directory))
		return EXIT_FAILURE;
	error = weir_admin_attach_with(admin, realpath(directory, path) ?: directory, flags);
	if (!error)
		return EXIT_SUCCESS;
	explain_admin(admin, NULL, error, "attach the store");
	if (error == -EIO && !(flags & WEIR_ATTACH_ACCEPT_LOSS))
		note("if the disk cannot be fixed, 'weir start --accept-loss' gives up what it cannot read");
	return EXIT_FAILURE;
}

static void warn_of_faults(struct weir_admin *admin, const struct weir_store_status *store)
{
	struct broken_topics broken = broken_topics(admin);

	if (store->fault)
		note("transactions and named producers are refused: %s; see 'sudo weir doctor'",
		     store->fault);
	for (size_t i = 0; i < broken.count; i++)
		warn_of_broken(&broken.all[i]);
	free(broken.all);
}

/* Flags take effect only as the store is loaded, so with any it is loaded again. */
static int start(struct weir_admin *admin, const char *directory, uint32_t flags, bool json)
{
	const struct weir_store_status *store;
	int error = weir_admin_store(admin, &store);

	if (error)
		return explain_admin(admin, NULL, error, "find the store");
	if (store->attached && directory && !is_same_file(directory, store->path))
		return fail("the store in %s is attached; run 'weir stop' first", store->path);
	if (directory && !is_same_file(directory, store->path) && holds_other_files(directory))
		return fail("%s is not a store and not empty; name a new directory", directory);
	error = store->attached && flags ? weir_admin_detach(admin) : 0;
	if (error)
		return explain_admin(admin, NULL, error, "detach the store");
	if (!store->attached || flags) {
		if (attach_at(admin, directory ?: store->path, flags))
			return EXIT_FAILURE;
		error = weir_admin_store(admin, &store);
	}
	if (error)
		return explain_admin(admin, NULL, error, "find the store");

	warn_of_faults(admin, store);
	if (json)
		print_json(json_pack("{sosbsIsI}", "path",
				     json_bytes(store->path, strlen(store->path)), "attached",
				     store->attached, "topics", (json_int_t)store->topics,
				     "broken_topics", (json_int_t)store->broken_topics));
	return EXIT_SUCCESS;
}

static int run_start(int argc, char **argv)
{
	enum {
		OPTION_ACCEPT_LOSS = OPTION_OWN,
		OPTION_RESTORED
	};
	static const struct option options[] = {
		{ "accept-loss", no_argument, NULL, OPTION_ACCEPT_LOSS },
		{ "restored", no_argument, NULL, OPTION_RESTORED },
		{ 0 },
	};
	struct weir_admin *admin;
	uint32_t flags = 0;
	int option, status;
	bool json = false;

	while ((option = next_option(argc, argv, "", options)) != -1) {
		flags |= option == OPTION_ACCEPT_LOSS ? WEIR_ATTACH_ACCEPT_LOSS : 0;
		flags |= option == OPTION_RESTORED ? WEIR_ATTACH_RESTORED : 0;
		json |= option == OPTION_JSON;
	}
	expect_operands(argc, argv, 0, 1);
	admin = connect_admin();
	status = start(admin, argv[optind], flags, json);
	weir_admin_close(admin);
	return status;
}

const struct command start_command = {
	.name = "start",
	.operands = "[DIRECTORY]",
	.summary = "Attach the store, and bring back its topics",
	.help = "DIRECTORY is made if it is missing. The default is the module's, /var/lib/weir.\n"
		"With either of the first two options, a store that is attached is stopped first.\n\n"
		"  --accept-loss   give up what is unreadable or damaged, and keeps a topic out\n"
		"  --restored      its whole volume was rolled back, so give out new epochs\n"
		"  --json          print the store's state\n",
	.run = run_start,
};
