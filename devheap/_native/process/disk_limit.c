#include "process/disk_limit.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/pages.h"
#include "platform/system.h"
#include "sampler/layout.h"

enum { FILES_WORTH_COUNTING = 128, BYTES_PER_NAME = 32, MOST_FILES = 1 << 15 };

typedef struct {
    uint64_t inode, offset;
    unsigned short size;
    unsigned char type;
    char name[];
} FolderEntry;

/* In the order of removal. */
typedef enum { SNAPSHOT, FINISHED, FIRST_DUMP, KILLED, KEPT } Worth;

typedef struct {
    uint64_t size, changed;
    Worth worth;
    bool may_be_unfinished;
    char ending[64];
} SideFile;

typedef struct {
    int folder;
    const char *prefix;
    SideFile *files;
    size_t count, capacity;
    uint64_t total;
} Listing;

/* Moves past `mark` and the number after it, if they come next. */
static bool skip_numbered(const char **text, const char *mark)
{
    size_t size = strlen(mark);
    size_t digits = strncmp(*text, mark, size) == 0 ? strspn(*text + size, "0123456789") : 0;
    *text += digits ? size + digits : 0;
    return digits > 0;
}

/* As the pattern in run/finisher/side_files.py. */
static bool is_side_file(const char *ending, unsigned options)
{
    bool is_other_run = options & DISK_OTHER_RUNS && skip_numbered(&ending, "-");
    if (is_other_run)
        skip_numbered(&ending, "-");
    bool has_pid = skip_numbered(&ending, ".");
    if (has_pid)
        skip_numbered(&ending, "-");
    bool is_dump = skip_numbered(&ending, ".dump-");
    return ((is_other_run || has_pid || is_dump) && strcmp(ending, ".heapprofile") == 0) ||
           (is_dump && strcmp(ending, ".heapsnapshot") == 0);
}

/* If every child counted a large folder, each would slow the next. So there only a few do, chosen
 * at random: on average, a child then looks at a quarter of FILES_WORTH_COUNTING names. */
static bool is_our_turn_to_count(int folder)
{
    struct stat status;
    uint64_t turns = fstat(folder, &status) == 0
                         ? (uint64_t)status.st_size / BYTES_PER_NAME / FILES_WORTH_COUNTING
                         : 0;
    return turns <= 1 || (system_time() * UINT64_C(0x9E3779B97F4A7C15) >> 32) % (turns * 4) == 0;
}

static void add_file(Listing *listing, const char *name)
{
    struct stat status;
    const char *ending = name + strlen(listing->prefix);
    if (strlen(ending) >= sizeof listing->files->ending ||
        fstatat(listing->folder, name, &status, 0) != 0 || status.st_size == 0)
        return;
    listing->total += (uint64_t)status.st_size;
    if (listing->count == listing->capacity)
        return;
    SideFile *file = &listing->files[listing->count++];
    *file = (SideFile){
        .size = (uint64_t)status.st_size,
        .changed = (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec,
        .worth = strstr(ending, "snapshot") ? SNAPSHOT
                 : strstr(ending, "dump-1.") ? FIRST_DUMP
                                             : FINISHED,
        .may_be_unfinished = !(status.st_mode & S_IWUSR), /* Recordings are read-only. */
    };
    strcpy(file->ending, ending);
}

/* The caller closes `folder`. */
static void list_files(Listing *listing, const char *stem, unsigned options)
{
    _Alignas(FolderEntry) char buffer[PATH_MAX];
    listing->prefix = strrchr(stem, '/') + 1;
    size_t prefix_size = strlen(listing->prefix);
    memcpy(buffer, stem, (size_t)(listing->prefix - stem));
    buffer[listing->prefix - stem] = '\0';
    listing->folder = open(buffer, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (options & DISK_IN_A_HURRY && !is_our_turn_to_count(listing->folder))
        return;
    for (long size; (size = syscall(SYS_getdents64, listing->folder, buffer, sizeof buffer)) > 0;) {
        for (long at = 0; at < size; at += ((FolderEntry *)(buffer + at))->size) {
            const char *name = ((FolderEntry *)(buffer + at))->name;
            if (strncmp(name, listing->prefix, prefix_size) == 0 &&
                is_side_file(name + prefix_size, options))
                add_file(listing, name);
        }
    }
}

void disk_mark_in_use(int file)
{
    flock(file, LOCK_EX | LOCK_NB);
}

static Worth worth_of_recording(int folder, const char *name)
{
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return KEPT;
    uint64_t flags;
    bool is_free = flock(file, LOCK_SH | LOCK_NB) == 0 &&
                   pread(file, &flags, sizeof flags, offsetof(Header, flags)) == sizeof flags;
    close(file);
    return !is_free ? KEPT : flags & RECORDING_ENDED ? FINISHED : KILLED;
}

static bool goes_before(const SideFile *one, const SideFile *other)
{
    return one->worth != other->worth ? one->worth < other->worth : one->changed < other->changed;
}

/* NULL if none may go. */
static SideFile *next_to_remove(const Listing *listing)
{
    SideFile *next = listing->files;
    size_t killed = 0;
    for (SideFile *file = next; file < listing->files + listing->count; file++) {
        killed += file->worth == KILLED;
        next = goes_before(file, next) ? file : next;
    }
    return next->worth == KEPT || (next->worth == KILLED && killed == 1) ? NULL : next;
}

void disk_make_room(const char *stem, uint64_t limit, unsigned options)
{
    Listing listing = {.files = pages_new(MOST_FILES * sizeof(SideFile))};
    listing.capacity = listing.files ? MOST_FILES : 0;
    list_files(&listing, stem, options);
    for (SideFile *file;
         listing.count > 0 && listing.total > limit && (file = next_to_remove(&listing));) {
        char name[NAME_MAX + 1];
        strcpy(stpcpy(name, listing.prefix), file->ending);
        if (file->may_be_unfinished) {
            file->may_be_unfinished = false;
            file->worth = worth_of_recording(listing.folder, name);
            continue;
        }
        if (unlinkat(listing.folder, name, 0) == 0 || errno == ENOENT)
            listing.total -= file->size;
        file->worth = KEPT;
    }
    pages_free(listing.files, MOST_FILES * sizeof(SideFile));
    close(listing.folder);
}

bool disk_has_room(const char *stem, uint64_t limit)
{
    Listing listing = {0};
    list_files(&listing, stem, DISK_IN_A_HURRY);
    close(listing.folder);
    return listing.total <= limit;
}
