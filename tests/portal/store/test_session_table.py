import random
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from unittest import mock

from hermes.portal.store import session_changes, session_table
from hermes.portal.store.session_changes import holdings_in, loss_between, without_pruned
from tests.support import DAY, Case, Home, insert

VIEWS = (
    ("/sessions.json", "conversations"),
    ("/sessions.json", "sessions"),
    ("/usage.json", "by-day"),
)


class Following(Case):
    """A store too large to be read whole for each request."""

    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.multiple(session_table, SMALL_SESSIONS=0, SWEEP_SECONDS=1e9))
        for number in range(12):
            self.home.session(
                f"s{number}", started_at=time.time() - number * DAY, estimated_cost_usd=1
            )
        self.agent = self.enterContext(closing(self.home.connect()))
        self.client = self.portal()
        self.client.text("/usage.json")

    def assert_as_if_read_afresh(self):
        fresh = self.portal()
        for url, key in VIEWS:
            self.assertEqual(
                [*self.client.by_id(url, key).items()], [*fresh.by_id(url, key).items()], key
            )
        self.assertEqual(self.client.overview("/sessions.json"), fresh.overview("/sessions.json"))

    def sweep(self):
        context = self.client.context
        with mock.patch.object(session_table, "SWEEP_SECONDS", 0):
            self.client.text("/usage.json?collection=overview")
        context.jobs.start(("sweep", context.profile("default")), lambda: None).result()

    def test_a_lineage_that_is_updated_equals_one_that_is_built(self):
        dice, ids = random.Random(5), [f"s{number}" for number in range(12)]
        for number in range(250):
            insert(self.agent, "sessions", id=f"old{number}", source="cli", started_at=1e9 + number)
        edits = (
            "end_reason = 'compression', ended_at = started_at",
            "archived = 1",
            "title = id || ' plum'",
            "model = 'other'",
            "parent_session_id = 's3'",
            "started_at = started_at - 99",
        )
        context = self.client.context
        for step in range(60):
            if dice.random() < 0.5:
                name = dice.choice((f"new{step}", f"cron_j{step % 2}_20260101_{step:06}"))
                parent = dice.choice((None, None, dice.choice(ids), f"new{step + 2}"))
                row = {"source": dice.choice(("cli", "cron")), "parent_session_id": parent}
                insert(self.agent, "sessions", id=name, started_at=time.time() + step, **row)
                ids.append(name)
            else:
                sql = f"UPDATE sessions SET {dice.choice(edits)} WHERE id = ?"
                self.agent.execute(sql, [dice.choice(ids)])
            self.sweep()
            got, want = (
                session_table.session_table(each, each.profile("default"))
                for each in (context, self.context())
            )
            self.assertEqual(list(got.chats), list(want.chats), step)
            self.assertEqual(got.lineage.newest_first[:], want.lineage.newest_first[:], step)
            self.assertEqual(got.lineage.titled(("plum",)), want.lineage.titled(("plum",)), step)
            for name in ("children", "relation", "job", "runs", "counts"):
                self.assertEqual(getattr(got.lineage, name), getattr(want.lineage, name), name)

    def test_new_sessions_messages_and_usage_show_on_the_next_request(self):
        dice, ids = random.Random(2), [f"s{number}" for number in range(12)]
        for step in range(20):
            session, roll = dice.choice(ids), dice.random()
            if roll < 0.3:
                ids.append(f"new{step}")
                parent = dice.choice((None, session))
                insert(
                    self.agent,
                    "sessions",
                    id=ids[-1],
                    started_at=time.time(),
                    parent_session_id=parent,
                )
            elif roll < 0.5:
                insert(
                    self.agent,
                    "session_model_usage",
                    session_id=session,
                    task="vision",
                    estimated_cost_usd=2,
                )
            else:
                insert(
                    self.agent,
                    "messages",
                    session_id=session,
                    role="assistant",
                    timestamp=time.time() + step,
                )
                self.agent.execute(
                    "UPDATE sessions SET estimated_cost_usd = ? WHERE id = ?", (step, session)
                )
            self.assert_as_if_read_afresh()

    def test_a_sweep_finds_edits_that_leave_no_new_row(self):
        insert(
            self.agent, "messages", session_id="s7", role="user", timestamp=time.time() - 7 * DAY
        )
        insert(self.agent, "messages", session_id="s0", role="user", timestamp=time.time())
        self.client.text("/sessions.json")
        self.agent.execute(
            "UPDATE sessions SET archived = 1, estimated_cost_usd = 9 WHERE id = 's8'"
        )
        self.agent.execute("DELETE FROM messages WHERE session_id = 's7'")
        self.sweep()
        self.assert_as_if_read_afresh()

    def test_a_session_page_is_current_even_though_it_reads_only_its_family(self):
        def facts():
            values = self.client.json("/sessions/s9.json")["record"]["values"]
            return values["messages"], values["family_cost_usd"]

        insert(self.agent, "messages", session_id="s8", role="user")
        self.assertEqual(facts(), (0, 1))
        insert(self.agent, "messages", session_id="s9", role="user")
        self.assertEqual(facts(), (1, 1))
        insert(self.agent, "sessions", id="kid", parent_session_id="s9", estimated_cost_usd=2)
        self.assertEqual(facts(), (1, 3))
        self.agent.execute("UPDATE messages SET content = 'edited' WHERE session_id = 's9'")
        self.assertEqual(self.client.records("/sessions/s9.json", "messages")[0]["body"], "edited")
        self.agent.execute("DELETE FROM sessions WHERE id IN ('s9', 'kid')")
        self.assertEqual(self.client.request("/sessions/s9.json").status, 404)

    def test_no_connection_outlives_its_request(self):
        insert(self.agent, "messages", session_id="s9", role="user", content="walnut")
        for url in ("/sessions/s9.json", "/search.json?domain=sessions&q=walnut"):
            self.assertIn("walnut", self.client.text(url))
        self.agent.close()
        self.assertEqual([each.name for each in self.home.path.iterdir()], ["state.db"])

    def test_a_deleted_session_goes_at_once(self):
        self.agent.execute("DELETE FROM sessions WHERE id = 's5'")
        self.assert_as_if_read_afresh()

    def test_in_a_large_store_the_sweep_finds_a_deleted_session(self):
        self.agent.execute("DELETE FROM sessions WHERE id = 's5'")
        with mock.patch.object(session_changes, "COUNTED_UP_TO", 0):
            self.assertIn("s5", self.client.by_id("/sessions.json", "sessions"))
            self.sweep()
        self.assert_as_if_read_afresh()

    def test_titles_are_found_whatever_they_or_their_ids_hold(self):
        def found(*words):
            context = self.client.context
            return session_table.session_table(context, context.profile("default")).lineage.titled(
                words
            )

        for number, (name, title) in enumerate(
            (("plum", "pear"), ("a\nb", "Plum jam"), ("c", "jam\nplum plum"), ("d", "PLÜM"))
        ):
            insert(self.agent, "sessions", id=name, title=title, started_at=1e9 - number)
        self.assertEqual(found("plum"), ["a\nb", "c", "d"])
        self.assertEqual(found("plum", "jam"), ["a\nb", "c"])
        insert(self.agent, "sessions", id="e", title="plums", started_at=1e9 - 1.5)
        self.assertEqual(found("plum"), ["a\nb", "e", "c", "d"])

    def test_a_replaced_file_is_read_from_the_start(self):
        self.agent.close()
        other = Home(self.tmp / "other")
        other.session("only")
        shutil.move(other.path / "state.db", self.home.path / "state.db")
        self.assertEqual(list(self.client.by_id("/sessions.json", "sessions")), ["only"])

    def test_a_new_message_reads_few_sessions_again(self):
        insert(self.agent, "messages", session_id="s9", role="user", timestamp=time.time())
        with mock.patch.object(session_changes, "read_raw", wraps=session_changes.read_raw) as read:
            self.client.text("/sessions.json")
        self.assertIn(sum(len(call.args[1]) for call in read.call_args_list), range(1, 6))

    def test_the_agent_can_still_truncate_its_log(self):
        insert(self.agent, "sessions", id="late", started_at=time.time())
        self.assertEqual(self.client.overview("/sessions.json")["sessions"], 13)
        self.assertEqual(self.agent.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0], 0)


class FirstList(Case):
    """The first list after a start is made from an outline of each store."""

    def setUp(self):
        super().setUp()
        dice, self.now = random.Random(3), time.time()
        for home in (self.home, self.home.profile("work")):
            for number in range(60):
                name = dice.choice((f"s{number}",) * 5 + (f"cron_j_20260101_{number:06}",))
                at = self.now - dice.uniform(1, 30) * DAY
                home.session(
                    name,
                    source="cron" if "cron" in name else dice.choice(("cli", "cli", "subagent")),
                    parent_session_id=dice.choice((None, None, f"s{number - 1}")),
                    end_reason=dice.choice(("compression", "branched", None)),
                    archived=dice.random() < 0.1,
                    title=dice.choice((None, f"Chat {number}")),
                    billing_provider=f"provider {number % 7}",
                    started_at=at if number != 20 else "soon",
                    input_tokens=number if number != 30 else "many",
                    estimated_cost_usd=number / 10,
                )
                if number % 4:
                    home.message(name, f"words {number}", timestamp=at + dice.uniform(0, DAY))

    def test_it_equals_the_list_from_whole_tables(self):
        def answer(client, url):
            document = client.json(url)
            # These are counted by a scan, whichever table is at hand.
            del document["overview"]["extra_counts"][1:3]
            return document

        for query in ("limit=5", "limit=5&profile=*", "profile=work&limit=3", "source=cli", ""):
            first, later = (self.portal(now=lambda: self.now) for _ in range(2))
            later.text("/usage.json")
            url = f"/sessions.json?{query}"
            self.assertEqual(answer(first, url), answer(later, url), query)
        notes = " ".join(self.portal().json("/sessions.json?limit=1")["overview"]["notes"])
        self.assertIn("input_tokens makes no sense", notes)

    def test_it_reads_few_sessions_whole_and_the_next_request_reads_all(self):
        self.enterContext(mock.patch("hermes.portal.server.routes._scan"))
        client = self.portal()
        with mock.patch.object(
            session_changes, "parse_session", wraps=session_changes.parse_session
        ) as parse:
            client.text("/sessions.json?limit=2")
            self.assertIn(parse.call_count, range(2, 12))
            parse.reset_mock()
            client.text("/sessions.json?limit=2")
            self.assertEqual(parse.call_count, 120)


class Losses(Case):
    def holdings(self):
        return holdings_in(self.context().store(self.home.path / "state.db"))

    def test_only_old_ended_unpinned_sessions_count_as_pruned(self):
        now = time.time()
        old = {"started_at": now - 200 * DAY, "ended_at": now - 199 * DAY}
        with closing(self.home.connect()) as db, suppress(sqlite3.OperationalError):
            db.execute("ALTER TABLE sessions ADD COLUMN pinned")
        self.home.session("pruned", **old)
        self.home.session("pinned", **old, pinned=1)
        self.home.session("open", started_at=old["started_at"])
        self.home.session("resumed", **old)
        self.home.message("resumed", "again", timestamp=now - DAY)
        then = self.holdings()
        kept = without_pruned(then, {}, now - 90 * DAY)
        self.assertEqual(set(kept), {"pinned", "open", "resumed"})
        self.assertEqual(without_pruned(then, {}, None), then)

    def test_as_many_messages_but_other_ones_are_a_loss(self):
        self.home.session("a")
        for second in range(3):
            self.home.message("a", "words", timestamp=1_777_000_000 + second)
        then = self.holdings()
        self.home.message("a", "more")
        self.assertEqual(loss_between(then, self.holdings()).messages, 0)
        self.home.sql("UPDATE messages SET timestamp = timestamp + 0.5 WHERE id < 3")
        self.assertEqual(loss_between(then, self.holdings()).messages, 2)
