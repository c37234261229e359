// SPDX-License-Identifier: GPL-2.0
/* weir doctor */
#include "../doctor/doctor.h"
#include "commands.h"

static void conclude(const struct doctor *doctor)
{
	unsigned int errors = doctor->counts[LEVEL_ERROR];
	unsigned int warnings = doctor->counts[LEVEL_WARNING];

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
	return doctor.counts[LEVEL_ERROR] ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Find what is wrong with the module and the store, and say how to fix it",
	.help = "It changes nothing. The exit status is 1 after an error, and 0 after warnings alone.\n\n"
		"  --root DIRECTORY   look at that tree's /sys, /proc, /dev, /lib/modules and\n"
		"                     /var/lib/dkms, and not at the store\n"
		"  --json             print an object with the findings\n",
	.run = run_doctor,
};
