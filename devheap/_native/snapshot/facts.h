/* The tables that devheap adds to V8's format. devheap/formats/devtools/snapshot_models.py says
 * what their rows hold. */
#pragma once

#include <Python.h>

#include "snapshot/graph.h"

typedef enum {
    FACT_BOUNDS,
    FACT_FRAMES,
    FACT_SOURCES,
    FACT_NAMES,
    FACT_INSTRUCTIONS,
    FACT_VIEWS,
    FACT_PINNED,
    FACT_DISPUTES,
    FACT_ORPHANS,
    FACT_COUNT,
} FactKind;

/* Start it zeroed. */
typedef struct {
    LIST(uint64_t) tables[FACT_COUNT];
    LIST(uint8_t) references; /* By node, until the edges have been counted. */
    LIST(uint32_t) repeats;   /* The targets of references that have no edge. */
} Facts;

void facts_add_row(Facts *facts, Graph *graph, FactKind kind, const uint64_t *row, size_t width);
#define ADD_FACT(facts, graph, kind, ...)                                                          \
    facts_add_row(facts, graph, kind, (uint64_t[]){__VA_ARGS__},                                   \
                  sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* During the walk. `libraries` is a tuple of the prefixes of files that are not the user's own. */
void facts_note_object(Facts *facts, Graph *graph, uint32_t node, PyObject *object,
                       PyObject *libraries);
void facts_note_frame(Facts *facts, Graph *graph, uint32_t node, PyCodeObject *code, int offset,
                      PyObject *libraries);

/* After it: lists the objects that have more references than edges. */
void facts_find_pinned(Facts *facts, Graph *graph);

/* Notes the class of a block that no node has, if it is an object. */
void facts_note_orphan(Facts *facts, Graph *graph, void *block, size_t size, uint32_t stack,
                       uint64_t bytes);

void facts_free(Facts *facts);
