#include "sampler/recorder.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "platform/pages.h"
#include "platform/system.h"
#include "sampler/history.h"
#include "sampler/requests.h"

/* Blocks of this size or more are checked for pages that were never touched. */
#define HUGE_BLOCK (8 << 20)
#define SAMPLES_BETWEEN_FOLDS (1 << 15)

Recorder *recorders;

/* SplitMix64, as a number in (0, 1]. */
static double next_uniform(Recorder *recorder)
{
    uint64_t bits = recorder->random += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return (double)(int64_t)(((bits ^ bits >> 31) >> 11) + 1) * 0x1p-53;
}

/* Many at once, because the program pushes `log` out of the caches between two samples. */
__attribute__((noinline)) static void draw_steps(Recorder *recorder)
{
    double mean = (double)(int64_t)recorder->settings.interval;
    for (int i = STEP_BATCH; i-- > 0;) {
        double step = mean > 1 ? -log(next_uniform(recorder)) * mean : 0;
        recorder->steps[i] = step < (double)SUSPENDED ? (int64_t)step : SUSPENDED;
    }
    recorder->steps_left = STEP_BATCH;
}

static int64_t next_step(Observer *observer)
{
    Recorder *recorder = (Recorder *)observer;
    if (UNLIKELY(recorder->steps_left == 0))
        draw_steps(recorder);
    return recorder->steps[--recorder->steps_left];
}

/* size / p - size. For a small block, three terms of its series are right to 2e-9. */
static double excess_of(double size, double interval)
{
    double share = size / interval;
    return share < 1.0 / 32 ? interval - size / 2 + size * share / 12 : size / expm1(share);
}

static uint64_t untouched_bytes(const Block *block)
{
    bool is_aside = block->address & ASIDE_MARK;
    if (LIKELY(block->size < HUGE_BLOCK) || is_aside)
        return 0;
    int saved_errno = errno;
    uint64_t bytes = system_untouched_bytes(block->address, block->size);
    errno = saved_errno;
    return bytes;
}

static void release(Recorder *recorder, const Block *block)
{
    recorder->store.nodes[block->node].untouched += untouched_bytes(block);
    store_subtract(&recorder->store, block->node, block_tally(block));
}

static void forget(Recorder *recorder, uintptr_t address)
{
    Block *block = blocks_find(&recorder->blocks, address);
    if (block != NULL) {
        release(recorder, block);
        blocks_remove(&recorder->blocks, block);
    }
}

static bool unmap(Recorder *recorder, uintptr_t start, uintptr_t end)
{
    bool found = false;
    for (Block *slot; (slot = mappings_find(&recorder->mappings, start, end)); found = true) {
        Block whole = *slot, gone = whole, head = whole, tail = whole;
        mappings_remove(&recorder->mappings, slot);
        head.size = start > whole.address ? start - whole.address : 0;
        tail.size = end < whole.address + whole.size ? whole.address + whole.size - end : 0;
        tail.address = end;
        gone.address += head.size;
        gone.size -= head.size + tail.size;
        recorder->store.nodes[whole.node].untouched += untouched_bytes(&gone);
        Tally released = block_tally(&whole);
        for (Block *part = &head; part; part = part == &head ? &tail : NULL) {
            if (part->size && mappings_add(&recorder->mappings, *part)) {
                released.bytes -= part->size;
                released.count -= block_tally(part).count; /* Wraps when one becomes two. */
            }
        }
        store_subtract(&recorder->store, whole.node, released);
    }
    return found;
}

bool recorder_rebuild(Recorder *recorder)
{
    size_t ids_size = recorder->store.used[NODES] * sizeof(uint32_t);
    uint32_t *new_ids = pages_new(ids_size);
    Store new;
    bool rebuilt = new_ids != NULL && store_rebuild(&recorder->store, &new, new_ids);
    if (rebuilt) {
        if (!store_can_grow(&recorder->store)) {
            FOR_EACH_SAMPLE(recorder, block)
                block->node = new_ids[block->node];
            requests_renumber(recorder, new_ids);
        }
        backing_follow(&recorder->backing, &recorder->store, &new);
        store_close(&recorder->store);
        recorder->store = new;
        stacks_forget_frames(recorder->stacks);
    }
    pages_free(new_ids, ids_size);
    return rebuilt;
}

__attribute__((cold)) static uint32_t make_room_for_stack(Recorder *recorder,
                                                          const StackCopy *stack, MemoryKind memory)
{
    Store *store = &recorder->store;
    uint32_t node = NO_ROOM;
    if (recorder->samples_until_fold > 0) {
        recorder->samples_until_fold--;
    } else {
        for (bool growing = true; growing && node == NO_ROOM;) {
            growing = store_can_grow(store);
            if (!recorder_rebuild(recorder))
                break;
            node = stacks_find_node(recorder->stacks, store, stack, memory);
            if (!growing && store_is_crowded(store))
                recorder->samples_until_fold = SAMPLES_BETWEEN_FOLDS;
        }
        if (node == NO_ROOM)
            recorder->samples_until_fold = SAMPLES_BETWEEN_FOLDS;
    }
    return node == NO_ROOM ? stacks_fallback_node(recorder->stacks, store, memory) : node;
}

__attribute__((cold)) static void add_point(Recorder *recorder)
{
    Store *store = &recorder->store;
    for (int tries = 0; tries < 16 && !history_add_point(store); tries++) {
        if (!store_can_grow(store) || !recorder_rebuild(recorder))
            history_thin(store);
    }
}

inline uint32_t recorder_find_node(Recorder *recorder, const StackCopy *stack, MemoryKind memory)
{
    uint32_t node = stacks_find_node(recorder->stacks, &recorder->store, stack, memory);
    return UNLIKELY(node == NO_ROOM) ? make_room_for_stack(recorder, stack, memory) : node;
}

inline void recorder_keep_up(Recorder *recorder)
{
    if (UNLIKELY(history_point_is_due(&recorder->store)))
        add_point(recorder);
    if (UNLIKELY(recorder->backing.awaits_floor) && recorder_is_above_floor(recorder))
        backing_claim(&recorder->backing, &recorder->store, true);
}

bool recorder_is_above_floor(const Recorder *recorder)
{
    uint64_t floor = recorder->backing.child_floor;
    return recorder->store.header->peak >= floor || recorder->private_bytes >= floor;
}

inline bool recorder_wants(const Recorder *recorder, const StackCopy *stack, MemoryKind memory)
{
    return (memory <= MEMORY_FRAMES || recorder->settings.flags & RECORDING_NATIVE) &&
           (recorder->only_thread == 0 || recorder->only_thread == stack->thread);
}

static void take_sample(Recorder *recorder, const Crossing *crossing)
{
    /* A sample is already here only if its block was freed by a road that we cannot see. */
    bool is_mapping = crossing->memory == MEMORY_MAPPING;
    if (is_mapping)
        unmap(recorder, crossing->address, crossing->address + crossing->size);
    else if (may_be_sampled((void *)crossing->address))
        forget(recorder, crossing->address);
    uint32_t node = recorder_find_node(recorder, crossing->stack, crossing->memory);
    if (node == OWN_WORK)
        return;
    Block block = {crossing->address, crossing->size, ++recorder->last_ordinal, node, 0};
    int64_t interval = (int64_t)recorder->settings.interval;
    if (interval > 1 && !is_mapping)
        block.excess = (float)(excess_of((double)(int64_t)block.size, (double)interval) + 0.5);
    if (!(is_mapping ? mappings_add(&recorder->mappings, block)
                     : blocks_add(&recorder->blocks, block)))
        return;
    RequestState *request = crossing->stack->labels.request;
    if (UNLIKELY(request != NULL))
        requests_note_sample(recorder, request, &block);
    store_add(&recorder->store, node, block_tally(&block));
    requests_settle_if_routed(request);
    recorder_keep_up(recorder);
}

/* A lane remembers only the nearest deadline. The exponential distribution has no memory, so
 * a recorder whose deadline lay further off draws it again from there. A mapping costs a system
 * call anyway, and is always taken. */
static void advance(Observer *observer, uint64_t bytes, const Crossing *crossing)
{
    Recorder *recorder = (Recorder *)observer;
    if (crossing == NULL || crossing->stack == NULL || recorder->store.header == NULL ||
        !recorder_wants(recorder, crossing->stack, crossing->memory))
        return;
    if (crossing->winner == observer->id || crossing->memory == MEMORY_MAPPING ||
        (uint64_t)next_step(observer) < crossing->overshoot)
        take_sample(recorder, crossing);
}

static bool open_store(Recorder *recorder)
{
    recorder->pid = getpid();
    recorder->stacks = stacks_new((int)recorder->settings.depth,
                                  recorder->settings.flags & RECORDING_NATIVE_FRAMES);
    return recorder->stacks && store_open(&recorder->store, &recorder->settings);
}

static void close_tables(Recorder *recorder)
{
    store_close(&recorder->store);
    stacks_free(recorder->stacks);
    blocks_free(&recorder->blocks);
    blocks_free(&recorder->mappings);
    requests_forget(recorder);
}

/* A child reports only what it allocates itself, so that merging counts nothing twice. */
static void forked(Observer *observer, bool intact)
{
    Recorder *recorder = (Recorder *)observer;
    if (intact)
        close_tables(recorder);
    recorder->store = (Store){0};
    recorder->blocks = recorder->mappings = (Blocks){0};
    recorder->samples_until_fold = recorder->steps_left = recorder->waiting_count = 0;
    recorder->private_bytes = recorder->has_last_reading = 0;
    recorder->settings.flags |= RECORDING_FORKED;
    filter_clear();
    backing_become_child(&recorder->backing);
    recorder->random = (uint64_t)(next_uniform(recorder) * 0x1p63) + countdown_fork_count();
    open_store(recorder);
}

Recorder *recorder_new(Settings settings, uint64_t seed)
{
    Recorder *recorder = pages_new(sizeof *recorder);
    if (recorder == NULL)
        return NULL;
    recorder->observer = (Observer){.next_step = next_step, .advance = advance, .forked = forked};
    recorder->settings = settings;
    recorder->random = seed;
    if (open_store(recorder))
        return recorder;
    recorder_free(recorder);
    return NULL;
}

void recorder_free(Recorder *recorder)
{
    close_tables(recorder);
    pages_free(recorder, sizeof *recorder);
}

static void ask_for_stacks(void)
{
    uint64_t depth = 0, flags = 0;
    FOR_EACH_RECORDER(recorder) {
        depth = depth > recorder->settings.depth ? depth : recorder->settings.depth;
        flags |= recorder->settings.flags;
    }
    stack_copies_configure((int)depth, flags & RECORDING_NATIVE_FRAMES);
}

void recorder_start(Recorder *recorder)
{
    recorder->running = true;
    recorder->next = recorders;
    recorders = recorder;
    ask_for_stacks();
    countdown_add(&recorder->observer);
}

static void seal(const Recorder *recorder, Header *header)
{
    Node *nodes = (Node *)((char *)header + header->sections[NODES].offset);
    FOR_EACH_SAMPLE(recorder, block)
        nodes[block->node].untouched += untouched_bytes(block);
    Residency residency = system_residency();
    header->rss = residency.now;
    header->duration = system_time() - header->start_time;
    header->peak_rss = residency.peak;
}

void recorder_stop(Recorder *recorder)
{
    if (!recorder->running)
        return;
    recorder->running = false;
    countdown_remove(&recorder->observer);
    Recorder **link = &recorders;
    while (*link != recorder)
        link = &(*link)->next;
    *link = recorder->next;
    ask_for_stacks();
    filter_remove_all(&recorder->blocks);
    if (recorder->store.header != NULL)
        seal(recorder, recorder->store.header);
}

void recorders_flag(uint64_t flag)
{
    FOR_EACH_RECORDER(recorder)
        recorder->store.header->flags |= flag;
}

Header *recorder_image(Recorder *recorder, size_t *size)
{
    size_t count = recorder->blocks.count + recorder->mappings.count;
    Header *image =
        recorder->store.header ? store_copy(&recorder->store, count * sizeof(Block), size) : NULL;
    if (image == NULL)
        return NULL;
    Block *next = image_add_section(image, SECTION_BLOCKS, sizeof(Block), count);
    FOR_EACH_SAMPLE(recorder, block)
        *next++ = *block;
    image->flags |= RECORDING_SEALED;
    if (recorder->running)
        seal(recorder, image);
    return image;
}

/* False in a signal handler that interrupted this thread under the lock. */
static bool enter(void)
{
    if (lane.locked)
        return false;
    countdown_lock();
    return true;
}

void recorders_forget(void *block)
{
    if (block == NULL || !enter())
        return;
    for (Recorder *recorder = recorders; recorder; recorder = recorder->next)
        forget(recorder, (uintptr_t)block);
    countdown_unlock();
}

void recorders_move(void *block, void *new_address)
{
    if (block == NULL || !enter())
        return;
    for (Recorder *recorder = recorders; recorder; recorder = recorder->next) {
        forget(recorder, (uintptr_t)new_address);
        Block *slot = blocks_find(&recorder->blocks, (uintptr_t)block);
        if (slot != NULL) {
            Block moved = *slot;
            moved.address = (uintptr_t)new_address;
            blocks_remove(&recorder->blocks, slot);
            blocks_add(&recorder->blocks, moved);
        }
    }
    countdown_unlock();
}

bool recorders_unmap(void *start, size_t size)
{
    bool found = false;
    if (enter()) {
        for (Recorder *recorder = recorders; recorder; recorder = recorder->next)
            found |= unmap(recorder, (uintptr_t)start, (uintptr_t)start + size);
        countdown_unlock();
    }
    return found;
}
