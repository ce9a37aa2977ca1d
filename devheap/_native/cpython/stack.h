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

/* Where a walk begins. */
typedef struct {
    void *thread_state, *frame;
    bool is_python_thread;
} StackTop;

StackTop stack_top(void);
bool stack_is_own_top(StackTop top);

/* Innermost first; returns how many were read. Another thread may call it while the stack's own
 * thread is held in C, and gets 0 if that has moved on. */
int stack_read_from(StackTop top, Site *sites, int capacity);

/* One call of the interpreter from C, which runs one or more Python frames. */
typedef struct {
    uintptr_t stack_address;
    int site_end; /* Its frames follow those of the loop before, up to here. */
} EvalLoop;

/* For the first `site_count` frames, innermost first. Returns how many there are. */
int stack_read_loops(StackTop top, int site_count, EvalLoop *loops, int capacity);

bool thread_is_attached(void);
bool thread_is_of_main_interpreter(void);
bool interpreter_is_alone(void);
bool python_is_shutting_down(void);

/* Starts keeping generations. Needs the GIL. */
void stack_watch_code(void);
uint32_t stack_code_generation(const void *code);

/* From here on Python may free the state of a thread that does not hold the GIL. */
void stack_forbid_detached_reads(void);

/* Has Python call `function` between two instructions. Safe inside an allocator. */
bool call_at_safe_point(int (*function)(void *));
