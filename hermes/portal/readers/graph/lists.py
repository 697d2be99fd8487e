"""The order of every list in a graph store, as row ids. Pages then fetch their rows by id.

`edges` is only ever reached through an index on one of its ends.
"""

import re
from array import array
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from hermes.portal.readers.graph.facts import Facts
from hermes.portal.readers.graph.rows import Node, nodes_named
from hermes.portal.readers.graph.schema import COMMUNITIES, EDGES, FLOWS, MEMBERSHIPS, NODES, RISKS
from hermes.portal.readers.values import as_text
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.schema import Database
from hermes.portal.text.search_words import search_words

Ids = Sequence[int]
End = Literal["source_qualified", "target_qualified"]

_WORD = re.compile(r"[^\W_]+")
_SHORTEST_PREFIX = 3


class Wanted(NamedTuple):
    q: str = ""
    kind: str = ""


class EdgeList(NamedTuple):
    ids: Ids
    distinct_calls: int  # different nodes at the other end of a call


class Callers(NamedTuple):
    known: Ids  # calls to the node, and to it through a class that inherits it
    possible: Ids  # calls to its bare name, which the builder could not trace


def uses_word_index(facts: Facts) -> bool:
    """The index is rebuilt after parsing, so it is stale until then."""
    finished = facts.is_complete and facts.metadata.get("postprocess_level") != "none"
    return finished and "nodes_fts" in facts.tables


def node_ids(db: Database, facts: Facts, wanted: Wanted) -> Ids:
    """By qualified name; under a search, those named so come first."""
    if not (uses_word_index(facts) and _WORD.search(wanted.q)):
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
    return array("q", dict.fromkeys(found))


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


def community_ids(db: Database, text: str) -> Ids:
    where, values = _holding("name", text)
    rows = db.select(COMMUNITIES)
    return _ids(db, f"SELECT id FROM ({rows}) WHERE {where} ORDER BY size DESC, id", values)


def flow_ids(db: Database, text: str) -> Ids:
    where, values = _holding("name", text)
    rows = db.select(FLOWS)
    return _ids(db, f"SELECT id FROM ({rows}) WHERE {where} ORDER BY criticality DESC, id", values)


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


def edge_list(db: Database, end: End, name: str) -> EdgeList:
    """The edges with one end at a node, by kind and then by their other end."""
    other = "target_qualified" if end == "source_qualified" else "source_qualified"
    at_node = _edges_at(db, end)
    # Each plus keeps the planner from trading the index on this end for the one on `kind`.
    ids = _ids(db, f"SELECT id {at_node} ORDER BY +kind, +{other}, line, id", [name])
    calls = db.value(f"SELECT count(DISTINCT +{other}) {at_node} AND +kind = 'CALLS'", [name])
    return EdgeList(ids, calls)


def calls_from(db: Database, name: str) -> Ids:
    """The calls that a node makes, in the order of its code."""
    at_node = _edges_at(db, "source_qualified")
    return _ids(db, f"SELECT id {at_node} AND +kind = 'CALLS' ORDER BY line, id", [name])


def callers_of(db: Database, node: Node) -> Callers:
    at_node = _edges_at(db, "target_qualified")

    def calls(name: str) -> list[int]:
        order = "ORDER BY +source_qualified, line, id"
        return list(_ids(db, f"SELECT id {at_node} AND +kind = 'CALLS' {order}", [name]))

    known = [
        each for name in (node.qualified_name, *_inherited_names(db, node)) for each in calls(name)
    ]
    return Callers(known, calls(node.name) if node.name != node.qualified_name else [])


def _inherited_names(db: Database, node: Node) -> Iterator[str]:
    """The builder records a call to an inherited method as `Subclass.method`, which has no node."""
    owner = node.qualified_name.removesuffix(f".{node.name}")
    heirs = f"SELECT source_qualified {_edges_at(db, 'target_qualified')} AND +kind = 'INHERITS'"
    classes = [owner] if "::" in owner and owner != node.qualified_name else []
    for parent in classes:  # a parent is mostly recorded by its bare name
        for spelling in (parent, re.split(r"::|\.", parent)[-1]):
            for heir in (as_text(row[0]) for row in db.all(heirs, [spelling])):
                name = f"{heir}.{node.name}"
                if heir not in classes and not nodes_named(db, [name]):
                    classes.append(heir)
                    yield name


def _edges_at(db: Database, end: End) -> str:
    rows = db.select(EDGES)
    if end not in db.columns(EDGES.name) or not _is_indexed(db, end):
        raise Unreadable(db.path, f"it has no index on edges.{end}, and edges is never scanned")
    return f"FROM ({rows}) WHERE {end} = ?"


def _is_indexed(db: Database, end: End) -> bool:
    sql = (
        "SELECT 1 FROM pragma_index_list('edges') AS list, pragma_index_info(list.name) AS part"
        " WHERE NOT list.partial AND part.seqno = 0 AND part.name = ?"
    )
    return bool(db.value(sql, [end]))


def _condition(db: Database, facts: Facts, wanted: Wanted) -> tuple[str, list[str]]:
    """A condition on `nodes`, with its values."""
    if uses_word_index(facts) and _WORD.search(wanted.q):
        where = "nodes.rowid IN (SELECT rowid FROM nodes_fts WHERE nodes_fts MATCH ?)"
        values = [_terms(wanted.q, prefixes=True)]
    else:
        where, values = _holding("qualified_name", wanted.q)
    if not wanted.kind:
        return where, values
    kind = next((k for k in facts.node_kinds if k.lower() == wanted.kind.lower()), wanted.kind)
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


def _ids(db: Database, sql: str, values: Sequence[object] = ()) -> "array[int]":
    # As one text rather than as rows, 200,000 ids need 2 MB instead of 20.
    joined = db.value(f"SELECT group_concat(id) FROM ({sql})", values) or ""
    return array("q", (int(each[0]) for each in re.finditer(r"-?\d+", joined)))
