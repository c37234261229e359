/* SPDX-License-Identifier: GPL-2.0 */
/* Child processes. The harness's assertions work in them too, within a TEST_F. */
#ifndef COMMON_PROCESS_H
#define COMMON_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

#define ALICE 4001
#define BOB 4002
/*
 * A user id that only the calling process uses. ALICE may still be charged for what she held in
 * another test, since the module frees some things late.
 */
#define FRESH_USER (100000 + (uid_t)getpid())

/* Run the next statement in a child, whose id goes to @pid, and do not wait for it. */
#define CHILD(pid) for ((pid) = fork_child(); is_child(pid); _exit(0))
/* Run it in a child whose user and group are @id, and wait until that has succeeded. */
#define AS_USER(id) for (pid_t as_user = fork_as(id); is_child(as_user); _exit(0))

pid_t fork_child(void);
pid_t fork_as(uid_t id);
bool is_child(pid_t forked);
/* Take @id as user and group. Any but root loses every capability. */
void become(uid_t id);
/* Keep only the capabilities in @mask, a bit for each CAP_*. */
void keep_capabilities(unsigned long long mask);

/* Wait for the child to exit with status 0. */
void join_child(pid_t pid);
/* Send SIGKILL, and wait until the child has died of it. */
void kill_child(pid_t pid);
/* Wait until the child has stopped itself with raise(SIGSTOP). */
void wait_stopped(pid_t pid);
/* Wait until the process sleeps in system call @number, a SYS_*. */
void wait_blocked(pid_t pid, long number);

/* Zeroed memory that later children share. */
void *shared_memory(size_t size);

#endif /* COMMON_PROCESS_H */
