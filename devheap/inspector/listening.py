"""The server: one port, and a thread for each connection."""

import errno
import ipaddress
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self

from devheap.capture.extension import core, unobserved
from devheap.capture.snapshot_scope import hiding_imports
from devheap.capture.threads import start_unseen_thread
from devheap.capture.unpatched import thread, time
from devheap.inspector.address import DEFAULT_PORT, LOOPBACK, Address
from devheap.inspector.requirements import check_requirements
from devheap.system import after_fork_in_child

# Import everything now: on our thread, beside a busy program, it would take many seconds.
with unobserved(), hiding_imports():
    check_requirements()
    from devheap.inspector.transport import Connection, Site

MOST_CONNECTIONS = 32

running_servers: list["Server"] = []


def _say(message: str) -> None:
    with suppress(OSError, ValueError):
        if sys.stderr is not None:
            print(f"devheap: {message}", file=sys.stderr, flush=True)


class Server:
    """Serves from its creation until `close`, or the end of its `with` block."""

    def __init__(
        self, address: Address, redact: bool = False, say: Callable[[str], object] = _say
    ) -> None:
        listener = address.listen()
        self.host: str = listener.getsockname()[0]
        self.port: int = listener.getsockname()[1]
        self._listener = core.Socket(listener.detach())
        self._say = say
        self._awaited = thread.allocate_lock()
        self._awaited.acquire()
        self._site = Site(redact, self._let_program_run)
        self.url = f"ws://{Address(self.host, self.port)}/{self._site.id}"
        self._connections: list[Connection] = []
        running_servers.append(self)
        start_unseen_thread(self._accept)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop listening, and end every connection with its recordings."""
        with unobserved():
            if self in running_servers:
                running_servers.remove(self)
            for each in [self._listener, *(each.socket for each in self._connections.copy())]:
                each.shut_down()  # Unlike closing, this wakes its thread.
            self._listener.close()

    def wait_for_client(self) -> None:
        """Block until DevTools has connected."""
        with self._awaited:
            pass

    def announcement(self) -> list[str]:
        address = Address(self.host, self.port)
        lines = [f"listening on {self.url}; open chrome://inspect, or run: devheap open {address}"]
        if not ipaddress.ip_address(self.host).is_loopback:
            lines.append(
                f"warning: anyone who can reach {address} can read this program's memory, with no "
                "password; prefer 127.0.0.1 and an ssh tunnel"
            )
        return lines

    def _let_program_run(self) -> None:
        with suppress(RuntimeError):
            self._awaited.release()

    def _accept(self) -> None:
        while self in running_servers:
            try:
                client = self._listener.accept()
            except OSError as error:
                if error.errno == errno.EBADF and self in running_servers:
                    self.close()
                    self._say(
                        f"the program closed our socket, so port {self.port} is no longer served"
                    )
                time.sleep(0.2)  # The program may be out of file descriptors for now.
                continue
            try:
                if len(self._connections) >= MOST_CONNECTIONS or self not in running_servers:
                    raise ConnectionRefusedError
                start_unseen_thread(partial(self._serve, client))
            except (OSError, RuntimeError, MemoryError):
                client.close()

    def _serve(self, client: core.Socket) -> None:
        connection = Connection(client, self._site)
        self._connections.append(connection)
        try:
            if self in running_servers:
                # No error that a client causes may reach the program.
                with suppress(Exception):
                    connection.serve()
        finally:
            self._connections.remove(connection)
            connection.close()


def _leave_to_parent() -> None:
    """A child would keep the port busy, and record for a client that it cannot answer."""
    while running_servers:
        server = running_servers.pop()
        server._listener.close()
        while server._connections:
            server._connections.pop().close()


after_fork_in_child(_leave_to_parent)


def listen(port: int = DEFAULT_PORT, host: str = LOOPBACK, *, redact: bool = False) -> Server:
    """Let Chrome DevTools connect to this process. Whoever connects can read its memory.

    Port 0 picks a free one. `redact` keeps strings, numbers and dict keys from the client.
    """
    with unobserved():
        server = Server(Address.parse(f"{host}:{port}"), redact)
        for line in server.announcement():
            _say(line)
    return server
