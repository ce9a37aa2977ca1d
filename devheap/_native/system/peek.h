/* Reads this process's memory at addresses that may be wrong, or that another thread may unmap
 * meanwhile. The kernel does the copying, so a bad address is an error and not a crash. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PEEK_PAGE = 4096, PEEK_SLOTS = 1021 };

/* Keeps the pages that were read last. Start it zeroed. */
typedef struct {
    uintptr_t pages[PEEK_SLOTS];
    uint64_t words[PEEK_SLOTS][PEEK_PAGE / sizeof(uint64_t)];
} PeekCache;

/* False where a sandbox or an emulator lacks the system call. */
bool peek_works(void);

/* Gives how many bytes could be read. */
size_t peek_bytes(uintptr_t address, void *buffer, size_t size);

/* The aligned word at the address; 0 if it cannot be read. */
static inline uint64_t peek_word(PeekCache *cache, uintptr_t address)
{
    uintptr_t page = address / PEEK_PAGE;
    size_t slot = page % PEEK_SLOTS;
    if (cache->pages[slot] != page) {
        if (peek_bytes(page * PEEK_PAGE, cache->words[slot], PEEK_PAGE) != PEEK_PAGE)
            return 0;
        cache->pages[slot] = page;
    }
    return cache->words[slot][address % PEEK_PAGE / sizeof(uint64_t)];
}
