/* SPDX-License-Identifier: MIT */
/* The two ways to compute weir_crc32c(), which picks one at its first call. */
#ifndef WEIR_CRC32C_H
#define WEIR_CRC32C_H

#include <weir/env.h>

typedef __u32 (*weir_crc32c_fn)(__u32 crc, const void *data, size_t length);

weir_crc32c_fn weir_crc32c_portable(void);
/* NULL if this CPU has no instructions for it. */
weir_crc32c_fn weir_crc32c_hardware(void);

#endif /* WEIR_CRC32C_H */
