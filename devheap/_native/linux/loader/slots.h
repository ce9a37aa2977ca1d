/* Decides, for one library, which of its import slots get our hooks. For imports.c. */
#pragma once

#include "linux/loader/imports.h"

/* Fills in each import's `real` from the slots of devheap itself. */
void slots_learn_real(const Elf *own, ImportGroup *groups);

/* Redirects the groups that have users, and restores the others. False if a write was refused. */
bool slots_update(Library *library, ImportGroup *groups);

/* A slot in libc that we have redirected, to tell later whether anyone has written over it. */
bool slots_are_intact(void);
