"""Read a code-review-graph store: its facts, the order of each list, and rows by their keys."""

import json
import operator
import os
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import exists
from hermes.portal.sources.sqlite import Database, Store, Table
from hermes.portal.text.mask import mask
from hermes.portal.text.search_words import folded, search_words
from hermes.portal.text.times import iso_time
from hermes.portal.text.values import as_flag, as_int, as_number, as_text, as_texts

_PLACES = (".code-review-graph/graph.db", "graph.db", ".code-review-graph.db")  # the last is older
utc_time = partial(iso_time, zone=UTC)
COUNT_SECONDS, ORDER_SECONDS = 120.0, 15.0
_RECOUNT_SECONDS = 2.0
_PATIENCE_SECONDS = 0.1  # enough for a small store never to say "counting…"
_KEPT_ORDERS = 24
_BATCH = 500
_WORD = re.compile(r"[^\W_]+")
_SHORTEST_PREFIX = 3
_CHECKED_HITS = 500  # a word that more nodes hold is no part of a secret
# How a cell is read, by the type of its field.
_CELL_READERS: dict[object, Callable[[object], object]] = {
    str: as_text,
    int: as_int,
    int | None: as_int,
    float | None: as_number,
    bool | None: partial(as_flag, default=False),
}

T = TypeVar("T")
Ids = Sequence[int]
End = Literal["source_qualified", "target_qualified"]


# Each of these has a field for each column that is read of its table.
class Node(NamedTuple):
    id: int
    kind: str
    name: str
    qualified_name: str
    file_path: str
    line_start: int | None
    line_end: int | None
    language: str
    # An older store lacks the last three.
    signature: str
    docstring: str
    community_id: int | None


class Edge(NamedTuple):
    id: int
    kind: str
    source_qualified: str
    target_qualified: str
    file_path: str
    line: int | None


class Flow(NamedTuple):
    id: int
    name: str
    entry_point_id: int
    depth: int | None
    node_count: int | None
    file_count: int | None
    criticality: float | None


class Community(NamedTuple):
    id: int
    name: str
    size: int | None
    cohesion: float | None
    dominant_language: str
    description: str


class Summary(NamedTuple):
    community_id: int
    key_symbols: str


class Risk(NamedTuple):
    node_id: int = 0
    qualified_name: str = ""
    risk_score: float | None = None
    caller_count: int | None = None
    test_coverage: str = ""
    security_relevant: bool | None = None
    last_computed: str = ""


_later_table = partial(Table, in_every_release=False)
METADATA = Table("metadata", ("key", "value"))
NODES = Table("nodes", Node._fields[:-3], Node._fields[-3:])
EDGES = Table("edges", Edge._fields)
FLOWS = _later_table("flows", Flow._fields)
MEMBERSHIPS = _later_table("flow_memberships", ("flow_id", "node_id", "position"))
COMMUNITIES = _later_table("communities", Community._fields)
SUMMARIES = _later_table("community_summaries", Summary._fields)
RISKS = _later_table("risk_index", Risk._fields, stamps={"last_computed": utc_time})
TABLES = (METADATA, NODES, EDGES, FLOWS, MEMBERSHIPS, COMMUNITIES, SUMMARIES, RISKS)


def graph_path(context: Context) -> Path:
    """`--graph-db` may name the store, its folder, or the repository that holds that folder."""
    given = context.options.graph_db
    if given and not os.path.isdir(given):  # noqa: PTH112 - Path.is_dir can raise
        return given
    places = [given / place for place in _PLACES] if given else [context.root / _PLACES[0]]
    return next(filter(exists, places), places[0])


@dataclass(frozen=True, eq=False)
class Facts:
    """The store at one commit. Its rows are fetched when a page needs them."""

    store: Store
    token: Hashable
    metadata: Mapping[str, str]
    tables: frozenset[str]
    notes: Sequence[str]
    # The rest is filled in table by table.
    kinds: dict[str, dict[str, int]] = field(default_factory=dict)  # absent when unknown
    damage: list[Unreadable] = field(default_factory=list)
    _orders: Cache = field(default_factory=partial(Cache, _KEPT_ORDERS))

    @property
    def is_complete(self) -> bool:
        return self.metadata.get("build_state", "complete") == "complete"

    @property
    def uses_word_index(self) -> bool:
        """The index is rebuilt after parsing, so it is stale until then."""
        finished = self.is_complete and self.metadata.get("postprocess_level") != "none"
        return finished and "nodes_fts" in self.tables

    @property
    def counts(self) -> dict[str, int]:
        return {table: sum(sizes.values()) for table, sizes in self.kinds.items()}

    def read(self, work: Callable[..., T], *arguments: object) -> T:
        """`work(db, *arguments)`. Raises `Unreadable`."""
        return self.store.read(lambda db: work(db, *arguments), ORDER_SECONDS)

    def order(self, work: Callable[..., T], *arguments: Hashable) -> T:
        """The same, kept for the list's later pages."""
        return self._orders.get((work, *arguments), partial(self.read, work, *arguments))

    def short(self, path: str) -> str:
        """A path or qualified name without the repository's root."""
        root = self.metadata.get("repo_root", "").rstrip("/\\")
        return (
            path[len(root) + 1 :] if root and path.startswith((f"{root}/", f"{root}\\")) else path
        )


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
        patience = None if context.waits_for_scans else _PATIENCE_SECONDS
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
        return EdgeCount(token, at, store.read(partial(_kinds, EDGES), COUNT_SECONDS))

    at, token = context.now(), store.token()
    try:
        return context.cache.get("graph edge count", count, version=token)
    except Unreadable as error:
        return EdgeCount(None, at, {}, error.again())


def _facts(store: Store, token: Hashable) -> Facts:
    facts = Facts(store, token, *store.read(_outline))
    # One read for each table, so that a damaged one costs only itself.
    for table in (NODES, FLOWS, COMMUNITIES):
        try:
            if table.name in facts.tables:
                facts.kinds[table.name] = store.read(partial(_kinds, table), COUNT_SECONDS)
        except Unreadable as error:
            cause = f"its table {table.name}: {error.cause}"
            facts.damage.append(Unreadable(store.path, cause, busy=error.busy))
    return facts


def _outline(db: Database) -> tuple[dict[str, str], frozenset[str], list[str]]:
    tables = frozenset(db.tables())
    if not tables:
        raise Unreadable(db.path, "it has no tables yet", missing=True)
    if "qualified_name" not in db.columns(NODES.name):
        cause = "it has no nodes.qualified_name, so it is not a code-review-graph store"
        raise Unreadable(db.path, cause)
    rows = db.all(db.select(METADATA)) if METADATA.name in tables else []
    metadata = {as_text(key): as_text(value) for key, value in rows}
    return metadata, tables, [note for table in TABLES for note in db.lacking(table)]


def _kinds(table: Table, db: Database) -> dict[str, int]:
    """Rows by kind, most first. SQLite answers from the index on `kind` alone."""
    rows = db.all(f"SELECT kind, count(*) FROM ({db.select(table, ['kind'])}) GROUP BY kind")
    kinds: Counter[str] = Counter()
    for kind, count in rows:
        kinds[as_text(kind) or "unknown"] += count
    return dict(kinds.most_common())


def _rows(
    db: Database, table: Table, shape: type[T], wanted: Sequence[object], key: str = "rowid"
) -> dict[Any, T]:
    """The rows with these keys, by key and in the same order."""
    select, found = db.select(table, [key, *shape.__annotations__]), {}
    readers = [_CELL_READERS[kind] for kind in shape.__annotations__.values()]
    for start in range(0, len(wanted), _BATCH):
        batch = list(wanted[start : start + _BATCH])
        sql = f"{select} WHERE {key} IN ({', '.join('?' * len(batch))})"
        for own_key, *cells in db.all(sql, batch):
            found[own_key] = shape(*map(operator.call, readers, cells))
    return {own_key: found[own_key] for own_key in wanted if own_key in found}


def nodes(db: Database, ids: Ids) -> Iterable[Node]:
    return _rows(db, NODES, Node, ids).values()


def node_named(db: Database, name: str) -> Node | None:
    return _rows(db, NODES, Node, [_storable(name)], "qualified_name").get(name)


def risks(db: Database, ids: Ids) -> list[tuple[Risk, Node | None]]:
    """Each with its node, unless a later build has removed that."""
    found = _rows(db, RISKS, Risk, ids).values()
    return [(risk, node_named(db, risk.qualified_name)) for risk in found]


def risk_of(db: Database, node: Node) -> Risk:
    """Blank when it has no row, or the row is left from a build with other ids."""
    risk = _rows(db, RISKS, Risk, [node.id]).get(node.id)
    return risk if risk and risk.qualified_name == node.qualified_name else Risk()


def edges(end: End, db: Database, ids: Ids) -> Iterator[tuple[Edge, str, Node | None]]:
    """Each with the name and the node that are not at this end."""
    for edge in _rows(db, EDGES, Edge, ids).values():
        other = edge.target_qualified if end == "source_qualified" else edge.source_qualified
        yield edge, other, node_named(db, other)


def flows(db: Database, ids: Ids) -> list[tuple[Flow, Node | None]]:
    """Each with its entry point."""
    found = _rows(db, FLOWS, Flow, ids).values()
    entries = _rows(db, NODES, Node, [flow.entry_point_id for flow in found])
    return [(flow, entries.get(flow.entry_point_id)) for flow in found]


def communities(db: Database, ids: Ids) -> list[tuple[Community, list[str]]]:
    """Each with its key symbols."""
    symbols = defaultdict(list)
    with suppress(Unreadable):  # an older store has no summaries
        for key, summary in _rows(db, SUMMARIES, Summary, ids).items():
            with suppress(ValueError, RecursionError):
                symbols[key] = as_texts(json.loads(summary.key_symbols))
    return [(own, symbols[key]) for key, own in _rows(db, COMMUNITIES, Community, ids).items()]


class Wanted(NamedTuple):
    q: str = ""
    kind: str = ""


class Callers(NamedTuple):
    known: Ids  # calls to the node, and to it through a class that inherits it
    possible: Ids  # calls to its bare name, which the builder could not trace


def node_ids(db: Database, facts: Facts, wanted: Wanted) -> Ids:
    """By qualified name; under a search, those named so come first."""
    if not (facts.uses_word_index and _WORD.search(wanted.q)):
        where, values = _condition(db, facts, wanted)
        return _ids(
            db, f"SELECT rowid AS id FROM nodes WHERE {where} ORDER BY qualified_name", values
        )
    where, values = _condition(db, facts, wanted._replace(q=""))
    exact, begun = _terms(wanted.q, prefixes=False), _terms(wanted.q, prefixes=True)
    found = array("q")
    if all(len(word) >= _SHORTEST_PREFIX for word in search_words(wanted.q)):
        # The index has no word for the end of `HTTPAdapter`. A file's name is a whole path.
        holds, parts = _holding("name", wanted.q)
        no_file = f"+{db.column(NODES.name, 'kind')} IS NOT 'File'"
        named = f"SELECT rowid AS id FROM nodes WHERE {holds} AND {where} AND {no_file}"
        found += _ids(db, f"{named} ORDER BY length(name), rowid", [*parts, *values])
    for match, order in (
        (f"name: ({exact})", "ORDER BY length(nodes.name), nodes.rowid"),
        (f"name: ({begun}) NOT name: ({exact})", ""),
        (f"({begun}) NOT name: ({begun})", ""),
    ):
        hits = "(SELECT rowid AS hit FROM nodes_fts WHERE nodes_fts MATCH ?)"
        sql = f"SELECT hit AS id FROM {hits} CROSS JOIN nodes ON nodes.rowid = hit WHERE {where}"
        found += _ids(db, f"{sql} {order}", [match, *values])
    return _outside_secrets(db, array("q", dict.fromkeys(found)), wanted.q)


def _outside_secrets(db: Database, ids: Ids, text: str) -> Ids:
    """Leave out the nodes that hold a word only inside a secret in a signature or docstring."""
    words, hidden = list(map(folded, _WORD.findall(text))), set()
    for node in nodes(db, ids[:_CHECKED_HITS]):
        raw = "\n".join((node.qualified_name, node.signature, node.docstring))
        if (shown := mask(raw)) != raw and not all(map(folded(shown).__contains__, words)):
            hidden.add(node.id)
    return array("q", (node for node in ids if node not in hidden)) if hidden else ids


def ranked_ids(db: Database, facts: Facts, wanted: Wanted, column: str) -> Ids:
    """Rows of `risk_index` with a value above zero in the column, the highest first."""
    where, values = _condition(db, facts, wanted)
    chosen = f"AND +node_id IN (SELECT rowid FROM nodes WHERE {where})" if any(wanted) else ""
    if column not in db.columns(RISKS.name):
        raise Unreadable(db.path, f"it has no column {RISKS.name}.{column}")
    rows = db.select(RISKS, ["rowid", "node_id", "qualified_name", column])
    # The plus keeps the planner off the index: with ties everywhere, one sort is quicker.
    sql = f"SELECT rowid AS id FROM ({rows}) WHERE +{column} > 0 {chosen}"
    return _ids(db, f"{sql} ORDER BY +{column} DESC, qualified_name", values)


def named_ids(db: Database, table_name: str, text: str) -> Ids:
    """The communities or the flows whose name holds every word."""
    table, rank = (FLOWS, "criticality") if table_name == FLOWS.name else (COMMUNITIES, "size")
    where, values = _holding("name", text)
    rows = db.select(table)
    return _ids(db, f"SELECT id FROM ({rows}) WHERE {where} ORDER BY {rank} DESC, id", values)


def flows_through(db: Database, node_id: int) -> Ids:
    through = f"SELECT flow_id FROM ({db.select(MEMBERSHIPS)}) WHERE node_id = ?"
    sql = f"SELECT id FROM ({db.select(FLOWS)}) WHERE id IN ({through})"
    return _ids(db, f"{sql} ORDER BY +criticality DESC, id", [node_id])


def flow_members(db: Database, flow_id: int) -> Ids:
    members = f"SELECT node_id AS id FROM ({db.select(MEMBERSHIPS)}) WHERE flow_id = ?"
    present = "EXISTS (SELECT 1 FROM nodes WHERE nodes.rowid = node_id)"
    return _ids(db, f"{members} AND {present} ORDER BY position", [flow_id])


def community_members(db: Database, community_id: int) -> Ids:
    sql = f"SELECT id FROM ({db.select(NODES)}) WHERE community_id = ? ORDER BY +qualified_name"
    return _ids(db, sql, [community_id])


def edge_list(db: Database, end: End, name: str) -> tuple[Ids, int]:
    """The edges with one end at a node, and the number of nodes at the other end of a call."""
    other = "target_qualified" if end == "source_qualified" else "source_qualified"
    at_node = _edges_at(db, end)
    # Each plus keeps the planner from trading the index on this end for the one on `kind`.
    ids = _ids(db, f"SELECT id {at_node} ORDER BY +kind, +{other}, line, id", [name])
    calls = db.value(f"SELECT count(DISTINCT +{other}) {at_node} AND +kind = 'CALLS'", [name])
    return ids, calls


def calls_from(db: Database, name: str) -> Ids:
    """The calls that a node makes, in the order of its code."""
    at_node = _edges_at(db, "source_qualified")
    return _ids(db, f"SELECT id {at_node} AND +kind = 'CALLS' ORDER BY line, id", [name])


def callers_of(db: Database, node: Node) -> Callers:
    at_node = _edges_at(db, "target_qualified")

    def calls(name: str) -> list[int]:
        order = "ORDER BY +source_qualified, line, id"
        return list(_ids(db, f"SELECT id {at_node} AND +kind = 'CALLS' {order}", [name]))

    heirs, overriding = _subclasses(db, node)
    spellings = (spelling for owner in heirs for spelling in _exported_as(owner))
    names = dict.fromkeys([node.qualified_name, *(f"{owner}.{node.name}" for owner in spellings)])
    known = [edge for name in names for edge in calls(name)]
    untraced = calls(node.name) if node.name != node.qualified_name else []
    # `super().send()` in an override is recorded by the bare name.
    overrides = {f"{owner}.{node.name}" for owner in overriding}
    callers = _rows(db, EDGES, Edge, untraced if overrides else [])
    upward = [key for key, edge in callers.items() if edge.source_qualified in overrides]
    return Callers([*known, *upward], [edge for edge in untraced if edge not in upward])


def _subclasses(db: Database, node: Node) -> tuple[list[str], list[str]]:
    """The classes that have this method, its own included, and those that override it.

    The builder records a call to an inherited method as `Subclass.method`, which has no node.
    """
    owner = node.qualified_name.removesuffix(f".{node.name}")
    if "::" not in owner or owner == node.qualified_name or not _is_indexed(db, "kind"):
        return [], []
    children: dict[str, list[str]] = {}
    ends = db.select(EDGES, ("source_qualified", "target_qualified"))
    for child, parent in db.all(f"{ends} WHERE kind = 'INHERITS'"):
        children.setdefault(_class_name(as_text(parent)), []).append(as_text(child))
    heirs, overriding = [owner], list[str]()
    for parent in heirs:
        for child in children.pop(_class_name(parent), ()):
            (overriding if node_named(db, f"{child}.{node.name}") else heirs).append(child)
    return heirs, overriding


def _class_name(written: str) -> str:
    """A parent is recorded as the code names it: `Base`, `models.Base` or `Base[T]`."""
    return re.split(r"[\[<(]", written.rpartition("::")[2])[0].rpartition(".")[2]


def _exported_as(owner: str) -> list[str]:
    """A class that is imported from its package is recorded under that `__init__.py`."""
    file, _, name = owner.partition("::")
    folders = (file[:place] for place, sign in enumerate(file) if sign == "/")
    return [owner, *(f"{folder}/__init__.py::{name}" for folder in folders)]


def _edges_at(db: Database, end: End) -> str:
    rows = db.select(EDGES)
    if not _is_indexed(db, end):
        raise Unreadable(db.path, f"it has no index on edges.{end}, and edges is never scanned")
    return f"FROM ({rows}) WHERE {end} = ?"


def _is_indexed(db: Database, column: str) -> bool:
    sql = (
        "SELECT 1 FROM pragma_index_list('edges') AS list, pragma_index_info(list.name) AS part"
        " WHERE NOT list.partial AND part.seqno = 0 AND part.name = ?"
    )
    return bool(db.value(sql, [column]))


def _condition(db: Database, facts: Facts, wanted: Wanted) -> tuple[str, list[str]]:
    """A condition on `nodes`, with its values."""
    if facts.uses_word_index and _WORD.search(wanted.q):
        matches = "SELECT rowid AS id FROM nodes_fts WHERE nodes_fts MATCH ?"
        hits = _outside_secrets(db, _ids(db, matches, [_terms(wanted.q, prefixes=True)]), wanted.q)
        where, values = "nodes.rowid IN (SELECT value FROM json_each(?))", [json.dumps(list(hits))]
    else:
        where, values = _holding("qualified_name", wanted.q)
    if not wanted.kind:
        return where, values
    spellings = {kind.lower(): kind for kind in facts.kinds.get(NODES.name, ())}
    kind = spellings.get(wanted.kind.lower(), wanted.kind)
    return f"{where} AND +{db.column(NODES.name, 'kind')} = ?", [*values, _storable(kind)]


def _holding(column: str, text: str) -> tuple[str, list[str]]:
    words = [re.sub(r"[\\%_]", r"\\\g<0>", word) for word in search_words(text)]
    where = " AND ".join([f"{column} LIKE ? ESCAPE '\\'"] * len(words))
    return where or "1", [f"%{word}%" for word in words]


def _terms(text: str, prefixes: bool) -> str:
    """Each typed word as a phrase of its parts, so that nothing typed is FTS syntax."""
    phrases = [parts for word in search_words(text) if (parts := _WORD.findall(word))]
    return " AND ".join(
        f'"{" ".join(parts)}"' + ("*" if prefixes and len(parts[-1]) >= _SHORTEST_PREFIX else "")
        for parts in phrases
    )


def _storable(text: str) -> str:
    return text.encode("utf-8", "replace").decode().replace("\0", "?")


def _ids(db: Database, sql: str, values: Sequence[object]) -> "array[int]":
    # As one text rather than as rows, 200,000 ids need 2 MB instead of 20.
    joined = db.value(f"SELECT group_concat(id) FROM ({sql})", values) or ""
    return array("q", (int(match[0]) for match in re.finditer(r"-?\d+", joined)))
