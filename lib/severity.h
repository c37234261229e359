/* SPDX-License-Identifier: MIT */
/* The names of syslog's severities. */
#ifndef WEIR_SEVERITY_H
#define WEIR_SEVERITY_H

#include <stddef.h>

#define WEIR_HEADER_SEVERITY "severity"

/* 0 for "emerg" to 7 for "debug", in any case. -1 if @text is no such name. */
int weir_severity_level(const char *text, size_t length);

#endif /* WEIR_SEVERITY_H */
