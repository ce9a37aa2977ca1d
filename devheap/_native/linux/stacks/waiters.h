/* The Python threads that are waiting inside a library, without the GIL. What that library's own
 * threads allocate goes to the line that waits, if only one thread does. */
#pragma once

#include "cpython/stack.h"
#include "linux/loader/libraries.h"

typedef struct Waiter {
    _Atomic unsigned state;
    uintptr_t thread;
    Library *library;
    StackTop top;
} Waiter;

/* By the thread itself, as it lets go of the GIL, and before it takes it again. */
void waiter_begin(Library *library);
void waiter_end(void);

/* Around a call from the library back into Python. */
void waiter_interrupt(void);
void waiter_resume(void);

/* The one thread that waits for `library`, or NULL. It cannot go back into Python until it has
 * been given back, so its frames and their code stay as they are. */
Waiter *waiter_borrow(const Library *library);
void waiter_give_back(Waiter *waiter);

/* Forgets them all, and takes new ones only while `is_on`. */
void waiters_reset(bool is_on);
void waiters_reset_after_fork(void);
