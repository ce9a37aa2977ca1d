/* Finishing the profile of `devheap run`, however the process ends.
 *
 * Another Python process, the finisher, turns the recording into a profile. That works after
 * Python has shut down and in a signal handler, and imports nothing into the program.
 */
#pragma once

#include "sampler/recorder.h"

/* The finisher's command gets two more arguments, a task and a path, and the recording on its
 * standard input. Keeps the three pointers. A short-lived child leaves its recording to the
 * finisher of `first_process`. */
void ending_arrange(Recorder *recorder, char **command, char **environment, int first_process);

/* Has the profile finished before a signal that asks the process to end kills it. To be repeated
 * whenever the program may have restored a signal's default, as uvicorn does to die of it. */
void ending_watch_signals(void);

/* Has a second finisher write the CPU profile and the trace, from what `take_image` returns. It
 * may be called in a signal handler, and gives NULL in a child. */
void ending_add_cpu_image(Header *(*take_image)(void *source, size_t *size), void *source);

/* Stops the recorder and waits for its file, once in each process. */
void ending_finish(void);
void ending_finish_before_exec(void);

/* Has the finisher write what is recorded so far to `path`. Returns what `launch_unseen` does. */
int ending_dump(const char *path);
