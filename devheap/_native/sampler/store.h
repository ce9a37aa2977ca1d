/* A recorder's call tree, in one piece of memory that can be a mapped file, so that it outlives
 * SIGKILL. layout.h describes that memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "sampler/layout.h"

enum { FRAME_ROOT, FRAME_OTHER, FRAME_TRUNCATED, FRAME_NO_PYTHON, FRAME_NATIVE_THREAD };
enum { NODE_ROOT, NODE_OTHER };
enum { NO_LABELS = 0 };
#define NO_ROOM UINT32_MAX

typedef SectionKind Table;

typedef struct {
    Header *header;
    size_t size;
    char *text;
    Frame *frames;
    Node *nodes;
    Change *changes;
    uint32_t capacity[TABLE_COUNT], used[TABLE_COUNT];
    uint32_t *index[CHANGES]; /* Hash tables, in private memory. */
    uint32_t string_count;
    Table full; /* The table that last had no room. */
} Store;

/* What a recording starts from. `facts` must outlive any store that is opened with them. */
typedef struct {
    uint64_t flags, interval, depth;
    const char *facts;
    size_t facts_size;
} Settings;

/* False without memory. */
bool store_open(Store *store, const Settings *settings);
void store_close(Store *store);

/* These find or add an entry, and give NO_ROOM when a table is full. */
uint32_t store_text(Store *store, const char *text, size_t size);
uint32_t store_frame(Store *store, Frame frame);
uint32_t store_child(Store *store, uint32_t parent, uint32_t frame);
uint32_t store_leaf(Store *store, uint32_t parent, uint32_t frame, uint32_t labels,
                    MemoryKind memory);

const char *store_read_text(const Store *store, uint32_t offset, size_t *size);

void store_add(Store *store, uint32_t node, Tally amount);
void store_subtract(Store *store, uint32_t node, Tally amount);
/* Gives one node what was added to another. `peak_stamp` is the header's from before then. */
void store_transfer(Store *store, uint32_t from, uint32_t to, Tally amount, bool is_live,
                    uint64_t peak_stamp);

bool store_can_grow(const Store *store);
bool store_is_crowded(const Store *store);

/* Copies a store into a new one whose full table is larger. At the cap, stacks that hold nothing
 * are folded into (other) instead. `new_ids` gets each kept node's new id, and starts zeroed. */
bool store_rebuild(const Store *old, Store *new, uint32_t *new_ids);

/* Points the store at a copy of its memory. */
void store_move(Store *store, void *copy);

/* An image: the used part of each table, with `extra` bytes after them for `image_add_section`.
 * Free it with `pages_free`. */
Header *store_copy(const Store *store, size_t extra, size_t *size);
/* Returns where the section's entries go. All but the last must be a multiple of 8 bytes. */
void *image_add_section(Header *image, SectionKind kind, size_t entry_size, size_t count);
