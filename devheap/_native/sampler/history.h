/* How each node's live bytes have changed over the run, in bounded room.
 *
 * A point is added for each `history_step` bytes that the program allocates, whenever the total has
 * moved by a step of its own, and at intervals of time while the program is active. When the points
 * run out, those that matter least to the curve's shape merge into the next: see outline.h.
 */
#pragma once

#include "sampler/store.h"

void history_begin(Header *header);

/* Must come before each change to a node's live bytes. */
static inline void history_watch(Store *store, uint32_t id)
{
    Node *node = &store->nodes[id];
    if (node->next_changed != 0)
        return;
    node->floor = node->live.bytes;
    node->level = (float)node->floor;
    node->point_stamp = (uint32_t)store->header->point_stamp;
    node->next_changed = (uint32_t)store->header->first_changed;
    store->header->first_changed = id;
}

/* A smaller change than this makes no point of its own. */
enum { LEAST_STEP = 2 << 20 };

/* Must come before a change of at least LEAST_STEP, so that the curve shows it as sudden. */
void history_before_jump(Store *store, int64_t change);
/* Must follow each change. Adds a point if one is due. */
void history_keep_up(Store *store, uint64_t coarse_time);
void history_note_rss(Header *header, uint64_t rss);

/* For `store_fold`. A node whose new id is 0 loses its history. */
void history_copy(const Store *old, Store *new, const uint32_t *new_ids);
