import json
import random
import time
from contextlib import closing
from datetime import UTC, datetime

from tests import fuzzing
from tests.support import DAY, Case


def marked(**markers):
    return json.dumps(markers)


class Lineage(Case):
    def relations(self):
        rows = self.portal().by_id("/sessions.json", "sessions")
        return {key: row["relation"] for key, row in rows.items()}

    def chats(self, query=""):
        return self.portal().by_id(f"/sessions.json?{query}", "conversations")

    def test_a_kind_that_is_picked_under_all_conversations_lists_its_sessions(self):
        self.home.session("cron_abc123abc123_20260101_100000", source="cron")
        for picked in ("kind=cron", "job=abc123abc123", "source=cron"):
            page = self.portal().text(f"/sessions?collection=conversations&{picked}")
            self.assertIn('href="/sessions/cron_abc123abc123_20260101_100000"', page, picked)
            self.assertNotIn("Nothing matches", page)

    def chain(self, **last):
        now = time.time()
        for name, parent, began in (("a", None, 9), ("b", "a", 8)):
            ends = {"ended_at": now - (began - 1) * DAY, "end_reason": "compression"}
            starts = {"started_at": now - began * DAY, "parent_session_id": parent}
            self.home.session(name, estimated_cost_usd=1, **starts, **ends)
        self.home.session(
            "c", started_at=now - 7 * DAY, parent_session_id="b", estimated_cost_usd=4, **last
        )

    def test_a_chain_is_one_conversation_under_its_last_link(self):
        self.chain()
        self.home.session("other", started_at=time.time() - DAY)
        self.home.message("c", "still here")
        chats = self.chats()
        self.assertEqual(list(chats), ["c", "other"])
        self.assertEqual((chats["c"]["estimated_cost_usd"], chats["c"]["parts"]), (6, 3))
        overview = self.portal().overview("/sessions.json")
        self.assertEqual((overview["sessions"], overview["listed_by_hermes"]), (4, 2))

    def test_a_chain_is_archived_only_with_its_last_link(self):
        self.chain()
        self.home.sql("UPDATE sessions SET archived = 1 WHERE id = 'a'")
        self.assertEqual(list(self.chats()), ["c"])
        self.home.sql("UPDATE sessions SET archived = 1 WHERE id = 'c'")
        self.assertEqual((list(self.chats()), list(self.chats("kind=archived"))), ([], ["c"]))

    def test_the_four_meanings_of_a_parent(self):
        self.home.session("open")
        self.home.session("over", ended_at=time.time() - 90, end_reason="idle", session_key="k")
        self.home.session(
            "marked", parent_session_id="open", model_config=marked(_delegate_from="open")
        )
        self.home.session("bare", parent_session_id="open", model_config="{not json _from")
        self.home.session(
            "fork", parent_session_id="open", model_config=marked(_branched_from="open")
        )
        self.home.session("fresh", parent_session_id="over", session_key="k")
        want = {"marked": "subagent", "bare": "subagent", "fork": "branch", "fresh": "reset"}
        self.assertEqual(self.relations(), {"open": None, "over": None, **want})
        self.assertEqual(set(self.chats()), {"open", "over", "fork", "fresh"})

    def test_an_inherited_marker_does_not_make_a_continuation_a_branch(self):
        self.chain(model_config=marked(_branched_from="elsewhere"))
        self.assertEqual(self.relations()["c"], "continuation")

    def test_a_loop_of_parents_and_a_lost_parent_still_have_pages(self):
        self.home.session("a", parent_session_id="b", end_reason="compression")
        self.home.session("b", parent_session_id="a", end_reason="compression")
        self.home.session("orphan", parent_session_id="gone")
        portal = self.portal()
        for each in portal.records("/sessions.json", "sessions"):
            self.assertIsNotNone(
                portal.collection(each["href"] + ".json", "family")["count"]["value"]
            )

    def test_a_family_is_linked_and_costed(self):
        self.chain()
        self.home.session("helper", source="subagent", parent_session_id="a", estimated_cost_usd=10)
        portal = self.portal()
        page = portal.json("/sessions/b.json")
        self.assertEqual(page["record"]["values"]["family_cost_usd"], 16)
        self.assertEqual(
            [href for href, _ in page["record"]["links"]], ["/sessions/a", "/sessions/c"]
        )
        self.assertEqual(set(portal.by_id("/sessions/b.json", "family")), {"a", "b", "c", "helper"})

    def test_cron_runs_bury_no_chat(self):
        self.home.session("chat", source="telegram", started_at=time.time() - DAY)
        for number in range(60):
            self.home.session(f"cron_ab12_20260501_0000{number:02}", source="cron")
        self.assertEqual(list(self.chats()), ["chat"])
        self.assertEqual(len(self.portal().records("/sessions.json?job=ab12", "sessions")), 60)


class Filters(Case):
    def setUp(self):
        super().setUp()
        may = datetime(2026, 5, 10, 12, tzinfo=UTC).timestamp()
        self.home.session("a", model="m1", billing_provider="p1", started_at=may)
        self.home.session("b", model="m1", billing_provider="p2", source="telegram")
        self.home.session("c", model="m10", billing_provider="p1")
        self.home.message("a", "two days on", timestamp=may + 2 * DAY)
        self.home.message("b", "hello")
        self.home.profile("work").session("w", model="m1", started_at=time.time() - 3600)

    def ids(self, query, key="sessions"):
        return set(self.portal().by_id(f"/sessions.json?limit=1&{query}", key))

    def test_they_combine_and_apply_before_paging(self):
        for query, want in {
            "model=m1": "ab",
            "model=m1&provider=p1": "a",
            "source=telegram": "b",
            "from=2026-05-11&to=2026-05-11": "a",
            "days=2": "bc",
            "to=0001-01-01": "",
            "from=9999-12-31": "",
            "model=m1&profile=*": "abw",
            "profile=work": "w",
        }.items():
            self.assertEqual(self.ids(query), set(want), query)

    def test_the_overview_and_messages_follow_them(self):
        overview = self.portal().overview("/sessions.json?provider=p1")
        self.assertEqual((overview["sessions"], overview["messages"]), (2, 1))
        self.assertEqual(self.ids("provider=p2", "messages"), {"message-2"})

    def test_one_that_matches_nothing_says_why(self):
        found = self.portal().collection("/sessions.json?model=nope", "sessions")
        self.assertEqual(
            (found["count"]["value"], found["notes"]), (0, ["Nothing matches model 'nope'."])
        )

    def test_a_malformed_one_is_named(self):
        for query in ("days=soon", "from=May", "kind=other", "limit=0", "sort=nothing"):
            reply = self.portal().request(f"/sessions.json?{query}")
            self.assertEqual(reply.status, 400, query)
            self.assertIn(query.partition("=")[0], reply.text)

    def test_merged_profiles_stay_in_order_and_can_be_sorted(self):
        portal = self.portal()
        self.assertEqual(
            list(portal.by_id("/sessions.json?profile=*&limit=1", "sessions"))[2:], ["w", "a"]
        )
        url = "/sessions.json?profile=*&collection=sessions&sort=-profile"
        self.assertEqual(next(iter(portal.by_id(url, "sessions"))), "w")

    def test_a_record_is_looked_for_in_each_profile(self):
        portal = self.portal()
        self.assertEqual(portal.json("/sessions/w.json")["record"]["values"]["profile"], "work")
        self.assertEqual(portal.request("/sessions/w.json?profile=default").status, 404)


class Titles(Case):
    def test_stand_ins(self):
        self.home.write("cron/jobs.json", [{"id": "ab12", "name": "Briefing"}])
        for name in ("typed", "empty", "cron_ab12_20260501_070000"):
            self.home.session(name)
        self.home.message("typed", "[IMPORTANT: a skill was loaded]")
        self.home.message("typed", "taken back", active=0)
        self.home.message("typed", "plant\nthe beans")
        titles = {each["title"] for each in self.portal().records("/sessions.json", "sessions")}
        self.assertEqual(titles, {"plant the beans", "Empty session", "Briefing"})


class BadStores(Case):
    def test_an_odd_value_costs_only_itself_and_is_named(self):
        self.home.session("good")
        self.home.session("odd", started_at="soon", input_tokens=5, estimated_cost_usd="much")
        portal = self.portal()
        odd = portal.by_id("/sessions.json", "sessions")["odd"]
        self.assertEqual(
            (odd["started_at"], odd["estimated_cost_usd"], odd["total_tokens"]), (None, None, 5)
        )
        notes = " ".join(portal.collection("/sessions.json", "sessions")["notes"])
        self.assertRegex(notes, r"state\.db: started_at makes no sense in 1 session")

    def test_absurd_amounts_drown_no_total(self):
        for name, tokens in (("a", 1e308), ("b", 1e308), ("c", 7)):
            self.home.session(name, input_tokens=tokens)
        self.assertEqual(self.portal().overview("/usage.json")["total_tokens"], 7)

    def test_any_value_in_any_cell_costs_no_page(self):
        odd = (
            None,
            "",
            "soon",
            b"\xff\0",
            -1,
            2**63 - 1,
            1e308,
            -1e308,
            1.7e12,
            "a",
            "9e999",
            "{",
            "..",
        )
        dice = random.Random(3)
        for name in "abcd":
            self.home.session(
                name, input_tokens=9, estimated_cost_usd=1, parent_session_id=dice.choice("ab")
            )
            self.home.add("session_model_usage", session_id=name, model="m", input_tokens=4)
            for back in (0, 2):
                self.home.message(
                    name, "walnut", role="assistant", timestamp=time.time() - back * DAY
                )
        portal, db = self.portal(), self.enterContext(closing(self.home.connect()))
        for _ in range(12 * fuzzing.ROUNDS):
            for table in ("sessions", "messages", "session_model_usage") * 4:
                column = dice.choice(
                    [row[1] for row in db.execute(f"PRAGMA table_info({table})")][
                        table == "messages" :
                    ]
                )
                sql = f"UPDATE OR IGNORE {table} SET {column} = ? WHERE rowid = ?"
                db.execute(sql, (dice.choice(odd), dice.randint(1, 4)))
            pages = [each["href"] for each in portal.records("/sessions.json", "sessions")]
            days = [
                each["href"] for each in portal.records("/usage.json", "by-day") if each["href"]
            ]
            for url in (
                "/sessions",
                "/usage",
                "/usage.json",
                "/search?q=walnut&domain=sessions",
                *pages,
                *days,
            ):
                self.assertNotIn("reader failed", portal.text(url), url)

    def test_a_missing_column_is_named_and_is_not_zero(self):
        self.home.session("a", input_tokens=5)
        self.home.sql(
            "ALTER TABLE sessions DROP source; ALTER TABLE sessions RENAME input_tokens TO x"
        )
        portal = self.portal()
        found = portal.collection("/sessions.json", "sessions")
        self.assertIn("sessions.source", " ".join(found["notes"]))
        self.assertIsNone(found["records"][0]["values"]["total_tokens"])
        self.assertIsNone(portal.overview("/usage.json")["input_tokens"])

    def test_the_oldest_schema_needs_no_note(self):
        self.home.session("a", input_tokens=5, estimated_cost_usd=1)
        self.home.message("a", "walnut")
        self.home.sql(
            "DROP TABLE session_model_usage; ALTER TABLE sessions DROP archived;"
            "ALTER TABLE messages DROP active; ALTER TABLE messages DROP compacted"
        )
        portal = self.portal()
        self.assertEqual(portal.collection("/sessions.json", "sessions")["notes"], [])
        self.assertEqual(
            portal.records("/sessions/a.json", "messages")[0]["values"]["state"], "live"
        )
        self.assertEqual(portal.json("/search.json?q=walnut")["totals"]["sessions"], 1)
        self.assertEqual(portal.overview("/usage.json")["estimated_cost_usd"], 1)

    def test_a_damaged_store_is_unavailable_while_others_serve(self):
        self.home.profile("work").session("w")
        self.home.write("state.db", b"\xff" * 8192)
        portal = self.portal()
        broken = portal.collection("/sessions.json", "sessions")
        self.assertIsNone(broken["count"]["value"])
        self.assertIn("state.db", broken["notes"][0])
        merged = portal.collection("/sessions.json?profile=*", "sessions")
        self.assertEqual(merged["count"]["value"], 1)
        self.assertIn("left out", merged["notes"][0])
        self.assertEqual(
            [e["values"]["profile"] for e in portal.findings("source_unreadable")], ["default"]
        )

    def test_a_store_not_yet_created_is_missing_and_no_fault(self):
        portal = self.portal()
        found = portal.collection("/sessions.json", "sessions")
        self.assertEqual((found["count"]["value"], found["sources"][0]["present"]), (None, False))
        self.assertEqual(portal.findings("source_unreadable"), [])

    def test_tool_and_indexed_messages_are_counted(self):
        self.home.session("a")
        self.home.message("a", "hello")
        self.home.message("a", "{}", role="tool")
        self.home.sql("DELETE FROM messages_fts WHERE rowid = 1")
        counts = self.portal().json("/sessions.json")["overview"]["extra_counts"]
        self.assertEqual([each["value"] for each in counts[:3]], [2, 1, 1])


class Controls(Case):
    def test_titles_sort_as_they_are_shown(self):
        for name, title, words in (("a", "Mango", "x"), ("b", None, "apple"), ("c", "Zebra", "x")):
            self.home.session(name, title=title)
            self.home.message(name, words)
        for key in ("conversations", "sessions"):
            found = self.portal().by_id(f"/sessions.json?sort=title&collection={key}", key)
            self.assertEqual(list(found), ["b", "a", "c"])

    def test_a_menu_and_a_tile_count_what_they_open(self):
        self.home.session("a", model="m1", end_reason="compression")
        self.home.session("b", model="m2", parent_session_id="a")
        self.home.session("c", model="m1", source="telegram")
        self.home.session("cron_j_20260101_070000", model="m1", source="cron")
        portal = self.portal()
        for asked, labels in {
            "": ("cli (1)", "cron (1)", "m1 (2)"),
            "collection=sessions": ("cli (2)", "m1 (3)"),
            "source=cli": ("telegram (1)", "m1 (1)"),
        }.items():
            for label in labels:
                self.assertIn(f">{label}<", portal.text(f"/sessions?{asked}"), asked)
        self.assertEqual(portal.overview("/sessions.json?kind=chat")["cron_runs"], 1)
        self.assertIn("m1, m2", portal.text("/sessions?model=m1&collection=conversations"))

    def test_a_newer_run_is_tied_to_its_job_and_a_local_chat_to_its_surface(self):
        self.home.sql(
            "CREATE TABLE session_admissions (request_id, principal_id, target_session_id)"
        )
        self.home.sql("ALTER TABLE sessions ADD COLUMN created_source")
        self.home.sql(
            "INSERT INTO session_admissions VALUES ('cron:a1:e1', 'cron-owner', 'local-1')"
        )
        self.home.session("local-1", source="cron")
        self.home.session("local-2", source="local", created_source="tui")
        rows = self.portal().by_id("/sessions.json", "sessions")
        self.assertEqual((rows["local-1"]["job"], rows["local-2"]["source"]), ("a1", "tui"))

    def test_every_list_that_lacks_a_store_says_so(self):
        self.home.session("a")
        self.home.profile("work").write("state.db", b"junk" * 5000)
        portal = self.portal()
        for url in (
            "/sessions.csv?profile=*",
            "/sessions.csv?profile=*&collection=messages",
            "/search.json?q=absent",
            "/search.csv?q=absent",
            "/agents.csv",
        ):
            self.assertRegex(
                portal.request(url).headers["Hermes-Unavailable"], r"work\W+state.db", url
            )
        self.assertNotIn("Hermes-Unavailable", portal.request("/sessions.csv").headers)
