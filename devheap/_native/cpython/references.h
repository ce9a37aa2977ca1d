/* What an object, a frame or a thread refers to, under the names that a Python user knows. Needs
 * the GIL, or the world stopped. Nothing here allocates, runs Python code or changes an object. */
#pragma once

#include <Python.h>
#include <stdbool.h>

typedef enum {
    REFERENCE_ATTRIBUTE, /* named by `key`, or else by `text` */
    REFERENCE_VARIABLE,  /* a local or a closure variable, named by `key` */
    REFERENCE_INTERNAL,  /* the interpreter's own link, named by `text` */
    REFERENCE_ITEM,      /* at `index` */
    REFERENCE_ENTRY,     /* the value under `key`, which is held too */
    REFERENCE_WEAK,      /* the target may be half destroyed: compare its address, no more */
    REFERENCE_NAMESPACE, /* the dict that holds the attributes */
    REFERENCE_PART,      /* an object whose references and size are already told as the owner's */
    REFERENCE_CODE,      /* what a frame runs, at the offset `index`; its variables follow */
    REFERENCE_UNNAMED,   /* all that the collector sees, which may repeat any of the above */
} ReferenceKind;

typedef struct {
    ReferenceKind kind;
    PyObject *target; /* never NULL */
    PyObject *key;
    const char *text;
    size_t index;
} Reference;

typedef struct ReferenceVisitor {
    void (*visit)(struct ReferenceVisitor *self, const Reference *reference);
} ReferenceVisitor;

void visit_references(PyObject *object, ReferenceVisitor *visitor);

/* The same for a thread's own state, without its frames. */
void visit_thread_references(PyThreadState *thread, ReferenceVisitor *visitor);

typedef struct {
    void *address; /* NULL before the first call */
    PyCodeObject *code;
    PyObject *globals;
    int line;
    Py_ssize_t slot_count;
} RunningFrame;

/* Steps through a thread's frames, innermost first. */
bool next_running_frame(PyThreadState *thread, RunningFrame *frame);
void visit_frame_references(const RunningFrame *frame, ReferenceVisitor *visitor);
