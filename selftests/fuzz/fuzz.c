// SPDX-License-Identifier: GPL-2.0
#include "fuzz.h"

#include <fcntl.h>
#include <locale.h>
#include <sanitizer/common_interface_defs.h>
#include <wchar.h>

/* In memory, since a salvage syncs the whole file system. */
static char scratch[32] = "/dev/shm/weir-fuzz-XXXXXX";
static unsigned long inputs, accepted, accepted_resealed;
static FILE *real_output, *real_errors, *collector, *error_collector;

bool resealed;
static struct blob collected, errors;

static void remove_scratch(void)
{
	remove_tree(scratch);
}

static void finish(void)
{
	remove_scratch();
	fprintf(stderr, "accepted %lu of %lu (%lu with a new CRC)\n", accepted, inputs,
		accepted_resealed);
}

static ssize_t collect(void *blob, const char *bytes, size_t length)
{
	blob_add(blob, bytes, length);
	return length;
}

int LLVMFuzzerInitialize(void)
{
	const cookie_io_functions_t calls = { .write = collect };

	CHECK(mkdtemp(scratch));
	atexit(finish);
	__sanitizer_set_death_callback(remove_scratch);
	real_output = stdout;
	real_errors = stderr;
	collector = must(fopencookie(&collected, "w", calls));
	error_collector = must(fopencookie(&errors, "w", calls));
	/* A zone with summer time, whatever the host's is. */
	MUST(setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	bool good = fuzz_one(data, size);

	inputs++;
	accepted += good;
	accepted_resealed += good && resealed;
	resealed = false;
	return 0;
}

bool parse_each_file(const uint8_t *data, size_t size,
		     bool (*parse)(const char *name, struct weir_span file))
{
	struct bundled file = {};
	bool all = true;

	while (bundle_next(data, size, &file)) {
		uint8_t *copy = bundle_copy(data, &file);

		all &= parse(file.name, (struct weir_span){ copy, file.size });
		free(copy);
	}
	return all && file.at;
}

const char *scratch_path(void)
{
	static struct path path;

	path = path_of("%s/input", scratch);
	remove_tree(path.text);
	return path.text;
}

const char *scratch_file(const void *bytes, size_t size)
{
	const char *path = scratch_path();

	CHECK_EQ(0, write_file(AT_FDCWD, path, &(struct blob){ (uint8_t *)bytes, size, size }));
	return path;
}

char *take_line(struct weir_span *rest)
{
	const uint8_t *newline = memchr(rest->at, '\n', rest->left);
	size_t length = newline ? (size_t)(newline - rest->at) : rest->left;

	return must(strndup(weir_take(rest, length + !!newline), length));
}

bool lies_in(struct weir_span whole, const void *part, size_t length)
{
	uintptr_t skipped = (uintptr_t)part - (uintptr_t)whole.at;

	return part ? skipped <= whole.left && length <= whole.left - skipped : !length;
}

bool same_bytes(const void *a, size_t a_length, const void *b, size_t b_length)
{
	return a_length == b_length && (a && b ? !memcmp(a, b, a_length) : a == b);
}

void capture_begin(void)
{
	collected.size = 0;
	errors.size = 0;
	stdout = collector;
	stderr = error_collector;
}

struct weir_span capture_end(void)
{
	fflush(collector);
	fflush(error_collector);
	blob_add(&errors, NULL, 1);
	stdout = real_output;
	stderr = real_errors;
	blob_add(&collected, NULL, 1);
	return (struct weir_span){ collected.bytes, collected.size - 1 };
}

const char *captured_errors(void)
{
	return (const char *)errors.bytes;
}

bool is_understood(void (*work)(void *context), void *context)
{
	char *complaint = catch_usage_error(work, context);
	bool understood = !complaint;

	free(complaint);
	return understood;
}

/* By libc's decoder, which shares no code with the command's. */
void check_harmless(struct weir_span text)
{
	static locale_t utf8;
	mbstate_t state = {};
	locale_t before;

	utf8 = utf8 ?: must(newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL));
	before = uselocale(utf8);
	while (text.left) {
		wchar_t code = 0;

		CHECK(weir_take(&text, mbrtowc(&code, (const char *)text.at, text.left, &state)));
		CHECK(code == '\t' || code == '\n' || (code >= ' ' && code < 0x7f) || code > 0x9f);
		CHECK(code < 0x2028 || code > 0x202e);
	}
	uselocale(before);
}
