#include "posix/posix.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/memory/estimate.h"
#include "linux/memory/page_map.h"
#include "linux/system.h"
#include "sampler/pages.h"
#include "system/memory_map.h"
#include "system/peek.h"

enum { BUFFER_SIZE = 64 * 1024, ARENA_SIZE = 64 << 20, LARGEST_GUARD = 64 * 1024 };
/* The kernel walks the pages of this much RSS in about 3 ms. */
enum { QUICKLY_WALKED = 384 << 20 };

typedef struct {
    Area area;
    bool is_inaccessible, is_writable, has_area, is_late;
    PageMap *pages;    /* Only for an estimate. */
    uint64_t deadline; /* By this thread's CPU time, or 0. */
    unsigned area_count;
    uintptr_t guard_end; /* Of the last area that could be a stack's guard. */
    uintptr_t heap_end, own_file;
    void (*visit)(const Area *, void *);
    void *context;
} Reader;

static bool begins_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* "START-END PERMISSIONS OFFSET DEVICE INODE NAME" */
static void begin_area(Reader *reader, char *line)
{
    Area *area = &reader->area;
    *area = (Area){.start = strtoull(line, &line, 16)};
    area->end = strtoull(line + 1, &line, 16);
    reader->is_inaccessible = begins_with(line, " ---");
    reader->is_writable = begins_with(line, " rw");
    reader->has_area = true;
    const char *name = line + strcspn(line, "/[");
    if (reader->own_file - area->start < area->end - area->start && *name == '/')
        area->kind = AREA_OWN_FILE;
    else if (begins_with(name, "/dev/zero") || begins_with(name, "[anon_shmem"))
        area->kind = AREA_SHARED;
    else if (begins_with(name, "[heap]"))
        area->kind = AREA_MALLOC_HEAP;
    else if (begins_with(name, "[stack]"))
        area->kind = AREA_STACK;
    else
        area->kind = *name == '\0' || begins_with(name, "[anon:") ? AREA_ANONYMOUS : AREA_FILE;
}

/* glibc aligns such a heap to its largest size, and begins it with its arena, the heap before, its
 * size, and how much of it is writable. Another thread may unmap it, so the kernel reads for us. */
static bool is_heap_of_arena(const Area *area)
{
    uintptr_t header[4], size = area->end - area->start;
    if (area->start % ARENA_SIZE != 0 || area->resident == 0)
        return false;
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC);
    long read = syscall(SYS_pread64, file, header, sizeof header, area->start);
    syscall(SYS_close, file);
    /* A process that has changed its user may not open that file. */
    return file < 0 || (read == sizeof header && header[2] <= header[3] &&
                        header[3] == (size < ARENA_SIZE ? size : ARENA_SIZE));
}

/* The flags are an area's last line: `nr` is MAP_NORESERVE, and `gu` a guard inside the area. */
static void end_area(Reader *reader, const char *flags)
{
    Area *area = &reader->area;
    uintptr_t size = area->end - area->start;
    reader->has_area = false;
    if (reader->pages && area->kind == AREA_ANONYMOUS && is_heap_of_arena(area)) {
        area->kind = AREA_MALLOC_HEAP;
    } else if (area->kind == AREA_ANONYMOUS && strstr(flags, " nr")) {
        /* What a heap has not grown into yet follows it as an area of its own. */
        bool is_heap = reader->is_inaccessible
                           ? area->start == reader->heap_end && area->start % ARENA_SIZE != 0
                           : is_heap_of_arena(area);
        reader->heap_end = is_heap ? area->end : 0;
        area->kind = is_heap ? AREA_MALLOC_HEAP : AREA_RESERVED;
    } else if (area->kind == AREA_ANONYMOUS &&
               (area->start == reader->guard_end || strstr(flags, " gu"))) {
        area->kind = AREA_STACK;
    }
    if (reader->is_inaccessible && size <= LARGEST_GUARD && area->kind == AREA_ANONYMOUS)
        reader->guard_end = area->end;
    reader->visit(area, reader->context);
}

static uint64_t bytes_after(const char *line, const char *name)
{
    return begins_with(line, name) ? strtoull(line + strlen(name), NULL, 10) * 1024 : 0;
}

static void estimate_area(Reader *reader)
{
    Area *area = &reader->area;
    if (reader->is_writable) {
        uint64_t size = area->end - area->start;
        page_map_ration(reader->pages, size, size <= 2 * ARENA_SIZE ? 32 : 256);
        PageUse use = page_map_measure(reader->pages, area->start, size);
        area->resident = use.resident < size ? use.resident : size;
        area->anonymous = use.anonymous < size ? use.anonymous : size;
        area->unshared = use.unshared;
    }
    end_area(reader, "");
}

static void read_line(Reader *reader, char *line)
{
    if (*line < 'A' || *line > 'Z') {
        if (reader->has_area) /* Under gVisor it may have had no flags. */
            end_area(reader, "");
        begin_area(reader, line);
        if (reader->deadline != 0 && ++reader->area_count % 32 == 0)
            reader->is_late = system_thread_time() > reader->deadline;
        if (reader->pages != NULL)
            estimate_area(reader);
    } else if (*line == 'V') {
        end_area(reader, line);
    } else {
        reader->area.resident += bytes_after(line, "Rss:");
        reader->area.anonymous += bytes_after(line, "Anonymous:");
        reader->area.unshared += bytes_after(line, "Private_Dirty:");
    }
}

static bool read_map(Reader *reader, const char *path)
{
    char *buffer = pages_new(BUFFER_SIZE);
    long file = buffer ? syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC) : -1;
    long size = -1;
    for (size_t kept = 0;
         file >= 0 && (size = syscall(SYS_read, file, buffer + kept, BUFFER_SIZE - kept)) > 0;) {
        char *line = buffer, *end = buffer + kept + size;
        for (char *next; !reader->is_late && (next = memchr(line, '\n', (size_t)(end - line)));
             line = next + 1) {
            *next = '\0';
            read_line(reader, line);
        }
        kept = (size_t)(end - line);
        memmove(buffer, line, kept);
        if (reader->is_late)
            break;
    }
    if (file >= 0)
        syscall(SYS_close, file);
    pages_free(buffer, BUFFER_SIZE);
    return size == 0;
}

bool memory_map_visit(void (*visit)(const Area *, void *), void *context, uintptr_t own_file)
{
    Reader reader = {.visit = visit, .context = context, .own_file = own_file};
    return read_map(&reader, "/proc/self/smaps");
}

bool memory_map_estimate(void (*visit)(const Area *, void *), void *context, uintptr_t own_file,
                         uint64_t most_time)
{
    Reader reader = {.visit = visit,
                     .context = context,
                     .own_file = own_file,
                     .deadline = system_thread_time() + most_time};
    PageMap pages;
    if (!page_map_open(&pages))
        return system_rss() < QUICKLY_WALKED && read_map(&reader, "/proc/self/smaps");
    reader.pages = &pages;
    bool is_read = read_map(&reader, "/proc/self/maps");
    page_map_close(&pages);
    return is_read;
}

uintptr_t memory_map_end_of_image(const Area *area)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    uintptr_t first = UINTPTR_MAX, last = 0;
    if (area->kind != AREA_FILE || !area->resident ||
        peek_bytes(area->start, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return 0;
    for (size_t index = 0; index < header.e_phnum; index++) {
        if (peek_bytes(area->start + header.e_phoff + index * sizeof segment, &segment,
                       sizeof segment) &&
            segment.p_type == PT_LOAD) {
            first = first < segment.p_vaddr ? first : segment.p_vaddr;
            last = segment.p_vaddr + segment.p_memsz;
        }
    }
    return (area->start + last - first + PEEK_PAGE - 1) / PEEK_PAGE * PEEK_PAGE;
}
