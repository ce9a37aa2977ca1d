/* Reads the tables of a library that the loader has mapped. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* Valid while the library is loaded. */
typedef struct {
    uintptr_t base;
    const ElfW(Phdr) *segments;
    int segment_count;
    const ElfW(Dyn) *dynamic; /* NULL if it has no such section. */
    uintptr_t entries[DT_NUM];
    uintptr_t relative_count, versions, needed_versions, gnu_hash;
} Elf;

/* A place where the loader puts the address of a symbol. */
typedef struct {
    void **place;
    const char *name;
    uint32_t symbol;
    bool is_call;
    bool is_defined_here;
} ImportSlot;

void elf_open(Elf *elf, uintptr_t base, const ElfW(Phdr) *segments, int segment_count);
const ElfW(Phdr) *elf_segment(const Elf *elf, uint32_t type);
bool elf_holds(const Elf *elf, const void *address);
const char *elf_string(const Elf *elf, uintptr_t offset);

void elf_visit_imports(const Elf *elf, void (*visit)(const ImportSlot *, void *), void *context);
/* The version that the library asks of a symbol, such as "GLIBC_2.2.5", or "". */
const char *elf_needed_version(const Elf *elf, uint32_t symbol);

bool elf_exports(const Elf *elf, const char *name);

/* The one slot that the loader filled with this address inside the library. NULL if there are none
 * or several. */
void **elf_only_slot_for(const Elf *elf, uintptr_t address);

/* Finds functions that are not exported, in the symbol table of the file at `path`. Leaves 0 for
 * each that is not there. */
void elf_find_private(const Elf *elf, const char *path, const char *const names[],
                      uintptr_t addresses[], int count);

/* Writes to a slot, also where the loader has made it read-only. */
bool elf_write(const Elf *elf, void **place, void *value);
