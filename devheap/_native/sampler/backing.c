#include "sampler/backing.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "process/causes.h"
#include "process/disk_limit.h"
#include "sampler/countdown.h"
#include "system/launch.h"
#include "system/system.h"

#define LONGEST_SAVE UINT64_C(2000000)
#define LONGEST_FULL_SAVE UINT64_C(10000000000)

/* A new name beside the backing's file. The time tells apart processes that have one pid in
 * different containers. */
static const char *name_draft(Backing *backing)
{
    int folder_size = (int)(file_name_in(backing->path) - backing->path);
    snprintf(backing->draft_path, sizeof backing->draft_path, "%.*s.devheap-%d-%x.tmp", folder_size,
             backing->path, system_pid(), (unsigned)system_time());
    return backing->draft_path;
}

static void unmap(Mirror *mirror)
{
    if (mirror->mapping != NULL)
        file_unmap(mirror->mapping, mirror->layout.size);
    mirror->mapping = NULL;
}

static void discard_draft(Backing *backing)
{
    bool has_draft = backing->draft.mapping != NULL;
    unmap(&backing->draft);
    if (has_draft)
        file_remove(backing->draft_path);
}

/* The facts never change, and the header comes with the first save. */
static int map_draft(Backing *backing, const Header *header)
{
    return file_create_mapped(name_draft(backing), backing->draft.layout.size, sizeof(Header),
                              header + 1, header->sections[SECTION_FACTS].count,
                              &backing->draft.mapping);
}

static int reserve_child_name(Backing *backing)
{
    for (int attempt = 1;; attempt++) {
        char again[16] = "";
        if (attempt > 1)
            snprintf(again, sizeof again, "-%d", attempt);
        int size = snprintf(backing->path, sizeof backing->path, "%s.%d%s.heapprofile",
                            backing->stem, system_pid(), again);
        int error = size < LONGEST_PATH ? file_create(backing->path, "", 0) : ENAMETOOLONG;
        if (error != 0)
            backing->path[0] = '\0';
        if (error != EEXIST)
            return error;
    }
}

/* Moves the stem and the path to this user's spare folder, if the cause was a lack of rights. */
static bool move_to_spare_folder(Backing *backing, int error)
{
    char *moved = backing->draft_path;
    int size = snprintf(moved, sizeof backing->draft_path, "%s-%u", backing->spare, system_user());
    if ((error != EACCES && error != EPERM) || backing->spare[0] == '\0' ||
        !folder_make_private(moved))
        return false;
    for (char *name = backing->stem; name; name = name == backing->stem ? backing->path : NULL) {
        if (name[0] != '\0' && snprintf(moved + size, 257, "/%s", file_name_in(name)) > 0)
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
    if (MAPPING_HOLDS_NAME)
        unmap(&backing->mirror);
    int error = file_replace(backing->draft_path, backing->path);
    if (error != 0) /* EBUSY is a reader that has it open. The draft is whole, and can wait. */
        return error == EBUSY ? EAGAIN : error;
    /* The old file may be in another folder, and still have its name. */
    if (backing->mirror.mapping != NULL) {
        mirror_gather_flags(&backing->mirror, flags | RECORDING_ABANDONED, &backing->batch);
        mirror_write(&backing->batch);
    }
    unmap(&backing->mirror);
    backing->mirror = backing->draft;
    backing->draft.mapping = NULL;
    file_release_pages(backing->mirror.mapping, backing->mirror.layout.size);
    return 0;
}

static void give_up(Backing *backing, uint64_t flags, int error)
{
    discard_draft(backing);
    if (backing->mirror.mapping == NULL) {
        if (backing->is_child && backing->path[0] != '\0')
            file_remove(backing->path);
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
        backing->path, cause_of(error));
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
    if (backing->pid != system_pid())
        return 0;
    Errors errors = system_save_errors();
    int before = files_begin(), error;
    backing->is_saving = true;
    uint64_t began = system_time();
    /* With no file at all, a kill would lose everything. */
    while ((error = save_some(backing, store)) == EAGAIN &&
           system_time() - began <
               (saving == SAVE_ALL || !backing->saved_once ? LONGEST_FULL_SAVE : LONGEST_SAVE))
        continue;
    backing->saved_at = error == 0 ? began : 0;
    backing->saved_once |= error == 0;
    if (error != 0 && error != EAGAIN) {
        uint64_t flags = store->header->flags;
        store->header->flags |= backing->mirror.mapping ? RECORDING_COMPLAINED : 0;
        backing->wants_file = false;
        countdown_let_go();
        give_up(backing, flags, error);
        countdown_take_back();
    }
    backing->is_saving = false;
    files_end(before);
    system_restore_errors(errors);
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
    if (file_create(name_draft(backing), image, size) != 0)
        return false;
    if (file_replace(backing->draft_path, backing->path) != 0) {
        file_remove(backing->draft_path);
        return false;
    }
    return disk_has_room(backing->stem, backing->disk_limit);
}

void backing_close(Backing *backing)
{
    if (backing->pid == system_pid())
        discard_draft(backing);
    unmap(&backing->draft);
    unmap(&backing->mirror);
}

void backing_become_child(Backing *backing)
{
    backing->path[0] = '\0';
    backing->mirror.mapping = backing->draft.mapping = NULL;
    backing->wants_file = backing->is_saving = backing->saved_once = false;
    backing->saved_at = 0;
    backing->is_child = true;
    backing->awaits_floor = backing->stem[0] != '\0';
    backing->pid = system_pid();
}
