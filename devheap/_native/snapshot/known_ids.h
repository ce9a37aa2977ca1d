/* What the process remembers of its last snapshot, so that ids last until the next. It is kept in
 * shared memory, so that a forked copy can hand it back. One snapshot at a time may change it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ROOT_ID = 1 };

typedef struct {
    uintptr_t complement; /* Of its address. The address itself would pass for a pointer to it. */
    uint32_t id, fingerprint;
} KnownId;

typedef struct {
    uint64_t series;   /* The same for snapshots whose ids can be compared. */
    uint64_t sequence; /* Counts those. */
    uint32_t last_id;
    bool is_whole;
    size_t count, capacity;
    KnownId items[];
} KnownIds;

/* Waits for any other snapshot, without the GIL. */
void known_ids_lock(void);
void known_ids_unlock(void);

/* The rest need the lock. NULL if nothing is remembered. */
const KnownIds *known_ids(void);
void known_ids_forget(void);

/* An empty successor with room for this many, or NULL. It takes over the counting of ids. */
KnownIds *known_ids_begin_next(size_t capacity);
/* Makes the successor the one to remember. If it is not whole, a new series begins. */
void known_ids_end_next(void);

/* Sets this many ids aside, and gives the last. It needs only the GIL. */
uint32_t reserve_ids(uint32_t count);
