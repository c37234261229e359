/* SPDX-License-Identifier: GPL-2.0 */
/* Drawing on the whole terminal, and restoring it afterwards. */
#ifndef WEIR_SCREEN_H
#define WEIR_SCREEN_H

#include <stdbool.h>
#include <stdint.h>

struct screen_size {
	unsigned int rows;
	unsigned int columns;
};

enum screen_event {
	SCREEN_DUE,
	/* It was resized, or is ours again after a suspension. */
	SCREEN_REDRAW,
	SCREEN_QUIT,
};

/* False if standard output is no terminal that can be drawn on. Follows catch_stop_signals(). */
bool screen_open(void);
void screen_close(void);
struct screen_size screen_size(void);
/* Replaces what is shown. @text is lines of UTF-8, which are cut to fit; a \b makes one bold. */
void screen_draw(const char *text);
/* Until steady_time() reaches @deadline. Also works with no screen open. */
enum screen_event screen_wait(int64_t deadline);

#endif /* WEIR_SCREEN_H */
