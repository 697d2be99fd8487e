"""The graph domain: a code-review-graph store's communities, risks, flows and nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.graph import views
from hermes.portal.domains.graph.reader import TABLES, Graph, Wanted, graph_path, read_graph
from hermes.portal.domains.parts import Detail, Part, tile, unavailable
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Collection, Count, Field, Finding, Observation, Source
from hermes.portal.query import Filter, Query
from hermes.portal.sources.config import machine_zone, zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature, source
from hermes.portal.sources.sqlite import DeclaredStore
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import exact_time, iso_time
from hermes.portal.text.urls import url

HOW_TO_POINT = (
    "The separate tool code-review-graph builds one in <repository>/.code-review-graph/graph.db. "
    "Point at the repository, or at that file, with --graph-db PATH."
)
_COMMUNITY, _FLOW = "groups of related code", "entry points, each with all that it reaches"


def problems(graph: Graph) -> list[Unreadable]:
    found = [graph.problem, *(graph.facts.damage if graph.facts else ())]
    return [problem for problem in (*found, graph.edges and graph.edges.problem) if problem]


def notes(graph: Graph) -> Iterator[str]:
    facts = graph.known()
    if not facts.is_complete:
        yield (
            f"The last build has not finished (its state is {facts.metadata['build_state']}). "
            "Nodes may be missing, and flows, communities and risks may be stale."
        )
    elif (level := facts.metadata.get("postprocess_level", "full")) != "full":
        yield f"Post-processing was {level}, so flows, communities and risks may be empty or stale."
    if graph.edges and not graph.edges.problem and graph.edges.token != facts.token:
        yield "The store has changed since its edges were counted; they will be counted again."
    yield from facts.notes


class GraphDomain(SnapshotDomain[Graph]):
    key = "graph"
    title = "Code graph"
    search_filters = ()
    in_home = False
    summary = "A repository's structure: related code, the riskiest code, and what calls what."
    headline = "nodes"
    filters = (
        Filter(
            "q", "Search", "Nodes with every word; flows and communities by name", control="box"
        ),
        Filter("kind", "Kind", "Nodes of one kind, such as `Class`"),
    )

    def read(self) -> Graph:
        return read_graph(self.context)

    def sources(self, _query: Query) -> Sequence[Source]:
        return [source("graph.db", graph_path(self.context))]

    def options(self, snapshot: Graph, _key: str, _query: Query, /) -> Sequence[tuple[str, str]]:
        kinds = snapshot.known().kinds.get("nodes", {})
        return [(kind, f"{kind} ({size:,})") for kind, size in kinds.items()]

    def progress(self, snapshot: Graph, /) -> str:
        return "Counting the code graph's edges…" if snapshot.facts and not snapshot.edges else ""

    def summarise(self, snapshot: Graph, query: Query) -> Collection:
        if snapshot.problem:
            return _without_graph(snapshot.problem)
        facts, counted = snapshot.known(), snapshot.edges
        edges, counted_at = (counted.total, counted.at) if counted else (None, None)
        edge_rule = "calls, imports and other links between nodes"
        if counted:
            edge_rule += f", counted {exact_time(counted.at, zone_of(self.context))}"
        else:
            edge_rule += ": counting…"
        built = iso_time(facts.metadata.get("last_updated"), machine_zone(self.context).info)
        size_of, stamp = facts.counts.get, signature(snapshot.path)

        def table_tile(key: str, hint: str) -> Field:
            return tile(Query(), "/graph", key, key.title(), size_of(key), hint, collection=key)

        communities = Count(size_of("communities"), "communities in the store")
        if communities.value is None:
            communities = Count(None, "unavailable -- the store has no readable communities")
        nodes = plural(size_of("nodes", 0), "node")
        said = f"{nodes}: files, classes, functions and tests. An edge is a link between two."
        return Collection(
            communities,
            description="These figures are of the whole store." if query.filters else said,
            notes=list(notes(snapshot)),
            incomplete=[f"{problem}." for problem in problems(snapshot)],
            extra_counts=[
                Count(communities.value, _COMMUNITY),
                Count(size_of("flows"), _FLOW),
                Count(edges, edge_rule),
            ],
            metrics=[
                table_tile("nodes", "files, classes, functions and tests"),
                Field(
                    "edges",
                    "Edges",
                    edges,
                    "count",
                    url("graph", collection="edge-kinds"),
                    hint=f"{edge_rule[0].upper()}{edge_rule[1:]}",
                    shown="" if counted else "counting…",
                ),
                table_tile("communities", _COMMUNITY),
                table_tile("flows", _FLOW),
                Field("last_build", "Last build", built, "time", url("graph", collection="build")),
                Field("size", "Size", stamp.size if stamp else None, "bytes"),
                Field("counted_at", "Counted", counted_at, "time", column=False),
            ],
        )

    def listings(self, snapshot: Graph, query: Query) -> Sequence[Part]:
        wanted = Wanted(query.get("q"), query.get("kind"))
        zones = machine_zone(self.context), zone_of(self.context)

        def listed(build: Callable[..., Collection], *more: object) -> Callable[[], Collection]:
            return lambda: build(snapshot.known(), *more)

        small = partial(Part, preview=10, half=True, narrowed=False)
        parts = [
            Part("communities", "Communities", listed(views.communities, wanted), main_preview=10),
            Part("risky", "Riskiest", listed(views.ranking, wanted, "risk_score")),
            Part("callers", "Most called", listed(views.ranking, wanted, "caller_count")),
            Part("flows", "Flows", listed(views.flows, wanted)),
            Part("nodes", "Nodes", listed(views.nodes, wanted)),
            small("build", "Build", listed(views.build_facts, *zones)),
            small("edge-kinds", "Edges by kind", partial(views.edge_kinds, snapshot)),
        ]
        if snapshot.problem:
            absent = partial(_without_graph, snapshot.problem)
            return [replace(part, build=absent, half=True) for part in parts]
        return sorted(parts, key=lambda part: part.key != "nodes") if any(wanted) else parts

    def page(self, snapshot: Graph, record_id: str, query: Query) -> Detail | None:
        if snapshot.problem and snapshot.problem.missing:
            return None
        return views.graph_page(snapshot.known(), record_id, query)

    def find(self, snapshot: Graph, text: str, _query: Query) -> Collection:
        return views.nodes(snapshot.known(), Wanted(text))

    def inspect(self, snapshot: Graph, /) -> Iterable[Finding]:
        found = problems(snapshot)
        # A build at work is no fault.
        if damage := [problem for problem in found if not (problem.missing or problem.busy)]:
            yield unreadable_finding(damage[0], "default", "/graph")
        elif found and found[0].missing and self.context.options.graph_db:
            title, detail = "The code graph was not found", f"{found[0]}."
            yield Finding(
                "graph_missing",
                "info",
                "default",
                title,
                "/graph",
                detail,
                fix=HOW_TO_POINT,
                subject="graph",
            )

    def stores(self) -> Iterable[DeclaredStore]:
        return [DeclaredStore("graph.db", graph_path(self.context), TABLES)]

    def audit(self, snapshot: Graph, /) -> Iterable[Observation]:
        where, metadata = str(snapshot.path), snapshot.facts.metadata if snapshot.facts else {}
        if snapshot.problem and snapshot.problem.missing:
            yield Observation("warn", where, snapshot.path.name, "there is no code graph here")
        if (state := metadata.get("build_state", "complete")) != "complete":
            yield Observation("warn", where, "metadata.build_state", f"the last build is {state}")
        if (stamp := metadata.get("last_updated")) and iso_time(stamp) is None:
            yield Observation("drift", where, "metadata.last_updated", f"{stamp!r} is not a time")


def _without_graph(problem: Unreadable) -> Collection:
    found = unavailable(problem)
    return found.but(notes=[*found.notes, HOW_TO_POINT if problem.missing else ""])


def build_domain(context: Context) -> GraphDomain:
    return GraphDomain(context)
