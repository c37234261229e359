// SPDX-License-Identifier: MIT
/* The file of passwords. */
#include "../../common/report.h"
#include "passwords.h"
#include "trusted_file.h"

/* Kafka's bounds. The least is also its default, and what RFC 7677 asks for. */
#define ITERATIONS_MIN 4096
#define ITERATIONS_MAX 16384

bool is_sasl_name(const char *name)
{
	for (const char *at = name; *at; at++)
		if (*at <= ' ' || *at > '~')
			return false;
	return *name && strlen(name) <= SASL_NAME_MAX;
}

void passwords_init(struct passwords *passwords)
{
	*passwords = (struct passwords){ .iterations = ITERATIONS_MIN };
	random_bytes(passwords->decoy_key, sizeof(passwords->decoy_key));
}

static struct credential *find(const struct passwords *passwords, const char *name)
{
	struct credential *found = NULL;

	/* To stop at the match would answer sooner for a real user. */
	for (size_t i = 0; i < passwords->count; i++)
		if (!strcmp(passwords->all[i].name, name))
			found = &passwords->all[i];
	return found;
}

static const char *take_word(char **line)
{
	return strsep(line, " ") ?: "";
}

static bool read_heading(struct passwords *passwords, char *line)
{
	unsigned long iterations;
	char *end;

	if (strcmp(take_word(&line), "SCRAM"))
		return false;
	iterations = strtoul(take_word(&line), &end, 10);
	passwords->iterations = iterations;
	return !*end && iterations >= ITERATIONS_MIN && iterations <= ITERATIONS_MAX &&
	       base64_decode(take_word(&line), passwords->decoy_key,
			     sizeof(passwords->decoy_key)) &&
	       !line;
}

static bool read_credential(struct passwords *passwords, char *line)
{
	const char *name = take_word(&line);
	struct credential credential = {};

	if (!is_sasl_name(name) || find(passwords, name) ||
	    !base64_decode(take_word(&line), credential.salt, SALT_SIZE))
		return false;
	strcpy(credential.name, name);
	for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++) {
		struct verifier *verifier = &credential.verifiers[hash];

		if (!base64_decode(take_word(&line), verifier->stored_key, digest_size(hash)) ||
		    !base64_decode(take_word(&line), verifier->server_key, digest_size(hash)))
			return false;
	}
	*APPEND(passwords->all, passwords->count) = credential;
	return !line;
}

bool passwords_read(struct passwords *passwords, const char *path)
{
	FILE *file = open_secret(path);
	size_t room = 0, number = 0;
	char *line = NULL;
	bool sound = true;

	if (!file)
		return false;
	/* An operator may have made the file beforehand, empty. */
	passwords_init(passwords);
	while (sound && getline(&line, &room, file) >= 0) {
		line[strcspn(line, "\n")] = '\0';
		sound = number++ ? read_credential(passwords, line) : read_heading(passwords, line);
	}
	if (!sound) {
		note("%s:%zu: this is not a line that --set-password wrote", path, number);
	} else if (ferror(file)) {
		note("cannot read %s: %s", path, strerror(errno));
		sound = false;
	}
	free(line);
	fclose(file);
	return sound;
}

void passwords_print(const struct passwords *passwords, FILE *file)
{
	fprintf(file, "SCRAM %u %s\n", passwords->iterations,
		base64_encode(passwords->decoy_key, sizeof(passwords->decoy_key)).text);
	for (size_t i = 0; i < passwords->count; i++) {
		const struct credential *credential = &passwords->all[i];

		fprintf(file, "%s %s", credential->name,
			base64_encode(credential->salt, SALT_SIZE).text);
		for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++) {
			const struct verifier *verifier = &credential->verifiers[hash];

			fprintf(file, " %s %s",
				base64_encode(verifier->stored_key, digest_size(hash)).text,
				base64_encode(verifier->server_key, digest_size(hash)).text);
		}
		fputc('\n', file);
	}
}

void passwords_set(struct passwords *passwords, const char *name, const char *password)
{
	struct credential *credential = find(passwords, name);

	if (!credential)
		credential = APPEND(passwords->all, passwords->count);
	snprintf(credential->name, sizeof(credential->name), "%s", name);
	random_bytes(credential->salt, SALT_SIZE);
	for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++)
		credential->verifiers[hash] = derive_verifier(hash, password, credential->salt,
							      passwords->iterations);
}

bool passwords_find(const struct passwords *passwords, const char *name, struct credential *found)
{
	const struct credential *real = find(passwords, name);
	struct credential decoy = {};
	uint8_t salt[DIGEST_MAX];

	/* A real user has a decoy made too, so that both take as long. */
	sign(SCRAM_SHA_256, passwords->decoy_key, name, salt);
	memcpy(decoy.salt, salt, SALT_SIZE);
	*found = real ? *real : decoy;
	return real;
}
