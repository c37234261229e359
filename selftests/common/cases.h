/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which of a C suite's cases run. cases.sh does the same for the suites in shell.
 *
 * WEIR_CASES is a list of words. Each selects the tests whose names start with it, in every
 * variant, or the one that is reported under exactly that name: FIXTURE[.VARIANT].TEST.
 */
#ifndef COMMON_CASES_H
#define COMMON_CASES_H

#include <kselftest_harness.h>

#include "check.h"

#define CASE_ARGUMENTS_MAX 1024

/* The marks let vm/tally report a word that no suite matched. */
static inline bool case_is_selected(const char *words, const char *test, const char *full_name)
{
	bool selected = false;

	for (int length; *(words += strspn(words, " ")); words += length) {
		length = strcspn(words, " ");
		if (!strncmp(test, words, length) ||
		    (!strncmp(full_name, words, length) && !full_name[length])) {
			printf("#@ matched %.*s\n", length, words);
			selected = true;
		}
	}
	return selected;
}

/* Add "-r NAME" to @argv for each selected test of @fixture. Returns the new @argc. */
static inline int select_cases(const char *words, const struct __fixture_metadata *fixture,
			       const char *variant, int argc, char **argv)
{
	for (const struct __test_metadata *test = fixture->tests; test; test = test->next) {
		char name[256];

		snprintf(name, sizeof(name), "%s%s%s.%s", fixture->name, *variant ? "." : "",
			 variant, test->name);
		if (!case_is_selected(words, test->name, name))
			continue;
		CHECK(argc + 2 < CASE_ARGUMENTS_MAX);
		argv[argc++] = "-r";
		argv[argc++] = strdup(name);
	}
	return argc;
}

/* As test_harness_run(), but only for the cases that WEIR_CASES selects. */
static inline int run_cases(int argc, char **argv)
{
	static char *arguments[CASE_ARGUMENTS_MAX];
	const char *words = getenv("WEIR_CASES");
	int count = argc;

	if (!words || !*words)
		return test_harness_run(argc, argv);
	CHECK(argc < CASE_ARGUMENTS_MAX);
	memcpy(arguments, argv, argc * sizeof(*argv));
	for (const struct __fixture_metadata *each = __fixture_list; each; each = each->next) {
		const struct __fixture_variant_metadata *variant = each->variant;

		if (!variant)
			count = select_cases(words, each, "", count, arguments);
		for (; variant; variant = variant->next)
			count = select_cases(words, each, variant->name, count, arguments);
	}
	if (count > argc)
		return test_harness_run(count, arguments);
	printf("1..0 # no case here matches: %s\n", words);
	return KSFT_SKIP;
}

/* From here on, and so in TEST_HARNESS_MAIN, a suite runs only the selected cases. */
#define test_harness_run run_cases

#endif /* COMMON_CASES_H */
