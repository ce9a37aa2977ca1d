"""The routes that `_native/bindings/routes.c` does not find by itself, and their label texts."""

import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from devheap.labels.values import pair_text

NO_ROUTE = "(no route)"
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "WEBSOCKET"}
_DJANGO_DEPTH = 7
_DJANGO_HANDLERS = ("_get_response", "_get_response_async")
_MOST_REMEMBERED = 1000
_MOST_WRAPPERS = 50

texts: dict[str, dict[str, bytes]] = {}
"""By template and method."""
_prefixes: dict[tuple[int, str], str | None] = {}


def route_text(method: str, template: str) -> bytes:
    """A client can send any word as its method, and must not use up the label's values."""
    if text := texts.get(template, {}).get(method):
        return text
    text = pair_text("route", f"{method if method in _METHODS else 'OTHER'} {template}")
    if method in _METHODS and len(texts) < _MOST_REMEMBERED:
        texts.setdefault(template, {})[method] = text
    return text


def of_nested_route(scope: Mapping[str, Any], path: str | None, is_last_chance: bool) -> str | None:
    """The template of a request that is inside a Starlette `Mount` or `Host`, or has no route."""
    route = scope.get("route")
    if path is not None and not hasattr(route, "routes"):
        return _mount_prefix(scope) + path
    if not is_last_chance:
        return None
    if route is None and "app_root_path" not in scope:
        return NO_ROUTE
    return f"{getattr(route, 'host', '')}{_mount_prefix(scope)}/*"


def _mount_prefix(scope: Mapping[str, Any]) -> str:
    """The scope has the prefix as it was requested, so we find the mounts that matched it."""
    prefix: str = scope.get("root_path", "")
    prefix = prefix.removeprefix(scope.get("app_root_path", prefix))
    key = id(router := scope.get("router")), prefix
    if (template := _prefixes.get(key, ...)) is ...:
        template = _match_mounts(router, prefix)
        if len(_prefixes) < _MOST_REMEMBERED:
            _prefixes[key] = template
    if template is not None:
        return template
    own_parameters = getattr(scope.get("route"), "param_convertors", {})
    return prefix if scope.get("path_params", {}).keys() <= own_parameters.keys() else "/*"


def _match_mounts(app: Any, prefix: str) -> str | None:
    if not prefix:
        return ""
    for _ in range(_MOST_WRAPPERS):  # Middleware keeps the application that it wraps as `app`.
        if app is None or getattr(app, "routes", None):
            break
        app = getattr(app, "app", None)
    for route in getattr(app, "routes", None) or ():
        if hasattr(route, "host"):
            template, rest = "", prefix
        elif hasattr(route, "routes") and hasattr(route, "path_regex"):
            if not (match := route.path_regex.match(f"{prefix}/")):
                continue
            template, rest = route.path, f"/{match['path']}"[:-1]
        else:
            continue
        if (inner := _match_mounts(route, rest)) is not None:
            return template + inner
    return None


def of_calling_django_handler() -> bytes | None:
    """Django keeps the route only in its request, a local of the handler that calls us."""
    frame = sys._getframe(1)
    for _ in range(_DJANGO_DEPTH):
        if "/django/" in frame.f_code.co_filename and "request" in frame.f_code.co_varnames:
            return _of_django_request(frame.f_locals.get("request"))
        if frame.f_back is None:
            break
        frame = frame.f_back
    return None


def of_running_django_view(subject: object) -> bytes | None:
    """For a request that has allocated much, and may be killed before it answers.

    `subject` is its WSGI environ or ASGI scope. Its thread need not be this one.
    """
    if "django.core.handlers.base" not in sys.modules:
        return None
    # Without the GIL, another thread's frames cannot be read safely.
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    frame: FrameType | None
    for frame in sys._current_frames().values() if has_gil else [sys._getframe()]:
        while frame:
            code = frame.f_code
            if code.co_name in _DJANGO_HANDLERS and "/django/" in code.co_filename:
                request = frame.f_locals.get("request")
                if any(getattr(request, name, None) is subject for name in ("environ", "scope")):
                    return _of_django_request(request)
            frame = frame.f_back
    return None


def _of_django_request(request: Any) -> bytes | None:
    match = getattr(request, "resolver_match", None)
    return route_text(request.method, f"/{match.route.removeprefix('^')}") if match else None
