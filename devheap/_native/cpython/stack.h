/* Reading the calling thread's Python stack, without allocating and without needing the GIL:
 * a thread's own frames, and the code that they hold, cannot change while it is in C. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An instruction of a code object. */
typedef struct {
    void *code;
    int32_t index;
    /* Changes when a code object at this address is freed, so that a site can be a cache key. */
    uint32_t generation;
} Site;

enum { NOT_A_PYTHON_THREAD = -1 };

/* Innermost first. Returns how many were read, or NOT_A_PYTHON_THREAD. */
int stack_read(Site *sites, int capacity);

bool thread_is_attached(void);

/* Starts keeping generations. Needs the GIL. */
void stack_watch_code(void);
uint32_t stack_code_generation(const void *code);

/* From here on Python may free the state of a thread that does not hold the GIL. */
void stack_forbid_detached_reads(void);

/* Has Python call `function` between two instructions. Safe inside an allocator. */
bool call_at_safe_point(int (*function)(void *));
