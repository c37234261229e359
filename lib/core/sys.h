/* SPDX-License-Identifier: MIT */
/* Every system call on a handle. Linking another sys.c puts a stand-in in the module's place. */
#ifndef WEIR_SYS_H
#define WEIR_SYS_H

#include "base.h"

int weir_sys_ioctl(int fd, unsigned long command, void *argument);
int weir_sys_map(int fd, uint64_t region, size_t size, bool writable, void **at);
/* @at may be NULL. */
void weir_sys_unmap(void *at, size_t size);
/* Returns 0 once @fd has input. If it has none, this arms the wake-up. */
int weir_sys_wait(int fd, uint64_t deadline);
bool weir_sys_is_read_write(int fd);
void weir_sys_close(int fd);

#endif /* WEIR_SYS_H */
