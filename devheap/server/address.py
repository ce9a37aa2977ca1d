"""HOST:PORT as users write it, and the socket that listens there."""

import errno
import socket
from typing import NamedTuple

from devheap.errors import Error, UsageError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 9229


class Address(NamedTuple):
    host: str = LOOPBACK
    port: int = DEFAULT_PORT

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str) -> "Address":
        """From HOST:PORT, PORT or HOST."""
        host, colon, port = text.rpartition(":")
        if not colon or text.endswith("]"):
            host, port = ("", text) if text.isdecimal() else (text, str(DEFAULT_PORT))
        if not (port.isascii() and port.isdecimal() and len(port) < 6 and int(port) < 65536):
            raise UsageError(f"{text!r} is not an address; write it like 127.0.0.1:9229, or 9229")
        # DevTools' own security policy blocks the name.
        return cls(LOOPBACK if host in ("", "localhost") else host.strip("[]"), int(port))

    def listen(self) -> socket.socket:
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            return socket.create_server(self, family=family)
        except (OSError, TypeError) as error:
            is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
            cause = "the port is in use" if is_taken else str(error).partition(" (while")[0]
            raise Error(
                f"cannot listen on {self}: {cause}; choose another, or port 0 for a free one"
            ) from None
