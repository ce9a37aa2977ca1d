#include "sampler/store.h"

#include <stdatomic.h>
#include <string.h>

#include "platform/pages.h"

static const char NOTICE[] = "devheap recording of a process that is running or was killed. "
                             "To finish it: devheap convert FILE -o FILE\n";
static const char *const SYNTHETIC_NAMES[] = {
    "(root)", "(other)", "(truncated)", "(no Python frame)", "(native thread)",
};
static const uint32_t FIRST_CAPACITY[TABLE_COUNT] = {1 << 15, 1 << 10, 1 << 10};
static const uint32_t LAST_CAPACITY[TABLE_COUNT] = {1 << 22, 1 << 16, 1 << 18};
static const size_t ENTRY_SIZE[TABLE_COUNT] = {1, sizeof(Frame), sizeof(Node)};

static size_t aligned(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

/* Never more than half full. */
static uint32_t index_size(const Store *store, Table table)
{
    return table == TEXT ? store->capacity[TEXT] / 8 : store->capacity[table] * 2;
}

static size_t indexes_size(const Store *store)
{
    return sizeof(uint32_t) *
           (index_size(store, TEXT) + index_size(store, FRAMES) + index_size(store, NODES));
}

static uint32_t mix(uint64_t key)
{
    return (uint32_t)(key * UINT64_C(0x9E3779B97F4A7C15) >> 32);
}

/* A header and facts, with room after them for tables of these sizes. */
static Header *lay_out(const Header *model, const void *facts, const uint32_t entries[],
                       size_t extra, size_t *size)
{
    size_t offsets[TABLE_COUNT + 1] = {aligned(sizeof(Header) + model->facts_size)};
    for (Table table = 0; table < TABLE_COUNT; table++)
        offsets[table + 1] = aligned(offsets[table] + entries[table] * ENTRY_SIZE[table]);
    *size = offsets[TABLE_COUNT] + extra;
    Header *header = pages_new(*size);
    if (header == NULL)
        return NULL;
    *header = *model;
    memcpy(header + 1, facts, model->facts_size);
    header->text_offset = offsets[TEXT];
    header->frames_offset = offsets[FRAMES];
    header->nodes_offset = offsets[NODES];
    header->blocks_offset = offsets[TABLE_COUNT];
    return header;
}

void store_move(Store *store, void *copy)
{
    store->header = copy;
    store->text = (char *)copy + store->header->text_offset;
    store->frames = (Frame *)((char *)copy + store->header->frames_offset);
    store->nodes = (Node *)((char *)copy + store->header->nodes_offset);
}

static uint32_t add_node(Store *store, uint32_t parent, uint32_t frame);

static bool open_with(Store *store, const Header *model, const void *facts,
                      const uint32_t capacity[])
{
    *store = (Store){0};
    memcpy(store->capacity, capacity, sizeof store->capacity);
    store->header = lay_out(model, facts, capacity, 0, &store->size);
    store->index[TEXT] = pages_new(indexes_size(store));
    if (store->header == NULL || store->index[TEXT] == NULL) {
        store_close(store);
        return false;
    }
    store->index[FRAMES] = store->index[TEXT] + index_size(store, TEXT);
    store->index[NODES] = store->index[FRAMES] + index_size(store, FRAMES);
    store_move(store, store->header);
    memcpy(store->header->notice, NOTICE, sizeof NOTICE);
    store->header->version = RECORDING_VERSION;
    uint32_t no_file = store_text(store, "", 0);
    for (size_t i = 0; i < sizeof SYNTHETIC_NAMES / sizeof *SYNTHETIC_NAMES; i++) {
        uint32_t name = store_text(store, SYNTHETIC_NAMES[i], strlen(SYNTHETIC_NAMES[i]));
        store_frame(store, (Frame){name, no_file, 0, FRAME_SYNTHETIC, 0});
    }
    store->used[NODES] = 1;
    add_node(store, NODE_ROOT, FRAME_OTHER);
    return true;
}

bool store_open(Store *store, const Header *model, const void *facts)
{
    return open_with(store, model, facts, FIRST_CAPACITY);
}

void store_close(Store *store)
{
    pages_free(store->header, store->size);
    pages_free(store->index[TEXT], indexes_size(store));
    *store = (Store){0};
}

static uint32_t no_room(Store *store, Table table)
{
    store->full = table;
    return NO_ROOM;
}

/* Takes the entry just written into its table and its index. */
static uint32_t publish(Store *store, Table table, uint32_t *slot, uint32_t size, uint64_t *count)
{
    uint32_t id = store->used[table];
    *slot = id + 1;
    atomic_signal_fence(memory_order_release);
    *count = store->used[table] = id + size;
    return id;
}

static uint16_t text_size(const Store *store, uint32_t offset)
{
    uint16_t size;
    memcpy(&size, store->text + offset, sizeof size);
    return size;
}

uint32_t store_text(Store *store, const char *text, size_t size)
{
    uint64_t hash = size;
    for (size_t i = 0; i < size; i++)
        hash = hash * 31 + (uint8_t)text[i];
    uint32_t *index = store->index[TEXT], mask = index_size(store, TEXT) - 1, at = mix(hash) & mask;
    for (; index[at]; at = (at + 1) & mask) {
        uint32_t offset = index[at] - 1;
        if (text_size(store, offset) == size && !memcmp(store->text + offset + 2, text, size))
            return offset;
    }
    if (store->used[TEXT] + 2 + size > store->capacity[TEXT] || store->string_count > mask / 2)
        return no_room(store, TEXT);
    store->string_count++;
    memcpy(store->text + store->used[TEXT], &(uint16_t){(uint16_t)size}, 2);
    memcpy(store->text + store->used[TEXT] + 2, text, size);
    return publish(store, TEXT, &index[at], 2 + (uint32_t)size, &store->header->text_size);
}

uint32_t store_frame(Store *store, Frame frame)
{
    if (frame.name == NO_ROOM || frame.file == NO_ROOM || frame.outer == NO_ROOM)
        return NO_ROOM;
    uint64_t hash = mix((uint64_t)frame.name << 24 ^ frame.file) + (uint64_t)frame.line;
    uint32_t *index = store->index[FRAMES], mask = index_size(store, FRAMES) - 1;
    uint32_t at = mix(hash) & mask;
    for (; index[at]; at = (at + 1) & mask) {
        if (!memcmp(&store->frames[index[at] - 1], &frame, sizeof frame))
            return index[at] - 1;
    }
    if (store->used[FRAMES] == store->capacity[FRAMES])
        return no_room(store, FRAMES);
    store->frames[store->used[FRAMES]] = frame;
    return publish(store, FRAMES, &index[at], 1, &store->header->frame_count);
}

static inline uint32_t *child_slot(const Store *store, uint32_t parent, uint32_t frame)
{
    uint32_t *index = store->index[NODES], mask = index_size(store, NODES) - 1;
    uint32_t at = mix((uint64_t)parent << 20 ^ frame) & mask;
    for (; index[at]; at = (at + 1) & mask) {
        const Node *node = &store->nodes[index[at] - 1];
        if (node->parent == parent && node->frame == frame)
            break;
    }
    return &index[at];
}

static uint32_t add_node(Store *store, uint32_t parent, uint32_t frame)
{
    store->nodes[store->used[NODES]] = (Node){.parent = parent, .frame = frame};
    return publish(store, NODES, child_slot(store, parent, frame), 1, &store->header->node_count);
}

uint32_t store_child(Store *store, uint32_t parent, uint32_t frame)
{
    uint32_t found = *child_slot(store, parent, frame);
    if (found)
        return found - 1;
    /* The last eighth is kept for (other), so that a stack with no room still has its line. */
    uint32_t reserved = parent == NODE_OTHER ? 0 : store->capacity[NODES] / 8;
    if (store->used[NODES] >= store->capacity[NODES] - reserved)
        return no_room(store, NODES);
    return add_node(store, parent, frame);
}

static Node *about_to_change(Store *store, uint32_t id)
{
    Node *node = &store->nodes[id];
    if (node->stamp != store->header->peak_stamp) {
        node->at_peak = node->live;
        atomic_signal_fence(memory_order_release);
        node->stamp = store->header->peak_stamp;
    }
    return node;
}

static void add_to(Tally *tally, Tally amount)
{
    tally->bytes += amount.bytes;
    tally->count += amount.count;
}

void store_add(Store *store, uint32_t id, Tally amount)
{
    Node *node = about_to_change(store, id);
    add_to(&node->live, amount);
    add_to(&node->allocated, amount);
    Header *header = store->header;
    if ((header->live += amount.bytes) > header->peak) {
        header->peak = header->live;
        header->peak_stamp++;
    }
}

void store_subtract(Store *store, uint32_t id, Tally amount)
{
    Node *node = about_to_change(store, id);
    node->live.bytes -= amount.bytes;
    node->live.count -= amount.count;
    store->header->live -= amount.bytes;
}

bool store_can_grow(const Store *store)
{
    return store->capacity[store->full] < LAST_CAPACITY[store->full];
}

bool store_is_crowded(const Store *store)
{
    for (Table table = 0; table < TABLE_COUNT; table++) {
        if (store->used[table] > LAST_CAPACITY[table] / 4 * 3)
            return true;
    }
    return store->string_count > LAST_CAPACITY[TEXT] / 64 * 3;
}

static uint32_t copy_text(const Store *old, Store *new, uint32_t offset)
{
    return store_text(new, old->text + offset + 2, text_size(old, offset));
}

/* Recurses only through the few levels of an inlined comprehension. */
static uint32_t copy_frame(const Store *old, Store *new, uint32_t id, uint32_t *new_ids)
{
    if (new_ids[id] == 0 && id != FRAME_ROOT) {
        Frame frame = old->frames[id];
        frame.outer = copy_frame(old, new, frame.outer, new_ids);
        frame.name = copy_text(old, new, frame.name);
        frame.file = copy_text(old, new, frame.file);
        new_ids[id] = store_frame(new, frame);
    }
    return new_ids[id];
}

/* Marks the stacks that hold memory now, held some at the peak, or have allocated a large share. */
static void mark_worth_keeping(const Store *store, uint32_t *marks)
{
    uint64_t allocated = 0;
    for (uint32_t id = 0; id < store->used[NODES]; id++)
        allocated += store->nodes[id].allocated.bytes;
    for (uint32_t id = store->used[NODES] - 1; id > NODE_OTHER; id--) {
        const Node *node = &store->nodes[id];
        bool in_peak = node->stamp == store->header->peak_stamp && node->at_peak.bytes;
        if (marks[id] || node->live.bytes || in_peak || node->allocated.bytes > allocated / 256)
            marks[id] = marks[node->parent] = 1;
    }
}

bool store_rebuild(const Store *old, Store *new, uint32_t *new_ids)
{
    bool growing = store_can_grow(old);
    uint32_t capacity[TABLE_COUNT];
    memcpy(capacity, old->capacity, sizeof capacity);
    capacity[old->full] <<= growing;
    size_t frame_ids_size = old->used[FRAMES] * sizeof(uint32_t);
    uint32_t *frame_ids = pages_new(frame_ids_size);
    if (frame_ids == NULL || !open_with(new, old->header, old->header + 1, capacity)) {
        pages_free(frame_ids, frame_ids_size);
        return false;
    }
    if (!growing) {
        mark_worth_keeping(old, new_ids);
        new->header->flags |= RECORDING_FOLDED;
    }
    new_ids[NODE_ROOT] = NODE_ROOT;
    new_ids[NODE_OTHER] = NODE_OTHER;
    new->nodes[NODE_OTHER] = old->nodes[NODE_OTHER];
    for (uint32_t id = NODE_OTHER + 1; id < old->used[NODES]; id++) {
        Node node = old->nodes[id];
        if (growing || new_ids[id]) {
            node.parent = new_ids[node.parent];
            node.frame = copy_frame(old, new, node.frame, frame_ids);
            new_ids[id] = add_node(new, node.parent, node.frame);
            new->nodes[new_ids[id]] = node;
        } else {
            add_to(&new->nodes[NODE_OTHER].allocated, node.allocated);
        }
    }
    /* The stack that found no room has frames and names but no nodes yet. */
    for (uint32_t id = 0; growing && id < old->used[FRAMES]; id++)
        copy_frame(old, new, id, frame_ids);
    pages_free(frame_ids, frame_ids_size);
    return true;
}

Header *store_copy(const Store *store, size_t extra, size_t *size)
{
    Header *copy = lay_out(store->header, store->header + 1, store->used, extra, size);
    if (copy != NULL) {
        char *bytes = (char *)copy;
        memcpy(bytes + copy->text_offset, store->text, store->used[TEXT]);
        memcpy(bytes + copy->frames_offset, store->frames, store->used[FRAMES] * sizeof(Frame));
        memcpy(bytes + copy->nodes_offset, store->nodes, store->used[NODES] * sizeof(Node));
    }
    return copy;
}
