// SPDX-License-Identifier: MIT
/* Numbers, sizes and choices, read strictly. */
#include "parse.h"
#include "take.h"
#include "text.h"
#include "usage.h"

/* Too large a number reads as UINT64_MAX, which is above every caller's limit. */
static bool take_number(const char **text, uint64_t *number)
{
	char *end;

	if (!at_digit(*text))
		return false;
	*number = strtoull(*text, &end, 10);
	*text = end;
	return true;
}

uint64_t parse_number(const char *option, const char *text, uint64_t least, uint64_t most)
{
	const char *rest = text;
	uint64_t number;

	if (!take_number(&rest, &number) || *rest || number < least || number > most)
		usage_error("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			    option, least, most, text);
	return number;
}

/* Rounds down. Worked from the last digit to the first, so that no digit is lost to an overflow. */
static uint64_t scale_decimals(const char *digits, uint64_t scale)
{
	uint64_t sum = 0;

	for (size_t i = strspn(digits, "0123456789"); i--;)
		sum = (sum + (digits[i] - '0') * scale) / 10;
	return sum;
}

/* One number and its unit, which must be smaller than *@scale and then replaces it. */
static bool take_size(const char **text, uint64_t *scale, uint64_t *bytes)
{
	static const char letters[] = "BKMGTPE";
	const char *decimals = "", *letter;
	uint64_t number, larger = *scale;

	if (!take_number(text, &number))
		return false;
	if (take(text, ".")) {
		decimals = *text;
		*text += strspn(*text, "0123456789");
	}
	*text += strspn(*text, " ");
	letter = **text ? strchr(letters, toupper((unsigned char)**text)) : NULL;
	*scale = letter ? 1ULL << 10 * (letter - letters) : 1;
	*text += !!letter;
	if (*scale > 1) {
		take(text, "iI");
		take(text, "Bb");
	}
	*text += strspn(*text, " ");
	*bytes = add_scaled(add_scaled(*bytes, number, *scale), scale_decimals(decimals, *scale),
			    1);
	return *scale < larger;
}

/* As systemd reads them: 256M, 1.5G, 64 M, or a sum such as 1G 512M. */
uint64_t parse_size(const char *option, const char *text, uint64_t most)
{
	const char *rest = text + strspn(text, " ");
	uint64_t bytes = 0, scale = UINT64_MAX;

	do {
		if (!take_size(&rest, &scale, &bytes))
			usage_error("%s takes a number of bytes, K, M, G or T, %s, not '%s'",
				    option, "such as 256M or 1.5G", text);
	} while (*rest);
	if (bytes > most)
		usage_error("%s %s is too large: the most is %s", option, text,
			    size_words(most).text);
	return bytes;
}

uint32_t parse_choice(const char *option, const char *text, const char *const *choices)
{
	char list[128] = "";

	for (uint32_t i = 0; choices[i]; i++) {
		const char *joint = choices[i + 1] ? ", " : " or ";
		size_t used = strlen(list);

		if (!strcmp(text, choices[i]))
			return i;
		snprintf(list + used, sizeof(list) - used, "%s%s", i ? joint : "", choices[i]);
	}
	usage_error("%s takes %s, not '%s'", option, list, text);
}

bool parse_yes(const char *option, const char *text)
{
	static const char *const answers[] = {
		"no", "yes", "false", "true", "off", "on", "0", "1"
	};

	for (size_t i = 0; i < ARRAY_SIZE(answers); i++)
		if (!strcmp(text, answers[i]))
			return i % 2;
	usage_error("%s takes yes or no, not '%s'", option, text);
}

char take_escaped(const char **text)
{
	static const char letters[] = "nrt0\\", meanings[] = "\n\r\t\0\\";
	char byte = *(*text)++;

	if (byte != '\\' || !take(text, letters))
		return byte;
	return meanings[strchr(letters, (*text)[-1]) - letters];
}
