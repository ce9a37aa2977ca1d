#include "system/files.h"

#include "windows/win32.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <wchar.h>

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)
enum { MOST_MAPPED = 16 };

const bool MAPPING_HOLDS_NAME = true;

/* A file stays open while it is mapped, for its lock. */
static struct {
    char *_Atomic mapping;
    HANDLE file;
} mapped[MOST_MAPPED];

typedef struct {
    wchar_t text[LONGEST_PATH];
} WidePath;

static const wchar_t *wide(const char *path, WidePath *room)
{
    return windows_widen(path, room->text, LONGEST_PATH) ? room->text : L"";
}

static HANDLE open_file(const char *path, DWORD access, DWORD creation)
{
    WidePath room;
    return CreateFileW(wide(path, &room), access, SHARE_ALL, NULL, creation, FILE_ATTRIBUTE_NORMAL,
                       NULL);
}

/* Locks block reading, so this one is on a byte far past the end. */
static bool lock(HANDLE file, DWORD how)
{
    return LockFileEx(file, how | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                      &(OVERLAPPED){.OffsetHigh = 1 << 16});
}

static bool seek(HANDLE file, size_t offset)
{
    return SetFilePointerEx(file, (LARGE_INTEGER){.QuadPart = (LONGLONG)offset}, NULL, FILE_BEGIN);
}

static int discard(const char *path, HANDLE file, int error)
{
    CloseHandle(file);
    file_remove(path);
    return error;
}

const char *file_name_in(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path && name[-1] != '\\' && name[-1] != '/')
        name--;
    return name;
}

int file_create(const char *path, const void *bytes, size_t size)
{
    HANDLE file = open_file(path, GENERIC_WRITE, CREATE_NEW);
    if (file == INVALID_HANDLE_VALUE)
        return windows_errno();
    if (!windows_write_all(file, bytes, size))
        return discard(path, file, windows_errno());
    CloseHandle(file);
    return 0;
}

/* Windows denies access while another process, such as a reader, has the old file open. */
int file_replace(const char *from, const char *to)
{
    WidePath rooms[2];
    if (MoveFileExW(wide(from, &rooms[0]), wide(to, &rooms[1]), MOVEFILE_REPLACE_EXISTING))
        return 0;
    return GetLastError() == ERROR_ACCESS_DENIED ? EBUSY : windows_errno();
}

int file_remove(const char *path)
{
    WidePath room;
    return DeleteFileW(wide(path, &room)) ? 0 : windows_errno();
}

/* Windows reserves a file's space as it is mapped, and lets nobody cut it short meanwhile. */
int file_create_mapped(const char *path, size_t size, size_t offset, const void *bytes,
                       size_t count, char **mapping)
{
    HANDLE file = open_file(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW);
    if (file == INVALID_HANDLE_VALUE)
        return windows_errno();
    HANDLE section =
        CreateFileMappingW(file, NULL, PAGE_READWRITE, (DWORD)(size >> 32), (DWORD)size, NULL);
    *mapping = section ? MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, size) : NULL;
    int error = windows_errno();
    if (section != NULL)
        CloseHandle(section);
    if (*mapping == NULL)
        return discard(path, file, error);
    memcpy(*mapping + offset, bytes, count);
    lock(file, LOCKFILE_EXCLUSIVE_LOCK);
    for (int at = 0; at < MOST_MAPPED; at++) {
        if (atomic_compare_exchange_strong(&mapped[at].mapping, &(char *){NULL}, *mapping)) {
            mapped[at].file = file;
            return 0;
        }
    }
    CloseHandle(file);
    return 0;
}

void file_unmap(char *mapping, size_t size)
{
    for (int at = 0; at < MOST_MAPPED; at++) {
        if (mapped[at].mapping == mapping) {
            CloseHandle(mapped[at].file);
            mapped[at].mapping = NULL;
        }
    }
    UnmapViewOfFile(mapping);
}

int file_read_unused(const char *path, size_t offset, void *bytes, size_t size)
{
    HANDLE file = open_file(path, GENERIC_READ, OPEN_EXISTING);
    if (file == INVALID_HANDLE_VALUE)
        return windows_errno();
    DWORD count = 0;
    int error =
        !lock(file, 0) ? EWOULDBLOCK
        : seek(file, offset) && ReadFile(file, bytes, (DWORD)size, &count, NULL) && count == size
            ? 0
            : EIO;
    CloseHandle(file);
    return error;
}

bool file_status(const char *path, FileStatus *status)
{
    WidePath room;
    WIN32_FILE_ATTRIBUTE_DATA found;
    if (!GetFileAttributesExW(wide(path, &room), GetFileExInfoStandard, &found))
        return false;
    FILETIME changed = found.ftLastWriteTime;
    *status = (FileStatus){(uint64_t)found.nFileSizeHigh << 32 | found.nFileSizeLow,
                           (uint64_t)changed.dwHighDateTime << 32 | changed.dwLowDateTime, true};
    return true;
}

uint64_t folder_size(const char *path)
{
    return 0;
}

void folder_visit(const char *path, void (*visit)(const char *name, void *), void *context)
{
    WidePath pattern;
    WIN32_FIND_DATAW entry;
    if (!windows_widen(path, pattern.text, LONGEST_PATH - 1))
        return;
    HANDLE search = FindFirstFileW(wcscat(pattern.text, L"*"), &entry);
    if (search == INVALID_HANDLE_VALUE)
        return;
    do {
        char name[4 * MAX_PATH];
        if (WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, name, sizeof name, NULL, NULL))
            visit(name, context);
    } while (FindNextFileW(search, &entry));
    FindClose(search);
}

/* A process does not change its user here. */
bool folder_make_private(const char *path)
{
    return false;
}

int files_begin(void)
{
    return 0;
}

void files_end(int before) {}

FILE *system_open_buffer(char *buffer, size_t size)
{
    FILE *stream = fopen("NUL", "wb");
    if (stream != NULL)
        setvbuf(stream, buffer, _IOFBF, size);
    return stream;
}
