"""The routes of an app that may have an effect, in the frameworks that list theirs. None of those is imported here.

A route is a path with its parameters as the framework writes them. One whose end cannot be read ends in `ANY_REST`.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ritenta import _core

ANY_REST = "/<path:rest>"


def of_asgi(app: object) -> list[str] | None:
    """The routes of Starlette or FastAPI, under any middleware. It gives `None` for any other app."""
    if (routing := sys.modules.get("starlette.routing")) is None:
        return None
    while app is not None:
        if isinstance(router := getattr(app, "router", app), routing.Router):
            return list(_in_starlette(router.routes))
        app = getattr(app, "app", None)
    return None


def of_wsgi(app: object) -> list[str] | None:
    """The routes of Flask or Django. It gives `None` for any other app."""
    owner: Any = getattr(app, "__self__", app)
    if (flask := sys.modules.get("flask")) is not None and isinstance(owner, flask.Flask):
        return [rule.rule for rule in owner.url_map.iter_rules() if _has_effect(rule.methods)]
    if (django := sys.modules.get("django.core.handlers.wsgi")) is not None and isinstance(owner, django.WSGIHandler):
        return list(_in_django(sys.modules["django.urls"].get_resolver().url_patterns, "/"))
    return None


def _has_effect(methods: Iterable[str] | None) -> bool:
    return methods is None or not all(_core.is_safe(method) for method in methods)


def _in_starlette(routes: Iterable[Any]) -> Iterator[str]:
    # Newer versions of FastAPI keep an included router whole, and list its routes through this function.
    flattened = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)
    for route in flattened(routes):
        if (path := getattr(route, "path", None)) is None:
            yield ANY_REST
        elif hasattr(route, "routes"):
            mounted = list(_in_starlette(route.routes)) if route.routes else [ANY_REST]
            yield from (path + each for each in mounted)
        elif _has_effect(getattr(route, "methods", None)):
            yield path


def _in_django(entries: Iterable[Any], prefix: str) -> Iterator[str]:
    for entry in entries:
        if not isinstance(entry.pattern, sys.modules["django.urls.resolvers"].RoutePattern):
            # A regular expression may match anything, even the rest of the segment that it starts in.
            yield prefix.rpartition("/")[0] + ANY_REST
        elif hasattr(entry, "url_patterns"):
            yield from _in_django(entry.url_patterns, f"{prefix}{entry.pattern}")
        else:
            yield f"{prefix}{entry.pattern}"
