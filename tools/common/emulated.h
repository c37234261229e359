/* SPDX-License-Identifier: MIT */
/* Whether QEMU emulates this processor, which every measured figure must say. */
#ifndef WEIR_COMMON_EMULATED_H
#define WEIR_COMMON_EMULATED_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>

static inline bool is_emulated(void)
{
	unsigned int leaves, vendor[3];

	__cpuid(0x40000000, leaves, vendor[0], vendor[1], vendor[2]);
	return leaves && !memcmp(vendor, "TCGTCGTCGTCG", sizeof(vendor));
}
#else
/* Arm keeps implementer 0 for software, and QEMU's emulated processor uses it. */
static inline bool is_emulated(void)
{
	FILE *file = fopen("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "re");
	bool emulated;
	char text[32];

	if (!file)
		return false;
	emulated = fgets(text, sizeof(text), file) && !(strtoull(text, NULL, 16) >> 24 & 0xff);
	fclose(file);
	return emulated;
}
#endif

#endif /* WEIR_COMMON_EMULATED_H */
