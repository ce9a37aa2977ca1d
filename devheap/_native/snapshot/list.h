/* A growing array in scratch memory. Start it zeroed, and end it with `LIST_CLEAR`. */
#pragma once

#include <string.h>

#include "snapshot/scratch.h"

#define LIST(Item)                                                                                 \
    struct {                                                                                       \
        Item *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* These two are false when memory has run out, and leave the list as it was. */
#define LIST_RESERVE(list, more)                                                                   \
    ((list).count + (more) <= (list).capacity ||                                                   \
     list_grow(&(list).items, &(list).capacity, (list).count + (more), sizeof *(list).items))
#define LIST_APPEND(list, ...)                                                                     \
    (LIST_RESERVE(list, 1) && ((list).items[(list).count] = (__VA_ARGS__), (list).count++, true))

#define LIST_CLEAR(list) (scratch_free((list).items), memset(&(list), 0, sizeof(list)))

static inline bool list_grow(void *items_field, size_t *capacity, size_t needed, size_t item_size)
{
    void *items;
    memcpy(&items, items_field, sizeof items);
    size_t larger = needed + needed / 2 + 1024;
    if ((items = scratch_grow(items, larger * item_size)) == NULL)
        return false;
    memcpy(items_field, &items, sizeof items);
    *capacity = larger;
    return true;
}
