"""Finds a route's template, such as `/orders/{id}`, where each framework keeps it."""

import sys
from collections.abc import Mapping
from typing import Any

from devheap.labels.values import pair_text

NO_ROUTE = "(no route)"
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "WEBSOCKET"}
_DJANGO_DEPTH = 6

_texts: dict[tuple[str, str], bytes] = {}


def route_text(method: str, template: str) -> bytes:
    """A client can send any word as its method, and must not use up the label's values."""
    text = _texts.get((method, template))
    if text is None:
        text = pair_text("route", f"{method if method in _METHODS else 'OTHER'} {template}")
        if len(_texts) < 1000:
            _texts[method, template] = text
    return text


def of_asgi_scope(scope: Mapping[str, Any], is_last_chance: bool) -> bytes | None:
    """Starlette and FastAPI put the route in the scope, and a mount's prefix in `root_path`."""
    route = scope.get("route")
    if route is None or hasattr(route, "routes"):
        is_known, template = is_last_chance, f"{route.path}/*" if route else NO_ROUTE
    else:
        # Newer FastAPI leaves an included router's prefix out of the route itself.
        included = scope["fastapi"].get("effective_route_context") if "fastapi" in scope else None
        is_known, template = True, getattr(included, "path", "") or route.path
        if "app_root_path" in scope:
            template = _mount_prefix(scope) + template
    return route_text(scope.get("method", "WEBSOCKET"), template) if is_known else None


def _mount_prefix(scope: Mapping[str, Any]) -> str:
    """The scope has it as it was requested, so we put the parameters' names back."""
    names = {str(value): f"{{{name}}}" for name, value in scope.get("path_params", {}).items()}
    prefix: str = scope["root_path"].removeprefix(scope["app_root_path"])
    return "/".join(names.get(part, part) for part in prefix.split("/"))


def of_wsgi_environ(environ: Mapping[str, Any], is_last_chance: bool) -> bytes | None:
    """Flask keeps its request there until the response has begun. Bottle leaves its route."""
    rule = getattr(environ.get("werkzeug.request"), "url_rule", None) or environ.get("bottle.route")
    if rule is None and not is_last_chance:
        return None
    return route_text(environ["REQUEST_METHOD"], rule.rule if rule else NO_ROUTE)


def of_calling_django_handler() -> bytes | None:
    """Django keeps the route only in its request, a local of the handler that calls us."""
    frame = sys._getframe(2)
    for _ in range(_DJANGO_DEPTH):
        if "request" in frame.f_code.co_varnames and "/django/" in frame.f_code.co_filename:
            request: Any = frame.f_locals.get("request")
            match = getattr(request, "resolver_match", None)
            return (
                route_text(request.method, f"/{match.route.removeprefix('^')}") if match else None
            )
        if frame.f_back is None:
            break
        frame = frame.f_back
    return None
