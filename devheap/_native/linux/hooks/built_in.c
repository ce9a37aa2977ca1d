#include "linux/hooks/built_in.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

#include "linux/hooks/parts.h"
#include "linux/memory/ledger.h"
#include "sampler/recorder.h"

enum { MOST_PATCHES = 64 };

static struct {
    Library *library;
    void **place;
    void *original, *hook;
} patches[MOST_PATCHES];
static int patch_count;
static size_t examined;
/* A pid rather than a flag, so that a forked child starts afresh. */
static atomic_int busy_pid;
static uint64_t flags;

void built_in_add(Library *library, void **place, void *hook)
{
    if (patch_count < MOST_PATCHES)
        patches[patch_count++] = (__typeof__(*patches)){library, place, *place, hook};
}

static void examine(Library *library)
{
    /* The handle keeps it loaded meanwhile. */
    void *handle = dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD);
    bool is_there = handle != NULL && library_is_still_there(library);
    Finding arrow = is_there ? arrow_find(library, handle) : ALLOCATOR_ABSENT;
    Finding jemalloc =
        is_there && arrow == ALLOCATOR_ABSENT ? jemalloc_find(library) : ALLOCATOR_ABSENT;
    if (handle != NULL)
        dlclose(handle);
    dlerror();
    flags |= (arrow == ALLOCATOR_FOUND ? RECORDING_ARROW : 0) |
             (arrow == ALLOCATOR_NOT_UNDERSTOOD ? RECORDING_ARROW_UNKNOWN : 0) |
             (jemalloc == ALLOCATOR_FOUND ? RECORDING_JEMALLOC : 0) |
             (jemalloc == ALLOCATOR_NOT_UNDERSTOOD ? RECORDING_JEMALLOC_UNKNOWN : 0);
}

static void write_patches(bool are_on)
{
    for (int at = 0; at < patch_count; at++) {
        __auto_type patch = &patches[at];
        if (library_is_still_there(patch->library) &&
            *patch->place == (are_on ? patch->original : patch->hook) &&
            elf_write(&patch->library->elf, patch->place, are_on ? patch->hook : patch->original))
            patch->library->is_counted_by_blocks = are_on;
    }
}

/* We do not wait for a thread that is at it: that may be waiting for the loader, and so for us. */
uint64_t built_in_hooks_install(void)
{
    if (atomic_exchange(&busy_pid, getpid()) == getpid())
        return flags;
    int64_t left = countdown_suspend();
    for (; examined < libraries_count(); examined++) {
        Library *library = libraries_get(examined);
        if (library->is_loaded && library->manages_memory)
            examine(library);
    }
    write_patches(true);
    countdown_lock();
    recorders_flag(flags);
    for (int at = 0; ledger_has_ranges && at < patch_count; at++)
        ledger_yield_to_library(patches[at].library);
    countdown_unlock();
    lane.left = left;
    busy_pid = 0;
    return flags;
}

void built_in_hooks_remove(void)
{
    if (atomic_exchange(&busy_pid, getpid()) == getpid())
        return;
    write_patches(false);
    busy_pid = 0;
}
