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
    _makers: dict[str, Callable[[], Bookmark]] = field(default_factory=dict)

    def follow(self, scan: str, profile: Profile, make: Callable[[], Bookmark]) -> Bookmark:
        """The scan's earlier bookmark, if any. The scan must check that it still fits the source.

        `make` gives the next one when the report is written, or {} if the scan did not finish.
        """
        self._makers[name := f"{scan}:{profile.name}"] = make
        return as_mapping(self.earlier.get(name))

    def written(self) -> dict[str, Bookmark]:
        return {name: made for name, make in sorted(self._makers.items()) if (made := make())}


def bookmarks(context: Context) -> Bookmarks:
    return context.shared("bookmarks", Bookmarks)
