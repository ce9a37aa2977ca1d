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
void imports_catch_up(void *handle) {}
void imports_note_close(void) {}

bool imports_are_intact(void)
{
    return true;
}

void imports_repair(void) {}

#else

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "platform/system.h"

typedef struct dl_phdr_info Library;
typedef void Visit(const Library *, Import *, void **slot, const ElfW(Sym) *, bool is_call);

/* Held across fork too: a child would inherit the loader's lock from a thread that is looking. */
static pthread_mutex_t looking = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static Import *imports;
static size_t import_count;
static unsigned users;
static bool redirecting, refused, in_forked_child;
/* A slot that we redirected in libc, which is never unloaded. */
static void **_Atomic witness;

/* The libraries of the last look, so that a `dlsym` on one of them need not look again. A look
 * waits for whoever is in `dl_iterate_phdr`, and that may be waiting for the caller's GIL. */
enum { MOST_SEEN = 4096 };
static atomic_uintptr_t seen[MOST_SEEN];
static atomic_size_t seen_count;
static atomic_uint closes, closes_when_seen;

/* The loader's counts of loads and unloads, and how many libraries we had been through then. */
typedef struct {
    unsigned long long loads, unloads;
    size_t visited;
    const struct link_map *own_map;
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
    if (*slot == import->hook && holds(library, gnu_get_libc_version()))
        witness = slot;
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
    *(Progress *)progress = (Progress){library->dlpi_adds, library->dlpi_subs, 0, NULL};
    return 1;
}

/* The loader may give a new library the handle of one that it has dropped by itself. */
static uintptr_t key_of(const struct link_map *map)
{
    return (uintptr_t)map ^ (uintptr_t)map->l_ld << 16;
}

/* Only inside `dl_iterate_phdr` does the list hold still. */
static void list_as_seen(const struct link_map *map)
{
    size_t count = seen_count = 0;
    while (map != NULL && map->l_prev != NULL)
        map = map->l_prev;
    for (; map != NULL && count < MOST_SEEN; map = map->l_next)
        seen[count++] = key_of(map);
    seen_count = count;
}

static bool was_seen(const struct link_map *map)
{
    size_t count = closes == closes_when_seen ? seen_count : 0;
    while (count > 0 && seen[count - 1] != key_of(map))
        count--;
    return count > 0;
}

static int visit_new_library(Library *library, size_t size, void *context)
{
    Progress *now = context;
    if (library->dlpi_adds != now->loads || library->dlpi_subs != now->unloads)
        return 1;
    if (now->visited == 0)
        list_as_seen(now->own_map);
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
    unsigned closes_now = closes;
    dl_iterate_phdr(read_progress, &now);
    bool is_current = now.loads == done.loads && now.unloads == done.unloads;
    if (is_current)
        closes_when_seen = closes_now;
    pthread_mutex_unlock(&looking);
    if (is_current)
        return true;
    /* A library is listed before it is relocated. This waits for any dlopen under way. */
    void *own_map = NULL;
    dladdr1(&imports, &(Dl_info){0}, &own_map, RTLD_DL_LINKMAP);
    now.own_map = own_map;
    if (lock(&looking) != 0)
        return false;
    is_current = dl_iterate_phdr(visit_new_library, &now) == 0;
    if (is_current) {
        done = now;
        closes_when_seen = closes_now;
    }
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

void imports_catch_up(void *handle)
{
    if (handle == RTLD_DEFAULT || handle == RTLD_NEXT || was_seen(handle))
        return;
    int saved_errno = errno;
    for (int tries = 0; redirecting && tries < 3 && !try_to_catch_up(lock_briefly);)
        tries++;
    errno = saved_errno;
}

void imports_note_close(void)
{
    closes++;
}

/* Needs `looking`. Another tool may have changed our own slots since the last time. */
static void change_course(bool to_hooks)
{
    if (to_hooks)
        dl_iterate_phdr(visit_own_library, NULL);
    redirecting = to_hooks;
    refused = false;
    witness = NULL;
    done = (Progress){0};
}

/* Lets go of `looking`, and returns once all libraries are on the present course. */
static bool follow_course(void)
{
    bool is_followed = done.loads != 0;
    pthread_mutex_unlock(&looking);
    for (int tries = 0; !is_followed && tries < 1000; tries++)
        is_followed = try_to_catch_up(pthread_mutex_lock);
    return is_followed && !refused;
}

/* A look that lasts this long is waiting for the loader's lock, whose holder may need our GIL. */
static void before_fork(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 2;
    pthread_mutex_timedlock(&looking, &deadline);
}

/* The mutex refuses this if we gave up on it. */
static void after_fork(void)
{
    pthread_mutex_unlock(&looking);
}

static void after_fork_in_child(void)
{
    in_forked_child = true;
    looking = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

static bool watches_forks;

static void watch_forks(void)
{
    watches_forks = pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}

bool imports_redirect(Import *table, size_t count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (!watches_forks)
        return false;
    pthread_mutex_lock(&looking);
    imports = table;
    import_count = count;
    users++;
    if (!redirecting)
        change_course(true);
    if (follow_course() && imports[0].real != NULL)
        return true;
    /* With some slots left as they were, blocks would be freed unseen. */
    imports_restore();
    return false;
}

/* A child leaves the hooks in, to pass calls through. If any thread was in `dl_iterate_phdr` at
 * the fork, that function never returns here. */
void imports_restore(void)
{
    pthread_mutex_lock(&looking);
    if (--users == 0 && !in_forked_child)
        change_course(false);
    follow_course();
}

bool imports_are_intact(void)
{
    void **slot = witness;
    for (size_t i = 0; slot != NULL && i < import_count; i++) {
        if (*slot == imports[i].hook)
            return true;
    }
    return slot == NULL;
}

void imports_repair(void)
{
    pthread_mutex_lock(&looking);
    if (redirecting)
        change_course(true);
    follow_course();
}

#endif
