/* pymalloc's own account of its pools. Both functions need the GIL. */
#pragma once

enum { POOL_REPORT_SIZE = 4096 };

/* Must come before any of our hooks. */
void pools_remember_allocator(void);

/* The text that `sys._debugmallocstats` prints, or "" if objects do not come from pymalloc. */
void pools_report(char report[POOL_REPORT_SIZE]);
