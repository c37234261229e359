// SPDX-License-Identifier: GPL-2.0
/* weir stop */
#include <dirent.h>
#include <limits.h>

#include "../../common/explain.h"
#include "../../common/system.h"
#include "../cli/json.h"
#include "commands.h"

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

const struct command stop_command = {
	.name = "stop",
	.summary = "Flush and detach the store, so that its file system can unmount",
	.help = "Fails, and names them, if processes still map the store's files.\n\n"
		"  --json   print the store's state, and those processes\n",
	.run = run_stop,
};
