#include "sampler/store.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "platform/pages.h"
#include "platform/system.h"
#include "sampler/history.h"

static const char NOTICE[] = "devheap recording of a process that is running or was killed. "
                             "To finish it: devheap convert FILE -o FILE\n";
static const char *const SYNTHETIC_NAMES[] = {
    "(root)", "(other)", "(truncated)", "(no Python frame)", "(native thread)",
};
static const uint32_t FIRST_CAPACITY[TABLE_COUNT] = {1 << 15, 1 << 10, 1 << 10, 1 << 11};
static const uint32_t LAST_CAPACITY[TABLE_COUNT] = {1 << 22, 1 << 16, 1 << 18, 1 << 19};
static const size_t ENTRY_SIZE[TABLE_COUNT] = {1, sizeof(Frame), sizeof(Node), sizeof(Change)};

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

static void place(Header *header, SectionKind kind, size_t offset, size_t entry_size, size_t count)
{
    header->sections[kind] = (Section){kind, (uint32_t)entry_size, offset, count};
}

/* A copy of the header and its facts, with room after them for tables of these sizes. */
static Header *lay_out(const Header *model, const void *facts, const uint32_t entries[],
                       size_t extra, size_t *size)
{
    size_t facts_size = model->sections[SECTION_FACTS].count;
    size_t offsets[TABLE_COUNT + 1] = {aligned(sizeof(Header) + facts_size)};
    for (Table table = 0; table < TABLE_COUNT; table++)
        offsets[table + 1] = aligned(offsets[table] + entries[table] * ENTRY_SIZE[table]);
    *size = offsets[TABLE_COUNT] + extra;
    Header *header = pages_new(*size);
    if (header == NULL)
        return NULL;
    *header = *model;
    memcpy(header + 1, facts, facts_size);
    for (Table table = 0; table < TABLE_COUNT; table++)
        place(header, table, offsets[table], ENTRY_SIZE[table], model->sections[table].count);
    for (SectionKind kind = SECTION_BLOCKS; kind < SECTION_COUNT; kind++)
        place(header, kind, offsets[TABLE_COUNT], 1, 0);
    return header;
}

static void *entries_of(Header *header, SectionKind kind)
{
    return (char *)header + header->sections[kind].offset;
}

void *image_add_section(Header *image, SectionKind kind, size_t entry_size, size_t count)
{
    place(image, kind, image->sections[kind].offset, entry_size, count);
    for (SectionKind later = kind + 1; later < SECTION_COUNT; later++)
        image->sections[later].offset += entry_size * count;
    return entries_of(image, kind);
}

void store_move(Store *store, void *copy)
{
    store->header = copy;
    store->text = entries_of(copy, TEXT);
    store->frames = entries_of(copy, FRAMES);
    store->nodes = entries_of(copy, NODES);
    store->changes = entries_of(copy, CHANGES);
    for (Table table = 0; table < TABLE_COUNT; table++)
        store->used[table] = (uint32_t)store->header->sections[table].count;
}

static uint32_t add_node(Store *store, const Node *node);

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
    for (Table table = 0; table < TABLE_COUNT; table++)
        store->header->sections[table].count = 0;
    store_move(store, store->header);
    uint32_t no_file = store_text(store, "", 0);
    for (size_t i = 0; i < sizeof SYNTHETIC_NAMES / sizeof *SYNTHETIC_NAMES; i++) {
        uint32_t name = store_text(store, SYNTHETIC_NAMES[i], strlen(SYNTHETIC_NAMES[i]));
        store_frame(store, (Frame){name, no_file, 0, FRAME_SYNTHETIC, 0});
    }
    store->used[NODES] = 1;
    add_node(store, &(Node){.parent = NODE_ROOT, .frame = FRAME_OTHER});
    return true;
}

bool store_open(Store *store, const Settings *settings)
{
    Header model = {
        .version = RECORDING_VERSION,
        .section_count = SECTION_COUNT,
        .flags = settings->flags,
        .pid = (uint64_t)getpid(),
        .parent = (uint64_t)getppid(),
        .interval = settings->interval,
        .depth = settings->depth,
        .start_date = system_date(),
        .start_time = system_time(),
    };
    memcpy(model.notice, NOTICE, sizeof NOTICE);
    size_t state = offsetof(Header, flags), edited = offsetof(Header, before_edit);
    place(&model, SECTION_STATE, state, edited - state, 1);
    place(&model, SECTION_FACTS, sizeof model, 1, settings->facts_size);
    place(&model, SECTION_POINTS, offsetof(Header, points), sizeof(Point), 0);
    place(&model, SECTION_RSS, offsetof(Header, rss_reading), sizeof(RssReading), 0);
    place(&model, SECTION_EDITED_NODE, edited, sizeof(Node), 1);
    history_begin(&model);
    return open_with(store, &model, settings->facts, FIRST_CAPACITY);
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
static uint32_t publish(Store *store, Table table, uint32_t *slot, uint32_t size)
{
    uint32_t id = store->used[table];
    *slot = id + 1;
    atomic_thread_fence(memory_order_release);
    store->header->sections[table].count = store->used[table] = id + size;
    return id;
}

static uint16_t text_size(const Store *store, uint32_t offset)
{
    uint16_t size;
    memcpy(&size, store->text + offset, sizeof size);
    return size;
}

const char *store_read_text(const Store *store, uint32_t offset, size_t *size)
{
    *size = text_size(store, offset);
    return store->text + offset + 2;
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
    return publish(store, TEXT, &index[at], 2 + (uint32_t)size);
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
    return publish(store, FRAMES, &index[at], 1);
}

static inline uint32_t *node_slot(const Store *store, uint32_t parent, uint32_t frame,
                                  uint32_t labels, uint32_t memory)
{
    uint32_t *index = store->index[NODES], mask = index_size(store, NODES) - 1;
    uint32_t at = mix(((uint64_t)parent << 20 ^ frame) + ((uint64_t)labels << 11) + memory) & mask;
    for (; index[at]; at = (at + 1) & mask) {
        const Node *node = &store->nodes[index[at] - 1];
        if (node->parent == parent && node->frame == frame && node->labels == labels &&
            node->memory == memory)
            break;
    }
    return &index[at];
}

static uint32_t add_node(Store *store, const Node *node)
{
    store->nodes[store->used[NODES]] = *node;
    uint32_t *slot = node_slot(store, node->parent, node->frame, node->labels, node->memory);
    return publish(store, NODES, slot, 1);
}

__attribute__((noinline)) static uint32_t add_if_room(Store *store, uint32_t parent, uint32_t frame,
                                                      uint32_t labels, MemoryKind memory)
{
    /* The last eighth is kept for (other), so that a stack with no room still has its line. */
    uint32_t reserved = parent == NODE_OTHER ? 0 : store->capacity[NODES] / 8;
    if (store->used[NODES] >= store->capacity[NODES] - reserved)
        return no_room(store, NODES);
    return add_node(store,
                    &(Node){.parent = parent, .frame = frame, .labels = labels, .memory = memory});
}

uint32_t store_child(Store *store, uint32_t parent, uint32_t frame)
{
    uint32_t found = *node_slot(store, parent, frame, NO_LABELS, MEMORY_PYTHON);
    return found ? found - 1 : add_if_room(store, parent, frame, NO_LABELS, MEMORY_PYTHON);
}

uint32_t store_leaf(Store *store, uint32_t parent, uint32_t frame, uint32_t labels,
                    MemoryKind memory)
{
    uint32_t found = *node_slot(store, parent, frame, labels, memory);
    return found ? found - 1 : add_if_room(store, parent, frame, labels, memory);
}

/* Another process may read the node at any moment, and this one may die before `end_edit`. */
static inline Node *begin_edit(Store *store, uint32_t id)
{
    Header *header = store->header;
    Node *node = &store->nodes[id];
    history_watch(store, id);
    header->before_edit = *node;
    __atomic_store_n(&node->is_being_edited, true, __ATOMIC_RELEASE);
    atomic_thread_fence(memory_order_release);
    if (node->stamp != header->peak_stamp) {
        node->at_peak = node->live;
        node->stamp = header->peak_stamp;
    }
    return node;
}

static inline void end_edit(Node *node)
{
    if (node->live.bytes < node->floor)
        node->floor = node->live.bytes;
    __atomic_store_n(&node->is_being_edited, false, __ATOMIC_RELEASE);
}

static inline void add_to(Tally *tally, Tally amount)
{
    tally->bytes += amount.bytes;
    tally->count += amount.count;
    tally->variance += amount.variance;
}

static inline void take_from(Tally *tally, Tally amount)
{
    tally->bytes -= amount.bytes;
    tally->count -= amount.count;
    tally->variance -= amount.variance;
}

void store_add(Store *store, uint32_t id, Tally amount)
{
    Node *node = begin_edit(store, id);
    add_to(&node->live, amount);
    add_to(&node->allocated, amount);
    end_edit(node);
    Header *header = store->header;
    header->activity += amount.bytes;
    if ((header->live += amount.bytes) > header->peak) {
        header->peak = header->live;
        header->peak_stamp++;
    }
}

void store_subtract(Store *store, uint32_t id, Tally amount)
{
    Node *node = begin_edit(store, id);
    take_from(&node->live, amount);
    end_edit(node);
    store->header->live -= amount.bytes;
}

void store_transfer(Store *store, uint32_t from, uint32_t to, Tally amount, bool is_live,
                    uint64_t peak_stamp)
{
    Node *node = begin_edit(store, from);
    /* For a block that has been freed since the peak, the node's tally is all that can tell. */
    bool is_in_peak = peak_stamp != store->header->peak_stamp &&
                      node->at_peak.bytes >= amount.bytes && node->at_peak.count >= amount.count;
    for (void (*apply)(Tally *, Tally) = take_from;; apply = add_to) {
        apply(&node->allocated, amount);
        if (is_live)
            apply(&node->live, amount);
        if (is_in_peak)
            apply(&node->at_peak, amount);
        end_edit(node);
        if (apply == add_to)
            return;
        node = begin_edit(store, to);
    }
}

bool store_can_grow(const Store *store)
{
    return store->capacity[store->full] < LAST_CAPACITY[store->full];
}

bool store_is_crowded(const Store *store)
{
    for (Table table = 0; table < CHANGES; table++) {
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
            node.labels = node.labels ? copy_text(old, new, node.labels) : NO_LABELS;
            new_ids[id] = add_node(new, &node);
        } else {
            add_to(&new->nodes[NODE_OTHER].allocated, node.allocated);
        }
    }
    /* The stack that found no room has frames and names but no nodes yet. */
    for (uint32_t id = 0; growing && id < old->used[FRAMES]; id++)
        copy_frame(old, new, id, frame_ids);
    pages_free(frame_ids, frame_ids_size);
    history_copy(old, new, new_ids);
    new->header->last_call = new_ids[old->header->last_call];
    return true;
}

Header *store_copy(const Store *store, size_t extra, size_t *size)
{
    Header *copy = lay_out(store->header, store->header + 1, store->used, extra, size);
    for (Table table = 0; copy != NULL && table < TABLE_COUNT; table++)
        memcpy(entries_of(copy, table), entries_of(store->header, table),
               store->used[table] * ENTRY_SIZE[table]);
    return copy;
}
