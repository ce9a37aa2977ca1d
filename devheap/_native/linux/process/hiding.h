/* Keeps our signals from a program that waits for signals, or that takes the ticker's. */
#pragma once

#include <signal.h>

/* Waits for the loader, so must not have the GIL. The hooks pass calls through when idle. */
void hiding_install(void);

/* The program never receives this signal by waiting for it. Just before it sets an action of its
 * own for the signal, `give_up` is called, perhaps in a signal handler. */
void hiding_reserve(int number, void (*give_up)(int number));

/* A handler of ours that blocks all signals calls this, so that it does not end a `pause`. */
void hiding_note_handler(int number, const ucontext_t *context);
