"""Keep what a scan of a folder tree found, until something that it looked at changes."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TypeVar

from hermes.portal.sources.context import Context
from hermes.portal.sources.files import signature

T = TypeVar("T")

_MANY_PATHS, _REST_SECONDS = 200, 1.0


class Watch:
    """The paths that a scan looked at, each as it was just before the look."""

    def __init__(self) -> None:
        self.stamps: dict[str, int | None] = {}

    def __call__(self, path: Path | str) -> int | None:
        """Note a path. Its stamp is None when it is too fresh to be trusted."""
        found = signature(path)
        # One number in place of four, since there may be tens of thousands.
        stamp = self.stamps[str(path)] = None if found and found.is_fresh else hash(found or ())
        return stamp

    def unchanged(self) -> bool:
        return all(stamp == hash(signature(path) or ()) for path, stamp in self.stamps.items())


def watched(context: Context, key: Hashable, scan: Callable[[Watch, T | None], T]) -> T:
    """`scan` is given its last result, to keep parts of. A big tree is checked once a second."""

    def renewed(before: tuple[Watch, T] | None) -> tuple[Watch, T]:
        if before and before[0].unchanged():
            return before
        watch = Watch()
        return watch, scan(watch, before[1] if before else None)

    last = context.cache.peek(key)
    rest = _REST_SECONDS if last and len(last[0].stamps) > _MANY_PATHS else 0.0
    return context.cache.update(key, renewed, max_age=rest)[1]
