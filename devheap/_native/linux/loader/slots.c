#include "linux/loader/slots.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#define DATA_OF_LIBC gnu_get_libc_version()
#else
#define DATA_OF_LIBC NULL /* musl is the loader too, which we leave alone. */
#endif

enum { MOST_MATCHES = 512 };

typedef struct {
    ImportSlot slot;
    Import *import;
    const ImportGroup *group;
} Match;

/* imports.c makes one look at a time. */
static Match matches[MOST_MATCHES];
static size_t match_count;
static bool imports_madvise, imports_python;
static void *real_malloc;
static void **_Atomic checked_slot;
static void *_Atomic checked_hook;

static void match_slot(const ImportSlot *slot, void *groups)
{
    const char *name = slot->name;
    /* Most of a C++ library's slots are for `_ZN...`, and we hook only `_Zn...` and `_Zd...`. */
    if (name[0] == '\0' || (name[0] == '_' && name[1] == 'Z' && name[2] < 'a'))
        return;
    imports_madvise |= name[0] == 'm' && strcmp(name, "madvise") == 0;
    imports_python |= name[0] == 'P' && name[1] == 'y';
    for (ImportGroup *group = groups; group; group = group->next) {
        for (Import *import = group->imports; import < group->imports + group->count; import++) {
            if (name[0] == import->name[0] && name[1] == import->name[1] &&
                strcmp(name, import->name) == 0 && match_count < MOST_MATCHES)
                matches[match_count++] = (Match){*slot, import, group};
        }
    }
}

static void find_matches(const Elf *elf, ImportGroup *groups)
{
    match_count = imports_madvise = imports_python = 0;
    elf_visit_imports(elf, match_slot, groups);
}

/* A slot that is bound lazily points into its own library until its first call. */
static bool is_unbound(const Elf *elf, const Match *match)
{
    void *value = *match->slot.place;
    return match->slot.is_call && value != match->import->real && elf_holds(elf, value);
}

/* Only a call slot is sure to hold the function itself. Its address, in a program that is not
 * position-independent, is that program's stub, which we are about to redirect. */
void slots_learn_real(const Elf *own, ImportGroup *groups)
{
    find_matches(own, groups);
    for (const Match *match = matches; match < matches + match_count; match++) {
        if (match->slot.is_call && !is_unbound(own, match))
            match->import->real = *match->slot.place;
        if (strcmp(match->import->name, "malloc") == 0)
            real_malloc = match->import->real;
    }
    checked_slot = NULL;
}

typedef enum { ALLOCATOR_UNKNOWN, ALLOCATOR_OF_PROCESS, ALLOCATOR_OF_ITS_OWN } AllocatorInUse;

/* Judged by the slots that the loader has bound already. */
static AllocatorInUse allocator_in_use(const Elf *elf)
{
    AllocatorInUse answer = ALLOCATOR_UNKNOWN;
    for (const Match *match = matches; match < matches + match_count; match++) {
        const Import *import = match->import;
        void *value = *match->slot.place;
        if (!(import->rules & IMPORT_ALLOCATES) || !import->real || !match->slot.is_call ||
            is_unbound(elf, match))
            continue;
        if (value != import->real && value != import->hook)
            return ALLOCATOR_OF_ITS_OWN;
        answer = ALLOCATOR_OF_PROCESS;
    }
    return answer;
}

static int is_other_allocator(struct dl_phdr_info *loaded, size_t size, void *unused)
{
    Elf elf;
    elf_open(&elf, loaded->dlpi_addr, loaded->dlpi_phdr, loaded->dlpi_phnum);
    return loaded->dlpi_addr != getauxval(AT_BASE) && !elf_holds(&elf, real_malloc) &&
           !elf_holds(&elf, DATA_OF_LIBC) && elf_exports(&elf, "free");
}

/* Whether the loader would bind an unbound slot to the function that our hook calls. If we cannot
 * be sure we leave it: a block that reached the wrong `free` would crash the program. */
static bool would_be_real(const Library *library, const Match *match, AllocatorInUse allocator)
{
    if (allocator == ALLOCATOR_OF_ITS_OWN && match->import->rules & IMPORT_ALLOCATES)
        return false;
    /* With RTLD_DEEPBIND it would prefer a neighbour's, and nothing tells us how it was opened. */
    if (allocator == ALLOCATOR_UNKNOWN && match->import->rules & IMPORT_ALLOCATES &&
        library->role == LIBRARY_OTHER && dl_iterate_phdr(is_other_allocator, NULL))
        return false;
    if (match->slot.is_defined_here)
        return library->role == LIBRARY_RUNTIME || elf_holds(&library->elf, match->import->real);
    const char *version = elf_needed_version(&library->elf, match->slot.symbol);
    return strncmp(version, "GLIBC", 5) == 0 || strncmp(version, "CXXABI", 6) == 0 ||
           strncmp(match->slot.name, "Py", 2) == 0 || strncmp(match->slot.name, "_Py", 3) == 0 ||
           allocator == ALLOCATOR_OF_PROCESS;
}

static bool is_spared(const Library *library, const Import *import)
{
    bool is_python =
        library->role == LIBRARY_INTERPRETER || library->role == LIBRARY_STANDARD_MODULE;
    return (import->rules & IMPORT_NOT_IN_PYTHON && is_python) ||
           (import->rules & IMPORT_NOT_IN_INTERPRETER && library->role == LIBRARY_INTERPRETER) ||
           (import->rules & IMPORT_NOT_IN_ALLOCATOR && elf_holds(&library->elf, real_malloc));
}

bool slots_update(Library *library, ImportGroup *groups)
{
    const Elf *elf = &library->elf;
    find_matches(elf, groups);
    AllocatorInUse allocator = allocator_in_use(elf);
    bool is_written = true;
    library->uses_python = imports_python;
    for (const Match *match = matches; match < matches + match_count; match++) {
        const Import *import = match->import;
        void **place = match->slot.place;
        library->manages_memory |= imports_madvise && library->role == LIBRARY_OTHER &&
                                   strncmp(import->name, "mmap", 4) == 0;
        if (match->group->users == 0) {
            if (*place == import->hook)
                elf_write(elf, place, import->real);
            continue;
        }
        if (import->real == NULL || is_spared(library, import))
            continue;
        if (*place == import->real ||
            (is_unbound(elf, match) && would_be_real(library, match, allocator)))
            is_written &= elf_write(elf, place, import->hook) || !match->slot.is_call;
        /* libc is never unloaded. */
        if (*place == import->hook && elf_holds(elf, DATA_OF_LIBC)) {
            checked_hook = import->hook;
            checked_slot = place;
        }
    }
    return is_written;
}

bool slots_are_intact(void)
{
    void **slot = checked_slot;
    return slot == NULL || *slot == checked_hook;
}
