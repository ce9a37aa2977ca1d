#include "process/doorbell.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "platform/libraries.h"
#include "process/hiding.h"
#include "sampler/countdown.h"

static void (*_Atomic answer_request)(void);
static void *sign = MAP_FAILED, *process_malloc;
/* A pid rather than a flag, so that a forked child starts afresh. */
static atomic_int answering_pid;

/* Where a signal found its thread. */
typedef struct {
    uintptr_t address;
    bool was_waiting;
} Interruption;

/* malloc makes these calls with its lock held. */
static bool changes_mappings(long number)
{
    return number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
           number == SYS_brk || number == SYS_mprotect || number == SYS_madvise;
}

/* The kernel has either failed the call with EINTR, or stepped back to make it again. */
static Interruption read_context(const mcontext_t *context)
{
#if defined(__x86_64__)
    static const unsigned char CALL[] = {0x0F, 0x05};
    uintptr_t address = (uintptr_t)context->gregs[REG_RIP];
    long result = context->gregs[REG_RAX], number = result;
#elif defined(__aarch64__)
    static const unsigned char CALL[] = {0x01, 0x00, 0x00, 0xD4};
    uintptr_t address = context->pc;
    long result = (long)context->regs[0], number = (long)context->regs[8];
#else
    static const unsigned char CALL[1];
    uintptr_t address = 0;
    long result = 0, number = 0;
#endif
    const char *call = (char *)address - (result == -EINTR ? sizeof CALL : 0);
    bool is_call = system_is_readable((uintptr_t)call) && memcmp(call, CALL, sizeof CALL) == 0;
    return (Interruption){address, is_call && !changes_mappings(number)};
}

/* Starting a thread takes locks of libc's and of malloc's, so this thread must hold none. If we
 * cannot be sure, we do nothing, and the sender rings again. */
static bool can_start_thread(const ucontext_t *context)
{
    Interruption at = read_context(&context->uc_mcontext);
    const Library *library = library_at(at.address);
    if (lane.locked || lane.forking)
        return false;
    return at.was_waiting || (library != NULL && library->role != LIBRARY_RUNTIME &&
                              library != library_at((uintptr_t)process_malloc));
}

static void *answer_and_end(void *unused)
{
    pthread_detach(pthread_self());
    countdown_pause();
    void (*answer)(void) = answer_request;
    if (answer != NULL)
        answer();
    answering_pid = 0;
    return NULL;
}

static void on_ring(int number, siginfo_t *information, void *context)
{
    int saved_errno = errno, pid = getpid();
    hiding_note_handler(number, context);
    if (answer_request != NULL && can_start_thread(context) &&
        atomic_exchange(&answering_pid, pid) != pid) {
        int64_t left = countdown_suspend();
        pthread_t thread;
        if (!system_start_thread(&thread, answer_and_end))
            answering_pid = 0;
        lane.left = left;
    }
    errno = saved_errno;
}

/* The mapping that processes/finding.py looks for. */
static void put_up_sign(int signal_number)
{
    char name[32];
    snprintf(name, sizeof name, "devheap-doorbell-%d", signal_number);
    int file = (int)syscall(SYS_memfd_create, name, 1 /* MFD_CLOEXEC */);
    if (file < 0)
        return;
    sign = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, file, 0);
    close(file);
}

/* Programs take real-time signals from either end of the range. */
void doorbell_install(void (*answer)(void))
{
    process_malloc = dlsym(RTLD_DEFAULT, "malloc");
    answer_request = answer;
    for (int number = SIGRTMAX - 11; number > SIGRTMIN + 8; number--) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
            continue;
        action = (struct sigaction){.sa_sigaction = on_ring, .sa_flags = SA_SIGINFO | SA_RESTART};
        sigfillset(&action.sa_mask);
        if (sigaction(number, &action, NULL) == 0) {
            hiding_reserve(number);
            return put_up_sign(number);
        }
    }
}

/* The handler stays, since a signal may be on its way. */
void doorbell_remove(void)
{
    answer_request = NULL;
    if (sign != MAP_FAILED)
        munmap(sign, 1);
    sign = MAP_FAILED;
}
