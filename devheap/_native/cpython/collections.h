/* Notices full collections without `gc.callbacks`, which the program can see and empty. Up to
 * 3.13, each of them opens the free lists again. These need the GIL. */
#pragma once

#include <stdbool.h>

/* `notice` runs inside each full collection, and now and then besides. It must not allocate. */
void collections_watch(void (*notice)(void));
void collections_unwatch(void);

bool collection_is_under_way(void);
/* The same, but false where full collections may go unnoticed. It needs no GIL. */
bool watched_collector_is_running(void);

/* For when a collection has gone unnoticed, as all do after `gc.freeze`. Safe inside the main
 * interpreter's object allocator. */
void collections_renew_watch(void);
