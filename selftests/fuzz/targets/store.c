// SPDX-License-Identifier: GPL-2.0
/* A whole store, under weir verify, dump and salvage, whose accounts of it must agree. */
#include <jansson.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "../../../tools/weir/cmd/commands.h"
#include "fuzz/fuzz.h"

#define WEIR(name, ...) run(&name##_command, (const char *[]){ #name, __VA_ARGS__, NULL })

struct result {
	int status;
	struct weir_span output;
};

static uint64_t random_state;

SEALS_ITS_INPUT;

/* A salvage draws new ids, and an input must do the same each time. */
ssize_t getrandom(void *buffer, size_t length, unsigned int flags)
{
	(void)flags;
	random_fill(&random_state, buffer, length);
	return length;
}

static struct result run(const struct command *command, const char **argv)
{
	struct result result;
	int argc = 0;

	while (argv[argc])
		argc++;
	optind = 0;
	capture_begin();
	result.status = invoke_command(command, argc, (char **)argv);
	result.output = capture_end();
	CHECK(result.status == EXIT_SUCCESS || result.status == EXIT_FAILURE);
	return result;
}

/* -1 if the command gave up before it had anything to report. */
static long long records_in(struct result result)
{
	json_t *report = json_loadb((const char *)result.output.at, result.output.left, 0, NULL);
	long long records = report ? json_integer_value(json_object_get(report, "records")) : -1;

	CHECK(report || (result.status && !result.output.left));
	json_decref(report);
	return records;
}

static void check_dump(const char *store, long long verified, bool sound)
{
	/* This prints one byte for each record. */
	struct result dump = WEIR(dump, "--format", "%%", store);

	/* It leaves out a topic that the module would not load. */
	if (dump.status)
		CHECK(!sound && (long long)dump.output.left <= verified);
	else
		CHECK_EQ(verified, dump.output.left);
	WEIR(dump, "--list", store);
}

/* A journal and a queue's states go over as they are, for the module to use what it can of them. */
static bool has_fault_of_its_own(struct result verify)
{
	json_t *report = json_loadb((const char *)verify.output.at, verify.output.left, 0, NULL);
	json_t *findings = json_object_get(report, "findings");
	bool found = !report;

	for (size_t i = 0; i < json_array_size(findings); i++) {
		json_t *finding = json_array_get(findings, i);
		const char *kind = json_string_value(json_object_get(finding, "kind"));
		const char *file = json_string_value(json_object_get(finding, "file")) ?: "";
		const char *problem = json_string_value(json_object_get(finding, "problem")) ?: "";

		found |= strcmp(kind, "note") != 0 && strcmp(kind, "torn") != 0 &&
			 !strstr(file, "journal-") && !strstr(problem, "names the states of");
	}
	json_decref(report);
	return found;
}

static void check_salvage(const char *store, const char *output, long long verified)
{
	struct result result = WEIR(salvage, "--json", store, output);
	bool left_hole = strstr(captured_errors(), "too wide to close");
	long long saved = records_in(result);

	/*
	 * Where files contradict each other, salvage may keep less than verify found, but must say
	 * so.
	 */
	if (saved < verified && !strstr((const char *)result.output.at, "\"kind\":\"damage\""))
		FAIL("verify found %lld records, but salvage: %s", verified, result.output.at);
	result = WEIR(verify, "--json", output);
	if ((result.status && !left_hole && has_fault_of_its_own(result)) ||
	    records_in(result) != saved)
		FAIL("salvage saved %lld records, but verify: %s", saved, result.output.at);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	const char *dir = scratch_path();
	const struct path store = path_of("%s/store", dir), output = path_of("%s/salvaged", dir);
	struct result verify;
	long long verified;

	random_state = 0;
	MUST(mkdir(dir, 0700));
	bundle_unpack(data, size, store.text);
	verify = WEIR(verify, "--json", store.text);
	verified = records_in(verify);
	if (verified < 0)
		return false;
	check_dump(store.text, verified, !verify.status);
	check_salvage(store.text, output.text, verified);
	return !verify.status && verified;
}
