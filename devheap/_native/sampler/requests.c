#include <Python.h>

#include "sampler/requests.h"

enum { SAMPLES_UNTIL_OVERDUE = 16, OVERDUE_BLOCK = 1 << 20, MOST_COUNTERS = 1024 };

static void (*ask_for_route)(RequestState *);

/* The node's sibling that has the route in place of UNKNOWN_ROUTE. */
static uint32_t routed_node(Store *store, uint32_t id, PyObject *route)
{
    static char text[LONGEST_ROUTE * 2 + LONGEST_LABELS];
    const Node *node = &store->nodes[id];
    size_t size, route_size = (size_t)PyBytes_GET_SIZE(route);
    const char *labels = store_read_text(store, node->labels, &size);
    if (size < sizeof UNKNOWN_ROUTE || size + route_size > sizeof text)
        return id;
    size -= sizeof UNKNOWN_ROUTE;
    memcpy(text, PyBytes_AS_STRING(route), route_size);
    memcpy(text + route_size, labels + sizeof UNKNOWN_ROUTE, size);
    uint32_t routed = store_text(store, text, route_size + size);
    return routed == NO_ROOM ? NO_ROOM
                             : store_leaf(store, node->parent, node->frame, routed, node->memory);
}

static Block *live_block(Recorder *recorder, const Block *sampled)
{
    Block *block = blocks_find(&recorder->blocks, sampled->address);
    if (block == NULL)
        block = ranges_find(&recorder->mappings, sampled->address, sampled->address + 1);
    return block && block->ordinal == sampled->ordinal && block->size == sampled->size ? block
                                                                                       : NULL;
}

static void move_sample(Recorder *recorder, const WaitingSample *sample, PyObject *route)
{
    Store *store = &recorder->store;
    uint32_t from = sample->block.node, to;
    while ((to = routed_node(store, from, route)) == NO_ROOM) {
        if (!store_grow(store, store->full))
            return;
    }
    Block *live = live_block(recorder, &sample->block);
    uint64_t peak = store->header->peak_stamp;
    if (to != from)
        store_transfer(store, from, to, block_tally(&sample->block), live,
                       sample->first_peak <= peak && peak <= sample->last_peak);
    if (live != NULL)
        live->node = to;
}

static void settle(RequestState *request)
{
    FOR_EACH_RECORDER(recorder) {
        Waiting *waiting = &recorder->waiting;
        uint32_t kept = 0;
        uint64_t moved = 0;
        for (uint32_t at = 0; at < waiting->count; at++) {
            const WaitingSample *sample = &waiting->samples[at];
            if (sample->request != request->id) {
                waiting->samples[kept++] = *sample;
                continue;
            }
            move_sample(recorder, sample, request->route);
            moved += block_tally(&sample->block).bytes;
        }
        waiting->count = kept;
        if (moved >= OVERDUE_BLOCK)
            recorder_save_soon(recorder);
    }
    request->samples_waiting = 0;
}

/* Another thread may have set the route after the stack was copied. */
static void review(RequestState *request, const Block *block)
{
    if (__atomic_load_n(&request->route, __ATOMIC_SEQ_CST))
        settle(request);
    else if (request->samples_waiting % SAMPLES_UNTIL_OVERDUE == 0 || block->size >= OVERDUE_BLOCK)
        ask_for_route(request);
}

void requests_when_overdue(void (*ask)(RequestState *))
{
    ask_for_route = ask;
    waiting_set_reviewer(review);
}

/* A label with endless values gets counters only for those that samples have. */
static void count_label(const char *text, size_t size)
{
    FOR_EACH_RECORDER(recorder) {
        Store *store = &recorder->store;
        uint32_t nodes = store->used[NODES];
        uint32_t labels = recorder->counter_count < MOST_COUNTERS
                              ? store_text(store, text, size)
                              : store_find_text(store, text, size);
        uint32_t node = labels == NO_ROOM
                            ? NO_ROOM
                            : store_leaf(store, NODE_OTHER, FRAME_OTHER, labels, LABEL_COUNTER);
        recorder->counter_count += store->used[NODES] - nodes;
        if (node != NO_ROOM)
            store_count(store, node);
    }
}

void requests_note_route(RequestState *request)
{
    if (recorders == NULL || lane.locked)
        return;
    countdown_lock();
    count_label(PyBytes_AS_STRING(request->route), (size_t)PyBytes_GET_SIZE(request->route));
    if (request->samples_waiting > 0)
        settle(request);
    countdown_unlock();
}

void requests_count_label(const char *text, size_t size)
{
    if (recorders == NULL || lane.locked || size > LONGEST_LABELS)
        return;
    countdown_lock();
    count_label(text, size);
    countdown_unlock();
}
