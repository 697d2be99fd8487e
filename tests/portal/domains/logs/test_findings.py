import os

from tests.portal.domains.logs.fixtures import LogsCase, line
from tests.unprivileged import read_only

QUIET_WEEK = line("started", 7 * 24, "INFO")


def times(count, hours_ago=1, message="down"):
    return [line(f"{message} {n}", hours_ago - n / 1000) for n in range(count)]


class Findings(LogsCase):
    def verdicts(self, *lines):
        self.log(*lines)
        return [(each.kind, each.severity) for each in self.findings()]

    def test_a_new_error_warns_from_its_third_record(self):
        self.assertEqual(self.verdicts(QUIET_WEEK, *times(2)), [("error_new", "info")])
        self.assertEqual(self.verdicts(QUIET_WEEK, *times(3)), [("error_new", "warning")])
        self.assertIn("down N", self.client().text(self.findings()[0].href))

    def test_nothing_is_new_without_an_earlier_day_to_compare_with(self):
        self.assertEqual(self.verdicts(line("started", 5, "INFO"), *times(9)), [])
        self.log(QUIET_WEEK, name="agent.log.1")
        self.assertEqual([each.kind for each in self.findings()], ["error_new"])

    def test_old_steady_and_merely_warning_records_raise_nothing(self):
        steady = [each for day in reversed(range(7)) for each in times(12, day * 24 + 1)]
        self.assertEqual(self.verdicts(QUIET_WEEK, *steady), [])
        self.assertEqual(self.verdicts(QUIET_WEEK, *times(30, 30)), [])
        self.assertEqual(self.verdicts(QUIET_WEEK, *[line("failed", 1, "WARNING")] * 60), [])

    def test_a_spike_and_a_flood(self):
        spike = [("error_spike", "warning")]
        self.assertEqual(self.verdicts(QUIET_WEEK, *times(6, 72), *times(9)), [])
        self.assertEqual(self.verdicts(QUIET_WEEK, *times(6, 72), *times(10)), spike)
        self.assertEqual(self.verdicts(*times(50)), spike)

    def test_many_at_once_are_summed_up(self):
        self.log(QUIET_WEEK, *(line(f"down {letter}") for letter in "ghijklmn"))
        *_, rest = found = self.findings()
        self.assertEqual((len(found), rest.title), (6, "3 more error signatures, new or spiking"))
        self.assertEqual(self.client().request(rest.href).status, 200)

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

    def test_each_jobs_error_names_its_own_job_as_the_cause(self):
        self.home.write("cron/jobs.json", '{"jobs": [{"id": "j1", "name": "Backup 1"}]}')
        self.log(
            QUIET_WEEK,
            line("Running job 'Backup 2' (ID: j2)", 2, "INFO", "cron.scheduler"),
            *(line(f"Job 'Backup {n}' failed: no", origin="cron.scheduler") for n in (1, 2)),
            line("refused", origin="[cron_j3_20260513_070000] agent.loop"),
            line("down"),
        )
        found = {each.title.partition(": ")[2]: each.cause_subject for each in self.findings()}
        jobs = {f"Job 'Backup {n}' failed: no": f"j{n}" for n in (1, 2)}
        self.assertEqual(found, jobs | {"refused": "j3", "down": ""})

    def test_doctor_notices_a_changed_record_format(self):
        for text, severities in ((line("a"), []), ("13/05 12:00 | E | a\n", ["drift"])):
            self.log(text)
            domain = self.client().registry["logs"]
            self.assertEqual([each.severity for each in domain.audit(domain.read())], severities)
