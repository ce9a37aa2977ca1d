/* The page ledger: counts what an allocator uses of the address space that it reserved, when we
 * cannot see its blocks. A scan asks the kernel which pages are resident, and charges the new ones
 * to the last call into such a library. These need the lock, unless they say otherwise. */
#pragma once

#include "linux/loader/libraries.h"
#include "sampler/stack_copy.h"

/* With no `owner`, the range was there before us, and only what it gains will count. */
void ledger_add_range(uintptr_t start, size_t size, Library *owner);
/* True if any of it was in the ledger. */
bool ledger_remove_range(uintptr_t start, size_t size);

/* A block was sampled here, so the allocator that owns the range is counted already. */
void ledger_yield_to_block(uintptr_t address);
void ledger_yield_to_library(const Library *library);

typedef struct {
    bool is_brief; /* It takes a few milliseconds. */
    /* If positive: RSS has grown by this much and nothing was given back, so the scan may stop once
     * it has found as much. */
    int64_t growth;
} LedgerScan;

/* False if the next scan must go on with what this one left. */
bool ledger_scan(LedgerScan scan);
bool ledger_has(uintptr_t start, uintptr_t end);
/* How much of a range was resident in the ledger at the last scan. */
uint64_t ledger_resident_bytes(uintptr_t start, uintptr_t end);

void ledger_clear(void);
void ledger_forked(bool intact);

/* These two need no lock. */
extern __attribute__((visibility("hidden"))) bool ledger_has_ranges;
bool ledger_may_grow_in(const Library *called);
