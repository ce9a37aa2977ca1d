#include "linux/stacks/unwind.h"

#include <string.h>

#include "linux/system.h"

enum { MOST_STEPS = 4096, SMALLEST_PAGE = 4096, LONGEST_CHECK = 1 << 20 };

/* The part of this thread's stack that is known to be mapped. */
static THREAD_LOCAL uintptr_t checked_start, checked_end;

__attribute__((noinline)) static bool check_page_of(uintptr_t address)
{
    uintptr_t page = address & ~(uintptr_t)(SMALLEST_PAGE - 1);
    if (page - checked_end > LONGEST_CHECK)
        checked_start = checked_end = page;
    while (checked_end <= page && system_is_readable(checked_end))
        checked_end += SMALLEST_PAGE;
    return address < checked_end;
}

/* 0 if it cannot be read. */
__attribute__((no_sanitize_address)) static inline uintptr_t read_stack(uintptr_t address)
{
    bool is_checked = address - checked_start < checked_end - checked_start;
    return address % 8 == 0 && (is_checked || check_page_of(address)) ? *(uintptr_t *)address : 0;
}

typedef struct {
    uintptr_t address, stack_pointer, frame_pointer;
} Registers;

static inline bool step(Registers *now, const FrameRule *rule)
{
    uintptr_t base =
        rule->base == BASE_FROM_STACK_POINTER ? now->stack_pointer : now->frame_pointer;
    base += (uintptr_t)(intptr_t)rule->base_offset;
    if (rule->base == BASE_STORED_NEAR_FRAME_POINTER)
        base = read_stack(base);
    if (rule->base == BASE_UNKNOWN || rule->return_address != REGISTER_NEAR_BASE ||
        base <= now->stack_pointer)
        return false;
    uintptr_t saved = rule->frame_pointer == REGISTER_NEAR_BASE ? base : now->frame_pointer;
    saved += (uintptr_t)(intptr_t)rule->frame_pointer_offset;
    if (rule->frame_pointer != REGISTER_UNCHANGED)
        now->frame_pointer = rule->frame_pointer == REGISTER_LOST ? 0 : read_stack(saved);
    /* ARM64 signs a return address in its top bits. */
    uintptr_t returns_to = read_stack(base + (uintptr_t)(intptr_t)rule->return_offset) << 16 >> 16;
    now->address = returns_to - 1;
    now->stack_pointer = base;
    return returns_to != 0;
}

__attribute__((noinline)) int unwind(NativeFrame frames[], int capacity, uintptr_t limit,
                                     RuleCache *cache)
{
    Registers now = {0};
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbp, %%rdx; mov %%rsp, %%rcx; lea 0(%%rip), %%rax"
                     : "=a"(now.address), "=c"(now.stack_pointer), "=d"(now.frame_pointer));
#elif defined(__aarch64__)
    __asm__ volatile("mov %2, x29; mov %1, sp; adr %0, ."
                     : "=&r"(now.address), "=&r"(now.stack_pointer), "=&r"(now.frame_pointer));
#endif
    if (cache->library_changes != libraries_unloaded()) {
        memset(cache, 0, sizeof *cache);
        cache->library_changes = libraries_unloaded();
    }
    int count = 0;
    for (int steps = 0; steps < MOST_STEPS && count < capacity && now.stack_pointer < limit;
         steps++) {
        __auto_type entry =
            &cache->entries[now.address * 0x9E3779B97F4A7C15 >> 32 & (RULE_CACHE_SIZE - 1)];
        if (entry->address != now.address || entry->library == NULL) {
            Library *library = library_at(now.address);
            if (library == NULL || !library_is_still_there(library))
                break;
            *entry =
                (__typeof__(*entry)){now.address, library, frame_rule_at(library, now.address)};
        }
        LibraryRole role = entry->library->role;
        if (role != LIBRARY_RUNTIME && role != LIBRARY_INTERPRETER)
            frames[count++] = (NativeFrame){entry->library, now.address, now.stack_pointer};
        if (!step(&now, &entry->rule))
            break;
    }
    return count;
}

bool unwind_interrupted(const ucontext_t *context,
                        bool visit(void *, const Library *, const FrameRule *), void *argument)
{
    const mcontext_t *saved = &context->uc_mcontext;
    Registers now = {0};
    uintptr_t link = 0; /* Where a leaf function returns to, if that is not on the stack. */
#if defined(__x86_64__)
    now = (Registers){saved->gregs[REG_RIP], saved->gregs[REG_RSP], saved->gregs[REG_RBP]};
#elif defined(__aarch64__)
    now = (Registers){saved->pc, saved->sp, saved->regs[29]};
    link = saved->regs[30] << 16 >> 16;
#endif
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        const Library *library = library_at(now.address);
        if (library == NULL || !library_is_still_there(library))
            break;
        FrameRule rule = frame_rule_at(library, now.address);
        if (!visit(argument, library, &rule))
            return false;
        if (steps == 0 && link != 0 && rule.return_address == REGISTER_UNCHANGED) {
            now.address = link - 1;
            now.stack_pointer += rule.base == BASE_FROM_STACK_POINTER ? rule.base_offset : 0;
        } else if (!step(&now, &rule)) {
            break;
        }
    }
    return true;
}
