/* Hooks on C++'s `new` and `delete`. The C++ runtime's own call `malloc`, so these are needed only
 * under an allocator that replaces them too, as jemalloc and tcmalloc do. */
#include <dlfcn.h>

#include "linux/hooks/parts.h"
#include "linux/loader/imports.h"
#include "sampler/recorder.h"

/* Every form takes at most three words, and ignores those that it does not have. */
typedef void *Operator(uintptr_t, uintptr_t, uintptr_t);

#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

/* Each form of `new` that can throw is followed by its twin that cannot. */
#define FOR_EACH_NEW(X) X(0, "_Znwm") X(2, "_Znam") X(4, "_Znwm" ALIGNED) X(6, "_Znam" ALIGNED)
/* clang-format off */
#define FOR_EACH_DELETE(X) \
    X(8, "_ZdlPv") X(9, "_ZdlPvm") X(10, "_ZdlPv" NOTHROW) \
    X(11, "_ZdlPv" ALIGNED) X(12, "_ZdlPvm" ALIGNED) X(13, "_ZdlPv" ALIGNED NOTHROW) \
    X(14, "_ZdaPv") X(15, "_ZdaPvm") X(16, "_ZdaPv" NOTHROW) \
    X(17, "_ZdaPv" ALIGNED) X(18, "_ZdaPvm" ALIGNED) X(19, "_ZdaPv" ALIGNED NOTHROW)
/* clang-format on */
enum { IMPORT_COUNT = 20 };

static Import imports[IMPORT_COUNT];
static ImportGroup group = {.imports = imports, .count = IMPORT_COUNT};

static inline Operator *real(int index)
{
    return (Operator *)imports[index].real;
}

/* An exception would leave the lane suspended, so we try the twin first. */
#define DEFINE_NEW(index, name)                                                                    \
    static void *nothrow_##index(uintptr_t size, uintptr_t second, uintptr_t third)                \
    {                                                                                              \
        int64_t left = countdown_suspend();                                                        \
        void *block = real(index + 1)(size, second, third);                                        \
        countdown_resume(left, block, size, MEMORY_MALLOC);                                        \
        return block;                                                                              \
    }                                                                                              \
    static void *new_##index(uintptr_t size, uintptr_t second, uintptr_t third)                    \
    {                                                                                              \
        void *block = nothrow_##index(size, second, third);                                        \
        return block ? block : real(index)(size, second, third);                                   \
    }
FOR_EACH_NEW(DEFINE_NEW)

#define DEFINE_DELETE(index, name)                                                                 \
    static void *delete_##index(uintptr_t block, uintptr_t second, uintptr_t third)                \
    {                                                                                              \
        if (UNLIKELY(may_be_sampled((void *)block)))                                               \
            recorders_forget((void *)block);                                                       \
        return real(index)(block, second, third);                                                  \
    }
FOR_EACH_DELETE(DEFINE_DELETE)

#define LIST_NEW(index, name)                                                                      \
    [index] = {name, new_##index, IMPORT_ALLOCATES, NULL},                                         \
    [index + 1] = {name NOTHROW, nothrow_##index, IMPORT_ALLOCATES, NULL},
#define LIST_DELETE(index, name) [index] = {name, delete_##index, IMPORT_ALLOCATES, NULL},
static Import imports[IMPORT_COUNT] = {FOR_EACH_NEW(LIST_NEW) FOR_EACH_DELETE(LIST_DELETE)};

static bool allocator_has_its_own(void *real_malloc)
{
    Dl_info of_malloc, of_operator;
    if (!dladdr(real_malloc, &of_malloc))
        return false;
    /* A failed `dlsym` would leave an error behind for the program's next `dlerror`. */
    for (int i = 0; i < IMPORT_COUNT; i++) {
        void *function = dlsym(RTLD_DEFAULT, imports[i].name);
        if (function == NULL)
            dlerror();
        else if (dladdr(function, &of_operator) && of_operator.dli_fbase == of_malloc.dli_fbase)
            imports[i].real = function;
        if (imports[0].real == NULL)
            return false;
    }
    for (int i = 0; i < 8; i += 2) {
        if (imports[i + 1].real == NULL)
            imports[i].real = NULL;
    }
    return true;
}

void operator_hooks_install(void *real_malloc)
{
    static int is_needed = -1;
    if (is_needed < 0)
        is_needed = allocator_has_its_own(real_malloc);
    if (is_needed)
        imports_redirect(&group);
}

void operator_hooks_remove(void)
{
    if (group.users > 0)
        imports_restore(&group);
}
