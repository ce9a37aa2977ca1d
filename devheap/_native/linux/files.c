#include "posix/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "system/files.h"

/* The kernel treats a fault on the "local" side as any system call's bad address. */
static long scatter_in_kernel(const void *bytes, size_t size, const Destination *places, int count)
{
    _Static_assert(sizeof(Destination) == sizeof(struct iovec), "the kernel reads them as such");
    return syscall(SYS_process_vm_readv, (long)getpid(), places, (long)count,
                   &(struct iovec){(void *)bytes, size}, 1L, 0L);
}

bool file_scatter(const void *bytes, size_t size, const Destination *places, int count)
{
    long copied = scatter_in_kernel(bytes, size, places, count);
    if (copied >= 0 || errno == EFAULT)
        return copied == (long)size;
    for (const char *next = bytes; count-- > 0; next += places++->size)
        memcpy(places->start, next, places->size);
    return true;
}

int posix_size_for_scatter(int descriptor, size_t size)
{
    char from = 0, to;
    if (scatter_in_kernel(&from, 1, &(Destination){&to, 1}, 1) != 1)
        return posix_fallocate(descriptor, 0, (off_t)size);
    return ftruncate(descriptor, (off_t)size) == 0 ? 0 : errno;
}

void file_release_pages(char *start, size_t size)
{
    madvise(start, size, MADV_DONTNEED);
}

bool posix_lock_file(int descriptor, bool is_exclusive)
{
    return flock(descriptor, (is_exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0;
}

typedef struct {
    uint64_t inode, offset;
    unsigned short size;
    unsigned char type;
    char name[];
} FolderEntry;

/* `opendir` would call malloc. */
void folder_visit(const char *path, void (*visit)(const char *name, void *), void *context)
{
    _Alignas(FolderEntry) char buffer[4096];
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    for (long size; (size = syscall(SYS_getdents64, folder, buffer, sizeof buffer)) > 0;) {
        for (long at = 0; at < size; at += ((FolderEntry *)(buffer + at))->size)
            visit(((FolderEntry *)(buffer + at))->name, context);
    }
    close(folder);
}
