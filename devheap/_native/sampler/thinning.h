/* Spends fewer samples on lines whose memory has always been freed again.
 *
 * Most samples die young, after we have paid for their stacks. So a line that has freed much and
 * holds nothing is sampled at THINNING times the interval, and each of its samples counts for that
 * much more. The estimates stay unbiased, and each sample carries its own variance. As soon as the
 * line holds something, it is back at the full rate: each interval's worth that it holds doubles
 * what it must have freed. A leak so gets one or two heavy samples, and then the usual ones.
 */
#pragma once

#include "sampler/store.h"

enum { THINNING = 8, LEAST_FREED_INTERVALS = 16 };

static inline bool thinning_applies(const LineUse *line, uint64_t interval)
{
    uint64_t held = line->live / interval;
    return held < 32 && line->freed >> held >= LEAST_FREED_INTERVALS * interval;
}
