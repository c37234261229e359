// SPDX-License-Identifier: GPL-2.0
/* A finding as a line or as an object. */
#include <stdarg.h>

#include "../../common/report.h"
#include "finding.h"

static const char *const kind_names[] = {
	[FOUND_NOTE] = "note",
	[FOUND_TORN] = "torn",
	[FOUND_DAMAGE] = "damage",
	[FOUND_FAILED_FLUSH] = "failed-flush",
	[FOUND_UNSUPPORTED] = "unsupported",
};

static json_t *number_or_null(bool known, uint64_t number)
{
	return known ? json_integer((json_int_t)number) : json_null();
}

static json_t *finding_json(const struct finding *what, const char *path, const char *problem)
{
	json_t *object = must(json_object());

	json_put(object, "kind", json_string(kind_names[what->kind]));
	json_put(object, "topic", what->topic ? json_string(what->topic) : json_null());
	json_put(object, "partition", number_or_null(what->in_partition, what->partition));
	json_put(object, "first", number_or_null(what->in_records, what->first));
	json_put(object, "count", number_or_null(what->count, what->count));
	json_put(object, "file", json_bytes(path, strlen(path)));
	json_put(object, "problem", json_string(problem));
	return object;
}

static char *finding_line(const struct finding *what, const char *path, const char *problem)
{
	char *line = NULL;
	size_t length;
	FILE *out = must(open_memstream(&line, &length));

	fprintf(out, "%s: ", kind_names[what->kind]);
	if (what->topic)
		fprintf(out, "'%s'", what->topic);
	else
		fputs("the store", out);
	if (what->in_partition)
		fprintf(out, " partition %u", what->partition);
	if (what->count)
		fprintf(out, ", offsets %" PRIu64 " to %" PRIu64, what->first,
			what->first + what->count - 1);
	else if (what->in_records)
		fprintf(out, ", offsets from %" PRIu64 " on", what->first);
	fprintf(out, ": %s %s", path, problem);
	fclose(out);
	return must(line);
}

static void show(struct findings *findings, const struct finding *what, const char *problem)
{
	char path[512], *line;

	snprintf(path, sizeof(path), "%s%s%s", what->directory ?: "", what->directory ? "/" : "",
		 what->file ?: "");
	if (findings->output == FINDINGS_JSON) {
		json_push(findings->list, finding_json(what, path, problem));
		return;
	}
	line = finding_line(what, path, problem);
	if (findings->output == FINDINGS_WARNED) {
		note("%s", line);
	} else {
		progress_clear();
		put_escaped(stdout, line, strlen(line));
		putchar('\n');
	}
	free(line);
}

void found(struct findings *findings, struct finding what, const char *format, ...)
{
	bool costs_records = what.kind == FOUND_DAMAGE && what.in_records;
	char problem[512];
	va_list arguments;

	if (findings->output == FINDINGS_WARNED && !costs_records)
		return;
	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	findings->faults += what.kind >= FOUND_DAMAGE;
	findings->lost += costs_records ? what.count : 0;
	show(findings, &what, problem);
}
