/* What we know of each loaded library. imports.c keeps the list up to date. Reading it takes no
 * lock, so that a hook can ask whose code an address is. */
#pragma once

#include <stddef.h>

#include "linux/loader/elf.h"

enum { MOST_LIBRARIES = 4096, MOST_DEPENDENCIES = 48, LONGEST_LIBRARY_PATH = 1024 };

typedef enum {
    LIBRARY_OTHER,
    LIBRARY_RUNTIME, /* libc, the C++ runtime, the loader, the process's malloc, and devheap. */
    LIBRARY_INTERPRETER,
    LIBRARY_STANDARD_MODULE,
    LIBRARY_FOREIGN_CALLER, /* ctypes and cffi, which may call into any library. */
} LibraryRole;

/* An entry is never removed, so a pointer to it stays valid. */
typedef struct {
    uintptr_t start, end;
    bool is_loaded;
    LibraryRole role;
    bool manages_memory;       /* It imports both mmap and madvise, as allocators do. */
    bool is_counted_by_blocks; /* That allocator is hooked. */
    bool uses_python;
    uint64_t fingerprint; /* Of its first bytes. */
    Elf elf;
    uint32_t last_pass;
    uint32_t name, dependencies[MOST_DEPENDENCIES], dependency_count; /* Hashes of sonames. */
    char build_id[41];
    char path[LONGEST_LIBRARY_PATH];
} Library;

size_t libraries_count(void);
Library *libraries_get(size_t index);
/* NULL outside any library that we know. */
Library *library_at(uintptr_t address);

/* False if it has been unloaded since our last look. Takes a system call. */
bool library_is_still_there(const Library *library);
/* Rises whenever we find that a library has gone. */
uint32_t libraries_unloaded(void);

static inline bool library_hides_its_blocks(const Library *library)
{
    return library->is_loaded && library->manages_memory && !library->is_counted_by_blocks;
}
/* Whether any that is loaded does so. */
bool libraries_hide_blocks(void);
bool libraries_manage_memory(void);

/* Whether a call into `library` can end up in `other`: it links to that, directly or not; or it is
 * ctypes or cffi, and no extension module links to that. */
bool library_may_call(const Library *library, const Library *other);

/* For imports.c. A pass names every library that is loaded, and the rest have gone. */
void libraries_begin_pass(void);
Library *libraries_note(const struct dl_phdr_info *loaded);
void libraries_end_pass(void);
