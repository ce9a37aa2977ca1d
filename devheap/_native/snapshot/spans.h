/* Finds the block of memory that a word may point to, so that pointers can be followed through
 * C and C++ structures whose layout we do not know.
 *
 * glibc's blocks and pymalloc's are found exactly, from those allocators' own bookkeeping. Of any
 * other allocator we know only the sampled blocks, and must guess where the others end. */
#pragma once

#include "sampler/recorder.h"
#include "snapshot/list.h"
#include "system/memory_map.h"
#include "system/peek.h"

typedef enum {
    SPAN_EXACT,
    SPAN_SAMPLED, /* It also stands for the blocks of its allocator that were not sampled. */
    SPAN_GUESSED, /* Only its start is known. It weighs nothing, since the samples stand for it. */
} SpanKind;

typedef struct __attribute__((packed, aligned(4))) {
    uint64_t address;
    uint64_t size : 56, kind : 2;
    uint64_t claim : 3, keeps_owner : 1, doubt : 2; /* These and the next are for owners.c. */
    uint32_t holding, parent;
} Span;

typedef struct {
    uint64_t start, end, resident;
    uint64_t static_end; /* Up to here it holds a library's variables. */
    AreaKind kind;
    bool is_other_allocator; /* Neither glibc nor pymalloc hands it out. */
} Region;

/* Start it zeroed. */
typedef struct {
    LIST(Region) regions; /* The process's private memory, in order. */
    LIST(Span) all;       /* The first `sorted` are in order of address, and the rest in `slots`. */
    size_t sorted;
    uintptr_t image_end; /* While the regions are listed: of the last library. */
    uint32_t *slots;
    size_t slot_count;
    PeekCache *cache; /* NULL if memory cannot be read here, and then there are no spans. */
    bool has_other_allocator, out_of_memory;
} Spans;

/* Must come before the snapshot's other tables, or they would count as the program's memory.
 * `recorder` may be NULL. */
void spans_open(Spans *spans, const Recorder *recorder);
void spans_close(Spans *spans);

/* The known span that holds the address, or NULL. Any span is valid until the next is added. */
Span *spans_find(const Spans *spans, uintptr_t address);
/* The same, but it adds the block that starts there if there seems to be one. */
Span *spans_discover(Spans *spans, uintptr_t address);

static inline bool may_be_pointer(uint64_t word)
{
    return word >= 0x10000 && word >> 48 == 0 && word % sizeof word == 0;
}
