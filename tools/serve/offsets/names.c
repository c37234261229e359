// SPDX-License-Identifier: MIT
/*
 * The kernel's name for a Kafka group.
 *
 * An id that the kernel accepts is its own name. Any other becomes "kafka--" and its bytes, with _HH
 * for each that is no letter, digit, dot or hyphen. So does an id that starts that way, so no two
 * ids share a name. If that is too long, its end gives way to "__" and the id's SHA-256.
 */
#include <ctype.h>

#include <openssl/sha.h>

#include "names.h"

#define PREFIX "kafka--"
#define PREFIX_LENGTH (sizeof(PREFIX) - 1)
#define DIGEST_LENGTH (2 + 2 * SHA256_DIGEST_LENGTH)

static bool stays(unsigned char byte)
{
	return (isascii(byte) && isalnum(byte)) || byte == '.' || byte == '-';
}

static bool is_ordinary(struct bytes id)
{
	if (!id.length || id.length > WEIR_NAME_MAX || bytes_are(id, ".") || bytes_are(id, ".."))
		return false;
	for (size_t i = 0; i < id.length; i++)
		if (!stays(id.data[i]) && id.data[i] != '_')
			return false;
	return id.length < PREFIX_LENGTH || memcmp(id.data, PREFIX, PREFIX_LENGTH);
}

static void end_with_digest(struct group_name *name, struct bytes id)
{
	char *at = stpcpy(name->text + WEIR_NAME_MAX - 2 - DIGEST_LENGTH, "__");
	unsigned char digest[SHA256_DIGEST_LENGTH];

	must(SHA256((const unsigned char *)id.data, id.length, digest));
	for (size_t i = 0; i < sizeof(digest); i++)
		at += sprintf(at, "%02x", digest[i]);
	name->is_digest = true;
}

struct group_name group_name_of(struct bytes id)
{
	struct group_name name = {};
	char *at = name.text;

	if (is_ordinary(id)) {
		memcpy(at, id.data, id.length);
		return name;
	}
	at = stpcpy(at, PREFIX);
	for (size_t i = 0; i < id.length; i++) {
		unsigned char byte = id.data[i];

		if (at + (stays(byte) ? 1 : 3) > name.text + WEIR_NAME_MAX) {
			end_with_digest(&name, id);
			break;
		}
		at += sprintf(at, stays(byte) ? "%c" : "_%02X", byte);
	}
	return name;
}

struct bytes group_id_of(struct arena *arena, const char *name)
{
	char text[WEIR_NAME_MAX];
	struct bytes id = { text, 0 };

	if (strncmp(name, PREFIX, PREFIX_LENGTH))
		return arena_copy(arena, bytes_of(name));
	for (const char *at = name + PREFIX_LENGTH; *at && id.length < sizeof(text); at++) {
		if (*at == '_' && isxdigit(at[1]) && isxdigit(at[2])) {
			text[id.length++] = (char)strtoul((char[]){ at[1], at[2], '\0' }, NULL, 16);
			at += 2;
		} else {
			text[id.length++] = *at;
		}
	}
	return strcmp(group_name_of(id).text, name) ? (struct bytes){} : arena_copy(arena, id);
}
