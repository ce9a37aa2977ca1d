#include "snapshot/scratch.h"

#include <stdint.h>
#include <string.h>

#include "system/system.h"

enum { HEADER_SIZE = 16, DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

static size_t limit, used; /* Counted only while there is a limit. */

void scratch_limit(size_t size)
{
    limit = size;
}

static size_t *header_of(void *memory)
{
    return (size_t *)((char *)memory - HEADER_SIZE);
}

void *scratch_new(size_t count, size_t item_size)
{
    return scratch_grow(NULL, count * item_size);
}

void *scratch_grow(void *memory, size_t size)
{
    size += HEADER_SIZE;
    if (limit && (used += size - (memory ? *header_of(memory) : 0)) > limit)
        return NULL;
    size_t *header = memory ? system_remap(header_of(memory), *header_of(memory), size)
                            : system_map(size, MAP_OWN);
    if (header == NULL)
        return NULL;
    *header = size;
    return (char *)header + HEADER_SIZE;
}

void scratch_free(void *memory)
{
    if (memory && limit)
        used -= *header_of(memory) < used ? *header_of(memory) : used;
    if (memory)
        system_unmap(header_of(memory), *header_of(memory));
}

static inline uint64_t key_of(const char *item)
{
    uint64_t key;
    memcpy(&key, item, sizeof key);
    return key;
}

static void sort_by_digit(const char *from, char *to, size_t count, size_t item_size, int shift)
{
    size_t starts[DIGITS + 1] = {0};
    const char *end = from + count * item_size;
    for (const char *item = from; item < end; item += item_size)
        starts[(key_of(item) >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (const char *item = from; item < end; item += item_size)
        memcpy(to + starts[(key_of(item) >> shift) % DIGITS]++ * item_size, item, item_size);
}

bool scratch_sort(void *items, size_t count, size_t item_size)
{
    char *from = items;
    uint64_t differing_bits = 0;
    bool is_sorted = true;
    for (size_t index = 1; index < count; index++) {
        uint64_t key = key_of(from + index * item_size),
                 last = key_of(from + (index - 1) * item_size);
        differing_bits |= key ^ last;
        is_sorted &= last <= key;
    }
    if (is_sorted)
        return true;
    char *spare = scratch_new(count, item_size), *to = spare;
    if (spare == NULL)
        return false;
    for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((differing_bits >> shift) % DIGITS == 0)
            continue;
        sort_by_digit(from, to, count, item_size, shift);
        char *sorted = to;
        to = from;
        from = sorted;
    }
    if (from == spare)
        memcpy(items, spare, count * item_size);
    scratch_free(spare);
    return true;
}
