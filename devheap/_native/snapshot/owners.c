#include "snapshot/owners.h"

#include <math.h>

#include "cpython/objects.h"
#include "snapshot/naming.h"

typedef enum {
    UNCLAIMED,
    DOUBTED,      /* Only a doubtful word leads to it, which counts if nothing better comes. */
    JUST_CLAIMED, /* In this round, so others may yet share it. */
    CLAIMED,
    PART_OF_OBJECT, /* Its `holding` is the object's node. */
} Claim;

enum { WORD = 8, LARGEST_POOLED = 512, SMALLEST_SHARED = 4096, LARGEST_SLACK = 32 };
/* A block with this many bytes in a row that point nowhere is taken to be plain data. */
enum { PLAIN_DATA = 32 * 1024 };
/* In a block of unknown size we stop much sooner, since we may be past its end. */
enum { LONGEST_GAP = 256 };
#define NO_HOLDING UINT32_MAX
#define NO_SPAN UINT32_MAX

/* Why a word may be no real pointer, the least doubt first. It may lie past the end of a block, or
 * be left over in a buffer that was never initialised. */
typedef enum { MAYBE_PAST_END, FAR_IN_GUESS, IN_BUFFER, TO_THE_MIDDLE, NO_DOUBT } Doubt;
enum { SURELY_INSIDE = 48, NEAR = 192, SMALLEST_BUFFER = 2048, SMALLEST_DISPUTE = 64 * 1024 };

typedef struct {
    uint32_t span, holding;
} Dispute;

typedef struct {
    Owners *owners;
    Graph *graph;
    Strays *strays;                                        /* NULL in a trial. */
    LIST(uint32_t) claimed, next_round, doubted[NO_DOUBT]; /* spans */
    LIST(Dispute) disputes;
    uint32_t scanned; /* The span whose words are being followed. */
} Search;

static void keep_for_object(Owners *owners, uint32_t node, void *block, size_t size)
{
    /* A block with a mapping of its own may not be known yet. */
    Span *span = block && size > PEEK_PAGE ? spans_discover(&owners->spans, (uintptr_t)block)
                                           : spans_find(&owners->spans, (uintptr_t)block);
    if (span) {
        span->claim = PART_OF_OBJECT;
        span->holding = node;
    }
}

void owners_note(Owners *owners, Graph *graph, uint32_t node, PyObject *object)
{
    if (owners->spans.cache == NULL)
        return;
    size_t size = graph->nodes.items[node].size;
    /* No C structure points to a small object's block but through the object's own address. */
    if (size > LARGEST_POOLED)
        keep_for_object(owners, node, object_block(object), 0);
    OpaqueFields fields = opaque_fields(object);
    if (size > LARGEST_POOLED || fields.count || Py_TYPE(object)->tp_as_buffer)
        keep_for_object(owners, node, object_storage(object), size);
    for (size_t index = 0; index < fields.count; index++) {
        uint64_t word = fields.words[index];
        if (!may_be_pointer(word) || &fields.words[index] == fields.weak_references)
            continue;
        uint32_t known = graph_find(graph, (void *)word);
        if (known == NO_NODE || (known < LEFT_OUT && graph->nodes.items[known].last_holder != node))
            graph->out_of_memory |= !LIST_APPEND(owners->fields, (Field){word, node});
    }
}

static uint32_t add_holding(Search *search, uint32_t owner, uint32_t parent, uint64_t shared_span)
{
    Holding holding = {.owner_size = search->graph->nodes.items[owner].size,
                       .owner = owner,
                       .shared_span = shared_span,
                       .parent = parent,
                       .last_sharer = NO_HOLDING};
    if (LIST_APPEND(search->owners->holdings, holding))
        return (uint32_t)search->owners->holdings.count - 1;
    search->graph->out_of_memory = true;
    return NO_HOLDING;
}

static void add_sharer(Search *search, uint32_t shared, uint32_t sharer)
{
    Holding *holding = &search->owners->holdings.items[shared];
    if (holding->last_sharer != sharer)
        search->graph->out_of_memory |=
            !LIST_APPEND(search->owners->shares, (Share){sharer, shared});
    holding->last_sharer = sharer;
}

static void share(Search *search, Span *span, uint32_t newcomer)
{
    uint32_t first = span->holding;
    const Holding *holding = &search->owners->holdings.items[first];
    if (holding->shared_span != span->address) {
        uint32_t shared = add_holding(search, holding->owner, first, span->address);
        if (shared == NO_HOLDING)
            return;
        add_sharer(search, span->holding = shared, first);
    }
    add_sharer(search, span->holding, newcomer);
}

/* An object lies behind up to two headers in its block. */
static bool is_block_of_object(const Graph *graph, const Span *span)
{
    for (size_t offset = 0; offset <= 4 * WORD && offset < span->size; offset += 2 * WORD)
        if (graph_find(graph, (void *)(span->address + offset)) != NO_NODE)
            return true;
    return false;
}

/* Some libraries, such as SQLite, keep each block's size in its first word. */
static bool is_start(const Spans *spans, const Span *span, uint64_t word)
{
    return word == span->address ||
           (word == span->address + WORD &&
            span->size - WORD - peek_word(spans->cache, span->address) < LARGEST_SLACK);
}

/* A stale word seldom has a partner, so blocks that point to each other are one structure. */
static bool points_back(const Search *search, const Span *span)
{
    const Spans *spans = &search->owners->spans;
    if (search->scanned == NO_SPAN || span->kind == SPAN_GUESSED)
        return false;
    const Span *scanned = &spans->all.items[search->scanned];
    for (size_t offset = 0; offset < NEAR && offset + WORD <= span->size; offset += WORD)
        if (is_start(spans, scanned, peek_word(spans->cache, span->address + offset)))
            return true;
    return false;
}

static void claim(Search *search, Span *span, uint32_t holding, Claim how, Doubt doubt)
{
    uint32_t index = (uint32_t)(span - search->owners->spans.all.items);
    span->holding = holding;
    span->parent = search->scanned;
    span->claim = how;
    span->doubt = doubt % NO_DOUBT;
    if (how == CLAIMED)
        search->graph->out_of_memory |= !LIST_APPEND(search->claimed, index);
    else if (how == JUST_CLAIMED)
        search->graph->out_of_memory |= !LIST_APPEND(search->next_round, index);
    else
        search->graph->out_of_memory |= !LIST_APPEND(search->doubted[doubt], index);
}

/* False if the word points to nothing that we know. */
static bool follow(Search *search, uint64_t word, uint32_t holding, Doubt doubt)
{
    Graph *graph = search->graph;
    Owners *owners = search->owners;
    uint32_t node = graph_find(graph, (void *)word);
    if (node < LEFT_OUT && search->strays)
        strays_note_pointer(search->strays, graph, owners->holdings.items[holding].owner, node);
    Span *span = node == NO_NODE ? spans_discover(&owners->spans, word) : NULL;
    if (span == NULL)
        return node != NO_NODE;
    if (span->keeps_owner && word == span->address && search->strays)
        strays_note_keeper(search->strays, graph, owners->holdings.items[holding].owner,
                           owners->holdings.items[span->holding].owner);
    uint32_t index = (uint32_t)(span - owners->spans.all.items);
    if (span->claim == UNCLAIMED && is_block_of_object(graph, span)) {
        span->claim = PART_OF_OBJECT;
        span->holding = 0;
        return true;
    }
    /* malloc's own links, which linger in reused blocks, point at the last word of a block. */
    if (span->claim == PART_OF_OBJECT ||
        (word != span->address && word + WORD >= span->address + span->size))
        return true;
    doubt = is_start(&owners->spans, span, word) ? doubt : TO_THE_MIDDLE;
    if (span->claim != UNCLAIMED && span->holding != holding)
        graph->out_of_memory |= !LIST_APPEND(search->disputes, (Dispute){index, holding}) ||
                                (span->claim == DOUBTED &&
                                 !LIST_APPEND(search->disputes, (Dispute){index, span->holding}));
    if (span->claim <= DOUBTED && doubt != TO_THE_MIDDLE && points_back(search, span))
        claim(search, span, holding, CLAIMED, NO_DOUBT);
    else if (span->claim == UNCLAIMED ||
             (span->claim == DOUBTED && (doubt == NO_DOUBT || doubt < span->doubt)))
        claim(search, span, holding, doubt == NO_DOUBT ? JUST_CLAIMED : DOUBTED, doubt);
    else if (span->claim == JUST_CLAIMED && span->holding != holding && doubt == NO_DOUBT)
        share(search, span, holding);
    return true;
}

static Doubt doubt_at(const Span *span, size_t offset)
{
    if (span->kind == SPAN_GUESSED)
        return offset < SURELY_INSIDE ? NO_DOUBT : offset < NEAR ? MAYBE_PAST_END : FAR_IN_GUESS;
    if (span->size >= SMALLEST_BUFFER && offset >= NEAR)
        return IN_BUFFER;
    /* glibc rounds sizes up to an odd number of words, so the last is often spare. */
    return offset + WORD == span->size && offset % (2 * WORD) == 0 ? MAYBE_PAST_END : NO_DOUBT;
}

static void scan(Search *search, uint32_t index)
{
    Spans *spans = &search->owners->spans;
    Span span = spans->all.items[index];
    void *owner =
        search->graph->nodes.items[search->owners->holdings.items[span.holding].owner].address;
    search->scanned = index;
    bool is_guess = span.kind == SPAN_GUESSED;
    uintptr_t longest_gap = is_guess ? LONGEST_GAP : PLAIN_DATA;
    uintptr_t end = span.address + span.size / WORD * WORD, last_pointer = span.address;
    for (uintptr_t at = span.address; at < end && at - last_pointer < longest_gap; at += WORD) {
        if (is_guess && at > span.address && spans_find(spans, at))
            return;
        uint64_t word = peek_word(spans->cache, at);
        /* As in torch, the block may keep its wrapper alive for whoever else has the block. */
        if (word == (uintptr_t)owner && search->strays)
            spans->all.items[index].keeps_owner = true;
        if (may_be_pointer(word) &&
            follow(search, word, span.holding, doubt_at(&span, at - span.address)))
            last_pointer = at;
    }
}

/* Only those of the least doubt, since they may lead to the others by a better way. */
static void admit_doubted(Search *search)
{
    for (Doubt doubt = 0; doubt < NO_DOUBT && search->next_round.count == 0; doubt++) {
        for (size_t at = 0; at < search->doubted[doubt].count; at++) {
            uint32_t index = search->doubted[doubt].items[at];
            if (search->owners->spans.all.items[index].claim == DOUBTED)
                search->graph->out_of_memory |= !LIST_APPEND(search->next_round, index);
        }
        search->doubted[doubt].count = 0;
    }
}

static void spread(Search *search)
{
    for (size_t next = 0; !graph_failed(search->graph);) {
        admit_doubted(search);
        if (search->next_round.count == 0)
            return;
        for (size_t at = 0; at < search->next_round.count; at++) {
            uint32_t index = search->next_round.items[at];
            search->owners->spans.all.items[index].claim = CLAIMED;
            search->graph->out_of_memory |= !LIST_APPEND(search->claimed, index);
        }
        search->next_round.count = 0;
        for (; next < search->claimed.count; next++)
            scan(search, search->claimed.items[next]);
    }
}

static uint64_t weight_of(const Span *span, uint64_t interval)
{
    double size = (double)span->size;
    if (span->kind == SPAN_SAMPLED && interval > 1)
        return (uint64_t)(size / -expm1(-size / (double)interval));
    return span->kind == SPAN_GUESSED ? 0 : span->size;
}

/* Where two objects lead to much of the same memory, either may be its real owner. */
static void weigh_disputes(Search *search, uint64_t interval)
{
    Owners *owners = search->owners;
    const Span *spans = owners->spans.all.items;
    uint64_t *below = scratch_new(owners->spans.all.count, sizeof *below);
    search->graph->out_of_memory |= below == NULL;
    for (size_t at = search->claimed.count; below && at--;) {
        uint32_t index = search->claimed.items[at];
        below[index] += weight_of(&spans[index], interval);
        if (spans[index].parent != NO_SPAN)
            below[spans[index].parent] += below[index];
    }
    for (size_t at = 0; below && at < search->disputes.count; at++) {
        Dispute dispute = search->disputes.items[at];
        Holding *rival = &owners->holdings.items[dispute.holding];
        Holding *winner = &owners->holdings.items[spans[dispute.span].holding];
        if (below[dispute.span] >= SMALLEST_DISPUTE && rival != winner) {
            rival->disputed = Py_MAX(rival->disputed, below[dispute.span]);
            winner->disputed = Py_MAX(winner->disputed, below[dispute.span]);
        }
    }
    scratch_free(below);
}

static void search_from_fields(Owners *owners, Graph *graph, Strays *strays, uint64_t interval)
{
    Search search = {.owners = owners, .graph = graph, .strays = strays, .scanned = NO_SPAN};
    owners->holdings.count = owners->shares.count = 0;
    for (size_t index = 0; index < owners->spans.all.count; index++)
        if (owners->spans.all.items[index].claim != PART_OF_OBJECT)
            owners->spans.all.items[index].claim = UNCLAIMED;
    uint32_t holding = NO_HOLDING;
    for (size_t index = 0; index < owners->fields.count && !graph_failed(graph); index++) {
        Field field = owners->fields.items[index];
        if (index == 0 || field.owner != owners->fields.items[index - 1].owner)
            holding = add_holding(&search, field.owner, NO_HOLDING, 0);
        if (holding != NO_HOLDING)
            follow(&search, field.word, holding, NO_DOUBT);
    }
    spread(&search);
    if (strays && !graph_failed(graph))
        weigh_disputes(&search, interval);
    LIST_CLEAR(search.claimed);
    LIST_CLEAR(search.next_round);
    LIST_CLEAR(search.disputes);
    for (Doubt doubt = 0; doubt < NO_DOUBT; doubt++)
        LIST_CLEAR(search.doubted[doubt]);
}

void owners_search(Owners *owners, Graph *graph, Strays *strays, uint64_t interval)
{
    /* A guessed block ends where the next begins. A trial finds where they all begin. */
    if (owners->spans.has_other_allocator)
        search_from_fields(owners, graph, NULL, interval);
    search_from_fields(owners, graph, strays, interval);
    LIST_CLEAR(owners->fields);
    graph->out_of_memory |= owners->spans.out_of_memory;
    for (size_t index = 0; index < owners->spans.all.count && !graph_failed(graph); index++) {
        const Span *span = &owners->spans.all.items[index];
        if (span->claim == CLAIMED)
            owners->holdings.items[span->holding].size += weight_of(span, interval);
    }
}

/* Little is gained by telling that a few bytes are shared, so the first to arrive keeps them. */
static void fold_small_shares(Owners *owners)
{
    Holding *holdings = owners->holdings.items;
    size_t share = owners->shares.count;
    for (size_t index = owners->holdings.count; index-- && holdings[index].shared_span;) {
        Holding *shared = &holdings[index];
        bool is_kept = shared->size >= SMALLEST_SHARED || shared->leads_to_shared;
        for (; share && owners->shares.items[share - 1].shared == index; share--)
            holdings[owners->shares.items[share - 1].sharer].leads_to_shared |= is_kept;
        if (!is_kept) {
            holdings[shared->parent].size += shared->size;
            shared->size = 0;
        }
    }
}

static void add_node(Graph *graph, Holding *holding)
{
    GraphNode owner = graph->nodes.items[holding->owner];
    Label label;
    label_start(&label, LONGEST_PLACE);
    size_t length;
    const char *owner_name = string_table_get(&graph->strings, owner.name, &length);
    name_native_memory(&label, holding->shared_span ? NULL : owner_name, length);
    /* An address that no object has, and that is the same in the next snapshot. */
    uintptr_t address =
        (holding->shared_span ? holding->shared_span : (uintptr_t)owner.address) | 2;
    uint32_t name = string_table_add(&graph->strings, label.text, label.length);
    if ((holding->node = graph_add_node(graph, (void *)address, NODE_NATIVE, name)) == LEFT_OUT)
        return;
    GraphNode *node = &graph->nodes.items[holding->node];
    node->size = holding->size;
    node->is_newborn = owner.is_newborn && !holding->shared_span;
}

void owners_add_nodes(Owners *owners, Graph *graph, Facts *facts)
{
    graph->out_of_memory |=
        !scratch_sort(owners->shares.items, owners->shares.count, sizeof(Share));
    if (graph_failed(graph))
        return;
    fold_small_shares(owners);
    Holding *holdings = owners->holdings.items;
    uint32_t name = graph_add_name(graph, "(native memory)");
    for (Holding *holding = holdings; holding < holdings + owners->holdings.count; holding++) {
        if (holding->disputed)
            ADD_FACT(facts, graph, FACT_DISPUTES, holding->owner, holding->disputed);
        /* What the owner's `__sizeof__` told of is counted already, but for malloc's rounding. */
        uint64_t size = graph->nodes.items[holding->owner].size;
        uint64_t told =
            holding->shared_span || size < holding->owner_size ? 0 : size - holding->owner_size;
        holding->size = holding->size > told + told / 8 ? holding->size - told : 0;
        if (holding->size == 0 && !holding->leads_to_shared) {
            holding->node = holding->shared_span ? holdings[holding->parent].node : holding->owner;
            continue;
        }
        add_node(graph, holding);
        if (!holding->shared_span)
            graph_add_late_edge(graph, holding->owner, EDGE_INTERNAL, name, holding->node);
    }
    for (size_t index = 0; index < owners->shares.count; index++) {
        const Holding *shared = &holdings[owners->shares.items[index].shared];
        const Holding *sharer = &holdings[owners->shares.items[index].sharer];
        if (shared->size || shared->leads_to_shared)
            graph_add_late_edge(graph, sharer->node, EDGE_INTERNAL, name, shared->node);
    }
}

uint32_t owner_of_block(const Owners *owners, uintptr_t block)
{
    const Span *span = spans_find(&owners->spans, block);
    if (span == NULL || span->claim < CLAIMED)
        return 0;
    return span->claim == CLAIMED ? owners->holdings.items[span->holding].node : span->holding;
}

void owners_free(Owners *owners)
{
    spans_close(&owners->spans);
    LIST_CLEAR(owners->fields);
    LIST_CLEAR(owners->holdings);
    LIST_CLEAR(owners->shares);
}
