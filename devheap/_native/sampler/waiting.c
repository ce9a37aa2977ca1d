#include "sampler/waiting.h"

#include "sampler/pages.h"

enum { FIRST_CAPACITY = 64, MOST_WAITING = 1 << 18 };

static void (*review_request)(RequestState *, const Block *);

void waiting_set_reviewer(void (*review)(RequestState *, const Block *))
{
    review_request = review;
}

static bool grow(Waiting *waiting)
{
    uint32_t capacity = waiting->capacity ? waiting->capacity * 2 : FIRST_CAPACITY;
    WaitingSample *samples =
        capacity <= MOST_WAITING
            ? pages_resize(waiting->samples, waiting->capacity * sizeof *samples,
                           capacity * sizeof *samples)
            : NULL;
    if (samples != NULL)
        *waiting = (Waiting){samples, waiting->count, capacity};
    return samples != NULL;
}

void waiting_add(Waiting *waiting, RequestState *request, const Block *block, uint64_t first_peak)
{
    if (waiting->count == waiting->capacity && !grow(waiting))
        return;
    waiting->samples[waiting->count++] =
        (WaitingSample){request->id, first_peak, UINT64_MAX, *block};
    __atomic_add_fetch(&request->samples_waiting, 1, __ATOMIC_SEQ_CST);
    review_request(request, block);
}

static WaitingSample *find(const Waiting *waiting, const Block *block)
{
    uint32_t low = 0, high = waiting->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (waiting->samples[middle].block.ordinal < block->ordinal)
            low = middle + 1;
        else
            high = middle;
    }
    bool is_there = low < waiting->count && waiting->samples[low].block.ordinal == block->ordinal;
    return is_there ? &waiting->samples[low] : NULL;
}

void waiting_note_end(Waiting *waiting, const Block *block, uint64_t last_peak)
{
    WaitingSample *sample = find(waiting, block);
    if (sample != NULL)
        sample->last_peak = last_peak;
}

void waiting_drop(Waiting *waiting, const Block *block)
{
    WaitingSample *sample = find(waiting, block);
    if (sample != NULL)
        sample->block.node = NODE_ROOT;
}

/* A sample whose node was folded goes to the root, which has no labels to change. */
void waiting_renumber(Waiting *waiting, const uint32_t *new_ids)
{
    for (uint32_t at = 0; at < waiting->count; at++)
        waiting->samples[at].block.node = new_ids[waiting->samples[at].block.node];
}

void waiting_free(Waiting *waiting)
{
    pages_free(waiting->samples, waiting->capacity * sizeof *waiting->samples);
    *waiting = (Waiting){0};
}
