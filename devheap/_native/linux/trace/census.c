#include <Python.h>

#include "linux/trace/census.h"

#include "cpython/objects.h"
#include "cpython/tracked.h"
#include "linux/trace/ages.h"
#include "sampler/pages.h"
#include "snapshot/list.h"

enum { SLOT_BITS = 13, OTHER_CLASSES = 0, MOST_OBJECTS = 1 << 25 };

static const size_t RESULT_CAPACITY = sizeof(CensusResult) + MOST_CLASSES * sizeof(ClassCounts);

typedef struct {
    const uint8_t *age; /* Its bucket plus 1, until it is freed. */
    uint64_t size : 48, class : 16;
} Counted;

struct Census {
    LIST(Counted) objects;
    uint64_t collections_passed;
    bool has_failed;
    CensusResult *result;
    struct {
        PyTypeObject *type;
        uint32_t class;
    } slots[1 << SLOT_BITS];
};

static uint32_t class_of(Census *census, PyTypeObject *type)
{
    size_t at = (uint64_t)(uintptr_t)type * UINT64_C(0x9E3779B97F4A7C15) >> (64 - SLOT_BITS);
    for (; census->slots[at].type != NULL; at = (at + 1) % (1 << SLOT_BITS)) {
        if (census->slots[at].type == type)
            return census->slots[at].class;
    }
    CensusResult *result = census->result;
    if (result->class_count == MOST_CLASSES)
        return OTHER_CLASSES;
    ClassCounts *counts = &result->classes[result->class_count];
    strncpy(counts->name, class_name(type), sizeof counts->name - 1);
    census->slots[at].type = type;
    return census->slots[at].class = (uint32_t)result->class_count++;
}

static bool count_object(PyObject *object, void *context)
{
    Census *census = context;
    uint8_t *age = age_of(object_block(object));
    Counted counted = {age, object_size(object), class_of(census, Py_TYPE(object))};
    if (age == NULL || census->objects.count == MOST_OBJECTS ||
        !LIST_APPEND(census->objects, counted)) {
        census->has_failed = true;
        return false;
    }
    *age = *age ? (uint8_t)Py_MIN(*age + census->collections_passed, (uint64_t)AGE_COUNT) : 1;
    return true;
}

Census *census_begin(uint64_t collections_passed)
{
    Census *census = pages_new(sizeof *census);
    if (census == NULL || (census->result = pages_new(RESULT_CAPACITY)) == NULL) {
        census_free(census);
        return NULL;
    }
    census->collections_passed = collections_passed;
    strcpy(census->result->classes[OTHER_CLASSES].name, "(other)");
    census->result->class_count = 1;
    ages_watch();
    visit_tracked_objects(count_object, census, NULL);
    if (census->has_failed) {
        census_free(census);
        ages_stop(); /* Some have aged and some have not. */
        return NULL;
    }
    pools_report(census->result->pools_before);
    return census;
}

CensusResult *census_finish(Census *census)
{
    for (size_t i = 0; i < census->objects.count; i++) {
        Counted object = census->objects.items[i];
        ClassCounts *counts = &census->result->classes[object.class];
        uint8_t age = *object.age;
        if (age == 0) {
            counts->dead_count++;
            counts->dead_size += object.size;
        } else {
            counts->live_count++;
            counts->live_size += object.size;
            counts->ages[age - 1]++;
        }
    }
    pools_report(census->result->pools_after);
    return census->result;
}

void census_free(Census *census)
{
    if (census == NULL)
        return;
    LIST_CLEAR(census->objects);
    pages_free(census->result, RESULT_CAPACITY);
    pages_free(census, sizeof *census);
}
