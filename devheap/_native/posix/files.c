#include "posix/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system/files.h"

/* A recording has the program's labels and paths, so it is private. Being read-only tells it from
 * a finished profile. */
#define FILE_MODE 0400

const bool MAPPING_HOLDS_NAME = false;

const char *file_name_in(const char *path)
{
    const char *separator = strrchr(path, '/');
    return separator ? separator + 1 : path;
}

/* Past its limit on size the kernel would send SIGXFSZ, which kills. */
static int open_new(const char *path, size_t size)
{
    struct rlimit limit;
    errno = EFBIG;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return -1;
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
}

static int close_new(const char *path, int file, int error)
{
    if (close(file) != 0 && error == 0)
        error = errno;
    if (error != 0)
        unlink(path);
    return error;
}

int file_create(const char *path, const void *bytes, size_t size)
{
    int file = open_new(path, size);
    return file < 0 ? errno : close_new(path, file, posix_write_all(file, bytes, size) ? 0 : errno);
}

int file_replace(const char *from, const char *to)
{
    return rename(from, to) == 0 ? 0 : errno;
}

int file_remove(const char *path)
{
    return unlink(path) == 0 ? 0 : errno;
}

int file_create_mapped(const char *path, size_t size, size_t offset, const void *bytes,
                       size_t count, char **mapping)
{
    int file = open_new(path, size);
    if (file < 0)
        return errno;
    posix_lock_file(file, true);
    int error = posix_size_for_scatter(file, size);
    if (error == 0 &&
        (lseek(file, (off_t)offset, SEEK_SET) < 0 || !posix_write_all(file, bytes, count)))
        error = errno;
    void *start = error ? NULL : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    *mapping = start == MAP_FAILED ? NULL : start;
    return close_new(path, file, start == MAP_FAILED ? errno : error);
}

void file_unmap(char *mapping, size_t size)
{
    munmap(mapping, size);
}

int file_read_unused(const char *path, size_t offset, void *bytes, size_t size)
{
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno;
    int error = !posix_lock_file(file, false)                              ? EWOULDBLOCK
                : pread(file, bytes, size, (off_t)offset) == (ssize_t)size ? 0
                                                                           : EIO;
    close(file);
    return error;
}

bool file_status(const char *path, FileStatus *status)
{
    struct stat found;
    if (stat(path, &found) != 0)
        return false;
#ifdef __APPLE__
    struct timespec changed = found.st_mtimespec;
#else
    struct timespec changed = found.st_mtim;
#endif
    *status = (FileStatus){(uint64_t)found.st_size,
                           (uint64_t)changed.tv_sec * 1000000000 + (uint64_t)changed.tv_nsec,
                           !(found.st_mode & S_IWUSR)};
    return true;
}

uint64_t folder_size(const char *path)
{
    enum { BYTES_PER_NAME = 32 };
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size / BYTES_PER_NAME : 0;
}

bool folder_make_private(const char *path)
{
    struct stat folder;
    return (mkdir(path, 0700) == 0 || errno == EEXIST) && lstat(path, &folder) == 0 &&
           S_ISDIR(folder.st_mode) && folder.st_uid == geteuid();
}

int files_begin(void)
{
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    return before;
}

void files_end(int before)
{
    pthread_setcancelstate(before, NULL);
}

FILE *system_open_buffer(char *buffer, size_t size)
{
    return fmemopen(buffer, size, "w");
}
