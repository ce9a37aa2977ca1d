"""HOST:PORT as users write it, the socket that listens there, and the names it answers to."""

import errno
import ipaddress
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from devheap.errors import Error, UsageError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 9229
HOST_RULE = "The Host must be a routable IP address or localhost.\n"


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


def is_safe_host(host: str) -> bool:
    """Whether to answer a request with this Host header.

    A web page can point a name of its own at this machine, and then read our answers. Some
    browsers also ask DNS for an address that is not routable, as if it were a name.
    """
    try:
        parts = urlsplit(f"//{host}")
        if parts.hostname != "localhost":
            address = ipaddress.ip_address(parts.hostname or "")
            address = getattr(address, "ipv4_mapped", None) or address
            if address.is_unspecified or address in ipaddress.ip_network("0.0.0.0/8"):
                return False
        return parts.netloc == host and "@" not in host and parts.port != 0
    except ValueError:
        return False
