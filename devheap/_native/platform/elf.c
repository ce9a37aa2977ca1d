/* Imports on ELF systems: we rewrite the slots that the loader filled for each library. */
#include "platform/imports.h"

#if __has_include(<gnu/libc-version.h>)
#if defined(__x86_64__)
#define CALL_SLOT R_X86_64_JUMP_SLOT
#define ADDRESS_SLOT R_X86_64_GLOB_DAT
#define DATA_SLOT R_X86_64_64
#elif defined(__aarch64__)
#define CALL_SLOT R_AARCH64_JUMP_SLOT
#define ADDRESS_SLOT R_AARCH64_GLOB_DAT
#define DATA_SLOT R_AARCH64_ABS64
#endif
#endif

#ifndef CALL_SLOT

bool imports_redirect(Import *imports, size_t count)
{
    return false;
}

void imports_restore(void) {}
void imports_catch_up(void) {}

#else

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform/system.h"

typedef struct dl_phdr_info Library;
typedef void Visit(const Library *, Import *, void **slot, const ElfW(Sym) *, bool is_call);

/* Held across fork too: a child would inherit the loader's lock from a thread that is looking. */
static pthread_mutex_t looking = PTHREAD_MUTEX_INITIALIZER;
static Import *imports;
static size_t import_count;
static bool redirecting, refused;

/* The loader's counts of loads and unloads, and how many libraries we had been through then. */
typedef struct {
    unsigned long long loads, unloads;
    size_t visited;
} Progress;
static Progress done;

static const ElfW(Phdr) *segment_at(const Library *library, uint32_t type, const void *address)
{
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)address - library->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == type && (type == PT_DYNAMIC || offset < segment->p_memsz))
            return segment;
    }
    return NULL;
}

static bool holds(const Library *library, const void *address)
{
    return segment_at(library, PT_LOAD, address) != NULL;
}

static void write_slot(const Library *library, void **slot, void *value)
{
    const ElfW(Phdr) *segment = segment_at(library, PT_LOAD, slot);
    if (segment == NULL || !(segment->p_flags & PF_W))
        return;
    uintptr_t page_size = (uintptr_t)getpagesize();
    char *page = (char *)((uintptr_t)slot & ~(page_size - 1));
    /* The loader seals the pages that end within this segment. */
    bool sealed = segment_at(library, PT_GNU_RELRO, page + page_size - 1) != NULL;
    if (sealed && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) {
        refused = true;
        return;
    }
    __atomic_store_n(slot, value, __ATOMIC_RELAXED);
    if (sealed)
        mprotect(page, page_size, PROT_READ);
}

static void visit_table(const Library *library, const uintptr_t dynamic[], const ElfW(Rela) *table,
                        size_t first, size_t size, Visit *visit)
{
    for (size_t i = first; table != NULL && i < size / sizeof *table; i++) {
        uint32_t type = ELF64_R_TYPE(table[i].r_info);
        void **slot = (void **)(library->dlpi_addr + table[i].r_offset);
        if ((type != CALL_SLOT && type != ADDRESS_SLOT && type != DATA_SLOT) ||
            (uintptr_t)slot % sizeof *slot != 0)
            continue;
        const ElfW(Sym) *symbol = (ElfW(Sym) *)dynamic[DT_SYMTAB] + ELF64_R_SYM(table[i].r_info);
        const char *name = (const char *)dynamic[DT_STRTAB] + symbol->st_name;
        for (size_t j = 0; name[0] != '_' && j < import_count; j++) {
            if (name[0] == imports[j].name[0] && strcmp(name, imports[j].name) == 0)
                visit(library, &imports[j], slot, symbol, type == CALL_SLOT);
        }
    }
}

static void visit_slots(const Library *library, Visit *visit)
{
    const ElfW(Phdr) *segment = segment_at(library, PT_DYNAMIC, NULL);
    if (segment == NULL)
        return;
    uintptr_t dynamic[DT_NUM] = {0}, without_symbol = 0;
    for (const ElfW(Dyn) *entry = (ElfW(Dyn) *)(library->dlpi_addr + segment->p_vaddr);
         entry->d_tag != DT_NULL; entry++) {
        ElfW(Sxword) tag = entry->d_tag;
        bool is_address = tag == DT_SYMTAB || tag == DT_STRTAB || tag == DT_RELA || tag == DT_JMPREL;
        /* The loader makes these absolute only where the segment is writable. */
        bool is_relative = is_address && !holds(library, (void *)entry->d_un.d_ptr);
        if (tag == DT_RELACOUNT)
            without_symbol = entry->d_un.d_val;
        else if (tag > 0 && tag < DT_NUM)
            dynamic[tag] = entry->d_un.d_val + (is_relative ? library->dlpi_addr : 0);
    }
    visit_table(library, dynamic, (void *)dynamic[DT_RELA], without_symbol, dynamic[DT_RELASZ], visit);
    visit_table(library, dynamic, (void *)dynamic[DT_JMPREL], 0, dynamic[DT_PLTRELSZ], visit);
}

/* Only a call slot is sure to hold the function itself. Its address, in a program that is not
 * position-independent, is that program's stub, which we are about to redirect. */
static void learn_real(const Library *library, Import *import, void **slot,
                       const ElfW(Sym) *symbol, bool is_call)
{
    if (is_call && !holds(library, *slot))
        import->real = *slot;
}

static void redirect(const Library *library, Import *import, void **slot, const ElfW(Sym) *symbol,
                     bool is_call)
{
    if (import->real == NULL || (import->spares_allocator && holds(library, imports[0].real)))
        return;
    /* A lazy slot points into its own library until its first call. */
    bool will_be_real = is_call && holds(library, *slot) &&
                        (symbol->st_shndx == SHN_UNDEF || holds(library, import->real));
    if (*slot == import->real || will_be_real)
        write_slot(library, slot, import->hook);
}

static void restore(const Library *library, Import *import, void **slot, const ElfW(Sym) *symbol,
                    bool is_call)
{
    if (*slot == import->hook)
        write_slot(library, slot, import->real);
}

static int visit_own_library(Library *library, size_t size, void *unused)
{
    if (holds(library, &imports))
        visit_slots(library, learn_real);
    return 0;
}

static int read_progress(Library *library, size_t size, void *progress)
{
    *(Progress *)progress = (Progress){library->dlpi_adds, library->dlpi_subs, 0};
    return 1;
}

static int visit_new_library(Library *library, size_t size, void *context)
{
    Progress *now = context;
    if (library->dlpi_adds != now->loads || library->dlpi_subs != now->unloads)
        return 1;
    bool is_known = now->visited++ < done.visited && now->unloads == done.unloads;
    bool is_loader = library->dlpi_addr != 0 && library->dlpi_addr == getauxval(AT_BASE);
    if (!is_known && !is_loader && !holds(library, &imports))
        visit_slots(library, redirecting ? redirect : restore);
    return 0;
}

/* False if a library came or went meanwhile, or if another thread is at it. */
static bool try_to_catch_up(int (*lock)(pthread_mutex_t *))
{
    Progress now;
    if (lock(&looking) != 0)
        return false;
    dl_iterate_phdr(read_progress, &now);
    bool is_current = now.loads == done.loads && now.unloads == done.unloads;
    pthread_mutex_unlock(&looking);
    if (is_current)
        return true;
    /* A library is listed before it is relocated. This waits for any dlopen under way. */
    dladdr(&imports, &(Dl_info){0});
    if (lock(&looking) != 0)
        return false;
    is_current = dl_iterate_phdr(visit_new_library, &now) == 0;
    if (is_current)
        done = now;
    pthread_mutex_unlock(&looking);
    return is_current;
}

/* Waits only briefly: the holder may be a fork whose other handlers are waiting for our thread. */
static int lock_briefly(pthread_mutex_t *mutex)
{
    for (int tries = 0; tries < 200; tries++, system_nap(100)) {
        if (pthread_mutex_trylock(mutex) == 0)
            return 0;
    }
    return EBUSY;
}

void imports_catch_up(void)
{
    int saved_errno = errno;
    for (int tries = 0; redirecting && tries < 3 && !try_to_catch_up(lock_briefly);)
        tries++;
    errno = saved_errno;
}

static bool change_course(bool to_hooks)
{
    pthread_mutex_lock(&looking);
    redirecting = to_hooks;
    refused = false;
    done = (Progress){0};
    pthread_mutex_unlock(&looking);
    for (int tries = 0; tries < 1000; tries++) {
        if (try_to_catch_up(pthread_mutex_lock))
            return !refused;
    }
    return false;
}

static void before_fork(void)
{
    pthread_mutex_lock(&looking);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&looking);
}

bool imports_redirect(Import *table, size_t count)
{
    if (imports == NULL) {
        if (pthread_atfork(before_fork, after_fork, after_fork) != 0)
            return false;
        pthread_mutex_lock(&looking);
        imports = table;
        import_count = count;
        dl_iterate_phdr(visit_own_library, NULL);
        pthread_mutex_unlock(&looking);
    }
    if (imports[0].real != NULL && change_course(true))
        return true;
    /* With some slots left as they were, blocks would be freed unseen. */
    imports_restore();
    return false;
}

void imports_restore(void)
{
    change_course(false);
}

#endif
