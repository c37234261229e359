// SPDX-License-Identifier: MIT
#include "filter_scan.h"
#include "severity.h"

int weir_severity_level(const char *text, size_t length)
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

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
		if (weir_is_word(text, length, names[i].name))
			return names[i].level;
	return -1;
}
