/* A recorder's call tree, in one piece of memory that can be a mapped file, so that it outlives
 * SIGKILL. devheap/recording/heap.py reads this layout; a change to it needs a new version.
 *
 * An entry is whole before its table's count rises, so the file can be read whenever we die.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RECORDING_VERSION = 1 };

enum {
    RECORDING_SEALED = 1,      /* Has its blocks and its RSS. */
    RECORDING_FOLDED = 2,      /* Some stacks went into (other). */
    RECORDING_LOST_HOOKS = 4,  /* Someone took our hooks out for a time. */
    RECORDING_NATIVE = 8,      /* Sees malloc and mmap. */
    RECORDING_COMPLAINED = 16, /* The user has been told that files cannot be written. */
    RECORDING_ABANDONED = 32,  /* The recorder went on without this file. */
};

typedef struct {
    char notice[128]; /* For whoever opens the file as text. */
    uint64_t version, flags, pid, interval, depth;
    uint64_t facts_size; /* The facts follow the header. */
    uint64_t text_offset, text_size;
    uint64_t frames_offset, frame_count;
    uint64_t nodes_offset, node_count;
    uint64_t blocks_offset, block_count;
    uint64_t live, peak;
    uint64_t peak_stamp; /* Rises with each new peak. */
    uint64_t start_rss, rss, file_rss, peak_rss;
} Header;

typedef enum { FRAME_PYTHON, FRAME_INLINED, FRAME_SYNTHETIC } FrameKind;

typedef struct {
    uint32_t name, file; /* Offsets into the text, of a 16-bit size and then the bytes. */
    int32_t line;
    uint32_t kind;
    uint32_t outer; /* The frame that an inlined one lies in. */
} Frame;

/* A count is in 256ths of a block, because a sample stands for a fraction of some. */
typedef struct {
    uint64_t bytes, count;
} Tally;

typedef struct {
    uint32_t parent, frame;
    Tally live, allocated;
    /* A node that has not changed since the last peak has an old stamp, and its peak is its
     * `live`. The first change after a peak saves that here. */
    Tally at_peak;
    uint64_t stamp;
    uint64_t untouched; /* Of `allocated`, the bytes of huge blocks that never had a page. */
} Node;

enum { FRAME_ROOT, FRAME_OTHER, FRAME_TRUNCATED, FRAME_NO_PYTHON, FRAME_NATIVE_THREAD };
enum { NODE_ROOT, NODE_OTHER };
#define NO_ROOM UINT32_MAX

typedef enum { TEXT, FRAMES, NODES, TABLE_COUNT } Table;

typedef struct {
    Header *header;
    size_t size;
    char *text;
    Frame *frames;
    Node *nodes;
    uint32_t capacity[TABLE_COUNT], used[TABLE_COUNT];
    uint32_t *index[TABLE_COUNT]; /* Hash tables, in private memory. */
    uint32_t string_count;
    Table full; /* The table that last had no room. */
} Store;

/* Takes the header's settings, and the facts, from `model`. False without memory. */
bool store_open(Store *store, const Header *model, const void *facts);
void store_close(Store *store);

/* These find or add an entry, and give NO_ROOM when a table is full. */
uint32_t store_text(Store *store, const char *text, size_t size);
uint32_t store_frame(Store *store, Frame frame);
uint32_t store_child(Store *store, uint32_t parent, uint32_t frame);

void store_add(Store *store, uint32_t node, Tally amount);
void store_subtract(Store *store, uint32_t node, Tally amount);

bool store_can_grow(const Store *store);
bool store_is_crowded(const Store *store);

/* Copies a store into a new one whose full table is larger. At the cap, stacks that hold nothing
 * are folded into (other) instead. `new_ids` gets each kept node's new id, and starts zeroed. */
bool store_rebuild(const Store *old, Store *new, uint32_t *new_ids);

/* Points the store at a copy of its memory. */
void store_move(Store *store, void *copy);

/* The used part of each table, with `extra` bytes after them. Free it with `pages_free`. */
Header *store_copy(const Store *store, size_t extra, size_t *size);
