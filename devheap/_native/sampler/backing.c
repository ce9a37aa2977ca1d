#include "sampler/backing.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "platform/disk_use.h"
#include "platform/launch.h"
#include "platform/pages.h"
#include "platform/system.h"

/* Read-only, because cutting a mapped file short would kill the program with SIGBUS. */
#define FILE_MODE 0444

/* Used under the lock; the stack of the thread that allocates may be small. */
static char scratch[PATH_MAX + 256];

int backing_attach(Backing *backing, Store *store)
{
    int folder_size = (int)(strrchr(backing->path, '/') - backing->path), cancelling;
    snprintf(scratch, sizeof scratch, "%.*s/.devheap-%d.tmp", folder_size, backing->path, getpid());
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    unlink(scratch);
    void *mapping = MAP_FAILED;
    /* Writing every byte reserves the space: in a sparse file, a full disk is a SIGBUS too. */
    int file = open(scratch, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (file >= 0 && system_write_all(file, store->header, store->size))
        mapping = mmap(NULL, store->size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    backing->mapped = mapping != MAP_FAILED && rename(scratch, backing->path) == 0;
    int error = backing->mapped ? 0 : errno;
    if (backing->mapped) {
        pages_free(store->header, store->size);
        store_move(store, mapping);
    } else {
        if (mapping != MAP_FAILED)
            munmap(mapping, store->size);
        unlink(scratch);
    }
    if (file >= 0)
        close(file);
    pthread_setcancelstate(cancelling, NULL);
    return error;
}

static bool reserve_child_name(Backing *backing)
{
    for (int attempt = 1;; attempt++) {
        char again[16] = "";
        if (attempt > 1)
            snprintf(again, sizeof again, "-%d", attempt);
        int size = snprintf(backing->path, sizeof backing->path, "%s.%d%s.heapprofile",
                            backing->stem, getpid(), again);
        if (size >= PATH_MAX)
            return false;
        int file = open(backing->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
        if (file >= 0)
            close(file);
        if (file >= 0 || errno != EEXIST)
            return file >= 0;
    }
}

void backing_claim(Backing *backing, Store *store, bool within_limit)
{
    int cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    backing->awaits_floor = false;
    bool fits = !within_limit || disk_use(backing->stem, backing->run_start) + store->size <= backing->disk_limit;
    if (fits && reserve_child_name(backing) && backing_attach(backing, store) != 0)
        unlink(backing->path);
    if (!backing->mapped)
        backing->path[0] = '\0';
    pthread_setcancelstate(cancelling, NULL);
}

/* strerror may allocate and take a lock. */
static const char *cause_of(int error)
{
    return error == ENOSPC || error == EDQUOT ? "the disk is full"
           : error == ENOENT                  ? "its folder is gone"
           : error == EFBIG                   ? "it would pass the limit on file size"
                                              : "the system refused";
}

void backing_follow(Backing *backing, Store *old, Store *new)
{
    int error = backing->mapped ? backing_attach(backing, new) : 0;
    if (error == 0)
        return;
    old->header->flags |= RECORDING_ABANDONED;
    if (backing->is_child || new->header->flags & RECORDING_COMPLAINED)
        return;
    new->header->flags |= RECORDING_COMPLAINED;
    snprintf(scratch, sizeof scratch,
             "devheap: cannot write %s: %s; sampling goes on in memory, but will not outlive a kill\n",
             backing->path, cause_of(error));
    launch_say(scratch);
}

void backing_become_child(Backing *backing)
{
    backing->path[0] = '\0';
    backing->mapped = false;
    backing->is_child = true;
    backing->awaits_floor = backing->stem[0] != '\0';
}
