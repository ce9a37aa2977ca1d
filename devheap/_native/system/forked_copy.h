/* A copy of this process that the program does not learn of: no fork handler runs, no SIGCHLD
 * comes, and `wait` passes it by. Other threads' locks stay taken in it, malloc's among them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* As `fork`, but a failure is the negated errno, and -ENOSYS where there is no such fork. The copy
 * has none of the program's descriptors, hears no signal but SIGALRM and SIGKILL, and is the first
 * that the kernel kills for memory. */
int copy_fork(void);
/* Has the copy killed after so many seconds, or with 0 never. */
void copy_limit_time(unsigned seconds);
_Noreturn void copy_exit(int status);

/* Its exit status, or the negated number of the signal that it died of. */
int copy_wait(int pid);
/* The same without waiting. False while it runs. */
bool copy_has_ended(int pid, int *status);
void copy_kill(int pid);

/* A file that appears whole or not at all. `draft` is a free name in the same folder. */
typedef struct {
    const char *folder, *draft, *path;
    int descriptor;
    bool has_name;
} CopyFile;

/* Only its owner can read it. All give 0 or an errno. */
int copy_file_open(CopyFile *file);
int copy_file_write(CopyFile *file, const void *bytes, size_t size);
int copy_file_finish(CopyFile *file);
