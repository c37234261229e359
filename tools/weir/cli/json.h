/* SPDX-License-Identifier: GPL-2.0 */
/* Building and printing what --json shows. Running out of memory ends the program. */
#ifndef WEIR_CLI_JSON_H
#define WEIR_CLI_JSON_H

#include <jansson.h>

#include "../../common/text.h"

/* A string if @bytes is UTF-8, else {"base64": ...}; null for NULL. */
json_t *json_bytes(const void *bytes, size_t length);
/* Both take over @value. */
void json_put(json_t *object, const char *name, json_t *value);
void json_push(json_t *array, json_t *value);
void json_put_number(json_t *object, const char *name, uint64_t number);
/* Prints @value on one line of standard output, and frees it. */
void print_json(json_t *value);

#endif /* WEIR_CLI_JSON_H */
