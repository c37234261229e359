// SPDX-License-Identifier: GPL-2.0
/* Bytes and numbers as JSON values, by Jansson. */
#include <resolv.h>

#include "../../common/report.h"
#include "json.h"

json_t *json_bytes(const void *bytes, size_t length)
{
	size_t size = (length + 2) / 3 * 4 + 1;
	json_t *value;
	char *encoded;

	if (!bytes)
		return json_null();
	value = json_stringn(bytes, length);
	if (value)
		return value;
	encoded = must(malloc(size));
	b64_ntop(bytes, length, encoded, size);
	value = json_pack("{ss}", "base64", encoded);
	free(encoded);
	return must(value);
}

void json_put(json_t *object, const char *name, json_t *value)
{
	if (json_object_set_new_nocheck(object, name, value))
		must(NULL);
}

void json_push(json_t *array, json_t *value)
{
	if (json_array_append_new(array, value))
		must(NULL);
}

void json_put_number(json_t *object, const char *name, uint64_t number)
{
	json_put(object, name,
		 number > INT64_MAX ? json_real((double)number) : json_integer((json_int_t)number));
}

void print_json(json_t *value)
{
	char *text = must(json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(9)));

	/* Jansson escapes C0 alone. The others can only be inside strings, where \u fits. */
	if (output_is_terminal())
		put_escaped_json(stdout, text);
	else
		fputs_unlocked(text, stdout);
	putchar_unlocked('\n');
	free(text);
	json_decref(value);
}
