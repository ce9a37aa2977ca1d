/* How to get from a function's frame to its caller's, from the `.eh_frame` tables that C++
 * exceptions need. Stripped libraries keep those. Nothing here allocates or takes a lock. */
#pragma once

#include "linux/loader/libraries.h"

/* A frame's base (DWARF's CFA) is the stack pointer as it was before the call. */
typedef enum {
    BASE_UNKNOWN,
    BASE_FROM_STACK_POINTER,
    BASE_FROM_FRAME_POINTER,
    BASE_STORED_NEAR_FRAME_POINTER, /* In a function that realigns its stack. */
} BaseKind;

typedef enum {
    REGISTER_UNCHANGED,
    REGISTER_NEAR_BASE,
    REGISTER_NEAR_FRAME_POINTER,
    REGISTER_LOST
} SaveKind;

typedef struct {
    int32_t base_offset, return_offset, frame_pointer_offset;
    uint8_t base, return_address, frame_pointer;
} FrameRule;

/* Its base is BASE_UNKNOWN if there is no rule that we can follow. */
FrameRule frame_rule_at(const Library *library, uintptr_t address);
