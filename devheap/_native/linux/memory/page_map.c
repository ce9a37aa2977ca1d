#include "linux/memory/page_map.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/system.h"
#include "system/memory_map.h"

/* See Documentation/admin-guide/mm/pagemap.rst in Linux. */
#define PRESENT (UINT64_C(1) << 63)
#define OF_FILE (UINT64_C(1) << 61)
#define MAPPED_ONCE (UINT64_C(1) << 56)

enum { ENTRIES_AT_ONCE = 512, PAGES_IN_A_LOOK = 8, LEAST_SPACING = 128 * 1024 };

static int pid_that_forked;

void system_note_fork(void)
{
    pid_that_forked = getpid();
}

/* By system calls, since libc's wrappers would let a thread be cancelled under our lock. */
bool page_map_open(PageMap *map)
{
    *map = (PageMap){.file =
                         syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC)};
    return map->file >= 0;
}

void page_map_close(PageMap *map)
{
    if (map->file >= 0)
        syscall(SYS_close, map->file);
}

void page_map_ration(PageMap *map, uint64_t size, unsigned looks)
{
    uint64_t spacing = size / looks & ~(uint64_t)(getpagesize() - 1);
    map->spacing = spacing < LEAST_SPACING ? 0 : spacing;
    map->skipped = map->spacing / 2 & ~(uint64_t)(getpagesize() - 1);
}

static bool read_entries(const PageMap *map, uintptr_t address, size_t count, uint64_t *entries)
{
    size_t size = count * sizeof *entries, page = address / (size_t)getpagesize();
    return syscall(SYS_pread64, map->file, entries, size, page * sizeof *entries) == (long)size;
}

/* Memory that has only been read is the kernel's one page of zeros, which RSS does not count. It
 * looks just like a page that a fork has shared. */
static bool is_own(uint64_t entry, bool has_children)
{
    return entry & PRESENT && (has_children || entry & (MAPPED_ONCE | OF_FILE));
}

static bool count_pages(const PageMap *map, uintptr_t address, size_t count, PageUse *pages)
{
    uint64_t entries[ENTRIES_AT_ONCE];
    bool has_children = pid_that_forked != 0 && pid_that_forked == getpid();
    for (size_t some; count > 0; count -= some, address += some * (size_t)getpagesize()) {
        some = count < ENTRIES_AT_ONCE ? count : ENTRIES_AT_ONCE;
        if (!read_entries(map, address, some, entries))
            return false;
        for (size_t i = 0; i < some; i++) {
            pages->resident += entries[i] >> 63;
            pages->absent += !is_own(entries[i], has_children);
            pages->anonymous += (entries[i] & (PRESENT | OF_FILE)) == PRESENT;
            pages->unshared += (entries[i] & (MAPPED_ONCE | OF_FILE)) == MAPPED_ONCE;
        }
    }
    return true;
}

PageUse page_map_measure(PageMap *map, uintptr_t address, size_t size)
{
    size_t page = (size_t)getpagesize();
    uintptr_t start = (address + page - 1) & ~(page - 1), end = (address + size) & ~(page - 1);
    PageUse use = {0};
    size_t step = map->spacing ? map->spacing : end - start;
    uintptr_t at = start + map->skipped;
    for (; map->file >= 0 && at < end; at += step) {
        size_t count = (end - at) / page;
        count = map->spacing && count > PAGES_IN_A_LOOK ? PAGES_IN_A_LOOK : count;
        PageUse pages = {0};
        if (!count_pages(map, at, count, &pages))
            return (PageUse){0};
        uint64_t each = step / count;
        use.resident += pages.resident * each;
        use.absent += pages.absent * each;
        use.own += (count - pages.absent) * each;
        use.anonymous += pages.anonymous * each;
        use.unshared += pages.unshared * each;
    }
    /* A range that is shorter than the spacing gets its look by turns with the next ones. */
    if (map->spacing && start < end && at >= end)
        map->skipped = at - end;
    return use;
}

bool page_map_list(PageMap *map, uintptr_t address, size_t count, unsigned char *is_resident)
{
    static uint64_t entries[16 * ENTRIES_AT_ONCE]; /* Only the ledger calls, under the lock. */
    bool has_children = pid_that_forked != 0 && pid_that_forked == getpid();
    for (size_t some; count > 0; count -= some, address += some * (size_t)getpagesize()) {
        some = count < sizeof entries / sizeof *entries ? count : sizeof entries / sizeof *entries;
        if (!read_entries(map, address, some, entries))
            return false;
        for (size_t i = 0; i < some; i++)
            *is_resident++ = is_own(entries[i], has_children);
    }
    return true;
}

uint64_t system_untouched_bytes(uintptr_t address, size_t size)
{
    int saved_errno = errno;
    PageMap map;
    page_map_open(&map);
    /* Up to this size, reading every entry is the quicker way. */
    if (size > 16 << 20)
        page_map_ration(&map, size, 64);
    uint64_t bytes = page_map_measure(&map, address, size).absent;
    page_map_close(&map);
    errno = saved_errno;
    return bytes < size ? bytes : size;
}

bool memory_map_visit_resident(uintptr_t start, uintptr_t end,
                               void (*visit)(uintptr_t, uintptr_t, void *), void *context)
{
    PageMap map;
    uint64_t entries[ENTRIES_AT_ONCE];
    size_t page = (size_t)getpagesize(), count;
    bool is_known = page_map_open(&map);
    for (; is_known && start < end; start += count * page) {
        count = (end - start) / page < ENTRIES_AT_ONCE ? (end - start) / page : ENTRIES_AT_ONCE;
        is_known = read_entries(&map, start, count, entries);
        for (size_t first = 0, last; is_known && first < count; first = last + 1) {
            for (last = first; last < count && entries[last] & PRESENT;)
                last++;
            if (last > first)
                visit(start + first * page, start + last * page, context);
        }
    }
    page_map_close(&map);
    return is_known;
}
