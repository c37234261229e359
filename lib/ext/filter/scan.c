// SPDX-License-Identifier: MIT
#include "scan.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HEADER_PREFIX "header."
#define JSON_PREFIX "json."
#define SENDER_PREFIX "sender."

/* Longer ones first. */
static const struct symbol {
	const char *text;
	enum weir_token token;
	unsigned int outcomes;
} symbols[] = {
	{ "<>", WEIR_TOKEN_COMPARISON, WEIR_LESS | WEIR_GREATER },
	{ "!=", WEIR_TOKEN_COMPARISON, WEIR_LESS | WEIR_GREATER },
	{ "<=", WEIR_TOKEN_COMPARISON, WEIR_LESS | WEIR_EQUAL },
	{ ">=", WEIR_TOKEN_COMPARISON, WEIR_GREATER | WEIR_EQUAL },
	{ "<", WEIR_TOKEN_COMPARISON, WEIR_LESS },
	{ ">", WEIR_TOKEN_COMPARISON, WEIR_GREATER },
	{ "=", WEIR_TOKEN_COMPARISON, WEIR_EQUAL },
	{ "(", WEIR_TOKEN_OPEN, 0 },
	{ ")", WEIR_TOKEN_CLOSE, 0 },
	{ ",", WEIR_TOKEN_COMMA, 0 },
};

static const struct keyword {
	const char *text;
	enum weir_token token;
} keywords[] = {
	{ "and", WEIR_TOKEN_AND },
	{ "or", WEIR_TOKEN_OR },
	{ "not", WEIR_TOKEN_NOT },
	{ "between", WEIR_TOKEN_BETWEEN },
	{ "in", WEIR_TOKEN_IN },
	{ "is", WEIR_TOKEN_IS },
	{ "contains", WEIR_TOKEN_CONTAINS },
	{ "startswith", WEIR_TOKEN_STARTSWITH },
	{ "endswith", WEIR_TOKEN_ENDSWITH },
};

static const struct builtin {
	const char *name;
	enum weir_field field;
	enum weir_type type;
} builtins[] = {
	{ "key", WEIR_FIELD_KEY, WEIR_TYPE_TEXT },
	{ "value", WEIR_FIELD_VALUE, WEIR_TYPE_TEXT },
	{ "size", WEIR_FIELD_SIZE, WEIR_TYPE_NUMBER },
	{ "time", WEIR_FIELD_TIME, WEIR_TYPE_NUMBER },
	{ "partition", WEIR_FIELD_PARTITION, WEIR_TYPE_NUMBER },
	{ "offset", WEIR_FIELD_OFFSET, WEIR_TYPE_NUMBER },
	{ "pid", WEIR_FIELD_PID, WEIR_TYPE_NUMBER },
	{ "uid", WEIR_FIELD_UID, WEIR_TYPE_NUMBER },
	{ "gid", WEIR_FIELD_GID, WEIR_TYPE_NUMBER },
	{ "comm", WEIR_FIELD_COMM, WEIR_TYPE_TEXT },
	{ "cgroup", WEIR_FIELD_CGROUP, WEIR_TYPE_TEXT },
	{ "unit", WEIR_FIELD_UNIT, WEIR_TYPE_TEXT },
	{ "attested", WEIR_FIELD_ATTESTED, WEIR_TYPE_BOOLEAN },
	{ "relayed", WEIR_FIELD_RELAYED, WEIR_TYPE_BOOLEAN },
};

static char lower(char byte)
{
	return byte >= 'A' && byte <= 'Z' ? (char)(byte - 'A' + 'a') : byte;
}

bool weir_is_word(const char *text, size_t length, const char *word)
{
	if (length != strlen(word))
		return false;
	for (size_t i = 0; i < length; i++)
		if (lower(text[i]) != word[i])
			return false;
	return true;
}

static bool has_prefix(const char *text, size_t length, const char *prefix)
{
	return length >= strlen(prefix) && weir_is_word(text, strlen(prefix), prefix);
}

static bool starts_name(char byte)
{
	return (lower(byte) >= 'a' && lower(byte) <= 'z') || byte == '_';
}

static bool continues_name(char byte)
{
	return starts_name(byte) || weir_is_digit(byte) || byte == '.' || byte == '-';
}

static const struct builtin *find_builtin(const char *name, size_t length)
{
	size_t skip = has_prefix(name, length, SENDER_PREFIX) ? strlen(SENDER_PREFIX) : 0;

	for (size_t i = 0; i < COUNT(builtins); i++)
		if (weir_is_word(name + skip, length - skip, builtins[i].name) &&
		    (!skip || builtins[i].field >= WEIR_FIELD_PID))
			return &builtins[i];
	return NULL;
}

static enum weir_token bad_token(struct weir_scanner *scanner, const char *problem)
{
	scanner->problem = problem;
	return WEIR_TOKEN_BAD;
}

struct weir_value weir_scan_keep(struct weir_scanner *scanner, const char *text, size_t length)
{
	struct weir_value value = { .type = WEIR_TYPE_TEXT, .length = length };

	value.text = memcpy(scanner->strings, text, length);
	scanner->strings += length;
	return value;
}

/* Within either kind of quote, two of it stand for one. */
static enum weir_token scan_quoted(struct weir_scanner *scanner, enum weir_field field)
{
	struct weir_value *value = &scanner->operand.value;
	char quote = *scanner->rest++;

	scanner->operand.field = field;
	value->type = WEIR_TYPE_TEXT;
	value->text = scanner->strings;
	for (; *scanner->rest; value->length++) {
		if (*scanner->rest == quote && *++scanner->rest != quote)
			return WEIR_TOKEN_OPERAND;
		*scanner->strings++ = *scanner->rest++;
	}
	return bad_token(scanner, "this quote is never closed");
}

/*
 * In SQL, "uid" in quotes means the field uid. Reading it as a header, which any sender can set,
 * would silently weaken the filter, so refuse it.
 */
static enum weir_token scan_quoted_name(struct weir_scanner *scanner)
{
	const struct weir_value *name = &scanner->operand.value;
	enum weir_token token = scan_quoted(scanner, WEIR_FIELD_HEADER);

	if (token == WEIR_TOKEN_OPERAND && find_builtin(name->text, name->length))
		return bad_token(scanner, "drop the quotes for the field, or write header.NAME");
	return token;
}

static enum weir_token scan_number(struct weir_scanner *scanner)
{
	struct weir_value *value = &scanner->operand.value;

	do
		scanner->rest++;
	while (continues_name(*scanner->rest) || *scanner->rest == '+');
	value->type = WEIR_TYPE_NUMBER;
	if (!weir_decimal_parse(&value->number, scanner->start, scanner->rest - scanner->start))
		return bad_token(scanner, "not a decimal number, or too long a one");
	return WEIR_TOKEN_OPERAND;
}

static enum weir_token name_header(struct weir_scanner *scanner, const char *name)
{
	scanner->operand.field = WEIR_FIELD_HEADER;
	scanner->operand.value = weir_scan_keep(scanner, name, scanner->rest - name);
	return WEIR_TOKEN_OPERAND;
}

/* Keys or indexes, with a dot before each. An odd key is in double quotes. */
static enum weir_token scan_json_path(struct weir_scanner *scanner)
{
	const char *path = scanner->strings;

	scanner->rest = scanner->start + strlen(JSON_PREFIX) - 1;
	while (*scanner->rest == '.') {
		const char *key = ++scanner->rest;

		if (*key == '"' && scan_quoted(scanner, WEIR_FIELD_JSON) == WEIR_TOKEN_BAD)
			return WEIR_TOKEN_BAD;
		while (*key != '"' && *scanner->rest != '.' && continues_name(*scanner->rest))
			*scanner->strings++ = *scanner->rest++;
		if (scanner->rest == key)
			return bad_token(scanner,
					 "a key or an index must follow each dot of 'json.'");
		*scanner->strings++ = '\0';
	}
	scanner->operand.field = WEIR_FIELD_JSON;
	scanner->operand.value = (struct weir_value){ WEIR_TYPE_TEXT, .text = path,
						      .length = scanner->strings - path };
	return WEIR_TOKEN_OPERAND;
}

static enum weir_token scan_word(struct weir_scanner *scanner)
{
	struct weir_operand *operand = &scanner->operand;
	const char *word = scanner->start;
	const struct builtin *builtin;
	size_t length;

	while (continues_name(*scanner->rest))
		scanner->rest++;
	length = scanner->rest - word;
	for (size_t i = 0; i < COUNT(keywords); i++)
		if (weir_is_word(word, length, keywords[i].text))
			return keywords[i].token;
	if (weir_is_word(word, length, "null"))
		return WEIR_TOKEN_OPERAND;
	operand->value.truth = weir_is_word(word, length, "true");
	if (operand->value.truth || weir_is_word(word, length, "false")) {
		operand->value.type = WEIR_TYPE_BOOLEAN;
		return WEIR_TOKEN_OPERAND;
	}

	builtin = find_builtin(word, length);
	if (builtin) {
		operand->field = builtin->field;
		operand->value.type = builtin->type;
		return WEIR_TOKEN_OPERAND;
	}
	if (has_prefix(word, length, JSON_PREFIX))
		return scan_json_path(scanner);
	if (has_prefix(word, length, SENDER_PREFIX))
		return bad_token(scanner, "a sender has pid, uid, gid, comm, cgroup and attested");
	if (!has_prefix(word, length, HEADER_PREFIX))
		return name_header(scanner, word);
	if (length > strlen(HEADER_PREFIX))
		return name_header(scanner, word + strlen(HEADER_PREFIX));
	if (*scanner->rest == '"')
		return scan_quoted(scanner, WEIR_FIELD_HEADER);
	return bad_token(scanner, "a name must follow 'header.'");
}

static enum weir_token scan_token(struct weir_scanner *scanner)
{
	char first = *scanner->rest;

	if (!first)
		return WEIR_TOKEN_END;
	if (first == '\'')
		return scan_quoted(scanner, WEIR_FIELD_LITERAL);
	if (first == '"')
		return scan_quoted_name(scanner);
	if (starts_name(first))
		return scan_word(scanner);
	if (weir_is_digit(first) || strchr("+-.", first))
		return scan_number(scanner);
	for (size_t i = 0; i < COUNT(symbols); i++) {
		size_t length = strlen(symbols[i].text);

		if (!strncmp(scanner->rest, symbols[i].text, length)) {
			scanner->rest += length;
			scanner->outcomes = symbols[i].outcomes;
			return symbols[i].token;
		}
	}
	return bad_token(scanner, "this character can stand only within quotes");
}

void weir_scan(struct weir_scanner *scanner)
{
	while (weir_is_space(*scanner->rest))
		scanner->rest++;
	scanner->start = scanner->rest;
	scanner->operand = (struct weir_operand){ 0 };
	scanner->token = scan_token(scanner);
}
