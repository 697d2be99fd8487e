"""The pages of a node, a flow and a community."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hermes.portal.domains.graph import records
from hermes.portal.domains.graph.browser import Browser
from hermes.portal.domains.graph.lists import needing
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Count, Field, Link
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.graph import lists as order
from hermes.portal.readers.graph import rows as read
from hermes.portal.readers.graph.lists import Callers, End
from hermes.portal.readers.graph.rows import Node
from hermes.portal.readers.graph.schema import COMMUNITIES, MEMBERSHIPS
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.urls import url

_KNOWN = "One for each place that calls it, also through a class that inherits it."
_POSSIBLE = "These calls use its name, but could not be traced, so they may mean something else."
_GROUP = re.compile(r"(flow|community)/([0-9]{1,18})")
_DOUBLED = re.compile(r"(def [^\s(]++)\((\(.*\))\)( -> .*)?", re.S)


def graph_page(browser: Browser, record_id: str, query: Query) -> Detail | None:
    store = browser.facts.store
    if node := store.read(lambda db: read.nodes_named(db, [record_id])).get(record_id):
        return _node_page(browser, node, query)
    if not (group := _GROUP.fullmatch(record_id)):
        return None
    key = int(group[2])
    if group[1] == "flow" and "flows" in browser.facts.tables:
        for flow in store.read(lambda db: read.flows(db, [key])):
            part = Part("nodes", "Nodes", partial(_flow_members, browser, key))
            crumb = Link(url("graph", collection="flows"), "Flows")
            return Detail(records.flow_record(browser, flow), [part], crumbs=[crumb])
    if group[1] == "community" and "communities" in browser.facts.tables:
        for community in store.read(lambda db: read.communities(db, [key])):
            part = Part("nodes", "Nodes", partial(_community_members, browser, key))
            crumb = Link(url("graph", collection="communities"), "Communities")
            return Detail(records.community_record(community), [part], crumbs=[crumb])
    return None


def _node_page(browser: Browser, node: Node, query: Query) -> Detail:
    store, risk = browser.facts.store, None
    has_file = bool(store.read(lambda db: read.nodes_named(db, [node.file])))
    with suppress(Unreadable):  # the rankings name the cause
        risk = store.read(lambda db: read.risk_of(db, node))
    callers = None
    with suppress(Unreadable):  # and so do the sections
        callers = browser.order(order.callers_of, node)
    listed = records.node_record(browser, node)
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
                e._replace(column=e.key != "call_sites")
                for e in records.risk_fields(risk, listed.href)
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
        records.call_rows(browser, browser.order(order.callers_of, node).known, "target_qualified"),
        "places that call it, directly or through a class that inherits it",
        heading="Caller",
        empty="No call was traced to it.",
    )


def _possible_callers(browser: Browser, node: Node) -> Collection:
    ids = browser.order(order.callers_of, node).possible
    return Collection.of(
        records.call_rows(browser, ids, "target_qualified"),
        "places that call something of this name",
        description=_POSSIBLE if ids else "",
        heading="Caller",
        empty="No untraced call uses its name.",
    )


def _calls(browser: Browser, node: Node) -> Collection:
    ids = browser.order(order.calls_from, node.qualified_name)
    return Collection.of(
        records.call_rows(browser, ids, "source_qualified"),
        "calls that it makes, in the order of its code",
        heading="Calls",
        empty="It calls nothing.",
    )


def _edges(browser: Browser, end: End, node: Node) -> Collection:
    outward = end == "source_qualified"
    found = browser.order(order.edge_list, end, node.qualified_name)
    return Collection.of(
        records.edge_rows(browser, found.ids, end),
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
            records.flow_rows(browser, browser.order(order.flows_through, node.id)),
            "flows that reach this node, the most critical first",
            heading="Flow",
            empty="No flow reaches this node.",
        ),
    )


def _community(browser: Browser, node: Node) -> Collection:
    def build() -> Collection:
        wanted = [] if node.community_id is None else [node.community_id]
        found = browser.facts.store.read(lambda db: read.communities(db, wanted))
        return Collection.of(
            paged(found, records.community_record),
            "communities that hold this node",
            heading="Community",
            empty="This node is in no community; files never are.",
        )

    return needing(browser.facts, COMMUNITIES, build)


def _flow_members(browser: Browser, flow_id: int) -> Collection:
    return Collection.of(
        records.node_rows(browser, browser.order(order.flow_members, flow_id)),
        "nodes of this flow that are still in the graph",
        description="In the order that a breadth-first walk reaches them; not a chain of calls.",
        heading="Node",
        empty="None of its nodes is left in the graph.",
    )


def _community_members(browser: Browser, community_id: int) -> Collection:
    return Collection.of(
        records.node_rows(browser, browser.order(order.community_members, community_id)),
        "nodes in this community now, by qualified name",
        heading="Node",
        empty="None of its nodes is left in the graph.",
    )
