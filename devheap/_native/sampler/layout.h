/* The recording: a header, and the sections that it lists. devheap/recording/tables.py reads it.
 *
 * A reader skips the kinds of section that it does not know, and the end of an entry that is
 * longer than it expects. So a new table, or a new field at the end of an entry, needs no new
 * version. All numbers are little-endian.
 *
 * mirror.h says how the file stays readable whenever the process dies.
 */
#pragma once

#include <stdint.h>

enum { RECORDING_VERSION = 3 };

typedef enum {
    SECTION_TEXT,    /* Bytes. A string is a 16-bit size, then its UTF-8. */
    SECTION_FRAMES,  /* Frame */
    SECTION_NODES,   /* Node */
    SECTION_CHANGES, /* Change */
    SECTION_STATE,   /* The fields of Header from `flags` to `rss_reading`. */
    SECTION_FACTS,   /* Bytes: `name=value` fields, each ended by NUL. */
    SECTION_POINTS,  /* Point */
    SECTION_RSS,     /* RssReading */
    /* Only in an image, which is a copy that is taken under the lock. */
    SECTION_BLOCKS = 9,  /* Block, in blocks.h */
    SECTION_CPU_SUMMARY, /* In cpu/profiler.c */
    SECTION_CPU_LOG,     /* LogEntry, in cpu/sample_log.h */
    SECTION_TRACE,       /* Bytes, in trace/tracer.c */
    SECTION_COUNT,
} SectionKind;

typedef struct {
    uint32_t kind, entry_size;
    uint64_t offset, count;
} Section;

enum {
    RECORDING_SEALED = 1,       /* Has its blocks. */
    RECORDING_FOLDED = 2,       /* Some stacks went into (other). */
    RECORDING_LOST_HOOKS = 4,   /* Someone took our hooks out for a time. */
    RECORDING_NATIVE = 8,       /* Sees malloc and mmap. */
    RECORDING_COMPLAINED = 16,  /* The user has been told that files cannot be written. */
    RECORDING_ABANDONED = 32,   /* The recorder went on without this file. */
    RECORDING_ENDED = 64,       /* The program ended in an orderly way. */
    RECORDING_EXEC = 128,       /* It ended by replacing itself with another. */
    RECORDING_FORKED = 256,     /* The process began as a copy of its parent. */
    RECORDING_FREE_LISTS = 512, /* Python's free lists could not be found. */
    RECORDING_ARROW = 1 << 10,  /* These allocators are hooked, */
    RECORDING_JEMALLOC = 1 << 11,
    RECORDING_ARROW_UNKNOWN = 1 << 12, /* and these were not as we expected. */
    RECORDING_JEMALLOC_UNKNOWN = 1 << 13,
    RECORDING_IN_CALL = 1 << 14, /* `last_call` has not returned. */
    RECORDING_NATIVE_FRAMES = 1 << 15,
    RECORDING_NO_STACKS = 1 << 16, /* This build of Python failed that check in cpython/proofs.c. */
    RECORDING_NO_LABELS = 1 << 17,
    RECORDING_NO_PAGE_MAP = 1 << 18, /* The kernel would not say which pages are resident. */
    RECORDING_ONLY_NUMPY = 1 << 20,  /* Of native memory, it sees only numpy's arrays. */
};

typedef enum { FRAME_PYTHON, FRAME_INLINED, FRAME_SYNTHETIC, FRAME_NATIVE } FrameKind;

/* A native frame's name is its library's base and end, in 16 hex digits each, and then the build
 * id. Its file is the library's, and its line is its address less that base. */
typedef struct {
    uint32_t name, file; /* Offsets into the text. */
    int32_t line;
    uint32_t kind;
    uint32_t outer; /* The frame that an inlined one lies in. */
} Frame;

/* Where memory came from. */
typedef enum {
    MEMORY_PYTHON,
    MEMORY_FRAMES, /* Python's frame stacks. */
    MEMORY_MALLOC,
    MEMORY_MAPPING,
    MEMORY_LIBRARY, /* An allocator that is built into a library, block by block. */
    MEMORY_PAGES,   /* Any other such allocator, by resident pages. */
    MEMORY_KIND_COUNT,
    /* No memory: the node's live bytes are how often its labels have been entered. */
    LABEL_COUNTER = 254,
} MemoryKind;

typedef struct {
    uint64_t bytes;
    uint64_t count;  /* In 256ths of a block, because a sample stands for a fraction of some. */
    double variance; /* Of `bytes`. */
} Tally;

/* Samples with one stack but other labels, or another kind of memory, go to sibling nodes. */
typedef struct {
    uint32_t parent, frame;
    uint32_t labels; /* Text: keys and values by turns, each ended by NUL. */
    uint16_t memory;
    uint16_t is_collected; /* The garbage collector has freed one of its samples. */
    Tally live, allocated;
    /* A node that has not changed since the last peak has an old stamp, and its peak is its
     * `live`. The first change after a peak saves that here. */
    Tally at_peak;
    uint64_t stamp;
    uint64_t untouched;    /* Of `allocated`, the bytes of huge blocks that never had a page. */
    float level;           /* Its live bytes at the last point, while `next_changed` is not 0. */
    uint32_t next_unsaved; /* In a list of those that the file lacks. */
    uint64_t floor;        /* The least since the last point, if `point_stamp` is the header's. */
    uint32_t next_changed, point_stamp;
} Node;

/* A moment in the history. Its changes follow those of the point before, up to `change_end`. */
typedef struct {
    uint64_t time, activity, live, rss, change_end;
    uint64_t highest, highest_rss; /* Since the point before. */
    uint32_t is_regular;           /* One of those that are evenly spaced in `activity`. */
    uint32_t threads;              /* 0 if unknown. */
} Point;

/* A node's live bytes at a point, and the least since the point before. Where a point has no
 * change for a node, both are as the node's level was. */
typedef struct {
    uint32_t node;
    float level, floor;
} Change;

/* devheap/recording/spikes.py has the same bound on a spike. */
enum { MOST_POINTS = 320, LEAST_SPIKE = 32 << 20 };

typedef enum { IN_MALLOC_HEAP, IN_RESERVATION, ELSEWHERE, PLACE_COUNT } BlockPlace;

/* Separate measurements, in bytes, from which devheap/recording/rss.py makes the parts of RSS. */
typedef struct {
    uint64_t time;
    /* From the kernel. `shared` is the anonymous memory that a fork has not yet had to copy. */
    uint64_t rss, anonymous, shared, anonymous_at_fork, reserved_at_start;
    uint64_t files, static_data, stacks, own;
    /* From the allocators. */
    uint64_t pools_used, pools_free, malloc_used, malloc_mapped, malloc_free;
    /* From the samples. */
    uint64_t small_python, padding;
    uint64_t sampled[MEMORY_KIND_COUNT];
    /* What the page ledger counts is in none of these. */
    struct {
        uint64_t resident, sampled, python, untouched;
    } places[PLACE_COUNT];
    uint64_t just_allocated; /* Of the untouched bytes, those of the last few blocks. */
} RssReading;

/* Times are nanoseconds since `start_date`, unless they say otherwise. */
typedef struct {
    char notice[128]; /* For whoever opens the file as text. */
    uint64_t version, section_count;
    Section sections[SECTION_COUNT];

    uint64_t flags, pid, parent, interval, depth;
    uint64_t start_date, start_time; /* Since 1970, and by the monotonic clock. */
    uint64_t duration;
    uint64_t live, peak;
    uint64_t peak_stamp; /* Rises with each new peak. */
    uint64_t activity;   /* The bytes allocated so far. */
    uint64_t rss, peak_rss;
    uint64_t last_call;     /* The node of a call into a library whose pages we count, or 0. */
    uint64_t history_edits; /* Odd while the history is being thinned. */
    uint64_t point_stamp;   /* Rises with each new point. */
    uint64_t highest, highest_rss;           /* Since the last point. */
    uint64_t dropped_peaks, highest_dropped; /* See outline.h. */
    uint64_t saved_time;                     /* When the file was last brought up to date. */
    uint64_t last_full_collection;           /* When it began, or 0. */
    uint64_t history_step, next_point_at, first_changed;

    RssReading rss_reading;
} Header;
