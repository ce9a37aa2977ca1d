/* Chooses the points of a history that keep the outline of its curve: every rise and fall while
 * there is room, and then the highest and the latest. */
#pragma once

#include <stdbool.h>

#include "sampler/layout.h"

/* A rise and fall that there was no room for. */
typedef struct {
    uint64_t count, highest;
} DroppedPeaks;

/* Clears `is_kept` for points that are not regular, until at most `most` of those are left. It
 * leaves no gap of over `longest_gap` where it can help it. */
DroppedPeaks outline_choose(const Point *points, int count, int most, uint64_t longest_gap,
                            bool is_kept[MOST_POINTS]);
