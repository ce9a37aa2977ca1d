#include "sampler/history.h"

#include <stdatomic.h>

#include "platform/pages.h"
#include "platform/system.h"

enum { FIRST_STEP = 256 * 1024 };
#define END_OF_LIST UINT32_MAX

static uint64_t *point_count(const Store *store)
{
    return &store->header->sections[SECTION_POINTS].count;
}

static void set_change_count(Store *store, uint32_t count)
{
    store->header->sections[CHANGES].count = store->used[CHANGES] = count;
}

void history_begin(Header *header)
{
    header->next_point_at = header->history_step = FIRST_STEP;
    header->first_changed = END_OF_LIST;
}

/* What thinning knows of a node: its level at the last point kept, and its change since. */
typedef struct {
    float level;
    uint32_t change_end;
} Merging;

/* Merges the changes up to `end` into one for each node, from `kept` on. Returns their end. */
static uint32_t merge_changes(Change *changes, uint32_t next, uint32_t end, uint32_t kept,
                              Merging *nodes)
{
    uint32_t merged = kept;
    for (; next < end; next++) {
        Change change = changes[next];
        Merging *node = &nodes[change.node];
        if (node->change_end == 0)
            node->change_end = ++merged;
        else if (changes[node->change_end - 1].floor < change.floor)
            change.floor = changes[node->change_end - 1].floor;
        changes[node->change_end - 1] = change;
    }
    for (uint32_t at = kept; at < merged; at++) {
        Change change = changes[at];
        float before = nodes[change.node].level;
        nodes[change.node] = (Merging){change.level, 0};
        if (change.level != before || change.floor != before)
            changes[kept++] = change;
    }
    return kept;
}

void history_thin(Store *store)
{
    Header *header = store->header;
    size_t size = store->used[NODES] * sizeof(Merging);
    Merging *nodes = pages_new(size);
    if (nodes == NULL)
        return;
    header->history_edits++;
    atomic_thread_fence(memory_order_release);
    uint64_t step = header->history_step *= 2, last_activity = 0, count = 0;
    uint32_t next = 0, kept = 0;
    for (uint64_t at = 0; at < *point_count(store); at++) {
        Point point = header->points[at];
        if (point.activity / step == last_activity / step && at + 1 < *point_count(store))
            continue;
        last_activity = point.activity;
        kept = merge_changes(store->changes, next, (uint32_t)point.change_end, kept, nodes);
        next = (uint32_t)point.change_end;
        point.change_end = kept;
        header->points[count++] = point;
    }
    *point_count(store) = count;
    set_change_count(store, kept);
    atomic_thread_fence(memory_order_release);
    header->history_edits++;
    pages_free(nodes, size);
}

bool history_add_point(Store *store)
{
    Header *header = store->header;
    for (int tries = 0; tries < 64 && header->activity / header->history_step >= MOST_POINTS - 2;
         tries++)
        history_thin(store);
    if (*point_count(store) == MOST_POINTS)
        return true;
    uint32_t count = store->used[CHANGES];
    for (uint32_t id = (uint32_t)header->first_changed; id != END_OF_LIST;) {
        const Node *node = &store->nodes[id];
        if (node->live.bytes != node->level || node->floor != node->level) {
            if (count == store->capacity[CHANGES]) {
                store->full = CHANGES;
                return false;
            }
            store->changes[count++] = (Change){id, (float)node->live.bytes, (float)node->floor};
        }
        id = node->next_changed;
    }
    header->duration = system_time() - header->start_time;
    header->rss = system_rss();
    header->points[*point_count(store)] =
        (Point){header->duration, header->activity, header->live, header->rss, count};
    set_change_count(store, count);
    atomic_thread_fence(memory_order_release);
    ++*point_count(store);
    while (header->first_changed != END_OF_LIST) {
        Node *node = &store->nodes[header->first_changed];
        header->first_changed = node->next_changed;
        node->next_changed = 0;
    }
    header->next_point_at = (header->activity / header->history_step + 1) * header->history_step;
    return true;
}

void history_copy(const Store *old, Store *new, const uint32_t *new_ids)
{
    uint32_t next = 0, count = 0;
    for (uint64_t at = 0; at < *point_count(new); at++) {
        Point *point = &new->header->points[at];
        for (; next < point->change_end; next++) {
            Change change = old->changes[next];
            if ((change.node = new_ids[change.node]) != 0)
                new->changes[count++] = change;
        }
        point->change_end = count;
    }
    set_change_count(new, count);
    new->header->first_changed = END_OF_LIST;
    for (uint32_t id = NODE_OTHER; id < new->used[NODES]; id++) {
        if (new->nodes[id].next_changed != 0) {
            new->nodes[id].next_changed = (uint32_t)new->header->first_changed;
            new->header->first_changed = id;
        }
    }
}
