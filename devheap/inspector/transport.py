"""One connection: a discovery request over HTTP, or a WebSocket that carries a session.

`websockets` parses and frames; we only move the bytes. Its own servers would bring an event loop
or `threading`'s threads into the program. We send no pings or fragments, which stall the relay
behind chrome://inspect.
"""

import logging
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import State
from websockets.server import ServerProtocol

from devheap import __version__
from devheap.capture.extension import core
from devheap.capture.unpatched import time
from devheap.formats.devtools.encoding import dumps
from devheap.inspector.address import HOST_RULE, LOOPBACK, is_safe_host
from devheap.inspector.domains.scripts import file_url, main_script
from devheap.inspector.protocol import Target, front_end_url
from devheap.inspector.session import InspectorSession, describe_protocol

LONGEST_MESSAGE = 2**20
_HANDSHAKE_SECONDS = 5
_STALL_SECONDS = 120
_TICK_SECONDS = 0.2

# Tools and chrome://inspect send no origin. The last is DevTools on a browser's debugging port.
_ORIGINS = [None, re.compile(r"devtools://devtools|http://127\.0\.0\.1:\d+")]
# Not from `getLogger`, so that it never logs to the program's handlers.
_SILENT = logging.Logger("devheap", logging.CRITICAL + 1)


@dataclass
class Site:
    """What the connections of one server share."""

    redact: bool
    let_program_run: Callable[[], None]
    id: str = field(default_factory=lambda: str(uuid.uuid4()))


class Connection:
    def __init__(self, client: core.Socket, site: Site) -> None:
        self.socket = client
        self._site = site
        self._protocol = ServerProtocol(origins=_ORIGINS, max_size=LONGEST_MESSAGE, logger=_SILENT)
        self._session: InspectorSession | None = None
        self._fragments = bytearray()

    def serve(self) -> None:
        deadline = time.monotonic() + _HANDSHAKE_SECONDS
        while self._receive(deadline):
            for event in self._protocol.events_received():
                if isinstance(event, Request):
                    self._protocol.send_response(self._answer(event))
                    self._flush()
                elif isinstance(event, Frame):
                    self._take(event)
            if not self._flush() or self._protocol.close_expected():
                return
            if self._session:
                self._session.tick()

    def close(self) -> None:
        self.socket.close()
        if self._session:
            self._session.close()

    def _receive(self, deadline: float) -> bool:
        """False once the client has gone, or has taken too long to send its request."""
        if self._session is None:
            seconds = max(deadline - time.monotonic(), 1e-3)
        else:
            seconds = _TICK_SECONDS if self._session.needs_ticks else -1
        try:
            data = self.socket.receive(seconds)
        except TimeoutError:
            return self._session is not None
        self._protocol.receive_data(data)
        return bool(data) and (self._session is not None or time.monotonic() < deadline)

    def _flush(self) -> bool:
        """Waits for a slow client, so nothing piles up. False if the protocol is done."""
        pieces = self._protocol.data_to_send()
        if any(pieces):
            self.socket.send(b"".join(pieces), _STALL_SECONDS)
        return all(pieces)

    def _send(self, messages: Iterable[bytes]) -> None:
        for message in messages:
            self._protocol.send_text(message)
        self._flush()

    def _take(self, frame: Frame) -> None:
        if frame.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
            self._fragments += frame.data
            if frame.fin and self._session and self._protocol.state is State.OPEN:
                message, self._fragments = bytes(self._fragments), bytearray()
                self._session.handle(message)

    def _answer(self, request: Request) -> Response:
        hosts = request.headers.get_all("Host")
        if len(hosts) != 1 or not is_safe_host(hosts[0]):
            return self._protocol.reject(400, HOST_RULE)
        path = request.path.partition("?")[0].rstrip("/")
        if path == f"/{self._site.id}":
            response = self._protocol.accept(request)
            if response.status_code == 101:
                self._session = InspectorSession(
                    self._send, self._site.redact, self._site.let_program_run
                )
            return response
        if (document := self._discovery(path, hosts[0])) is None:
            return self._protocol.reject(404, "There is no such target; see /json/list.\n")
        response = self._protocol.reject(200, dumps(document).decode())
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "application/json; charset=UTF-8"
        return response

    def _discovery(self, path: str, host: str) -> object:
        if path in ("/json", "/json/list"):
            # Uses the client's Host header, which is right through a tunnel too.
            address = f"{host.lower().replace('localhost', LOOPBACK)}/{self._site.id}"
            target = Target(
                id=self._site.id,
                title=f"{os.path.basename(main_script()) or 'python'} (pid {os.getpid()})",
                url=file_url(main_script() or sys.executable),
                web_socket_debugger_url=f"ws://{address}",
                devtools_frontend_url=front_end_url(address),
            )
            return [target.wire()]
        if path == "/json/version":
            return {"Browser": f"devheap/{__version__}", "Protocol-Version": "1.1"}
        return describe_protocol() if path == "/json/protocol" else None
