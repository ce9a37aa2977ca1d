#include "linux/process/interruption.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "linux/stacks/unwind.h"
#include "linux/system.h"

/* An address in each library whose locks matter. `in_waits` is a sanitizer's if it wraps them. */
static uintptr_t in_libc, in_threads, in_loader, in_allocator, in_waits;

void interruption_set_up(void)
{
    in_libc = (uintptr_t)dlsym(RTLD_DEFAULT, "getauxval");
    in_threads = (uintptr_t)dlsym(RTLD_DEFAULT, "pthread_key_delete");
    in_allocator = (uintptr_t)dlsym(RTLD_DEFAULT, "malloc");
    in_waits = (uintptr_t)dlsym(RTLD_DEFAULT, "poll");
    in_loader = getauxval(AT_BASE);
}

/* Not `write`, in which `malloc_stats` waits with its lock held. A futex wait with no bitset is
 * for one of libc's locks, and the thread may hold another. */
static bool is_plain_wait(long call, long operation)
{
    switch (call) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
    case SYS_fcntl: return true;
    default: return call == SYS_futex && (operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    }
}

/* The kernel has either stepped back to make the call again, or failed it with EINTR. Under
 * SA_RESTART it fails only sleeps, polls and waits with a timeout. */
static bool was_waiting(const mcontext_t *context)
{
#if defined(__x86_64__)
    static const unsigned char CALL[] = {0x0F, 0x05};
    uintptr_t address = (uintptr_t)context->gregs[REG_RIP];
    long result = context->gregs[REG_RAX], call = result, second = context->gregs[REG_RSI];
#elif defined(__aarch64__)
    static const unsigned char CALL[] = {0x01, 0x00, 0x00, 0xD4};
    uintptr_t address = context->pc;
    long result = (long)context->regs[0], call = (long)context->regs[8];
    long second = (long)context->regs[1];
#else
    static const unsigned char CALL[1];
    uintptr_t address = 0;
    long result = 0, call = 0, second = 0;
#endif
    address -= result == -EINTR ? sizeof CALL : 0;
    return system_is_readable(address) && memcmp((void *)address, CALL, sizeof CALL) == 0 &&
           (result == -EINTR || is_plain_wait(call, second));
}

typedef struct {
    bool was_waiting, is_past_innermost_call, was_called_by_libc;
} Walk;

static bool holds(const Library *library, uintptr_t address)
{
    return library->start <= address && address < library->end;
}

static bool is_harmless(void *context, const Library *library, const FrameRule *rule)
{
    Walk *walk = context;
    bool is_libc =
        holds(library, in_libc) || holds(library, in_threads) || holds(library, in_waits);
    /* A program that links its own malloc cannot be told from it. */
    bool is_allocator = holds(library, in_allocator) && library->role != LIBRARY_INTERPRETER;
    if (holds(library, in_loader) || (is_allocator && !is_libc))
        return false;
    if (is_libc && !walk->is_past_innermost_call)
        return walk->was_waiting;
    if (is_libc) {
        walk->was_called_by_libc = true;
        return rule->base != BASE_UNKNOWN; /* Or it is the frame of another signal. */
    }
    walk->is_past_innermost_call = true;
    /* Only the program's entry point, which has no caller, lies beyond the start of a thread. */
    return !walk->was_called_by_libc || rule->return_address != REGISTER_NEAR_BASE;
}

bool interruption_is_outside_libc(const ucontext_t *context)
{
    Walk walk = {.was_waiting = was_waiting(&context->uc_mcontext)};
    return unwind_interrupted(context, is_harmless, &walk) &&
           (walk.is_past_innermost_call || walk.was_waiting);
}
