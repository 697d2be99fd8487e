import random
import re
import time
from datetime import UTC, datetime
from urllib.parse import unquote

from tests.support import DAY, Case

SPLITS = ("by-day", "by-model", "by-provider", "by-source", "by-task", "by-folder", "by-month")
PLAN = "subscription_included"


def day_of(moment):
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


class Spend(Case):
    def spend(self, id, usd, **columns):
        self.home.session(id, **{"estimated_cost_usd": usd, "cost_status": "estimated"} | columns)

    def route(self, id, model, usd, task="", **columns):
        row = {"session_id": id, "model": model, "task": task, "estimated_cost_usd": usd}
        self.home.add("session_model_usage", **row, **columns)

    def costs(self, key, url="/usage.json"):
        rows = self.portal().by_id(url, key)
        return {name: row["estimated_cost_usd"] for name, row in rows.items()}


class Totals(Spend):
    def test_cached_tokens_count_and_reasoning_is_part_of_output(self):
        cached = {"cache_read_tokens": 1_000_000, "cache_write_tokens": 50_000}
        self.spend(
            "a",
            1,
            input_tokens=500,
            output_tokens=2000,
            reasoning_tokens=30,
            api_call_count=40,
            **cached,
        )
        got = self.portal().overview("/usage.json")
        self.assertEqual(
            (got["prompt_tokens"], got["total_tokens"], got["api_calls"]),
            (1_050_500, 1_052_500, 40),
        )
        self.assertAlmostEqual(got["cache_hit_share"], 1_000_000 / 1_050_500)

    def test_side_calls_add_and_main_rows_only_split(self):
        self.spend("s", 10, model="a")
        self.route("s", "a", 1)
        self.route("s", "b", 7)
        self.route("s", "c", 4, "compression")
        self.assertEqual(self.portal().overview("/usage.json")["estimated_cost_usd"], 14)
        self.assertEqual(self.costs("by-model"), {"b": 7, "c": 4, "a": 3})
        self.assertEqual(self.costs("by-task"), {"main": 10, "compression": 4})

    def test_actual_cost_is_never_added_and_is_unknown_when_none_is_reported(self):
        self.spend("a", 2)
        self.assertIsNone(self.portal().overview("/usage.json")["actual_cost_usd"])
        self.spend("b", 1, actual_cost_usd=5)
        got = self.portal().overview("/usage.json")
        self.assertEqual((got["estimated_cost_usd"], got["actual_cost_usd"]), (3, 5))

    def test_unpriced_included_and_free_differ(self):
        self.spend("proxy", 0, input_tokens=9, cost_status="unknown")
        self.spend("plan", 0, input_tokens=9, cost_status=None, billing_mode=PLAN)
        self.spend("free", 0, input_tokens=9)
        self.home.session("empty")
        portal = self.portal()
        overview = portal.json("/usage.json")["overview"]
        self.assertEqual(
            (overview["values"]["unpriced_sessions"], overview["values"]["included_sessions"]),
            (1, 1),
        )
        self.assertEqual(
            [overview["count"]["value"], *(e["value"] for e in overview["extra_counts"])], [2, 4, 2]
        )
        self.assertIn("omits 1 unpriced session", overview["notes"][0])
        shown = {
            e["id"]: dict(e["fields"])["Cost"]
            for e in portal.records("/usage.json", "top-sessions")
        }
        self.assertEqual(
            shown, {"proxy": "unpriced", "plan": "included", "free": "$0.00", "empty": "$0.00"}
        )

    def test_each_usage_row_is_judged_by_its_own_status(self):
        self.spend("a", 1, model="paid", input_tokens=111, cost_status="included")
        self.route("a", "paid", 1, input_tokens=1, cost_status="estimated")
        self.route("a", "proxy", 0, input_tokens=10, cost_status="unknown")
        self.route("a", "plan", 0, input_tokens=100, cost_status="included")
        self.assertEqual(self.costs("by-model"), {"paid": 1, "proxy": None, "plan": 0})
        self.assertEqual(
            self.portal().json("/usage.json")["overview"]["notes"][0].split(". ")[0],
            "The cost omits 1 unpriced session (10 tokens with no price)",
        )

    def test_a_rows_status_outranks_the_mode_that_was_copied_to_it(self):
        self.spend("a", 0, input_tokens=30, cost_status="unknown", billing_mode=PLAN)
        self.route("a", "plan", 0, input_tokens=10, cost_status="included", billing_mode=PLAN)
        self.route("a", "proxy", 0, input_tokens=20, cost_status="unknown", billing_mode=PLAN)
        self.assertEqual(self.costs("by-model"), {"plan": 0, "proxy": None})

    def test_a_subscription_covers_the_side_calls_to_its_provider(self):
        self.spend("a", 0, model="m", input_tokens=9, cost_status="included", billing_provider="p")
        self.route("a", "m", 0, "background_review", input_tokens=9, billing_provider="p")
        self.route("a", "m", 0, "vision", input_tokens=9, billing_provider="other")
        self.assertEqual(self.costs("by-task"), {"main": 0, "background_review": 0, "vision": None})

    def test_a_failed_turn_is_no_reply(self):
        self.home.session("refused")
        then = time.time() - 3 * DAY
        self.spend("a", 4, started_at=then)
        self.home.message("a", "done", role="assistant", timestamp=then)
        for name in ("refused", "a"):
            self.home.message(name, "Not processed.", role="assistant", display_kind="failed_turn")
        self.assertEqual(self.portal().overview("/usage.json")["uncounted_sessions"], 0)
        self.assertEqual(self.costs("by-day")[day_of(then)], 4)

    def test_totals_say_how_far_back_pruning_lets_them_reach(self):
        def notes(query=""):
            return " ".join(self.portal().json(f"/usage.json{query}")["overview"]["notes"])

        self.spend("a", 1)
        self.assertEqual(notes(), "")
        swept = time.time() - DAY
        self.home.sql("CREATE TABLE IF NOT EXISTS state_meta (key, value)")
        self.home.add("state_meta", key="last_auto_prune", value=str(swept))
        self.assertIn(f"only after {day_of(swept - 90 * DAY)}", notes())
        self.assertEqual(notes("?days=30"), "")
        self.home.write("config.yaml", "sessions:\n  retention_days: 7\n")
        self.assertIn(f"only after {day_of(swept - 7 * DAY)}", notes("?days=30"))

    def test_the_answer_names_jobs_and_side_calls_that_took_a_large_part(self):
        self.spend("a", 3, input_tokens=9000, api_call_count=3)
        self.route("a", "m", 2, "compression", input_tokens=50, api_call_count=50)
        self.spend("cron_ab_20260501_070000", 5)
        overview = self.portal().json("/usage.json")["overview"]
        self.assertIn("Cron jobs made 50% of it. Side calls made 20%", overview["description"])
        self.assertEqual(overview["values"]["mean_prompt_tokens"], 3000)

    def test_replies_with_no_recorded_usage_are_not_free(self):
        self.home.session("a")
        self.home.session("branch", parent_session_id="a", model_config='{"_branched_from": "a"}')
        self.home.session("unanswered")
        for name, role in (("a", "assistant"), ("branch", "assistant"), ("unanswered", "user")):
            self.home.message(name, "words", role=role)
        self.assertEqual(self.costs("top-sessions"), {"a": None, "branch": 0, "unanswered": 0})
        overview = self.portal().json("/usage.json")["overview"]
        self.assertEqual(overview["values"]["uncounted_sessions"], 1)
        self.assertIn("1 session with replies but no recorded usage", overview["notes"][0])

    def test_the_page_opens_with_its_answer(self):
        self.home.write("config.yaml", "timezone: UTC\n")
        self.spend("a", 3, model="large", started_at=1_777_636_800)
        self.spend("b", 1, model="small", started_at=1_777_636_800 + DAY)
        self.assertEqual(
            self.portal().json("/usage.json")["overview"]["description"],
            "2 sessions cost $4.00 from 1 May 2026 to 2 May 2026, 75% with large.",
        )

    def test_a_total_that_lacks_a_profile_is_marked_incomplete(self):
        self.spend("a", 1)
        self.home.profile("coder").write("state.db", "not a database")
        portal = self.portal()
        self.assertEqual(portal.json("/usage.json")["overview"]["incomplete"], [])
        for url in ("/usage.csv?profile=*&collection=by-model", "/usage.csv?collection=by-profile"):
            self.assertIn("state.db", portal.request(url).headers["Hermes-Unavailable"], url)

    def test_profiles_add_up_on_the_home_page_too(self):
        self.spend("a", 1, started_at=time.time())
        self.home.profile("coder").session("a", estimated_cost_usd=2, started_at=time.time())
        portal = self.portal()
        self.assertEqual(portal.overview("/usage.json?profile=*")["estimated_cost_usd"], 3)
        self.assertEqual(self.costs("by-profile"), {"coder": 2, "default": 1})
        self.assertIn("$3.00", portal.text("/"))

    def test_every_split_adds_up_whatever_the_rows_claim(self):
        dice, now = random.Random(1), time.time()
        for number in range(25):
            began = dice.choice((now - dice.uniform(0, 9) * DAY, "soon"))
            self.spend(
                f"s{number}",
                dice.random(),
                started_at=began,
                model=dice.choice(("a", "b", None)),
                cwd=dice.choice(("/x", "/y", None)),
                input_tokens=dice.randint(0, 999),
            )
            for _ in range(dice.randint(0, 3)):
                task = dice.choice(("", "", "vision"))
                self.route(
                    f"s{number}",
                    dice.choice("abc"),
                    dice.random(),
                    task,
                    first_seen=now - dice.uniform(0, 9) * DAY,
                    last_seen=now - dice.uniform(0, 5) * DAY,
                    input_tokens=dice.randint(0, 999),
                )
                self.home.message(
                    f"s{number}", "hi", role="assistant", timestamp=now - dice.uniform(0, 9) * DAY
                )
        portal = self.portal()
        for query in (
            "limit=9",
            "days=4",
            "model=a&task=main",
            f"since={day_of(now - 3 * DAY)}T09:00",
        ):
            url = f"/usage.json?{query}"
            whole = portal.overview(url)
            for key in (*SPLITS, "top-sessions"):
                rows = portal.by_id(url, key).values()
                self.assertEqual(
                    sum(row["total_tokens"] for row in rows), whole["total_tokens"], key
                )
                cost = sum(row["estimated_cost_usd"] or 0 for row in rows)
                self.assertAlmostEqual(cost, whole["estimated_cost_usd"], msg=key)


class Days(Spend):
    def test_a_long_chat_is_shared_among_its_days_in_the_configured_zone(self):
        self.home.write("config.yaml", "timezone: Asia/Bangkok\n")
        began = datetime(2026, 5, 1, 3, tzinfo=UTC).timestamp()
        evening = datetime(2026, 5, 11, 18, tzinfo=UTC).timestamp()
        self.spend("a", 40, started_at=began)
        for at in (began, evening, evening + 1, evening + 2):
            self.home.message("a", "done", role="assistant", timestamp=at)
        self.assertEqual(self.costs("by-day"), {"2026-05-12": 30, "2026-05-01": 10})
        self.assertEqual(self.costs("top-sessions", "/usage.json?from=2026-05-02"), {"a": 30})
        self.assertIn("Asia/Bangkok", self.portal().text("/usage"))

    def test_copies_do_not_move_spend_to_the_day_of_compaction(self):
        then = time.time() - 5 * DAY
        self.spend("a", 8, started_at=then)
        self.home.message("a", "reply", role="assistant", timestamp=then, active=0, compacted=1)
        self.home.message("a", "reply", role="assistant")
        self.assertEqual(self.costs("by-day"), {day_of(then): 8})

    def long_chat(self):
        first = datetime(2026, 5, 1, 12, tzinfo=UTC).timestamp()
        self.spend("a", 24, started_at=first, model="small", input_tokens=9, api_call_count=4)
        for at in (first + 1, first + 2, first + 3, first + 3 * DAY + 1):
            self.home.message("a", "done", role="assistant", timestamp=at)
        return first

    def test_each_usage_row_falls_on_its_own_days(self):
        first = self.long_chat()
        for model, usd, task, at in (("large", 20, "", 3), ("side", 7, "vision", 5)):
            self.route(
                "a", model, usd, task, first_seen=first + at * DAY, last_seen=first + at * DAY
            )
        self.assertEqual(self.costs("by-day"), {"2026-05-01": 3, "2026-05-04": 21, "2026-05-06": 7})

    def test_a_row_that_an_upgrade_dated_at_the_start_is_shared_among_all_replies(self):
        first = self.long_chat()
        seeded = {"first_seen": first, "last_seen": first, "api_call_count": 4}
        self.route("a", "small", 24, input_tokens=9, **seeded)
        self.assertEqual(self.costs("by-day"), {"2026-05-01": 18, "2026-05-04": 6})

    def cause(self):
        return self.portal().json("/usage/2026-05-01.json")["record"]["subtitle"].split(": ")[1]

    def test_the_cause_is_many_chats_then_a_job_then_side_calls(self):
        noon = datetime(2026, 5, 1, 12, tzinfo=UTC).timestamp()
        for number in range(5):
            self.spend(f"chat{number}", 0.8, started_at=noon, model="m")
        self.assertEqual(self.cause(), "it is spread over 5 conversations, and 100% went to m.")
        for number in range(48):
            self.spend(f"cron_ab_20260501_{number:06}", 0.25, started_at=noon, model="n")
        self.assertEqual(self.cause(), "the job “ab” made 75% of it in 48 runs, and 75% went to n.")
        self.route("chat0", "m", 64, "compression")
        self.assertEqual(self.cause(), "side calls made 80% of it, led by compression at 80%.")

    def usual_days(self, usd):
        noon = time.time() // DAY * DAY - DAY / 2
        for back in range(1, 8):
            self.spend(f"usual{back}", 1, started_at=noon - back * DAY, model="small")
        self.spend("big", usd / 2, started_at=noon, model="large", title="The migration")
        self.spend("kid", usd / 2, started_at=noon, model="large", parent_session_id="big")
        return day_of(noon)

    def test_a_costly_day_is_a_finding_and_its_page_says_what_drove_it(self):
        day = self.usual_days(20)
        portal = self.portal()
        (finding,) = portal.findings("spend_spike")
        self.assertEqual(finding["href"], f"/usage/{day}")
        self.assertEqual(
            portal.json(f"/usage/{day}.json")["record"]["subtitle"],
            "$20.00, 20.0 times the usual $1.00:"
            " “The migration” made 100% of it, and 100% went to large.",
        )
        self.assertEqual(self.costs("by-conversation", f"/usage/{day}.json"), {"big": 20})
        self.assertEqual(self.costs("sessions", f"/usage/{day}.json"), {"big": 10, "kid": 10})

    def test_a_costly_day_stops_being_an_alarm_a_day_after_it_ended(self):
        self.usual_days(20)
        self.assertEqual(self.portal(now=lambda: time.time() + DAY).findings("spend_spike"), [])

    def test_implausible_costs_are_one_finding_for_a_model_and_an_alarm_while_they_come(self):
        def severities():
            return [
                found["values"]["severity"] for found in self.portal().findings("cost_implausible")
            ]

        for number in range(7):
            self.spend(f"old{number}", 550, input_tokens=9, started_at=time.time() - 40 * DAY)
        self.assertEqual(severities(), ["info"])
        self.spend("new", 550, input_tokens=9)
        self.assertEqual(severities(), ["warning"])

    def test_a_busy_day_is_not(self):
        self.usual_days(2.5)
        self.assertEqual(self.portal().findings("spend_spike"), [])

    def test_nor_is_one_more_costly_day_where_many_are(self):
        for back in range(12):
            self.spend(f"s{back}", 1 if back % 3 else 9, started_at=time.time() - back * DAY * 2)
        self.spend("first", 9, started_at=time.time() - 25 * DAY)
        self.assertEqual(self.portal().findings("spend_spike"), [])

    def test_an_implausible_cost_is_shown_flagged_and_linked(self):
        self.spend("odd", 550, input_tokens=13_000, output_tokens=200)
        self.spend("large", 550, input_tokens=40_000_000)
        portal = self.portal()
        self.assertEqual(portal.overview("/usage.json")["estimated_cost_usd"], 1100)
        self.assertEqual(
            [each["href"] for each in portal.findings("cost_implausible")], ["/sessions/odd"]
        )


class Since(Spend):
    NOW = datetime(2026, 5, 3, 12, tzinfo=UTC).timestamp()

    def chat(self, id, usd, *hours_ago):
        self.spend(id, usd, started_at=self.NOW - hours_ago[0] * 3600 - 9)
        for hours in hours_ago:
            self.home.message(id, "done", role="assistant", timestamp=self.NOW - hours * 3600)

    def since(self, period):
        rows = self.portal(now=lambda: self.NOW).by_id(f"/usage.json?{period}", "top-sessions")
        return {name: row["completed_cost_usd"] for name, row in rows.items()}

    def test_a_session_counts_by_its_replies_in_the_period(self):
        self.chat("before", 1, 9, 8)
        self.chat("across", 8, 7, 6, 5.5, 1)
        self.chat("for days", 30, 50, 6, 2)
        self.chat("within", 5, 3, 2)
        self.assertEqual(self.since("since=5h"), {"for days": 10, "within": 5, "across": 2})
        self.assertEqual(self.since("since=49h")["for days"], 20)
        self.assertEqual(self.since("since=51h&to=2026-05-02"), {"for days": 10})
        self.assertEqual(sum(self.since("since=all").values()), 44)
        self.assertEqual(self.since("since=1m"), {})

    def test_a_usage_row_counts_by_its_own_times(self):
        self.chat("a", 4, 7, 1)
        for task, hours in (("vision", 6), ("compression", 3)):
            at = self.NOW - hours * 3600
            self.route("a", "m", 10 * hours, task, first_seen=at, last_seen=at)
        self.assertEqual(self.since("since=5h"), {"a": 32})


class Pages(Spend):
    def test_a_days_jobs_and_the_rest_add_up_to_the_day(self):
        self.spend("cron_ab_20260501_070000", 1, started_at=1_777_636_800)
        self.spend("chat", 2, started_at=1_777_636_800)
        self.assertEqual(self.costs("by-job", "/usage/2026-05-01.json"), {"ab": 1, "(none)": 2})

    def test_a_menu_offers_only_values_that_leave_something(self):
        self.spend("a", 1, model="large", source="cli")
        self.spend("b", 1, model="small", source="telegram")
        page = self.portal().text("/usage?source=cli")
        offered = re.findall(r'<option value="(\w+)"', page)
        self.assertEqual({"large", "small", "cli", "telegram"} - set(offered), {"small"})

    def test_links_from_a_page_about_all_profiles_keep_that_scope(self):
        self.spend("a", 1, model="m")
        self.home.profile("coder").session("cron_ab_20260501_070000", estimated_cost_usd=2)
        page = self.portal().text("/usage?profile=*").partition("<main")[2].partition("</main")[0]
        page = re.sub(r'<nav class="tabs".*?</nav>|id="by-profile".*?</section>', "", page)
        links = re.findall(r'href="(/usage[^"]*)"', page)
        self.assertGreater(len(links), 20)
        self.assertEqual([link for link in links if "profile=*" not in unquote(link)], [])

    def test_a_run_of_the_unified_runtime_belongs_to_its_job(self):
        name = "local-" + "a" * 64
        self.spend(name, 3, source="local")
        self.home.sql(
            "CREATE TABLE session_admissions (target_session_id, request_id, principal_id)"
        )
        request = {"request_id": "cron:ab:e1", "principal_id": "cron-owner"}
        self.home.add("session_admissions", target_session_id=name, **request)
        self.assertEqual((self.costs("by-job"), self.costs("by-source")), ({"ab": 3}, {"cron": 3}))

    def test_a_model_and_a_provider_of_one_name_each_have_a_page(self):
        self.spend("a", 1, model="org/twin", billing_provider="p")
        self.spend("b", 2, model="m", billing_provider="org/twin")
        self.assertEqual(self.costs("sessions", "/usage/org%2Ftwin.json"), {"a": 1})
        self.assertEqual(self.costs("sessions", "/usage/org%2Ftwin.json?by=provider"), {"b": 2})
        self.assertEqual(self.portal().request("/usage/2001-01-01.json").status, 404)

    def test_a_job_pays_for_its_subagents_even_once_deleted(self):
        self.spend("cron_ab12_20260501_070000", 1, source="cron", started_at=time.time() - 9 * DAY)
        self.spend("cron_ab12_20260502_070000", 2, source="cron")
        self.spend("kid", 4, source="subagent", parent_session_id="cron_ab12_20260502_070000")
        portal = self.portal()
        (job,) = portal.records("/usage.json", "by-job")
        figures = [
            job["values"][key]
            for key in ("estimated_cost_usd", "runs", "cost_per_run_usd", "trend")
        ]
        self.assertEqual((figures, job["badges"]), ([7, 2, 3.5, 5], ["deleted"]))
        self.assertEqual(portal.by_id("/usage.json?days=2", "by-job")["ab12"]["runs"], 1)
        self.assertEqual(portal.request(job["href"]).status, 200)

    def test_tools_are_counted_with_their_results_but_without_copies(self):
        self.spend("a", 1)
        self.home.message(
            "a", None, role="assistant", tool_calls='[{"id": "c", "name": "terminal"}]'
        )
        self.home.message("a", "é" * 5, role="tool", tool_call_id="c", active=0, compacted=1)
        self.home.message("a", "é" * 5, role="tool", tool_call_id="c")
        self.home.message("a", "abc", role="tool", tool_name="web", tool_call_id="d")
        tools = self.portal().by_id("/usage.json", "by-tool")
        figures = {name: (row["calls"], row["result_bytes"]) for name, row in tools.items()}
        self.assertEqual(figures, {"terminal": (1, 10), "web": (1, 3)})

    def test_unpriced_runs_give_no_trend(self):
        for number in range(10):
            billing = {"cost_status": "unknown"} if number >= 5 else {"estimated_cost_usd": 1}
            run = f"cron_ab_20260501_{number:06}"
            self.home.session(run, input_tokens=9, started_at=time.time() - 99 + number, **billing)
        (job,) = self.portal().records("/usage.json", "by-job")
        self.assertEqual(
            (job["values"]["trend"], dict(job["fields"])["Trend"]), (None, "5 unpriced")
        )
        self.assertEqual(job["values"]["cost_per_run_usd"], 1)

    def test_an_export_has_every_session_once_in_order(self):
        for number in range(80):
            self.spend(f"s{number}", number, started_at=time.time() - number % 20 * DAY)
        lines = self.portal().text("/usage.csv?collection=top-sessions").splitlines()[1:]
        self.assertEqual([e.split(",")[0] for e in lines], [f"s{79 - n}" for n in range(80)])
