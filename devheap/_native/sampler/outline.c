#include "sampler/outline.h"

#include <math.h>

/* The last few are always kept, and so are the latest peaks. */
enum { LAST_FEW = 4, LATEST = 32, NONE = -1 };
/* A point that is this near the line between its neighbours adds only detail. */
#define DETAIL 0.08f

typedef struct {
    const Point *points;
    bool *is_kept;
    int count, spare; /* `spare` is how many must still go. */
    uint64_t longest_gap;
    int16_t before[MOST_POINTS], after[MOST_POINTS];
    float cost[MOST_POINTS];
} Outline;

static float level(const Outline *outline, int at)
{
    return (float)(int64_t)outline->points[at].live;
}

static bool may_go(const Outline *outline, int at)
{
    return at > 0 && at < outline->count - LAST_FEW && outline->is_kept[at] &&
           !outline->points[at].is_regular;
}

/* How far the curve would move without the point, as a share of its height there. */
static float detail_of(const Outline *outline, int at)
{
    if (!may_go(outline, at))
        return INFINITY;
    int first = outline->before[at], last = outline->after[at];
    const Point *points = outline->points;
    uint64_t gap = points[last].time - points[first].time;
    float part = (float)(int64_t)(points[at].time - points[first].time) / (float)(int64_t)(gap + 1);
    float line = level(outline, first) + (level(outline, last) - level(outline, first)) * part;
    float detail = fabsf(level(outline, at) - line) / (fmaxf(level(outline, at), line) + 0x1p24f);
    return gap > outline->longest_gap ? detail + DETAIL : detail;
}

static void drop(Outline *outline, int at)
{
    outline->is_kept[at] = false;
    outline->cost[at] = INFINITY;
    outline->after[outline->before[at]] = outline->after[at];
    outline->before[outline->after[at]] = outline->before[at];
    outline->spare--;
}

static int cheapest(const Outline *outline, float limit)
{
    int found = NONE;
    for (int at = 0; at < outline->count; at++) {
        if (outline->cost[at] < limit)
            limit = outline->cost[found = at];
    }
    return found;
}

static void drop_detail(Outline *outline, float limit)
{
    for (int at = 0; at < outline->count; at++)
        outline->cost[at] = detail_of(outline, at);
    for (int at; outline->spare > 0 && (at = cheapest(outline, limit)) != NONE;) {
        drop(outline, at);
        outline->cost[outline->before[at]] = detail_of(outline, outline->before[at]);
        outline->cost[outline->after[at]] = detail_of(outline, outline->after[at]);
    }
}

/* How far the curve falls, on the side where it falls less, before it passes this point again. */
static float prominence_of(const Outline *outline, int top)
{
    float height = level(outline, top), left = height, right = height;
    for (int at = top; (at = outline->before[at]) != NONE && level(outline, at) < height;)
        left = fminf(left, level(outline, at));
    for (int at = top; (at = outline->after[at]) < outline->count && level(outline, at) <= height;)
        right = fminf(right, level(outline, at));
    return height - fmaxf(left, right);
}

static void drop_peak(Outline *outline, int top, float foot)
{
    int at = top;
    while (level(outline, outline->before[at]) > foot)
        at = outline->before[at];
    for (; level(outline, at) > foot; at = outline->after[at]) {
        if (may_go(outline, at))
            drop(outline, at);
    }
}

static DroppedPeaks drop_lowest_peaks(Outline *outline, int most_points)
{
    DroppedPeaks dropped = {0};
    for (int at = outline->count, later = 0; at-- > 0; later += may_go(outline, at)) {
        float prominence = later >= LATEST && may_go(outline, at) ? prominence_of(outline, at) : 0;
        outline->cost[at] = prominence > 0 ? prominence : INFINITY;
    }
    int enough = outline->spare - most_points;
    for (int top; outline->spare > enough && (top = cheapest(outline, INFINITY)) != NONE;) {
        float prominence = prominence_of(outline, top);
        outline->cost[top] = INFINITY;
        if (prominence < level(outline, top) * 0.001f)
            continue;
        drop_peak(outline, top, level(outline, top) - prominence * 0.9f);
        if (prominence >= LEAST_SPIKE && prominence >= level(outline, top) / 4) {
            dropped.count++;
            if (outline->points[top].live > dropped.highest)
                dropped.highest = outline->points[top].live;
        }
    }
    return dropped;
}

DroppedPeaks outline_choose(const Point *points, int count, int most, uint64_t longest_gap,
                            bool is_kept[MOST_POINTS])
{
    static Outline outline; /* Under the lock. A thread's stack may be small. */
    outline = (Outline){points, is_kept, count, -most, longest_gap, {0}, {0}, {0}};
    for (int at = 0; at < count; at++) {
        is_kept[at] = true;
        outline.before[at] = (int16_t)(at - 1);
        outline.after[at] = (int16_t)(at + 1);
        outline.spare += !points[at].is_regular;
    }
    DroppedPeaks dropped = {0};
    drop_detail(&outline, DETAIL);
    /* The points at the foot of a peak that has gone are then mere detail. */
    for (int tries = 0; tries < 4 && outline.spare > 0; tries++) {
        DroppedPeaks more = drop_lowest_peaks(&outline, (outline.spare + 1) / 2);
        dropped.count += more.count;
        dropped.highest = more.highest > dropped.highest ? more.highest : dropped.highest;
        drop_detail(&outline, DETAIL);
    }
    drop_detail(&outline, INFINITY);
    return dropped;
}
