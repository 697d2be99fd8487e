"""What a code-review-graph store says of itself, and the slow count of its edges."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.graph.schema import (
    COMMUNITIES,
    EDGES,
    FLOWS,
    METADATA,
    NODES,
    TABLES,
    graph_path,
)
from hermes.portal.readers.values import as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.sources.schema import Database, Table
from hermes.portal.sources.store import Store

COUNT_SECONDS = 120.0
_RECOUNT_SECONDS = 2.0
_PATIENCE_SECONDS = 0.1  # enough for a small store never to say "counting…"


@dataclass(frozen=True, eq=False)
class Facts:
    """The store at one commit. Its rows are fetched when a page needs them."""

    store: Store
    token: Hashable
    size: int
    metadata: Mapping[str, str]
    tables: frozenset[str]
    node_kinds: Mapping[str, int]
    counts: Mapping[str, int] = field(default_factory=dict)  # by table; absent when unknown
    notes: tuple[str, ...] = ()
    damage: tuple[Unreadable, ...] = ()

    @property
    def is_complete(self) -> bool:
        return self.metadata.get("build_state", "complete") == "complete"


class EdgeCount(NamedTuple):
    token: Hashable
    at: float
    by_kind: Mapping[str, int]
    problem: Unreadable | None = None

    @property
    def total(self) -> int | None:
        return None if self.problem else sum(self.by_kind.values())


@dataclass(frozen=True)
class Graph:
    path: Path
    facts: Facts | None = None
    edges: EdgeCount | None = None  # None while they are first being counted
    problem: Unreadable | None = None

    def known(self) -> Facts:
        """Raises `Unreadable`."""
        if not self.facts:
            raise (self.problem or Unreadable(self.path, "it has not been read")).again()
        return self.facts


def read_graph(context: Context) -> Graph:
    path, cache = graph_path(context), context.cache
    try:
        store = context.store(path)
        token = store.token()
        facts = cache.get("graph facts", lambda: _facts(store, token), version=token)
        if facts.damage:
            cache.drop("graph facts")
        patience = None if context.patient else _PATIENCE_SECONDS
        counted = cache.latest(
            ("graph edges", token.inode),  # a count of another file is not worth showing
            lambda: _count_edges(context, store),
            max_age=_RECOUNT_SECONDS,
            patience=patience,
        )
        return Graph(path, facts, counted.value if counted else None)
    except Unreadable as error:
        return Graph(path, problem=error.again())


def _count_edges(context: Context, store: Store) -> EdgeCount:
    def count() -> EdgeCount:
        return EdgeCount(token, at, store.read(lambda db: _kinds(db, EDGES), COUNT_SECONDS))

    at, token = context.now(), store.token()
    try:
        return context.cache.get("graph edge count", count, version=token)
    except Unreadable as error:
        return EdgeCount(None, at, {}, error.again())


def _facts(store: Store, token: Hashable) -> Facts:
    facts = store.read(lambda db: _outline(db, store, token))
    counts, kinds, damage = {}, {}, []
    # One read for each table, so that a damaged one costs only itself.
    for table in (NODES, FLOWS, COMMUNITIES):
        try:
            if table is NODES:
                kinds = store.read(lambda db: _kinds(db, NODES), COUNT_SECONDS)
                counts[table.name] = sum(kinds.values())
            elif table.name in facts.tables:
                counts[table.name] = store.read(partial(_size, table))
        except Unreadable as error:
            damage.append(Unreadable(store.path, f"its table {table.name}: {error.cause}"))
    return replace(facts, node_kinds=kinds, counts=counts, damage=tuple(damage))


def _outline(db: Database, store: Store, token: Hashable) -> Facts:
    tables = frozenset(db.tables())
    if not tables:
        raise Unreadable(db.path, "it has no tables yet", missing=True)
    if "qualified_name" not in db.columns(NODES.name):
        cause = "it has no nodes.qualified_name, so it is not a code-review-graph store"
        raise Unreadable(db.path, cause)
    rows = db.all(db.select(METADATA)) if METADATA.name in tables else []
    metadata = {as_text(key): as_text(value) for key, value in rows}
    notes = tuple(note for table in TABLES for note in db.lacking(table))
    size = stamp.size if (stamp := signature(db.path)) else 0
    return Facts(store, token, size, metadata, tables, {}, notes=notes)


def _size(table: Table, db: Database) -> int:
    return int(db.value(f"SELECT count(*) FROM {table.name}"))


def _kinds(db: Database, table: Table) -> dict[str, int]:
    """Rows by kind, most first. SQLite answers from the index on `kind` alone."""
    rows = db.all(f"SELECT kind, count(*) FROM ({db.select(table, ['kind'])}) GROUP BY kind")
    kinds: Counter[str] = Counter()
    for kind, count in rows:
        kinds[as_text(kind) or "unknown"] += count
    return dict(kinds.most_common())
