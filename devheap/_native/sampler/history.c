#include "sampler/history.h"

#include <string.h>

#include "sampler/outline.h"
#include "sampler/pages.h"
#include "system/system.h"

enum { FIRST_STEP = 256 * 1024, MOST_REGULAR = 64, MOST_OTHERS = 160, TIME_PARTS = 48 };
#define MILLISECOND UINT64_C(1000000)

static uint64_t larger(uint64_t one, uint64_t other)
{
    return one > other ? one : other;
}

void history_begin(Header *header)
{
    header->next_point_at = header->history_step = FIRST_STEP;
    header->first_changed = NO_NODE;
}

void history_note_rss(Header *header, uint64_t rss)
{
    header->rss = rss;
    header->highest_rss = larger(header->highest_rss, rss);
}

/* What thinning knows of a node: its level at the last point kept, and its change since. */
typedef struct {
    float level_plus_one; /* 0 while it is not known. */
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
        float before = nodes[change.node].level_plus_one;
        nodes[change.node] = (Merging){change.level + 1, 0};
        if (change.level + 1 != before || change.floor != change.level)
            changes[kept++] = change;
    }
    return kept;
}

static void merge_points(Store *store, const bool is_kept[], Merging *nodes)
{
    Point *points = store->points;
    uint32_t count = 0;
    while (count < store->used[POINT_TABLE] && is_kept[count])
        count++;
    uint32_t next = count ? (uint32_t)points[count - 1].change_end : 0, kept = next;
    store_rewrite_from(store, POINT_TABLE, 0);
    store_rewrite_from(store, CHANGES, kept);
    uint64_t highest = 0, highest_rss = 0;
    for (uint32_t at = count; at < store->used[POINT_TABLE]; at++) {
        Point point = points[at];
        point.highest = highest = larger(highest, point.highest);
        point.highest_rss = highest_rss = larger(highest_rss, point.highest_rss);
        if (!is_kept[at])
            continue;
        kept = merge_changes(store->changes, next, (uint32_t)point.change_end, kept, nodes);
        next = (uint32_t)point.change_end;
        point.change_end = kept;
        points[count++] = point;
        highest = highest_rss = 0;
    }
    store->used[POINT_TABLE] = count;
    store->used[CHANGES] = kept;
}

static void double_step(Store *store)
{
    uint64_t step = store->header->history_step *= 2, last_activity = 0;
    store_rewrite_from(store, POINT_TABLE, 0);
    for (Point *point = store->points; point < store->points + store->used[POINT_TABLE]; point++) {
        point->is_regular = point->is_regular && point->activity / step != last_activity / step;
        last_activity = point->is_regular ? point->activity : last_activity;
    }
}

static void thin(Store *store, int most_others)
{
    Header *header = store->header;
    size_t size = store->used[NODES] * sizeof(Merging);
    Merging *nodes = pages_new(size);
    if (nodes == NULL)
        return;
    bool is_kept[MOST_POINTS];
    DroppedPeaks dropped = outline_choose(store->points, (int)store->used[POINT_TABLE], most_others,
                                          header->duration / (TIME_PARTS / 2), is_kept);
    merge_points(store, is_kept, nodes);
    pages_free(nodes, size);
    header->dropped_peaks += dropped.count;
    header->highest_dropped = larger(header->highest_dropped, dropped.highest);
    /* A program that rises and falls all the time would have us do little else. */
    if (header->duration - store->last_thinning < 100 * MILLISECOND && store->last_thinning != 0) {
        uint64_t top = 0;
        for (uint32_t at = store->used[POINT_TABLE] - 1;
             at + 16 > store->used[POINT_TABLE] && at > 0; at--)
            top = larger(top, store->points[at].highest);
        store->ignored_level = top + top / 16;
        store->ignored_until = header->start_time + header->duration + 500 * MILLISECOND;
    }
    store->last_thinning = header->duration;
}

/* False if the table is full. */
static bool log_changes(Store *store)
{
    uint32_t count = store->used[CHANGES];
    for (uint32_t id = (uint32_t)store->header->first_changed; id != NO_NODE;) {
        const Node *node = &store->nodes[id];
        Change change = {id, (float)node->live.bytes, (float)node->floor};
        if (change.level != node->level || change.floor != node->level) {
            if (count == store->capacity[CHANGES] && !store_grow(store, CHANGES))
                return false;
            store->changes[count++] = change;
        }
        id = node->next_changed;
    }
    store->used[CHANGES] = count;
    return true;
}

static void add_point(Store *store, bool wants_rss)
{
    Header *header = store->header;
    bool is_regular = header->activity >= header->next_point_at;
    while (header->activity / header->history_step >= MOST_REGULAR)
        double_step(store);
    header->next_point_at = (header->activity / header->history_step + 1) * header->history_step;
    header->duration = system_time() - header->start_time;
    store->next_point_time = header->start_time + header->duration +
                             larger(50 * MILLISECOND, header->duration / TIME_PARTS);
    store->level_at_point = header->live;
    if (store->used[POINT_TABLE] == MOST_POINTS)
        thin(store, MOST_OTHERS);
    for (int others = MOST_OTHERS / 2;
         store->used[POINT_TABLE] == MOST_POINTS || !log_changes(store); others /= 2) {
        if (others == 0)
            return;
        if (others < MOST_OTHERS / 4)
            double_step(store);
        thin(store, others);
    }
    if (wants_rss || is_regular || header->duration - store->last_rss_time > MILLISECOND) {
        history_note_rss(header, system_rss());
        store->last_rss_time = header->duration;
    }
    if (is_regular)
        store->threads = system_program_threads();
    store->points[store->used[POINT_TABLE]++] = (Point){
        header->duration, header->activity,    header->live, header->rss,   store->used[CHANGES],
        header->highest,  header->highest_rss, is_regular,   store->threads};
    header->highest = header->live;
    header->highest_rss = header->rss;
    header->point_stamp++;
    while (header->first_changed != NO_NODE) {
        Node *node = &store->nodes[header->first_changed];
        header->first_changed = node->next_changed;
        node->next_changed = 0;
    }
}

static bool is_a_step(const Store *store, uint64_t from, uint64_t to, uint64_t coarse_time)
{
    uint64_t higher = larger(from, to), distance = higher - (from + to - higher);
    return distance >= larger(LEAST_STEP, higher / 128) &&
           (higher > store->ignored_level || coarse_time > store->ignored_until);
}

void history_before_jump(Store *store, int64_t change)
{
    const Header *header = store->header;
    uint64_t now = system_time();
    bool is_large = change >= LEAST_SPIKE / 4 || change <= -LEAST_SPIKE / 4;
    if (is_a_step(store, header->live, header->live + (uint64_t)change, now) &&
        (is_large || now - header->start_time - header->duration > MILLISECOND))
        add_point(store, is_large);
}

void history_keep_up(Store *store, uint64_t coarse_time)
{
    const Header *header = store->header;
    if (header->activity >= header->next_point_at || coarse_time >= store->next_point_time ||
        is_a_step(store, store->level_at_point, header->live, coarse_time))
        add_point(store, false);
}

void history_copy(const Store *old, Store *new, const uint32_t *new_ids)
{
    uint32_t next = 0, count = 0;
    new->used[POINT_TABLE] = old->used[POINT_TABLE];
    memcpy(new->points, old->points, old->used[POINT_TABLE] * sizeof(Point));
    for (Point *point = new->points; point < new->points + new->used[POINT_TABLE]; point++) {
        for (; next < point->change_end; next++) {
            Change change = old->changes[next];
            if ((change.node = new_ids[change.node]) != 0)
                new->changes[count++] = change;
        }
        point->change_end = count;
    }
    new->used[CHANGES] = count;
    new->header->first_changed = NO_NODE;
    for (uint32_t id = NODE_OTHER; id < new->used[NODES]; id++) {
        if (new->nodes[id].next_changed != 0) {
            new->nodes[id].next_changed = (uint32_t)new->header->first_changed;
            new->header->first_changed = id;
        }
    }
}
