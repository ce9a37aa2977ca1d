/* Hooks on Python's three allocator domains.
 *
 * Under plain pymalloc, `free` needs no hook. A small block that crosses a deadline is padded to
 * 513 bytes, which pymalloc takes from the raw domain, so the raw hook sees it go.
 */
#include <Python.h>

#include "hooks/parts.h"

#include "cpython/allocator.h"
#include "cpython/collections.h"
#include "cpython/free_lists.h"
#include "residency/watch.h"
#include "sampler/recorder.h"

enum { DOMAIN_COUNT = 3, LARGEST_POOLED = 512 };

/* Never cleared, because another thread may still be inside a hook. */
static PyMemAllocatorEx inner[DOMAIN_COUNT];
static bool over_pymalloc[DOMAIN_COUNT], pads[DOMAIN_COUNT];
static bool reached[DOMAIN_COUNT];

#define HOOK_PART static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))

HOOK_PART size_t padded(int domain, size_t size, int64_t left)
{
    bool must_pad = UNLIKELY(size > (uint64_t)left) && pads[domain] && size <= LARGEST_POOLED;
    return must_pad ? LARGEST_POOLED + 1 : size;
}

/* Before an object is allocated, we have the GIL and pymalloc is at rest. */
OUT_OF_LINE void use_quiet_moment(void)
{
    if (free_lists_keep_off() && COLLECTIONS_OPEN_FREE_LISTS)
        collections_renew_watch();
    if (UNLIKELY(residency_reading_is_due))
        residency_read_with_pools();
}

HOOK_PART void *hook_malloc(int domain, void *context, size_t size)
{
    if (domain == PYMEM_DOMAIN_OBJ &&
        UNLIKELY(free_lists_hold_keys() || size > (uint64_t)lane.left))
        use_quiet_moment();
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

OUT_OF_LINE void free_sampled(void *context, void *block, int domain)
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
    OUT_OF_LINE void *name##_malloc(void *context, size_t size)                                    \
    {                                                                                              \
        return hook_malloc(domain, context, size);                                                 \
    }                                                                                              \
    OUT_OF_LINE void *name##_calloc(void *context, size_t count, size_t each)                      \
    {                                                                                              \
        return hook_calloc(domain, context, count, each);                                          \
    }                                                                                              \
    OUT_OF_LINE void *name##_realloc(void *context, void *old, size_t size)                        \
    {                                                                                              \
        return hook_realloc(domain, context, old, size);                                           \
    }                                                                                              \
    OUT_OF_LINE void name##_free(void *context, void *block)                                       \
    {                                                                                              \
        hook_free(domain, context, block);                                                         \
    }

DEFINE_HOOKS(raw, PYMEM_DOMAIN_RAW)
DEFINE_HOOKS(mem, PYMEM_DOMAIN_MEM)
DEFINE_HOOKS(object, PYMEM_DOMAIN_OBJ)

/* The paths of nearly every allocation. Each ends in a jump, and leaves a block that crosses a
 * deadline to the general hook above. Blocks too large for a pool count at the raw hook. */

HOOK_PART bool pooled_block_crosses(size_t size)
{
    return LIKELY(size <= LARGEST_POOLED) && UNLIKELY((lane.left -= (int64_t)size) < 0);
}

/* Out of line, so that the subtraction above can be made in memory. */
OUT_OF_LINE void *pooled_crossing(void *context, size_t size, void *general(void *, size_t))
{
    lane.left += (int64_t)size;
    return general(context, size);
}

/* A block that shrinks to a pool's size may yet stay in the raw domain, and must not count
 * again. */
OUT_OF_LINE void *shrink_uncounted(void *context, void *old, size_t size, int domain)
{
    int64_t left = countdown_suspend();
    void *block = inner[domain].realloc(context, old, size);
    lane.left = left;
    return block;
}

#define DEFINE_POOLED_HOOKS(name, domain)                                                          \
    static void *name##_pooled_malloc(void *context, size_t size)                                  \
    {                                                                                              \
        if (domain == PYMEM_DOMAIN_OBJ && UNLIKELY(free_lists_hold_keys()))                        \
            return name##_malloc(context, size);                                                   \
        return pooled_block_crosses(size) ? pooled_crossing(context, size, name##_malloc)          \
                                          : inner[domain].malloc(context, size);                   \
    }                                                                                              \
    static void *name##_pooled_calloc(void *context, size_t count, size_t each)                    \
    {                                                                                              \
        return count * each - 1 < LARGEST_POOLED && countdown_fits(count * each)                   \
                   ? inner[domain].calloc(context, count, each)                                    \
                   : name##_calloc(context, count, each);                                          \
    }                                                                                              \
    /* Only while we pad, when the raw hook sees every sampled block move. */                      \
    static void *name##_pooled_realloc(void *context, void *old, size_t size)                      \
    {                                                                                              \
        if (old == NULL)                                                                           \
            return name##_pooled_malloc(context, size);                                            \
        if (size > LARGEST_POOLED)                                                                 \
            return inner[domain].realloc(context, old, size);                                      \
        return countdown_fits(size) ? shrink_uncounted(context, old, size, domain)                 \
                                    : name##_realloc(context, old, size);                          \
    }

DEFINE_POOLED_HOOKS(mem, PYMEM_DOMAIN_MEM)
DEFINE_POOLED_HOOKS(object, PYMEM_DOMAIN_OBJ)

/* Where the raw domain is malloc itself, calling that spares a block our hook on it as well. */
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
    PyMemAllocatorEx general, quick;
    void *(*public_calloc)(size_t, size_t);
    void (*public_free)(void *);
} DOMAINS[DOMAIN_COUNT] = {
    [PYMEM_DOMAIN_RAW] = {{NULL, raw_malloc, raw_calloc, raw_realloc, raw_free},
                          {NULL, raw_direct_malloc, raw_calloc, raw_realloc, raw_direct_free},
                          PyMem_RawCalloc, PyMem_RawFree},
    [PYMEM_DOMAIN_MEM] = {{NULL, mem_malloc, mem_calloc, mem_realloc, mem_free},
                          {NULL, mem_pooled_malloc, mem_pooled_calloc, mem_pooled_realloc},
                          PyMem_Calloc, PyMem_Free},
    [PYMEM_DOMAIN_OBJ] = {{NULL, object_malloc, object_calloc, object_realloc, object_free},
                          {NULL, object_pooled_malloc, object_pooled_calloc, object_pooled_realloc},
                          PyObject_Calloc, PyObject_Free},
};

/* A full collection opens the lists as it ends. This takes the inner allocator's place from the
 * start of one to the first allocation after it, so the usual path needs no test. */
static void *(*malloc_set_aside)(void *, size_t);

static void *malloc_after_collection(void *context, size_t size)
{
    if (!collection_is_under_way() && PyInterpreterState_Get() == PyInterpreterState_Main())
        inner[PYMEM_DOMAIN_OBJ].malloc = malloc_set_aside;
    free_lists_keep_off();
    return malloc_set_aside(context, size);
}

static void notice_collection(void)
{
    if (inner[PYMEM_DOMAIN_OBJ].malloc != malloc_after_collection) {
        malloc_set_aside = inner[PYMEM_DOMAIN_OBJ].malloc;
        inner[PYMEM_DOMAIN_OBJ].malloc = malloc_after_collection;
    }
}

bool python_hooks_stop_recycling(void)
{
    if (COLLECTIONS_OPEN_FREE_LISTS)
        collections_watch(notice_collection);
    return free_lists_turn_off();
}

static bool is_on_top(int domain)
{
    PyMemAllocatorEx current;
    PyMem_GetAllocator(domain, &current);
    return current.calloc == DOMAINS[domain].general.calloc ||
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
    PyMemAllocatorEx hooks = DOMAINS[domain].general, quick = DOMAINS[domain].quick;
    if (over_pymalloc[domain] && domain == PYMEM_DOMAIN_RAW) {
        hooks = raw_is_hooked_malloc() ? quick : hooks;
    } else if (pads[domain]) {
        hooks = quick;
        hooks.free = inner[domain].free;
    } else if (over_pymalloc[domain]) {
        hooks.malloc = quick.malloc;
        hooks.calloc = quick.calloc;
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
        PyMemAllocatorEx hooks = quickest_hooks(domain);
        PyMem_SetAllocator(domain, &hooks);
    }
    return were_in_place;
}

/* Under someone else's hook ours must stay, and passes calls through. */
void python_hooks_remove(void)
{
    collections_unwatch();
    if (inner[PYMEM_DOMAIN_OBJ].malloc == malloc_after_collection)
        inner[PYMEM_DOMAIN_OBJ].malloc = malloc_set_aside;
    free_lists_turn_on();
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        if (is_on_top(domain))
            PyMem_SetAllocator(domain, &inner[domain]);
    }
}
