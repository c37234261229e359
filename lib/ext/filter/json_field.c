// SPDX-License-Identifier: MIT
/* RFC 8259, in one pass. Of several keys with one name the last counts, as it does in jq. */
#include "json_field.h"

#include "decimal.h"

#define END (-1)
#define UTF8_MAX 4

struct reader {
	const char *at;
	const char *end;
};

struct search {
	struct reader reader;
	const char *path_end;
	struct weir_json_field found;
};

static int peek(const struct reader *reader)
{
	return reader->at < reader->end ? (uint8_t)weir_once(*reader->at) : END;
}

static bool take(struct reader *reader, int byte)
{
	bool there = peek(reader) == byte;

	reader->at += there;
	return there;
}

static bool take_word(struct reader *reader, const char *word)
{
	size_t length = strlen(word);
	bool there = (size_t)(reader->end - reader->at) >= length &&
		     !memcmp(reader->at, word, length);

	reader->at += there ? length : 0;
	return there;
}

static void skip_space(struct reader *reader)
{
	for (int byte;
	     (byte = peek(reader)) == ' ' || byte == '\n' || byte == '\r' || byte == '\t';)
		reader->at++;
}

static bool take_digits(struct reader *reader)
{
	const char *start = reader->at;

	while (weir_is_digit(peek(reader)))
		reader->at++;
	return reader->at > start;
}

static bool take_number(struct reader *reader)
{
	take(reader, '-');
	if (!take(reader, '0') && !take_digits(reader))
		return false;
	if (take(reader, '.') && !take_digits(reader))
		return false;
	if (!take(reader, 'e') && !take(reader, 'E'))
		return true;
	if (!take(reader, '+'))
		take(reader, '-');
	return take_digits(reader);
}

/* Four hexadecimal digits, or -1. */
static int32_t take_unit(struct reader *reader)
{
	int32_t unit = 0;

	for (int i = 0; i < 4; i++, reader->at++) {
		int byte = peek(reader), letter = (byte | 0x20) - 'a';

		if (!weir_is_digit(byte) && (letter < 0 || letter > 5))
			return -1;
		unit = unit * 16 + (weir_is_digit(byte) ? byte - '0' : 10 + letter);
	}
	return unit;
}

/* The character that follows a backslash, or -1. Half of a surrogate pair is U+FFFD. */
static int32_t take_escape(struct reader *reader)
{
	static const char written[] = "\"\\/bfnrt", meant[] = "\"\\/\b\f\n\r\t";
	struct reader second;
	int32_t high, low;

	for (size_t i = 0; written[i]; i++)
		if (take(reader, written[i]))
			return meant[i];
	high = take(reader, 'u') ? take_unit(reader) : -1;
	if (high < 0xd800 || high > 0xdfff)
		return high;
	second = *reader;
	low = take_word(&second, "\\u") ? take_unit(&second) : -1;
	if (high > 0xdbff || low < 0xdc00 || low > 0xdfff)
		return 0xfffd;
	*reader = second;
	return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

/* Put a string's next byte, or the UTF-8 of its next escape, in @to. Returns how many, or 0. */
static size_t take_character(struct reader *reader, char *to)
{
	static const uint8_t leads[] = { 0, 0, 0xc0, 0xe0, 0xf0 };
	int32_t code = peek(reader);
	size_t count;

	if (code == END)
		return 0;
	reader->at++;
	if (code != '\\') {
		*to = (char)code;
		return 1;
	}
	code = take_escape(reader);
	if (code < 0)
		return 0;
	count = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	for (size_t i = count - 1; i; i--, code >>= 6)
		to[i] = (char)(0x80 | (code & 0x3f));
	*to = (char)(leads[count] | code);
	return count;
}

size_t weir_json_unescape(char *to, struct weir_json_field field)
{
	struct reader reader = { field.text, field.text + field.length };
	size_t length = 0, count;

	while ((count = take_character(&reader, to + length)))
		length += count;
	return length;
}

static bool take_string(struct reader *reader, struct weir_json_field *string)
{
	int byte;

	if (!take(reader, '"'))
		return false;
	*string = (struct weir_json_field){ .text = reader->at };
	while ((byte = peek(reader)) != '"') {
		if (byte < ' ')
			return false;
		reader->at++;
		string->escaped |= byte == '\\';
		if (byte == '\\' && take_escape(reader) < 0)
			return false;
	}
	string->length = reader->at++ - string->text;
	return true;
}

static bool is_key(struct weir_json_field key, const char *name)
{
	struct reader reader = { key.text, key.text + key.length };
	size_t left = strlen(name), count;
	char bytes[UTF8_MAX];

	for (; (count = take_character(&reader, bytes)); name += count, left -= count)
		if (count > left || memcmp(bytes, name, count) != 0)
			return false;
	return !left;
}

static bool is_index(size_t index, const char *name)
{
	size_t named = 0;

	if (!*name)
		return false;
	for (; weir_is_digit(*name) && named <= index; name++)
		named = 10 * named + *name - '0';
	return !*name && named == index;
}

static bool take_value(struct search *search, const char *path, unsigned int depth);

/* The members of an object, or the elements of an array, after its opening bracket. */
static bool take_members(struct search *search, const char *path, unsigned int depth, int close)
{
	struct reader *reader = &search->reader;
	bool wanted = path && path < search->path_end;
	size_t index = 0;

	skip_space(reader);
	if (take(reader, close))
		return true;
	do {
		struct weir_json_field key;
		bool leads_on;

		if (close == '}') {
			skip_space(reader);
			if (!take_string(reader, &key))
				return false;
			skip_space(reader);
			if (!take(reader, ':'))
				return false;
		}
		leads_on = wanted && (close == '}' ? is_key(key, path) : is_index(index++, path));
		if (leads_on)
			search->found.text = NULL;
		if (!take_value(search, leads_on ? path + strlen(path) + 1 : NULL, depth + 1))
			return false;
	} while (take(reader, ','));
	return take(reader, close);
}

/* @path is what is left of the path within this value, or NULL if it leads elsewhere. */
static bool take_value(struct search *search, const char *path, unsigned int depth)
{
	struct reader *reader = &search->reader;
	struct weir_json_field field;
	bool valid, is_string;

	skip_space(reader);
	field = (struct weir_json_field){ .text = reader->at };
	is_string = peek(reader) == '"';
	if (is_string)
		valid = take_string(reader, &field);
	else if (take(reader, '{'))
		valid = depth < WEIR_JSON_DEPTH_MAX && take_members(search, path, depth, '}');
	else if (take(reader, '['))
		valid = depth < WEIR_JSON_DEPTH_MAX && take_members(search, path, depth, ']');
	else if (take_word(reader, "null"))
		valid = true, path = NULL;
	else
		valid = take_word(reader, "true") || take_word(reader, "false") ||
			take_number(reader);
	if (!is_string)
		field.length = reader->at - field.text;
	if (path == search->path_end)
		search->found = field;
	skip_space(reader);
	return valid;
}

struct weir_json_field weir_json_find(const char *text, size_t length, const char *path,
				      size_t path_length)
{
	struct search search = { { text, text + length }, path + path_length, { 0 } };

	take_word(&search.reader, "\xef\xbb\xbf");
	if (!take_value(&search, path, 0) || search.reader.at != search.reader.end)
		search.found.text = NULL;
	return search.found;
}
