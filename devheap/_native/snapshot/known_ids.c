#include <Python.h>

#include "snapshot/known_ids.h"

#include <stdatomic.h>

#include "system/system.h"

static KnownIds *known, *next;
static uint32_t last_id = ROOT_ID;
static atomic_int locking_process;
static int known_process;

static size_t size_for(size_t count)
{
    return sizeof(KnownIds) + count * sizeof(KnownId);
}

void known_ids_lock(void)
{
    int own = system_pid(), holder;
    Py_BEGIN_ALLOW_THREADS
    while ((holder = atomic_exchange(&locking_process, own)) == own)
        system_nap(1000);
    Py_END_ALLOW_THREADS
    if (holder) { /* The program forked while another thread was taking a snapshot. */
        next = NULL;
        known = NULL;
    }
}

void known_ids_unlock(void)
{
    atomic_store(&locking_process, 0);
}

const KnownIds *known_ids(void)
{
    return known;
}

void known_ids_forget(void)
{
    if (known)
        system_unmap(known, size_for(known->count));
    known = NULL;
}

KnownIds *known_ids_begin_next(size_t capacity)
{
    /* DevTools' ids have 32 bits. Long before they run out, start again. */
    if (last_id > UINT32_MAX / 4 * 3) {
        known_ids_forget();
        last_id = ROOT_ID;
    }
    KnownIds *ids = system_map(size_for(capacity), MAP_SHARED_WITH_COPY);
    if (ids == NULL)
        return NULL;
    /* Forked workers go on from their parent's ids, but each gives the new ones out differently. */
    bool continues = known && known_process == system_pid();
    ids->series = continues ? known->series : system_date() ^ (uint64_t)system_pid() << 42;
    ids->sequence = continues ? known->sequence + 1 : 1;
    ids->capacity = capacity;
    ids->last_id = last_id;
    return next = ids;
}

void known_ids_end_next(void)
{
    known_ids_forget();
    KnownIds *ids = next;
    if (ids == NULL)
        return;
    last_id = ids->last_id;
    next = NULL;
    if (ids->is_whole) {
        known = ids;
        known_process = system_pid();
        system_shrink(ids, size_for(ids->capacity), size_for(ids->count));
    } else
        system_unmap(ids, size_for(ids->capacity));
}

uint32_t reserve_ids(uint32_t count)
{
    return __atomic_add_fetch(next ? &next->last_id : &last_id, 2 * count, __ATOMIC_RELAXED);
}
