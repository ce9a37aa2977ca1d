#include "system/peek.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Writing to ourselves, not reading from ourselves: the kernel pins the "remote" side, and that
 * would give this process its own copy of each page that it shares after a fork. */
size_t peek_bytes(uintptr_t address, void *buffer, size_t size)
{
    struct iovec from = {(void *)address, size}, to = {buffer, size};
    long copied = syscall(SYS_process_vm_writev, (long)getpid(), &from, 1L, &to, 1L, 0L);
    return copied < 0 ? 0 : (size_t)copied;
}

bool peek_works(void)
{
    uint64_t original = 1, copy;
    return peek_bytes((uintptr_t)&original, &copy, sizeof copy) == sizeof copy;
}
