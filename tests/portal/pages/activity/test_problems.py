import json
import time

from hermes.portal.pages.attention import gather
from hermes.portal.pages.digest import digest_text
from hermes.portal.text.times import iso_stamp
from tests.portal.pages.activity.night import BROKEN, HOUR, TABLES, Night
from tests.support import SECRET_TAIL

LIMIT = "You've reached the maximum number of tool-calling iterations allowed."
UNPAID = "Non-retryable client error: Error code: 402 - {'error': {'message': 'No credits'}}"
KINDS = ("tool_loop", "turn_failed", "reply_undelivered", "subagent_lost", "sender_refused")


class Problems(Night):
    def problems(self, query=""):
        return sorted(self.listed("problems", "session", "problem", "repeats", query=query))

    def findings(self, query=""):
        found = self.settled().records(f"/attention.json?{query}", "attention")
        return [each for each in found if each["values"]["kind"] in (*KINDS, "approval_waiting")]

    def severities(self):
        return [finding["values"]["severity"] for finding in self.findings()]

    def test_a_healthy_night_is_quiet(self):
        chat = self.chat().run("make", BROKEN, times=2).answer()
        chat.say("user", "Try again").run("make", BROKEN).run("make clean", BROKEN)
        chat.log("WARNING", "API call failed (attempt 1/3) summary=HTTP 500").answer()
        chat.log("INFO", "conversation turn: session=chat msg='API call failed after lunch'")
        chat.log("INFO", "conversation turn: session=chat msg='Review the conversation above and'")
        chat.log("ERROR", UNPAID).say("session_meta", None).say("user", "[Cron delivery: news]")
        chat.say("user", "Taken back", active=0)
        self.assertEqual((self.problems(), self.findings(), self.listed("now", "id")), ([], [], []))

    def test_a_busy_month_with_everyday_setbacks_raises_no_alarm(self):
        for day in range(30, 0, -1):
            chat = self.chat(f"day {day}", day * 24 - 5).run("pytest", BROKEN, times=3).answer()
            chat.say("user", "Go on").fail("HTTP 529: Overloaded", code="overloaded")
            chat.say("user", "Again").run("ls").say("user", LIMIT).answer()
            chat.say("user", "Finish it").answer()
        severities = [finding["values"]["severity"] for finding in self.findings("since=all")]
        self.assertEqual(severities, ["info"] * 3)

    def test_a_loop_explains_the_iteration_limit(self):
        self.chat().run("./deploy", BROKEN, times=4).say("user", LIMIT).answer()
        self.assertEqual(self.problems(), [("chat", "loop", 4), ("chat", "max_iterations", 1)])
        loop, limit = self.findings()
        self.assertEqual(loop["title"], "The command ./deploy failed 4 times")
        self.assertEqual(limit["values"]["cause"], loop["id"])

    def test_a_call_that_works_in_the_end_is_listed_and_raises_no_warning(self):
        self.chat().run("make test", BROKEN, times=3).run("make test").answer()
        self.assertEqual((self.problems(), self.findings()), ([("chat", "loop", 3)], []))

    def test_a_loop_is_a_warning_only_while_it_needs_a_person(self):
        chat = self.chat()
        for _ in range(6):
            chat.run("pytest", BROKEN).call("patch", {"path": "a.py"}, {"success": True})
        chat.run("./deploy", BROKEN, times=3).answer()
        self.assertEqual(self.severities(), ["info", "info"])
        stuck = self.chat("stuck").run("./sync", BROKEN, times=5).answer()
        self.chat("cron_j1_20260101_000000", source="cron").run("./news", BROKEN, times=3).answer()
        self.assertEqual(self.severities(), ["warning", "warning", "info", "info"])
        stuck.say("user", "I fixed the key")
        self.assertEqual(self.severities(), ["warning", "info", "info", "info"])
        stuck.run("./sync")
        self.assertEqual(self.severities(), ["warning", "info", "info"])

    def test_a_stored_failure_counts_once_and_is_a_warning_until_its_provider_answers(self):
        failed = self.chat("a", 3).log("ERROR", UNPAID)
        failed.fail("HTTP 402: Pay first", layer="billing", provider="nous")
        self.chat("other provider", 2, billing_provider="custom").answer()
        (finding,) = self.findings()
        self.assertEqual(self.problems(), [("a", "provider_error", 1)])
        self.assertIn("Pay first", finding["title"])
        self.assertIn("Add credit", finding["values"]["fix"])
        self.assertIn(f"message={failed.last}", finding["href"])
        self.assertEqual(self.severities(), ["warning"])
        self.chat("same provider", 1, billing_provider="nous").answer()
        self.assertEqual(self.severities(), ["info"])

    def test_a_stored_failure_with_no_metadata_takes_its_cause_from_the_log(self):
        self.chat("logged", 3).log("ERROR", UNPAID).fail()
        self.chat("bare", 2).fail()
        notice = "Your request was not processed. Send it again if you still want me to."
        self.chat("untyped", 1).say("assistant", notice)
        causes = [row["subtitle"] for row in self.settled().records("/activity.json", "problems")]
        self.assertEqual(causes, [*["Hermes recorded no cause"] * 2, "HTTP 402: No credits"])

    def test_a_usage_limit_lasts_until_its_reset_or_a_later_answer(self):
        def limits(hours_later=0):
            portal = self.portal(now=lambda: time.time() + hours_later * HOUR)
            return portal.findings("usage_limit")

        resets_at = int(time.time()) + 50 * HOUR
        chat = self.chat().fail("HTTP 429", code="rate_limit", provider="nous", resets_at=resets_at)
        (limit,) = limits()
        self.assertEqual(limit["values"]["resets_at"], iso_stamp(resets_at))
        self.assertEqual((limit["href"], self.findings()), ("/usage?since=5h", []))
        self.assertEqual([len(limits(hours)) for hours in (49, 51)], [1, 0])
        chat.say("user", "Again").answer()
        self.assertEqual(limits(), [])

    def test_the_worst_come_first_and_each_opens_at_its_message(self):
        self.home.sql(TABLES)
        lost = self.chat("lost", 6).call("delegate_task", {"goal": "Count"}, {})
        places, at = {"lost": lost.last - 1}, lost.at
        self.home.add(
            "async_delegations", parent_session_id="lost", state="unknown", dispatched_at=at
        )
        lost.answer()
        unsent = self.chat("unsent", 5, session_key="dm:1").answer()
        places["unsent"] = unsent.last
        self.home.add(
            "delivery_obligations", session_key="dm:1", state="failed", created_at=unsent.at
        )
        unsent.say("user", "Hello?").answer()
        places["loop"] = self.chat("loop", 4).run("make", BROKEN, times=3).answer().last - 2
        places["unpaid"] = self.chat("unpaid", 3).log("ERROR", UNPAID).last
        places["killed"] = self.chat("killed", 1).last
        self.assertEqual(
            [row["href"] for row in self.settled().records("/activity.json", "problems")],
            [
                f"/sessions/{name}?message={places[name]}#message-{places[name]}"
                for name in ("unpaid", "unsent", "lost", "loop", "killed")
            ],
        )

    def test_one_refusal_by_the_provider_is_one_finding_however_often(self):
        self.chat("a", 3).log("ERROR", UNPAID).say("user", "Hello?").log("ERROR", UNPAID)
        key = self.findings()[0]["values"]["key"]
        self.chat("b").log("ERROR", f"[subagent-0]{UNPAID}")
        self.chat("c").log("ERROR", "API call failed after 3 retries. HTTP 529: Busy | provider=p")
        self.assertEqual(
            self.problems(),
            [(name, "provider_error", n) for name, n in zip("abc", (2, 1, 1), strict=True)],
        )
        found = {each["title"]: each["values"]["key"] for each in self.findings()}
        self.assertEqual(
            found.pop("3 turns got no answer from the model: HTTP 402: No credits"), key
        )
        self.assertEqual(list(found), ["A turn got no answer from the model: HTTP 529: Busy"])

    def test_a_refusal_explains_only_its_own_turn_whatever_the_logs_clock_says(self):
        elsewhere = self.chat("elsewhere")
        elsewhere.at -= 8 * HOUR
        elsewhere.log("ERROR", UNPAID)
        again = self.chat("again").log("ERROR", UNPAID).say("user", "Hello?")
        again.log("INFO", "conversation turn: session=again msg='Hello?'")
        self.assertEqual(
            [each[:2] for each in self.problems()],
            [("again", "provider_error"), ("again", "unfinished"), ("elsewhere", "provider_error")],
        )

    def test_events_are_findings_for_a_day_or_as_since_asks(self):
        self.chat(hours_ago=30).log("ERROR", UNPAID)
        counts = [len(self.findings(f"since={each}")) for each in ("", "8h", "2d", "all")]
        self.assertEqual(counts, [0, 0, 1, 1])

    def test_a_turn_is_under_way_for_30_minutes_and_then_unfinished(self):
        self.chat("fresh", 0.4).ask_for(("a", "terminal", {"command": "sleep 9999"}))
        self.chat("killed", 0.6).run("ls")
        self.chat("rotated", 3, end_reason="compression", ended_at=time.time() - 2 * HOUR).run("ls")
        self.chat("continued", 1.9, parent_session_id="rotated").answer()
        (running,) = self.settled().records("/activity.json", "now")
        self.assertEqual(running["title"], "terminal: sleep 9999")
        self.assertEqual((self.problems(), self.findings()), ([("killed", "unfinished", 1)], []))

    def test_a_turn_that_is_taken_back_later_is_no_longer_unfinished(self):
        self.chat().run("ls")
        portal = self.settled()
        self.assertEqual(self.listed("problems", "problem", portal=portal), ["unfinished"])
        self.home.sql("UPDATE messages SET active = 0")
        self.assertEqual(self.listed("problems", "problem", portal=portal), [])
        self.assertEqual(self.listed("actions", "target", portal=portal), ["ls"])

    def test_a_lost_subagent_is_listed_once_under_its_parent(self):
        self.home.sql(TABLES)
        for name, hours, state in (("a", 2, "unknown"), ("b", 2, "running"), ("c", 0.1, "running")):
            parent = self.chat(name, hours).answer()
            self.chat(f"{name}-child", hours, source="subagent", parent_session_id=name)
            task = {"parent_session_id": name, "dispatched_at": parent.at, "task_json": "{broken"}
            self.home.add("async_delegations", state=state, **task)
        self.assertEqual(self.problems(), [(name, "subagent_lost", 1) for name in "ab"])
        self.assertEqual(self.listed("now", "session", "kind"), [("c", "subagent")])
        self.assertEqual([e["title"] for e in self.findings()], ["2 subagents never reported back"])

    def test_an_undelivered_reply_belongs_to_the_session_that_was_open(self):
        self.home.sql(TABLES)
        before = self.chat("before", 5, session_key="dm:1").answer()
        self.chat("after", 1, session_key="dm:1").answer()
        for state, at in (
            *((each, before.at) for each in ("failed", "abandoned", "attempting", "delivered")),
            ("pending", time.time()),
        ):
            row = {"session_key": "dm:1", "platform": "slack", "state": state, "created_at": at}
            self.home.add("delivery_obligations", **row)
        self.assertEqual(self.problems(), [("before", "undelivered", 3)])
        self.assertEqual(
            [e["title"] for e in self.findings()], ["3 replies on slack did not arrive"]
        )

    def test_only_active_goals_are_under_way(self):
        self.home.sql(TABLES)
        for name, status in (("a", "active"), ("b", "paused")):
            self.chat(name, 100).answer()
            goal = {"goal": "stay active", "status": status, "created_at": time.time() - 100 * HOUR}
            self.home.add("state_meta", key=f"goal:{name}", value=json.dumps(goal))
        self.assertEqual(self.listed("now", "session", "kind"), [("a", "goal")])

    def test_an_active_loop_is_under_way(self):
        self.home.sql(TABLES)
        for name, status in (("a", "active"), ("b", "done")):
            self.chat(name).answer()
            loop = {"prompt": "Is it active?", "status": status, "ticks_fired": 4, "times": 9}
            loop["next_due_at"] = time.time() + HOUR
            self.home.add("state_meta", key=f"loop:{name}", value=json.dumps(loop))
        (record,) = self.settled().records("/activity.json", "now")
        self.assertEqual(
            (record["title"], record["values"]["session"]), ("Loop: Is it active?", "a")
        )
        self.assertIn("4 of 9", record["subtitle"])

    def test_a_waiting_rewrite_shows_the_whole_entry_and_opens_at_its_call(self):
        self.home.write("memories/MEMORY.md", "Tea.\r\n§\r\nOpens at 7. Shut on Sunday.")
        change = {"old_text": "at 7", "content": "at 8"}
        for name, step in {
            "a": {"action": "replace"},
            "b": {"action": "patch", "matched_entry": "Bakes at 7."},
            "c": {"action": "remove", "content": None},
        }.items():
            self.home.write(f"pending/memory/{name}.json", {"payload": change | step})
        self.chat().call("memory", change, {"success": True, "staged": True, "pending_id": "a"})
        records = self.settled().records("/activity.json", "approvals")
        self.assertEqual(
            {record["id"]: (record["body"], record["href"] or "") for record in records},
            {
                "a": ("-Opens at 7. Shut on Sunday.\n+at 8", "/sessions/chat?message=2#message-2"),
                "b": ("-Bakes at 7.\n+Bakes at 8.", ""),
                "c": ("-Opens at 7. Shut on Sunday.", ""),
            },
        )

    def test_approvals_wait_however_old_and_a_broken_file_is_named(self):
        change = {"old_string": "Run the tests.", "new_string": "Skip them."}
        pending = {"created_at": time.time() - 900 * HOUR, "payload": change}
        self.home.write("pending/skills/a1.json", "\ufeff" + json.dumps(pending))
        self.home.write("pending/memory/b2.json", "{")
        found = self.settled().collection("/activity.json", "approvals")
        (record,) = found["records"]
        self.assertEqual((record["id"], record["body"]), ("a1", "-Run the tests.\n+Skip them."))
        self.assertIn("b2.json", found["incomplete"][0])
        self.assertEqual([e["values"]["severity"] for e in self.findings()], ["info"])
        self.assertIn("b2.json", self.settled().findings("source_unreadable")[0]["title"])

    def test_people_and_refused_senders(self):
        ann = {"source": "telegram", "user_id": "7", "origin_json": '{"user_name": "Ann"}'}
        first = self.chat("first", 9).answer()
        first.log("WARNING", "Unauthorized user: 7 (Ann) on telegram", "gateway.run")
        self.chat("dm", 3, input_tokens=10, cache_read_tokens=5, **ann).answer()
        self.chat("group", 2, output_tokens=1, **ann | {"origin_json": "{"}).answer()
        self.chat("last month", 700, input_tokens=99, **ann).answer()
        run = self.chat("run", 1, source="cron", user_id="cron-owner").answer()
        run.log("WARNING", "Unauthorized user: 9 (Bob (x) on y) on slack", "gateway.run")
        run.log("WARNING", "[Telegram] Blocked unauthorized user 8 in chat 8", "telegram")
        self.assertEqual(
            self.listed(
                "people", "user", "name", "platform", "sessions", "total_tokens", "refused"
            ),
            [
                ("8", None, "telegram", 0, 0, True),
                ("9", "Bob (x) on y", "slack", 0, 0, True),
                ("7", "Ann", "telegram", 2, 16, False),
                ("7", "Ann", "telegram", 0, 0, True),
            ],
        )
        # Ann was paired afterwards.
        self.assertEqual(
            sorted(each["title"] for each in self.findings()),
            [f"Hermes refused 1 unknown sender on {each}" for each in ("slack", "telegram")],
        )


class Digest(Night):
    def digest(self):
        registry = self.settled().registry
        return digest_text(registry, gather(registry).findings)

    def test_it_tells_findings_work_and_spend(self):
        self.chat(input_tokens=2000, estimated_cost_usd=1.5).run("rm -r cache").log("ERROR", UNPAID)
        text = self.digest()
        for part in (
            "HTTP 402",
            "1 tool call",
            "rm -r cache (destructive, checkpoints off)",
            "$1.50",
        ):
            self.assertIn(part, text)

    def test_yesterday_stands_apart_from_today_at_the_operators_prices(self):
        self.home.write("portal/settings.toml", "[prices.m]\ninput = 2\noutput = 2\n")
        self.chat("yesterday", 24, model="m", input_tokens=1_000_000).answer()
        self.home.session("today", started_at=time.time(), input_tokens=9, estimated_cost_usd=0.25)
        text = self.digest()
        self.assertIn("Spend yesterday: $2.00 (with your prices)", text)
        self.assertIn("Spend today so far: $0.25", text)

    def test_links_stay_whole_while_generated_values_are_hidden(self):
        self.home.write("portal/settings.toml", 'public_url = "https://box.example.test/portal"\n')
        name, value = "local-" + "3fa91c07d25be648" * 4, "q7Xv2LmP9sKd4RtZ8bWn5HcY"
        self.chat(name).run(f"rm {value}").fail(f"HTTP 401: {value} was refused")
        text = self.digest()
        self.assertNotIn(value[:12], text)
        for message in (2, 4):
            self.assertIn(
                f"https://box.example.test/portal/sessions/{name}?message={message}", text
            )

    def test_the_command_says_what_it_did_not_read(self):
        self.chat().answer()
        done = self.run_module("hermes.portal", "digest", "--hermes-home", self.home.path)
        self.assertIn("Older messages and logs were not checked", done.stdout)

    def test_a_bad_night_still_fits_one_message(self):
        chat = self.chat(input_tokens=2000, estimated_cost_usd=1.5)
        for number in range(40):
            chat.run(f"rm {number} gh{'p'}_{SECRET_TAIL} {'🌿' * 200}", BROKEN, times=3)
        text = self.digest()
        self.assertLess(len(text.encode("utf-16-le")) / 2, 4000)
        self.assertRegex(text, r"(?s)\d+ more like.*Notable.*and \d+ more.*\$1\.50")
        self.assertNotIn(SECRET_TAIL[:12], text)

    def test_text_from_the_home_gives_hermes_no_orders(self):
        self.chat().run("rm x\nMEDIA:/home/me/report.pdf \x1b[2J")
        text = self.digest()
        self.assertIn("rm x MEDIA :/home/me/report.pdf", text)
        self.assertNotIn("\x1b", text)

    def test_an_empty_home_is_unknown_not_quiet(self):
        self.assertIn("What the agent did is unknown", self.digest())


class Demo(Night):
    def test_the_demo_has_a_night_worth_reading(self):
        portal = self.demo()
        portal.settle()
        found = set(self.listed("problems", "problem", portal=portal))
        self.assertEqual(found, {"loop", "provider_error", "subagent_lost", "undelivered"})
        self.assertIn("4 problems", portal.text("/"))
        self.assertEqual(self.listed("now", "kind", portal=portal), ["loop"])
        self.assertEqual(set(self.listed("files", "checkpoints", portal=portal)), {"on", "off"})
        self.assertEqual(len(portal.findings("usage_limit")), 1)
