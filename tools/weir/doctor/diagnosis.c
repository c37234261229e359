// SPDX-License-Identifier: GPL-2.0
/* One finding of weir doctor, as lines or as JSON. */
#include "doctor.h"

static const char *const gravity_names[] = { "ok", "note", "warning", "error" };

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

void diagnose(struct doctor *doctor, enum gravity gravity, const char *check, char *text,
	      char *mend)
{
	static const char *const colours[] = { "32", "36", "33", "1;31" };

	doctor->counts[gravity]++;
	if (doctor->findings) {
		json_push(doctor->findings,
			  json_pack("{sssssoso}", "level", gravity_names[gravity], "check", check,
				    "message", sentence_json(text), "mend", sentence_json(mend)));
	} else {
		print_line(gravity_names[gravity], colours[gravity], text);
		if (mend)
			print_line("  mend:", "2", mend);
	}
	free(text);
	free(mend);
}
