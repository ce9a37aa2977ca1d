/* Held for each change to Python's allocators, so that no two are made at once. */
#pragma once

void hooks_lock(void);
void hooks_unlock(void);
