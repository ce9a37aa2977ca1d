"""Middlewares that set the label `route`, such as "POST /orders/{id}"."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from devheap.labels import context, routes  # noqa: F401 (`context` makes samples read labels.)

try:
    from devheap._native.core import Request, WSGICaller, begin_asgi_request, begin_routes
except ImportError:
    _HAS_EXTENSION = False

    class WSGICaller:  # type: ignore[no-redef]
        app: Callable[..., Iterable[bytes]]

        def __call__(self, environ: object, start_response: object) -> Iterable[bytes]:
            return self.app(environ, start_response)
else:
    _HAS_EXTENSION = True
    begin_routes(routes)


class _Wrapper:
    def __init__(self, app: Callable[..., Any]) -> None:
        self.app = app
        self._may_be_django = "django" in sys.modules

    def __getattr__(self, name: str) -> Any:
        """After `app = Middleware(app)`, the application's own attributes are still there."""
        return getattr(object.__getattribute__(self, "app"), name)


class ASGIMiddleware(_Wrapper):
    """`app = devheap.ASGIMiddleware(app)`, for Starlette, FastAPI and Django."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or not _HAS_EXTENSION:
            await self.app(scope, receive, send)
            return
        request = begin_asgi_request(scope)
        try:
            await self.app(
                scope, receive, _asking_django(send, request) if self._may_be_django else send
            )
        finally:
            request.end()


def _asking_django(
    send: Callable[[Any], Awaitable[None]], request: "Request"
) -> Callable[[Any], Awaitable[None]]:
    def ask_and_send(message: Any) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            request.ask_django()
        return send(message)

    return ask_and_send


class _StreamedBody:
    """A body whose parts are made after the application has returned."""

    def __init__(self, body: Iterable[bytes], request: "Request") -> None:
        self._body, self._request = body, request

    def __iter__(self) -> Iterator[bytes]:
        self._parts = iter(self._body)
        return self

    def __next__(self) -> bytes:
        return self._request.next_part(self._parts)

    def close(self) -> None:
        self._request.end()
        if close := getattr(self._body, "close", None):
            close()


class WSGIMiddleware(_Wrapper, WSGICaller):
    """`app = devheap.WSGIMiddleware(app)`, for Flask, Django and Bottle."""

    _streamed = _StreamedBody
