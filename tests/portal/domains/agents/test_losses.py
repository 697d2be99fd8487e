import json
import shutil
import time
import zipfile
from datetime import datetime

from tests.support import Case, Home, fingerprint

DAY = 86_400
SNAPSHOT = "20260501-120000-pre-update"
BACKUP = "pre-update-2026-05-01-120000"
JOB = {"id": "j1", "name": "Digest", "prompt": "Sum up", "schedule": "0 7 * * *"}
REMINDER = JOB | {"id": "j2", "name": "Reminder", "repeat": {"times": 1}}
FILES = {
    ".env": "KEY=quokka",
    "config.yaml": "model: m1",
    "SOUL.md": "Be kind.",
    "cron/jobs.json": [JOB, REMINDER],
    "memories/USER.md": "Likes tea\n§\nLives in Porto",
    "scripts/run.sh": "one\n",
    "plugins/p/plugin.yaml": "name: p",
    "skills/home/tidy/SKILL.md": "Put things away.",
    "skills/home/tidy/templates/t/SKILL.md": "Not a skill.",
    "skills/.archive/old/SKILL.md": "Retired.",
}


def pack(folder, target, wrapper=""):
    paths = [each for each in folder.rglob("*") if each.is_file()]
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in paths:
            archive.write(path, wrapper + path.relative_to(folder).as_posix())
    return target


class Upgraded(Case):
    """A home with a snapshot and a backup of itself."""

    def setUp(self):
        super().setUp()
        for name, content in FILES.items():
            self.home.write(name, content)
        for name in "abc":
            self.home.session(name, estimated_cost_usd=1.5, started_at=1_700_000_000)
            self.home.message(name, "hello")
            self.home.message(name, "again")
        self.home.add(
            "session_model_usage", session_id="a", model="m", task="vision", estimated_cost_usd=0.25
        )
        self.backup = pack(self.home.path, self.home.path / "backups" / f"{BACKUP}.zip")
        names = ("state.db", "config.yaml", "cron/jobs.json", ".env")
        self.snapshot = Home(self.home.path / "state-snapshots" / SNAPSHOT)
        for name in names:
            self.snapshot.write(name, (self.home.path / name).read_bytes())
        self.snapshot.write("manifest.json", {"files": dict.fromkeys(names, 10)})

    def record(self, against):
        return self.portal().json(f"/agents/default.json?against={against}")["record"]

    def flags(self, against):
        found = self.portal().records(f"/agents/default.json?against={against}", "changes")
        return [(each["title"], *each["values"]["flags"]) for each in found]


class Losses(Upgraded):
    def test_an_untouched_home_has_no_change_and_is_not_written_to(self):
        before = fingerprint(self.tmp)
        self.assertEqual(self.record(BACKUP)["status"], "no change")
        self.assertEqual((self.flags(SNAPSHOT), fingerprint(self.tmp)), ([], before))

    def test_new_work_hides_no_loss(self):
        self.home.sql(
            "DELETE FROM messages WHERE session_id = 'a' OR id = 4;"
            "DELETE FROM sessions WHERE id = 'a'; UPDATE sessions SET estimated_cost_usd = 9"
        )
        self.home.session("d")
        for _ in range(5):
            self.home.message("c", "more")
        for against in (SNAPSHOT, BACKUP):
            values = self.record(against)["values"]
            lost = [values[f"lost_{each}"] for each in ("sessions", "messages", "cost_usd")]
            self.assertEqual(lost, [1, 3, 1.75])

    def test_as_many_messages_but_other_ones(self):
        self.home.sql("DELETE FROM messages WHERE session_id = 'c'")
        for _ in range(3):
            self.home.message("c", "other")
        self.assertEqual(self.flags(SNAPSHOT), [("2 messages", "Lost")])

    def test_what_hermes_pruned_is_no_loss(self):
        self.home.sql(
            "UPDATE sessions SET ended_at = 1700000000; UPDATE messages SET timestamp = 1700000000"
        )
        self.snapshot.write("state.db", (self.home.path / "state.db").read_bytes())
        self.home.sql(
            "DELETE FROM messages; DELETE FROM sessions;"
            "CREATE TABLE IF NOT EXISTS state_meta (key, value);"
            "INSERT INTO state_meta VALUES ('last_auto_prune', strftime('%s'))"
        )
        self.assertEqual(self.flags(SNAPSHOT), [("3 old sessions that Hermes has pruned",)])

    def test_an_emptied_file_is_lost(self):
        self.home.write(".env", "")
        self.home.write("config.yaml", "\n")
        lost = [(f"{name}, which is now empty", "Lost") for name in (".env", "config.yaml")]
        for against in (SNAPSHOT, BACKUP):
            self.assertEqual(self.flags(against)[:2], lost)

    def test_another_sender_is_flagged_and_one_fewer_is_not(self):
        self.snapshot.write("config.yaml", "telegram: {allow_from: [1, 2]}")
        for senders, flags in (("[1, 3]", ["New sender"]), ("[1]", [])):
            self.home.write("config.yaml", f"telegram: {{allow_from: {senders}}}")
            self.assertEqual(self.flags(SNAPSHOT), [("telegram.allow_from", *flags)])

    def test_a_deleted_store_has_lost_everything(self):
        (self.home.path / "state.db").unlink()
        self.assertEqual(self.flags(SNAPSHOT)[:2], [("3 sessions", "Lost"), ("6 messages", "Lost")])

    def test_a_store_that_cannot_be_read_is_unknown(self):
        self.snapshot.write("state.db", "damaged" * 100)
        self.assertEqual(self.record(SNAPSHOT)["values"]["not_compared"], ["sessions"])
        (self.snapshot.path / "state.db").unlink()
        self.snapshot.write("manifest.json", {"files": {}})
        self.assertEqual(self.record(SNAPSHOT)["values"]["not_compared"], ["sessions"])
        self.home.write("state.db", "damaged" * 100)
        record = self.record(BACKUP)
        self.assertEqual(
            (record["status"], record["values"]["lost_sessions"]), ("incomplete", None)
        )

    def test_a_backup_shows_lost_files(self):
        for name in ("skills", "scripts", "plugins"):
            shutil.rmtree(self.home.path / name)
        for name in (".env", "SOUL.md", "cron/jobs.json"):
            (self.home.path / name).unlink()
        self.home.write("memories/USER.md", "Likes tea")
        lost = [".env", "Digest", "SOUL.md", "p", "scripts/run.sh", "tidy", "USER.md"]
        self.assertEqual(self.flags(BACKUP), [*((each, "Lost") for each in lost), ("Reminder",)])

    def test_a_moved_skill_and_a_reworded_memory_are_not_lost(self):
        (self.home.path / "skills/home").rename(self.home.path / "skills/house")
        self.home.write("memories/USER.md", "Likes tea at four\n§\nLives in Porto")
        self.assertEqual(self.flags(BACKUP), [("USER.md",)])

    def test_what_no_backup_holds_is_not_new_but_a_link_in_a_files_place_is(self):
        shared = Home(self.tmp / "shared")
        shared.write("SKILL.md", "Words.")
        script = shared.write("go.sh", "two")
        (self.home.path / "skills/shared").symlink_to(shared.path)
        (self.home.path / "scripts/linked.sh").symlink_to(script)
        self.home.write("plugins/p/.cache/page", "x")
        (self.home.path / "scripts/run.sh").unlink()
        (self.home.path / "scripts/run.sh").symlink_to(script)
        self.assertEqual(self.flags(BACKUP), [("scripts/run.sh", "Script altered")])
        self.assertIn("caches: 3 files", self.portal().text(f"/agents/default?against={BACKUP}"))

    def test_a_member_named_outside_the_home_reads_nothing_there(self):
        (self.tmp / "outside.sh").write_text("wombat")
        with zipfile.ZipFile(self.backup, "a") as archive:
            archive.writestr("scripts/../../outside.sh", "other")
        self.assertEqual(self.flags(BACKUP), [])

    def test_a_linked_scripts_folder_shows_nothing_from_outside(self):
        Home(self.tmp / "elsewhere").write("run.sh", "wombat")
        shutil.rmtree(self.home.path / "scripts")
        (self.home.path / "scripts").symlink_to(self.tmp / "elsewhere")
        self.assertEqual(self.flags(BACKUP), [("scripts/run.sh", "Script altered")])
        self.assertNotIn("wombat", self.portal().text(f"/agents/default?against={BACKUP}"))

    def test_a_further_home_is_compared_with_its_own_copies(self):
        first = Home(self.tmp / "first")
        first.write("portal/settings.toml", f"[homes.laptop]\npath = '{self.home.path}'")
        self.home.profile("airlock-1").write("SOUL.md", "Be bold.")
        (self.home.path / "scripts/run.sh").unlink()
        portal = self.portal(first.path)
        offered = [each["id"] for each in portal.records("/agents.json", "changes")]
        own = [f"laptop.default/{each}" for each in (SNAPSHOT, BACKUP)]
        self.assertEqual(offered, ["laptop.airlock-1/laptop.default", *own])
        (change,) = portal.records(f"/agents/laptop.default.json?against={BACKUP}", "changes")
        self.assertEqual((change["title"], change["status"]), ("scripts/run.sh", "Lost"))
        (soul,) = portal.records("/agents/laptop.airlock-1.json", "files")
        self.assertIn("Be bold.", portal.text(soul["href"]))

    def test_a_script_is_diffed_against_the_archive(self):
        self.home.write("scripts/run.sh", "two\n")
        page = self.portal().text(f"/agents/default.md?against={BACKUP}")
        self.assertIn("- one\n+ two", page)
        self.assertNotIn("quokka", page)

    def test_a_profile_in_a_wrapped_backup_in_the_users_folder(self):
        note = self.home.profile("coder").write("memories/MEMORY.md", "Uses tabs")
        pack(
            self.home.path, self.tmp / "nobody" / "hermes-backup-2026-06-01-120000.zip", ".hermes/"
        )
        note.unlink()
        portal = self.portal()
        (offered,) = portal.records("/agents/coder.json", "comparisons")
        (change,) = portal.records(offered["href"].replace("?", ".json?"), "changes")
        self.assertEqual((change["body"], change["status"]), ("- Uses tabs", "Lost"))


class Check(Upgraded):
    def check(self, against, *more):
        words = ("check", "--hermes-home", self.home.path, "--against", against, *more)
        return self.run_module("hermes.portal", *words)

    def test_a_change_passes_and_a_loss_or_a_flag_fails(self):
        self.home.write("config.yaml", "model: m2")
        done = self.check(self.backup)
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertIn("0 losses, 0 flags, 1 other change.", done.stdout)
        self.home.write("config.yaml", "approvals: {mode: off}")
        self.home.sql("DELETE FROM messages WHERE id = 1")
        done = self.check(SNAPSHOT)
        want = ["lost       1 message", "flag       Approvals loosened: setting approvals.mode"]
        self.assertEqual((done.returncode, done.stdout.splitlines()[:2]), (1, want))

    def test_another_profile_in_json(self):
        self.home.profile("trial").write("scripts/new.sh", "x")
        done = self.check("default", "--profile", "trial", "--json")
        report = json.loads(done.stdout)
        self.assertEqual((done.returncode, report["losses"], report["flags"]), (1, 0, 1))

    def test_what_could_not_be_compared_does_not_pass(self):
        self.backup.write_bytes(self.backup.read_bytes()[:500])
        done = self.check(BACKUP)
        self.assertEqual((done.returncode, "half written" in done.stdout), (3, True))

    def test_an_unknown_name_is_an_error_that_lists_the_choices(self):
        address = "/agents/default.json?against=nope"
        got = self.run_module("hermes.portal", "get", address, "--hermes-home", self.home.path)
        for done, code in ((self.check("nope"), 1), (got, 3)):
            self.assertEqual(done.returncode, code)
            self.assertIn(f"compared with: {SNAPSHOT}, {BACKUP}.", done.stderr)


class StaleBackups(Case):
    def titles(self):
        return [each["title"] for each in self.portal().findings("backup_stale")]

    def back_up(self, days_ago):
        stamp = f"{datetime.fromtimestamp(time.time() - days_ago * DAY):%Y-%m-%d-%H%M%S}"
        return pack(self.home.path, self.home.path / "backups" / f"pre-update-{stamp}.zip")

    def test_a_new_home_is_left_alone(self):
        self.home.session("a")
        self.assertEqual(self.titles(), [])

    def test_only_a_recent_backup_that_can_be_read_ends_the_notice(self):
        self.home.session("a", started_at=time.time() - 60 * DAY)
        self.assertEqual(self.titles(), ["No backup was found"])
        self.back_up(40.5)
        self.back_up(2).write_bytes(b"half")
        self.assertEqual(self.titles(), ["The newest backup is 40 days old"])
        self.back_up(3)
        self.assertEqual(self.titles(), [])
