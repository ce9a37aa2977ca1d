/* How each node's live bytes have changed over the run, in bounded room.
 *
 * A point is added for each `history_step` bytes that the program allocates, so an idle program
 * adds none. When the points run out, the step doubles and neighbouring points merge.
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
    node->level = node->floor = node->live.bytes;
    node->next_changed = (uint32_t)store->header->first_changed;
    store->header->first_changed = id;
}

static inline bool history_point_is_due(const Store *store)
{
    return store->header->activity >= store->header->next_point_at;
}

/* False if the table of changes must grow first. */
bool history_add_point(Store *store);
/* Makes room in a table of changes that cannot grow. */
void history_thin(Store *store);

/* For `store_rebuild`. A node whose new id is 0 loses its history. */
void history_copy(const Store *old, Store *new, const uint32_t *new_ids);
