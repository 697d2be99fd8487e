"""Page the lists of one commit of a graph store, working each order out once."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TypeVar

from hermes.portal.model import Record, Rows
from hermes.portal.readers.graph.facts import Facts
from hermes.portal.readers.graph.lists import Ids
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.schema import Database

T = TypeVar("T")

ORDER_SECONDS = 15.0
_KEPT_ORDERS = 24


class Browser:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._root = facts.metadata.get("repo_root", "").rstrip("/\\")
        self._orders = Cache(_KEPT_ORDERS)

    def order(self, order: Callable[..., T], *arguments: Hashable) -> T:
        """`order(db, *arguments)`. Raises `Unreadable`."""
        read = partial(self.facts.store.read, lambda db: order(db, *arguments), ORDER_SECONDS)
        return self._orders.get((order, *arguments), read)

    def rows(self, ids: Ids, make: Callable[[Database, Ids], Sequence[Record]]) -> Rows:
        def fetch(offset: int, limit: int) -> Sequence[Record]:
            return self.facts.store.read(lambda db: make(db, ids[offset : offset + limit]))

        return Rows(len(ids), fetch)

    def short(self, path: str) -> str:
        """A path or qualified name without the repository's root."""
        inside = self._root and path.startswith((f"{self._root}/", f"{self._root}\\"))
        return path[len(self._root) + 1 :] if inside else path
