/* The files of recordings. Paths are bytes, as `os.fsencode` gives them. A function that returns an
 * int gives 0 or an errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum { LONGEST_PATH = 4096 };

/* What follows the last separator. */
const char *file_name_in(const char *path);

/* Makes a private file, where nothing has that name yet. */
int file_create(const char *path, const void *bytes, size_t size);
int file_replace(const char *from, const char *to);
int file_remove(const char *path);

/* Makes a private file of `size` bytes, which has `bytes` at `offset`, and maps it. It counts as in
 * use until it is unmapped. Unlike a pid, that means the same in every container. */
int file_create_mapped(const char *path, size_t size, size_t offset, const void *bytes,
                       size_t count, char **mapping);
void file_unmap(char *mapping, size_t size);
/* Takes its pages out of RSS. They stay in the file. */
void file_release_pages(char *mapping, size_t size);
/* Whether a file must be unmapped before another can take its name. */
extern const bool MAPPING_HOLDS_NAME;

typedef struct {
    void *start;
    size_t size;
} Destination;

/* Copies bytes to several places in a mapped file. False, rather than SIGBUS, if the file is too
 * short or the disk is full, on systems that can tell. */
bool file_scatter(const void *bytes, size_t size, const Destination *places, int count);

/* Reads part of a file that is not in use. EWOULDBLOCK if it is. */
int file_read_unused(const char *path, size_t offset, void *bytes, size_t size);

typedef struct {
    uint64_t size, changed;
    bool may_be_recording;
} FileStatus;

bool file_status(const char *path, FileStatus *status);
/* About how many names a folder has, without listing it; 0 where that is unknown. */
uint64_t folder_size(const char *path);
void folder_visit(const char *path, void (*visit)(const char *name, void *), void *context);
/* Makes it if need be. False unless it is a folder of this user's. */
bool folder_make_private(const char *path);

/* Between the two, this thread cannot be cancelled. The first returns what the second needs. */
int files_begin(void);
void files_end(int before);

/* A stream whose first `size` bytes are in the buffer once it is closed. It calls malloc. */
FILE *system_open_buffer(char *buffer, size_t size);
