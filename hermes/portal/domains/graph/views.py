"""The graph's collections, and the pages of a node, a flow and a community."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from hermes.portal.domains.graph import reader
from hermes.portal.domains.graph.reader import (
    Community,
    Edge,
    End,
    Facts,
    Flow,
    Graph,
    Ids,
    Node,
    Risk,
    Wanted,
)
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Count, Field, Link, Record, Rows, paged
from hermes.portal.query import Query
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import Database
from hermes.portal.text.times import Zone, exact_time, iso_time
from hermes.portal.text.urls import url

RISK_RULE = (
    "The builder's score: 0.3 if no test calls it, 0.4 if its name has a word such as auth or "
    "token, and 0.15 above 3 call sites or 0.3 above 10."
)
_COVERAGE_RULE = "From edges to tests, not from a measured run."
_CALLS_RULE = "Places that call it by its full name, as counted for its risk."
_FLOW_RULE = "Everything that its entry point reaches, up to 15 calls deep."
_COHESION_RULE = "The share of its nodes' edges that stay inside it."
REBUILD = "Run a full code-review-graph build."
_BY_NAME = "The store's word index is missing or stale, so only qualified names are searched."
_FACTS = {
    "repo_root": "Repository",
    "git_branch": "Branch",
    "git_head_sha": "Commit",
    "last_updated": "Last build",
    "last_build_type": "Kind of build",
    "build_state": "State",
    "last_postprocessed_at": "Post-processed",
    "postprocess_level": "Post-processing",
    "schema_version": "Schema",
}
_RANKED = {"risk_score": "a risk", "caller_count": "a count of direct calls"}
_LOCAL_TIMES = ("last_updated", "last_postprocessed_at")
_KNOWN = "One for each place that calls it, also through a class that inherits it."
_POSSIBLE = "These calls use its name, but could not be traced, so they may mean something else."
_GROUP = re.compile(r"(flow|community)/([0-9]{1,18})")
_DOUBLED = re.compile(r"(def [^\s(]++)\((\(.*\))\)( -> .*)?", re.S)
_NONE_LEFT = "None of its nodes is left in the graph."

Item = TypeVar("Item")


def symbol(facts: Facts, qualified_name: str) -> str:
    """`Class.method`, or a file's path in the repository."""
    return qualified_name.partition("::")[2] or facts.short(qualified_name)


def place(facts: Facts, file: str, line: int | None) -> str | None:
    return f"{facts.short(file)}:{line}" if file and line else facts.short(file) or None


def node_href(node: Node | None) -> str:
    return url("graph", node.qualified_name) if node and node.qualified_name else ""


def where_field(facts: Facts, node: Node | None, otherwise: str | None = None) -> Field:
    return Field(
        "file", "Where", place(facts, node.file_path, node.line_start) if node else otherwise
    )


def score_field(key: str, score: float | None, hint: str) -> Field:
    # Scores are stored as raw sums, such as 0.44999999999999996.
    return Field(key, key.capitalize(), score and round(score, 4), "count", hint=hint)


def risk_fields(risk: Risk, href: str) -> list[Field]:
    callers = f"{href}?collection=callers" if href and risk.caller_count else ""
    return [
        score_field("risk", risk.risk_score, RISK_RULE),
        Field("call_sites", "Direct calls", risk.caller_count, "count", callers, hint=_CALLS_RULE),
        Field("coverage", "Tests", risk.test_coverage or None, hint=_COVERAGE_RULE),
        Field("security_relevant", "Sensitive name", risk.security_relevant),
    ]


def rows(
    facts: Facts,
    ids: Ids,
    load: Callable[[Database, Ids], Iterable[Item]],
    record: Callable[[Facts, Item], Record],
) -> Rows:
    """Only the page that is asked for is loaded."""

    def fetch(offset: int, limit: int) -> list[Record]:
        items = facts.store.read(lambda db: list(load(db, ids[offset : offset + limit])))
        return [record(facts, item) for item in items]

    return Rows(len(ids), fetch)


def node_record(facts: Facts, node: Node) -> Record:
    lines = node.line_end - node.line_start + 1 if node.line_start and node.line_end else None
    return Record(
        node.qualified_name,
        symbol(facts, node.qualified_name),
        href=node_href(node),
        fields=[
            Field("kind", "Kind", node.kind or None),
            where_field(facts, node),
            Field("lines", "Lines", lines, "count"),
        ],
    )


def node_list(facts: Facts, ids: Ids, definition: str, **details: Any) -> Collection:
    found = rows(facts, ids, reader.nodes, node_record)
    return Collection.of(found, definition, heading="Node", **details)


def risk_record(facts: Facts, ranked: tuple[Risk, Node | None]) -> Record:
    risk, node = ranked
    name, href = risk.qualified_name, node_href(node)
    fields = [where_field(facts, node, "no longer in the graph"), *risk_fields(risk, href)]
    return Record(name, symbol(facts, name), fields=fields, href=href)


def edge_rows(facts: Facts, ids: Ids, end: End, *, shows_kind: bool = False) -> Rows:
    def record(facts: Facts, found: tuple[Edge, str, Node | None]) -> Record:
        edge, other, node = found
        return Record(
            f"edge-{edge.id}",
            symbol(facts, other),
            badges=["" if node else "not in the graph"],
            href=node_href(node),
            fields=[
                Field("kind", "Edge", edge.kind or None, column=shows_kind),
                Field("at", "Written at", place(facts, edge.file_path, edge.line)),
                Field("node", "Node", other, column=False),
                Field("resolved", "In the graph", bool(node), column=False),
            ],
        )

    return rows(facts, ids, partial(reader.edges, end), record)


def flow_record(facts: Facts, found: tuple[Flow, Node | None]) -> Record:
    flow, entry = found
    href, name = url("graph", f"flow/{flow.id}"), entry.qualified_name if entry else ""
    return Record(
        f"flow/{flow.id}",
        flow.name or f"Flow {flow.id}",
        href=href,
        fields=[
            where_field(facts, entry),
            score_field("criticality", flow.criticality, "The builder's, 0 to 1."),
            Field("nodes", "Nodes", flow.node_count, "count", href, hint=_FLOW_RULE),
            Field("files", "Files", flow.file_count, "count"),
            Field("depth", "Depth", flow.depth, "count"),
            Field(
                "entry",
                "Entry point",
                name or None,
                href=node_href(entry),
                shown=symbol(facts, name),
                column=False,
            ),
        ],
    )


def community_record(_facts: Facts, found: tuple[Community, list[str]]) -> Record:
    community, key_symbols = found
    href = url("graph", f"community/{community.id}")
    return Record(
        f"community/{community.id}",
        community.name or f"Community {community.id}",
        community.description,
        href=href,
        fields=[
            Field("size", "Nodes", community.size, "count", href),
            Field("cohesion", "Cohesion", community.cohesion, "share", hint=_COHESION_RULE),
            Field("language", "Language", community.dominant_language or None),
            Field("key_symbols", "Key symbols", key_symbols, column=False),
        ],
    )


def lacking(facts: Facts, table: str) -> Collection | None:
    """What stands in for a list whose table an older store does not have."""
    if table in facts.tables:
        return None
    note = f"{facts.store.path}: it has no table {table}, which later releases add."
    return Collection(Count(None, f"unavailable -- the store has no {table}"), notes=[note])


def communities(facts: Facts, wanted: Wanted) -> Collection:
    if absent := lacking(facts, "communities"):
        return absent
    ids = facts.order(reader.named_ids, "communities", wanted.q)
    return Collection.of(
        rows(facts, ids, reader.communities, community_record),
        "communities, the largest first",
        description="A community is a group of related code, usually one folder.",
        heading="Community",
        empty=f"No communities have been worked out. {REBUILD}",
    )


def flows(facts: Facts, wanted: Wanted) -> Collection:
    return lacking(facts, "flows") or Collection.of(
        rows(facts, facts.order(reader.named_ids, "flows", wanted.q), reader.flows, flow_record),
        "flows, the most critical first",
        description="A flow is an entry point with all the code that it reaches.",
        heading="Flow",
        empty=f"No flows have been traced. {REBUILD}",
    )


def ranking(facts: Facts, wanted: Wanted, column: str) -> Collection:
    if absent := lacking(facts, "risk_index"):
        return absent
    ids = facts.order(reader.ranked_ids, facts, wanted, column)
    return Collection.of(
        rows(facts, ids, reader.risks, risk_record),
        f"nodes with {_RANKED[column]} above 0, the highest first, then by name",
        heading="Node",
        empty=f"No node has been ranked. {REBUILD}",
    )


def nodes(facts: Facts, wanted: Wanted) -> Collection:
    definition, note = "files, classes, functions and tests, by qualified name", ""
    if wanted.q and facts.uses_word_index:
        definition = "nodes with every word in their name, then in path, signature or docstring"
    elif wanted.q:
        definition, note = "nodes whose qualified name holds every word", _BY_NAME
    ids = facts.order(reader.node_ids, facts, wanted)
    return node_list(
        facts, ids, definition, notes=[note], empty=f"The store has no nodes. {REBUILD}"
    )


def build_facts(facts: Facts, machine: Zone, shown_in: Zone) -> Collection:
    def record(key: str) -> Record:
        value = facts.metadata[key]
        moment = iso_time(value, machine.info) if key in _LOCAL_TIMES else None
        shown = exact_time(moment, shown_in) if moment else ""
        return Record(key, _FACTS[key], fields=[Field("value", "Value", value, shown=shown)])

    return Collection.of(
        paged([key for key in _FACTS if facts.metadata.get(key)], record),
        "facts that the builder recorded in metadata",
        heading="Fact",
        empty="The builder has recorded nothing yet.",
    )


def edge_kinds(graph: Graph) -> Collection:
    graph.known()
    if not (counted := graph.edges):
        return Collection(Count(None, "unavailable -- the edges are still being counted"))
    if counted.problem:
        raise counted.problem.again()

    def record(kind: str) -> Record:
        size = counted.by_kind[kind]
        share = Field("share", "Share", size / (counted.total or 1), "share")
        return Record(kind, kind, fields=[Field("edges", "Edges", size, "count"), share])

    return Collection.of(
        paged(list(counted.by_kind), record),
        "kinds of edge",
        heading="Kind",
        as_of=counted.at,
        empty="There are no edges.",
    )


def graph_page(facts: Facts, record_id: str, query: Query) -> Detail | None:
    if node := facts.read(reader.node_named, record_id):
        return _node_page(facts, node, query)
    if not (group := _GROUP.fullmatch(record_id)):
        return None
    key, table = int(group[2]), "flows" if group[1] == "flow" else "communities"
    load, record, members = _GROUP_PAGES[table]
    for found in facts.read(load, [key]) if table in facts.tables else ():
        part = Part("nodes", "Nodes", partial(members, facts, key))
        crumb = Link(url("graph", collection=table), table.capitalize())
        return Detail(record(facts, found), [part], crumbs=[crumb])
    return None


def _node_page(facts: Facts, node: Node, query: Query) -> Detail:
    def part(key: str, title: str, build: Callable[..., Collection], preview: int = 6) -> Part:
        return Part(key, title, partial(build, facts, node), preview)

    risk, known, possible = Risk(), None, None
    with suppress(Unreadable):  # the rankings name the cause
        risk = facts.read(reader.risk_of, node)
    with suppress(Unreadable):  # and so do the sections
        known, possible = map(len, facts.order(reader.callers_of, node))
    listed, signature = node_record(facts, node), "" if node.kind == "File" else node.signature
    if doubled := _DOUBLED.fullmatch(signature):  # the builder stores `def f((a, b))`
        signature = "".join(doubled.groups(""))
    score, call_sites, *marks = risk_fields(risk, listed.href)
    section = f"{listed.href}?collection="
    fields = [
        *listed.fields,
        Field("language", "Language", node.language or None),
        Field("callers", "Callers", known, "count", f"{section}callers", hint=_KNOWN),
        Field(
            "possible_callers",
            "Possible callers",
            possible,
            "count",
            f"{section}possible-callers",
            hint=_POSSIBLE,
        ),
        score,
        call_sites._replace(column=False),
        *marks,
        Field("scored_at", "Scored", reader.utc_time(risk.last_computed), "time"),
        Field("qualified_name", "Qualified name", node.qualified_name, copy=True),
    ]
    calls = [
        part("callers", "Callers", _callers, 20),
        part("possible-callers", "Possible callers", _possible_callers, 10),
        part("calls", "Calls", _calls, 20),
    ]
    edges = [
        part("edges-out", "All links from it", partial(_edges, end="source_qualified")),
        part("edges-in", "All links to it", partial(_edges, end="target_qualified")),
    ]
    # Nothing calls a file, and a bare CSV address has always given the edges out.
    parts = edges + calls if node.kind == "File" or query.suffix == ".csv" else calls + edges
    parts += [part("flows", "Flows", _flows), part("community", "Community", _community)]
    file = facts.read(reader.node_named, node.file_path)
    return Detail(
        replace(listed, subtitle=node.docstring, body=signature, format="code", fields=fields),
        parts,
        crumbs=[Link(node_href(file), facts.short(node.file_path))]
        if file and file != node
        else [],
    )


def _callers(facts: Facts, node: Node) -> Collection:
    return Collection.of(
        edge_rows(facts, facts.order(reader.callers_of, node).known, "target_qualified"),
        "places that call it, directly or through a class that inherits it",
        heading="Caller",
        empty="No call was traced to it.",
    )


def _possible_callers(facts: Facts, node: Node) -> Collection:
    ids = facts.order(reader.callers_of, node).possible
    return Collection.of(
        edge_rows(facts, ids, "target_qualified"),
        "places that call something of this name",
        description=_POSSIBLE if ids else "",
        heading="Caller",
        empty="No untraced call uses its name.",
    )


def _calls(facts: Facts, node: Node) -> Collection:
    return Collection.of(
        edge_rows(facts, facts.order(reader.calls_from, node.qualified_name), "source_qualified"),
        "calls that it makes, in the order of its code",
        heading="Calls",
        empty="It calls nothing.",
    )


def _edges(facts: Facts, node: Node, end: End) -> Collection:
    outward = end == "source_qualified"
    verb, heading, others = ("start", "To", "callees") if outward else ("end", "From", "callers")
    ids, distinct_calls = facts.order(reader.edge_list, end, node.qualified_name)
    return Collection.of(
        edge_rows(facts, ids, end, shows_kind=True),
        f"calls, imports, tests and other links that {verb} here",
        extra_counts=[Count(distinct_calls, f"distinct {others}")],
        heading=heading,
        empty=f"No link {verb}s here.",
    )


def _flows(facts: Facts, node: Node) -> Collection:
    return lacking(facts, "flow_memberships") or Collection.of(
        rows(facts, facts.order(reader.flows_through, node.id), reader.flows, flow_record),
        "flows that reach this node, the most critical first",
        heading="Flow",
        empty="No flow reaches this node.",
    )


def _community(facts: Facts, node: Node) -> Collection:
    return lacking(facts, "communities") or Collection.of(
        paged(
            facts.read(reader.communities, [node.community_id]), partial(community_record, facts)
        ),
        "communities that hold this node",
        heading="Community",
        empty="This node is in no community; files never are.",
    )


def _flow_members(facts: Facts, flow_id: int) -> Collection:
    return node_list(
        facts,
        facts.order(reader.flow_members, flow_id),
        "nodes of this flow that are still in the graph",
        description="In the order that a breadth-first walk reaches them; not a chain of calls.",
        empty=_NONE_LEFT,
    )


def _community_members(facts: Facts, community_id: int) -> Collection:
    ids = facts.order(reader.community_members, community_id)
    return node_list(facts, ids, "nodes in this community now, by qualified name", empty=_NONE_LEFT)


# How each is loaded, its record, and its list of nodes.
_GROUP_PAGES: dict[str, Any] = {
    "flows": (reader.flows, flow_record, _flow_members),
    "communities": (reader.communities, community_record, _community_members),
}
