/* Follows DWARF 5, section 6.4, and the Linux Standard Base's chapter on exception frames. */
#include "linux/stacks/rules.h"

#include <string.h>

#ifdef __aarch64__
enum { STACK_POINTER = 31, FRAME_POINTER = 29, RETURN_ADDRESS = 30 };
#else
enum { STACK_POINTER = 7, FRAME_POINTER = 6, RETURN_ADDRESS = 16 };
#endif

enum { OP_DEREF = 0x06, OP_BREG = 0x70, MOST_REMEMBERED = 8 };
enum { PC_RELATIVE = 0x10, SORTED_TABLE = 0x3B };

/* Reads zeros past its end. */
typedef struct {
    const uint8_t *at, *end;
} Cursor;

static uint64_t read_fixed(Cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (cursor->at + size <= cursor->end)
        memcpy(&value, cursor->at, size);
    cursor->at += size;
    return value;
}

static int64_t read_variable(Cursor *cursor, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = read_fixed(cursor, 1);
        value |= (byte & 0x7F) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 56);
    return (int64_t)(is_signed && byte & 0x40 ? value | ~UINT64_C(0) << shift : value);
}

static uint64_t read_encoded(Cursor *cursor, unsigned encoding)
{
    uint64_t base = (encoding & 0x70) == PC_RELATIVE ? (uintptr_t)cursor->at : 0;
    switch (encoding & 0x0F) {
    case 0x01: return base + (uint64_t)read_variable(cursor, false);
    case 0x02: return base + read_fixed(cursor, 2);
    case 0x03: return base + read_fixed(cursor, 4);
    case 0x09: return base + (uint64_t)read_variable(cursor, true);
    case 0x0A: return base + (uint64_t)(int16_t)read_fixed(cursor, 2);
    case 0x0B: return base + (uint64_t)(int32_t)read_fixed(cursor, 4);
    default: return base + read_fixed(cursor, 8);
    }
}

static Cursor read_block(Cursor *cursor)
{
    uint64_t size = (uint64_t)read_variable(cursor, false);
    bool fits = cursor->at <= cursor->end && size <= (uint64_t)(cursor->end - cursor->at);
    Cursor block = {cursor->at, fits ? cursor->at + size : cursor->at};
    cursor->at = fits ? block.end : cursor->end;
    return block;
}

/* An entry begins with its length. Empty unless all of it lies in the library. */
static Cursor open_entry(const Elf *elf, const uint8_t *start)
{
    Cursor entry = {start, elf_holds(elf, start) && elf_holds(elf, start + 3) ? start + 4 : start};
    uint64_t size = read_fixed(&entry, 4);
    entry.end = elf_holds(elf, entry.at + size - 1) ? entry.at + size : entry.at;
    return entry;
}

/* The entry of the last function that begins at or before the address. */
static const uint8_t *search_table(const Elf *elf, uintptr_t address)
{
    const ElfW(Phdr) *segment = elf_segment(elf, PT_GNU_EH_FRAME);
    const uint8_t *header = segment ? (uint8_t *)(elf->base + segment->p_vaddr) : NULL;
    if (header == NULL || segment->p_memsz < 12 || header[0] != 1 || header[3] != SORTED_TABLE)
        return NULL;
    Cursor cursor = {header + 4, header + segment->p_memsz};
    read_encoded(&cursor, header[1]);
    uint64_t low = 0, high = read_encoded(&cursor, header[2]);
    const int32_t *table = (const int32_t *)cursor.at;
    if (high > segment->p_memsz / 8 || cursor.at + high * 8 > cursor.end)
        return NULL;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if ((uintptr_t)(header + table[2 * middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? header + table[2 * low - 1] : NULL;
}

typedef struct {
    int64_t code_factor, data_factor;
    unsigned encoding;
    bool has_extras;
    uintptr_t location, target;
    FrameRule rule, initial;
} Machine;

/* Reads the part that many functions share, up to its instructions. */
static bool read_common(Machine *machine, Cursor *common)
{
    read_fixed(common, 4);
    uint64_t version = read_fixed(common, 1), letters = 0;
    for (uint64_t letter, at = 0; (letter = read_fixed(common, 1)) != 0; at += 8)
        letters |= at < 64 ? letter << at : 0;
    machine->code_factor = read_variable(common, false);
    machine->data_factor = read_variable(common, true);
    machine->has_extras = (letters & 0xFF) == 'z';
    if (read_fixed(common, 1) != RETURN_ADDRESS || (version != 1 && version != 3))
        return false;
    Cursor extras = machine->has_extras ? read_block(common) : *common;
    for (; machine->has_extras && letters != 0; letters >>= 8) {
        char letter = (char)letters;
        unsigned encoding = strchr("RPL", letter) ? (unsigned)read_fixed(&extras, 1) : 0;
        if (letter == 'R')
            machine->encoding = encoding;
        else if (letter == 'P')
            read_encoded(&extras, encoding);
    }
    return true;
}

static void save_register(FrameRule *rule, int64_t number, SaveKind kind, int64_t offset)
{
    if (number == FRAME_POINTER)
        rule->frame_pointer = kind, rule->frame_pointer_offset = (int32_t)offset;
    else if (number == RETURN_ADDRESS)
        rule->return_address = kind, rule->return_offset = (int32_t)offset;
}

static void restore_register(Machine *machine, int64_t number)
{
    const FrameRule *was = &machine->initial;
    if (number == FRAME_POINTER)
        save_register(&machine->rule, number, was->frame_pointer, was->frame_pointer_offset);
    else
        save_register(&machine->rule, number, was->return_address, was->return_offset);
}

static void set_base(FrameRule *rule, int64_t number)
{
    rule->base = number == STACK_POINTER   ? BASE_FROM_STACK_POINTER
                 : number == FRAME_POINTER ? BASE_FROM_FRAME_POINTER
                                           : BASE_UNKNOWN;
}

/* The only expressions that compilers write for ordinary functions: an offset from the frame
 * pointer, and what is stored there. */
static bool is_near_frame_pointer(Cursor expression, bool is_read, int64_t *offset)
{
    bool matches = read_fixed(&expression, 1) == OP_BREG + FRAME_POINTER;
    *offset = read_variable(&expression, true);
    return matches && (!is_read || read_fixed(&expression, 1) == OP_DEREF) &&
           expression.at == expression.end;
}

/* The instructions that describe one register, whose number comes first. */
static void describe_register(Machine *machine, Cursor *code, unsigned operation)
{
    FrameRule *rule = &machine->rule;
    int64_t number = read_variable(code, false), offset = 0;
    SaveKind kind = REGISTER_LOST;
    switch (operation) {
    case 0x05: /* offset_extended */
    case 0x11: /* offset_extended_sf */
        kind = REGISTER_NEAR_BASE;
        offset = read_variable(code, operation == 0x11) * machine->data_factor;
        break;
    case 0x06: return restore_register(machine, number);
    case 0x07: break; /* undefined */
    case 0x08: kind = REGISTER_UNCHANGED; break;
    case 0x10: /* expression */
        if (is_near_frame_pointer(read_block(code), false, &offset))
            kind = REGISTER_NEAR_FRAME_POINTER;
        break;
    case 0x16: read_block(code); break;  /* val_expression */
    default: read_variable(code, false); /* register, val_offset, val_offset_sf */
    }
    save_register(rule, number, kind, offset);
}

/* False on an instruction that we do not know. */
static bool run(Machine *machine, Cursor code)
{
    FrameRule *rule = &machine->rule, remembered[MOST_REMEMBERED];
    int depth = 0;
    while (code.at < code.end && machine->location <= machine->target) {
        unsigned operation = (unsigned)read_fixed(&code, 1), operand = operation & 0x3F;
        int64_t offset;
        switch (operation >> 6 ? operation & 0xC0 : operation) {
        case 0x40: machine->location += operand * (uint64_t)machine->code_factor; break;
        case 0x02 ... 0x04: /* advance_loc1, 2 and 4 */
            machine->location +=
                read_fixed(&code, 1u << (operation - 2)) * (uint64_t)machine->code_factor;
            break;
        case 0x80:
            offset = read_variable(&code, false) * machine->data_factor;
            save_register(rule, operand, REGISTER_NEAR_BASE, offset);
            break;
        case 0xC0: restore_register(machine, operand); break;
        case 0x05 ... 0x09:
        case 0x10:
        case 0x11:
        case 0x14 ... 0x16: describe_register(machine, &code, operation); break;
        case 0x0A: /* remember_state */
            if (depth == MOST_REMEMBERED)
                return false;
            remembered[depth++] = *rule;
            break;
        case 0x0B: /* restore_state */
            if (depth == 0)
                return false;
            *rule = remembered[--depth];
            break;
        case 0x0C:
        case 0x12: /* def_cfa, def_cfa_sf */
            set_base(rule, read_variable(&code, false));
            __attribute__((fallthrough));
        case 0x0E:
        case 0x13: /* def_cfa_offset, def_cfa_offset_sf */
            offset = read_variable(&code, operation >= 0x12);
            rule->base_offset =
                (int32_t)(operation >= 0x12 ? offset * machine->data_factor : offset);
            break;
        case 0x0D: set_base(rule, read_variable(&code, false)); break;
        case 0x0F: /* def_cfa_expression */
            rule->base = is_near_frame_pointer(read_block(&code), true, &offset)
                             ? BASE_STORED_NEAR_FRAME_POINTER
                             : BASE_UNKNOWN;
            rule->base_offset = (int32_t)offset;
            break;
        case 0x2E: read_variable(&code, false); break; /* GNU_args_size */
        case 0x00:
        case 0x2D: break; /* nop, AARCH64_negate_ra_state */
        default: return false;
        }
    }
    return true;
}

FrameRule frame_rule_at(const Library *library, uintptr_t address)
{
    const Elf *elf = &library->elf;
    const uint8_t *start = search_table(elf, address);
    if (start == NULL)
        return (FrameRule){0};
    Cursor entry = open_entry(elf, start);
    Cursor common = open_entry(elf, start + 4 - read_fixed(&entry, 4));
    Machine machine = {.target = address};
    if (!read_common(&machine, &common))
        return (FrameRule){0};
    machine.location = read_encoded(&entry, machine.encoding);
    uint64_t size = read_encoded(&entry, machine.encoding & 0x0F);
    if (machine.has_extras)
        read_block(&entry);
    if (address - machine.location >= size || !run(&machine, common))
        return (FrameRule){0};
    machine.initial = machine.rule;
    return run(&machine, entry) ? machine.rule : (FrameRule){0};
}
