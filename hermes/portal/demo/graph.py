"""The demo's code graph, with the part of code-review-graph's schema that the portal reads."""

import json
import sqlite3
from collections import Counter
from typing import NamedTuple

from hermes.portal.demo.story import Demo, insert, new_store, utc

SCHEMA = """
CREATE TABLE metadata (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY, kind TEXT, name TEXT, qualified_name TEXT UNIQUE, file_path TEXT,
    line_start INTEGER, line_end INTEGER, language TEXT, signature TEXT, docstring TEXT,
    community_id INTEGER
);
CREATE TABLE edges (
    id INTEGER PRIMARY KEY, kind TEXT, source_qualified TEXT, target_qualified TEXT,
    file_path TEXT, line INTEGER
);
CREATE TABLE flows (
    id INTEGER PRIMARY KEY, name TEXT, entry_point_id INTEGER, depth INTEGER, node_count INTEGER,
    file_count INTEGER, criticality REAL
);
CREATE TABLE flow_memberships (
    flow_id INTEGER, node_id INTEGER, position INTEGER, PRIMARY KEY (flow_id, node_id)
);
CREATE TABLE communities (
    id INTEGER PRIMARY KEY, name TEXT, size INTEGER, cohesion REAL, dominant_language TEXT,
    description TEXT
);
CREATE TABLE community_summaries (community_id INTEGER PRIMARY KEY, key_symbols TEXT);
CREATE TABLE risk_index (
    node_id INTEGER PRIMARY KEY, qualified_name TEXT, risk_score REAL, caller_count INTEGER,
    test_coverage TEXT, security_relevant INTEGER, last_computed TEXT
);
CREATE VIRTUAL TABLE nodes_fts USING fts5(
    name, qualified_name, signature, docstring, content = nodes, tokenize = 'porter unicode61'
);
CREATE INDEX idx_nodes_kind ON nodes (kind);
CREATE INDEX idx_nodes_community ON nodes (community_id);
CREATE INDEX idx_edges_kind ON edges (kind);
CREATE INDEX idx_edges_source ON edges (source_qualified);
CREATE INDEX idx_edges_target ON edges (target_qualified);
CREATE INDEX idx_flow_memberships_node ON flow_memberships (node_id);
"""


_ROOT = "/home/maya/code/tidewater"
_SENSITIVE = ("auth", "token", "session", "sql", "password")
# A file, then its functions: signature | docstring | what it calls.
_CODE = """
api/bookings.py
post_booking(request)|Book a place.|require_session reserve_place charge_card send_mail respond
delete_booking(request)|Cancel a booking.|require_session release_place refund respond
join_waitlist(request)|Wait for a place in a full class.|require_session add_to_waitlist respond
api/accounts.py
sign_in(request)|Exchange a password for a session.|check_password issue_token respond
require_session(request)|The signed-in member, or a refusal.|verify_token run_sql
api/timetable.py
get_timetable(request)|A week of classes in the studio's zone.|classes_between to_local respond
respond(body, status)|A JSON response.|dumps
core/places.py
reserve_place(member, slot)|Take a place, unless the class is full.|transaction places_left run_sql
release_place(booking)|Free a place and offer it on.|transaction run_sql offer_place
places_left(slot)|Capacity less bookings and held offers.|run_sql max
core/waitlist.py
add_to_waitlist(member, slot)|Put a member at the end of the queue.|places_left run_sql
offer_place(slot)|Hold a freed place for the first in the queue.|run_sql to_local send_mail
expire_offers(now)|Pass on the offers that nobody took.|transaction run_sql offer_place
core/calendar.py
classes_between(start, end)|Expand weekly classes into slots.|run_sql to_local sorted
to_local(moment, studio)|A UTC time in the studio's zone.|ZoneInfo
services/payments.py
charge_card(member, amount)|Take a payment, once for each booking.|run_sql post
refund(booking)|Pay back what the cancellation rules allow.|run_sql post send_mail
services/security.py
check_password(member, password)|Compare in constant time.|run_sql scrypt
issue_token(member)|Start a session.|run_sql token_urlsafe
verify_token(token)|The member that a token belongs to.|run_sql
services/storage.py
run_sql(statement, values)|Run one statement.|execute
transaction()|Commit on success, roll back on an error.|run_sql
services/mail.py
send_mail(member, template)|Queue a message.|run_sql
tests/test_places.py
test_last_place_is_sold_once()|Two members race for one place.|reserve_place places_left
test_freed_place_is_offered()|The first in the queue gets the offer.|release_place add_to_waitlist
test_clocks_going_back()|A class keeps its local hour.|classes_between to_local
"""


class _Function(NamedTuple):
    id: int
    qualified: str
    file: str
    folder: str  # it stands for a community
    line: int
    signature: str
    docstring: str
    calls: list[str]


def write_graph(demo: Demo) -> None:
    functions, built = _functions(), f"{utc(demo.ago(0.3)):%Y-%m-%dT%H:%M:%S}"
    metadata = {
        "schema_version": "13",
        "repo_root": _ROOT,
        "git_branch": "main",
        "last_updated": built,
        "last_build_type": "full",
        "postprocess_level": "full",
        "build_state": "complete",
    }
    with new_store(demo.root / ".code-review-graph/graph.db", SCHEMA) as db:
        db.executemany("INSERT INTO metadata VALUES (?, ?)", metadata.items())
        _write_code(db, functions)
        _write_analysis(db, functions, built)
        db.execute("INSERT INTO nodes_fts (nodes_fts) VALUES ('rebuild')")


def _functions() -> dict[str, _Function]:
    found: dict[str, _Function] = {}
    for row in _CODE.strip().splitlines():
        if "|" not in row:
            file, folder, line = f"{_ROOT}/{row}", row.partition("/")[0], 8
            continue
        signature, docstring, calls = row.split("|")
        name = signature.partition("(")[0]
        place = len(found) + 1, f"{file}::{name}", file, folder, line
        found[name] = _Function(*place, f"def {signature}", docstring, calls.split())
        line += 16
    return found


def _write_code(db: sqlite3.Connection, functions: dict[str, _Function]) -> None:
    ends, communities = {}, dict[str, list[str]]()
    for name, function in functions.items():
        key, qualified, file, folder, line, signature, docstring, calls = function
        kind, ends[file] = "Test" if folder == "tests" else "Function", line + 13
        communities.setdefault(folder, []).append(name)
        about = line, ends[file], "python", signature, docstring, len(communities)
        insert(db, "nodes", key, kind, name, qualified, file, *about)
        insert(db, "edges", None, "CONTAINS", file, qualified, file, line)
        for at, called in enumerate(calls, line + 2):
            target = functions[called].qualified if called in functions else called
            insert(db, "edges", None, "CALLS", qualified, target, file, at)
            if kind == "Test":
                insert(db, "edges", None, "TESTED_BY", target, qualified, file, at)
    for file, end in ends.items():
        insert(db, "nodes", None, "File", file, file, file, 1, end, "python", None, None, None)
    for key, (folder, own) in enumerate(communities.items(), 1):
        calls = [called for name in own for called in functions[name].calls]
        cohesion = sum(called in own for called in calls) / len(calls)
        insert(db, "communities", key, folder, len(own), cohesion, "python", f"The folder {folder}")
        insert(db, "community_summaries", key, json.dumps(own[:4]))


def _write_analysis(db: sqlite3.Connection, functions: dict[str, _Function], built: str) -> None:
    """Each function's risk, and the flow of each entry point."""
    callers, tested = Counter[str](), set()
    for function in functions.values():
        callers.update(function.calls)
        if function.folder == "tests":
            tested.update(function.calls)
    for name, function in functions.items():
        sensitive, sites = any(word in name for word in _SENSITIVE), callers[name]
        score = 0.3 * (name not in tested) + 0.4 * sensitive + 0.15 * ((sites > 3) + (sites > 10))
        risk = score, sites, "tested" if name in tested else "untested", sensitive, built
        insert(db, "risk_index", function.id, function.qualified, *risk)
        if sites or function.folder == "tests":
            continue
        reached = [(function, 0)]
        for position, (member, depth) in enumerate(reached):
            insert(db, "flow_memberships", function.id, member.id, position)
            for called in filter(None, map(functions.get, member.calls)):
                if all(called != known for known, _ in reached):
                    reached.append((called, depth + 1))
        sizes = depth, len(reached), len({member.file for member, _ in reached})
        insert(db, "flows", function.id, name, function.id, *sizes, min(1, 0.2 + len(reached) / 16))
