/* With no way to redirect malloc, we see the one native allocator that matters most: that of
 * numpy's arrays. Its functions are in a public structure, `PyDataMem_Handler`, since numpy 1.22.
 */
#include <Python.h>

#include "hooks/malloc.h"
#include "system/native.h"

enum { DEFAULT_HANDLER_IN_API = 306 };
#define BETWEEN_LOOKS UINT64_C(5000000)

typedef struct {
    char name[127];
    uint8_t version;
    struct Allocator {
        void *context;
        void *(*malloc)(void *, size_t);
        void *(*calloc)(void *, size_t, size_t);
        void *(*realloc)(void *, void *, size_t);
        void (*free)(void *, void *, size_t);
    } allocator;
} Handler;

/* Once in, the hooks stay, and pass calls through. */
static struct Allocator inner;
static unsigned users;
static uint64_t next_look;

static void *array_malloc(void *context, size_t size)
{
    RETURN_COUNTED(inner.malloc(context, size), size);
}

static void *array_calloc(void *context, size_t count, size_t each)
{
    RETURN_COUNTED(inner.calloc(context, count, each), count * each);
}

static void *array_realloc(void *context, void *old, size_t size)
{
    char local;
    void *aside = set_sample_aside(old, &local);
    int64_t left = countdown_suspend();
    void *block = inner.realloc(context, old, size);
    settle_sample(aside, old, block != NULL);
    countdown_resume(left, block, size, MEMORY_MALLOC);
    return block;
}

static void array_free(void *context, void *block, size_t size)
{
    if (UNLIKELY(may_be_sampled(block)))
        recorders_forget(block);
    inner.free(context, block, size);
}

static Handler *find_handler(const char *module_name)
{
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    PyObject *names = module && PyModule_Check(module) ? PyModule_GetDict(module) : NULL;
    /* An older numpy's table is shorter. */
    if (names == NULL || PyDict_GetItemString(names, "get_handler_name") == NULL)
        return NULL;
    PyObject *capsule = PyDict_GetItemString(names, "_ARRAY_API");
    void **api =
        capsule && PyCapsule_IsValid(capsule, NULL) ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    PyObject *handler = api ? *(PyObject **)api[DEFAULT_HANDLER_IN_API] : NULL;
    return handler && PyCapsule_IsValid(handler, "mem_handler")
               ? PyCapsule_GetPointer(handler, "mem_handler")
               : NULL;
}

static int hook_numpy(void *unused)
{
    Handler *handler = find_handler("numpy._core._multiarray_umath");
    handler = handler ? handler : find_handler("numpy.core._multiarray_umath");
    if (handler != NULL && handler->version == 1 && inner.malloc == NULL) {
        inner = handler->allocator;
        handler->allocator = (struct Allocator){inner.context, array_malloc, array_calloc,
                                                array_realloc, array_free};
    }
    return 0;
}

static void look_at_safe_point(void)
{
    call_at_safe_point(hook_numpy);
}

/* numpy's import goes on allocating for tens of milliseconds after its C part has loaded. */
static void advance(Observer *observer, uint64_t bytes, const Crossing *crossing)
{
    if (inner.malloc == NULL && crossing != NULL && system_coarse_time() >= next_look) {
        next_look = system_coarse_time() + BETWEEN_LOOKS;
        countdown_afterwards(look_at_safe_point);
    }
}

static int64_t next_step(Observer *observer)
{
    return SUSPENDED;
}

static void forked(Observer *observer, Fork fork) {}

static Observer observer = {.next_step = next_step, .advance = advance, .forked = forked};

uint64_t native_hooks_install(void)
{
    countdown_lock();
    if (users++ == 0)
        countdown_add(&observer);
    countdown_unlock();
    return RECORDING_NATIVE | RECORDING_ONLY_NUMPY;
}

void native_hooks_remove(void)
{
    countdown_lock();
    if (--users == 0)
        countdown_remove(&observer);
    countdown_unlock();
}

void native_hooks_install_in_python(void)
{
    hook_numpy(NULL);
}

void native_hooks_remove_from_python(void) {}
void native_hooks_repair(void) {}

bool native_hooks_are_intact(void)
{
    return true;
}
