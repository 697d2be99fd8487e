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
        with read_only(self.tmp, closed=[closed]):
            domain = client.registry["logs"]
            snapshot = domain.read()
        self.assertEqual([each.kind for each in domain.findings(snapshot)], ["source_unreadable"])
        self.assertEqual([each.record.message for each in snapshot["default"].sightings], ["fine"])

    def test_doctor_notices_a_changed_record_format(self):
        for text, severities in ((line("a"), []), ("13/05 12:00 | E | a\n", ["drift"])):
            self.log(text)
            domain = self.client().registry["logs"]
            self.assertEqual([each.severity for each in domain.audit(domain.read())], severities)
