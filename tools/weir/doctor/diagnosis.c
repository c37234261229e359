// SPDX-License-Identifier: GPL-2.0
/* One finding of weir doctor, as lines or as JSON. */
#include "doctor.h"

static const char *const level_names[] = { "ok", "note", "warning", "error" };

static void print_line(const char *label, const char *colour, const char *text)
{
	if (output_is_terminal() && !*(getenv("NO_COLOR") ?: ""))
		printf("\033[%sm%-8s\033[m ", colour, label);
	else
		printf("%-8s ", label);
	put_escaped(stdout, text, strlen(text));
	putchar('\n');
}

/* A sentence stays a string, even if it quotes a name that is not UTF-8. */
static json_t *sentence_json(const char *text)
{
	char *safe = text ? escape_text(text, strlen(text)) : NULL;
	json_t *value = safe ? json_string(safe) : json_null();

	free(safe);
	return value;
}

void diagnose(struct doctor *doctor, enum level level, const char *check, char *text, char *fix)
{
	static const char *const colours[] = { "32", "36", "33", "1;31" };

	doctor->counts[level]++;
	if (doctor->findings) {
		/* The key "mend" is part of the published output, and holds the fix. */
		json_push(doctor->findings,
			  json_pack("{sssssoso}", "level", level_names[level], "check", check,
				    "message", sentence_json(text), "mend", sentence_json(fix)));
	} else {
		print_line(level_names[level], colours[level], text);
		if (fix)
			print_line("  fix:", "2", fix);
	}
	free(text);
	free(fix);
}
