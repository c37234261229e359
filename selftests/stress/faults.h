/* SPDX-License-Identifier: GPL-2.0 */
/* Failing allocations. Unless the plan has faults, these do nothing. */
#ifndef STRESS_FAULTS_H
#define STRESS_FAULTS_H

#include <stdbool.h>

void faults_begin(void);
void faults_end(void);

void faults_in_workers(bool on);
/* Call it often: the kernel's workers move between work queues. */
void faults_follow_workers(void);

/* The calling thread's switch, or -1. */
int fault_switch_open(void);
/* Fail the thread's @nth allocation from now, unless it is disarmed first. */
void fault_arm(int fault_switch, unsigned int nth);
void fault_disarm(int fault_switch);

#endif /* STRESS_FAULTS_H */
