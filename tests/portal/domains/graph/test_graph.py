import re
import sqlite3
import threading
import time
from contextlib import closing
from html import unescape
from unittest import mock

from hermes.portal.demo import graph
from hermes.portal.demo.graph import SCHEMA
from hermes.portal.demo.story import Demo
from hermes.portal.doctor import examine
from hermes.portal.domains.graph import reader
from hermes.portal.sources.sqlite import Database
from hermes.portal.text.urls import url
from tests.support import Case, Client, fingerprint

ROWS = """
INSERT INTO metadata VALUES ('repo_root', '/r'), ('last_updated', '2026-05-01T09:00:00'),
    ('build_state', 'complete');
INSERT INTO nodes VALUES
    (1, 'File', '/r/a.py', '/r/a.py', '/r/a.py', 1, 40, 'python', NULL, NULL, NULL),
    (2, 'Function', 'send_all', '/r/a.py::send_all', '/r/a.py', 3, 9, 'python', NULL, NULL, 1),
    (3, 'Function', 'send', '/r/a.py::Box.send', '/r/a.py', 12, 20, 'python',
        'def send((self, at=(0, 1))) -> int', 'Post <b>one</b> parcel.', 1),
    (4, 'Class', 'Box', '/r/a.py::Box', '/r/a.py', 11, 30, 'python', NULL, 'What we send.', 1);
INSERT INTO edges VALUES
    (1, 'CONTAINS', '/r/a.py::Box', '/r/a.py::Box.send', '/r/a.py', 12),
    (2, 'CALLS', '/r/a.py::send_all', '/r/a.py::Box.send', '/r/a.py', 6),
    (3, 'CALLS', '/r/a.py::send_all', '/r/a.py::Box.send', '/r/a.py', 4),
    (4, 'CALLS', '/r/a.py::Box.send', 'len', '/r/a.py', 13);
INSERT INTO flows VALUES (1, 'send', 3, 0, 1, 1, 0.2), (2, 'send_all', 2, 1, 2, 1, 0.9);
INSERT INTO flow_memberships VALUES (1, 3, 0), (2, 3, 1), (2, 2, 0), (2, 99, 2);
INSERT INTO communities VALUES (1, 'post', 3, 0.5, 'python', NULL);
INSERT INTO community_summaries VALUES (1, '["Box"]');
INSERT INTO risk_index VALUES
    (2, '/r/a.py::send_all', 0.3, 0, 'untested', 0, '2026-05-01 00:00:00'),
    (3, '/r/a.py::Box.send', 0.44999999999999996, 2, 'untested', 0, '2026-05-01 00:00:00'),
    (4, '/r/a.py::Box', 0.3, 0, 'tested', 0, '2026-05-01 00:00:00');
INSERT INTO nodes_fts (nodes_fts) VALUES ('rebuild');
"""
SEND, SEND_ALL, BOX = "/r/a.py::Box.send", "/r/a.py::send_all", "/r/a.py::Box"
SEND_PAGE = url("graph", SEND) + ".json"
LATER_TABLES = "flows flow_memberships communities community_summaries risk_index nodes_fts"


class GraphCase(Case):
    def setUp(self):
        super().setUp()
        self.home.write("config.yaml", "")
        self.path = self.home.write(".code-review-graph/graph.db", b"")
        self.sql(f"BEGIN; {SCHEMA} {ROWS} COMMIT; PRAGMA journal_mode = WAL;")

    def sql(self, script):
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript(f"PRAGMA synchronous = OFF; {script}")

    def open(self, **options):
        portal = self.portal(**options)
        portal.settle()
        return portal

    def ids(self, address, key):
        return list(self.open().by_id(address, key))

    def found(self, portal):
        domain = portal.registry["graph"]
        return [each.kind for each in list(domain.inspect(domain.snapshot()))]

    def observed(self, portal):
        found = (
            each.observation for each in examine(portal.registry).remarks if each.domain == "graph"
        )
        return [(each.severity, each.subject) for each in found if each.severity != "info"]

    def counts(self, portal, address):
        page = portal.json(address)
        listed = page.get("collections") or page["sections"]
        return {each["key"]: each["count"]["value"] for each in listed}


class Browsing(GraphCase):
    def test_overview(self):
        self.env["TZ"] = "Asia/Tokyo"
        portal = self.open()
        figures = portal.overview("/graph.json")
        self.assertEqual(
            [figures[k] for k in ("nodes", "edges", "flows", "communities")], [4, 4, 2, 1]
        )
        self.assertEqual(figures["last_build"], "2026-05-01T00:00:00+00:00")
        self.assertEqual(portal.by_id("/graph.json", "edge-kinds")["CALLS"]["edges"], 3)
        self.assertEqual((self.found(portal), self.observed(portal)), ([], []))

    def test_rankings_break_ties_by_name_across_pages(self):
        risky = self.open().by_id("/graph.json?limit=1", "risky")
        self.assertEqual(
            [(k, v["risk"]) for k, v in risky.items()], [(SEND, 0.45), (BOX, 0.3), (SEND_ALL, 0.3)]
        )
        self.assertEqual(self.ids("/graph.json", "callers"), [SEND])
        self.assertEqual(self.ids("/graph.json", "flows"), ["flow/2", "flow/1"])

    def test_a_nodes_page(self):
        portal = self.open()
        record = portal.json(SEND_PAGE)["record"]
        self.assertEqual(record["body"], "def send(self, at=(0, 1)) -> int")
        self.assertEqual(record["values"]["scored_at"], "2026-05-01T00:00:00+00:00")
        edges = portal.collection(SEND_PAGE, "edges-in")
        self.assertEqual(
            [each["values"]["at"] for each in edges["records"]], ["a.py:4", "a.py:6", "a.py:12"]
        )
        self.assertEqual(edges["extra_counts"][0]["value"], 1)
        (outward,) = portal.records(SEND_PAGE, "edges-out")
        self.assertEqual((outward["title"], outward["href"]), ("len", ""))
        self.assertEqual(self.ids(SEND_PAGE, "flows"), ["flow/2", "flow/1"])
        self.assertEqual(
            portal.by_id(SEND_PAGE, "community")["community/1"]["key_symbols"], ["Box"]
        )

    def test_callers_possible_callers_and_calls(self):
        self.sql(
            """INSERT INTO nodes (id, kind, name, qualified_name) VALUES
                (5, 'Function', 'send', '/r/a.py::Own.send');
            INSERT INTO edges VALUES
                (5, 'CALLS', '/r/a.py', 'send', '/r/a.py', 38),
                (6, 'INHERITS', '/r/a.py::Crate', 'boxes.Box[int]', '/r/a.py', 31),
                (7, 'INHERITS', '/r/a.py::Case', '/r/a.py::Crate', '/r/a.py', 32),
                (8, 'INHERITS', '/r/a.py::Own', 'Box', '/r/a.py', 33),
                (9, 'INHERITS', '/r/a.py::Crate', 'Case', '/r/a.py', 31),
                (10, 'CALLS', '/r/a.py', '/r/a.py::Case.send', '/r/a.py', 39),
                (11, 'CALLS', '/r/a.py', '/r/a.py::Own.send', '/r/a.py', 40),
                (12, 'CALLS', '/r/a.py', '/r/__init__.py::Crate.send', '/r/a.py', 41),
                (13, 'CALLS', '/r/a.py::Own.send', 'send', '/r/a.py', 42)"""
        )
        portal = self.open()
        for key, lines in {
            "callers": [4, 6, 41, 39, 42],
            "possible-callers": [38],
            "calls": [13],
        }.items():
            found = [each["at"] for each in portal.by_id(SEND_PAGE, key).values()]
            self.assertEqual(found, [f"a.py:{line}" for line in lines], key)
        values = portal.json(SEND_PAGE)["record"]["values"]
        self.assertEqual((values["callers"], values["possible_callers"]), (5, 1))

    def test_the_store_is_found_inside_a_folder(self):
        for folder in (self.home.path, self.path.parent):
            self.assertEqual(self.open(graph_db=folder).overview("/graph.json")["nodes"], 4)
        elsewhere = self.open(graph_db=self.tmp)
        self.assertEqual(self.found(elsewhere), ["graph_missing"])
        self.assertIn(str(self.tmp / ".code-review-graph/graph.db"), elsewhere.text("/graph"))

    def test_flows_and_communities_list_their_nodes(self):
        self.assertEqual(self.ids("/graph/flow%2F2.json", "nodes"), [SEND_ALL, SEND])
        self.assertEqual(self.ids("/graph/community%2F1.json", "nodes"), [BOX, SEND, SEND_ALL])
        for name in ("flow/9", "flow/" + "9" * 30, "len", "\udc80"):
            self.assertEqual(self.open().request(url("graph", name)).status, 404, name)

    def test_search_puts_names_first_and_takes_no_syntax(self):
        portal = self.open()
        for words, names in {
            "send": [SEND, SEND_ALL, BOX],
            "box.send": [SEND],
            "parc": [SEND],
            'send OR "': [],
            "name:send": [],
            "%": [],
        }.items():
            page = portal.json(url("search.json", q=words, domain="graph"))
            self.assertEqual([each["id"] for each in page["groups"]["graph"]], names, words)
            self.assertEqual(page["totals"]["graph"], len(names), words)

    def test_a_part_of_a_name_ranks_above_a_path(self):
        self.sql(
            "INSERT INTO nodes (id, kind, name, qualified_name, file_path) VALUES"
            " (5, 'Function', 'other', '/r/mailers.py::other', '/r/mailers.py'),"
            " (6, 'Class', 'SMTPMailer', '/r/a.py::SMTPMailer', '/r/a.py');"
            " INSERT INTO nodes_fts (nodes_fts) VALUES ('rebuild')"
        )
        found = self.ids("/graph.json?q=mailer", "nodes")
        self.assertEqual(found, ["/r/a.py::SMTPMailer", "/r/mailers.py::other"])

    def test_filters_combine(self):
        for key in ("nodes", "risky"):
            self.assertEqual(self.ids("/graph.json?q=send&kind=class", key), [BOX])
        self.assertEqual(self.ids("/graph.json?q=_all", "flows"), ["flow/2"])

    def test_every_link_resolves_no_page_scans_edges_and_nothing_is_written(self):
        before, portal = fingerprint(self.home.path), self.open()
        plans, fetch = set(), Database.all

        def explained(db, sql, parameters=()):
            if "FROM edges" in sql and "GROUP BY" not in sql:
                plans.update(row[3] for row in fetch(db, f"EXPLAIN QUERY PLAN {sql}", parameters))
            return fetch(db, sql, parameters)

        waiting = ["/graph", "/graph?q=send&kind=Class"]
        with mock.patch.object(Database, "all", explained):
            for address in waiting:
                html = portal.text(address)
                self.assertFalse(html.startswith("<!doctype") and "<b>one" in html, address)
                hrefs = set(map(unescape, re.findall(r'href="(/graph/[^"?]*)"', html)))
                waiting += hrefs - set(waiting)
        self.assertGreater(len(waiting), 8)
        on_edges = [plan for plan in plans if " edges" in plan]
        self.assertEqual(len(on_edges), 4)
        for plan in on_edges:
            self.assertRegex(
                plan, r"^SEARCH .*\((rowid|kind|source_qualified|target_qualified)=\?\)$"
            )
        self.assertEqual(fingerprint(self.home.path), before)

    def test_edges_are_counted_in_the_background(self):
        go, count = threading.Event(), reader._count_edges
        self.addCleanup(go.set)
        with mock.patch.object(reader, "_count_edges", lambda *a: go.wait() and count(*a)):
            portal = self.portal()
            self.assertIn("counting…", portal.text("/graph"))
            self.assertIsNone(portal.overview("/graph.json")["edges"])
            self.assertEqual(self.counts(portal, SEND_PAGE)["edges-in"], 3)
        go.set()
        while not (graph := reader.read_graph(portal.context)).edges:
            time.sleep(0.01)
        self.assertEqual(graph.edges.total, 4)

    def test_a_snapshot_lasts_until_the_store_changes(self):
        time.sleep(0.03)  # a store written this very moment counts as changing
        context = self.context()
        facts = reader.read_graph(context).facts
        self.assertIs(reader.read_graph(context).facts, facts)
        self.sql("DELETE FROM flows WHERE id = 1")
        self.assertEqual(reader.read_graph(context).facts.counts["flows"], 1)

    def test_the_demos_store_is_whole(self):
        demo = Demo(self.tmp / "demo", time.time())
        graph.write_graph(demo)
        portal = Client(self.context(demo.root))
        portal.settle()
        self.assertTrue(all(self.counts(portal, "/graph.json").values()))
        name, values = next(iter(portal.by_id("/graph.json", "callers").items()))
        edges = portal.records(url("graph", name) + ".json", "edges-in")
        self.assertEqual(
            sum(each["values"]["kind"] == "CALLS" for each in edges), values["call_sites"]
        )


class AwkwardStores(GraphCase):
    def test_an_older_schema_costs_only_its_later_tables(self):
        self.sql("".join(f"DROP TABLE {name};" for name in LATER_TABLES.split()))
        self.sql("DROP INDEX idx_nodes_community")
        for column in ("signature", "docstring", "community_id"):
            self.sql(f"ALTER TABLE nodes DROP COLUMN {column}")
        portal = self.open()
        counts = self.counts(portal, "/graph.json?q=send")
        self.assertEqual(
            [counts[k] for k in ("nodes", "flows", "risky", "communities")], [2, None, None, None]
        )
        self.assertIn("no table flows", portal.collection("/graph.json", "flows")["notes"][0])
        sections = {"edges-out": 1, "edges-in": 3, "flows": None, "community": None}
        sections |= {"callers": 2, "possible-callers": 0, "calls": 1}
        self.assertEqual(self.counts(portal, SEND_PAGE), sections)
        self.assertEqual((self.found(portal), self.observed(portal)), ([], []))

    def test_in_mid_build_stale_rows_are_not_trusted(self):
        self.sql(
            "UPDATE metadata SET value = 'in-progress' WHERE key = 'build_state';"
            "UPDATE nodes SET qualified_name = '/r/a.py::fresh' WHERE id = 3"
        )
        portal = self.open()
        self.assertIn("has not finished", portal.json("/graph.json")["overview"]["notes"][0])
        self.assertEqual(portal.records("/graph.json", "risky")[0]["href"], "")
        self.assertEqual(self.ids("/graph.json?q=fresh", "nodes"), ["/r/a.py::fresh"])
        fresh = portal.json(url("graph", "/r/a.py::fresh") + ".json")
        self.assertIsNone(fresh["record"]["values"]["risk"])
        self.assertEqual(self.found(portal), [])

    def test_without_an_index_edges_are_refused_rather_than_scanned(self):
        self.sql("DROP INDEX idx_edges_target")
        portal = self.open()
        self.assertIn("no index", portal.collection(SEND_PAGE, "edges-in")["notes"][0])
        self.assertEqual(self.counts(portal, SEND_PAGE)["edges-out"], 1)

    def test_odd_values_cost_only_themselves(self):
        self.sql(
            "UPDATE nodes SET line_start = 'x', kind = NULL, docstring = x'ff' WHERE id = 3;"
            "UPDATE flows SET criticality = 'high', entry_point_id = NULL;"
            "UPDATE community_summaries SET key_symbols = '[1'"
        )
        portal = self.open()
        self.assertTrue(all(self.counts(portal, "/graph.json").values()))
        self.assertNotIn(None, self.counts(portal, SEND_PAGE).values())
        self.assertIsNone(portal.json(SEND_PAGE)["record"]["values"]["lines"])

    def test_a_renamed_column_is_noted_and_is_drift(self):
        self.sql("ALTER TABLE risk_index RENAME risk_score TO score")
        portal = self.open()
        counts = self.counts(portal, "/graph.json")
        self.assertEqual((counts["risky"], counts["callers"]), (None, 1))
        self.assertEqual(self.observed(portal), [("drift", "risk_index.risk_score")])

    def test_what_is_no_graph_store_is_a_finding(self):
        for content, cause in ((b"not a store" * 99, "not a database"), (b"", "not a code-review")):
            self.path.write_bytes(content)
            if not content:
                self.sql("CREATE TABLE other (a)")
            portal = self.open()
            self.assertIn(cause, portal.json("/graph.json")["overview"]["notes"][0])
            self.assertEqual(self.found(portal), ["source_unreadable"])

    def test_a_missing_or_empty_store_is_unknown_and_no_fault(self):
        for prepare in (lambda: self.path.write_bytes(b""), self.path.unlink):
            prepare()
            portal = self.open()
            self.assertEqual(set(self.counts(portal, "/graph.json").values()), {None})
            self.assertIn("--graph-db", portal.text("/graph"))
            self.assertEqual(self.found(portal), [])
        self.assertEqual(self.observed(portal), [("warn", "graph.db")])
        named = self.open(graph_db=self.tmp / "typo.db")
        self.assertEqual(
            (self.found(named), self.observed(named)), (["graph_missing"], [("warn", "typo.db")])
        )
