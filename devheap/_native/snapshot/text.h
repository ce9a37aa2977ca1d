/* A finished snapshot as the text of its file, all ASCII, a piece at a time. */
#pragma once

#include "snapshot/taking.h"

enum { TEXT_PIECE_SIZE = 1 << 17 };

/* Start it zeroed. */
typedef struct {
    size_t part, item;
} TextCursor;

/* Gives the length of the next piece; 0 at the end. */
size_t next_text(const Snapshot *snapshot, TextCursor *cursor, char piece[TEXT_PIECE_SIZE]);
