/* Redirects the calls that loaded libraries make to a function of another library, by rewriting
 * the slots that the loader filled for them. */
#pragma once

#include "linux/loader/libraries.h"

enum {
    /* It takes or frees a block, so a library must use one allocator for all such imports. */
    IMPORT_ALLOCATES = 1,
    /* Left alone in the library that supplies malloc: what that maps, it hands out as blocks. */
    IMPORT_NOT_IN_ALLOCATOR = 2,
    /* Left alone in the interpreter and its standard modules, other than ctypes. */
    IMPORT_NOT_IN_PYTHON = 4,
    IMPORT_NOT_IN_INTERPRETER = 8,
};

typedef struct {
    const char *name;
    void *hook;
    unsigned rules;
    void *real; /* Filled in from devheap's own call to it. Without it, nothing is redirected. */
} Import;

/* Imports that are redirected and restored together. */
typedef struct ImportGroup {
    Import *imports;
    size_t count;
    struct ImportGroup *companion; /* Comes and goes with this one, in the same look. */
    unsigned users;
    struct ImportGroup *next;
} ImportGroup;

/* False where that cannot be done. The calls stay redirected until each success has had its
 * `imports_restore`. These and `imports_repair` wait for the loader, so must not have the GIL. */
bool imports_redirect(ImportGroup *group);
void imports_restore(ImportGroup *group);

/* False once another tool, such as memray, has written over the slots. */
bool imports_are_intact(void);
void imports_repair(void);

/* Redirects the libraries that have been loaded since the last look. Safe on any thread. With a
 * `handle` from `dlopen`, it looks only if that one is new. */
void imports_catch_up(void *handle);
/* Must follow each `dlclose`, after which an old handle may mean a new library. */
void imports_note_close(void);
