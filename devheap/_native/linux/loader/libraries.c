#include <Python.h>

#include "linux/loader/libraries.h"

#include <stdatomic.h>

#include "linux/system.h"

static Library libraries[MOST_LIBRARIES];
/* Apart from the rest, so that a search reads few pages. An unloaded library's is empty. */
static struct {
    uintptr_t start, size;
} ranges[MOST_LIBRARIES];
static atomic_size_t count;
static uint32_t pass;
static atomic_uint unloaded;

size_t libraries_count(void)
{
    return count;
}

Library *libraries_get(size_t index)
{
    return &libraries[index];
}

Library *library_at(uintptr_t address)
{
    for (size_t i = count; i-- > 0;) {
        if (address - ranges[i].start < ranges[i].size)
            return &libraries[i];
    }
    return NULL;
}

/* The ELF header, the list of segments, and nearly always the build id. */
__attribute__((no_sanitize_address)) static uint64_t fingerprint_at(uintptr_t start)
{
    uint64_t hash = 0;
    if (!system_is_readable(start))
        return 0;
    for (const uint64_t *word = (uint64_t *)start; word < (uint64_t *)start + 128; word++)
        hash = (hash ^ *word) * UINT64_C(0x100000001B3);
    return hash;
}

bool library_is_still_there(const Library *library)
{
    return library->fingerprint != 0 && fingerprint_at(library->start) == library->fingerprint;
}

uint32_t libraries_unloaded(void)
{
    return unloaded;
}

bool libraries_hide_blocks(void)
{
    size_t at = count;
    while (at > 0 && !library_hides_its_blocks(&libraries[at - 1]))
        at--;
    return at > 0;
}

bool libraries_manage_memory(void)
{
    size_t at = count;
    while (at > 0 && !(libraries[at - 1].is_loaded && libraries[at - 1].manages_memory))
        at--;
    return at > 0;
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static uint32_t hash_of(const char *name)
{
    uint32_t hash = 0;
    for (name = file_name(name); *name; name++)
        hash = hash * 31 + (uint8_t)*name;
    return hash;
}

static bool begins_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static LibraryRole role_of(const Library *library)
{
    static const char *const RUNTIME[] = {
        "libc.so",   "libc.musl", "ld-musl",     "libpthread.so", "libdl.so",
        "libstdc++", "libc++",    "libgcc_s",    "ld-linux",      "linux-vdso",
        "libasan",   "libubsan",  "libjemalloc", "libtcmalloc",
    };
    const char *name = file_name(library->path);
    if (library->path[0] == '\0' || elf_holds(&library->elf, Py_GetCopyright()))
        return LIBRARY_INTERPRETER;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(RUNTIME); i++) {
        if (begins_with(name, RUNTIME[i]))
            return LIBRARY_RUNTIME;
    }
    if (elf_holds(&library->elf, libraries))
        return LIBRARY_RUNTIME;
    if (begins_with(name, "_ctypes.") || begins_with(name, "_cffi_backend."))
        return LIBRARY_FOREIGN_CALLER;
    return strstr(library->path, "/lib-dynload/") ? LIBRARY_STANDARD_MODULE : LIBRARY_OTHER;
}

static void read_build_id(const Elf *elf, char hex[41])
{
    for (const ElfW(Phdr) *segment = elf->segments; segment < elf->segments + elf->segment_count;
         segment++) {
        uintptr_t at = elf->base + segment->p_vaddr, end = at + segment->p_memsz;
        if (segment->p_type != PT_NOTE || segment->p_align > 4 || !elf_holds(elf, (void *)at))
            continue;
        while (at + sizeof(ElfW(Nhdr)) < end) {
            const ElfW(Nhdr) *note = (ElfW(Nhdr) *)at;
            const uint8_t *bytes = (uint8_t *)(note + 1) + (note->n_namesz + 3) / 4 * 4;
            at = (uintptr_t)bytes + (note->n_descsz + 3) / 4 * 4;
            if (note->n_type != NT_GNU_BUILD_ID || note->n_namesz != 4 || at > end)
                continue;
            for (uint32_t i = 0; i < 2 * note->n_descsz && i < 40; i++)
                hex[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
            return;
        }
    }
}

static void describe(Library *library, const struct dl_phdr_info *loaded)
{
    const Elf *elf = &library->elf;
    *library = (Library){.start = UINTPTR_MAX};
    elf_open(&library->elf, loaded->dlpi_addr, loaded->dlpi_phdr, loaded->dlpi_phnum);
    strncat(library->path, loaded->dlpi_name, sizeof library->path - 1);
    for (int i = 0; i < elf->segment_count; i++) {
        uintptr_t start = elf->base + elf->segments[i].p_vaddr;
        if (elf->segments[i].p_type == PT_LOAD) {
            library->start = Py_MIN(library->start, start);
            library->end = Py_MAX(library->end, start + elf->segments[i].p_memsz);
        }
    }
    library->name = hash_of(library->path);
    for (const ElfW(Dyn) *entry = elf->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SONAME)
            library->name = hash_of(elf_string(elf, entry->d_un.d_val));
        else if (entry->d_tag == DT_NEEDED && library->dependency_count < MOST_DEPENDENCIES)
            library->dependencies[library->dependency_count++] =
                hash_of(elf_string(elf, entry->d_un.d_val));
    }
    library->role = role_of(library);
    library->start &= ~(uintptr_t)4095;
    library->fingerprint = fingerprint_at(library->start);
    read_build_id(elf, library->build_id);
}

void libraries_begin_pass(void)
{
    pass++;
}

Library *libraries_note(const struct dl_phdr_info *loaded)
{
    static Library described;
    describe(&described, loaded);
    size_t at = 0;
    while (at < count &&
           (ranges[at].start != described.start || libraries[at].end != described.end ||
            strcmp(libraries[at].path, described.path) != 0 ||
            strcmp(libraries[at].build_id, described.build_id) != 0))
        at++;
    if (at == MOST_LIBRARIES)
        return NULL;
    Library *library = &libraries[at];
    if (at == count)
        *library = described;
    library->elf = described.elf;
    library->last_pass = pass;
    library->is_loaded = true;
    ranges[at].start = library->start;
    ranges[at].size = library->end - library->start;
    count += at == count;
    return library;
}

void libraries_end_pass(void)
{
    for (size_t at = 0; at < count; at++) {
        if (libraries[at].last_pass != pass && libraries[at].is_loaded) {
            unloaded++;
            libraries[at].is_loaded = false;
            ranges[at].size = 0;
        }
    }
}

static bool search(const Library *library, const Library *wanted, uint8_t visited[])
{
    size_t index = (size_t)(library - libraries);
    if (library == wanted)
        return true;
    if (visited[index / 8] >> index % 8 & 1 || library->role == LIBRARY_RUNTIME)
        return false;
    visited[index / 8] |= (uint8_t)(1 << index % 8);
    for (size_t at = 0, known = count; at < known; at++) {
        for (uint32_t i = 0; ranges[at].size && i < library->dependency_count; i++) {
            if (libraries[at].name == library->dependencies[i] &&
                search(&libraries[at], wanted, visited))
                return true;
        }
    }
    return false;
}

static bool may_call(const Library *library, const Library *other)
{
    uint8_t visited[MOST_LIBRARIES / 8] = {0};
    if (search(library, other, visited))
        return true;
    for (size_t at = 0; library->role == LIBRARY_FOREIGN_CALLER && at < count; at++) {
        if (libraries[at].uses_python && libraries[at].is_loaded &&
            search(&libraries[at], other, visited))
            return false;
    }
    return library->role == LIBRARY_FOREIGN_CALLER;
}

bool library_may_call(const Library *library, const Library *other)
{
    /* Each entry is the two indexes, then a bit that marks it as used, then the answer. */
    static atomic_uint answers[1024];
    unsigned pair = (unsigned)((library - libraries) * MOST_LIBRARIES + (other - libraries));
    atomic_uint *entry = &answers[pair * 0x9E3779B1u >> 22];
    unsigned answer = *entry;
    if (answer >> 1 != (pair << 1 | 1))
        *entry = answer = pair << 2 | 2 | may_call(library, other);
    return answer & 1;
}
