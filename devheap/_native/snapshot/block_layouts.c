#include "snapshot/block_layouts.h"

/* A chunk is two words and then the block. The first word has the size of the chunk before, if
 * that one is free. The second has its own size, and flags. */
enum { WORD = 8, CHUNK_HEADER = 2 * WORD, SMALLEST_CHUNK = 32, CHUNKS_FOR_PROOF = 16 };
enum { PREVIOUS_IN_USE = 1, IS_MAPPED = 2, CHUNK_FLAGS = 7 };

/* 0 if no chunk can start there. */
static size_t chunk_size(PeekCache *cache, uintptr_t chunk, uintptr_t end)
{
    uint64_t field = peek_word(cache, chunk + WORD), size = field & ~(uint64_t)CHUNK_FLAGS;
    if (field & IS_MAPPED || size < SMALLEST_CHUNK || size % CHUNK_HEADER || size > end - chunk)
        return 0;
    bool is_last = size == end - chunk;
    bool is_used = !is_last && peek_word(cache, chunk + size + WORD) & PREVIOUS_IN_USE;
    return is_last || is_used || peek_word(cache, chunk + size) == size ? size : 0;
}

static bool starts_a_chain(PeekCache *cache, uintptr_t chunk, uintptr_t end)
{
    for (size_t count = 0, size; count < CHUNKS_FOR_PROOF && chunk < end; count++, chunk += size)
        if ((size = chunk_size(cache, chunk, end)) == 0)
            return false;
    return true;
}

static void visit_chunks(PeekCache *cache, uintptr_t chunk, uintptr_t end,
                         void (*visit)(void *, uintptr_t, size_t), void *context)
{
    /* We are off the chain within an arena's header, and after a chunk that has just changed. */
    for (size_t size = 0; chunk < end; chunk += size ? size : CHUNK_HEADER) {
        size = size || starts_a_chain(cache, chunk, end) ? chunk_size(cache, chunk, end) : 0;
        if (size && chunk + size < end && peek_word(cache, chunk + size + WORD) & PREVIOUS_IN_USE)
            visit(context, chunk + CHUNK_HEADER, size - WORD);
    }
}

void visit_glibc_heap(PeekCache *cache, uintptr_t start, uintptr_t end,
                      void (*visit)(void *, uintptr_t, size_t), void *context)
{
    /* A thread's heaps are aligned to their largest size, and begin with how much is in use. */
    enum { THREAD_HEAP = 64 << 20, USED_SIZE = 2 * WORD, HEAP_HEADER = 4 * WORD };
    for (; start < end && start % THREAD_HEAP == 0; start += THREAD_HEAP) {
        uint64_t used = peek_word(cache, start + USED_SIZE);
        if (used == 0 || used % PEEK_PAGE || used > THREAD_HEAP || used > end - start)
            break;
        visit_chunks(cache, start + HEAP_HEADER, start + used, visit, context);
    }
    visit_chunks(cache, start, end, visit, context);
}

size_t glibc_mapped_size(PeekCache *cache, uintptr_t block)
{
    if (block % CHUNK_HEADER)
        return 0;
    /* Here the first word is the room that an aligned block leaves before its chunk. */
    uintptr_t chunk = block - CHUNK_HEADER;
    uint64_t lead = peek_word(cache, chunk), field = peek_word(cache, chunk + WORD);
    uint64_t size = field - IS_MAPPED;
    bool fills_pages =
        lead <= chunk && (chunk - lead) % PEEK_PAGE == 0 && (chunk + size) % PEEK_PAGE == 0;
    return fills_pages && size >= PEEK_PAGE && size >> 44 == 0 ? size - CHUNK_HEADER : 0;
}

/* `struct pool_header` of CPython's obmalloc, which has been the same since 3.10. */
enum { POOL_SIZE = 1 << 14, POOL_HEADER = 48, FIRST_FREE = 8, SIZE_CLASS = 32, OFFSETS = 40 };
enum { SIZE_STEP = 16, SIZE_CLASSES = 32 };

static bool is_free_in_pool(PeekCache *cache, uintptr_t pool, uintptr_t block)
{
    uint64_t link = peek_word(cache, block);
    if (link && link - pool >= POOL_SIZE)
        return false;
    link = peek_word(cache, pool + FIRST_FREE);
    for (int steps = 0; steps < POOL_SIZE / SIZE_STEP && link - pool < POOL_SIZE; steps++) {
        if (link == block)
            return true;
        link = peek_word(cache, link);
    }
    return false;
}

bool is_in_pymalloc(PeekCache *cache, uintptr_t block, size_t *size)
{
    uintptr_t offset = block % POOL_SIZE, pool = block - offset;
    uint64_t class = peek_word(cache, pool + SIZE_CLASS) >> 32, step = (class + 1) * SIZE_STEP;
    uint64_t offsets = peek_word(cache, pool + OFFSETS), first_unused = (uint32_t)offsets;
    if (class >= SIZE_CLASSES || offsets >> 32 != POOL_SIZE - step)
        return false;
    bool is_block =
        offset >= POOL_HEADER && offset < first_unused && (offset - POOL_HEADER) % step == 0;
    *size = is_block && !is_free_in_pool(cache, pool, block) ? step : 0;
    return true;
}
