#include "snapshot/string_table.h"

static const char OPENING[] = ",\n\"";
enum { OPENING_LENGTH = sizeof OPENING - 1, FRAMING = OPENING_LENGTH + 1 };

static size_t first_slot(const StringTable *table, const char *text, size_t length)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (size_t index = 0; index < length; index++)
        hash = (hash ^ (uint8_t)text[index]) * 0x100000001b3;
    return (hash ^ hash >> 32) & (table->slot_count - 1);
}

const char *string_table_get(const StringTable *table, size_t index, size_t *length)
{
    size_t start = table->starts.items[index];
    size_t end =
        index + 1 < table->starts.count ? table->starts.items[index + 1] : table->text.count;
    *length = end - start - FRAMING;
    return table->text.items + start + OPENING_LENGTH;
}

static bool grow_slots(StringTable *table)
{
    size_t count = table->slot_count ? table->slot_count * 2 : 1 << 14;
    string_table_seal(table);
    if ((table->slots = scratch_new(count, sizeof *table->slots)) == NULL)
        return false;
    table->slot_count = count;
    for (size_t index = 0, length; index < table->starts.count; index++) {
        const char *text = string_table_get(table, index, &length);
        size_t slot = first_slot(table, text, length);
        while (table->slots[slot])
            slot = (slot + 1) & (count - 1);
        table->slots[slot] = (uint32_t)index + 1;
    }
    return true;
}

uint32_t string_table_add(StringTable *table, const char *escaped, size_t length)
{
    if (table->out_of_memory ||
        (table->starts.count * 2 >= table->slot_count && !grow_slots(table)))
        goto out_of_memory;
    size_t slot = first_slot(table, escaped, length), stored_length;
    for (; table->slots[slot]; slot = (slot + 1) & (table->slot_count - 1)) {
        const char *text = string_table_get(table, table->slots[slot] - 1, &stored_length);
        if (stored_length == length && memcmp(text, escaped, length) == 0)
            return table->slots[slot] - 1;
    }
    if (!LIST_RESERVE(table->text, length + FRAMING) ||
        !LIST_APPEND(table->starts, table->text.count))
        goto out_of_memory;
    char *end = table->text.items + table->text.count;
    memcpy(end, OPENING, OPENING_LENGTH);
    memcpy(end + OPENING_LENGTH, escaped, length);
    end[OPENING_LENGTH + length] = '"';
    table->text.count += length + FRAMING;
    table->slots[slot] = (uint32_t)table->starts.count;
    return table->slots[slot] - 1;

out_of_memory:
    table->out_of_memory = true;
    return 0;
}

void string_table_seal(StringTable *table)
{
    scratch_free(table->slots);
    table->slots = NULL;
    table->slot_count = 0;
}

void string_table_free(StringTable *table)
{
    string_table_seal(table);
    LIST_CLEAR(table->text);
    LIST_CLEAR(table->starts);
}
