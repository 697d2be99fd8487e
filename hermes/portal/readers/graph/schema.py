"""Where a code-review-graph store lies, and the tables and columns read from it."""

from datetime import UTC
from functools import partial
from pathlib import Path

from hermes.portal.sources.context import Context
from hermes.portal.sources.schema import Table
from hermes.portal.text.times import iso_time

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
    return context.options.graph_db or context.root / ".code-review-graph" / "graph.db"
