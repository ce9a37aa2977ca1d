#include "sampler/stacks.h"

#include <string.h>

#include "sampler/pages.h"
#include "system/native_stacks.h"

enum { CACHE_SIZE = 1 << 13, RECENT_COUNT = 256 };

typedef struct {
    uint32_t frame, node;
} Level;

typedef struct {
    Site site;
    uint32_t frame, outer;
} KnownSite;

struct Stacks {
    size_t size;
    int depth;
    bool keeps_native_frames;
    uint32_t innermost;
    uint32_t *path; /* Frames, innermost first. */
    Level *last;    /* The last sample's stack, outermost first. */
    int last_length;
    /* The last site at each distance from the outer end. Unlike the cache, it is read in order. */
    KnownSite recent[RECENT_COUNT];
    KnownSite cache[CACHE_SIZE];
    NameBuffers buffers;
};

Stacks *stacks_new(int depth, bool keeps_native_frames)
{
    size_t levels = (size_t)(depth + MOST_LEVELS + 1);
    size_t size = sizeof(Stacks) + levels * (sizeof(Level) + sizeof(uint32_t));
    Stacks *stacks = pages_new(size);
    if (stacks != NULL) {
        stacks->size = size;
        stacks->depth = depth;
        stacks->keeps_native_frames = keeps_native_frames;
        stacks->last = (Level *)(stacks + 1);
        stacks->path = (uint32_t *)(stacks->last + levels);
    }
    return stacks;
}

void stacks_free(Stacks *stacks)
{
    if (stacks != NULL)
        pages_free(stacks, stacks->size);
}

void stacks_forget_frames(Stacks *stacks)
{
    memset(stacks->recent, 0, sizeof stacks->recent);
    memset(stacks->cache, 0, sizeof stacks->cache);
    stacks->last_length = 0;
}

__attribute__((noinline)) static uint32_t add_frames(Stacks *stacks, Store *store, const Site *site)
{
    if (!site_is_native(site))
        return site_frames_add(store, site, BY_RUNNING_LINE, &stacks->buffers).frame;
    return stacks->keeps_native_frames ? native_store_frame(store, site) : FRAME_ROOT;
}

static inline KnownSite *cache_entry(Stacks *stacks, const Site *site)
{
    uint32_t key = (uint32_t)((uintptr_t)site->code >> 3) + (uint32_t)site->index;
    return &stacks->cache[key * 0x9E3779B1u / (UINT32_MAX / CACHE_SIZE + 1)];
}

static inline bool is_of(const KnownSite *known, const Site *site)
{
    return memcmp(&known->site, site, sizeof *site) == 0;
}

/* NULL without room. */
static inline const KnownSite *look_up(Stacks *stacks, Store *store, const Site *site, int level)
{
    KnownSite *recent = &stacks->recent[level % RECENT_COUNT];
    if (is_of(recent, site))
        return recent;
    KnownSite *entry = cache_entry(stacks, site);
    if (!is_of(entry, site)) {
        uint32_t frame = add_frames(stacks, store, site);
        if (frame == NO_ROOM)
            return NULL;
        *entry = (KnownSite){*site, frame, frame < OWN_ENTRY ? store->frames[frame].outer : 0};
    }
    *recent = *entry;
    return recent;
}

/* The nearest frame of ours decides whose stack this is. */
static Ownership owner_of(const Site *sites, int count)
{
    Ownership ownership = PROGRAM_CODE;
    for (int i = 0; i < count && ownership == PROGRAM_CODE; i++) {
        if (!site_is_native(&sites[i]) && (i == 0 || sites[i].code != sites[i - 1].code))
            ownership = place_ownership(sites[i].code);
    }
    return ownership;
}

/* The node of all but the innermost frame. Most of a stack is that of the sample before it, and
 * needs no search. */
static uint32_t find_caller(Stacks *stacks, Store *store, int length)
{
    Level *last = stacks->last;
    int level = 0;
    while (level < stacks->last_length && length > 1 &&
           last[level].frame == stacks->path[length - 1])
        level++, length--;
    uint32_t node = level > 0 ? last[level - 1].node : NODE_ROOT;
    while (length > 1) {
        uint32_t frame = stacks->path[--length];
        if ((node = store_child(store, node, frame)) == NO_ROOM)
            break;
        last[level++] = (Level){frame, node};
    }
    stacks->last_length = level;
    return node;
}

uint32_t stacks_find_node(Stacks *stacks, Store *store, const StackCopy *stack, MemoryKind memory)
{
    int count = stack->count, length = 0, next = 0;
    bool is_cut = stack->is_cut;
    uint32_t *path = stacks->path;
    stacks->innermost = NO_ROOM;
    for (; next < count && length < stacks->depth; next++) {
        const KnownSite *known = look_up(stacks, store, &stack->sites[next], count - next);
        uint32_t frame = known ? known->frame : NO_ROOM;
        if (frame >= OWN_ENTRY) {
            if (frame != OWN_ENTRY || next == 0)
                return frame == NO_ROOM ? NO_ROOM : OWN_WORK;
            count = next;
            is_cut = false;
            break;
        }
        if (frame != FRAME_ROOT)
            path[length++] = frame;
        for (frame = known->outer; frame != FRAME_ROOT; frame = store->frames[frame].outer)
            path[length++] = frame;
        stacks->innermost = length > 0 ? path[0] : NO_ROOM;
    }
    if (length == 0 || (next == count && !is_cut && site_is_native(&stack->sites[count - 1])))
        path[length++] = memory == MEMORY_FRAMES    ? FRAME_STACKS
                         : stack->has_python_thread ? FRAME_NO_PYTHON
                                                    : FRAME_NATIVE_THREAD;
    if (next < count || length > stacks->depth || is_cut) {
        if (owner_of(stack->sites + next, count - next) == OWN_CODE)
            return OWN_WORK;
        length = length < stacks->depth ? length : stacks->depth;
        path[length++] = FRAME_TRUNCATED;
    }
    uint32_t caller = find_caller(stacks, store, length);
    const LabelCopy *labels = &stack->labels;
    uint32_t text = labels->size ? store_text(store, labels->text, labels->size) : NO_LABELS;
    return caller == NO_ROOM || text == NO_ROOM ? NO_ROOM
                                                : store_leaf(store, caller, path[0], text, memory);
}

uint32_t stacks_fallback_node(Stacks *stacks, Store *store, MemoryKind memory)
{
    store->header->flags |= RECORDING_FOLDED;
    uint32_t node = stacks->innermost == NO_ROOM
                        ? NO_ROOM
                        : store_leaf(store, NODE_OTHER, stacks->innermost, NO_LABELS, memory);
    return node == NO_ROOM ? NODE_OTHER : node;
}
