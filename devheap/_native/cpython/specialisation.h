/* The nearest thing that CPython has to V8's reason for deoptimising a function. */
#pragma once

#include "cpython/stack.h"

/* The name of the site's instruction if the interpreter has tried again and again to specialise
 * it and has failed, or else "". `instruction` is the copy of it that is running. */
const char *unspecialised_name(const Site *site, const void *instruction);
