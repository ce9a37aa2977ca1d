/* Redirects the calls that loaded libraries make to a function of another library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    void *hook;
    /* The library that supplies the first import keeps this one: what malloc maps, it hands out
     * as blocks that are counted already. */
    bool spares_allocator;
    void *real; /* Filled in from this library's own call to it. */
} Import;

/* False where that cannot be done. The calls stay redirected until each success has had its
 * `imports_restore`. These and `imports_repair` wait for the loader, so must not have the GIL. */
bool imports_redirect(Import *imports, size_t count);
void imports_restore(void);

/* False once another tool, such as memray, has written over the slots. */
bool imports_are_intact(void);
void imports_repair(void);

/* If this handle from `dlopen` is new, redirects the libraries that were loaded since the last
 * look. Safe on any thread. */
void imports_catch_up(void *handle);
/* Must follow each `dlclose`, after which an old handle may mean a new library. */
void imports_note_close(void);
