"""How far each long scan has read, so that the next `check` can go on from there.

A bookmark travels in the report of `check --json`. It holds places, counts and times, and never
text from a home or a hash of it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile
from hermes.portal.text.values import as_mapping

Bookmark = Mapping[str, Any]  # as JSON holds it


@dataclass
class Bookmarks:
    earlier: Mapping[str, object] = field(default_factory=dict)
    # Of a digest: the start of its period. A scan may skip what is older, unless a rule needs it.
    period_start: float = 0.0
    is_check: bool = False  # or a digest: only findings are wanted
    _makers: dict[str, Callable[[], Bookmark]] = field(default_factory=dict)

    def get(self, scan: str, profile: Profile) -> Bookmark:
        """Empty when there is none. The scan must check that it still fits the source."""
        return as_mapping(self.earlier.get(f"{scan}:{profile.name}"))

    def keep(self, scan: str, profile: Profile, make: Callable[[], Bookmark]) -> None:
        """`make` is called when the report is written. It gives {} if the scan did not finish."""
        self._makers[f"{scan}:{profile.name}"] = make

    def written(self) -> dict[str, Bookmark]:
        return {name: made for name, make in sorted(self._makers.items()) if (made := make())}


def bookmarks(context: Context) -> Bookmarks:
    return context.shared("bookmarks", Bookmarks)
