/* Decides when to scan the page ledger and when to read what RSS is made of.
 *
 * We have no thread and no timer. So each sample, each mapping and each return from a library
 * looks at the clock, then at RSS, and does the costly work only if RSS has moved and the work has
 * not used up its share of the time. All of these take the lock.
 */
#pragma once

#include "linux/loader/libraries.h"
#include "system/native.h"

/* Around a call, without the GIL, into a library whose pages the ledger counts. */
void residency_call_begins(void);
void residency_call_ends(void);

/* For the hooks on mappings. The first is false if the mapping should be counted whole. */
bool residency_note_mapping(void *start, size_t size, bool only_reserves, Library *caller);
/* True if the range was in the ledger. */
bool residency_note_unmapping(void *start, size_t size);
void residency_before_release(void);
