#include "sampler/recorder.h"

#include <errno.h>
#include <math.h>

#include "cpython/collections.h"
#include "sampler/history.h"
#include "sampler/pages.h"
#include "system/system.h"

#define BETWEEN_PAGE_CHECKS UINT64_C(100000000)
#define SAMPLES_BETWEEN_FOLDS (1 << 15)
/* The file may lag by this many nanoseconds of a program's work, and by this many intervals. */
#define LONGEST_LAG UINT64_C(10000000)
enum { LARGEST_LAG = 12, MOST_SAVES_IN_A_ROW = 3 };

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
    return LIKELY(block->size < HUGE_BLOCK) || is_aside
               ? 0
               : system_untouched_bytes(block->address, block->size);
}

/* A program may ask for a huge block at every request, and use only its start. */
static void note_untouched(Recorder *recorder, uint32_t node, const Block *gone)
{
    uint64_t now = system_coarse_time();
    __auto_type last = &recorder->last_huge;
    if (node != last->node || gone->size != last->size || now - last->time > BETWEEN_PAGE_CHECKS)
        *last = (__typeof__(*last)){now, gone->size, untouched_bytes(gone), node};
    recorder->store.nodes[node].untouched += last->untouched;
}

static void release(Recorder *recorder, const Block *block, const Block *gone, Tally amount)
{
    Store *store = &recorder->store;
    if (UNLIKELY(gone->size >= HUGE_BLOCK))
        note_untouched(recorder, block->node, gone);
    if (UNLIKELY(recorder->waiting.count > 0))
        waiting_note_end(&recorder->waiting, block, store->header->peak_stamp);
    store->nodes[block->node].is_collected |= watched_collector_is_running();
    store_subtract(store, block->node, amount);
    recorder_keep_up(recorder);
}

static void forget(Recorder *recorder, uintptr_t address)
{
    Block *block = blocks_find(&recorder->blocks, address), *huge;
    if (block == NULL)
        return;
    if (block->size >= HUGE_BLOCK && (huge = blocks_find(&recorder->huge, address)) != NULL)
        blocks_remove(&recorder->huge, huge);
    release(recorder, block, block, block_tally(block));
    blocks_remove(&recorder->blocks, block);
}

static bool add_block(Recorder *recorder, Block block)
{
    if (UNLIKELY(block.size >= HUGE_BLOCK))
        blocks_add(&recorder->huge, block);
    return blocks_add(&recorder->blocks, block);
}

static bool unmap(Recorder *recorder, uintptr_t start, uintptr_t end)
{
    bool found = false;
    for (Block whole, rest[2]; ranges_cut(&recorder->mappings, start, end, &whole, rest);
         found = true) {
        Block gone = {.address = whole.address + rest[0].size,
                      .size = whole.size - rest[0].size - rest[1].size};
        Tally released = {gone.size, block_tally(&whole).count, 0};
        for (int side = 0; side < 2; side++) /* Wraps when one becomes two. */
            released.count -= rest[side].size ? block_tally(&rest[side]).count : 0;
        release(recorder, &whole, &gone, released);
    }
    return found;
}

static bool fold(Recorder *recorder)
{
    size_t ids_size = recorder->store.used[NODES] * sizeof(uint32_t);
    uint32_t *new_ids = pages_new(ids_size);
    bool is_folded = new_ids != NULL && store_fold(&recorder->store, new_ids);
    if (is_folded) {
        FOR_EACH_SAMPLE(recorder, block)
            block->node = new_ids[block->node];
        waiting_renumber(&recorder->waiting, new_ids);
        stacks_forget_frames(recorder->stacks);
    }
    pages_free(new_ids, ids_size);
    return is_folded;
}

__attribute__((cold)) static uint32_t make_room_for_stack(Recorder *recorder,
                                                          const StackCopy *stack, MemoryKind memory)
{
    Store *store = &recorder->store;
    uint32_t node = NO_ROOM;
    while (node == NO_ROOM && store_grow(store, store->full))
        node = stacks_find_node(recorder->stacks, store, stack, memory);
    if (node == NO_ROOM && recorder->samples_until_fold > 0) {
        recorder->samples_until_fold--;
    } else if (node == NO_ROOM) {
        if (fold(recorder))
            node = stacks_find_node(recorder->stacks, store, stack, memory);
        if (node == NO_ROOM || store_is_crowded(store))
            recorder->samples_until_fold = SAMPLES_BETWEEN_FOLDS;
    }
    return node == NO_ROOM ? stacks_fallback_node(recorder->stacks, store, memory) : node;
}

inline uint32_t recorder_find_node(Recorder *recorder, const StackCopy *stack, MemoryKind memory)
{
    uint32_t node = stacks_find_node(recorder->stacks, &recorder->store, stack, memory);
    return UNLIKELY(node == NO_ROOM) ? make_room_for_stack(recorder, stack, memory) : node;
}

/* The list of recorders may change during a save. */
static void save_recorders(void)
{
    for (int saves = 0; saves < MOST_SAVES_IN_A_ROW; saves++) {
        Recorder *due = recorders;
        while (due != NULL && (!due->save_is_due || due->backing.is_saving))
            due = due->next;
        if (due == NULL)
            return;
        due->save_is_due = false;
        due->store.header->saved_time = system_time() - due->store.header->start_time;
        backing_save(&due->backing, &due->store, SAVE_BRIEFLY);
    }
}

void recorder_save_soon(Recorder *recorder)
{
    if (recorder->backing.wants_file) {
        recorder->save_is_due = true;
        countdown_before_unlock(save_recorders);
    }
}

void recorder_keep_up(Recorder *recorder)
{
    Backing *backing = &recorder->backing;
    uint64_t now = system_coarse_time(), live = recorder->store.header->live;
    history_keep_up(&recorder->store, now);
    if (UNLIKELY(backing->awaits_floor) && recorder_is_above_floor(recorder)) {
        backing->awaits_floor = false;
        backing->wants_file = true;
    }
    uint64_t lag =
        live > backing->saved_live ? live - backing->saved_live : backing->saved_live - live;
    if (now >= backing->saved_at + LONGEST_LAG ||
        lag >= 4096 + LARGEST_LAG * recorder->settings.interval)
        recorder_save_soon(recorder);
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
    double interval = (double)(int64_t)recorder->settings.interval;
    if (interval > 1 && !is_mapping)
        block.excess = (float)(excess_of((double)(int64_t)block.size, interval) + 0.5);
    if (!(is_mapping ? ranges_add(&recorder->mappings, block) : add_block(recorder, block)))
        return;
    uint64_t next_peak = recorder->store.header->peak_stamp + 1;
    store_add(&recorder->store, node, block_tally(&block));
    if (UNLIKELY(crossing->stack->labels.request != NULL))
        waiting_add(&recorder->waiting, crossing->stack->labels.request, &block, next_peak);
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
    recorder->pid = system_pid();
    recorder->stacks = stacks_new((int)recorder->settings.depth,
                                  recorder->settings.flags & RECORDING_NATIVE_FRAMES);
    return recorder->stacks && store_open(&recorder->store, &recorder->settings);
}

static void close_tables(Recorder *recorder)
{
    store_close(&recorder->store);
    stacks_free(recorder->stacks);
    blocks_free(&recorder->blocks);
    blocks_free(&recorder->huge);
    ranges_free(&recorder->mappings);
    waiting_free(&recorder->waiting);
    if (!recorder->backing.is_saving)
        backing_close(&recorder->backing);
}

/* A child reports only what it allocates itself, so that merging counts nothing twice. */
static void forked(Observer *observer, Fork fork)
{
    Recorder *recorder = (Recorder *)observer;
    if (fork.is_intact)
        close_tables(recorder);
    recorder->store = (Store){0};
    recorder->blocks = (Blocks){0};
    recorder->huge = (Blocks){.is_unfiltered = true};
    recorder->mappings = (Ranges){0};
    recorder->waiting = (Waiting){0};
    recorder->samples_until_fold = recorder->steps_left = recorder->counter_count = 0;
    recorder->private_bytes = recorder->has_last_reading = recorder->save_is_due = 0;
    /* After a bare fork, the rest of devheap does not know that it is in a child. */
    if (fork.is_bare)
        recorder->backing.stem[0] = '\0';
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
    recorder->huge.is_unfiltered = true;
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

static void note_time_and_rss(Header *header)
{
    Residency residency = system_residency();
    history_note_rss(header, residency.now);
    header->duration = system_time() - header->start_time;
    header->peak_rss = residency.peak;
}

void recorder_note_last_reading(Recorder *recorder)
{
    if (recorder->store.header != NULL)
        note_time_and_rss(recorder->store.header);
    recorder->has_last_reading = true;
}

static void seal(const Recorder *recorder, Header *header, Node *nodes)
{
    FOR_EACH_BLOCK(&recorder->huge, huge) {
        const Block *block = blocks_find(&recorder->blocks, huge->address);
        if (block != NULL)
            nodes[block->node].untouched += untouched_bytes(block);
    }
    FOR_EACH_RANGE(&recorder->mappings, mapping)
        nodes[mapping->node].untouched += untouched_bytes(mapping);
    if (!recorder->has_last_reading)
        note_time_and_rss(header);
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
        seal(recorder, recorder->store.header, recorder->store.nodes);
    backing_wait(&recorder->backing);
}

void recorders_flag(uint64_t flag)
{
    FOR_EACH_RECORDER(recorder) {
        if (~recorder->store.header->flags & flag)
            recorder_save_soon(recorder);
        recorder->store.header->flags |= flag;
    }
}

void recorders_note_full_collection(void)
{
    FOR_EACH_RECORDER(recorder) {
        Header *header = recorder->store.header;
        header->last_full_collection = system_time() - header->start_time;
    }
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
        seal(recorder, image, store_of_image(image).nodes);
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
    Errors errors = system_save_errors();
    for (Recorder *recorder = recorders; recorder; recorder = recorder->next)
        forget(recorder, (uintptr_t)block);
    countdown_unlock();
    system_restore_errors(errors);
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
            if ((slot = blocks_find(&recorder->huge, (uintptr_t)block)) != NULL)
                blocks_remove(&recorder->huge, slot);
            add_block(recorder, moved);
        }
    }
    countdown_unlock();
}

bool recorders_unmap(void *start, size_t size)
{
    bool found = false;
    if (enter()) {
        Errors errors = system_save_errors();
        for (Recorder *recorder = recorders; recorder; recorder = recorder->next)
            found |= unmap(recorder, (uintptr_t)start, (uintptr_t)start + size);
        countdown_unlock();
        system_restore_errors(errors);
    }
    return found;
}
