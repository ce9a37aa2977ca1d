#include "system/sockets.h"

#include <errno.h>
#include <limits.h>
#include <winsock2.h>

static ptrdiff_t checked(ptrdiff_t result)
{
    if (result < 0)
        errno = WSAGetLastError() == WSAEWOULDBLOCK ? EAGAIN : ECONNRESET;
    return result;
}

/* Its own port tells it from a later socket that has the same number. */
static uint64_t port_of(intptr_t number)
{
    union {
        struct sockaddr_storage any;
        struct sockaddr_in internet; /* The port is in the same place for IPv6. */
    } address;
    int size = sizeof address;
    return getsockname((SOCKET)number, (void *)&address, &size) == 0 ? address.internet.sin_port
                                                                     : 0;
}

bool socket_adopt(intptr_t number, SystemSocket *adopted)
{
    SetHandleInformation((HANDLE)number, HANDLE_FLAG_INHERIT, 0);
    *adopted = (SystemSocket){.number = number, .inode = port_of(number)};
    return checked(ioctlsocket((SOCKET)number, FIONBIO, &(u_long){1})) == 0;
}

bool socket_is_ours(const SystemSocket *socket)
{
    if (port_of(socket->number) == socket->inode)
        return true;
    errno = EBADF;
    return false;
}

bool socket_wait(const SystemSocket *socket, bool to_write, int milliseconds)
{
    WSAPOLLFD wanted = {(SOCKET)socket->number, to_write ? POLLOUT : POLLIN, 0};
    return WSAPoll(&wanted, 1, milliseconds) > 0;
}

intptr_t socket_accept(const SystemSocket *socket)
{
    intptr_t number = checked((intptr_t)accept((SOCKET)socket->number, NULL, NULL));
    BOOL on = TRUE;
    if (number >= 0) {
        setsockopt((SOCKET)number, IPPROTO_TCP, TCP_NODELAY, (char *)&on, sizeof on);
        setsockopt((SOCKET)number, SOL_SOCKET, SO_KEEPALIVE, (char *)&on, sizeof on);
    }
    return number;
}

ptrdiff_t socket_receive(const SystemSocket *socket, char *bytes, size_t size)
{
    return checked(recv((SOCKET)socket->number, bytes, (int)size, 0));
}

ptrdiff_t socket_send(const SystemSocket *socket, const char *bytes, size_t size)
{
    return checked(send((SOCKET)socket->number, bytes, size < INT_MAX ? (int)size : INT_MAX, 0));
}

void socket_shut_down(const SystemSocket *socket)
{
    shutdown((SOCKET)socket->number, SD_BOTH);
}

void socket_close(const SystemSocket *socket)
{
    closesocket((SOCKET)socket->number);
}
