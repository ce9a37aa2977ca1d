/* Starting the finisher, and speaking to the user. All of it is safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Notes which files are standard output and standard error. Should the program close them, their
 * numbers may come to mean its own files, and from then on we leave those numbers alone. */
void launch_remember_streams(void);

/* Between the two, a write of this thread's that fails draws no SIGPIPE or SIGXFSZ. */
typedef struct {
    uint64_t room[32];
} WriteGuard;
typedef enum { BLOCK_WRITE_SIGNALS, BLOCK_ALL_SIGNALS } Blocking;
void launch_begin_writing(WriteGuard *guard, Blocking blocking);
void launch_end_writing(const WriteGuard *guard);

/* Writes to standard error, if it is still the file that it was, and has room. */
void launch_say(const char *text);

/* Runs a program with `input` as its standard input, and waits for it. On Linux, neither `wait` nor
 * a SIGCHLD handler of this process learns of it. Returns its exit status; or an errno, negated, if
 * it did not start, and -EINTR if it was killed. */
int launch_unseen(char *const arguments[], char *const environment[], const void *input,
                  size_t input_size);

/* Has `finish` called when C code calls `exit`, where that is safe. */
void launch_call_at_exit(void (*finish)(void));

/* Has `finish` called before a signal that asks the process to end kills it. To be repeated
 * whenever the program may have restored a signal's default, as uvicorn does to die of it.
 * `may_finish` returns false to put the signal off, and then sees that it is raised again. */
void launch_watch_signals(bool (*may_finish)(int signal_number), void (*finish)(void));
