#include "linux/loader/elf.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __aarch64__
enum {
    CALL_SLOT = R_AARCH64_JUMP_SLOT,
    ADDRESS_SLOT = R_AARCH64_GLOB_DAT,
    DATA_SLOT = R_AARCH64_ABS64,
    RELATIVE_SLOT = R_AARCH64_RELATIVE,
};
#else
enum {
    CALL_SLOT = R_X86_64_JUMP_SLOT,
    ADDRESS_SLOT = R_X86_64_GLOB_DAT,
    DATA_SLOT = R_X86_64_64,
    RELATIVE_SLOT = R_X86_64_RELATIVE,
};
#endif

const ElfW(Phdr) *elf_segment(const Elf *elf, uint32_t type)
{
    for (int i = 0; i < elf->segment_count; i++) {
        if (elf->segments[i].p_type == type)
            return &elf->segments[i];
    }
    return NULL;
}

static const ElfW(Phdr) *segment_at(const Elf *elf, uint32_t type, const void *address)
{
    for (int i = 0; i < elf->segment_count; i++) {
        const ElfW(Phdr) *segment = &elf->segments[i];
        uintptr_t offset = (uintptr_t)address - elf->base - segment->p_vaddr;
        if (segment->p_type == type && offset < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool elf_holds(const Elf *elf, const void *address)
{
    return segment_at(elf, PT_LOAD, address) != NULL;
}

/* The loader makes the dynamic section's addresses absolute only where it is writable. */
static uintptr_t absolute(const Elf *elf, uintptr_t address)
{
    return elf_holds(elf, (void *)address) ? address : address + elf->base;
}

void elf_open(Elf *elf, uintptr_t base, const ElfW(Phdr) *segments, int segment_count)
{
    *elf = (Elf){.base = base, .segments = segments, .segment_count = segment_count};
    const ElfW(Phdr) *segment = elf_segment(elf, PT_DYNAMIC);
    if (segment == NULL)
        return;
    elf->dynamic = (ElfW(Dyn) *)(base + segment->p_vaddr);
    for (const ElfW(Dyn) *entry = elf->dynamic; entry->d_tag != DT_NULL; entry++) {
        int64_t tag = entry->d_tag;
        uintptr_t value = entry->d_un.d_val;
        if (tag == DT_SYMTAB || tag == DT_HASH || tag == DT_STRTAB || tag == DT_RELA ||
            tag == DT_JMPREL)
            elf->entries[tag] = absolute(elf, value);
        else if (tag == DT_GNU_HASH)
            elf->gnu_hash = absolute(elf, value);
        else if (tag == DT_VERSYM)
            elf->versions = absolute(elf, value);
        else if (tag == DT_VERNEED)
            elf->needed_versions = absolute(elf, value);
        else if (tag == DT_RELACOUNT)
            elf->relative_count = value;
        else if (tag > 0 && tag < DT_NUM)
            elf->entries[tag] = value;
    }
}

const char *elf_string(const Elf *elf, uintptr_t offset)
{
    return (const char *)elf->entries[DT_STRTAB] + offset;
}

static void visit_table(const Elf *elf, int table_tag, int size_tag, size_t first,
                        void (*visit)(const ImportSlot *, void *), void *context)
{
    const ElfW(Rela) *table = (ElfW(Rela) *)elf->entries[table_tag];
    for (size_t i = first; table != NULL && i < elf->entries[size_tag] / sizeof *table; i++) {
        uint32_t type = ELF64_R_TYPE(table[i].r_info), index = ELF64_R_SYM(table[i].r_info);
        void **place = (void **)(elf->base + table[i].r_offset);
        if ((type != CALL_SLOT && type != ADDRESS_SLOT && type != DATA_SLOT) ||
            (uintptr_t)place % sizeof *place != 0 || table[i].r_addend != 0)
            continue;
        const ElfW(Sym) *symbol = (ElfW(Sym) *)elf->entries[DT_SYMTAB] + index;
        if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT) /* Most of libpython's are. */
            continue;
        visit(&(ImportSlot){place, elf_string(elf, symbol->st_name), index, type == CALL_SLOT,
                            symbol->st_shndx != SHN_UNDEF},
              context);
    }
}

void elf_visit_imports(const Elf *elf, void (*visit)(const ImportSlot *, void *), void *context)
{
    visit_table(elf, DT_RELA, DT_RELASZ, elf->relative_count, visit, context);
    visit_table(elf, DT_JMPREL, DT_PLTRELSZ, 0, visit, context);
}

const char *elf_needed_version(const Elf *elf, uint32_t symbol)
{
    int wanted = elf->versions ? ((ElfW(Half) *)elf->versions)[symbol] & 0x7FFF : 0;
    for (uintptr_t file = elf->needed_versions; wanted > VER_NDX_GLOBAL && file != 0;) {
        const ElfW(Verneed) *need = (ElfW(Verneed) *)file;
        uintptr_t at = file + need->vn_aux;
        for (int i = 0; i < need->vn_cnt; i++) {
            const ElfW(Vernaux) *version = (ElfW(Vernaux) *)at;
            if ((version->vna_other & 0x7FFF) == wanted)
                return elf_string(elf, version->vna_name);
            at += version->vna_next;
        }
        file = need->vn_next ? file + need->vn_next : 0;
    }
    return "";
}

/* The symbols that may have the name: a chain of the GNU hash table, or else all. */
static void candidates_for(const Elf *elf, const char *name, uint32_t *first, uint32_t *end)
{
    const uint32_t *table = (uint32_t *)elf->gnu_hash;
    *first = 0;
    *end = elf->entries[DT_HASH] ? ((uint32_t *)elf->entries[DT_HASH])[1] : 0;
    if (table == NULL || table[0] == 0)
        return;
    uint32_t hash = 5381;
    while (*name)
        hash = hash * 33 + (uint8_t)*name++;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(uintptr_t) / sizeof *table);
    *end = *first = buckets[hash % table[0]];
    while (*first >= table[1] && *first != 0 && !(buckets[table[0] + (*end)++ - table[1]] & 1))
        continue;
}

bool elf_exports(const Elf *elf, const char *name)
{
    uint32_t at, end;
    for (candidates_for(elf, name, &at, &end); at < end; at++) {
        const ElfW(Sym) *symbol = (ElfW(Sym) *)elf->entries[DT_SYMTAB] + at;
        if (symbol->st_shndx != SHN_UNDEF && strcmp(elf_string(elf, symbol->st_name), name) == 0)
            return true;
    }
    return false;
}

void **elf_only_slot_for(const Elf *elf, uintptr_t address)
{
    const ElfW(Rela) *table = (ElfW(Rela) *)elf->entries[DT_RELA];
    void **found = NULL;
    for (size_t i = 0; table != NULL && i < elf->entries[DT_RELASZ] / sizeof *table; i++) {
        if ((uintptr_t)table[i].r_addend != address - elf->base ||
            ELF64_R_TYPE(table[i].r_info) != RELATIVE_SLOT)
            continue;
        if (found != NULL)
            return NULL;
        found = (void **)(elf->base + table[i].r_offset);
    }
    return found;
}

static bool fits(size_t size, uint64_t offset, uint64_t length)
{
    return offset <= size && length <= size - offset;
}

/* The file may have been replaced since it was loaded, so we trust none of its offsets. */
static void search_symbols(const Elf *elf, const char *file, size_t size, const char *const names[],
                           uintptr_t addresses[], int count)
{
    const ElfW(Ehdr) *header = (ElfW(Ehdr) *)file;
    size_t segments_size = (size_t)elf->segment_count * sizeof *elf->segments;
    if (size < sizeof *header || !fits(size, header->e_phoff, segments_size) ||
        memcmp(file + header->e_phoff, elf->segments, segments_size) != 0 ||
        !fits(size, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr))))
        return;
    const ElfW(Shdr) *sections = (ElfW(Shdr) *)(file + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB || table->sh_link >= header->e_shnum)
            continue;
        const ElfW(Shdr) *text = &sections[table->sh_link];
        if (!fits(size, table->sh_offset, table->sh_size) ||
            !fits(size, text->sh_offset, text->sh_size))
            continue;
        const ElfW(Sym) *symbols = (ElfW(Sym) *)(file + table->sh_offset);
        for (size_t at = 0; at < table->sh_size / sizeof *symbols; at++) {
            if (ELF64_ST_TYPE(symbols[at].st_info) != STT_FUNC ||
                symbols[at].st_name >= text->sh_size)
                continue;
            const char *name = file + text->sh_offset + symbols[at].st_name;
            size_t room = text->sh_size - symbols[at].st_name;
            for (int i = 0; i < count && room > 1; i++) {
                if (name[1] == names[i][1] && strncmp(name, names[i], room) == 0)
                    addresses[i] = elf->base + symbols[at].st_value;
            }
            /* The names of a large library would add tens of MiB to the program's peak RSS. */
            if (at % 8192 == 0)
                madvise((void *)file, size, MADV_DONTNEED);
        }
    }
}

void elf_find_private(const Elf *elf, const char *path, const char *const names[],
                      uintptr_t addresses[], int count)
{
    memset(addresses, 0, (size_t)count * sizeof *addresses);
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    void *file = fstat(descriptor, &status) == 0
                     ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                     : MAP_FAILED;
    close(descriptor);
    if (file == MAP_FAILED)
        return;
    search_symbols(elf, file, (size_t)status.st_size, names, addresses, count);
    munmap(file, (size_t)status.st_size);
}

bool elf_write(const Elf *elf, void **place, void *value)
{
    const ElfW(Phdr) *segment = segment_at(elf, PT_LOAD, place);
    if (segment == NULL || !(segment->p_flags & PF_W))
        return false;
    uintptr_t page_size = (uintptr_t)getpagesize();
    char *page = (char *)((uintptr_t)place & ~(page_size - 1));
    /* The loader makes read-only the pages that end within this segment. */
    bool is_read_only = segment_at(elf, PT_GNU_RELRO, page + page_size - 1) != NULL;
    if (is_read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(place, value, __ATOMIC_RELEASE);
    if (is_read_only)
        mprotect(page, page_size, PROT_READ);
    return true;
}
