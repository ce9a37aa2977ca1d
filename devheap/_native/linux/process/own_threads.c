#include "linux/process/own_threads.h"

#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/system.h"
#include "sampler/countdown.h"

/* glibc keeps an ended thread's stack for the next thread, and that counts against RLIMIT_AS. */
enum { STACK_SIZE = 1 << 20, MOST_THREADS = 4 };
#define TIGHT_ADDRESS_SPACE (UINT64_C(4) << 30)

static atomic_int thread_ids[MOST_THREADS];

typedef struct {
    void (*work)(void *), *context;
    atomic_bool is_counted;
} Start;

static bool exists(int thread)
{
    return thread != 0 && syscall(SYS_tgkill, getpid(), thread, 0) == 0;
}

unsigned own_threads_count(void)
{
    unsigned count = 0;
    for (int i = 0; i < MOST_THREADS; i++)
        count += exists(thread_ids[i]);
    return count;
}

static void *run(void *argument)
{
    Start *start = argument;
    void (*work)(void *) = start->work, *context = start->context;
    countdown_pause();
    for (int i = 0, own = (int)syscall(SYS_gettid); i < MOST_THREADS; i++) {
        int other = thread_ids[i];
        if (!exists(other) && atomic_compare_exchange_strong(&thread_ids[i], &other, own))
            break;
    }
    start->is_counted = true;
    work(context);
    return NULL;
}

/* glibc's malloc gives a new thread an arena, and never returns its 64 MiB of address space. Where
 * that could make the program run out, threads share the arenas that exist. It cannot be undone. */
static void spare_address_space(void)
{
#ifdef M_ARENA_MAX
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < TIGHT_ADDRESS_SPACE)
        mallopt(M_ARENA_MAX, 1);
#endif
}

bool own_thread_start(void (*work)(void *), void *context)
{
    Start start = {work, context, false};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    spare_address_space();
    int error = 1;
    /* Libraries' thread-local variables come out of the stack, and may not fit in a small one. */
    for (size_t size = STACK_SIZE; error != 0 && size <= 16 * STACK_SIZE; size *= 4) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        pthread_attr_setstacksize(&attributes, size);
        error = pthread_create(&thread, &attributes, run, &start);
        pthread_attr_destroy(&attributes);
    }
    while (error == 0 && !start.is_counted)
        system_nap(20);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error == 0;
}
