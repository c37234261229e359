// SPDX-License-Identifier: MIT
/* weir serve --set-password. */
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>

#include "../../common/report.h"
#include "auth.h"
#include "passwords.h"

/* These give NULL, after a message, on failure. The caller frees the password. */
static char *ask_twice(void)
{
	char *password = must(strdup(getpass("Password: ") ?: ""));

	if (!strcmp(password, getpass("The same again: ") ?: ""))
		return password;
	note("the two passwords differ; nothing was changed");
	free(password);
	return NULL;
}

static char *read_line(void)
{
	/* One byte beyond the limit, so that a longer password is refused and not cut. */
	char *password = must(calloc(1, PASSWORD_MAX + 2));
	size_t length = 0;
	int next;

	while (length <= PASSWORD_MAX && (next = getchar()) != EOF && next != '\n')
		password[length++] = next;
	if (strlen(password) == length && !strchr(password, '\r'))
		return password;
	note("a password cannot have a NUL or a carriage return in it");
	free(password);
	return NULL;
}

/* A gateway that starts meanwhile, or after a crash, finds the old file or the new one, whole. */
static int replace_file(const struct passwords *passwords, const char *path, int directory)
{
	char *temporary = format_text("%s.XXXXXX", path);
	int fd = mkostemp(temporary, O_CLOEXEC), status = EXIT_SUCCESS;
	FILE *file = fd < 0 ? NULL : must(fdopen(fd, "w"));

	if (file)
		passwords_print(passwords, file);
	if (!file || fflush(file) || ferror(file) || fsync(fd) || rename(temporary, path) ||
	    fsync(directory))
		status = fail("cannot write %s: %s", path, strerror(errno));
	if (file)
		fclose(file);
	if (file && status)
		unlink(temporary);
	free(temporary);
	return status;
}

static int store(const char *path, const char *name, const char *password)
{
	char *copy = must(strdup(path));
	const char *parent = dirname(copy);
	int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct passwords passwords;
	int status = EXIT_FAILURE;

	passwords_init(&passwords);
	/* Of two commands at once, one would otherwise undo the other's change. */
	if (directory < 0 || flock(directory, LOCK_EX)) {
		note("cannot open %s: %s", parent, strerror(errno));
	} else if ((access(path, F_OK) && errno == ENOENT) || passwords_read(&passwords, path)) {
		passwords_set(&passwords, name, password);
		status = replace_file(&passwords, path, directory);
	}
	if (directory >= 0)
		close(directory);
	free(passwords.all);
	free(copy);
	return status;
}

int auth_set_password(const struct auth_settings *settings, const char *name)
{
	char *password;
	int status;

	if (!settings->passwords)
		return fail(
			"--set-password needs -F with a file that gives Passwords= under [SASL]");
	if (!identities_find(&settings->sasl_users, name))
		return fail("%s has no Unix user yet: add the line %s=USER under [SASL-Users]",
			    name, name);
	password = isatty(STDIN_FILENO) ? ask_twice() : read_line();
	if (!password)
		return EXIT_FAILURE;
	if (!*password || strlen(password) > PASSWORD_MAX)
		status = fail("a password has 1 to %d bytes", PASSWORD_MAX);
	else
		status = store(settings->passwords, name, password);
	explicit_bzero(password, strlen(password));
	free(password);
	return status;
}
