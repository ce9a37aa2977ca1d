#include "platform/disk_use.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/system.h"

enum { FILES_WORTH_COUNTING = 128, BYTES_PER_NAME = 32 };

typedef struct {
    uint64_t inode, offset;
    unsigned short size;
    unsigned char type;
    char name[];
} FolderEntry;

/* Moves past `mark` and the number after it, if they come next. */
static bool skip_numbered(const char **text, const char *mark)
{
    size_t size = strlen(mark);
    size_t digits = strncmp(*text, mark, size) == 0 ? strspn(*text + size, "0123456789") : 0;
    *text += digits ? size + digits : 0;
    return digits > 0;
}

/* As the pattern in run/finisher/side_files.py. */
static bool is_side_file(const char *ending)
{
    bool has_pid = skip_numbered(&ending, ".");
    if (has_pid)
        skip_numbered(&ending, "-");
    bool is_dump = skip_numbered(&ending, ".dump-");
    return ((has_pid || is_dump) && strcmp(ending, ".heapprofile") == 0) ||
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

uint64_t disk_use(const char *stem, int64_t since)
{
    _Alignas(FolderEntry) char buffer[PATH_MAX];
    const char *prefix = strrchr(stem, '/') + 1;
    size_t prefix_size = strlen(prefix);
    memcpy(buffer, stem, (size_t)(prefix - stem));
    buffer[prefix - stem] = '\0';
    int folder = open(buffer, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return 0;
    uint64_t total = 0;
    bool counts = is_our_turn_to_count(folder);
    for (long size;
         counts && (size = syscall(SYS_getdents64, folder, buffer, sizeof buffer)) > 0;) {
        for (long at = 0; at < size; at += ((FolderEntry *)(buffer + at))->size) {
            const char *name = ((FolderEntry *)(buffer + at))->name;
            struct stat file;
            if (strncmp(name, prefix, prefix_size) == 0 && is_side_file(name + prefix_size) &&
                fstatat(folder, name, &file, 0) == 0 && file.st_mtime >= since)
                total += (uint64_t)file.st_size;
        }
    }
    close(folder);
    return total;
}
