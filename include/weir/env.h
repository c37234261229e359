/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* All that the validator needs from around it, in the kernel and outside. */
#ifndef WEIR_ENV_H
#define WEIR_ENV_H

#ifdef __KERNEL__
#include <linux/compiler.h>
#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/stddef.h>
#include <linux/string.h>
#else
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#endif

#include <asm/byteorder.h>
#include <linux/types.h>

#define weir_le16(x) __le16_to_cpu(x)
#define weir_le32(x) __le32_to_cpu(x)
#define weir_le64(x) __le64_to_cpu(x)
#define weir_to_le16(x) __cpu_to_le16(x)
#define weir_to_le32(x) __cpu_to_le32(x)
#define weir_to_le64(x) __cpu_to_le64(x)

/* Both keep the compiler from going back to shared memory for a value that was checked. */
#ifdef __KERNEL__
#define weir_once(x) READ_ONCE(x)
#define weir_fetched(copy) barrier_data(copy)
#else
#define weir_once(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define weir_fetched(copy) ({ __asm__ __volatile__("" : : "r"(copy) : "memory"); })
#endif

/* Advances a CRC-32C, inverting neither the input nor the result. */
#ifdef __KERNEL__
#include <linux/crc32.h>
#define weir_crc32c(crc, data, length) crc32c(crc, data, length)
#else
__u32 weir_crc32c(__u32 crc, const void *data, size_t length);
#endif

#endif /* WEIR_ENV_H */
