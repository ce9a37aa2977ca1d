"""Middlewares that set the label `route`, such as "POST /orders/{id}"."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from devheap.labels import routes
from devheap.labels.context import Request, current_request

_set_request, _reset_request = current_request.set, current_request.reset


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
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        request = Request(routes.of_asgi_scope, scope)
        token = _set_request(request)
        try:
            await self.app(
                scope, receive, _asking_django(send, request) if self._may_be_django else send
            )
        finally:
            request.end()
            # A coroutine that is dropped is closed in whatever context is running.
            if current_request.get(None) is request:
                _reset_request(token)


def _asking_django(
    send: Callable[[Any], Awaitable[None]], request: Request
) -> Callable[[Any], Awaitable[None]]:
    def ask_and_send(message: Any) -> Awaitable[None]:
        if message["type"] == "http.response.start" and (
            text := routes.of_calling_django_handler()
        ):
            request.set_route(text)
        return send(message)

    return ask_and_send


class WSGIMiddleware(_Wrapper):
    """`app = devheap.WSGIMiddleware(app)`, for Flask, Django and Bottle."""

    def __call__(
        self, environ: dict[str, Any], start_response: Callable[..., Any]
    ) -> Iterable[bytes]:
        request = Request(routes.of_wsgi_environ, environ)
        is_whole = False

        def ask_and_start(
            status: str, headers: list[tuple[str, str]], *error: Any, **more: Any
        ) -> Any:
            nonlocal is_whole
            is_whole = "Content-Length" in dict(headers)
            text = routes.of_wsgi_environ(environ, False)
            if text or (self._may_be_django and (text := routes.of_calling_django_handler())):
                request.set_route(text)
            return start_response(status, headers, *error, **more)

        token = _set_request(request)
        try:
            body: Iterable[bytes] = self.app(environ, ask_and_start)
        except BaseException:
            request.end()
            raise
        finally:
            _reset_request(token)
        # A server treats lists and its own file wrapper specially, so those must stay as they are.
        if (
            is_whole
            or isinstance(body, list | tuple)
            or type(body) is environ.get("wsgi.file_wrapper")
        ):
            request.end()
            return body
        return _StreamedBody(body, request)


class _StreamedBody:
    """A body whose parts are made after the application has returned."""

    def __init__(self, body: Iterable[bytes], request: Request) -> None:
        self._body, self._request = body, request

    def __iter__(self) -> Iterator[bytes]:
        self._parts = iter(self._body)
        return self

    def __next__(self) -> bytes:
        token = _set_request(self._request)
        try:
            return next(self._parts)
        finally:
            _reset_request(token)

    def close(self) -> None:
        self._request.end()
        if close := getattr(self._body, "close", None):
            close()
