"""Nodes, rankings, edges, flows and communities as records."""

from collections.abc import Sequence
from functools import partial

from hermes.portal.domains.graph.browser import Browser
from hermes.portal.model import Field, Record, Rows
from hermes.portal.readers.graph import rows as read
from hermes.portal.readers.graph.lists import End, Ids
from hermes.portal.readers.graph.rows import Community, Edge, Flow, Node, Risk
from hermes.portal.sources.schema import Database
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
    return browser.rows(ids, lambda db, own: [node_record(browser, n) for n in read.nodes(db, own)])


def ranked_rows(browser: Browser, ids: Ids) -> Rows:
    def record(risk: Risk, node: Node | None) -> Record:
        href = url("graph", risk.qualified_name) if node else ""
        where = place(browser, node.file, node.first_line) if node else "no longer in the graph"
        title = symbol(browser, risk.qualified_name)
        fields = [Field("file", "Where", where), *risk_fields(risk, href)]
        return Record(risk.qualified_name, title, fields=fields, href=href)

    def records(db: Database, own: Ids) -> list[Record]:
        found = read.risks(db, own)
        nodes = read.nodes_named(db, [each.qualified_name for each in found])
        return [record(each, nodes.get(each.qualified_name)) for each in found]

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
        found = read.edges(db, own)
        nodes = read.nodes_named(db, [other(each) for each in found])
        return [record(each, nodes.get(other(each))) for each in found]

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
    return browser.rows(ids, lambda db, own: [flow_record(browser, f) for f in read.flows(db, own)])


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
        return [community_record(each) for each in read.communities(db, own)]

    return browser.rows(ids, records)
