/* The answers of a system that cannot look into a process as Linux can. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "system/bindings.h"
#include "system/files.h"
#include "system/forked_copy.h"
#include "system/memory_map.h"
#include "system/native_stacks.h"
#include "system/peek.h"
#include "system/system.h"

void system_note_fork(void) {}
void system_stop_answering(void) {}

void *system_page_cleared_by_fork(void)
{
    return NULL;
}

unsigned system_program_threads(void)
{
    return 0;
}

uint64_t system_faulted_bytes(void)
{
    return 0;
}

uint64_t system_untouched_bytes(uintptr_t address, size_t size)
{
    return 0;
}

bool system_is_readable(uintptr_t address)
{
    return false;
}

void *system_remap(void *start, size_t old_size, size_t size)
{
    void *moved = system_map(size, MAP_OWN);
    if (moved != NULL) {
        memcpy(moved, start, old_size < size ? old_size : size);
        system_unmap(start, old_size);
    }
    return moved;
}

/* Writes only where there is something, since a write would make each page real. */
void system_zero_pages(void *start, size_t size)
{
    for (uint64_t *word = start; word < (uint64_t *)start + size / sizeof *word; word++) {
        if (*word != 0)
            *word = 0;
    }
}

bool file_scatter(const void *bytes, size_t size, const Destination *places, int count)
{
    for (const char *next = bytes; count-- > 0; next += places++->size)
        memcpy(places->start, next, places->size);
    return true;
}

void file_release_pages(char *mapping, size_t size) {}

void native_borrow_stack(StackCopy *copy, int capacity) {}
void native_return_stack(StackCopy *copy) {}
void native_add_frames(StackCopy *copy, StackTop own) {}
void native_stacks_forked(void) {}

uint32_t native_store_frame(Store *store, const Site *site)
{
    return FRAME_ROOT;
}

bool peek_works(void)
{
    return false;
}

size_t peek_bytes(uintptr_t address, void *buffer, size_t size)
{
    return 0;
}

bool memory_map_visit(void (*visit)(const Area *, void *), void *context, uintptr_t own_file)
{
    return false;
}

uintptr_t memory_map_end_of_image(const Area *area)
{
    return 0;
}

bool memory_map_visit_resident(uintptr_t start, uintptr_t end,
                               void (*visit)(uintptr_t, uintptr_t, void *), void *context)
{
    return false;
}

int copy_fork(void)
{
    return -ENOSYS;
}

/* With no copy, none of the rest is reached. */

void copy_limit_time(unsigned seconds) {}

void copy_exit(int status)
{
    abort();
}

int copy_wait(int pid)
{
    return ENOSYS;
}

bool copy_has_ended(int pid, int *status)
{
    *status = ENOSYS;
    return true;
}

void copy_kill(int pid) {}

int copy_file_open(CopyFile *file)
{
    return ENOSYS;
}

int copy_file_write(CopyFile *file, const void *bytes, size_t size)
{
    return ENOSYS;
}

int copy_file_finish(CopyFile *file)
{
    return ENOSYS;
}
