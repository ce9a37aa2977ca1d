/* Hooks on Python's three allocator domains.
 *
 * Under plain pymalloc, `free` needs no hook. A small block that crosses a deadline is padded to
 * 513 bytes, which pymalloc takes from the raw domain, so the raw hook sees it go.
 */
#include <Python.h>

#include "hooks/hooks.h"

#include "cpython/allocator.h"
#include "sampler/recorder.h"

enum { DOMAIN_COUNT = 3, LARGEST_POOLED = 512 };

/* Never cleared, because another thread may still be inside a hook. */
static PyMemAllocatorEx inner[DOMAIN_COUNT];
static bool over_pymalloc[DOMAIN_COUNT], pads[DOMAIN_COUNT];
static bool reached[DOMAIN_COUNT];

#define HOOK_PART static inline __attribute__((always_inline))

HOOK_PART size_t padded(int domain, size_t size, int64_t left)
{
    bool must_pad = UNLIKELY(size > (uint64_t)left) && pads[domain] && size <= LARGEST_POOLED;
    return must_pad ? LARGEST_POOLED + 1 : size;
}

HOOK_PART void *hook_malloc(int domain, void *context, size_t size)
{
    int64_t left = countdown_suspend();
    void *block = inner[domain].malloc(context, padded(domain, size, left));
    countdown_resume(left, block, size, FROM_PYTHON);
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
    countdown_resume(left, block, size, FROM_PYTHON);
    return block;
}

HOOK_PART void *hook_realloc(int domain, void *context, void *old, size_t size)
{
    char local;
    void *aside = set_sample_aside(old, &local);
    int64_t left = countdown_suspend();
    void *block = inner[domain].realloc(context, old, padded(domain, size, left));
    settle_sample(aside, old, block != NULL);
    countdown_resume(left, block, size, FROM_PYTHON);
    return block;
}

__attribute__((noinline)) static void free_sampled(void *context, void *block, int domain)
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

__attribute__((noinline)) static void *pooled_crossing(void *context, size_t size, int domain)
{
    lane.left += (int64_t)size;
    return hook_malloc(domain, context, size);
}

/* The path of nearly every allocation. Larger blocks are counted when they reach the raw hook. */
HOOK_PART void *hook_pooled_malloc(int domain, void *context, size_t size)
{
    if (LIKELY(size <= LARGEST_POOLED) && UNLIKELY((lane.left -= (int64_t)size) < 0))
        return pooled_crossing(context, size, domain);
    return inner[domain].malloc(context, size);
}

#define DEFINE_HOOKS(name, domain)                                                                 \
    static void *name##_malloc(void *context, size_t size)                                         \
    {                                                                                              \
        return hook_malloc(domain, context, size);                                                 \
    }                                                                                              \
    static void *name##_calloc(void *context, size_t count, size_t each)                           \
    {                                                                                              \
        return hook_calloc(domain, context, count, each);                                          \
    }                                                                                              \
    static void *name##_realloc(void *context, void *old, size_t size)                             \
    {                                                                                              \
        return hook_realloc(domain, context, old, size);                                           \
    }                                                                                              \
    static void name##_free(void *context, void *block)                                            \
    {                                                                                              \
        hook_free(domain, context, block);                                                         \
    }

DEFINE_HOOKS(raw, PYMEM_DOMAIN_RAW)
DEFINE_HOOKS(mem, PYMEM_DOMAIN_MEM)
DEFINE_HOOKS(object, PYMEM_DOMAIN_OBJ)

static void *mem_pooled_malloc(void *context, size_t size)
{
    return hook_pooled_malloc(PYMEM_DOMAIN_MEM, context, size);
}

static void *object_pooled_malloc(void *context, size_t size)
{
    return hook_pooled_malloc(PYMEM_DOMAIN_OBJ, context, size);
}

static const struct {
    PyMemAllocatorEx hooks;
    void *(*pooled_malloc)(void *, size_t);
    void *(*public_calloc)(size_t, size_t);
    void (*public_free)(void *);
} DOMAINS[DOMAIN_COUNT] = {
    [PYMEM_DOMAIN_RAW] = {{NULL, raw_malloc, raw_calloc, raw_realloc, raw_free},
                          NULL, PyMem_RawCalloc, PyMem_RawFree},
    [PYMEM_DOMAIN_MEM] = {{NULL, mem_malloc, mem_calloc, mem_realloc, mem_free},
                          mem_pooled_malloc, PyMem_Calloc, PyMem_Free},
    [PYMEM_DOMAIN_OBJ] = {{NULL, object_malloc, object_calloc, object_realloc, object_free},
                          object_pooled_malloc, PyObject_Calloc, PyObject_Free},
};

static bool is_on_top(int domain)
{
    PyMemAllocatorEx current;
    PyMem_GetAllocator(domain, &current);
    return current.calloc == DOMAINS[domain].hooks.calloc;
}

/* Another hook, such as tracemalloc's, may lie on top of ours; only a call can tell. */
static bool is_in_chain(int domain)
{
    reached[domain] = false;
    DOMAINS[domain].public_free(DOMAINS[domain].public_calloc(1, 0));
    return reached[domain];
}

bool python_hooks_install(bool dense)
{
    bool plain = allocator_is_plain_pymalloc(), were_in_place = true;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        if (!is_in_chain(domain)) {
            were_in_place = false;
            PyMem_GetAllocator(domain, &inner[domain]);
            pads[domain] = over_pymalloc[domain] = plain && domain != PYMEM_DOMAIN_RAW;
        } else if (!(dense && pads[domain] && is_on_top(domain))) {
            continue;
        }
        /* The context stays the same: another thread may pair it with either function. */
        PyMemAllocatorEx hooks = DOMAINS[domain].hooks;
        hooks.ctx = inner[domain].ctx;
        if (over_pymalloc[domain])
            hooks.malloc = DOMAINS[domain].pooled_malloc;
        if (pads[domain] && !dense)
            hooks.free = inner[domain].free;
        PyMem_SetAllocator(domain, &hooks);
        pads[domain] &= !dense;
    }
    return were_in_place;
}

/* Under someone else's hook ours must stay, and passes calls through. */
void python_hooks_remove(void)
{
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        if (is_on_top(domain))
            PyMem_SetAllocator(domain, &inner[domain]);
    }
}

static PyObjectArenaAllocator inner_arenas;

static void *allocate_arena(void *context, size_t size)
{
    int64_t left = countdown_suspend();
    void *arena = inner_arenas.alloc(context, size);
    lane.left = left;
    return arena;
}

/* An arena's bytes are counted as its blocks, and must not count again as a mapping. */
void python_arenas_hide(void)
{
    if (inner_arenas.alloc != NULL)
        return;
    PyObject_GetArenaAllocator(&inner_arenas);
    PyObjectArenaAllocator hooks = inner_arenas;
    hooks.alloc = allocate_arena;
    PyObject_SetArenaAllocator(&hooks);
}
