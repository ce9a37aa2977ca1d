/* Sockets that never block. A failure gives -1 or false and sets errno, to EAGAIN if the call would
 * have had to wait. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    intptr_t number;
    uint64_t device, inode;
} SystemSocket;

/* Takes over a socket, which may get another number. */
bool socket_adopt(intptr_t number, SystemSocket *adopted);
/* A program may close any descriptor, and open a file of its own under that number. */
bool socket_is_ours(const SystemSocket *socket);

/* Waits until it can be written or read, which takes nothing from it. */
bool socket_wait(const SystemSocket *socket, bool to_write, int milliseconds);
intptr_t socket_accept(const SystemSocket *socket);
ptrdiff_t socket_receive(const SystemSocket *socket, char *bytes, size_t size);
ptrdiff_t socket_send(const SystemSocket *socket, const char *bytes, size_t size);
void socket_shut_down(const SystemSocket *socket);
void socket_close(const SystemSocket *socket);
