// SPDX-License-Identifier: MIT
/*
 * inih is given one line at a time. Given a file, it would report only the first
 * mistake, split a long line in two, and join an indented key to the one above.
 * Headings are kept from it: it cuts them at 49 bytes, and passes over a section
 * that has no keys.
 */
#include <ctype.h>

#include <ini.h>

#include "ini_file.h"
#include "report.h"

#define FILE_SIZE_MAX (4 << 20)
#define LINE_LENGTH_MAX 4096
/* What inih needs beyond a line: CR, LF and NUL. */
#define LINE_END 3
#define BOM "\xef\xbb\xbf"
#define BLANKS " \t\r\f\v"

/* Only Debian's inih lets its limit be raised. */
#pragma weak ini_max_line
extern int ini_max_line;

struct reading {
	const struct ini_listener *listener;
	void *context;
	struct location location;
};

static void mistake(const struct reading *reading, const char *message)
{
	reading->listener->mistake(reading->context, reading->location, message);
}

static int on_key(void *context, const char *section, const char *key, const char *value)
{
	const struct reading *reading = context;
	size_t length = strlen(value);
	/* No value can hold a quote, so a pair around it is only a habit from other files. */
	bool quoted = length > 1 && strchr("\"'", value[0]) && value[length - 1] == value[0];
	char *copy = must(quoted ? strndup(value + 1, length - 2) : strdup(value));

	(void)section;
	reading->listener->key(reading->context, reading->location, key, copy);
	free(copy);
	return 1;
}

static void read_heading(const struct reading *reading, char *line)
{
	char *rest = line + 1, *heading = strsep(&rest, "]");

	if (rest && !*rest) {
		reading->listener->section(reading->context, reading->location, heading);
		return;
	}
	reading->listener->section(reading->context, reading->location, NULL);
	mistake(reading, rest ? "there is text after the heading's ]" : "the heading lacks its ]");
}

/* No name or value can hold a # or a ;, so either starts a comment wherever a word could. */
static char *trim(char *line)
{
	char *end;

	line += strspn(line, BLANKS);
	for (end = line; *end; end++)
		if (strchr("#;", *end) && (end == line || strchr(BLANKS "]", end[-1])))
			break;
	while (end > line && strchr(BLANKS, end[-1]))
		end--;
	*end = '\0';
	return line;
}

static size_t longest_line(void)
{
	if (!&ini_max_line)
		return INI_MAX_LINE - LINE_END;
	ini_max_line = LINE_LENGTH_MAX + LINE_END;
	return LINE_LENGTH_MAX;
}

static void read_line(struct reading *reading, char *line)
{
	const char *carriage_return = strchr(line, '\r');

	/* A comment would otherwise swallow all the lines that follow it. */
	if (carriage_return && carriage_return[strspn(carriage_return, BLANKS)]) {
		mistake(reading,
			"a line ends in CR alone; save the file with LF or CRLF line ends");
		return;
	}
	/* Files that were joined with cat(1) can have a byte order mark on any line. */
	line = trim(line + (strncmp(line, BOM, strlen(BOM)) ? 0 : strlen(BOM)));
	if (!*line)
		return;
	if (*line == '[') {
		read_heading(reading, line);
	} else if (strlen(line) > longest_line()) {
		char *message = format_text("the line is over %zu bytes long; %s", longest_line(),
					    "repeat the key to continue a list");

		mistake(reading, message);
		free(message);
	} else if (line[strlen(line) - 1] == '\\') {
		mistake(reading, "a line cannot be continued; repeat the key to continue a list");
	} else if (line[strcspn(line, "=:")] != '=' || ini_parse_string(line, on_key, reading)) {
		char *message = format_text("expected Key=value, or a heading such as %s",
					    reading->listener->usual_heading);

		mistake(reading, message);
		free(message);
	}
}

/* Returns what is wrong with the file, or NULL. @text holds FILE_SIZE_MAX + 1 bytes. */
static const char *load(const char *path, char *text)
{
	FILE *file = fopen(path, "re");
	size_t length;
	int error;

	if (!file)
		return strerror(errno);
	length = fread(text, 1, FILE_SIZE_MAX + 1, file);
	error = ferror(file) ? errno : 0;
	fclose(file);
	if (error)
		return strerror(error);
	if (length > FILE_SIZE_MAX)
		return "the file is over 4 MiB";
	if (memchr(text, '\0', length))
		return "the file has NUL bytes; if it is UTF-16, save it as UTF-8";
	text[length] = '\0';
	return NULL;
}

void ini_file_read(const char *path, const struct ini_listener *listener, void *context)
{
	struct reading reading = { listener, context, { path, 0 } };
	char *text = must(malloc(FILE_SIZE_MAX + 1)), *rest = text;
	const char *trouble = load(path, text);

	if (trouble)
		mistake(&reading, trouble);
	while (!trouble && rest) {
		reading.location.line++;
		read_line(&reading, strsep(&rest, "\n"));
	}
	free(text);
}

bool is_same_key(const char *typed, const char *name)
{
	for (;; typed++, name++) {
		typed += strspn(typed, "-_ \t");
		name += *name == '-';
		if (tolower((unsigned char)*typed) != *name)
			return false;
		if (!*name)
			return true;
	}
}
