// SPDX-License-Identifier: GPL-2.0
/* weir start and weir stop. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "broken.h"
#include "command.h"
#include "text.h"

#define STORE_MODE 0700

static bool is_missing(const char *path)
{
	return access(path, F_OK) && errno == ENOENT;
}

static int make_directory(const char *path)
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

	if (weir_admin_store(admin, &store) || !*store->path || !is_missing(store->path) ||
	    make_directory(store->path))
		return -ENOMEDIUM;
	error = weir_admin_attach(admin, NULL);
	/* Another weir create may have got there first. */
	if (!error || error == -EBUSY)
		return 0;
	explain_admin(admin, NULL, error, "attach the store");
	return -ENOMEDIUM;
}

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
	if (!geteuid() && is_missing(directory) && make_directory(directory))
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

/* A topic's files lie in a directory that is named by its id. */
static bool is_store_file(const char *path, const char *store)
{
	size_t length = strcmp(store, "/") ? strlen(store) : 0;

	return !strncmp(path, store, length) && path[length] == '/' &&
	       strspn(path + length + 1, "0123456789abcdef") == 16 && path[length + 17] == '/';
}

static bool maps_store(uint32_t pid, const char *store)
{
	char path[32], *line = NULL;
	bool found = false;
	size_t size = 0;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%u/maps", pid);
	maps = fopen(path, "re");
	if (!maps)
		return false;
	while (!found && getline(&line, &size, maps) > 0)
		found = is_store_file(strchrnul(line, '/'), store);
	free(line);
	fclose(maps);
	return found;
}

static json_t *name_holders(const char *store)
{
	json_t *holders = must(json_array());
	DIR *processes = opendir("/proc");
	const struct dirent *entry;

	if (!processes)
		return holders;
	while ((entry = readdir(processes))) {
		uint32_t pid = strtoul(entry->d_name, NULL, 10);
		const char *name;

		if (!pid || !maps_store(pid, store))
			continue;
		name = process_name(pid);
		note("stopped, but pid %u (%s) still maps files in %s; end it before you unmount",
		     pid, name, store);
		json_push(holders, json_pack("{sIso}", "pid", (json_int_t)pid, "comm",
					     json_bytes(name, strlen(name))));
	}
	closedir(processes);
	return holders;
}

static int stop(struct weir_admin *admin, bool json)
{
	const struct weir_store_status *store;
	int status, error = weir_admin_store(admin, &store);
	char path[PATH_MAX];
	json_t *holders;

	if (error)
		return explain_admin(admin, NULL, error, "find the store");
	if (!realpath(store->path, path))
		snprintf(path, sizeof(path), "%s", store->path);
	error = store->attached ? weir_admin_detach(admin) : 0;
	if (error)
		return explain_admin(admin, NULL, error, "detach the store");

	holders = *path ? name_holders(path) : must(json_array());
	status = json_array_size(holders) ? EXIT_FAILURE : EXIT_SUCCESS;
	if (json)
		print_json(json_pack("{sosbsO}", "path", json_bytes(path, strlen(path)), "attached",
				     false, "holders", holders));
	json_decref(holders);
	return status;
}

static int run_stop(int argc, char **argv)
{
	bool json = parse_json_option(argc, argv);
	struct weir_admin *admin;
	int status;

	expect_operands(argc, argv, 0, 0);
	admin = connect_admin();
	status = stop(admin, json);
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

const struct command stop_command = {
	.name = "stop",
	.summary = "Flush and detach the store, so that its file system can unmount",
	.help = "Fails, and names them, if processes still map the store's files.\n\n"
		"  --json   print the store's state, and those processes\n",
	.run = run_stop,
};
