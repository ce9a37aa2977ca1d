/* Looks through all of the process's private memory for some addresses. */
#pragma once

#include "snapshot/spans.h"

enum { POINTER_FILTER_SIZE = 1 << 18 };

typedef struct PointerSearch {
    /* Called for each word that is a wanted address, and for a few that are not. */
    void (*found)(struct PointerSearch *self, uintptr_t address, bool is_in_variable);
    uint8_t filter[POINTER_FILTER_SIZE];
    uint64_t buffer[1 << 14];
} PointerSearch;

/* Start it zeroed but for `found`. */
void pointer_search_want(PointerSearch *search, const void *address);
void pointer_search_run(PointerSearch *search, const Spans *spans);
