#include "sampler/backing.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/launch.h"
#include "process/disk_limit.h"
#include "sampler/countdown.h"

/* A recording has the program's labels and paths, so it is private. */
#define FILE_MODE 0400
#define LONGEST_SAVE UINT64_C(2000000)

/* Opens a new file beside the backing's. The time tells apart processes that have one pid in
 * different containers. */
static int open_draft(Backing *backing)
{
    int folder_size = (int)(strrchr(backing->path, '/') - backing->path);
    snprintf(backing->draft_path, sizeof backing->draft_path, "%.*s/.devheap-%d-%x.tmp",
             folder_size, backing->path, getpid(), (unsigned)system_time());
    return open(backing->draft_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
}

static void unmap(Mirror *mirror)
{
    if (mirror->mapping != NULL)
        munmap(mirror->mapping, mirror->layout.size);
    mirror->mapping = NULL;
}

static void discard_draft(Backing *backing)
{
    if (backing->draft.mapping != NULL)
        unlink(backing->draft_path);
    unmap(&backing->draft);
}

/* Past this limit the kernel would send SIGXFSZ, which kills. */
static bool is_allowed_size(size_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

static int map_draft(Backing *backing, const Header *header)
{
    Mirror *draft = &backing->draft;
    if (!is_allowed_size(draft->layout.size))
        return EFBIG;
    int file = open_draft(backing);
    if (file < 0)
        return errno;
    disk_mark_in_use(file);
    /* The facts never change, and the header comes with the first save. */
    bool is_ready = lseek(file, sizeof(Header), SEEK_SET) >= 0 &&
                    system_write_all(file, header + 1, header->sections[SECTION_FACTS].count) &&
                    system_size_for_scatter(file, draft->layout.size);
    void *mapping = is_ready
                        ? mmap(NULL, draft->layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                        : MAP_FAILED;
    int error = errno;
    close(file);
    if (mapping == MAP_FAILED)
        unlink(backing->draft_path);
    draft->mapping = mapping == MAP_FAILED ? NULL : mapping;
    return draft->mapping ? 0 : error;
}

static int reserve_child_name(Backing *backing)
{
    for (int attempt = 1;; attempt++) {
        char again[16] = "";
        if (attempt > 1)
            snprintf(again, sizeof again, "-%d", attempt);
        int size = snprintf(backing->path, sizeof backing->path, "%s.%d%s.heapprofile",
                            backing->stem, getpid(), again);
        errno = ENAMETOOLONG;
        int file = size < PATH_MAX
                       ? open(backing->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE)
                       : -1;
        if (file >= 0)
            return close(file);
        backing->path[0] = '\0';
        if (errno != EEXIST)
            return errno;
    }
}

/* Moves the stem and the path to this user's spare folder, if the cause was a lack of rights. */
static bool move_to_spare_folder(Backing *backing, int error)
{
    struct stat folder;
    char *moved = backing->draft_path;
    int size = snprintf(moved, sizeof backing->draft_path, "%s-%u", backing->spare, geteuid());
    if ((error != EACCES && error != EPERM) || backing->spare[0] == '\0' ||
        (mkdir(moved, 0700) != 0 && errno != EEXIST) || lstat(moved, &folder) != 0 ||
        !S_ISDIR(folder.st_mode) || folder.st_uid != geteuid())
        return false;
    for (char *name = backing->stem; name; name = name == backing->stem ? backing->path : NULL) {
        if (name[0] != '\0' && snprintf(moved + size, 257, "%s", strrchr(name, '/')) > 0)
            strcpy(name, moved);
    }
    return true;
}

static int make_draft(Backing *backing, const Header *header)
{
    discard_draft(backing);
    size_t size = backing->draft.layout.size;
    if (backing->path[0] == '\0')
        disk_make_room(backing->stem, backing->disk_limit > size ? backing->disk_limit - size : 0,
                       DISK_IN_A_HURRY);
    for (bool has_moved = false;; has_moved = true) {
        int error = backing->path[0] == '\0' ? reserve_child_name(backing) : 0;
        error = error ? error : map_draft(backing, header);
        if (error == 0 || has_moved || !move_to_spare_folder(backing, error))
            return error;
    }
}

static int put_draft_in_place(Backing *backing, uint64_t flags)
{
    if (rename(backing->draft_path, backing->path) != 0)
        return errno;
    /* The old file may be in another folder, and still have its name. */
    if (backing->mirror.mapping != NULL) {
        mirror_gather_flags(&backing->mirror, flags | RECORDING_ABANDONED, &backing->batch);
        mirror_write(&backing->batch);
    }
    unmap(&backing->mirror);
    backing->mirror = backing->draft;
    backing->draft.mapping = NULL;
    system_release_pages(backing->mirror.mapping, backing->mirror.layout.size);
    return 0;
}

static void give_up(Backing *backing, uint64_t flags, int error)
{
    discard_draft(backing);
    if (backing->mirror.mapping == NULL) {
        if (backing->is_child && backing->path[0] != '\0')
            unlink(backing->path);
        if (backing->is_child)
            backing->path[0] = '\0';
        return;
    }
    mirror_gather_flags(&backing->mirror, flags | RECORDING_ABANDONED, &backing->batch);
    mirror_write(&backing->batch);
    unmap(&backing->mirror);
    if (backing->is_child || flags & RECORDING_COMPLAINED)
        return;
    snprintf(
        backing->batch.bytes, BATCH_BYTES,
        "devheap: cannot write %s: %s; sampling goes on in memory, but will not outlive a kill\n",
        backing->path, launch_cause_of(error));
    launch_say(backing->batch.bytes);
}

/* One batch. Gives 0 once the file is up to date, EAGAIN before that, or else the error. */
static int save_some(Backing *backing, Store *store)
{
    int error = 0;
    Mirror *mirror = backing->draft.mapping ? &backing->draft : &backing->mirror;
    if (store->needs_new_file || !mirror_has_room(mirror, store)) {
        StoreLayout layout = store_layout(store, store->capacity);
        const Header *header = store->header;
        store_forget_saving(store);
        countdown_let_go();
        discard_draft(backing);
        backing->draft.layout = layout;
        error = make_draft(backing, header);
        countdown_take_back();
        return error ? error : EAGAIN;
    }
    bool is_last = mirror_gather(mirror, store, &backing->batch);
    uint64_t flags = store->header->flags;
    backing->saved_live = store->header->live;
    countdown_let_go();
    bool is_written = mirror_write(&backing->batch);
    if (is_written && is_last && mirror == &backing->draft)
        error = put_draft_in_place(backing, flags);
    countdown_take_back();
    if (!is_written && mirror == &backing->draft)
        return ENOSPC;
    store->needs_new_file |= !is_written; /* Someone may have cut it short. */
    return error ? error : is_written && is_last ? 0 : EAGAIN;
}

int backing_save(Backing *backing, Store *store, Saving saving)
{
    if (saving == SAVE_ALL)
        backing_wait(backing);
    if (!backing->wants_file || backing->is_saving)
        return backing->wants_file ? EAGAIN : 0;
    /* A child of a bare `clone` has the mapping, but the file is its parent's. */
    if (backing->pid != getpid())
        return 0;
    int saved_errno = errno, cancelling, error;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    backing->is_saving = true;
    uint64_t began = system_time();
    /* With no file at all, a kill would lose everything. */
    while ((error = save_some(backing, store)) == EAGAIN &&
           (saving == SAVE_ALL || backing->mirror.mapping == NULL ||
            system_time() - began < LONGEST_SAVE))
        continue;
    backing->saved_at = error == 0 ? began : 0;
    if (error != 0 && error != EAGAIN) {
        uint64_t flags = store->header->flags;
        store->header->flags |= backing->mirror.mapping ? RECORDING_COMPLAINED : 0;
        backing->wants_file = false;
        countdown_let_go();
        give_up(backing, flags, error);
        countdown_take_back();
    }
    backing->is_saving = false;
    pthread_setcancelstate(cancelling, NULL);
    errno = saved_errno;
    return error;
}

void backing_wait(Backing *backing)
{
    while (backing->is_saving) {
        countdown_let_go();
        system_nap(100);
        countdown_take_back();
    }
}

bool backing_leave_image(Backing *backing, const Header *image, size_t size)
{
    int file = is_allowed_size(size) ? open_draft(backing) : -1;
    if (file < 0)
        return false;
    bool is_written = system_write_all(file, image, size);
    is_written = close(file) == 0 && is_written && rename(backing->draft_path, backing->path) == 0;
    if (!is_written)
        unlink(backing->draft_path);
    return is_written && disk_has_room(backing->stem, backing->disk_limit);
}

void backing_close(Backing *backing)
{
    if (backing->pid == getpid())
        discard_draft(backing);
    unmap(&backing->draft);
    unmap(&backing->mirror);
}

void backing_become_child(Backing *backing)
{
    backing->path[0] = '\0';
    backing->mirror.mapping = backing->draft.mapping = NULL;
    backing->wants_file = backing->is_saving = false;
    backing->saved_at = 0;
    backing->is_child = true;
    backing->awaits_floor = backing->stem[0] != '\0';
    backing->pid = getpid();
}
