"""Fetch nodes, edges, flows and communities by their keys, as plain values."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from hermes.portal.readers.graph.schema import (
    COMMUNITIES,
    EDGES,
    FLOWS,
    NODES,
    RISKS,
    SUMMARIES,
    utc_time,
)
from hermes.portal.readers.values import as_flag, as_int, as_number, as_text, as_texts
from hermes.portal.sources.schema import Database, Table

_BATCH = 500


class Node(NamedTuple):
    id: int
    kind: str
    name: str
    qualified_name: str
    file: str
    first_line: int | None
    last_line: int | None
    language: str
    signature: str
    docstring: str
    community_id: int | None


class Risk(NamedTuple):
    qualified_name: str
    score: float | None
    call_sites: int | None
    coverage: str
    security_relevant: bool
    computed: float | None


class Edge(NamedTuple):
    id: int
    kind: str
    source: str
    target: str
    file: str
    line: int | None


class Flow(NamedTuple):
    id: int
    name: str
    entry: Node | None
    depth: int | None
    nodes: int | None
    files: int | None
    criticality: float | None


class Community(NamedTuple):
    id: int
    name: str
    size: int | None
    cohesion: float | None
    language: str
    description: str
    key_symbols: Sequence[str]


def nodes(db: Database, ids: Sequence[int]) -> list[Node]:
    return [_node(row) for row in _rows(db, NODES, "rowid", ids)]


def nodes_named(db: Database, names: Sequence[str]) -> dict[str, Node]:
    storable = [name for name in names if name.encode("utf-8", "replace").decode() == name]
    found = map(_node, _rows(db, NODES, "qualified_name", storable))
    return {each.qualified_name: each for each in found}


def risks(db: Database, ids: Sequence[int]) -> list[Risk]:
    return [
        Risk(
            as_text(name),
            as_number(score),
            as_int(callers),
            as_text(coverage),
            as_flag(relevant, False),
            utc_time(computed),
        )
        for _, _, name, score, callers, coverage, relevant, computed in _rows(
            db, RISKS, "rowid", ids
        )
    ]


def risk_of(db: Database, node: Node) -> Risk | None:
    """None when it has no row, or the row is left from a build with other ids."""
    found = risks(db, [node.id]) if db.columns(RISKS.name) else []
    return found[0] if found and found[0].qualified_name == node.qualified_name else None


def edges(db: Database, ids: Sequence[int]) -> list[Edge]:
    return [
        Edge(key, as_text(kind), as_text(source), as_text(target), as_text(file), as_int(line))
        for key, _, kind, source, target, file, line in _rows(db, EDGES, "rowid", ids)
    ]


def flows(db: Database, ids: Sequence[int]) -> list[Flow]:
    rows = _rows(db, FLOWS, "rowid", ids)
    entries = {each.id: each for each in nodes(db, [row[3] for row in rows])}
    return [
        Flow(
            key,
            as_text(name),
            entries.get(entry),
            as_int(depth),
            as_int(size),
            as_int(files),
            as_number(criticality),
        )
        for key, _, name, entry, depth, size, files, criticality in rows
    ]


def communities(db: Database, ids: Sequence[int]) -> list[Community]:
    summaries = _rows(db, SUMMARIES, "rowid", ids) if db.columns(SUMMARIES.name) else []
    symbols = {key: _names(listed) for key, _, listed in summaries}
    return [
        Community(
            key,
            as_text(name),
            as_int(size),
            as_number(cohesion),
            as_text(language),
            as_text(about),
            symbols.get(key, ()),
        )
        for key, _, name, size, cohesion, language, about in _rows(db, COMMUNITIES, "rowid", ids)
    ]


def _rows(db: Database, table: Table, key: str, wanted: Sequence[Any]) -> list[Any]:
    """The rows with these keys, in the same order; each is its key and the declared columns."""
    select, found = db.select(table, [key, *table.required, *table.optional]), {}
    for start in range(0, len(wanted), _BATCH):
        batch = list(wanted[start : start + _BATCH])
        sql = f"{select} WHERE {key} IN ({', '.join('?' * len(batch))})"
        found.update({row[0]: row for row in db.all(sql, batch)})
    return [found[each] for each in wanted if each in found]


def _node(row: Sequence[Any]) -> Node:
    _, key, kind, name, qualified, file, first, last, language, signature, doc, community = row
    return Node(
        as_int(key) or 0,
        as_text(kind),
        as_text(name),
        as_text(qualified),
        as_text(file),
        as_int(first),
        as_int(last),
        as_text(language),
        as_text(signature),
        as_text(doc),
        as_int(community),
    )


def _names(listed: object) -> list[str]:
    try:
        return as_texts(json.loads(as_text(listed)))
    except (ValueError, RecursionError):
        return []
