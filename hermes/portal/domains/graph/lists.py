"""The graph's collections, and what stands in for one whose table an older store lacks."""

from collections.abc import Callable

from hermes.portal.domains.graph import records
from hermes.portal.domains.graph.browser import Browser
from hermes.portal.model import Collection, Count, Field, Record, rows_of
from hermes.portal.readers.graph import lists as order
from hermes.portal.readers.graph.facts import Facts, Graph
from hermes.portal.readers.graph.lists import Wanted
from hermes.portal.readers.graph.schema import COMMUNITIES, FLOWS, RISKS
from hermes.portal.sources.schema import Table
from hermes.portal.text.times import Zone, exact_time, iso_time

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
            records.community_rows(browser, browser.order(order.community_ids, wanted.q)),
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
            records.flow_rows(browser, browser.order(order.flow_ids, wanted.q)),
            "flows, the most critical first",
            description="A flow is an entry point with all the code that it reaches.",
            heading="Flow",
            empty=f"No flows have been traced. {REBUILD}",
        ),
    )


def ranking(browser: Browser, wanted: Wanted, column: str) -> Collection:
    def build() -> Collection:
        ids = browser.order(order.ranked_ids, browser.facts, wanted, column)
        return Collection.of(
            records.ranked_rows(browser, ids),
            f"nodes with {_RANKED[column]} above 0, the highest first, then by name",
            heading="Node",
            empty=f"No node has been ranked. {REBUILD}",
        )

    return needing(browser.facts, RISKS, build)


def nodes(browser: Browser, wanted: Wanted) -> Collection:
    indexed = order.uses_word_index(browser.facts)
    definition = "files, classes, functions and tests, by qualified name"
    if wanted.q:
        definition = "nodes whose qualified name holds every word"
        if indexed:
            definition = "nodes with every word in their name, then in path, signature or docstring"
    return Collection.of(
        records.node_rows(browser, browser.order(order.node_ids, browser.facts, wanted)),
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
