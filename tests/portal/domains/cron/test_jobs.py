import json
import random

from tests.fuzzing import ROUNDS, naming
from tests.portal.domains.cron.fixtures import NOON, CronCase, at, execution, healthy
from tests.support import SECRET_TAIL, fingerprint


class Shapes(CronCase):
    def test_every_shape_and_way_of_saving_gives_the_job_and_changes_nothing(self):
        wrapped = json.dumps({"jobs": [{"id": "a1"}]}, indent=1)
        for content in (
            [{"id": "a1"}],
            {"jobs": {"a1": {}}},
            "\ufeff" + wrapped.replace("\n", "\r\n"),
            b'[{"id": "a1", "workdir": "raw\ttab"}]',
            [dict.fromkeys(("name", "prompt", "schedule_display", "deliver")) | {"id": "a1"}],
        ):
            self.home.write("cron/jobs.json", content)
            before = fingerprint(self.home.path)
            self.assertEqual([(e["id"], e["title"]) for e in self.listed()], [("a1", "a1")])
            self.assertEqual(fingerprint(self.home.path), before)

    def test_a_bad_entry_or_value_costs_only_itself(self):
        self.jobs(None, healthy(next_run_at="soon"), healthy(), {"name": "Nameless"})
        found = self.client().collection("/cron.json", "jobs")
        self.assertEqual({each["id"] for each in found["records"]}, {"a1", "a1~3", "entry-4"})
        for cause in ("entry 1 is not a job", "next_run_at of job a1 is not a time", "has no id"):
            self.assertIn(cause, " ".join(found["notes"]))
        self.home.write("cron/ticker_heartbeat", str(NOON.timestamp()))
        self.assertEqual([(e.kind, e.command) for e in self.findings()], [("cron_never_runs", "")])

    def test_an_entry_that_fails_every_tick_is_the_cause_of_each_stopped_job(self):
        self.home.written_by("0.19")
        self.jobs(healthy(), None)
        cause, effect = self.client().findings()[:2]
        self.assertIn("entry 2 is not a job", cause["subtitle"])
        self.assertEqual(
            (effect["title"], effect["values"]["cause"]), ("Tides will never run", cause["id"])
        )

    def test_a_file_that_is_not_utf8_runs_no_job(self):
        for encoding in ("cp1252", "utf-16"):
            self.home.write("cron/jobs.json", '[{"id": "a1", "name": "Café"}]'.encode(encoding))
            (found,) = self.findings()
            self.assertEqual(found.severity, "error")
            self.assertIn("not saved as UTF-8, so Hermes runs none", found.detail)

    def test_a_half_written_file_is_unavailable_and_its_jobs_are_not_called_deleted(self):
        self.home.write("cron/jobs.json", '{"jobs": [{"id"')
        self.report(13)
        found = self.client().collection("/cron.json", "jobs")
        self.assertIsNone(found["count"]["value"])
        self.assertIn("not valid JSON", found["notes"][0])
        self.assertEqual([each.kind for each in self.findings()], ["source_unreadable"])
        self.assertEqual(self.client().json("/cron/a1.json")["record"]["status"], "unknown")

    def test_a_folder_that_is_a_broken_link_is_one_finding(self):
        (self.home.path / "cron").symlink_to(self.tmp / "gone")
        found = self.portal().findings("source_unreadable")
        self.assertEqual([each["title"] for each in found], ["cron cannot be read"])

    def test_a_home_without_jobs_is_no_fault(self):
        found = self.client().collection("/cron.json", "jobs")
        self.assertEqual((found["count"]["value"], found["sources"][0]["present"]), (None, False))
        self.assertEqual(self.findings(), [])

    def test_any_value_in_any_key_leaves_the_pages_whole(self):
        odd = (None, "", 0, -1, 1e308, 10**30, True, [], [None, 3], {"at": 5}, "\0\ud800", "<i>")
        odd += (at(-400), "0001-01-01T00:00:00+23:59", {"minutes": 0.01}, {"expr": "* * * * *"})
        keys = [*healthy(), "prompt", "skills", "script", "repeat", "state", "enabled", "deliver"]
        keys += ["created_at", "base_url", "context_from", "fire_claim", "last_delivery_error"]
        dice = random.Random(0)
        for _ in range(ROUNDS):
            changes = ({dice.choice(keys): dice.choice(odd) for _ in range(4)} for _ in range(60))
            jobs = [healthy(**{"id": f"j{n}"} | each) for n, each in enumerate(changes)]
            self.jobs(*jobs)
            client = self.client()
            listed = client.records("/cron.json", "jobs")
            self.assertEqual(len(listed), len(jobs))
            for url in ("/cron", *(each["href"] for each in listed)):
                with naming(url):
                    self.assertNotRegex(client.text(url), "<i>|reader failed")
            self.assertTrue(self.findings())


class Listing(CronCase):
    def test_the_soonest_is_found_by_instant_and_paused_jobs_come_last(self):
        self.jobs(
            {"id": "paused", "next_run_at": at(-3), "enabled": False},
            {"id": "later", "next_run_at": "2026-09-20T01:00:00+00:00"},
            {"id": "sooner", "next_run_at": "2026-09-20T09:00:00+09:00"},
        )
        self.assertEqual([each["id"] for each in self.listed()], ["sooner", "later", "paused"])
        next_run = self.client().overview("/cron.json")["next_run_at"]
        self.assertEqual(next_run, "2026-09-20T00:00:00+00:00")

    def test_times_are_in_the_zone_of_the_job_whether_or_not_the_config_names_it(self):
        self.jobs({"id": "a1", "last_run_at": "2026-08-19T08:00:00-03:00"})
        self.assertIn(["Last run", "2026-08-19 08:00 UTC-03:00"], self.listed()[0]["fields"])
        self.home.write("config.yaml", "timezone: America/Sao_Paulo")
        self.assertIn(["Last run", "2026-08-19 08:00 -03"], self.listed()[0]["fields"])
        self.assertEqual(self.listed()[0]["values"]["zone"], "America/Sao_Paulo")

    def test_the_status_filter_narrows_jobs_runs_and_tiles(self):
        self.jobs(healthy(), healthy(id="b2", last_status="error"), healthy(id="c3", enabled=False))
        self.executions(execution(0), execution(-1, job_id="b2"))
        for status, ids in (("problem", ["b2"]), ("paused", ["c3"]), ("missed", [])):
            url = f"/cron.json?status={status}"
            self.assertEqual([each["id"] for each in self.listed("jobs", url)], ids)
            self.assertEqual(self.client().overview(url)["jobs"], len(ids))
        self.assertEqual(
            [e["id"] for e in self.listed("runs", "/cron.json?status=failed")], ["e-1"]
        )
        self.assertEqual(self.client().request("/cron.json?status=fine").status, 400)

    def test_a_cloned_job_keeps_to_its_profile_and_a_broken_profile_costs_only_itself(self):
        self.jobs(healthy())
        self.home.profile("work").write("cron/jobs.json", [healthy(name="Clone")])
        self.home.profile("broken").write("cron/jobs.json", "{")
        client = self.client()
        found = client.collection("/cron.json?profile=*", "jobs")
        self.assertIn("broken", found["notes"][0])
        self.assertEqual([each["title"] for each in found["records"]], ["Tides", "Clone"])
        self.assertIn("<h1>Clone</h1>", client.text(found["records"][1]["href"]))

    def test_an_unchanged_home_gives_the_same_snapshot_and_an_edit_a_new_one(self):
        self.jobs(healthy())
        self.report(13)
        domain = self.client().registry["cron"]
        first = domain.read()
        self.assertEqual(domain.read(), first)
        self.report(12)
        self.assertEqual(len(domain.read()["default"].by_id["a1"].reports), 2)

    def test_secrets_are_neither_shown_nor_found(self):
        text = f"use ghp_{SECRET_TAIL}"
        url = f"https://me:{SECRET_TAIL}@host.example/{SECRET_TAIL}"
        self.jobs(
            healthy(name=None, prompt=text, last_status="error", last_error=text, base_url=url)
        )
        self.executions(execution(0, "failed", error="x " * 75 + text))
        self.report(13, text)
        client = self.client()
        for path in ("/cron", "/cron/a1", "/cron/a1%2F2026-05-13_07-00-09"):
            for suffix in ("", ".json"):
                self.assertNotIn("Zq81", client.text(path + suffix))
        self.assertEqual(client.registry["cron"].search("Zq81"), [])
        self.assertEqual(
            [each.href for each in client.registry["cron"].search("USE")],
            ["/cron/a1", "/cron/a1%2F2026-05-13_07-00-09"],
        )
