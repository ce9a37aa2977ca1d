/* Keeps up with the loader: a "look" goes through the libraries, and updates the new ones. */
#include "linux/loader/imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <time.h>

#include "linux/loader/slots.h"
#include "linux/system.h"

/* Held across fork too: a child would inherit the loader's lock from a thread that is looking. */
static pthread_mutex_t looking;
static ImportGroup *groups;
static bool write_was_refused, in_forked_child;

/* The libraries of the last look, so that a `dlsym` on one of them need not look again. A look
 * waits for whoever is in `dl_iterate_phdr`, and that may be waiting for the caller's GIL. */
static atomic_uintptr_t seen[MOST_LIBRARIES];
static atomic_size_t seen_count;
static atomic_uint closes, closes_when_seen;

/* The loader's counts of loads and unloads, and how many libraries we had been through then. */
typedef struct {
    unsigned long long loads, unloads;
    size_t visited;
    const struct link_map *own_map;
} Progress;
static Progress done;

static int learn_from_own_library(struct dl_phdr_info *loaded, size_t size, void *unused)
{
    Elf elf;
    elf_open(&elf, loaded->dlpi_addr, loaded->dlpi_phdr, loaded->dlpi_phnum);
    if (elf_holds(&elf, &groups))
        slots_learn_real(&elf, groups);
    return 0;
}

static int read_progress(struct dl_phdr_info *loaded, size_t size, void *progress)
{
    *(Progress *)progress = (Progress){loaded->dlpi_adds, loaded->dlpi_subs, 0, NULL};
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
    for (; map != NULL && count < MOST_LIBRARIES; map = map->l_next)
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

static bool must_visit_all(const Progress *now)
{
    return done.visited == 0 || now->unloads != done.unloads;
}

static int visit_library(struct dl_phdr_info *loaded, size_t size, void *context)
{
    Progress *now = context;
    if (loaded->dlpi_adds != now->loads || loaded->dlpi_subs != now->unloads)
        return 1;
    if (now->visited == 0)
        list_as_seen(now->own_map);
    if (now->visited++ < done.visited && !must_visit_all(now))
        return 0;
    static Library unlisted;
    Library *library = libraries_note(loaded);
    if (library == NULL) {
        library = &unlisted;
        elf_open(&library->elf, loaded->dlpi_addr, loaded->dlpi_phdr, loaded->dlpi_phnum);
    }
    bool is_loader = loaded->dlpi_addr != 0 && loaded->dlpi_addr == getauxval(AT_BASE);
    if (!is_loader && !elf_holds(&library->elf, &groups))
        write_was_refused |= !slots_update(library, groups);
    return 0;
}

/* A library is listed before it is relocated, so this waits for any `dlopen` under way. Gives one
 * of the loader's list. */
static const struct link_map *wait_for_loader(void)
{
    void *map = NULL;
#ifdef __GLIBC__
    dladdr1(&groups, &(Dl_info){0}, &map, RTLD_DL_LINKMAP);
#else
    dladdr(&groups, &(Dl_info){0});
    dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &map);
#endif
    return map;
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
    now.own_map = wait_for_loader();
    if (lock(&looking) != 0)
        return false;
    libraries_begin_pass();
    is_current = dl_iterate_phdr(visit_library, &now) == 0;
    if (is_current) {
        if (must_visit_all(&now))
            libraries_end_pass();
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
    if (handle != NULL && was_seen(handle))
        return;
    int saved_errno = errno;
    for (int tries = 0; tries < 3 && !try_to_catch_up(lock_briefly);)
        tries++;
    errno = saved_errno;
}

void imports_note_close(void)
{
    closes++;
}

/* Needs `looking`. Has the next look go through every library again. Another tool may have
 * changed our own slots since the last time. */
static void start_over(void)
{
    dl_iterate_phdr(learn_from_own_library, NULL);
    write_was_refused = false;
    done = (Progress){0};
}

/* Lets go of `looking`, and returns once all libraries are up to date. */
static bool unlock_and_catch_up(void)
{
    bool is_current = done.loads != 0;
    pthread_mutex_unlock(&looking);
    for (int tries = 0; !is_current && tries < 1000; tries++)
        is_current = try_to_catch_up(pthread_mutex_lock);
    return is_current && !write_was_refused;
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

/* If a thread of the parent was inside `dl_iterate_phdr` at the fork, that function never returns
 * in the child. Only a call can tell, so a thread that we can abandon makes the first. */
typedef enum { LOADER_ANSWERS, LOADER_UNTRIED, LOADER_ASKED } LoaderState;
static _Atomic LoaderState loader;

static void *probe_loader(void *unused)
{
    dl_iterate_phdr(read_progress, &(Progress){0});
    loader = LOADER_ANSWERS;
    return NULL;
}

static bool loader_answers(void)
{
    LoaderState untried = LOADER_UNTRIED;
    pthread_t thread;
    if (atomic_compare_exchange_strong(&loader, &untried, LOADER_ASKED) &&
        system_start_thread(&thread, probe_loader)) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += 2;
        pthread_timedjoin_np(thread, NULL, &deadline);
    }
    return loader == LOADER_ANSWERS;
}

static void make_mutex(void)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&looking, &attributes);
}

static void after_fork_in_child(void)
{
    in_forked_child = true;
    loader = LOADER_UNTRIED;
    make_mutex();
}

__attribute__((constructor)) static void watch_forks(void)
{
    make_mutex();
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

bool imports_redirect(ImportGroup *group)
{
    if (group->users == 0 && !loader_answers())
        return false;
    pthread_mutex_lock(&looking);
    for (ImportGroup *each = group; each != NULL; each = each->companion) {
        ImportGroup **link = &groups;
        while (*link != NULL && *link != each)
            link = &(*link)->next;
        *link = each;
        each->users++;
    }
    if (group->users == 1)
        start_over();
    if (unlock_and_catch_up() && group->imports[0].real != NULL)
        return true;
    /* With some slots left as they were, blocks would be freed unseen. */
    imports_restore(group);
    return false;
}

/* A child leaves the hooks in, to pass calls through, rather than ask the loader again. */
void imports_restore(ImportGroup *group)
{
    pthread_mutex_lock(&looking);
    bool stays = group->users == 1 && in_forked_child;
    for (ImportGroup *each = group; each != NULL && !stays; each = each->companion)
        each->users--;
    if (group->users == 0)
        start_over();
    unlock_and_catch_up();
}

bool imports_are_intact(void)
{
    return slots_are_intact();
}

void imports_repair(void)
{
    pthread_mutex_lock(&looking);
    start_over();
    unlock_and_catch_up();
}
