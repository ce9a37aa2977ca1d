/* Redirects other modules' calls to our hooks, by rewriting their import tables. */
#include "hooks/recycling.h"

#include "hooks/malloc.h"
#include "system/native.h"

#include "windows/win32.h"

#include <malloc.h>
#include <psapi.h>
#include <string.h>

enum { MOST_MODULES = 2048 };

#ifdef Py_GIL_DISABLED
#define PYTHON_DLL L"python3" Py_STRINGIFY(PY_MINOR_VERSION) "t"
#else
#define PYTHON_DLL L"python3" Py_STRINGIFY(PY_MINOR_VERSION)
#endif

/* Also held while the tables are rewritten. */
static SRWLOCK changing = SRWLOCK_INIT;
static unsigned users;

static void *hook_aligned_malloc(size_t size, size_t alignment)
{
    RETURN_COUNTED(_aligned_malloc(size, alignment), size);
}

static void *hook_aligned_realloc(void *old, size_t size, size_t alignment)
{
    if (may_be_sampled(old))
        recorders_forget(old);
    RETURN_COUNTED(_aligned_realloc(old, size, alignment), size);
}

static void hook_aligned_free(void *block)
{
    if (UNLIKELY(may_be_sampled(block)))
        recorders_forget(block);
    _aligned_free(block);
}

static FARPROC WINAPI hook_get_address(HMODULE module, const char *name);

/* A slot is rewritten only if it holds the function that our hook calls. */
static struct {
    const wchar_t *library;
    const char *name;
    void *hook, *real;
} imports[] = {
    {L"ucrtbase", "malloc", hook_malloc, NULL},
    {L"ucrtbase", "calloc", hook_calloc, NULL},
    {L"ucrtbase", "realloc", hook_realloc, NULL},
    {L"ucrtbase", "free", hook_free, NULL},
    {L"ucrtbase", "_aligned_malloc", hook_aligned_malloc, NULL},
    {L"ucrtbase", "_aligned_realloc", hook_aligned_realloc, NULL},
    {L"ucrtbase", "_aligned_free", hook_aligned_free, NULL},
    {PYTHON_DLL, "PyTraceMalloc_Track", hook_track, NULL},
    {PYTHON_DLL, "PyObject_Init", hook_init, NULL},
    {PYTHON_DLL, "_Py_NewReference", hook_new_reference, NULL},
    {L"kernel32", "GetProcAddress", hook_get_address, NULL},
};
enum { IMPORT_COUNT = sizeof imports / sizeof *imports };

static void write_slot(void **slot, void *value)
{
    MEMORY_BASIC_INFORMATION page;
    DWORD before;
    /* Other threads may be running code that shares the page. */
    bool has_code = VirtualQuery(slot, &page, sizeof page) && page.Protect >= PAGE_EXECUTE;
    if (VirtualProtect(slot, sizeof *slot, has_code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE,
                       &before)) {
        __atomic_store_n(slot, value, __ATOMIC_RELEASE);
        VirtualProtect(slot, sizeof *slot, before, &before);
    }
}

static void update_module(char *base, bool is_on)
{
    const IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    DWORD table =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (const IMAGE_IMPORT_DESCRIPTOR *library = (void *)(base + table); table && library->Name;
         library++) {
        for (void **slot = (void **)(base + library->FirstThunk); *slot != NULL; slot++) {
            for (int at = 0; at < IMPORT_COUNT; at++) {
                if (*slot == (is_on ? imports[at].real : imports[at].hook))
                    write_slot(slot, is_on ? imports[at].hook : imports[at].real);
            }
        }
    }
}

/* Taking a reference waits for the loader, so it comes before our lock. */
static void update_modules(void)
{
    extern IMAGE_DOS_HEADER __ImageBase;
    HMODULE modules[MOST_MODULES], held;
    DWORD size = 0;
    EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size);
    for (DWORD at = 0; at < size / sizeof *modules && at < MOST_MODULES; at++) {
        if ((void *)modules[at] == &__ImageBase ||
            !GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (void *)modules[at], &held))
            continue;
        AcquireSRWLockExclusive(&changing);
        update_module((char *)held, users > 0);
        ReleaseSRWLockExclusive(&changing);
        FreeLibrary(held);
    }
}

/* Whoever loads a library asks it for a function next. */
static FARPROC WINAPI hook_get_address(HMODULE module, const char *name)
{
    static HMODULE _Atomic last;
    if (users > 0 && module != last) {
        last = module;
        update_modules();
    }
    void *function = GetProcAddress(module, name);
    for (int at = 0; users > 0 && function != NULL && at < IMPORT_COUNT - 1; at++) {
        if (function == imports[at].real) /* ctypes and cffi get `malloc` itself this way. */
            return imports[at].hook;
    }
    return function;
}

static void add_user(int change)
{
    AcquireSRWLockExclusive(&changing);
    bool is_switch = users == 0 || users + (unsigned)change == 0;
    users += (unsigned)change;
    ReleaseSRWLockExclusive(&changing);
    if (is_switch)
        update_modules();
}

uint64_t native_hooks_install(void)
{
    for (int at = 0; at < IMPORT_COUNT; at++) {
        imports[at].real = GetProcAddress(GetModuleHandleW(imports[at].library), imports[at].name);
        if (imports[at].real == NULL)
            return 0;
    }
    add_user(+1);
    return RECORDING_NATIVE;
}

void native_hooks_remove(void)
{
    add_user(-1);
}

bool native_hooks_are_intact(void)
{
    return true;
}

void native_hooks_repair(void) {}
void native_hooks_install_in_python(void) {}
void native_hooks_remove_from_python(void) {}
