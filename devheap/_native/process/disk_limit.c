#include "process/disk_limit.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "sampler/layout.h"
#include "sampler/pages.h"
#include "system/files.h"
#include "system/system.h"

enum { FILES_WORTH_COUNTING = 128, MOST_FILES = 1 << 15 };

/* In the order of removal. */
typedef enum { SNAPSHOT, FINISHED, FIRST_DUMP, KILLED, KEPT } Worth;

typedef struct {
    uint64_t size, changed;
    Worth worth;
    bool may_be_unfinished;
    char ending[64];
} SideFile;

typedef struct {
    const char *prefix;
    unsigned options;
    char path[LONGEST_PATH + sizeof((SideFile *)0)->ending]; /* The stem, and then an ending. */
    size_t stem_size;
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
static bool is_our_turn_to_count(const char *folder)
{
    uint64_t turns = folder_size(folder) / FILES_WORTH_COUNTING;
    return turns <= 1 || (system_time() * UINT64_C(0x9E3779B97F4A7C15) >> 32) % (turns * 4) == 0;
}

static const char *path_with(Listing *listing, const char *ending)
{
    strcpy(listing->path + listing->stem_size, ending);
    return listing->path;
}

static void add_file(const char *name, void *context)
{
    Listing *listing = context;
    FileStatus status;
    if (strncmp(name, listing->prefix, strlen(listing->prefix)) != 0)
        return;
    const char *ending = name + strlen(listing->prefix);
    if (!is_side_file(ending, listing->options) ||
        strlen(ending) >= sizeof listing->files->ending ||
        !file_status(path_with(listing, ending), &status) || status.size == 0)
        return;
    listing->total += status.size;
    if (listing->count == listing->capacity)
        return;
    SideFile *file = &listing->files[listing->count++];
    *file = (SideFile){
        .size = status.size,
        .changed = status.changed,
        .worth = strstr(ending, "snapshot")  ? SNAPSHOT
                 : strstr(ending, "dump-1.") ? FIRST_DUMP
                                             : FINISHED,
        .may_be_unfinished = status.may_be_recording,
    };
    strcpy(file->ending, ending);
}

static void list_files(Listing *listing, const char *stem)
{
    listing->prefix = file_name_in(stem);
    if ((listing->stem_size = strlen(stem)) >= LONGEST_PATH)
        return;
    char folder[LONGEST_PATH] = "";
    memcpy(folder, stem, (size_t)(listing->prefix - stem));
    strcpy(listing->path, stem);
    if (!(listing->options & DISK_IN_A_HURRY) || is_our_turn_to_count(folder))
        folder_visit(folder, add_file, listing);
}

static Worth worth_of(const char *path, Worth if_finished)
{
    Header header;
    if (file_read_unused(path, 0, &header, offsetof(Header, pid)) != 0)
        return KEPT;
    bool is_recording = strncmp(header.notice, "devheap recording", 17) == 0;
    return is_recording && !(header.flags & RECORDING_ENDED) ? KILLED : if_finished;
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
    Listing listing = {.options = options, .files = pages_new(MOST_FILES * sizeof(SideFile))};
    listing.capacity = listing.files ? MOST_FILES : 0;
    list_files(&listing, stem);
    for (SideFile *file;
         listing.count > 0 && listing.total > limit && (file = next_to_remove(&listing));) {
        const char *path = path_with(&listing, file->ending);
        if (file->may_be_unfinished) {
            file->may_be_unfinished = false;
            file->worth = worth_of(path, file->worth);
            continue;
        }
        int error = file_remove(path);
        if (error == 0 || error == ENOENT)
            listing.total -= file->size;
        file->worth = KEPT;
    }
    pages_free(listing.files, MOST_FILES * sizeof(SideFile));
}

bool disk_has_room(const char *stem, uint64_t limit)
{
    Listing listing = {.options = DISK_IN_A_HURRY};
    list_files(&listing, stem);
    return listing.total <= limit;
}
