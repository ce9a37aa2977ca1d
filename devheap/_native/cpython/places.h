/* What a site is called, and where it is in the source. Nothing here allocates or needs the GIL,
 * but the code object must be alive. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MOST_LEVELS = 8, LONGEST_NAME = 1024, LONGEST_FILE = 4096 };

/* Level 0 is the function. Each further level is a comprehension that was inlined into the one
 * before it, and that has a frame of its own on 3.11. */
typedef struct {
    int level_count;
    struct {
        int line;       /* Running in this level. */
        int first_line; /* Where the level is defined. */
        const char *kind;
    } levels[MOST_LEVELS];
} Place;

void place_find(const void *code, int index, Place *place);

/* These write UTF-8, lone surrogates included, cut to fit, and return its size. */
size_t place_name(const void *code, const Place *place, int level, char name[LONGEST_NAME]);
size_t place_file(const void *code, char file[LONGEST_FILE]);

typedef enum {
    PROGRAM_CODE,
    OWN_CODE,
    /* Our function `run_user_code`: what it calls is the program's again. */
    OWN_ENTRY_CODE,
} Ownership;

/* Code whose file name begins with the str `folder` is ours. Keeps a reference to it. */
void place_set_own_folder(void *folder);
Ownership place_ownership(const void *code);
/* Our middlewares run as part of the program, but a heap profile leaves their frames out. */
bool place_is_labelling(const void *code);
