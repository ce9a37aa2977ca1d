/* Starting the finisher, and speaking to the user. All of it is safe in a signal handler. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

/* Notes which files are standard output and standard error. Should the program close them, their
 * numbers may come to mean its own files, and from then on we leave those numbers alone. */
void launch_remember_streams(void);

/* Between the two, a write of this thread's that fails draws no SIGPIPE or SIGXFSZ. */
typedef struct {
    sigset_t mask, pending;
} WriteGuard;
void launch_begin_writing(WriteGuard *guard);
void launch_end_writing(const WriteGuard *guard);

/* Writes to standard error, if it is still the file that it was, and has room. */
void launch_say(const char *text);

/* In words. strerror may allocate and take a lock. */
const char *launch_cause_of(int error);

/* Runs a program with `input` as its standard input, and waits for it. Neither `wait` nor a
 * SIGCHLD handler of this process learns of it. Returns its exit status; or an errno, negated, if
 * it did not start, and -EINTR if it was killed. */
int launch_unseen(char *const arguments[], char *const environment[], const void *input,
                  size_t input_size);
