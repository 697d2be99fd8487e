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
from hermes.portal.readers.graph import lists as order
from hermes.portal.readers.graph import rows as read
from hermes.portal.readers.graph.lists import End
from hermes.portal.readers.graph.rows import Node
from hermes.portal.readers.graph.schema import COMMUNITIES, EDGES, MEMBERSHIPS
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.urls import url

_GROUP = re.compile(r"(flow|community)/([0-9]{1,18})")
_DOUBLED = re.compile(r"(def [^\s(]++)\((\(.*\))\)( -> .*)?", re.S)


def graph_page(browser: Browser, record_id: str) -> Detail | None:
    store = browser.facts.store
    if node := store.read(lambda db: read.nodes_named(db, [record_id])).get(record_id):
        return _node_page(browser, node)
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


def _node_page(browser: Browser, node: Node) -> Detail:
    store, risk = browser.facts.store, None
    has_file = bool(store.read(lambda db: read.nodes_named(db, [node.file])))
    with suppress(Unreadable):  # the rankings name the cause
        risk = store.read(lambda db: read.risk_of(db, node))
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
            *records.risk_fields(risk, listed.href),
            Field("scored_at", "Scored", risk.computed if risk else None, "time"),
            Field("qualified_name", "Qualified name", node.qualified_name, copy=True),
        ],
    )
    parts = [
        Part("edges-out", "Edges out", partial(_edges, browser, "source_qualified", node), 20),
        Part("edges-in", "Edges in", partial(_edges, browser, "target_qualified", node), 20),
        Part("flows", "Flows", partial(_flows, browser, node)),
        Part("community", "Community", partial(_community, browser, node)),
    ]
    in_file = has_file and node.file != node.qualified_name
    crumbs = [Link(url("graph", node.file), browser.short(node.file))] if in_file else []
    return Detail(record, parts, crumbs=crumbs)


def _edges(browser: Browser, end: End, node: Node) -> Collection:
    outward = end == "source_qualified"
    found = browser.order(order.edge_list, end, node.qualified_name)
    return Collection.of(
        records.edge_rows(browser, found.ids, end),
        f"rows of {EDGES.name} whose {end} is this node, one for each call site",
        extra_counts=[
            Count(found.distinct_calls, "distinct callees" if outward else "distinct callers")
        ],
        heading="To" if outward else "From",
        empty="No edge starts here."
        if outward
        else "No edge ends here. Calls that the builder knows by name alone are not counted.",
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
