#include "sampler/backing.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/launch.h"
#include "platform/pages.h"
#include "platform/system.h"
#include "process/disk_limit.h"

/* Read-only, because cutting a mapped file short would kill the program with SIGBUS. */
#define FILE_MODE 0444

/* The stack of the thread that allocates may be small. Used under the lock, or once the recorder
 * has stopped. */
static char scratch[PATH_MAX + 256];

/* Opens a new file beside the backing's, and leaves its name in `scratch`. The time tells apart
 * processes that have one pid in different containers. */
static int open_draft(const Backing *backing)
{
    int folder_size = (int)(strrchr(backing->path, '/') - backing->path);
    snprintf(scratch, sizeof scratch, "%.*s/.devheap-%d-%x.tmp", folder_size, backing->path,
             getpid(), (unsigned)system_time());
    return open(scratch, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
}

int backing_attach(Backing *backing, Store *store)
{
    int cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    void *mapping = MAP_FAILED;
    /* Writing every byte reserves the space: in a sparse file, a full disk is a SIGBUS too. */
    int file = open_draft(backing);
    disk_mark_in_use(file);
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

/* Moves the stem and the path to this user's spare folder, if the cause was a lack of rights. */
static bool move_to_spare_folder(Backing *backing, int error)
{
    struct stat folder;
    int size = snprintf(scratch, sizeof scratch, "%s-%u", backing->spare, geteuid());
    if ((error != EACCES && error != EPERM) || backing->spare[0] == '\0' ||
        (mkdir(scratch, 0700) != 0 && errno != EEXIST) || lstat(scratch, &folder) != 0 ||
        !S_ISDIR(folder.st_mode) || folder.st_uid != geteuid())
        return false;
    for (char *name = backing->stem; name; name = name == backing->stem ? backing->path : NULL) {
        if (name[0] != '\0' && snprintf(scratch + size, 257, "%s", strrchr(name, '/')) > 0)
            strcpy(name, scratch);
    }
    return true;
}

void backing_claim(Backing *backing, Store *store, bool within_limit)
{
    int cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    backing->awaits_floor = false;
    if (within_limit)
        disk_make_room(backing->stem,
                       backing->disk_limit > store->size ? backing->disk_limit - store->size : 0,
                       DISK_IN_A_HURRY);
    bool has_name = reserve_child_name(backing) ||
                    (move_to_spare_folder(backing, errno) && reserve_child_name(backing));
    if (has_name && backing_attach(backing, store) != 0)
        unlink(backing->path);
    if (!backing->mapped)
        backing->path[0] = '\0';
    pthread_setcancelstate(cancelling, NULL);
}

bool backing_leave_image(Backing *backing, const Header *image, size_t size)
{
    int file = open_draft(backing);
    if (file < 0)
        return false;
    bool is_written = system_write_all(file, image, size);
    is_written = close(file) == 0 && is_written && rename(scratch, backing->path) == 0;
    if (!is_written)
        unlink(scratch);
    return is_written && disk_has_room(backing->stem, backing->disk_limit);
}

void backing_follow(Backing *backing, Store *old, Store *new)
{
    int error = backing->mapped ? backing_attach(backing, new) : 0;
    if (error == 0)
        return;
    old->header->flags |= RECORDING_ABANDONED;
    if (move_to_spare_folder(backing, error) && backing_attach(backing, new) == 0)
        return;
    if (backing->is_child || new->header->flags & RECORDING_COMPLAINED)
        return;
    new->header->flags |= RECORDING_COMPLAINED;
    snprintf(
        scratch, sizeof scratch,
        "devheap: cannot write %s: %s; sampling goes on in memory, but will not outlive a kill\n",
        backing->path, launch_cause_of(error));
    launch_say(scratch);
}

void backing_follow_user(Backing *backing, Store *store)
{
    int file = backing->mapped ? open_draft(backing) : -1;
    if (file >= 0) {
        close(file);
        unlink(scratch);
    } else if (backing->mapped && move_to_spare_folder(backing, errno)) {
        backing_attach(backing, store);
    }
}

void backing_become_child(Backing *backing)
{
    backing->path[0] = '\0';
    backing->mapped = false;
    backing->is_child = true;
    backing->awaits_floor = backing->stem[0] != '\0';
}
