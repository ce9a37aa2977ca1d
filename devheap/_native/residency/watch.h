/* Decides when to scan the page ledger and when to read what RSS is made of.
 *
 * We have no thread and no timer. So each sample, each mapping and each return from a library
 * looks at the clock, then at RSS, and does the costly work only if RSS has moved and the work has
 * not used up its share of the time. All of these take the lock.
 */
#pragma once

#include "platform/libraries.h"
#include "sampler/recorder.h"

/* Around a recorder's run. These two need the GIL. */
void residency_watch_begin(Recorder *recorder);
void residency_watch_end(void);
/* A recorder has a file, which may be read at any time, so it needs readings as it runs. */
void residency_note_file(void);

/* Brings the ledger and the reading up to date: roughly and in a few milliseconds, or for the last
 * time, exactly and whatever that costs. Needs the GIL. */
void residency_measure(bool is_last);
/* Only what is safe in a signal handler. */
void residency_measure_ledger(bool is_last);

/* Around a call, without the GIL, into a library whose pages the ledger counts. */
void residency_call_begins(void);
void residency_call_ends(void);

/* For the hooks on mappings. The first is false if the mapping should be counted whole. */
bool residency_note_mapping(void *start, size_t size, bool only_reserves, Library *caller);
/* True if the range was in the ledger. */
bool residency_note_unmapping(void *start, size_t size);
void residency_before_release(void);
