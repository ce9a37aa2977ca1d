#include "system/system.h"

#include "windows/win32.h"

#include <errno.h>
#include <psapi.h>
#include <winternl.h>

static DWORD thread_end;
static void (*notice_thread_end)(void *);

bool windows_widen(const char *text, wchar_t *wide, int capacity)
{
    return MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, capacity) > 0;
}

int windows_errno(void)
{
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return ENOENT;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return EEXIST;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_SHARING_VIOLATION: return EBUSY;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    default: return EIO;
    }
}

bool windows_write_all(HANDLE file, const void *bytes, size_t size)
{
    DWORD written;
    for (const char *next = bytes; size > 0; next += written, size -= written) {
        if (!WriteFile(file, next, size < 1 << 24 ? (DWORD)size : 1 << 24, &written, NULL))
            return false;
    }
    return true;
}

int system_pid(void)
{
    return (int)GetCurrentProcessId();
}

int system_parent_pid(void)
{
    /* PROCESS_BASIC_INFORMATION, whose last field the headers do not name. */
    ULONG_PTR fields[6] = {0};
    NtQueryInformationProcess(GetCurrentProcess(), ProcessBasicInformation, fields, sizeof fields,
                              NULL);
    return (int)fields[5];
}

bool system_process_exists(int pid)
{
    HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, (DWORD)pid);
    if (process == NULL)
        return GetLastError() == ERROR_ACCESS_DENIED;
    bool is_running = WaitForSingleObject(process, 0) == WAIT_TIMEOUT;
    CloseHandle(process);
    return is_running;
}

unsigned system_user(void)
{
    return 0;
}

uintptr_t system_thread(void)
{
    return GetCurrentThreadId();
}

bool system_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return true;
}

/* As the process ends, the other threads are gone, and one of them may have had our lock. */
static void WINAPI at_thread_end(void *value)
{
    BOOLEAN(WINAPI * is_ending)(void) =
        (void *)GetProcAddress(GetModuleHandleW(L"ntdll"), "RtlDllShutdownInProgress");
    if (is_ending == NULL || !is_ending())
        notice_thread_end(value);
}

bool system_watch_thread_ends(void (*notice)(void *))
{
    notice_thread_end = notice;
    return (thread_end = FlsAlloc(at_thread_end)) != FLS_OUT_OF_INDEXES;
}

bool system_watch_this_thread(void)
{
    return FlsSetValue(thread_end, &thread_end);
}

uint64_t system_time(void)
{
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    uint64_t ticks = (uint64_t)count.QuadPart, in_a_second = (uint64_t)frequency.QuadPart;
    return ticks / in_a_second * 1000000000 + ticks % in_a_second * 1000000000 / in_a_second;
}

uint64_t system_coarse_time(void)
{
    return system_time();
}

uint64_t system_date(void)
{
    static const uint64_t TICKS_BEFORE_1970 = UINT64_C(116444736000000000);
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return (((uint64_t)now.dwHighDateTime << 32 | now.dwLowDateTime) - TICKS_BEFORE_1970) * 100;
}

void system_nap(long microseconds)
{
    if (microseconds >= 1000 || !SwitchToThread())
        Sleep((DWORD)(microseconds / 1000));
}

void *system_map(size_t size, Sharing sharing)
{
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void system_unmap(void *start, size_t size)
{
    VirtualFree(start, 0, MEM_RELEASE);
}

void system_shrink(void *start, size_t old_size, size_t size)
{
    size_t kept = (size + 4095) / 4096 * 4096;
    if (kept < old_size)
        VirtualFree((char *)start + kept, old_size - kept, MEM_DECOMMIT);
}

/* The working set is what Linux calls RSS. */
Residency system_residency(void)
{
    PROCESS_MEMORY_COUNTERS counters = {0};
    GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return (Residency){.now = counters.WorkingSetSize,
                       .anonymous = counters.WorkingSetSize,
                       .peak = counters.PeakWorkingSetSize};
}

uint64_t system_rss(void)
{
    return system_residency().now;
}

void system_image_around(const void *data, uintptr_t *start, uintptr_t *end)
{
    HMODULE module = NULL;
    MODULEINFO image = {0};
    DWORD how =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    if (GetModuleHandleExW(how, data, &module))
        GetModuleInformation(GetCurrentProcess(), module, &image, sizeof image);
    *start = (uintptr_t)image.lpBaseOfDll;
    *end = *start + image.SizeOfImage;
}

Errors system_save_errors(void)
{
    DWORD last = GetLastError();
    return (Errors){errno, last};
}

void system_restore_errors(Errors errors)
{
    errno = errors.number;
    SetLastError(errors.of_system);
}
