/* Hooks on the jemalloc that polars and other Rust libraries build in. Rust reaches each of its
 * functions through one slot that the loader fills, and the symbol table tells us which. */
#include "linux/hooks/built_in.h"
#include "sampler/recorder.h"

enum { MALLOC, MALLOCX, CALLOC, REALLOC, RALLOCX, SDALLOCX, FREE, FUNCTION_COUNT, MOST_COPIES = 3 };

static const char *const NAMES[FUNCTION_COUNT] = {
    "_rjem_malloc",  "_rjem_mallocx",  "_rjem_calloc", "_rjem_realloc",
    "_rjem_rallocx", "_rjem_sdallocx", "_rjem_free",
};

/* Each takes at most three words, and ignores those that it does not have. */
typedef void *Function(uintptr_t, uintptr_t, uintptr_t);
static Function *originals[MOST_COPIES][FUNCTION_COUNT];
static int copy_count;

__attribute__((noinline)) static void *allocate_crossing(uintptr_t first, uintptr_t second,
                                                         Function *allocate, size_t size)
{
    int64_t left = countdown_suspend();
    void *block = allocate(first, second, 0);
    countdown_resume(left, block, size, MEMORY_LIBRARY);
    return block;
}

static inline void *allocate(Function *original, uintptr_t first, uintptr_t second, size_t size)
{
    return countdown_fits(size) ? original(first, second, 0)
                                : allocate_crossing(first, second, original, size);
}

static void *resize(Function *original, uintptr_t old, size_t size, uintptr_t flags)
{
    char local;
    void *aside = set_sample_aside((void *)old, &local);
    int64_t left = countdown_suspend();
    void *block = original(old, size, flags);
    settle_sample(aside, (void *)old, block != NULL || size == 0);
    countdown_resume(left, block, size, MEMORY_LIBRARY);
    return block;
}

static inline void *release(Function *original, uintptr_t block, size_t size, uintptr_t flags)
{
    if (UNLIKELY(may_be_sampled((void *)block)))
        recorders_forget((void *)block);
    return original(block, size, flags);
}

#define DEFINE_HOOK(copy, function, body, ...)                                                     \
    static void *hook_##copy##_##function(uintptr_t first, uintptr_t second, uintptr_t third)      \
    {                                                                                              \
        return body(originals[copy][function], first, second, __VA_ARGS__);                        \
    }
#define DEFINE_HOOKS(copy)                                                                         \
    DEFINE_HOOK(copy, MALLOC, allocate, first)                                                     \
    DEFINE_HOOK(copy, MALLOCX, allocate, first)                                                    \
    DEFINE_HOOK(copy, CALLOC, allocate, first *second)                                             \
    DEFINE_HOOK(copy, REALLOC, resize, third)                                                      \
    DEFINE_HOOK(copy, RALLOCX, resize, third)                                                      \
    DEFINE_HOOK(copy, SDALLOCX, release, third)                                                    \
    DEFINE_HOOK(copy, FREE, release, third)
#define HOOKS_OF(copy)                                                                             \
    {hook_##copy##_MALLOC,  hook_##copy##_MALLOCX,  hook_##copy##_CALLOC, hook_##copy##_REALLOC,   \
     hook_##copy##_RALLOCX, hook_##copy##_SDALLOCX, hook_##copy##_FREE}

DEFINE_HOOKS(0)
DEFINE_HOOKS(1)
DEFINE_HOOKS(2)
static Function *const HOOKS[MOST_COPIES][FUNCTION_COUNT] = {HOOKS_OF(0), HOOKS_OF(1), HOOKS_OF(2)};

Finding jemalloc_find(Library *library)
{
    uintptr_t addresses[FUNCTION_COUNT];
    void **places[FUNCTION_COUNT];
    elf_find_private(&library->elf, library->path, NAMES, addresses, FUNCTION_COUNT);
    if (addresses[MALLOC] == 0)
        return ALLOCATOR_ABSENT;
    for (int function = 0; function < FUNCTION_COUNT; function++) {
        void **place = places[function] = elf_only_slot_for(&library->elf, addresses[function]);
        /* Rust's allocator has no use for `free`. Any other that has no slot is called directly. */
        if (place ? (uintptr_t)*place != addresses[function] : function != FREE)
            return ALLOCATOR_NOT_UNDERSTOOD;
    }
    if (copy_count == MOST_COPIES)
        return ALLOCATOR_NOT_UNDERSTOOD;
    /* The hooks that free come first, so that no sampled block can go unseen. */
    for (int function = FUNCTION_COUNT; function-- > 0;) {
        originals[copy_count][function] = (Function *)addresses[function];
        if (places[function] != NULL)
            built_in_add(library, places[function], HOOKS[copy_count][function]);
    }
    copy_count++;
    return ALLOCATOR_FOUND;
}
