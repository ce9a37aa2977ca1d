/* Hooks on Python's three allocator domains.
 *
 * The general hooks work over any allocator, and count on the calling thread's lane. Under plain
 * pymalloc, quicker ones count small blocks on the shared lane, and `free` needs no hook: a small
 * block that is sampled is padded to 513 bytes, which pymalloc takes from the raw domain, so the
 * raw hook sees it go.
 */
#include <Python.h>

#include "hooks/python_hooks.h"

#include "cpython/allocator.h"
#include "cpython/collections.h"
#include "cpython/free_lists.h"
#include "cpython/proofs.h"
#include "cpython/stack.h"
#include "sampler/recorder.h"

enum { DOMAIN_COUNT = 3 };

/* Never cleared, because another thread may still be inside a hook. */
static PyMemAllocatorEx inner[DOMAIN_COUNT];
static bool over_pymalloc[DOMAIN_COUNT], pads[DOMAIN_COUNT];
static bool reached[DOMAIN_COUNT];
static bool controls_free_lists, uses_shared_lane;
/* From the start of a full collection, which empties the free lists, until it has ended. */
static bool awaits_collection;

HOOK_PART size_t padded(int domain, size_t size, int64_t left)
{
    bool must_pad = UNLIKELY(size > (uint64_t)left) && pads[domain] && size <= LARGEST_POOLED;
    return must_pad ? LARGEST_POOLED + 1 : size;
}

HOOK_PART bool holds_keys(int domain)
{
    return KEYS_STAY_OPEN && domain == PYMEM_DOMAIN_OBJ && *free_lists[DICT_KEYS].count > 0;
}

void python_hooks_drop_keys(void)
{
    const FreeList *keys = &free_lists[DICT_KEYS];
    while (*keys->count > 0)
        PyObject_Free(keys->entries[--*keys->count]);
}

/* Before an object is allocated, we have the GIL and pymalloc is at rest. */
static OUT_OF_LINE void tend_free_lists(void)
{
    if (!controls_free_lists || !thread_is_of_main_interpreter())
        return;
    if (KEYS_STAY_OPEN)
        python_hooks_drop_keys();
    bool was_expected = awaits_collection;
    awaits_collection = awaits_collection && collection_is_under_way();
    /* After `gc.freeze`, collections no longer tell us. */
    if (free_lists_keep_closed() && !was_expected)
        collections_renew_watch();
}

HOOK_PART void *hook_malloc(int domain, void *context, size_t size)
{
    if (domain == PYMEM_DOMAIN_OBJ &&
        UNLIKELY(holds_keys(domain) || awaits_collection || size > (uint64_t)lane.left))
        tend_free_lists();
    int64_t left = countdown_suspend();
    void *block = inner[domain].malloc(context, padded(domain, size, left));
    countdown_resume(left, block, size, MEMORY_PYTHON);
    return block;
}

/* Python has checked that the product fits. */
HOOK_PART void *hook_calloc(int domain, void *context, size_t count, size_t each)
{
    if (UNLIKELY(each == 0))
        reached[domain] = true;
    int64_t left = countdown_suspend();
    size_t size = count * each;
    void *block = inner[domain].calloc(context, 1, padded(domain, size, left));
    countdown_resume(left, block, size, MEMORY_PYTHON);
    return block;
}

HOOK_PART void *hook_realloc(int domain, void *context, void *old, size_t size)
{
    char local;
    void *aside = set_sample_aside(old, &local);
    int64_t left = countdown_suspend();
    void *block = inner[domain].realloc(context, old, padded(domain, size, left));
    settle_sample(aside, old, block != NULL);
    countdown_resume(left, block, size, MEMORY_PYTHON);
    return block;
}

static OUT_OF_LINE void free_sampled(void *context, void *block, int domain)
{
    recorders_forget(block);
    inner[domain].free(context, block);
}

HOOK_PART void hook_free(int domain, void *context, void *block)
{
    if (UNLIKELY(may_be_sampled(block)))
        free_sampled(context, block, domain);
    else
        inner[domain].free(context, block);
}

#define DEFINE_HOOKS(name, domain)                                                                 \
    static OUT_OF_LINE void *name##_malloc(void *context, size_t size)                             \
    {                                                                                              \
        return hook_malloc(domain, context, size);                                                 \
    }                                                                                              \
    static OUT_OF_LINE void *name##_calloc(void *context, size_t count, size_t each)               \
    {                                                                                              \
        return hook_calloc(domain, context, count, each);                                          \
    }                                                                                              \
    static OUT_OF_LINE void *name##_realloc(void *context, void *old, size_t size)                 \
    {                                                                                              \
        return hook_realloc(domain, context, old, size);                                           \
    }                                                                                              \
    static OUT_OF_LINE void name##_free(void *context, void *block)                                \
    {                                                                                              \
        hook_free(domain, context, block);                                                         \
    }

DEFINE_HOOKS(raw, PYMEM_DOMAIN_RAW)
DEFINE_HOOKS(mem, PYMEM_DOMAIN_MEM)
DEFINE_HOOKS(object, PYMEM_DOMAIN_OBJ)

/* Stops counting on the shared lane, until `prepare_shared_lane` next finds that it may. */
static void leave_shared_lane(void)
{
    int64_t counted_in_advance = deallocators_empty_lists();
    countdown_lock();
    shared_lane.left += counted_in_advance;
    countdown_settle_shared();
    countdown_unlock();
}

static void notice_collection(void)
{
    if (!awaits_collection && collection_is_under_way()) {
        awaits_collection = true;
        leave_shared_lane();
        countdown_lock();
        recorders_note_full_collection();
        countdown_unlock();
    }
}

/* For a block that does not fit. False if it must count on its thread's lane instead. */
static bool prepare_shared_lane(void)
{
    if (!uses_shared_lane || awaits_collection)
        return false;
    if (!interpreter_is_alone()) {
        /* Another one may allocate at the same time, under a GIL of its own. */
        if (thread_is_of_main_interpreter() && shared_lane.span != 0)
            leave_shared_lane();
        return false;
    }
    int64_t counted_in_advance = deallocators_empty_lists();
    shared_lane.left += shared_lane.span != 0 ? counted_in_advance : 0;
    return true;
}

typedef enum { MALLOC, CALLOC, REALLOC } Request;

HOOK_PART void *allocate(const PyMemAllocatorEx *from, Request request, void *context, void *old,
                         size_t size)
{
    return request == MALLOC   ? from->malloc(context, size)
           : request == CALLOC ? from->calloc(context, 1, size)
                               : from->realloc(context, old, size);
}

static const PyMemAllocatorEx GENERAL_HOOKS[DOMAIN_COUNT] = {
    [PYMEM_DOMAIN_RAW] = {NULL, raw_malloc, raw_calloc, raw_realloc, raw_free},
    [PYMEM_DOMAIN_MEM] = {NULL, mem_malloc, mem_calloc, mem_realloc, mem_free},
    [PYMEM_DOMAIN_OBJ] = {NULL, object_malloc, object_calloc, object_realloc, object_free},
};

/* A small block that has run out the shared lane. */
static OUT_OF_LINE void *allocate_near_deadline(void *context, size_t size, void *old, int domain,
                                                Request request)
{
    shared_lane.left += (int64_t)size;
    if (!prepare_shared_lane())
        return allocate(&GENERAL_HOOKS[domain], request, context, old, size);
    bool crosses = false;
    if ((int64_t)size <= shared_lane.left)
        shared_lane.left -= (int64_t)size;
    else
        crosses = countdown_may_cross_shared();
    if (crosses && domain == PYMEM_DOMAIN_OBJ)
        tend_free_lists();
    int64_t left = countdown_suspend();
    void *block =
        allocate(&inner[domain], request, context, old, crosses ? LARGEST_POOLED + 1 : size);
    if (crosses)
        countdown_cross_shared(left, block, size);
    else
        lane.left = left;
    return block;
}

/* The paths of nearly every allocation. Each ends in a jump. Blocks that are too large for a pool
 * count at the raw hook. */

HOOK_PART void *pooled_malloc(int domain, void *context, size_t size)
{
    if (UNLIKELY(size - 1 >= LARGEST_POOLED))
        return inner[domain].malloc(context, size);
    if (UNLIKELY((shared_lane.left -= (int64_t)size) < 0))
        return allocate_near_deadline(context, size, NULL, domain, MALLOC);
    void *block = pools_take(size);
    return LIKELY(block != NULL) ? block : inner[domain].malloc(context, size);
}

HOOK_PART void *pooled_calloc(int domain, void *context, size_t count, size_t each)
{
    size_t size = count * each;
    if (UNLIKELY(size - 1 >= LARGEST_POOLED))
        return GENERAL_HOOKS[domain].calloc(context, count, each);
    if (UNLIKELY((shared_lane.left -= (int64_t)size) < 0))
        return allocate_near_deadline(context, size, NULL, domain, CALLOC);
    void *block = pools_take(size);
    return LIKELY(block != NULL) ? memset(block, 0, size) : inner[domain].calloc(context, 1, size);
}

/* A block that shrinks to a pool's size may stay in the raw domain, and must not count twice. */
static OUT_OF_LINE void *resize_uncounted(void *context, void *old, size_t size, int domain)
{
    int64_t left = countdown_suspend();
    void *block = inner[domain].realloc(context, old, size);
    lane.left = left;
    return block;
}

HOOK_PART void *pooled_realloc(int domain, void *context, void *old, size_t size)
{
    if (old == NULL)
        return pooled_malloc(domain, context, size);
    if (size > LARGEST_POOLED)
        return inner[domain].realloc(context, old, size);
    if (UNLIKELY((shared_lane.left -= (int64_t)size) < 0))
        return allocate_near_deadline(context, size, old, domain, REALLOC);
    return resize_uncounted(context, old, size, domain);
}

static OUT_OF_LINE void *malloc_after_keys(void *context, size_t size)
{
    if (controls_free_lists && interpreter_is_alone())
        python_hooks_drop_keys();
    else
        tend_free_lists();
    return pooled_malloc(PYMEM_DOMAIN_OBJ, context, size);
}

#define DEFINE_POOLED_HOOKS(name, domain)                                                          \
    static void *name##_pooled_malloc(void *context, size_t size)                                  \
    {                                                                                              \
        return UNLIKELY(holds_keys(domain)) ? malloc_after_keys(context, size)                     \
                                            : pooled_malloc(domain, context, size);                \
    }                                                                                              \
    static void *name##_pooled_calloc(void *context, size_t count, size_t each)                    \
    {                                                                                              \
        return pooled_calloc(domain, context, count, each);                                        \
    }                                                                                              \
    static void *name##_pooled_realloc(void *context, void *old, size_t size)                      \
    {                                                                                              \
        return pooled_realloc(domain, context, old, size);                                         \
    }

DEFINE_POOLED_HOOKS(mem, PYMEM_DOMAIN_MEM)
DEFINE_POOLED_HOOKS(object, PYMEM_DOMAIN_OBJ)

/* Where the raw domain is malloc itself, call it directly, so that a block is not hooked twice. */
static void *raw_direct_malloc(void *context, size_t size)
{
    return size > 0 && countdown_fits(size) ? malloc(size) : raw_malloc(context, size);
}

static void raw_direct_free(void *context, void *block)
{
    if (UNLIKELY(may_be_sampled(block)))
        raw_free(context, block);
    else
        free(block);
}

static const struct {
    PyMemAllocatorEx quick;
    void *(*public_calloc)(size_t, size_t);
    void (*public_free)(void *);
} DOMAINS[DOMAIN_COUNT] = {
    [PYMEM_DOMAIN_RAW] = {{NULL, raw_direct_malloc, raw_calloc, raw_realloc, raw_direct_free},
                          PyMem_RawCalloc,
                          PyMem_RawFree},
    [PYMEM_DOMAIN_MEM] = {{NULL, mem_pooled_malloc, mem_pooled_calloc, mem_pooled_realloc},
                          PyMem_Calloc,
                          PyMem_Free},
    [PYMEM_DOMAIN_OBJ] = {{NULL, object_pooled_malloc, object_pooled_calloc, object_pooled_realloc},
                          PyObject_Calloc,
                          PyObject_Free},
};

bool python_hooks_control_free_lists(void)
{
    if (!proven.collector || !free_lists_find())
        return false;
    if (!THREADS_HAVE_FREE_LISTS) {
        deallocators_watch();
        leave_shared_lane();
        collections_watch(notice_collection);
    }
    free_lists_close_from(uses_shared_lane ? WATCHABLE_LIST_COUNT : 0);
    return controls_free_lists = true;
}

static bool is_on_top(int domain)
{
    PyMemAllocatorEx current;
    PyMem_GetAllocator(domain, &current);
    return current.calloc == GENERAL_HOOKS[domain].calloc ||
           current.calloc == DOMAINS[domain].quick.calloc;
}

/* Another hook, such as tracemalloc's, may lie on top of ours; only a call can tell. */
static bool is_in_chain(int domain)
{
    reached[domain] = false;
    DOMAINS[domain].public_free(DOMAINS[domain].public_calloc(1, 0));
    return reached[domain];
}

/* The lane is paused, so only our hook on malloc can move it. */
static bool raw_is_hooked_malloc(void)
{
    const PyMemAllocatorEx *raw = &inner[PYMEM_DOMAIN_RAW];
    int64_t before = *(volatile int64_t *)&lane.left;
    raw->free(raw->ctx, raw->malloc(raw->ctx, 1));
    return *(volatile int64_t *)&lane.left == before - 1;
}

static PyMemAllocatorEx quickest_hooks(int domain)
{
    PyMemAllocatorEx hooks = GENERAL_HOOKS[domain];
    if (over_pymalloc[domain] && domain == PYMEM_DOMAIN_RAW && raw_is_hooked_malloc()) {
        hooks = DOMAINS[domain].quick;
    } else if (pads[domain]) {
        hooks = DOMAINS[domain].quick;
        hooks.free = inner[domain].free;
    }
    /* The context stays the same: another thread may pair it with either function. */
    hooks.ctx = inner[domain].ctx;
    return hooks;
}

bool python_hooks_install(bool dense)
{
    bool plain = allocator_is_plain_pymalloc(), were_in_place = true;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        if (!is_in_chain(domain)) {
            were_in_place = false;
            PyMem_GetAllocator(domain, &inner[domain]);
            over_pymalloc[domain] = plain;
            pads[domain] = plain && domain != PYMEM_DOMAIN_RAW;
        } else if (!(dense && pads[domain] && is_on_top(domain))) {
            continue;
        }
        pads[domain] &= !dense;
        if (pads[domain])
            pools_find(&inner[domain]);
        PyMemAllocatorEx hooks = quickest_hooks(domain);
        PyMem_SetAllocator(domain, &hooks);
    }
    uses_shared_lane = !dense && pads[PYMEM_DOMAIN_MEM] && pads[PYMEM_DOMAIN_OBJ];
    return were_in_place;
}

/* Under someone else's hook ours must stay, and passes calls through. */
void python_hooks_remove(void)
{
    collections_unwatch();
    deallocators_restore();
    if (controls_free_lists && thread_is_of_main_interpreter())
        free_lists_close_from(FREE_LIST_COUNT);
    controls_free_lists = awaits_collection = false;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        if (is_on_top(domain))
            PyMem_SetAllocator(domain, &inner[domain]);
    }
}
