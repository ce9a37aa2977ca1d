#include "sampler/store.h"

#include <string.h>

#include "sampler/history.h"
#include "sampler/pages.h"
#include "system/system.h"

static const char NOTICE[] = "devheap recording of a process that is running or was killed. "
                             "To finish it: devheap convert FILE -o FILE\n";
static const char *const SYNTHETIC_NAMES[] = {
    "(root)",          "(other)",
    "(truncated)",     "(no Python frame)",
    "(native thread)", "(frame stacks of threads)",
};
static const uint32_t FIRST_CAPACITY[TABLE_COUNT] = {1 << 15, 1 << 10, 1 << 10, 1 << 11,
                                                     MOST_POINTS};
static const uint32_t LAST_CAPACITY[TABLE_COUNT] = {1 << 22, 1 << 16, 1 << 18, 1 << 19,
                                                    MOST_POINTS};
static const SectionKind SECTION_OF[TABLE_COUNT] = {SECTION_TEXT, SECTION_FRAMES, SECTION_NODES,
                                                    SECTION_CHANGES, SECTION_POINTS};

static size_t aligned(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

/* Never more than half full. */
static uint32_t index_size(const Store *store, Table table)
{
    return table == TEXT ? store->capacity[TEXT] / 8 : store->capacity[table] * 2;
}

static uint32_t mix(uint64_t key)
{
    return (uint32_t)(key * UINT64_C(0x9E3779B97F4A7C15) >> 32);
}

static void place(Header *header, SectionKind kind, size_t offset, size_t entry_size, size_t count)
{
    header->sections[kind] = (Section){kind, (uint32_t)entry_size, offset, count};
}

static size_t size_with_facts(const Header *header)
{
    return aligned(sizeof(Header) + header->sections[SECTION_FACTS].count);
}

StoreLayout store_layout(const Store *store, const uint32_t room[TABLE_COUNT])
{
    StoreLayout layout = {.size = size_with_facts(store->header)};
    for (Table table = 0; table < TABLE_COUNT; table++) {
        layout.room[table] = room[table];
        layout.offsets[table] = layout.size;
        layout.size += aligned(room[table] * ENTRY_SIZE[table]);
    }
    return layout;
}

void store_describe(const Store *store, const StoreLayout *layout, Header *header)
{
    for (Table table = 0; table < TABLE_COUNT; table++)
        place(header, SECTION_OF[table], layout->offsets[table], ENTRY_SIZE[table],
              store->used[table]);
    for (SectionKind kind = SECTION_RSS + 1; kind < SECTION_COUNT; kind++)
        place(header, kind, layout->size, 1, 0);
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

Store store_of_image(Header *image)
{
    Store store = {.header = image};
    for (Table table = 0; table < TABLE_COUNT; table++) {
        store.tables[table] = entries_of(image, SECTION_OF[table]);
        store.used[table] = (uint32_t)image->sections[SECTION_OF[table]].count;
    }
    return store;
}

static uint32_t add_node(Store *store, const Node *node);

static void close_tables(Store *store)
{
    for (Table table = 0; table < TABLE_COUNT; table++)
        pages_free(store->tables[table], store->capacity[table] * ENTRY_SIZE[table]);
    for (Table table = 0; table < (Table)INDEXED_TABLE_COUNT; table++)
        pages_free(store->index[table], index_size(store, table) * sizeof(uint32_t));
}

/* Gives the store new, empty tables of its capacities. */
static bool open_tables(Store *store)
{
    bool has_memory = true;
    for (Table table = 0; table < TABLE_COUNT; table++) {
        store->tables[table] = pages_new(store->capacity[table] * ENTRY_SIZE[table]);
        has_memory &= store->tables[table] != NULL;
        store->used[table] = store->saved[table] = 0;
    }
    for (Table table = 0; table < (Table)INDEXED_TABLE_COUNT; table++) {
        store->index[table] = pages_new(index_size(store, table) * sizeof(uint32_t));
        has_memory &= store->index[table] != NULL;
    }
    if (!has_memory) {
        close_tables(store);
        return false;
    }
    store->string_count = 0;
    store->first_unsaved = NO_NODE;
    store->needs_new_file = true;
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
        .pid = (uint64_t)system_pid(),
        .parent = (uint64_t)system_parent_pid(),
        .interval = settings->interval,
        .depth = settings->depth,
        .start_date = system_date(),
        .start_time = system_time(),
    };
    memcpy(model.notice, NOTICE, sizeof NOTICE);
    size_t state = offsetof(Header, flags), reading = offsetof(Header, rss_reading);
    place(&model, SECTION_STATE, state, reading - state, 1);
    place(&model, SECTION_FACTS, sizeof model, 1, settings->facts_size);
    place(&model, SECTION_RSS, reading, sizeof(RssReading), 0);
    history_begin(&model);
    *store = (Store){.header = pages_new(size_with_facts(&model))};
    memcpy(store->capacity, FIRST_CAPACITY, sizeof store->capacity);
    if (store->header == NULL || !open_tables(store)) {
        pages_free(store->header, size_with_facts(&model));
        *store = (Store){0};
        return false;
    }
    *store->header = model;
    memcpy(store->header + 1, settings->facts, settings->facts_size);
    return true;
}

void store_close(Store *store)
{
    if (store->header == NULL)
        return;
    close_tables(store);
    pages_free(store->header, size_with_facts(store->header));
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
    store->used[table] = id + size;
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

static uint32_t *text_slot(const Store *store, const char *text, size_t size)
{
    uint64_t hash = size, word = 0;
    for (size_t i = 0; i + 8 < size; i += 8) {
        memcpy(&word, text + i, 8);
        hash = mix(hash ^ word) + (hash << 32);
    }
    memcpy(&word, text + (size < 8 ? 0 : size - 8), size < 8 ? size : 8);
    uint32_t *index = store->index[TEXT], mask = index_size(store, TEXT) - 1;
    uint32_t at = mix(mix(hash ^ word) ^ word >> 32) & mask;
    for (; index[at]; at = (at + 1) & mask) {
        uint32_t offset = index[at] - 1;
        if (text_size(store, offset) == size && !memcmp(store->text + offset + 2, text, size))
            break;
    }
    return &index[at];
}

uint32_t store_find_text(const Store *store, const char *text, size_t size)
{
    return *text_slot(store, text, size) - 1;
}

uint32_t store_text(Store *store, const char *text, size_t size)
{
    uint32_t *slot = text_slot(store, text, size), mask = index_size(store, TEXT) - 1;
    if (*slot)
        return *slot - 1;
    if (store->used[TEXT] + 2 + size > store->capacity[TEXT] || store->string_count > mask / 2)
        return no_room(store, TEXT);
    store->string_count++;
    memcpy(store->text + store->used[TEXT], &(uint16_t){(uint16_t)size}, 2);
    memcpy(store->text + store->used[TEXT] + 2, text, size);
    return publish(store, TEXT, slot, 2 + (uint32_t)size);
}

static uint32_t *frame_slot(const Store *store, const Frame *frame)
{
    uint64_t hash = mix((uint64_t)frame->name << 24 ^ frame->file) + (uint64_t)frame->line;
    uint32_t *index = store->index[FRAMES], mask = index_size(store, FRAMES) - 1;
    uint32_t at = mix(hash) & mask;
    while (index[at] && memcmp(&store->frames[index[at] - 1], frame, sizeof *frame) != 0)
        at = (at + 1) & mask;
    return &index[at];
}

uint32_t store_frame(Store *store, Frame frame)
{
    if (frame.name == NO_ROOM || frame.file == NO_ROOM || frame.outer == NO_ROOM)
        return NO_ROOM;
    uint32_t *slot = frame_slot(store, &frame);
    if (*slot)
        return *slot - 1;
    if (store->used[FRAMES] == store->capacity[FRAMES])
        return no_room(store, FRAMES);
    store->frames[store->used[FRAMES]] = frame;
    return publish(store, FRAMES, slot, 1);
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

static inline Node *begin_edit(Store *store, uint32_t id)
{
    Node *node = &store->nodes[id];
    history_watch(store, id);
    if (node->next_unsaved == 0 && id < store->saved[NODES]) {
        node->next_unsaved = store->first_unsaved;
        store->first_unsaved = id;
    }
    if (node->stamp != store->header->peak_stamp) {
        node->at_peak = node->live;
        node->stamp = store->header->peak_stamp;
    }
    return node;
}

static inline void end_edit(Node *node)
{
    if (node->live.bytes < node->floor)
        node->floor = node->live.bytes;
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
    if (amount.bytes >= LEAST_STEP)
        history_before_jump(store, (int64_t)amount.bytes);
    Node *node = begin_edit(store, id);
    add_to(&node->live, amount);
    add_to(&node->allocated, amount);
    end_edit(node);
    Header *header = store->header;
    header->activity += amount.bytes;
    header->live += amount.bytes;
    header->highest = header->live > header->highest ? header->live : header->highest;
    if (header->live > header->peak) {
        header->peak = header->live;
        header->peak_stamp++;
    }
}

void store_subtract(Store *store, uint32_t id, Tally amount)
{
    if (amount.bytes >= LEAST_STEP)
        history_before_jump(store, -(int64_t)amount.bytes);
    Node *node = begin_edit(store, id);
    take_from(&node->live, amount);
    end_edit(node);
    store->header->live -= amount.bytes;
}

void store_transfer(Store *store, uint32_t from, uint32_t to, Tally amount, bool is_live,
                    bool is_in_peak)
{
    Node *node = begin_edit(store, from);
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

void store_count(Store *store, uint32_t id)
{
    Node *node = begin_edit(store, id);
    node->live.bytes++;
    end_edit(node);
}

void store_rewrite_from(Store *store, Table table, uint32_t first)
{
    store->is_rewritten = true;
    store->saved[table] = first < store->saved[table] ? first : store->saved[table];
}

void store_forget_saving(Store *store)
{
    memset(store->saved, 0, sizeof store->saved);
    store->needs_new_file = false;
}

static void fill_index(Store *store, Table table)
{
    for (uint32_t id = table == NODES; id < store->used[table];) {
        if (table == TEXT) {
            *text_slot(store, store->text + id + 2, text_size(store, id)) = id + 1;
            id += 2 + text_size(store, id);
            continue;
        }
        const Node *node = table == NODES ? &store->nodes[id] : NULL;
        *(node ? node_slot(store, node->parent, node->frame, node->labels, node->memory)
               : frame_slot(store, &store->frames[id])) = id + 1;
        id++;
    }
}

bool store_grow(Store *store, Table table)
{
    if (store->capacity[table] >= LAST_CAPACITY[table])
        return false;
    size_t size = store->capacity[table] * ENTRY_SIZE[table];
    size_t index_bytes =
        table < (Table)INDEXED_TABLE_COUNT ? index_size(store, table) * sizeof(uint32_t) : 0;
    uint32_t *index = index_bytes ? pages_new(2 * index_bytes) : NULL;
    void *entries =
        index || !index_bytes ? pages_resize(store->tables[table], size, 2 * size) : NULL;
    if (entries == NULL) {
        pages_free(index, 2 * index_bytes);
        return false;
    }
    store->tables[table] = entries;
    store->capacity[table] *= 2;
    if (index != NULL) {
        pages_free(store->index[table], index_bytes);
        store->index[table] = index;
        fill_index(store, table);
    }
    return true;
}

bool store_is_crowded(const Store *store)
{
    for (Table table = 0; table < (Table)INDEXED_TABLE_COUNT; table++) {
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

/* Marks the stacks that hold memory now, held some at the peak, or have allocated a large share.
 * Returns what the others allocated, so that they need not be read again. */
static Tally mark_worth_keeping(const Store *store, uint32_t *marks)
{
    Tally others = {0};
    uint64_t allocated = store->header->activity;
    for (uint32_t id = store->used[NODES] - 1; id > NODE_OTHER; id--) {
        const Node *node = &store->nodes[id];
        bool in_peak = node->stamp == store->header->peak_stamp && node->at_peak.bytes;
        if (marks[id] || node->live.bytes || in_peak || node->allocated.bytes > allocated / 256)
            marks[id] = marks[node->parent] = 1;
        else
            add_to(&others, node->allocated);
    }
    return others;
}

bool store_fold(Store *store, uint32_t *new_ids)
{
    Store folded = *store, *old = store, *new = &folded;
    size_t frame_ids_size = old->used[FRAMES] * sizeof(uint32_t);
    uint32_t *frame_ids = pages_new(frame_ids_size);
    if (frame_ids == NULL || !open_tables(new)) {
        pages_free(frame_ids, frame_ids_size);
        return false;
    }
    Tally others = mark_worth_keeping(old, new_ids);
    new_ids[NODE_ROOT] = NODE_ROOT;
    new_ids[NODE_OTHER] = NODE_OTHER;
    new->nodes[NODE_OTHER] = old->nodes[NODE_OTHER];
    new->nodes[NODE_OTHER].next_unsaved = 0;
    add_to(&new->nodes[NODE_OTHER].allocated, others);
    for (uint32_t id = NODE_OTHER + 1; id < old->used[NODES]; id++) {
        if (new_ids[id] == 0)
            continue;
        Node node = old->nodes[id];
        node.parent = new_ids[node.parent];
        node.frame = copy_frame(old, new, node.frame, frame_ids);
        node.labels = node.labels ? copy_text(old, new, node.labels) : NO_LABELS;
        node.next_unsaved = 0;
        new_ids[id] = add_node(new, &node);
    }
    pages_free(frame_ids, frame_ids_size);
    history_copy(old, new, new_ids);
    new->header->flags |= RECORDING_FOLDED;
    new->header->last_call = new_ids[new->header->last_call];
    close_tables(old);
    *store = folded;
    return true;
}

Header *store_copy(const Store *store, size_t extra, size_t *size)
{
    StoreLayout layout = store_layout(store, store->used);
    Header *copy = pages_new(*size = layout.size + extra);
    if (copy == NULL)
        return NULL;
    memcpy(copy, store->header, size_with_facts(store->header));
    store_describe(store, &layout, copy);
    copy->history_edits = 0;
    for (Table table = 0; table < TABLE_COUNT; table++)
        memcpy((char *)copy + layout.offsets[table], store->tables[table],
               store->used[table] * ENTRY_SIZE[table]);
    return copy;
}
