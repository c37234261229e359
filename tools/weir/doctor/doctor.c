// SPDX-License-Identifier: GPL-2.0
/* weir doctor */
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

static void conclude(const struct doctor *doctor)
{
	unsigned int errors = doctor->counts[GRAVITY_ERROR];
	unsigned int warnings = doctor->counts[GRAVITY_WARNING];

	if (doctor->findings)
		print_json(json_pack("{sbsisiso}", "healthy", !errors, "errors", errors, "warnings",
				     warnings, "findings", doctor->findings));
	else
		printf("\n%s: %u error%s, %u warning%s\n", errors ? "Not healthy" : "Healthy",
		       errors, errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
}

static int run_doctor(int argc, char **argv)
{
	static const struct option options[] = {
		{ "root", required_argument, NULL, OPTION_OWN },
		{ 0 },
	};
	struct doctor doctor = { .root = "" };
	const char *root = NULL;
	bool loaded;
	int option;

	while ((option = next_option(argc, argv, "", options)) != -1) {
		if (option == OPTION_OWN)
			root = optarg;
		else if (!doctor.findings)
			doctor.findings = must(json_array());
	}
	expect_operands(argc, argv, 0, 0);
	if (root) {
		doctor.root = root;
		if (!*root || !tree_has(&doctor, "/."))
			usage_error("--root takes a directory, not '%s'", root);
	}

	loaded = examine_module(&doctor);
	if (!root)
		examine_library(&doctor);
	if (!root && loaded)
		examine_store(&doctor);
	examine_nodes(&doctor);
	conclude(&doctor);
	return doctor.counts[GRAVITY_ERROR] ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Find what is wrong with the module and the store, and say how to mend it",
	.help = "It changes nothing. The exit status is 1 after an error, and 0 after warnings alone.\n\n"
		"  --root DIRECTORY   look at that tree's /sys, /proc, /dev, /lib/modules and\n"
		"                     /var/lib/dkms, and not at the store\n"
		"  --json             print an object with the findings\n",
	.run = run_doctor,
};
