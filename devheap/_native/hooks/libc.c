/* Hooks on the malloc family and on anonymous mappings.
 *
 * This library's own calls are never redirected, so each hook simply calls the real function.
 * It must not take such a function's address: see `slots_learn_real` in platform/slots.c.
 */
#undef _FILE_OFFSET_BITS /* It would turn our `mmap` into `mmap64`, and we need both. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hooks/parts.h"
#include "platform/imports.h"
#include "residency/watch.h"
#include "sampler/recorder.h"
#include "sampler/waiters.h"

/* After `free` or `realloc` we use the old address only as a key. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic ignored "-Wuse-after-free"
#endif

#define RETURN_COUNTED(call, size)                                                                 \
    int64_t left = countdown_suspend();                                                            \
    void *block = (call);                                                                          \
    countdown_resume(left, block, (size), MEMORY_MALLOC);                                          \
    return block

/* Too large for any lane when it overflows, and then the real call fails. */
static inline size_t product(size_t count, size_t each)
{
    size_t size;
    return __builtin_mul_overflow(count, each, &size) ? SIZE_MAX : size;
}

__attribute__((noinline)) static void *malloc_crossing(size_t size)
{
    RETURN_COUNTED(malloc(size), size);
}

static void *hook_malloc(size_t size)
{
    return countdown_fits(size) ? malloc(size) : malloc_crossing(size);
}

static void *hook_calloc(size_t count, size_t each)
{
    RETURN_COUNTED(calloc(count, each), product(count, each));
}

static void *hook_aligned_alloc(size_t alignment, size_t size)
{
    RETURN_COUNTED(aligned_alloc(alignment, size), size);
}

static void *hook_memalign(size_t alignment, size_t size)
{
    RETURN_COUNTED(memalign(alignment, size), size);
}

static void *hook_valloc(size_t size)
{
    RETURN_COUNTED(valloc(size), size);
}

static int hook_posix_memalign(void **block, size_t alignment, size_t size)
{
    int64_t left = countdown_suspend();
    int error = posix_memalign(block, alignment, size);
    countdown_resume(left, error ? NULL : *block, size, MEMORY_MALLOC);
    return error;
}

/* glibc's reallocarray comes here too, through its own slot. */
static void *hook_realloc(void *old, size_t size)
{
    char local;
    void *aside = set_sample_aside(old, &local);
    int64_t left = countdown_suspend();
    void *block = realloc(old, size);
    settle_sample(aside, old, block != NULL || size == 0);
    countdown_resume(left, block, size, MEMORY_MALLOC);
    return block;
}

__attribute__((noinline)) static void free_sampled(void *block)
{
    recorders_forget(block);
    free(block);
}

static void hook_free(void *block)
{
    if (UNLIKELY(may_be_sampled(block)))
        free_sampled(block);
    else
        free(block);
}

static size_t in_pages(size_t size)
{
    size_t page = (size_t)getpagesize();
    return (size + page - 1) & ~(page - 1);
}

static void count_mapping(void *mapping, size_t size)
{
    countdown_cross(countdown_suspend(), mapping, in_pages(size), MEMORY_MAPPING);
}

static bool note_unmapping(void *start, size_t size)
{
    residency_note_unmapping(start, in_pages(size));
    return recorders_unmap(start, in_pages(size));
}

static void *note_mapping(void *mapping, size_t size, int protection, int flags, void *caller)
{
    if (mapping == MAP_FAILED)
        return mapping;
    if (flags & MAP_FIXED)
        note_unmapping(mapping, size);
    if (!(flags & MAP_ANONYMOUS))
        return mapping;
    bool only_reserves = protection == PROT_NONE || flags & MAP_NORESERVE;
    Library *library = flags & MAP_PRIVATE || only_reserves ? library_at((uintptr_t)caller) : NULL;
    if (!residency_note_mapping(mapping, in_pages(size), only_reserves, library))
        count_mapping(mapping, size);
    return mapping;
}

static void *hook_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset)
{
    void *mapping = mmap(at, size, protection, flags, file, offset);
    return note_mapping(mapping, size, protection, flags, __builtin_return_address(0));
}

static void *hook_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset)
{
    void *mapping = mmap64(at, size, protection, flags, file, offset);
    return note_mapping(mapping, size, protection, flags, __builtin_return_address(0));
}

static int hook_munmap(void *address, size_t size)
{
    if (in_pages((uintptr_t)address) == (uintptr_t)address)
        note_unmapping(address, size);
    return munmap(address, size);
}

/* The last chance to see pages that a call has filled and now gives back. */
static int hook_madvise(void *address, size_t size, int advice)
{
    if (advice == MADV_DONTNEED)
        residency_before_release();
    return madvise(address, size, advice);
}

static void *hook_mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    void *wanted = flags & MREMAP_FIXED ? va_arg(more, void *) : NULL;
    va_end(more);
    bool was_in_ledger = residency_note_unmapping(old, in_pages(old_size));
    bool was_counted = recorders_unmap(old, in_pages(old_size));
    void *mapping = mremap(old, old_size, size, flags, wanted);
    void *now = mapping == MAP_FAILED ? old : mapping;
    size = mapping == MAP_FAILED ? old_size : size;
    if (was_counted)
        count_mapping(now, size);
    else if (was_in_ledger)
        residency_note_mapping(now, in_pages(size), true,
                               library_at((uintptr_t)__builtin_return_address(0)));
    return mapping;
}

static int hook_dlclose(void *handle)
{
    int result = dlclose(handle);
    imports_note_close();
    return result;
}

/* `dlopen` searches its caller's RUNPATH for a bare name, and takes $ORIGIN from it. Then the real
 * call must be a jump that leaves no trace of us, and we meet the library a little later. */
static void *hook_dlopen(const char *path, int mode)
{
    if (path == NULL)
        return dlopen(path, mode);
    if (strchr(path, '/') == NULL || strchr(path, '$') != NULL) {
        gil_hooks_expect_library();
        return dlopen(path, mode);
    }
    void *handle = dlopen(path, mode);
    if (handle != NULL)
        imports_catch_up(handle);
    return handle;
}

static void *hook_dlsym(void *handle, const char *name);

static Import imports[] = {
    {"malloc", hook_malloc, IMPORT_ALLOCATES, NULL},
    {"calloc", hook_calloc, IMPORT_ALLOCATES, NULL},
    {"realloc", hook_realloc, IMPORT_ALLOCATES, NULL},
    {"free", hook_free, IMPORT_ALLOCATES, NULL},
    {"posix_memalign", hook_posix_memalign, IMPORT_ALLOCATES, NULL},
    {"aligned_alloc", hook_aligned_alloc, IMPORT_ALLOCATES, NULL},
    {"memalign", hook_memalign, IMPORT_ALLOCATES, NULL},
    {"valloc", hook_valloc, IMPORT_ALLOCATES, NULL},
    {"mmap", hook_mmap, IMPORT_NOT_IN_ALLOCATOR, NULL},
    {"mmap64", hook_mmap64, IMPORT_NOT_IN_ALLOCATOR, NULL},
    {"munmap", hook_munmap, IMPORT_NOT_IN_ALLOCATOR, NULL},
    {"madvise", hook_madvise, IMPORT_NOT_IN_ALLOCATOR | IMPORT_NOT_IN_PYTHON, NULL},
    {"mremap", hook_mremap, IMPORT_NOT_IN_ALLOCATOR, NULL},
    {"dlopen", hook_dlopen, 0, NULL},
    {"dlsym", hook_dlsym, 0, NULL},
    {"dlclose", hook_dlclose, 0, NULL},
};
enum { IMPORT_COUNT = sizeof imports / sizeof *imports };
static ImportGroup group = {.imports = imports, .count = IMPORT_COUNT, .companion = &gil_hooks};

/* ctypes and cffi get `malloc` itself this way. */
__attribute__((noinline)) static void *hook_for(void *handle, const char *name)
{
    if (handle == RTLD_NEXT || handle == RTLD_DEFAULT)
        return NULL;
    for (size_t i = 0; i < IMPORT_COUNT; i++) {
        if (strcmp(name, imports[i].name) == 0 && imports[i].real != NULL)
            return dlsym(handle, name) == imports[i].real ? imports[i].hook : NULL;
    }
    return NULL;
}

void *libc_hook_in_place_of(void *function)
{
    for (size_t i = 0; function != NULL && i < IMPORT_COUNT; i++) {
        if (function == imports[i].real)
            return imports[i].hook;
    }
    return NULL;
}

/* Whoever loads a library usually asks it for a symbol next. dlsym looks at its caller too, but
 * our work comes first, so the real call can be a jump. */
static void *hook_dlsym(void *handle, const char *name)
{
    if (handle != RTLD_NEXT && handle != RTLD_DEFAULT)
        imports_catch_up(handle);
    /* Python is importing an extension module, so that and all that it links to are ready. */
    if (group.users > 0 &&
        (strncmp(name, "PyInit", 6) == 0 || strncmp(name, "PyModExport", 11) == 0))
        built_in_hooks_install();
    void *hook = hook_for(handle, name);
    return hook ? hook : dlsym(handle, name);
}

bool libc_hooks_install(void)
{
    if (!imports_redirect(&group))
        return false;
    operator_hooks_install(imports[0].real);
    /* Only now is each thread that begins to wait sure to tell us when it stops. */
    if (group.users == 1)
        waiters_reset(true);
    return true;
}

void libc_hooks_remove(void)
{
    if (group.users == 1) {
        waiters_reset(false);
        built_in_hooks_remove();
    }
    operator_hooks_remove();
    imports_restore(&group);
}
