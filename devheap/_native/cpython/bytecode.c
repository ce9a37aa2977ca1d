/* Python does not export the tables that undo specialisation, so its headers define ours. */
#define NEED_OPCODE_TABLES
#define NEED_OPCODE_METADATA
#define _PyOpcode_Jump devheap_opcode_jumps
#define _PyOpcode_Caches devheap_opcode_caches
#define _PyOpcode_Deopt devheap_plain_opcodes
#include "cpython/object_layouts.h"

#if SINCE(13)
#include <internal/pycore_opcode_metadata.h>
#else
#include <internal/pycore_opcode.h>
#endif

#include "cpython/bytecode.h"

/* Finding an instruction's line takes time in proportion to its offset. */
enum { MOST_UNITS = 50000, UNIT = 2 };

static const uint8_t *units_of(PyCodeObject *code)
{
    return (const uint8_t *)_PyCode_CODE(code);
}

/* -1 where a debugger, a coverage tool or the JIT has put its own instruction. */
static int plain_opcode(int opcode)
{
#if SINCE(12)
    if (opcode >= MIN_INSTRUMENTED_OPCODE)
        return -1;
#endif
#if SINCE(13)
    if (opcode == ENTER_EXECUTOR)
        return -1;
#endif
    return _PyOpcode_Deopt[opcode] ? _PyOpcode_Deopt[opcode] : -1;
}

typedef struct {
    PyCodeObject *code;
    void (*visit)(void *, const Instruction *);
    void *context;
    int offset;
} Decoding;

static void tell(const Decoding *decoding, Action action, PyObject *names, int index)
{
    if (index < PyTuple_GET_SIZE(names))
        decoding->visit(decoding->context, &(Instruction){action, decoding->offset,
                                                          .name = PyTuple_GET_ITEM(names, index)});
}

static void tell_jump(const Decoding *decoding, Action action, int units)
{
    int target = decoding->offset + (units + 1) * UNIT;
    decoding->visit(decoding->context, &(Instruction){action, decoding->offset, .target = target});
}

static void decode(const Decoding *decoding, int opcode, int argument)
{
    PyObject *locals = decoding->code->co_localsplusnames, *names = decoding->code->co_names;
    switch (opcode) {
    case LOAD_FAST:
    case LOAD_DEREF:
#if SINCE(14)
    case LOAD_FAST_BORROW:
#endif
#if SINCE(12)
    case LOAD_FAST_CHECK:
    case LOAD_FAST_AND_CLEAR:
    case LOAD_FROM_DICT_OR_DEREF:
#else
    case LOAD_CLASSDEREF:
#endif
#if !SINCE(13)
    case LOAD_CLOSURE:
#endif
        tell(decoding, ACTION_READ, locals, argument);
        break;
    case STORE_FAST:
    case DELETE_FAST:
    case STORE_DEREF:
    case DELETE_DEREF: tell(decoding, ACTION_WRITE, locals, argument); break;
#if SINCE(14)
    case LOAD_FAST_BORROW_LOAD_FAST_BORROW:
#endif
#if SINCE(13)
    case LOAD_FAST_LOAD_FAST:
        tell(decoding, ACTION_READ, locals, argument >> 4);
        tell(decoding, ACTION_READ, locals, argument & 15);
        break;
    case STORE_FAST_LOAD_FAST:
    case STORE_FAST_STORE_FAST:
        tell(decoding, ACTION_WRITE, locals, argument >> 4);
        tell(decoding, opcode == STORE_FAST_LOAD_FAST ? ACTION_READ : ACTION_WRITE, locals,
             argument & 15);
        break;
#endif
    case LOAD_GLOBAL: tell(decoding, ACTION_READ_GLOBAL, names, argument >> 1); break;
    case LOAD_NAME:
#if SINCE(12)
    case LOAD_FROM_DICT_OR_GLOBALS:
#endif
        tell(decoding, ACTION_READ_GLOBAL, names, argument);
        break;
    case STORE_NAME:
    case DELETE_NAME:
    case STORE_GLOBAL:
    case DELETE_GLOBAL: tell(decoding, ACTION_WRITE_GLOBAL, names, argument); break;
#if !SINCE(12)
    case LOAD_METHOD:
#endif
    case LOAD_ATTR: tell(decoding, ACTION_ATTRIBUTE, names, argument >> SINCE(12)); break;
    case JUMP_FORWARD: tell_jump(decoding, ACTION_JUMP, argument); break;
    case JUMP_BACKWARD:
    case JUMP_BACKWARD_NO_INTERRUPT: tell_jump(decoding, ACTION_JUMP, -argument); break;
#if SINCE(12)
    case POP_JUMP_IF_FALSE:
    case POP_JUMP_IF_TRUE:
    case POP_JUMP_IF_NONE:
    case POP_JUMP_IF_NOT_NONE:
#else
    case POP_JUMP_BACKWARD_IF_FALSE:
    case POP_JUMP_BACKWARD_IF_TRUE:
    case POP_JUMP_BACKWARD_IF_NONE:
    case POP_JUMP_BACKWARD_IF_NOT_NONE: tell_jump(decoding, ACTION_BRANCH, -argument); break;
    case POP_JUMP_FORWARD_IF_FALSE:
    case POP_JUMP_FORWARD_IF_TRUE:
    case POP_JUMP_FORWARD_IF_NONE:
    case POP_JUMP_FORWARD_IF_NOT_NONE:
    case JUMP_IF_FALSE_OR_POP:
    case JUMP_IF_TRUE_OR_POP:
#endif
    case FOR_ITER:
    case SEND: tell_jump(decoding, ACTION_BRANCH, argument); break;
#if SINCE(12) && !SINCE(14)
    case RETURN_CONST:
#endif
    case RETURN_VALUE:
    case RAISE_VARARGS:
    case RERAISE: tell_jump(decoding, ACTION_STOP, 0); break;
    case POP_TOP:
    case STORE_ATTR:
    case STORE_SUBSCR: tell_jump(decoding, ACTION_DISCARD, 0); break;
    }
}

/* Six bits in each byte, the highest first. */
static int next_number(const uint8_t **at, const uint8_t *end)
{
    unsigned number = 0;
    for (bool goes_on = true; goes_on && *at < end; (*at)++) {
        number = number << 6 | (**at & 63);
        goes_on = **at & 64;
    }
    return (int)(number % (2 * MOST_UNITS));
}

static void visit_handlers(const Decoding *decoding)
{
    PyObject *table = decoding->code->co_exceptiontable;
    const uint8_t *at = (uint8_t *)PyBytes_AS_STRING(table), *end = at + PyBytes_GET_SIZE(table);
    while (at < end) {
        int start = next_number(&at, end), size = next_number(&at, end);
        int target = next_number(&at, end);
        next_number(&at, end); /* The depth of the stack. */
        decoding->visit(decoding->context,
                        &(Instruction){ACTION_HANDLER, start * UNIT, target * UNIT,
                                       (start + size) * UNIT, NULL});
    }
}

bool visit_instructions(PyCodeObject *code, void (*visit)(void *, const Instruction *),
                        void *context)
{
    /* A later version may read variables by instructions that `decode` does not know. */
    if (SINCE(16) || Py_SIZE(code) > MOST_UNITS)
        return false;
    Decoding decoding = {code, visit, context, 0};
    const uint8_t *units = units_of(code);
    for (int unit = 0, extension = 0; unit < Py_SIZE(code); unit++) {
        int opcode = plain_opcode(units[unit * UNIT]),
            argument = extension | units[unit * UNIT + 1];
        if (opcode < 0)
            return false;
        extension = opcode == EXTENDED_ARG ? (argument & 0xFFFF) << 8 : 0;
        unit += _PyOpcode_Caches[opcode];
        decoding.offset = unit * UNIT;
        decode(&decoding, opcode, argument);
    }
    visit_handlers(&decoding);
    return true;
}

bool decodes_as_python_does(PyCodeObject *code)
{
    PyObject *plain = PyCode_GetCode(code);
    bool matches = plain && PyBytes_GET_SIZE(plain) == Py_SIZE(code) * UNIT;
    const uint8_t *ours = units_of(code), *theirs = plain ? (uint8_t *)PyBytes_AS_STRING(plain) : 0;
    for (int unit = 0; matches && unit < Py_SIZE(code); unit++) {
        int opcode = plain_opcode(ours[unit * UNIT]);
        if (opcode < 0)
            break;
        matches = opcode == theirs[unit * UNIT] && ours[unit * UNIT + 1] == theirs[unit * UNIT + 1];
        unit += _PyOpcode_Caches[opcode];
    }
    Py_XDECREF(plain);
    return matches;
}
