#include "cpython/internals.h"

#if PY_VERSION_HEX < 0x030D0000
#define NEED_OPCODE_TABLES
#include <internal/pycore_opcode.h>
#endif

#include "cpython/specialisation.h"

#if PY_VERSION_HEX < 0x030C0000
#define GENERIC(name) [name##_ADAPTIVE] = #name
#else
#define GENERIC(name) [name] = #name
#endif

/* Calls and loops are left out: their time is that of the C code which they run. */
static const char *const NAMES[256] = {
    GENERIC(BINARY_OP),     GENERIC(COMPARE_OP),   GENERIC(LOAD_ATTR),       GENERIC(LOAD_GLOBAL),
    GENERIC(STORE_ATTR),    GENERIC(STORE_SUBSCR), GENERIC(UNPACK_SEQUENCE),
#if PY_VERSION_HEX < 0x030C0000
    GENERIC(LOAD_METHOD),
#endif
#if PY_VERSION_HEX < 0x030E0000
    GENERIC(BINARY_SUBSCR),
#endif
};

/* The low bits of an instruction's counter rise with each failure, and say how long it waits
 * before the next try. These mean about 500 runs. */
#if PY_VERSION_HEX >= 0x030F0000
enum { BACKOFF_FIELD = 7, LONG_BACKOFF = 5, NEVER_TRIES = 7 };
#else
enum { BACKOFF_FIELD = 15, LONG_BACKOFF = 9, NEVER_TRIES = 15 };
#endif

/* Before 3.13, a frame whose call has just returned points into that call's cache. */
static bool begins_instruction(const Site *site)
{
#if PY_VERSION_HEX < 0x030D0000
    const _Py_CODEUNIT *units = _PyCode_CODE((PyCodeObject *)site->code);
    int at = 0;
    while (at < site->index)
        at += 1 + _PyOpcode_Caches[_PyOpcode_Deopt[_Py_OPCODE(units[at])]];
    return at == site->index;
#else
    return true;
#endif
}

const char *unspecialised_name(const Site *site, const void *instruction)
{
    const uint8_t *bytes = instruction;
    const char *name = bytes ? NAMES[bytes[0]] : NULL; /* Another thread may rewrite it. */
    if (name == NULL || !begins_instruction(site))
        return "";
    uint16_t counter;
    memcpy(&counter, bytes + sizeof(_Py_CODEUNIT), sizeof counter);
    int backoff = counter & BACKOFF_FIELD;
    return backoff >= LONG_BACKOFF && backoff != NEVER_TRIES ? name : "";
}
