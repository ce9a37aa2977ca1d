/* A snapshot's distinct strings, kept as the JSON that will be written. */
#pragma once

#include "snapshot/list.h"

#include <stdint.h>

typedef struct {
    LIST(char) text;     /* `,\n"escaped"` for each string */
    LIST(size_t) starts; /* where each begins in `text` */
    uint32_t *slots;     /* open addressing: a string's index + 1, or 0 */
    size_t slot_count;
    bool out_of_memory;
} StringTable;

/* The index of a string, given already escaped. */
uint32_t string_table_add(StringTable *table, const char *escaped, size_t length);

/* Still escaped, and valid until the next is added. */
const char *string_table_get(const StringTable *table, size_t index, size_t *length);

/* Frees what only adding needs. */
void string_table_seal(StringTable *table);
void string_table_free(StringTable *table);
