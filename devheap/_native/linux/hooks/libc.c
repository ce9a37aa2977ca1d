/* Redirects the malloc family, anonymous mappings and the loader's functions.
 *
 * This library's own calls are never redirected, so each hook simply calls the real function.
 * It must not take such a function's address: see `slots_learn_real` in linux/loader/slots.c.
 */
#undef _FILE_OFFSET_BITS /* It would turn our `mmap` into `mmap64`, and we need both. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hooks/malloc.h"
#include "linux/hooks/parts.h"
#include "linux/loader/imports.h"
#include "linux/memory/watch.h"
#include "linux/stacks/waiters.h"
#include "sampler/recorder.h"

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

#ifdef __GLIBC__
static void *hook_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset)
{
    void *mapping = mmap64(at, size, protection, flags, file, offset);
    return note_mapping(mapping, size, protection, flags, __builtin_return_address(0));
}
#endif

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

/* `dlopen` and `dlsym` look at their caller's address, for its RUNPATH and for RTLD_NEXT. So each
 * hook asks a C function where to go, and then jumps there with the arguments that it was given.
 * C cannot promise such a jump. */
#ifdef __aarch64__
#define JUMP_VIA(choose)                                                                           \
    "hint #34; stp x29, x30, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset 30, -24;"             \
    "stp x0, x1, [sp, 16]; bl " #choose "; mov x16, x0; ldp x0, x1, [sp, 16];"                     \
    "ldp x29, x30, [sp], 32; .cfi_def_cfa_offset 0; .cfi_restore 30; br x16;"
#else
#define JUMP_VIA(choose)                                                                           \
    "endbr64; sub $24, %rsp; .cfi_def_cfa_offset 32; mov %rdi, (%rsp); mov %rsi, 8(%rsp);"         \
    "call " #choose "; mov (%rsp), %rdi; mov 8(%rsp), %rsi; add $24, %rsp;"                        \
    ".cfi_def_cfa_offset 8; jmp *%rax;"
#endif
#define DEFINE_JUMP(name, choose)                                                                  \
    __attribute__((visibility("hidden"))) void name(void);                                         \
    __asm__(".pushsection .text; .p2align 4; .globl " #name "; .hidden " #name "; .type " #name    \
            ", %function;" #name ": .cfi_startproc;" JUMP_VIA(choose) ".cfi_endproc; .popsection")

DEFINE_JUMP(hook_dlopen, choose_dlopen);
DEFINE_JUMP(hook_dlsym, choose_dlsym);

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
#ifdef __GLIBC__
    {"mmap64", hook_mmap64, IMPORT_NOT_IN_ALLOCATOR, NULL},
#endif
    {"munmap", hook_munmap, IMPORT_NOT_IN_ALLOCATOR, NULL},
    {"madvise", hook_madvise, IMPORT_NOT_IN_ALLOCATOR | IMPORT_NOT_IN_PYTHON, NULL},
    {"mremap", hook_mremap, IMPORT_NOT_IN_ALLOCATOR, NULL},
    {"dlclose", hook_dlclose, 0, NULL},
    {"dlopen", hook_dlopen, 0, NULL},
    {"dlsym", hook_dlsym, 0, NULL},
};
enum { IMPORT_COUNT = sizeof imports / sizeof *imports, DLOPEN = IMPORT_COUNT - 2, DLSYM };
static ImportGroup group = {.imports = imports, .count = IMPORT_COUNT, .companion = &gil_hooks};

static atomic_uint users;
/* A pid rather than a flag, so that a forked child starts afresh. */
static atomic_int changing_pid;

/* ctypes and cffi get `malloc` itself this way. */
static void *hook_for(void *handle, const char *name)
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

static void *open_and_catch_up(const char *path, int mode)
{
    void *handle = dlopen(path, mode);
    if (handle != NULL)
        imports_catch_up(handle);
    return handle;
}

/* For a bare name or $ORIGIN the caller matters, and we meet the library a little later. */
__attribute__((used)) void *choose_dlopen(const char *path)
{
    if (path != NULL && strchr(path, '/') != NULL && strchr(path, '$') == NULL)
        return open_and_catch_up;
    if (path != NULL)
        gil_hooks_expect_library();
    return imports[DLOPEN].real;
}

/* Whoever loads a library usually asks it for a symbol next. */
__attribute__((used)) void *choose_dlsym(void *handle, const char *name)
{
    if (handle != RTLD_NEXT && handle != RTLD_DEFAULT)
        imports_catch_up(handle);
    /* Python is importing an extension module, so that and all that it links to are ready. */
    if (users > 0 && (strncmp(name, "PyInit", 6) == 0 || strncmp(name, "PyModExport", 11) == 0))
        built_in_hooks_install();
    return hook_for(handle, name) ? (void *)hook_for : imports[DLSYM].real;
}

/* One thread at a time, or a stop beside a start could take out what the start has put in. */
static void lock_changes(void)
{
    for (int own = getpid(); atomic_exchange(&changing_pid, own) == own;)
        system_nap(100);
}

uint64_t native_hooks_install(void)
{
    lock_changes();
    uint64_t flags = 0;
    if (imports_redirect(&group)) {
        operator_hooks_install(imports[0].real);
        /* Only now is each thread that begins to wait sure to tell us when it stops. */
        if (users++ == 0)
            waiters_reset(true);
        flags = RECORDING_NATIVE | built_in_hooks_install();
    }
    changing_pid = 0;
    return flags;
}

void native_hooks_remove(void)
{
    lock_changes();
    if (--users == 0) {
        waiters_reset(false);
        built_in_hooks_remove();
    }
    operator_hooks_remove();
    imports_restore(&group);
    changing_pid = 0;
}

bool native_hooks_are_intact(void)
{
    return imports_are_intact();
}

void native_hooks_repair(void)
{
    imports_repair();
}
