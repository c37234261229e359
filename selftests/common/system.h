/* SPDX-License-Identifier: GPL-2.0 */
/* The guest's module, store and settings. A function that changes them fails on a host. */
#ifndef COMMON_SYSTEM_H
#define COMMON_SYSTEM_H

#include <stdbool.h>

#define STORE "/var/lib/weir"
#define TRACING "/sys/kernel/tracing"

void require_guest(void);

/* Unload the module, once its last user has let go. */
void module_unload(void);
/* A bare insmod of $WEIR_KO. Returns 0 or an errno. */
int module_load(const char *parameters);
void module_reload(void);
/* Sets a file in /sys/module/weir/parameters, and returns its old value. */
unsigned long module_set(const char *parameter, unsigned long value);

void store_freeze(void);
/* Thaw the store's file system. This is harmless if it is not frozen. */
void store_thaw(void);

/* The start of a file, without a last newline. It lasts until the next call. */
const char *file_text(const char *path);
void file_set(const char *path, const char *text);

/* Switch trace events, such as "weir" or "timer/timer_start", on or off. */
void trace_events(const char *events, bool on);

#endif /* COMMON_SYSTEM_H */
