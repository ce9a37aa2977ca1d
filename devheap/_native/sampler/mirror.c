#include "sampler/mirror.h"

#include <string.h>

/* The last piece and its bytes are kept for the header. */
enum { ROOM_FOR_ENTRIES = BATCH_BYTES - sizeof(Header) - 8 };

bool mirror_has_room(const Mirror *mirror, const Store *store)
{
    for (Table table = 0; table < TABLE_COUNT; table++) {
        if (store->used[table] > mirror->layout.room[table])
            return false;
    }
    return mirror->mapping != NULL;
}

static void add(Batch *batch, char *to, const void *from, size_t size)
{
    memcpy(batch->bytes + batch->size, from, size);
    batch->size += size;
    batch->pieces[batch->count++] = (Destination){to, size};
}

/* As many as fit. */
static uint32_t add_entries(const Mirror *mirror, const Store *store, Batch *batch, Table table,
                            uint32_t first, uint32_t count)
{
    size_t each = ENTRY_SIZE[table], fitting = (ROOM_FOR_ENTRIES - batch->size) / each;
    count = batch->count == BATCH_PIECES - 1 ? 0 : count < fitting ? count : (uint32_t)fitting;
    if (count > 0)
        add(batch, mirror->mapping + mirror->layout.offsets[table] + first * each,
            (char *)store->tables[table] + first * each, count * each);
    return count;
}

bool mirror_gather(const Mirror *mirror, Store *store, Batch *batch)
{
    Header *header = store->header;
    batch->size = batch->count = 0;
    if (store->is_rewritten && header->history_edits % 2 == 0) {
        header->history_edits++;
        add(batch, mirror->mapping + offsetof(Header, history_edits), &header->history_edits, 8);
    }
    for (Table table = 0; table < TABLE_COUNT; table++) {
        uint32_t *saved = &store->saved[table];
        *saved += add_entries(mirror, store, batch, table, *saved, store->used[table] - *saved);
        if (*saved < store->used[table])
            return false;
    }
    while (store->first_unsaved != NO_NODE) {
        Node *node = &store->nodes[store->first_unsaved];
        if (add_entries(mirror, store, batch, NODES, store->first_unsaved, 1) == 0)
            return false;
        store->first_unsaved = node->next_unsaved;
        node->next_unsaved = 0;
    }
    header->history_edits += header->history_edits % 2;
    store->is_rewritten = false;
    Header described = *header;
    store_describe(store, &mirror->layout, &described);
    add(batch, mirror->mapping, &described, sizeof described);
    return true;
}

void mirror_gather_flags(const Mirror *mirror, uint64_t flags, Batch *batch)
{
    batch->size = batch->count = 0;
    add(batch, mirror->mapping + offsetof(Header, flags), &flags, sizeof flags);
}

bool mirror_write(const Batch *batch)
{
    return file_scatter(batch->bytes, batch->size, batch->pieces, batch->count);
}
