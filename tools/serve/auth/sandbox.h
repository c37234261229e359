/* SPDX-License-Identifier: MIT */
/* Keeping a subverted authenticator from everything but the descriptors that it is given. */
#ifndef WEIR_SERVE_SANDBOX_H
#define WEIR_SERVE_SANDBOX_H

#include <stdbool.h>

/* False, after a message, on failure. */
bool sandbox_enter(void);

#endif /* WEIR_SERVE_SANDBOX_H */
