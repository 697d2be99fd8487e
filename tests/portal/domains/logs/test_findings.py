import json
import os
import random
from unittest import mock

from hermes.portal.domains.logs.reader import index, summary
from hermes.portal.sources.bookmarks import bookmarks
from tests.portal.domains.logs.fixtures import NOON, LogsCase, line
from tests.portal.domains.logs.healthy import ANSWER, TELEGRAM, healthy_day
from tests.support import DAY
from tests.unprivileged import read_only

QUIET_WEEK = line("started", 7 * 24, "INFO")


def times(count, hours_ago=1, message="down"):
    return [line(f"{message} {n}", hours_ago - n / 1000) for n in range(count)]


def said(text, *hours_ago):
    """A line from its level on, at each of these times."""
    return [f"{line('', hours)[:23]} {text}\n" for hours in hours_ago]


def healthy_days(count):
    days = (healthy_day(NOON.timestamp() - ago * DAY, ago) for ago in range(count, 0, -1))
    return [said(text, (NOON.timestamp() - at) / 3600)[0] for day in days for at, text in day]


class Rule(LogsCase):
    def kinds(self, *lines):
        self.log(*sorted(lines))
        return sorted(finding.kind for finding in self.findings())

    def test_a_new_error_is_told_from_its_third_record(self):
        self.assertEqual(self.kinds(QUIET_WEEK, *times(2)), [])
        self.assertEqual(self.kinds(QUIET_WEEK, *times(3)), ["error_new"])
        self.assertIn("down N", self.client().text(self.findings()[0].href))
        self.assertEqual(self.kinds(QUIET_WEEK, *times(1, 90), *times(4)), [])
        self.assertEqual(self.kinds(line("started", 5, "INFO"), *times(4)), [])

    def test_what_nobody_listed_is_told_while_it_lasts_and_never_becomes_the_baseline(self):
        for level in ("ERROR", "WARNING"):
            text = f"{level} gateway.run: the shop did not answer, will retry"
            self.assertEqual(self.kinds(*said(text, *range(1, 240))), ["keeps_failing"])
            self.assertEqual(self.findings()[0].since, NOON.timestamp() - 239 * 3600)
            self.assertEqual(self.kinds(*said(text, *range(25, 240))), [])
            self.assertEqual(self.kinds(*said(text, *range(1, 240, 7))), [])

    def test_it_keeps_its_key_while_it_thins_out(self):
        keys = set()
        for hours in (8, 20, 28, 100):
            every = [hours - at for at in (0, 4, 8, 12, 16, 20, 40, 60, 80, 100) if at <= hours]
            self.kinds(QUIET_WEEK, *said("ERROR a: no backup", *every))
            (finding,) = self.findings()
            keys.add(finding.key)
        self.assertEqual(len(keys), 1)

    def test_a_short_burst_of_warnings_is_one_event(self):
        self.assertEqual(self.kinds(*said("WARNING a: no route", *[1, 1.01, 1.02] * 9)), [])

    def test_a_healthy_month_is_quiet(self):
        self.assertEqual(self.kinds(*healthy_days(30)), [])

    def test_each_of_many_has_its_own_finding(self):
        errors = (text for name in "ghijklmn" for text in times(3, message=f"down {name}"))
        self.assertEqual(self.kinds(QUIET_WEEK, *errors), ["error_new"] * 8)

    def test_past_the_limit_the_oldest_go_and_no_warning_pushes_out_an_error(self):
        names = [first + second for first in "ghijklmn" for second in "opqrstuv"]
        old = [line(f"lost {name}", 100 - n) for n, name in enumerate(names)]
        newer = [line(f"slow {name}", 0.5, "WARNING") for name in names]
        with mock.patch.object(index, "MAX_PATTERNS", 10):
            self.assertEqual(self.kinds(QUIET_WEEK, *old, *times(3), *newer), ["error_new"])
            self.assertEqual(self.client().overview("/logs.json")["errors"], 67)
            self.assertEqual(len(self.titles("signatures")), 11)

    def test_a_known_trouble_is_named_until_something_shows_its_end(self):
        started, done = "Starting Hermes Gateway...", "context compression done: session=s"
        for kind, failure, recovery in (
            ("chats_not_saved", "SQLite session store not available: locked", started),
            ("messages_not_saved", "Session DB append_message failed: locked", None),
            ("polling_conflict", "Telegram polling conflict (1/5)", "polling confirmed healthy"),
            ("login_expired", "Nous OAuth state quarantined (terminal auth death)", ANSWER),
            ("compression_failing", "Failed to generate context summary: 404", done),
            ("disk_full", "Save failed: [Errno 28] No space left on device", "Turn ended: x"),
            ("store_damaged", "state.db at /h/state.db is structurally corrupt (x)", started),
            ("search_index_damaged", "FTS rebuild failed for messages_fts", "Rebuilt stale x"),
            (
                "keeps_failing",
                "Tool web_search returned error (1s): no credits",
                "tool web_search completed",
            ),
            ("keeps_failing", "MCP server 'shop' failed: refused", "MCP server 'shop': revived"),
            ("keeps_failing", "Non-retryable client error: HTTP 400", ANSWER),
        ):
            with self.subTest(failure):
                failing = said(f"WARNING gateway.run: {failure}", *range(3, 9))
                self.assertEqual(self.kinds(*failing), [kind])
                if recovery:
                    self.assertEqual(self.kinds(*failing, *said(f"INFO a: {recovery}", 1)), [])

    def test_a_line_that_also_follows_a_failure_is_no_recovery(self):
        hours = range(3, 9)
        conflict = said(f"WARNING {TELEGRAM} Telegram polling conflict (1/5)", *hours)
        healthy = said(f"INFO {TELEGRAM} polling confirmed healthy", *(h - 0.01 for h in hours))
        self.assertEqual(self.kinds(*conflict, *healthy), ["polling_conflict"])

    def test_a_trouble_that_is_logged_once_outlasts_silence(self):
        text = "WARNING gateway.run: SQLite session store not available: locked"
        self.assertEqual(self.kinds(*said(text, 200)), ["chats_not_saved"])

    def test_the_mark_of_a_damaged_index_needs_no_log_line(self):
        self.home.sql("CREATE TABLE IF NOT EXISTS state_meta (key TEXT, value TEXT)")
        self.home.add("state_meta", key="fts_stale", value="1")
        self.assertEqual(self.kinds(QUIET_WEEK), ["search_index_damaged"])

    def test_it_names_the_finding_of_another_domain_as_its_cause(self):
        jobs = [
            {"id": "j1", "name": "Backup 1", "last_status": "error"},
            {"id": "j2", "name": "Backup 2", "last_status": "ok", "last_run_at": NOON.isoformat()},
        ]
        self.home.write("cron/jobs.json", {"jobs": jobs})
        texts = (
            *(f"cron.scheduler: Job 'Backup {n}' failed: no" for n in (1, 2, 3)),
            "[cron_j4_20260513_070000] agent.loop: refused",
            "tools.mcp_tool: MCP server 'shop' failed: no",
            "tools.mcp_tool: MCP tool zq7xk-v2-db/find call failed: no",
            "hermes_cli.plugins: Failed to load plugin 'tide': no",
            f"{TELEGRAM} Failed to connect to Telegram: no",
        )
        self.kinds(*(one for text in texts for one in said(f"ERROR {text}", *range(1, 7))))
        causes = {found.cause_subject: found.caused_by[0] for found in self.findings()}
        others = {"shop": "mcp_failing", "tide": "plugin_failed", "telegram": "platform_down"}
        others["zq7xk-v2-db"] = "mcp_failing"  # its signature has no such name
        self.assertEqual(causes, {"j1": "cron_failed", "j4": "cron_failed", **others})


class Continuing(LogsCase):
    def check(self, hours_ago, earlier):
        """The findings, the bookmarks, and how many blocks were indexed."""
        client = self.portal(now=lambda: NOON.timestamp() - hours_ago * 3600)
        client.settle()
        marks = bookmarks(client.context)
        marks.earlier = earlier
        domain = client.registry["logs"]
        with mock.patch.object(summary, "index_block", wraps=summary.index_block) as indexed:
            found = sorted((f.key, f.since, f.detail) for f in domain.inspect(domain.read()))
        return found, json.loads(json.dumps(marks.written())), indexed.call_count

    def test_it_gives_what_a_first_check_does_and_reads_less(self):
        dice = random.Random(1)
        lines = [line(f"chatter {'x ' * 900}", n / 4, "INFO") for n in range(960)]
        for name in "ghijklmn":
            began, level = dice.uniform(20, 200), dice.choice(("ERROR", "WARNING"))
            hours = (began - dice.uniform(0, 90) for _ in range(dice.choice((5, 12, 40))))
            lines += said(f"{level} a: down {name}", *hours)
        lines += said("WARNING a: Nous OAuth state quarantined", 150) + said(ANSWER, 90)
        lines += times(1, 200) + times(3, 30)  # not new, which only the bookmark can tell
        lines.sort()
        marks, kinds, written = {}, set(), ""
        for hours_ago in range(168, -1, -12):
            until = line("", hours_ago)[:23]
            if hours_ago == 72:
                (self.home.path / "logs/agent.log").rename(self.home.path / "logs/agent.log.1")
                written = line("", 84)[:23]
            self.log(*(text for text in lines if written < text[:23] <= until))
            found, marks, indexed = self.check(hours_ago, marks)
            expected, _, every = self.check(hours_ago, {})
            self.assertEqual(found, expected, hours_ago)
            kinds |= {key.partition(":")[0] for key, *_ in found}
        self.assertEqual(kinds, {"error_new", "keeps_failing", "login_expired"})
        self.assertLess(indexed, every / 2)
        self.assertNotIn("down", json.dumps(marks))

    def test_a_rewritten_log_or_a_damaged_bookmark_is_read_from_its_start(self):
        self.log(*(line(f"chatter {'x ' * 900}", 200 - n / 4, "INFO") for n in range(400)))
        _, marks, _ = self.check(0, {})
        self.log(*(line(f"down {'x ' * 900}", 10 - n / 400) for n in range(450)))
        for earlier in (marks, dict.fromkeys(marks, {"1": 2, "lasting": []})):
            ((_, _, detail),), _, _ = self.check(0, earlier)
            self.assertIn("450 times", detail)


class Files(LogsCase):
    def test_a_closed_file_is_a_finding_and_costs_only_itself(self):
        self.log(line("fine", 1, "INFO"))
        closed, client = self.log(line("x"), name="errors.log"), self.client()
        client.context.profiles()
        with read_only(self.tmp, closed=[closed]):
            domain = client.registry["logs"]
            snapshot = domain.read()
        self.assertEqual([each.kind for each in domain.inspect(snapshot)], ["source_unreadable"])
        self.assertEqual(snapshot["default"].records.size, 1)

    def test_a_pipe_or_a_broken_link_in_a_logs_place_is_unreadable(self):
        folder = self.log(line("fine", 1, "INFO")).parent
        os.mkfifo(folder / "errors.log")
        (folder / "gateway.log").symlink_to("gateway.log")
        (folder / "gui.log").symlink_to("nowhere")
        self.assertEqual([each.kind for each in self.findings()], ["source_unreadable"] * 3)
        self.assertEqual(len(self.client().registry["logs"].overview().incomplete), 3)
        self.assertEqual(self.titles(), ["fine"])

    def test_doctor_notices_a_changed_record_format(self):
        for text, severities in ((line("a"), []), ("13/05 12:00 | E | a\n", ["drift"])):
            self.log(text)
            domain = self.client().registry["logs"]
            self.assertEqual([each.severity for each in domain.audit(domain.read())], severities)
