"""Check after check, each trouble is told once, and so is its end. Nothing else is ever told."""

import json
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from unittest import mock

from hermes.portal import check
from hermes.portal.domains import Registry
from hermes.portal.domains.skills.reader import files as skill_files
from hermes.portal.model import Finding
from hermes.portal.pages import attention
from hermes.portal.sources import sqlite
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.machine import Disk, Machine, Process
from hermes.portal.store import session_rows
from hermes.portal.store.message_scan import MessageScan
from hermes.portal.text import known_secrets
from tests.portal.domains.logs.healthy import healthy_day
from tests.support import DAY, Case, Home, insert

START = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
HOUR = 3600
STEP = 8 * HOUR
ON_COURSE, OVER, RAISED = 12, 32, 60  # steps in which no source fails
REFUSED_SKILL = "---\nname: {}\ndescription: d\nmetadata:\n  when: 2026-01-01\n---\nx\n"
NAMES = (
    *("alder", "birch", "cedar", "elder", "hazel", "larch"),
    *("maple", "olive", "rowan", "spruce", "walnut", "willow"),
)


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


def token(number):
    letters = "abcdefghijkmnopqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ0123456789"
    return "ghp_" + "".join(random.Random(number).choices(letters, k=36))


class Scene(Case):
    """Two healthy homes, under a clock that the test moves."""

    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(sqlite, "LOCK_WAIT_SECONDS", 0))
        self.enterContext(mock.patch.object(Machine, "disk", lambda *_: Disk(10**12, 10**11)))
        self.now, self.seen, self.failing = START, self.tmp / "seen.json", set()
        self.laptop = Home(self.tmp / "laptop")
        self.settings()
        self.home.write("config.yaml", "timezone: UTC\n")
        self.home.session("first", started_at=START - DAY)
        self.laptop.session("first", started_at=START - DAY)
        self.log([(START - 9 * DAY, "INFO run_agent: started")])

    def settings(self, more=""):
        self.home.write(
            "portal/settings.toml", f"{more}\n[homes.laptop]\npath = '{self.laptop.path}'"
        )

    def log(self, lines):
        for name in ("agent.log", "errors.log"):
            (path := self.home.path / "logs" / name).parent.mkdir(exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                for moment, text in sorted(lines):
                    if name == "agent.log" or not text.startswith(("INFO", "DEBUG")):
                        file.write(f"{iso(moment)[:19].replace('T', ' ')},000 {text}\n")
            os.utime(path, (self.now, self.now))

    def tick(self):
        """The first home has the jobs with the first six names, and the laptop has the others."""
        for home, names in ((self.home, NAMES[:6]), (self.laptop, NAMES[6:])):
            home.write("cron/jobs.json", {"jobs": list(map(self.job, names))})
            for stamp in ("heartbeat", "last_success"):
                home.write(f"cron/ticker_{stamp}", str(self.now - 5))

    def job(self, name):
        times = {"last_run_at": iso(self.now - 600), "next_run_at": iso(self.now + 3000)}
        failure = {"last_status": "error", "last_error": "no route"} if name in self.failing else {}
        hourly = {"id": name, "name": name, "schedule": {"kind": "interval", "minutes": 60}}
        return hourly | {"prompt": "p", "last_status": "ok"} | times | failure

    def outcome(self, earlier, **options):
        known_secrets.forget()  # each check is a process of its own
        return check.check(Registry(self.context(now=lambda: self.now)), earlier, **options)

    def check(self, **options):
        """One run of the manual's script."""
        done = self.outcome(check.read_earlier(self.seen), **options)
        self.seen.write_text(done.document, encoding="utf-8")
        return done.text

    def told(self, **options):
        """Each alarm or end that a check tells, as its first word and its kind."""
        lines = [line.split() for line in self.check(**options).splitlines() if line[0] != " "]
        return [" ".join(words[:2]) for words in lines if words[0] != "info"]

    @contextmanager
    def moved(self, path):
        path.rename(aside := self.tmp / "aside")
        yield
        aside.rename(path)

    @contextmanager
    def holding(self, path, text):
        before = path.read_bytes()
        path.write_text(text, encoding="utf-8")
        yield
        path.write_bytes(before)

    def closed(self, *paths):
        """Permissions would not stop root."""
        open_file = Files.open

        def refuse(files, path, within=None):
            if path in paths:
                raise Unreadable(path, "permission denied")
            return open_file(files, path, within)

        return mock.patch.object(Files, "open", refuse)

    @contextmanager
    def locked(self, path):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE")
            yield


class Month(Scene):
    seed = 7

    def overspend(self, step):
        """The month is on course to pass its budget, then passes it, and the budget is raised."""
        if cost := {ON_COURSE: 90, OVER: 20}.get(step):
            spend = {"input_tokens": 10**7, "estimated_cost_usd": cost}
            self.laptop.session(f"costly-{step}", started_at=self.now - HOUR, **spend)
        self.settings(f"monthly_budget_usd = {100 if step < RAISED else 10_000}")

    def trouble(self, kind, name, lasts):
        """Put the home in the state of one trouble, for the step that has just passed."""
        if kind == "job":
            (self.failing.add if lasts else self.failing.discard)(name)
        elif kind == "skill":
            healthy = f"---\nname: {name}\ndescription: d\n---\nx\n"
            text = REFUSED_SKILL.format(name) if lasts else healthy
            self.home.write(f"skills/{name}/SKILL.md", text)
        elif kind == "key" and not lasts:
            self.home.sql(f"DELETE FROM messages WHERE session_id = '{name}'")
        elif kind == "key" and name not in self.pasted:
            self.pasted.add(name)
            self.home.session(name, title=name, started_at=self.now - HOUR)
            self.home.message(name, f"use {token(name)}", timestamp=self.now - HOUR)
        elif kind == "error" and lasts:
            often = self.dice.choice((2, 2, 40))  # at times it grows worse
            moments = (self.now - 60 - number * STEP // often for number in range(often))
            return [(moment, f"ERROR plugins.shop: the {name} sync broke") for moment in moments]
        return []

    def outage(self):
        """A source that cannot be read for one check, and the word by which that is told."""
        root = self.home.path
        return self.dice.choice(
            [
                (self.holding(root / "cron/jobs.json", '{"jobs": [{"id'), "jobs.json"),
                (self.holding(root / "portal/settings.toml", "ignore = [typo]"), "settings.toml"),
                (self.moved(self.laptop.path), "home laptop"),
                (self.moved(root / "state.db"), "state.db"),
                (self.moved(root / "cron/jobs.json"), "jobs.json"),
                (self.closed(root / "logs/errors.log"), "errors.log"),
                (self.closed(root / "logs/agent.log"), "agent.log"),
                (self.locked(root / "state.db"), ""),
            ]
        )

    def rotate(self):
        for name in ("agent.log", "errors.log"):
            for older, newer in ((".3", ".2"), (".2", ".1"), (".1", "")):
                if (path := self.home.path / "logs" / f"{name}{newer}").exists():
                    path.replace(path.with_name(name + older))

    def play(self, seed, troubles):
        """`troubles` maps a name to its kind and its steps. Gives what was told of each name."""
        self.dice, self.pasted, self.notices = random.Random(seed), set(), []
        told, expected = [], []
        days = range(0, 30, 6) if troubles else range(30)  # busy days take long to read
        healthy = [line for day in days for line in healthy_day(START + day * DAY, seed + day)]
        for step in range(90):
            self.now += STEP
            lines = [line for line in healthy if self.now - STEP <= line[0] < self.now]
            for name, (kind, steps) in troubles.items():
                if steps.start <= step <= steps.stop:
                    lines += self.trouble(kind, name, step in steps)
            if troubles:
                self.overspend(step)
            if self.dice.random() < 0.1:
                self.rotate()
            self.log(lines)
            self.tick()
            self.home.message("first", "good morning", timestamp=self.now - 60)
            if troubles and step % 4 == 2:
                outage, word = self.outage()
                with outage:
                    told += self.lines(step)
                expected += [(step, "told", word), (step + 1, "resolved", word)] if word else []
            elif troubles or step % 4 == 0:
                told += self.lines(step)
        return told, expected

    def lines(self, step):
        text = self.check()
        heads = [line for line in text.splitlines() if line[0] != " " or "also: " in line]
        self.notices += [" ".join(line.split()[1:3]) for line in heads if line.startswith("info")]
        return [
            (step, "resolved" if line.startswith("resolved") else "told", line)
            for line in heads
            if not line.startswith("info")
        ]

    def test_troubles_come_and_go_while_sources_fail_and_logs_rotate(self):
        dice, troubles = random.Random(self.seed), {}
        for name, kind in zip(NAMES, ["job", "skill", "error", "key"] * 3, strict=True):
            first = dice.randrange(4, 50)
            troubles[name] = kind, range(first, first + dice.randrange(6, 30))
        told, outages = self.play(self.seed, troubles)
        for name, (kind, steps) in troubles.items():
            own = [(step, word) for step, word, line in told if name in line]
            self.assertEqual([word for _, word in own], ["told", "resolved"], f"{kind} {name}")
            self.assertIn(own[0][0] - steps.start, range(4), f"{kind} {name} was told late")
            self.assertIn(own[1][0] - steps.stop, range(5), f"{kind} {name} ended at another time")
        budget = [(step, *line.split()[:2]) for step, _, line in told if "budget_" in line]
        self.assertEqual(
            sorted(budget),
            [
                (ON_COURSE, "warning", "budget_forecast"),
                (OVER, "error", "budget_exceeded"),
                (RAISED, "resolved", "budget_exceeded"),
                (RAISED, "resolved", "budget_forecast"),
            ],
        )
        # A stranger writes in on each of the five busy days.
        notices = ["backup_stale [default]", "backup_stale [laptop.default]"]
        self.assertCountEqual(self.notices, notices + ["sender_refused [default]"] * 5)
        named = (*NAMES, "budget_")
        rest = [entry for entry in told if not any(name in entry[2] for name in named)]
        for expected, (step, word, line) in zip(outages, rest, strict=False):
            self.assertEqual((step, word, expected[2] in line), (*expected[:2], True), line)
        self.assertEqual(len(rest), len(outages))

    def test_a_healthy_busy_month_raises_no_alarm(self):
        self.assertEqual(self.play(3, {})[0], [])


class Evidence(Scene):
    def setUp(self):
        super().setUp()
        self.now += 14 * DAY
        self.failing = {"alder"}
        self.tick()
        self.assertEqual(self.told(), ["error cron_failed"])

    def recover(self):
        self.failing = set()
        self.tick()

    def test_another_unreadable_file_does_not_hold_back_an_end(self):
        with self.closed(self.home.path / "logs/errors.log"):
            self.assertEqual(self.told(), ["error source_unreadable"])
            self.recover()
            self.assertEqual(self.told(), ["resolved cron_failed"])

    def test_one_unreadable_log_is_told_once_whatever_its_neighbour_does(self):
        one, other = (self.home.path / "logs" / name for name in ("agent.log", "errors.log"))
        with self.closed(one, other):
            self.assertEqual(self.told(), ["error source_unreadable"] * 2)
        with self.closed(other):
            self.assertEqual(self.told(), ["resolved source_unreadable"])

    def test_what_is_ignored_is_neither_resolved_nor_set_off_by_a_typo(self):
        self.failing.add("birch")
        self.tick()
        self.settings('ignore = ["cron_failed"]')
        self.assertEqual(self.told(), [])
        self.settings('ignore = ["cron_failed"')
        self.assertEqual(self.told(), ["warning settings_invalid"])
        self.settings()
        self.assertEqual(self.told(), ["error cron_failed", "resolved settings_invalid"])

    def test_a_reader_that_fails_resolves_nothing(self):
        with mock.patch.object(
            type(Registry(self.context())["cron"]), "read", side_effect=KeyError("x")
        ):
            self.assertEqual(self.told(), ["error source_unreadable"])
        self.assertEqual(self.told(), ["resolved source_unreadable"])

    def test_only_the_worse_of_two_is_told(self):
        self.settings("monthly_budget_usd = 50")
        steps = (("a", "warning budget_forecast"), ("b", "error budget_exceeded"))
        for name, expected in steps:
            spend = {"input_tokens": 10**7, "estimated_cost_usd": 30}
            self.laptop.session(name, started_at=self.now - 5 * DAY, **spend)
            self.assertEqual(self.told(), [expected])
        with self.moved(self.laptop.path):
            self.assertEqual(self.told(), ["error source_unreadable"])
        self.assertEqual(self.told(), ["resolved source_unreadable"])

    def test_a_platform_is_not_resolved_by_the_death_of_its_gateway(self):
        alive = {500: Process(500, ("hermes", "gateway", "run"), self.now - DAY, 777)}
        self.enterContext(mock.patch.object(Machine, "process", lambda _, pid: alive.get(pid)))
        broken = {"telegram": {"state": "fatal", "updated_at": iso(self.now - HOUR)}}
        state = {"pid": 500, "start_time": 777, "gateway_state": "running", "platforms": broken}
        self.home.write("gateway_state.json", state | {"updated_at": iso(self.now - HOUR)})
        self.assertEqual(self.told(), ["warning platform_down"])
        alive.clear()
        self.now += 600
        self.assertEqual([self.told(), self.told()], [["error gateway_down"], []])

    def test_one_more_of_a_kind_is_told_alone(self):
        for name in NAMES[:7]:
            self.home.write(f"skills/{name}/SKILL.md", REFUSED_SKILL.format(name))
            self.assertEqual(self.told(), ["warning skill_refused"])

    def test_an_alarm_that_became_a_notice_is_told_when_it_is_back(self):
        told = []
        for severity in ("error", "warning", "error", "info", "warning", "info", None):
            found = [Finding("odd", severity, "default", "Odd", "/")] if severity else []
            with mock.patch.object(attention, "home_findings", return_value=found):
                told.append(self.check(chat=True).partition(" ")[0])
        self.assertEqual(told, ["Error", "", "", "", "Warning", "", "Resolved"])

    def test_an_alarm_that_is_only_less_certain_during_an_outage_is_not_told_again(self):
        def told(severity):
            found = [Finding("odd", severity, "default", "Odd", "/")]
            with mock.patch.object(attention, "home_findings", return_value=found):
                return self.told()

        self.assertEqual(told("warning"), ["warning odd"])
        with self.closed(self.home.path / "logs/errors.log"):
            self.assertEqual(told("info"), ["error source_unreadable"])
        self.assertEqual(told("warning"), ["resolved source_unreadable"])

    def test_a_home_that_is_gone_is_told_once(self):
        with self.moved(self.home.path):
            self.assertEqual([self.told(), self.told()], [["error source_unreadable"], []])
        self.assertEqual(self.told(), ["resolved source_unreadable"])

    def test_a_damaged_report_is_a_first_run_and_says_so(self):
        whole = self.seen.read_text(encoding="utf-8")
        for damaged in (whole[:200], "[1]", whole.replace('"severity": "error"', '"severity": 3')):
            self.seen.write_text(damaged, encoding="utf-8")
            self.assertEqual(self.told(), ["note seen.json", "error cron_failed"])

    def test_a_report_of_the_first_release_is_understood(self):
        report = json.loads(self.seen.read_text(encoding="utf-8"))
        for expected in ([], ["resolved cron_failed"]):
            self.seen.write_text(json.dumps({"findings": report["findings"]}), encoding="utf-8")
            self.assertEqual(self.told(), expected)
            self.recover()

    def test_what_does_not_fit_a_message_is_told_by_the_next(self):
        for name in NAMES:
            self.home.profile(name).write("cron/jobs.json", "{")
        with mock.patch.object(check, "MAX_LENGTH", 1000):
            messages = [self.check(chat=True) for _ in range(8)]
        self.assertLess(max(map(len, messages)), 1100)
        self.assertEqual(["".join(messages).count(f"[{name}]") for name in NAMES], [1] * 12)
        self.assertEqual(messages[-1], "")


class Continuing(Scene):
    def test_it_finds_what_a_check_from_nothing_finds(self):
        dice, store, backup = random.Random(11), self.home.path / "state.db", self.tmp / "backup"
        shutil.copyfile(store, backup)
        agent_log, continued = self.home.path / "logs/agent.log", 0
        self.enterContext(mock.patch.object(MessageScan, "recent_rows", 3))

        def say(text):
            for _ in range(dice.randrange(1, 4)):
                self.home.message("first", text, timestamp=self.now)

        changes = [
            lambda key: say(f"use {key}"),
            lambda _: say("good morning"),
            lambda key: self.home.session(f"s{self.now}", started_at=self.now, system_prompt=key),
            lambda key: self.log([(self.now, f"INFO tools.web: sent {key}")]),
            lambda _: self.log([(self.now - n, "ERROR tools.web: it broke") for n in range(3)]),
            lambda _: self.home.sql("DELETE FROM messages WHERE id % 3 = 0"),
            lambda key: self.home.sql(
                f"UPDATE messages SET content = '{key}' WHERE id = (SELECT max(id) FROM messages)"
            ),
            lambda _: shutil.copyfile(store, backup),
            lambda key: (shutil.copyfile(backup, store), say(f"use {key}")),
            lambda _: agent_log.exists() and agent_log.replace(f"{agent_log}.1"),
            lambda _: agent_log.write_bytes(b""),
        ]
        for step in range(40):
            self.now += HOUR
            self.tick()
            for change in dice.sample(changes, 2):
                change(token(dice.randrange(20)))
            continued += bool(check.read_earlier(self.seen).bookmarks)
            self.check()
            report = self.seen.read_text(encoding="utf-8")
            afresh = json.loads(self.outcome(None).document)["findings"]
            self.assertEqual(json.loads(report)["findings"], afresh, f"at step {step}")
            pieces = (
                token(number)[start : start + 8] for number in range(20) for start in (12, 30)
            )
            self.assertEqual([piece for piece in pieces if piece in report], [])
        self.assertEqual(continued, 39)

    def test_skills_are_read_again_only_after_a_change_or_while_one_is_at_fault(self):
        def check_skills():
            time.sleep(0.03)  # a file that was written this very moment counts as changed
            with mock.patch.object(skill_files, "traits_of", wraps=skill_files.traits_of) as read:
                return self.told(), read.call_count

        for name in ("one", "two"):
            self.home.write(f"skills/{name}/SKILL.md", f"---\nname: {name}\n---\nx\n")
        self.assertEqual([check_skills(), check_skills()], [([], 2), ([], 0)])
        self.home.write("skills/two/SKILL.md", REFUSED_SKILL.format("two"))
        self.assertEqual(check_skills(), (["warning skill_refused"], 2))
        self.assertEqual(check_skills(), ([], 2))
        self.home.write("config.yaml", "timezone: UTC\nskills: {disabled: [two]}\n")
        self.assertEqual(check_skills(), (["resolved skill_refused"], 2))
        self.assertEqual(check_skills(), ([], 0))
        self.home.write("config.yaml", "timezone: UTC\n")
        self.assertEqual(check_skills(), (["warning skill_refused"], 2))


class OldSpend(Scene):
    """A check leaves out the spend of old sessions, and still finds what the page does."""

    def setUp(self):
        super().setUp()
        self.now, dice = START + 30.5 * DAY, random.Random(5)
        with closing(self.home.connect()) as db:
            db.execute("BEGIN")
            for number in range(900):
                began = self.now - (90 - number / 10) * DAY
                row = {"id": f"s{number}", "source": "cli", "started_at": began}
                spend = {"input_tokens": 9000, "estimated_cost_usd": dice.uniform(0, 0.4)}
                insert(db, "sessions", **row, **spend, model="rare" if number == 3 else "usual")
            db.execute("COMMIT")
        cost = "UPDATE sessions SET input_tokens = {}, estimated_cost_usd = {} WHERE id = '{}'"
        self.home.sql(cost.format(9_000_000, 40, "s899"))
        self.home.sql(cost.format(10, 500, "s1"))
        self.home.message("s2", "back again", role="assistant", timestamp=self.now - DAY)
        self.home.add(
            "session_model_usage",
            **{"session_id": "s4", "model": "usual", "task": "vision", "input_tokens": 9000},
            **{"estimated_cost_usd": 0.9, "first_seen": self.now - 90, "last_seen": self.now - 60},
        )

    def compared(self, since=""):
        """The kinds of the findings, and how many sessions the check read whole."""
        whole = attention.gather(Registry(self.context(now=lambda: self.now)), since=since)
        with mock.patch.object(session_rows, "bill_of", wraps=session_rows.bill_of) as read:
            found = json.loads(self.outcome(None, since=since).document)["findings"]
        self.assertEqual(
            [(record["title"], record["subtitle"]) for record in found],
            [(finding.title, f"{finding.detail} {finding.fix}") for finding in whole.findings],
        )
        return {finding.kind for finding in whole.findings}, read.call_count

    def test_spikes_budgets_and_implausible_costs(self):
        self.settings("monthly_budget_usd = 50")
        kinds, read = self.compared()
        self.assertLessEqual({"spend_spike", "budget_exceeded", "cost_implausible"}, kinds)
        self.assertLess(read, 350)

    def test_a_longer_period_reads_further_back(self):
        self.assertGreater(self.compared("20d")[1], 500)

    def test_a_price_for_a_model_that_was_used_long_ago(self):
        self.settings("[prices.rare]\ninput = 1\noutput = 1")
        self.assertNotIn("price_unused", self.compared()[0])
