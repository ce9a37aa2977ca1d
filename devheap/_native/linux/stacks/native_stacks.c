#include "system/native_stacks.h"

#include <string.h>

#include "linux/stacks/unwind.h"
#include "linux/stacks/waiters.h"
#include "linux/system.h"
#include "sampler/pages.h"

typedef struct {
    NativeFrame native[MOST_NATIVE_FRAMES];
    EvalLoop loops[MOST_NATIVE_FRAMES];
    RuleCache rules;
} Walk;

static Walk *room_of(StackCopy *copy)
{
    if (copy->room_for_walk == NULL)
        copy->room_for_walk = pages_new(sizeof(Walk));
    return copy->room_for_walk;
}

/* The library whose code began this thread. A thread pool keeps to one, so we look only once. */
static const Library *library_of_thread(StackCopy *copy)
{
    static THREAD_LOCAL const Library *found;
    Walk *walk = found ? NULL : room_of(copy);
    if (walk != NULL) {
        int count = unwind(walk->native, MOST_NATIVE_FRAMES, UINTPTR_MAX, &walk->rules);
        found = count > 0 ? walk->native[count - 1].library : NULL;
    }
    return found;
}

/* The C stack grows down, so a native frame lies inside each loop whose record is above it. We
 * merge from the outer end, which needs no second array. */
void native_add_frames(StackCopy *copy, StackTop own)
{
    Walk *walk = room_of(copy);
    if (walk == NULL)
        return;
    int loop = stack_read_loops(own, own.frame ? copy->count : 0, walk->loops, MOST_NATIVE_FRAMES);
    uintptr_t limit = loop > 0 ? walk->loops[loop - 1].stack_address : UINTPTR_MAX;
    int native = unwind(walk->native, MOST_NATIVE_FRAMES, limit, &walk->rules),
        python = copy->count;
    copy->count += native;
    while (native > 0) {
        const NativeFrame *frame = &walk->native[--native];
        while (loop > 0 && walk->loops[loop - 1].stack_address > frame->stack_pointer)
            loop--;
        for (int inside = loop > 0 ? walk->loops[loop - 1].site_end : 0; python > inside; python--)
            copy->sites[python + native] = copy->sites[python - 1];
        int32_t offset = (int32_t)(frame->address - frame->library->elf.base);
        copy->sites[python + native] = (Site){(char *)frame->library + 1, offset, 0};
    }
}

void native_borrow_stack(StackCopy *copy, int capacity)
{
    const Library *library = library_of_thread(copy);
    copy->loan = library ? waiter_borrow(library) : NULL;
    if (copy->loan == NULL)
        return;
    copy->count = stack_read_from(copy->loan->top, copy->sites, capacity);
    copy->thread = copy->loan->thread;
    labels_read(copy->count ? copy->loan->top.thread_state : NULL, &copy->labels);
}

void native_return_stack(StackCopy *copy)
{
    waiter_give_back(copy->loan);
}

void native_stacks_forked(void)
{
    waiters_reset_after_fork();
}

/* Names come later, from the library's file; see devheap/symbols/. */
uint32_t native_store_frame(Store *store, const Site *site)
{
    const Library *library = (Library *)((char *)site->code - 1);
    char text[2 * 17 + sizeof library->build_id], *end = text;
    for (int i = 0; i < 32; i++)
        *end++ =
            "0123456789abcdef"[(i < 16 ? library->elf.base : library->end) >> (60 - i % 16 * 4) &
                               15];
    end = stpcpy(end, library->build_id);
    uint32_t name = store_text(store, text, (size_t)(end - text));
    uint32_t file = store_text(store, library->path, strlen(library->path));
    return store_frame(store, (Frame){name, file, site->index, FRAME_NATIVE, FRAME_ROOT});
}
