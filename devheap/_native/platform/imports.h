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

/* False where that cannot be done. */
bool imports_redirect(Import *imports, size_t count);
void imports_restore(void);

/* Redirects the libraries that were loaded since the last look. Safe on any thread. */
void imports_catch_up(void);
