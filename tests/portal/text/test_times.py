import math
import unittest
from datetime import date
from zoneinfo import ZoneInfo

from hermes.portal.text import times
from hermes.portal.text.times import DAY, Zone, epoch_time, iso_time

EVENING = 1_778_522_400  # 2026-05-11 18:00 UTC
BANGKOK = Zone("Asia/Bangkok", ZoneInfo("Asia/Bangkok"))


class Reading(unittest.TestCase):
    def test_epoch_seconds_as_a_number_or_as_text(self):
        self.assertEqual([epoch_time(EVENING), epoch_time(f" {EVENING}.0\n")], [EVENING] * 2)

    def test_what_is_no_time_in_this_century_is_unknown(self):
        for value in (
            None,
            "soon",
            "",
            0,
            True,
            b"1",
            [],
            math.nan,
            "inf",
            EVENING * 1000,
            10**400,
        ):
            self.assertIsNone(epoch_time(value), value)
        for value in (None, EVENING, "", "1999-12-31", "0001-01-01T00:00+23:00", "2026-02-30"):
            self.assertIsNone(iso_time(value), value)

    def test_an_offset_wins_over_the_zone(self):
        for text in ("2026-05-11T18:00:00Z", "2026-05-11 15:00-03:00", "2026-05-12T01:00:00"):
            self.assertEqual(iso_time(text, BANGKOK.info), EVENING, text)


class Writing(unittest.TestCase):
    def test_days_and_times_are_those_of_the_zone(self):
        self.assertEqual(BANGKOK.day(EVENING), date(2026, 5, 12))
        self.assertEqual(times.exact_time(EVENING, BANGKOK), "2026-05-12 01:00 +07")
        self.assertEqual(times.iso_stamp(EVENING + 0.9), "2026-05-11T18:00:00+00:00")

    def test_a_day_is_short_when_the_clocks_go_forward(self):
        berlin = Zone("Europe/Berlin", ZoneInfo("Europe/Berlin"))
        length = berlin.midnight(date(2026, 3, 30)) - berlin.midnight(date(2026, 3, 29))
        self.assertEqual(length, 23 * 3600)

    def test_relative_times(self):
        past = {0: "just now", 50: "1 min ago", 3590: "1 h ago", 1.5 * DAY: "2 days ago"}
        past |= {90 * DAY: "3 months ago", 800 * DAY: "2 years ago"}
        for gap, words in (past | {-20: "in a moment", -3 * DAY: "in 3 days"}).items():
            self.assertEqual(times.relative_time(EVENING - gap, EVENING), words)
