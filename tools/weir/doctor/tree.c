// SPDX-License-Identifier: GPL-2.0
/* Reading this host's files, or those of the tree that --root names. */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "../../common/report.h"
#include "doctor.h"

#define READ_MAX (1 << 20)

/* The path that @format and the calling function's variadic arguments spell, below @root. */
#define ROOTED(root, format)                           \
	({                                             \
		va_list arguments;                     \
		char *whole;                           \
		va_start(arguments, format);           \
		whole = join(root, format, arguments); \
		va_end(arguments);                     \
		whole;                                 \
	})

static char *join(const char *root, const char *format, va_list arguments)
{
	char *inner = vformat_text(format, arguments);
	char *path = format_text("%s%s", root, inner);

	free(inner);
	return path;
}

bool tree_has(const struct doctor *doctor, const char *format, ...)
{
	char *path = ROOTED(doctor->root, format);
	struct stat status;
	/* Under --root, follow no link: an absolute one would lead out of that tree. */
	bool found = !(*doctor->root ? lstat : stat)(path, &status);

	free(path);
	return found;
}

/* Closes @file, which may be NULL. */
static char *read_all(FILE *file)
{
	char *text = must(malloc(READ_MAX + 1));
	size_t length = file ? fread(text, 1, READ_MAX, file) : 0;

	if (file)
		fclose(file);
	for (size_t i = 0; i < length; i++)
		text[i] = text[i] ?: '.';
	text[length - (length && text[length - 1] == '\n')] = '\0';
	return text;
}

char *tree_read(const struct doctor *doctor, const char *format, ...)
{
	char *path = ROOTED(doctor->root, format), *text = read_all(fopen(path, "re"));

	free(path);
	return text;
}

static int is_named(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..");
}

char **tree_list(const struct doctor *doctor, const char *format, ...)
{
	char *path = ROOTED(doctor->root, format), **names;
	struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_named, versionsort);

	names = must(calloc(count < 0 ? 1 : count + 1, sizeof(*names)));
	for (int i = 0; i < count; i++) {
		names[i] = must(strdup(entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
	free(path);
	return names;
}

void tree_free_list(char **names)
{
	for (char **name = names; *name; name++)
		free(*name);
	free(names);
}

char *tree_find(const struct doctor *doctor, const char *format, ...)
{
	char *root = must(calloc(2, strlen(doctor->root) + 1)), *pattern, *found = NULL;
	glob_t matches;

	/* Escape any glob characters in the root. */
	for (size_t from = 0, to = 0; doctor->root[from]; from++) {
		if (strchr("*?[\\", doctor->root[from]))
			root[to++] = '\\';
		root[to++] = doctor->root[from];
	}
	pattern = ROOTED(root, format);
	if (!glob(pattern, 0, NULL, &matches))
		found = must(strdup(matches.gl_pathv[0] + strlen(doctor->root)));
	globfree(&matches);
	free(pattern);
	free(root);
	return found;
}

/* Run modinfo(8) rather than link libkmod, which every other command would then have to load. */
static pid_t spawn_modinfo(char *path, const char *field, int output)
{
	/* Debian keeps it off an ordinary user's PATH. */
	static const char *const programs[] = { "modinfo", "/usr/sbin/modinfo", "/sbin/modinfo" };
	char *const argv[] = { "modinfo", "-F", (char *)field, "--", path, NULL };
	posix_spawn_file_actions_t actions;
	pid_t pid = -1;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	for (size_t i = 0; pid < 0 && i < ARRAY_SIZE(programs); i++)
		if (posix_spawnp(&pid, programs[i], &actions, NULL, argv, environ))
			pid = -1;
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

char *tree_modinfo(const struct doctor *doctor, const char *path, const char *field)
{
	char *whole, *text;
	int ends[2], status;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	whole = format_text("%s%s", doctor->root, path);
	pid = spawn_modinfo(whole, field, ends[1]);
	free(whole);
	close(ends[1]);
	text = read_all(must(fdopen(ends[0], "r")));
	if (pid >= 0 && waitpid(pid, &status, 0) == pid && !status)
		return text;
	free(text);
	return NULL;
}
