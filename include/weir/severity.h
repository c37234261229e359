/* SPDX-License-Identifier: MIT */
/* The names of syslog's severities, for the library and the tools. */
#ifndef WEIR_SEVERITY_H
#define WEIR_SEVERITY_H

#include <stddef.h>

#define WEIR_HEADER_SEVERITY "severity"

/* 0 for "emerg" to 7 for "debug", in any case. -1 if @text is no such name. */
static inline int weir_severity_level(const char *text, size_t length)
{
	static const struct {
		const char *name;
		int level;
	} names[] = {
		{ "emerg", 0 },	  { "emergency", 0 },	  { "panic", 0 },  { "alert", 1 },
		{ "crit", 2 },	  { "critical", 2 },	  { "err", 3 },	   { "error", 3 },
		{ "warning", 4 }, { "warn", 4 },	  { "notice", 5 }, { "info", 6 },
		{ "debug", 7 },	  { "informational", 6 },
	};

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++) {
		size_t at = 0;

		/* Setting this bit lowers an ASCII letter, whatever the locale. */
		while (at < length && (text[at] | 0x20) == names[i].name[at])
			at++;
		if (at == length && !names[i].name[at])
			return names[i].level;
	}
	return -1;
}

/*
 * The length of a prefix such as "<3>", whose last digit is the severity; or 0. As for systemd, it
 * has up to three digits, and is at most 7.
 */
static inline size_t weir_level_prefix(const char *text, size_t length)
{
	size_t at = 1;

	if (length < 3 || *text != '<')
		return 0;
	while (at < 3 && at + 2 < length && text[at] == '0' && text[at + 1] != '>')
		at++;
	return text[at] >= '0' && text[at] <= '7' && text[at + 1] == '>' ? at + 2 : 0;
}

#endif /* WEIR_SEVERITY_H */
