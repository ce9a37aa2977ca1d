/* Clocks, and timers that run on one thread's CPU time. Times are nanoseconds, and threads go by
 * the kernel's ids. All of it is safe in a signal handler. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint64_t ticks_process_time(void);
/* 0 if the thread has ended. */
uint64_t ticks_thread_time(int thread);
int ticks_this_thread(void);
/* How often this thread has chosen to wait. Being preempted does not count. */
uint64_t ticks_wait_count(void);

/* A signal that has no handler, or has this one already; 0 if there is none. */
int ticks_take_signal(void (*handler)(int, siginfo_t *, void *));
bool ticks_signal_has(int number, void (*handler)(int, siginfo_t *, void *));

/* A timer that signals `thread`, or -1. */
int ticks_new_timer(int thread, int signal_number);
/* It fires once. False if its thread has ended. */
bool ticks_set_timer(int timer, uint64_t delay);
void ticks_free_timer(int timer);
/* The timer of ours that sent a signal, or -1. */
int ticks_sender(const siginfo_t *information);
