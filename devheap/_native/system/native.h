/* What a system may add to a sampler: the memory of C code, its stacks, and the parts of RSS. */
#pragma once

#include "sampler/recorder.h"

/* These wait for the loader, so must not have the GIL. The first gives a recording's flags for what
 * it sees. Each call that gives any needs its `native_hooks_remove`. */
uint64_t native_hooks_install(void);
void native_hooks_remove(void);
void native_hooks_repair(void);
/* False once another tool, such as memray, has written over them. */
bool native_hooks_are_intact(void);

/* Hooks that go into Python objects. These need the GIL. */
void native_hooks_install_in_python(void);
void native_hooks_remove_from_python(void);

/* Around a recorder's run. These need the GIL. */
void residency_watch_begin(Recorder *recorder);
void residency_watch_end(void);
/* A recorder has a file, which may be read at any time, so it needs readings as it runs. */
void residency_note_file(void);
/* Brings the reading of RSS up to date: roughly and in a few milliseconds, or for the last time,
 * exactly and whatever that costs. */
void residency_measure(bool is_last);
/* Only what is counted by pages. It needs no GIL, and is safe in a signal handler. */
void residency_measure_ledger(bool is_last);
