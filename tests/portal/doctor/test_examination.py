import json
import time
from unittest import mock

from hermes.portal.doctor import examine, report_document, report_text
from hermes.portal.domains import Registry
from hermes.portal.domains.memory import MemoryDomain
from hermes.portal.pages.attention import gather
from hermes.portal.sources.sqlite import DeclaredStore, Table
from hermes.portal.text.times import epoch_time
from tests.support import ON_WINDOWS, SECRET_TAIL, Case, fingerprint

RUNS = Table("runs", ["id", "started_at"], ["cost_usd"], {"started_at": epoch_time})
LATER = Table("later", ["id"], in_every_release=False)
MAKE_RUNS = "CREATE TABLE runs (id, started_at, cost_usd);"
NOW = 1_780_000_000


class Runs(MemoryDomain):
    """The memory domain's audit, with a store whose tables these tests control."""

    def stores(self):
        return [
            DeclaredStore("runs", each.path / "state.db", [RUNS, LATER])
            for each in self.context.profiles()
        ]


class DoctorCase(Case):
    def registry(self):
        context = self.context()
        return Registry(context, [Runs(context)])

    def said(self, severity):
        graded = examine(self.registry()).graded(severity)
        return [": ".join(each.observation[1:]) for each in graded]

    def says(self, severity, pattern):
        (line,) = self.said(severity)
        self.assertRegex(line, pattern)


class Stores(DoctorCase):
    def test_what_an_older_release_or_a_new_profile_lacks_is_not_drift(self):
        self.home.sql("CREATE TABLE runs (id, started_at, extra)")
        self.home.profile("new")
        self.home.profile("starting").write("state.db", "")
        self.assertEqual(self.said("drift") + self.said("warn"), [])
        for words in (
            "lacks 1 column",
            "no page reads: extra",
            "later: no such",
            "not been created",
        ):
            self.assertIn(words, " ".join(self.said("info")))

    def test_a_renamed_column_is_named_beside_its_likely_new_name(self):
        self.home.profile("coder").sql("CREATE TABLE runs (id, colour, Start_Time, costs_usd)")
        self.says("drift", "^profiles/coder/state.db: runs.started_at: .*exist: Start_Time$")
        self.says("warn", "runs.cost_usd: .*renamed to costs_usd")

    def test_a_renamed_table(self):
        self.home.sql("CREATE TABLE runs_v2 (id)")
        self.says("drift", "runs: the table is missing; the closest that exist: runs_v2")

    def test_a_damaged_store_hides_nothing_about_another(self):
        self.home.write("state.db", "plain text " * 999)
        self.home.profile("coder").sql("CREATE TABLE runs (started_at)")
        self.assertRegex(" ".join(self.said("drift")), "not a database.*coder.*runs.id")

    def test_a_view_or_a_table_without_row_ids_is_sampled_too(self):
        self.home.sql("CREATE VIEW runs AS SELECT 1 AS id, 'soon' AS started_at")
        self.says("drift", "such as 'soon'")
        self.home.sql(
            "DROP VIEW runs; CREATE TABLE runs (id PRIMARY KEY, started_at) WITHOUT ROWID"
        )
        self.assertEqual(self.said("drift"), [])


class Times(DoctorCase):
    def runs(self, *stamps):
        rows = ", ".join(f"({stamp})" for stamp in stamps)
        self.home.sql(f"{MAKE_RUNS} INSERT INTO runs (started_at) VALUES {rows}")

    def test_not_yet_is_no_fault(self):
        self.runs("NULL", "''", 0, NOW)
        self.assertEqual(self.said("drift") + self.said("warn"), [])

    def test_one_odd_value_is_a_warning(self):
        self.runs(NOW, NOW, "'soon'")
        self.assertEqual(self.said("drift"), [])
        self.says("warn", "1 of 3 sampled values, such as 'soon'")

    def test_a_new_format_since_an_upgrade_is_drift_and_its_unit_is_named(self):
        self.runs(*[NOW] * 300, *[NOW * 1000] * 20)
        self.says("drift", "the newest 20 values.*looks like milliseconds")

    def test_only_the_ends_of_a_table_are_read(self):
        self.runs("x'00'", *[NOW] * 99, *["'unseen'"] * 50, *[NOW] * 100)
        self.says("warn", "1 of 200 sampled values, such as binary data")


class FilesAndReports(DoctorCase):
    def test_files_on_disk_with_none_read_are_drift(self):
        self.home.write("memories/NOTES.md", "a")
        self.says("drift", "^memories: memory.files: 1 Markdown file on disk and none read")
        self.home.write("memories/USER.md", "a\n § \nb")
        self.assertEqual(self.said("drift"), [])
        self.says("warn", "a § stands alone")

    def test_a_reader_that_fails_is_drift_and_no_crash(self):
        self.home.sql(MAKE_RUNS)
        with mock.patch.object(Runs, "audit", side_effect=KeyError("id")):
            self.says("drift", "its reader failed: KeyError")

    def test_text_from_the_home_is_masked_and_cannot_pass_for_the_verdict(self):
        line_break = "\x85" if ON_WINDOWS else "\n"  # Windows allows no newline in a name
        self.home.write(f"memories/sk-{SECRET_TAIL} {line_break}No drift.md", "a")
        report = examine(self.registry())
        self.assertNotIn("Zq81", report_text(report) + json.dumps(report_document(report)))
        self.assertNotRegex(report_text(report), "(?m)^No drift")
        self.assertRegex(report_text(report), "(?m)^Drift in 1 place; 0 warnings")

    def test_each_profile_has_its_release_and_the_evidence(self):
        self.home.written_by("0.22")
        self.home.profile("coder").write("config.yaml", "_config_version: 40")
        report = examine(self.registry())
        self.assertIn("default: 0.22 (schema version 31 in state.db)\n", report_text(report))
        self.assertRegex(report_text(report), "coder: between .*config.yaml.*not checked")
        self.assertIs(report_document(report)["releases"]["default"]["checked"], True)

    def test_each_source_that_drifted_is_one_finding(self):
        self.home.profile("coder").sql("CREATE TABLE runs (a)")
        self.home.write("memories/MEMORY.md/unreadable", "")  # the domain reports this itself
        (finding,) = (f for f in gather(self.registry()).findings if f.kind == "source_drift")
        self.assertEqual((finding.kind, finding.profile), ("source_drift", "coder"))
        self.assertRegex(finding.detail, "runs.id: .*runs.started_at: ")


class Samples(Case):
    def examined(self):
        """What doctor says of five skills and five notes, when a sample is two."""
        for number in range(5):
            self.home.write(f"skills/s{number}/SKILL.md", f"---\nname: s{number}\n---\nText.")
            self.home.write(f"vault/Note {number}.md", "See [[Note 0]].")
        registry = self.portal(vault=self.home.path / "vault").registry
        registry.context.skips_long_reads = True
        with mock.patch("hermes.portal.sources.files.SAMPLED_FILES", 2):
            return report_text(examine(registry))

    def test_the_report_says_how_few_were_read(self):
        text = self.examined()
        self.assertIn("2 of 5 notes read as a sample, with 2 links", text)
        self.assertIn("2 SKILL.md files read as a sample, and 3 more listed", text)

    def test_drift_is_judged_by_every_file(self):
        with mock.patch("hermes.portal.domains.vault.reader.notes.links_in", return_value=[]):
            self.assertIn("[[ is in 5 notes, but no link was read", self.examined())


class Command(Case):
    def doctor(self, *flags):
        return self.run_module("hermes.portal", "doctor", "--hermes-home", self.home.path, *flags)

    def test_no_home_fails_and_names_where_it_looked(self):
        done = self.doctor()
        self.assertEqual(done.returncode, 1)
        self.assertIn(f"no Hermes home was found at {self.home.path}", done.stdout)

    def test_it_passes_a_sound_home_fails_a_changed_one_and_touches_neither(self):
        self.home.session("a", started_at=time.time())
        quiet = self.doctor("--quiet")
        self.assertEqual((quiet.returncode, quiet.stdout, quiet.stderr), (0, "", ""))
        self.home.sql("ALTER TABLE sessions RENAME COLUMN started_at TO start_at")
        before, done = fingerprint(self.home.path), self.doctor("--json")
        self.assertEqual((done.returncode, fingerprint(self.home.path)), (1, before))
        (drift,) = json.loads(done.stdout)["drift"]
        self.assertEqual((drift["source"], drift["subject"]), ("state.db", "sessions.started_at"))

    def test_the_demo_has_no_drift_and_no_warning(self):
        report = examine(self.demo().registry)
        self.assertEqual(report.drift + report.graded("warn"), [])
