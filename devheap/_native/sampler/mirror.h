/* Keeps a mapped file up to date with a store, so that the recording outlives SIGKILL.
 *
 * What has changed is gathered under the lock, and written after it is released. The kernel does
 * the writing, so a file that was cut short or a disk that is full gives an error, not SIGBUS. We
 * never read the file. The header goes last, so it counts only entries that are whole.
 */
#pragma once

#include "sampler/store.h"
#include "system/files.h"

enum { BATCH_BYTES = 64 * 1024, BATCH_PIECES = 256 };

typedef struct {
    char *mapping; /* NULL while there is none. */
    StoreLayout layout;
} Mirror;

typedef struct {
    size_t size;
    int count;
    Destination pieces[BATCH_PIECES];
    _Alignas(Header) char bytes[BATCH_BYTES];
} Batch;

bool mirror_has_room(const Mirror *mirror, const Store *store);

/* Needs the lock. True if the file will be up to date once the batch is written. */
bool mirror_gather(const Mirror *mirror, Store *store, Batch *batch);
/* For a file that we give up on: only these flags. */
void mirror_gather_flags(const Mirror *mirror, uint64_t flags, Batch *batch);
bool mirror_write(const Batch *batch);
