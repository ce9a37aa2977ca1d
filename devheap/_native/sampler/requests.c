#include <Python.h>

#include "sampler/requests.h"

#include "platform/pages.h"

enum { MOST_WAITING = 1 << 16, SAMPLES_UNTIL_OVERDUE = 16 };

struct WaitingSample {
    uint64_t request;
    uint64_t peak_stamp;
    Block block;
};

static void (*ask_for_route)(RequestState *);

void requests_when_overdue(void (*ask)(RequestState *))
{
    ask_for_route = ask;
}

void requests_note_sample(Recorder *recorder, RequestState *request, const Block *block)
{
    if (recorder->waiting == NULL)
        recorder->waiting = pages_new(MOST_WAITING * sizeof *recorder->waiting);
    if (recorder->waiting == NULL || recorder->waiting_count == MOST_WAITING)
        return;
    recorder->waiting[recorder->waiting_count++] =
        (struct WaitingSample){request->id, recorder->store.header->peak_stamp, *block};
    uint32_t count = __atomic_add_fetch(&request->samples_waiting, 1, __ATOMIC_SEQ_CST);
    if (count % SAMPLES_UNTIL_OVERDUE == 0)
        ask_for_route(request);
}

void requests_drop_sample(Recorder *recorder, const Block *block)
{
    for (uint32_t at = recorder->waiting_count; at-- > 0;) {
        if (recorder->waiting[at].block.ordinal == block->ordinal) {
            recorder->waiting[at] = recorder->waiting[--recorder->waiting_count];
            return;
        }
    }
}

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
        block = mappings_find(&recorder->mappings, sampled->address, sampled->address + 1);
    return block && block->ordinal == sampled->ordinal && block->size == sampled->size ? block
                                                                                       : NULL;
}

static void move_sample(Recorder *recorder, const struct WaitingSample *sample, PyObject *route)
{
    Store *store = &recorder->store;
    uint32_t from = sample->block.node, to;
    while ((to = routed_node(store, from, route)) == NO_ROOM) {
        if (!store_can_grow(store) || !recorder_rebuild(recorder))
            return;
    }
    Block *live = live_block(recorder, &sample->block);
    if (to != from)
        store_transfer(store, from, to, block_tally(&sample->block), live, sample->peak_stamp);
    if (live != NULL)
        live->node = to;
}

void requests_settle(RequestState *request)
{
    FOR_EACH_RECORDER(recorder) {
        uint32_t kept = 0;
        for (uint32_t at = 0; at < recorder->waiting_count; at++) {
            if (recorder->waiting[at].request == request->id)
                move_sample(recorder, &recorder->waiting[at], request->route);
            else
                recorder->waiting[kept++] = recorder->waiting[at];
        }
        recorder->waiting_count = kept;
    }
    request->samples_waiting = 0;
}

/* A sample whose node was folded goes to the root, which has no labels to change. */
void requests_renumber(Recorder *recorder, const uint32_t *new_ids)
{
    for (uint32_t at = 0; at < recorder->waiting_count; at++)
        recorder->waiting[at].block.node = new_ids[recorder->waiting[at].block.node];
}

void requests_forget(Recorder *recorder)
{
    pages_free(recorder->waiting, MOST_WAITING * sizeof *recorder->waiting);
    recorder->waiting = NULL;
    recorder->waiting_count = 0;
}
