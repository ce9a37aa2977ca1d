/* What the files of this folder share. */
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <stdbool.h>
#include <windows.h>

/* From the UTF-8 that `os.fsencode` gives. False if it does not fit. */
bool windows_widen(const char *text, wchar_t *wide, int capacity);
/* The errno nearest to `GetLastError`. */
int windows_errno(void);
bool windows_write_all(HANDLE file, const void *bytes, size_t size);
