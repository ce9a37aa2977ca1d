/* A recorder's call tree and its history. layout.h describes the entries. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "sampler/layout.h"

enum {
    FRAME_ROOT,
    FRAME_OTHER,
    FRAME_TRUNCATED,
    FRAME_NO_PYTHON,
    FRAME_NATIVE_THREAD,
    FRAME_STACKS
};
enum { NODE_ROOT, NODE_OTHER };
enum { NO_LABELS = 0 };
#define NO_ROOM UINT32_MAX

/* Ends a list of nodes. */
#define NO_NODE UINT32_MAX

typedef enum { TEXT, FRAMES, NODES, CHANGES, POINT_TABLE, TABLE_COUNT } Table;
enum { INDEXED_TABLE_COUNT = CHANGES };

static const size_t ENTRY_SIZE[TABLE_COUNT] = {1, sizeof(Frame), sizeof(Node), sizeof(Change),
                                               sizeof(Point)};

typedef struct {
    Header *header; /* Its facts follow it. */
    union {
        struct {
            char *text;
            Frame *frames;
            Node *nodes;
            Change *changes;
            Point *points;
        };
        void *tables[TABLE_COUNT];
    };
    uint32_t capacity[TABLE_COUNT], used[TABLE_COUNT];
    uint32_t *index[INDEXED_TABLE_COUNT]; /* Hash tables. */
    uint32_t string_count;
    Table full; /* The table that last had no room. */

    /* For mirror.c: how many entries the file has, and the nodes that have changed since. */
    uint32_t saved[TABLE_COUNT], first_unsaved;
    bool is_rewritten, needs_new_file;

    /* For history.c. */
    uint64_t level_at_point, next_point_time, last_rss_time;
    uint32_t threads; /* At the last regular point. */
    uint64_t last_thinning, ignored_level, ignored_until;
} Store;

/* Where the tables lie in a file or an image. */
typedef struct {
    uint32_t room[TABLE_COUNT];
    size_t offsets[TABLE_COUNT], size;
} StoreLayout;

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

/* NO_ROOM if it is not there. */
uint32_t store_find_text(const Store *store, const char *text, size_t size);
const char *store_read_text(const Store *store, uint32_t offset, size_t *size);

void store_add(Store *store, uint32_t node, Tally amount);
void store_subtract(Store *store, uint32_t node, Tally amount);
/* Gives one node what was added to another. */
void store_transfer(Store *store, uint32_t from, uint32_t to, Tally amount, bool is_live,
                    bool is_in_peak);

/* Adds one to a LABEL_COUNTER. */
void store_count(Store *store, uint32_t node);

/* Doubles a table, which may move. No id changes. False at its cap, and without memory. */
bool store_grow(Store *store, Table table);
bool store_is_crowded(const Store *store);

/* Folds the stacks that hold nothing into (other). `new_ids` starts zeroed, and gets each kept
 * node's new id. Frames get new ids too. False without memory. */
bool store_fold(Store *store, uint32_t *new_ids);

/* Must come before entries change in place, other than nodes. */
void store_rewrite_from(Store *store, Table table, uint32_t first);
/* Has everything count as unsaved. */
void store_forget_saving(Store *store);

StoreLayout store_layout(const Store *store, const uint32_t room[TABLE_COUNT]);
/* Lists the tables in a copy of the header. */
void store_describe(const Store *store, const StoreLayout *layout, Header *header);

/* A store that reads an image's tables. It must not be changed or closed. */
Store store_of_image(Header *image);

/* An image: the used part of each table, with `extra` bytes after them for `image_add_section`.
 * Free it with `pages_free`. */
Header *store_copy(const Store *store, size_t extra, size_t *size);
/* Returns where the section's entries go. All but the last must be a multiple of 8 bytes. */
void *image_add_section(Header *image, SectionKind kind, size_t entry_size, size_t count);
