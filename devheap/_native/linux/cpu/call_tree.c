#include "linux/cpu/call_tree.h"

#include <string.h>

#include "cpython/specialisation.h"
#include "linux/cpu/ticker.h"
#include "sampler/pages.h"

enum { CACHE_BITS = 12 };

typedef struct {
    Site site;
    uint32_t frame;
    int32_t line; /* 0 for a site that could not be read. */
} KnownSite;

struct CallTree {
    Store store;
    uint32_t program, collector; /* Nodes. */
    KnownSite cache[1 << CACHE_BITS];
    uint32_t path[DEEPEST_STACK + MOST_LEVELS]; /* Frames, innermost first. */
    NameBuffers buffers;
};

static uint32_t frame_without_file(Store *store, const char *name, int line, FrameKind kind)
{
    uint32_t text = store_text(store, name, strlen(name));
    return store_frame(store, (Frame){text, store_text(store, "", 0), line, kind, FRAME_ROOT});
}

static uint32_t named_state(Store *store, const char *name)
{
    return frame_without_file(store, name, 0, FRAME_SYNTHETIC);
}

CallTree *call_tree_new(const Settings *settings)
{
    CallTree *tree = pages_new(sizeof *tree);
    if (tree == NULL || !store_open(&tree->store, settings)) {
        pages_free(tree, sizeof *tree);
        return NULL;
    }
    Store *store = &tree->store;
    tree->program = store_child(store, NODE_ROOT, named_state(store, "(program)"));
    tree->collector = store_child(store, NODE_ROOT, named_state(store, "(garbage collector)"));
    return tree;
}

void call_tree_free(CallTree *tree)
{
    if (tree != NULL)
        store_close(&tree->store);
    pages_free(tree, sizeof *tree);
}

Store *call_tree_store(CallTree *tree)
{
    return &tree->store;
}

static KnownSite look_up(CallTree *tree, InterruptedStack *stack, const Site *site)
{
    uint32_t key = (uint32_t)((uintptr_t)site->code >> 3) + (uint32_t)site->index;
    KnownSite *entry = &tree->cache[key * 0x9E3779B1u >> (32 - CACHE_BITS)];
    if (site->code != NULL && memcmp(&entry->site, site, sizeof *site) == 0)
        return *entry;
    if (site->code == NULL || !interrupted_can_describe(stack, site->code))
        return (KnownSite){.frame = named_state(&tree->store, "(unresolved function)")};
    SiteFrames added = site_frames_add(&tree->store, site, BY_FUNCTION, &tree->buffers);
    KnownSite known = {*site, added.frame, added.line};
    if (known.frame != NO_ROOM)
        *entry = known;
    return known;
}

/* Whatever it returns, `path[0]` is the innermost frame, or NO_ROOM. */
static uint32_t find_node(CallTree *tree, InterruptedStack *stack, bool in_collector)
{
    Store *store = &tree->store;
    int length = 0, next = 0, line = 0;
    bool is_cut = stack->is_cut, has_room = true;
    tree->path[0] = NO_ROOM;
    for (; next < stack->count; next++) {
        KnownSite known = look_up(tree, stack, &stack->sites[next]);
        if (known.frame == OWN_WORK || (known.frame == OWN_ENTRY && next == 0))
            return OWN_WORK;
        if (known.frame == OWN_ENTRY) {
            is_cut = length >= DEEPEST_STACK;
            break;
        }
        line = next == 0 ? known.line : line;
        has_room &= known.frame != NO_ROOM;
        is_cut |= length >= DEEPEST_STACK;
        if (has_room && length < DEEPEST_STACK) {
            for (uint32_t frame = known.frame; frame != FRAME_ROOT;
                 frame = store->frames[frame].outer)
                tree->path[length++] = frame;
        }
    }
    if (in_collector || !has_room)
        return in_collector ? tree->collector : NO_ROOM;
    uint32_t node = is_cut ? store_child(store, NODE_ROOT, FRAME_TRUNCATED) : NODE_ROOT;
    while (length > 0 && node != NO_ROOM)
        node = store_child(store, node, tree->path[--length]);
    if (node == NO_ROOM || line <= 0)
        return node;
    const char *instruction = unspecialised_name(&stack->sites[0], stack->instruction);
    uint32_t running = frame_without_file(store, instruction, line, FRAME_PYTHON);
    return running == NO_ROOM ? NO_ROOM : store_child(store, node, running);
}

uint32_t call_tree_find(CallTree *tree, InterruptedStack *stack, bool in_collector)
{
    if (stack == NULL || stack->count == 0)
        return tree->program;
    uint32_t node;
    do
        node = find_node(tree, stack, in_collector);
    while (node == NO_ROOM && store_grow(&tree->store, tree->store.full));
    if (node != NO_ROOM)
        return node;
    tree->store.header->flags |= RECORDING_FOLDED;
    if (tree->path[0] != NO_ROOM)
        node = store_child(&tree->store, NODE_OTHER, tree->path[0]);
    return node == NO_ROOM ? NODE_OTHER : node;
}
