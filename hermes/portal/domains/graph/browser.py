"""Page the lists of one commit of a graph store, working each order out once."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast

from hermes.portal.model import Record, Rows
from hermes.portal.readers.graph import Facts
from hermes.portal.readers.graph_lists import Ids
from hermes.portal.sources.schema import Database

T = TypeVar("T")

ORDER_SECONDS = 15.0
_KEPT_ORDERS = 24


class Browser:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._root = facts.metadata.get("repo_root", "").rstrip("/\\")
        store = facts.store

        @lru_cache(_KEPT_ORDERS)
        def kept(order: Callable[..., Any], *arguments: Hashable) -> Any:
            return store.read(lambda db: order(db, *arguments), ORDER_SECONDS)

        self._kept = kept

    def order(self, order: Callable[..., T], *arguments: Hashable) -> T:
        """`order(db, *arguments)`. Raises `Unreadable`."""
        return cast(T, self._kept(order, *arguments))

    def rows(self, ids: Ids, make: Callable[[Database, Ids], Sequence[Record]]) -> Rows:
        def fetch(offset: int, limit: int) -> Sequence[Record]:
            return self.facts.store.read(lambda db: make(db, ids[offset : offset + limit]))

        return Rows(len(ids), fetch)

    def short(self, path: str) -> str:
        """A path or qualified name without the repository's root."""
        inside = self._root and path.startswith((f"{self._root}/", f"{self._root}\\"))
        return path[len(self._root) + 1 :] if inside else path
