#pragma once

/* An errno in words. strerror may allocate and take a lock. */
const char *cause_of(int error);
