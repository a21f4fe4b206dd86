"""Which requests a middleware guards."""

import re
from collections.abc import Callable, Iterable

from ritenta import _core
from ritenta._errors import refuse

_PARAMETER = re.compile(r"\{.*\}|<.*>|^\*$")
_TYPED_PARAMETER = re.compile(r"\{\w+:(?P<starlette>\w+)\}|<(?P<flask_or_django>\w+)[:(]")
_TYPES_OF_ONE_SEGMENT = ("str", "string", "int", "float", "uuid", "slug", "any")


class Guarded:
    """A path stands for itself and for all that lies under it. `routes` gives the app's routes, if it lists them."""

    def __init__(self, paths: Iterable[str] | None, routes: Callable[[], list[str] | None]) -> None:
        listed = ["/"] if paths is None else list(paths) if isinstance(paths, Iterable) else []
        is_paths = all(isinstance(path, str) and path.startswith("/") for path in listed)
        if isinstance(paths, str) or not listed or not is_paths:
            raise refuse("paths", 'must be a list of paths, such as ["/pay", "/orders/{id}/refund"]', paths)
        self._patterns = {path: _segments(path) for path in listed}
        self._routes = routes
        self._is_checked = paths is None

    def includes(self, method: str, root: str, path: str) -> bool:
        """`root` is where the app is mounted, and a listed path may have it or not."""
        if not self._is_checked:
            self._check(root)
        if _core.is_safe(method):
            return False
        spellings = [_segments(each) for each in (path, root + path, path.removeprefix(root))]
        return any(_is_under(pattern, segments) for pattern in self._patterns.values() for segments in spellings)

    def _check(self, root: str) -> None:
        """This waits for a request, since routes are added after the middleware and only a request has the root."""
        if (routes := self._routes()) is not None:
            spellings = [_segments(prefix + route) for route in routes for prefix in ("", root)]
            for path, pattern in self._patterns.items():
                if not any(_leads_to(pattern, route) for route in spellings):
                    fix = "has a path that leads to no route with an effect, so write it whole, with any prefix"
                    raise refuse("paths", fix, path)
        self._is_checked = True


def _segments(path: str) -> list[str]:
    return [segment for segment in path.split("/") if segment]


def _is_under(pattern: list[str], segments: list[str]) -> bool:
    pairs = zip(pattern, segments, strict=False)
    return len(segments) >= len(pattern) and all(
        wanted == given or _PARAMETER.search(wanted) for wanted, given in pairs
    )


def _leads_to(pattern: list[str], route: list[str]) -> bool:
    """Whether some request for this route could lie under the pattern."""
    for wanted, given in zip(pattern, route, strict=False):
        if _may_span_segments(given):
            return True
        if wanted != given and not _PARAMETER.search(wanted) and not _PARAMETER.search(given):
            return False
    return len(route) >= len(pattern)


def _may_span_segments(segment: str) -> bool:
    types = [found["starlette"] or found["flask_or_django"] for found in _TYPED_PARAMETER.finditer(segment)]
    return any(each not in _TYPES_OF_ONE_SEGMENT for each in types)
