/* What the files for POSIX share with those for Linux, and with those that stand in for them. */
#pragma once

#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

uint64_t posix_read_clock(clockid_t clock);
bool posix_write_all(int descriptor, const void *bytes, size_t size);

/* Whether that descriptor, 1 or 2, is still one of the two files that they were. */
bool posix_stream_is_ours(int stream);

/* Makes a new file that long. Where `file_scatter` cannot tell a full disk, also reserves its
 * space. Gives 0 or an errno. */
int posix_size_for_scatter(int descriptor, size_t size);
/* A lock that lasts while the file is open or mapped. False if another process has it. */
bool posix_lock_file(int descriptor, bool is_exclusive);

int posix_add_stand_ins(PyObject *os, PyObject *signal);
