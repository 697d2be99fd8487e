"""The graph's collections, and the pages of a node, a flow and a community."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hermes.portal.domains.graph import reader
from hermes.portal.domains.graph.reader import (
    COMMUNITIES,
    FLOWS,
    MEMBERSHIPS,
    RISKS,
    Browser,
    Callers,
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
from hermes.portal.model import Collection, Count, Field, Link, Record, Rows, paged, rows_of
from hermes.portal.query import Query
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import Database, Table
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


def symbol(browser: Browser, qualified_name: str) -> str:
    """`Class.method`, or a file's path in the repository."""
    return qualified_name.partition("::")[2] or browser.short(qualified_name)


def place(browser: Browser, file: str, line: int | None) -> str:
    return f"{browser.short(file)}:{line}" if file and line else browser.short(file)


def score_field(key: str, label: str, score: float | None, hint: str) -> Field:
    # Scores are stored as raw sums, such as 0.44999999999999996.
    return Field(key, label, None if score is None else round(score, 4), "count", hint=hint)


def risk_fields(risk: Risk | None, href: str) -> list[Field]:
    callers = f"{href}?collection=callers" if href and risk and risk.call_sites else ""
    return [
        score_field("risk", "Risk", risk.score if risk else None, RISK_RULE),
        Field(
            "call_sites",
            "Direct calls",
            risk.call_sites if risk else None,
            "count",
            callers,
            hint=_CALLS_RULE,
        ),
        Field("coverage", "Tests", risk.coverage or None if risk else None, hint=_COVERAGE_RULE),
        Field("security_relevant", "Sensitive name", risk.security_relevant if risk else None),
    ]


def node_record(browser: Browser, node: Node) -> Record:
    lines = node.last_line - node.first_line + 1 if node.first_line and node.last_line else None
    return Record(
        node.qualified_name,
        symbol(browser, node.qualified_name),
        href=url("graph", node.qualified_name) if node.qualified_name else "",
        fields=[
            Field("kind", "Kind", node.kind or None),
            Field("file", "Where", place(browser, node.file, node.first_line) or None),
            Field("lines", "Lines", lines, "count"),
        ],
    )


def node_rows(browser: Browser, ids: Ids) -> Rows:
    return browser.rows(
        ids, lambda db, own: [node_record(browser, n) for n in reader.nodes(db, own)]
    )


def ranked_rows(browser: Browser, ids: Ids) -> Rows:
    def record(risk: Risk, node: Node | None) -> Record:
        href = url("graph", risk.qualified_name) if node else ""
        where = place(browser, node.file, node.first_line) if node else "no longer in the graph"
        title = symbol(browser, risk.qualified_name)
        fields = [Field("file", "Where", where), *risk_fields(risk, href)]
        return Record(risk.qualified_name, title, fields=fields, href=href)

    def records(db: Database, own: Ids) -> list[Record]:
        found = reader.risks(db, own)
        nodes = reader.nodes_named(db, [row.qualified_name for row in found])
        return [record(row, nodes.get(row.qualified_name)) for row in found]

    return browser.rows(ids, records)


def edge_rows(browser: Browser, ids: Ids, end: End, *, shows_kind: bool = True) -> Rows:
    def other(edge: Edge) -> str:
        return edge.target if end == "source_qualified" else edge.source

    def record(edge: Edge, node: Node | None) -> Record:
        return Record(
            f"edge-{edge.id}",
            symbol(browser, other(edge)),
            badges=[] if node else ["not in the graph"],
            href=url("graph", other(edge)) if node else "",
            fields=[
                Field("kind", "Edge", edge.kind or None, column=shows_kind),
                Field("at", "Written at", place(browser, edge.file, edge.line) or None),
                Field("node", "Node", other(edge), column=False),
                Field("resolved", "In the graph", node is not None, column=False),
            ],
        )

    def records(db: Database, own: Ids) -> list[Record]:
        found = reader.edges(db, own)
        nodes = reader.nodes_named(db, [other(row) for row in found])
        return [record(row, nodes.get(other(row))) for row in found]

    return browser.rows(ids, records)


call_rows = partial(edge_rows, shows_kind=False)


def flow_record(browser: Browser, flow: Flow) -> Record:
    href, entry = url("graph", f"flow/{flow.id}"), flow.entry
    return Record(
        f"flow/{flow.id}",
        flow.name or f"Flow {flow.id}",
        href=href,
        fields=[
            Field("file", "Where", place(browser, entry.file, entry.first_line) if entry else None),
            score_field("criticality", "Criticality", flow.criticality, "The builder's, 0 to 1."),
            Field("nodes", "Nodes", flow.nodes, "count", href, hint=_FLOW_RULE),
            Field("files", "Files", flow.files, "count"),
            Field("depth", "Depth", flow.depth, "count"),
            Field(
                "entry",
                "Entry point",
                entry.qualified_name if entry else None,
                href=url("graph", entry.qualified_name) if entry else "",
                shown=symbol(browser, entry.qualified_name) if entry else "",
                column=False,
            ),
        ],
    )


def flow_rows(browser: Browser, ids: Ids) -> Rows:
    return browser.rows(
        ids, lambda db, own: [flow_record(browser, f) for f in reader.flows(db, own)]
    )


def community_record(community: Community) -> Record:
    href = url("graph", f"community/{community.id}")
    return Record(
        f"community/{community.id}",
        community.name or f"Community {community.id}",
        community.description,
        href=href,
        fields=[
            Field("size", "Nodes", community.size, "count", href),
            Field("cohesion", "Cohesion", community.cohesion, "share", hint=_COHESION_RULE),
            Field("language", "Language", community.language or None),
            Field("key_symbols", "Key symbols", community.key_symbols, column=False),
        ],
    )


def community_rows(browser: Browser, ids: Ids) -> Rows:
    def records(db: Database, own: Ids) -> Sequence[Record]:
        return [community_record(community) for community in reader.communities(db, own)]

    return browser.rows(ids, records)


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


def needing(facts: Facts, table: Table, build: Callable[[], Collection]) -> Collection:
    if table.name in facts.tables:
        return build()
    note = f"{facts.store.path}: it has no table {table.name}, which later releases add."
    return Collection(Count(None, f"unavailable -- the store has no {table.name}"), notes=[note])


def communities(browser: Browser, wanted: Wanted) -> Collection:
    return needing(
        browser.facts,
        COMMUNITIES,
        lambda: Collection.of(
            community_rows(browser, browser.order(reader.community_ids, wanted.q)),
            "communities, the largest first",
            description="A community is a group of related code, usually one folder.",
            heading="Community",
            empty=f"No communities have been worked out. {REBUILD}",
        ),
    )


def flows(browser: Browser, wanted: Wanted) -> Collection:
    return needing(
        browser.facts,
        FLOWS,
        lambda: Collection.of(
            flow_rows(browser, browser.order(reader.flow_ids, wanted.q)),
            "flows, the most critical first",
            description="A flow is an entry point with all the code that it reaches.",
            heading="Flow",
            empty=f"No flows have been traced. {REBUILD}",
        ),
    )


def ranking(browser: Browser, wanted: Wanted, column: str) -> Collection:
    def build() -> Collection:
        ids = browser.order(reader.ranked_ids, browser.facts, wanted, column)
        return Collection.of(
            ranked_rows(browser, ids),
            f"nodes with {_RANKED[column]} above 0, the highest first, then by name",
            heading="Node",
            empty=f"No node has been ranked. {REBUILD}",
        )

    return needing(browser.facts, RISKS, build)


def nodes(browser: Browser, wanted: Wanted) -> Collection:
    indexed = reader.uses_word_index(browser.facts)
    definition = "files, classes, functions and tests, by qualified name"
    if wanted.q:
        definition = "nodes whose qualified name holds every word"
        if indexed:
            definition = "nodes with every word in their name, then in path, signature or docstring"
    return Collection.of(
        node_rows(browser, browser.order(reader.node_ids, browser.facts, wanted)),
        definition,
        heading="Node",
        notes=[_BY_NAME] if wanted.q and not indexed else [],
        empty=f"The store has no nodes. {REBUILD}",
    )


def build_facts(facts: Facts, machine: Zone, shown_in: Zone) -> Collection:
    def record(key: str) -> Record:
        value = facts.metadata[key]
        moment = iso_time(value, machine.info) if key in _LOCAL_TIMES else None
        shown = exact_time(moment, shown_in) if moment else ""
        return Record(key, _FACTS[key], fields=[Field("value", "Value", value, shown=shown)])

    return Collection.of(
        rows_of([record(key) for key in _FACTS if facts.metadata.get(key)]),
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
    total = counted.total or 1
    kinds = [
        Record(
            kind,
            kind,
            fields=[
                Field("edges", "Edges", count, "count"),
                Field("share", "Share", count / total, "share"),
            ],
        )
        for kind, count in counted.by_kind.items()
    ]
    return Collection.of(
        rows_of(kinds),
        "kinds of edge",
        heading="Kind",
        as_of=counted.at,
        empty="There are no edges.",
    )


_KNOWN = "One for each place that calls it, also through a class that inherits it."
_POSSIBLE = "These calls use its name, but could not be traced, so they may mean something else."
_GROUP = re.compile(r"(flow|community)/([0-9]{1,18})")
_DOUBLED = re.compile(r"(def [^\s(]++)\((\(.*\))\)( -> .*)?", re.S)


def graph_page(browser: Browser, record_id: str, query: Query) -> Detail | None:
    store = browser.facts.store
    if node := store.read(lambda db: reader.nodes_named(db, [record_id])).get(record_id):
        return _node_page(browser, node, query)
    if not (group := _GROUP.fullmatch(record_id)):
        return None
    key = int(group[2])
    if group[1] == "flow" and "flows" in browser.facts.tables:
        for flow in store.read(lambda db: reader.flows(db, [key])):
            part = Part("nodes", "Nodes", partial(_flow_members, browser, key))
            crumb = Link(url("graph", collection="flows"), "Flows")
            return Detail(flow_record(browser, flow), [part], crumbs=[crumb])
    if group[1] == "community" and "communities" in browser.facts.tables:
        for community in store.read(lambda db: reader.communities(db, [key])):
            part = Part("nodes", "Nodes", partial(_community_members, browser, key))
            crumb = Link(url("graph", collection="communities"), "Communities")
            return Detail(community_record(community), [part], crumbs=[crumb])
    return None


def _node_page(browser: Browser, node: Node, query: Query) -> Detail:
    store, risk = browser.facts.store, None
    has_file = bool(store.read(lambda db: reader.nodes_named(db, [node.file])))
    with suppress(Unreadable):  # the rankings name the cause
        risk = store.read(lambda db: reader.risk_of(db, node))
    callers = None
    with suppress(Unreadable):  # and so do the sections
        callers = browser.order(reader.callers_of, node)
    listed = node_record(browser, node)
    doubled = _DOUBLED.fullmatch(node.signature)  # the builder stores `def f((a, b))`
    record = replace(
        listed,
        subtitle=node.docstring,
        body="".join(doubled.groups(""))
        if doubled
        else (node.signature if node.kind != "File" else ""),
        format="code",
        fields=[
            *listed.fields,
            Field("language", "Language", node.language or None),
            *_caller_fields(callers, listed.href),
            *(
                field._replace(column=field.key != "call_sites")
                for field in risk_fields(risk, listed.href)
            ),
            Field("scored_at", "Scored", risk.computed if risk else None, "time"),
            Field("qualified_name", "Qualified name", node.qualified_name, copy=True),
        ],
    )
    calls = [
        Part("callers", "Callers", partial(_callers, browser, node), 20),
        Part("possible-callers", "Possible callers", partial(_possible_callers, browser, node), 10),
        Part("calls", "Calls", partial(_calls, browser, node), 20),
    ]
    edges = [
        Part("edges-out", "All links from it", partial(_edges, browser, "source_qualified", node)),
        Part("edges-in", "All links to it", partial(_edges, browser, "target_qualified", node)),
    ]
    # Nothing calls a file, and a bare CSV address has always given the edges out.
    parts = [*edges, *calls] if node.kind == "File" or query.suffix == ".csv" else [*calls, *edges]
    parts += [
        Part("flows", "Flows", partial(_flows, browser, node)),
        Part("community", "Community", partial(_community, browser, node)),
    ]
    in_file = has_file and node.file != node.qualified_name
    crumbs = [Link(url("graph", node.file), browser.short(node.file))] if in_file else []
    return Detail(record, parts, crumbs=crumbs)


def _caller_fields(callers: Callers | None, href: str) -> list[Field]:
    known, possible = map(len, callers) if callers else (None, None)
    return [
        Field("callers", "Callers", known, "count", f"{href}?collection=callers", hint=_KNOWN),
        Field(
            "possible_callers",
            "Possible callers",
            possible,
            "count",
            f"{href}?collection=possible-callers",
            hint=_POSSIBLE,
        ),
    ]


def _callers(browser: Browser, node: Node) -> Collection:
    return Collection.of(
        call_rows(browser, browser.order(reader.callers_of, node).known, "target_qualified"),
        "places that call it, directly or through a class that inherits it",
        heading="Caller",
        empty="No call was traced to it.",
    )


def _possible_callers(browser: Browser, node: Node) -> Collection:
    ids = browser.order(reader.callers_of, node).possible
    return Collection.of(
        call_rows(browser, ids, "target_qualified"),
        "places that call something of this name",
        description=_POSSIBLE if ids else "",
        heading="Caller",
        empty="No untraced call uses its name.",
    )


def _calls(browser: Browser, node: Node) -> Collection:
    ids = browser.order(reader.calls_from, node.qualified_name)
    return Collection.of(
        call_rows(browser, ids, "source_qualified"),
        "calls that it makes, in the order of its code",
        heading="Calls",
        empty="It calls nothing.",
    )


def _edges(browser: Browser, end: End, node: Node) -> Collection:
    outward = end == "source_qualified"
    found = browser.order(reader.edge_list, end, node.qualified_name)
    return Collection.of(
        edge_rows(browser, found.ids, end),
        f"calls, imports, tests and other links that {'start' if outward else 'end'} here",
        extra_counts=[
            Count(found.distinct_calls, "distinct callees" if outward else "distinct callers")
        ],
        heading="To" if outward else "From",
        empty="No link starts here." if outward else "No link ends here.",
    )


def _flows(browser: Browser, node: Node) -> Collection:
    return needing(
        browser.facts,
        MEMBERSHIPS,
        lambda: Collection.of(
            flow_rows(browser, browser.order(reader.flows_through, node.id)),
            "flows that reach this node, the most critical first",
            heading="Flow",
            empty="No flow reaches this node.",
        ),
    )


def _community(browser: Browser, node: Node) -> Collection:
    def build() -> Collection:
        wanted = [] if node.community_id is None else [node.community_id]
        found = browser.facts.store.read(lambda db: reader.communities(db, wanted))
        return Collection.of(
            paged(found, community_record),
            "communities that hold this node",
            heading="Community",
            empty="This node is in no community; files never are.",
        )

    return needing(browser.facts, COMMUNITIES, build)


def _flow_members(browser: Browser, flow_id: int) -> Collection:
    return Collection.of(
        node_rows(browser, browser.order(reader.flow_members, flow_id)),
        "nodes of this flow that are still in the graph",
        description="In the order that a breadth-first walk reaches them; not a chain of calls.",
        heading="Node",
        empty="None of its nodes is left in the graph.",
    )


def _community_members(browser: Browser, community_id: int) -> Collection:
    return Collection.of(
        node_rows(browser, browser.order(reader.community_members, community_id)),
        "nodes in this community now, by qualified name",
        heading="Node",
        empty="None of its nodes is left in the graph.",
    )
