"""The routes of Go's net/http/pprof that are about memory, and /metrics."""

import io
import socket
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from devheap.errors import Error, UsageError
from devheap.formats import pprof
from devheap.inspector.address import is_safe_host
from devheap.model.combining import difference
from devheap.model.profile import Profile
from devheap.serve import metrics
from devheap.serve.family import Family

_VIEWS = {"/debug/pprof/heap": "live", "/debug/pprof/allocs": "allocated"}
_INDEX = "".join(f"{path}\n" for path in [*_VIEWS, "/metrics"])
_HOST_RULE = "The Host must be a routable IP address, localhost, or a name given to --allow-host.\n"
_MOST_SECONDS = 3600
_MOST_WAITING = 16


class ScrapeServer(ThreadingHTTPServer):
    timeout = 0.25

    def __init__(
        self, listener: socket.socket, family: Family, most_lines: int, names: Collection[str]
    ) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.family, self.most_lines = family, most_lines
        self._names = {name.lower() for name in names}
        self._room_to_wait = threading.Semaphore(_MOST_WAITING)

    def serve_until_process_ends(self) -> None:
        while not self.family.has_ended():
            self.handle_request()

    def answers_to(self, host: str) -> bool:
        return is_safe_host(host) or host.lower().partition(":")[0] in self._names

    def change_over(self, seconds: int) -> Profile:
        if not self._room_to_wait.acquire(blocking=False):
            raise Error(f"{_MOST_WAITING} requests with ?seconds= are waiting already; try later")
        try:
            before = self.family.read().total
            time.sleep(seconds)
            return difference(before, self.family.read().total)
        finally:
            self._room_to_wait.release()


class _Handler(BaseHTTPRequestHandler):
    server: ScrapeServer
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # The scraper has given up.
            super().handle()

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            if not self.server.answers_to(self.headers.get("Host", "")):
                self._send_text(HTTPStatus.FORBIDDEN, _HOST_RULE)
            elif path in _VIEWS:
                self._send_profile(_VIEWS[path], dict(parse_qsl(query)))
            elif path == "/metrics":
                text = metrics.render_metrics(self.server.family.read(), self.server.most_lines)
                self._send(HTTPStatus.OK, metrics.CONTENT_TYPE, text)
            elif path.rstrip("/") in ("", "/debug/pprof"):
                self._send_text(HTTPStatus.OK, _INDEX)
            else:
                self._send_text(HTTPStatus.NOT_FOUND, f"devheap serves only these:\n{_INDEX}")
        except UsageError as error:
            self._send_text(HTTPStatus.BAD_REQUEST, f"{error}\n")
        except Error as error:
            self._send_text(HTTPStatus.SERVICE_UNAVAILABLE, f"{error}\n")

    def _send_profile(self, view: str, query: dict[str, str]) -> None:
        if query.get("debug", "0") != "0":
            raise UsageError("there is no text form; leave out ?debug=, or use `devheap top PID`")
        if "seconds" in query:
            profile = self.server.change_over(_parse_seconds(query["seconds"]))
        else:
            profile = self.server.family.read().total
        pprof.write(profile, view, body := io.BytesIO(), keep_all=True)
        self._send(HTTPStatus.OK, "application/octet-stream", body.getvalue())

    def _send_text(self, status: HTTPStatus, text: str) -> None:
        self._send(status, "text/plain; charset=utf-8", text.encode(errors="backslashreplace"))

    def _send(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        if status != HTTPStatus.OK:
            self.send_header("X-Go-Pprof", "1")  # With this, pprof shows our words to its user.
        self.end_headers()
        self.wfile.write(body)


def _parse_seconds(text: str) -> int:
    with suppress(ValueError):
        if 0 < int(text) <= _MOST_SECONDS:
            return int(text)
    raise UsageError(f"?seconds= must be a whole number from 1 to {_MOST_SECONDS}")
