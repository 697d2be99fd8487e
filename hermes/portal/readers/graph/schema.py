"""Where a code-review-graph store is, and the tables and columns read from it."""

import os
from datetime import UTC
from functools import partial
from pathlib import Path

from hermes.portal.sources.context import Context
from hermes.portal.sources.home import exists
from hermes.portal.sources.schema import Table
from hermes.portal.text.times import iso_time

_PLACES = (".code-review-graph/graph.db", "graph.db", ".code-review-graph.db")  # the last is older
utc_time = partial(iso_time, zone=UTC)

METADATA = Table("metadata", ("key", "value"))
NODES = Table(
    "nodes",
    ("id", "kind", "name", "qualified_name", "file_path", "line_start", "line_end", "language"),
    ("signature", "docstring", "community_id"),
)
EDGES = Table("edges", ("id", "kind", "source_qualified", "target_qualified", "file_path", "line"))
FLOWS = Table(
    "flows",
    ("id", "name", "entry_point_id", "depth", "node_count", "file_count", "criticality"),
    in_every_release=False,
)
MEMBERSHIPS = Table("flow_memberships", ("flow_id", "node_id", "position"), in_every_release=False)
COMMUNITIES = Table(
    "communities",
    ("id", "name", "size", "cohesion", "dominant_language", "description"),
    in_every_release=False,
)
SUMMARIES = Table("community_summaries", ("community_id", "key_symbols"), in_every_release=False)
RISKS = Table(
    "risk_index",
    (
        "node_id",
        "qualified_name",
        "risk_score",
        "caller_count",
        "test_coverage",
        "security_relevant",
        "last_computed",
    ),
    stamps={"last_computed": utc_time},
    in_every_release=False,
)
TABLES = (METADATA, NODES, EDGES, FLOWS, MEMBERSHIPS, COMMUNITIES, SUMMARIES, RISKS)


def graph_path(context: Context) -> Path:
    """`--graph-db` may name the store, its folder, or the repository that holds that folder."""
    given = context.options.graph_db
    if given and not os.path.isdir(given):  # noqa: PTH112 - Path.is_dir can raise
        return given
    places = [given / each for each in _PLACES] if given else [context.root / _PLACES[0]]
    return next(filter(exists, places), places[0])
