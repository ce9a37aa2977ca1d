#include "posix/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system/sockets.h"

/* High, so that the program's own files get the numbers that they would get without us. */
enum { LOWEST_NUMBER = 300 };

bool socket_adopt(intptr_t number, SystemSocket *adopted)
{
    int moved = fcntl((int)number, F_DUPFD_CLOEXEC, LOWEST_NUMBER);
    if (moved >= 0) {
        close((int)number);
        number = moved;
    }
    struct stat status;
    if (fstat((int)number, &status) < 0)
        return false;
    fcntl((int)number, F_SETFD, FD_CLOEXEC);
    fcntl((int)number, F_SETFL, O_NONBLOCK);
    *adopted = (SystemSocket){number, (uint64_t)status.st_dev, status.st_ino};
    return true;
}

bool socket_is_ours(const SystemSocket *socket)
{
    struct stat status;
    if (fstat((int)socket->number, &status) == 0 && (uint64_t)status.st_dev == socket->device &&
        status.st_ino == socket->inode)
        return true;
    errno = EBADF;
    return false;
}

bool socket_wait(const SystemSocket *socket, bool to_write, int milliseconds)
{
    struct pollfd wanted = {(int)socket->number, to_write ? POLLOUT : POLLIN, 0};
    return poll(&wanted, 1, milliseconds) > 0;
}

intptr_t socket_accept(const SystemSocket *socket)
{
    int number = accept((int)socket->number, NULL, NULL), on = 1;
    if (number >= 0) {
        setsockopt(number, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        setsockopt(number, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    }
    return number;
}

ptrdiff_t socket_receive(const SystemSocket *socket, char *bytes, size_t size)
{
    return recv((int)socket->number, bytes, size, 0);
}

/* The program may have given SIGPIPE its default back. */
ptrdiff_t socket_send(const SystemSocket *socket, const char *bytes, size_t size)
{
    return send((int)socket->number, bytes, size, MSG_NOSIGNAL);
}

void socket_shut_down(const SystemSocket *socket)
{
    shutdown((int)socket->number, SHUT_RDWR);
}

void socket_close(const SystemSocket *socket)
{
    close((int)socket->number);
}
