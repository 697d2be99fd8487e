"""What is wrong with the graph store: notes for its page, findings, and doctor's observations."""

from collections.abc import Iterator

from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.readers.graph.facts import Graph
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.times import iso_time

HOW_TO_POINT = (
    "The separate tool code-review-graph builds one in <repository>/.code-review-graph/graph.db. "
    "Point at the repository, or at that file, with --graph-db PATH."
)
_BUSY = ("locked", "took over")  # a build at work, which is no fault


def problems(graph: Graph) -> list[Unreadable]:
    found = [graph.problem, *(graph.facts.damage if graph.facts else ())]
    return [each for each in (*found, graph.edges and graph.edges.problem) if each]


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


def findings(graph: Graph, was_named: bool) -> Iterator[Finding]:
    if graph.problem and graph.problem.missing and was_named:
        title, detail = "The code graph was not found", f"{graph.problem}."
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
    for problem in problems(graph):
        if not problem.missing and not any(word in problem.cause for word in _BUSY):
            yield unreadable_finding(problem, "default", "/graph")
            return


def observations(graph: Graph) -> Iterator[Observation]:
    where = str(graph.path)
    if graph.problem and graph.problem.missing:
        yield Observation("warn", where, graph.path.name, "there is no code graph here")
    if not (facts := graph.facts):
        return
    if not facts.is_complete:
        detail = f"the last build is {facts.metadata['build_state']}"
        yield Observation("warn", where, "metadata.build_state", detail)
    if (stamp := facts.metadata.get("last_updated")) and iso_time(stamp) is None:
        yield Observation("drift", where, "metadata.last_updated", f"{stamp!r} is not a time")
