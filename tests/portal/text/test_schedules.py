import random
import unittest
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from hermes.portal.text.schedules import Schedule, is_invalid, parse_cron
from hermes.portal.text.times import UTC_ZONE, Zone
from tests.fuzzing import ROUNDS, mixtures, mutations, naming

BERLIN = Zone("Europe/Berlin", ZoneInfo("Europe/Berlin"))
START = datetime(2026, 3, 27, 12, tzinfo=UTC).timestamp()  # a Friday
PIECES = (*"*/,-? 0123456789", " * ", "mon", "jan", "@daily", "L", "#", "59", "31", "<b>")


def words(expression):
    return Schedule(expression, expression).words(UTC_ZONE)


def slots(expression, count, zone=UTC_ZONE, after=START):
    found = islice(Schedule(expression=expression).slots(after, zone), count)
    return [f"{zone.local(at):%Y-%m-%d %H:%M}" for at in found]


class Words(unittest.TestCase):
    def test_expressions(self):
        for expression, said in {
            "0 7 * * *": "Every day at 07:00",
            "0 7 * * 1-5": "Weekdays at 07:00",
            "30 8,18 * * SAT,sun": "Weekends at 08:30 and 18:30",
            "0 18 * * 7": "Sundays at 18:00",
            "0 18 * * fri-sun": "Fridays, Saturdays and Sundays at 18:00",
            "* * * * *": "Every minute",
            "*/15 * * * *": "Every 15 minutes",
            "*/30 9-17 * * 1-5": "Every hour at :00 and :30 from 09:00 to 17:30, weekdays",
            "5 */6 * * *": "Every 6 hours at :05",
            "30 6 */2 * *": "On odd days of each month at 06:30",
            "0 9 1,22 * *": "On day 1 and 22 of each month at 09:00",
            "0 7 * * * 30": "Every day at 07:00",
        }.items():
            self.assertEqual(words(expression), said)

    def test_a_rare_form_is_shown_as_written(self):
        for expression in ("0 9 13 * 5", "@yearly", "0 1,2,5,9,20 * * *"):
            self.assertEqual(words(expression), expression)

    def test_a_step_that_does_not_divide_the_hour_is_not_called_regular(self):
        self.assertEqual(words("*/25 * * * *"), "Every hour at :00, :25 and :50")

    def test_what_is_not_understood_is_shown_as_written(self):
        for expression in ("0 9 15W * *", "R 9 * * *", "61 * * * *", "*/0 * * * *", "² * * * *"):
            self.assertEqual(words(expression), expression)
            self.assertEqual(slots(expression, 1), [])

    def test_intervals_and_single_runs(self):
        for minutes, said in ((90, "Every 90 minutes"), (60, "Every hour"), (2880, "Every 2 days")):
            self.assertEqual(Schedule(seconds=minutes * 60).words(UTC_ZONE), said)
        self.assertEqual(Schedule(run_at=START).words(BERLIN), "Once, on 2026-03-27 13:00 CET")


class Slots(unittest.TestCase):
    def test_a_time_that_the_clocks_skip_is_left_out(self):
        self.assertEqual(slots("30 2 * * *", 2, BERLIN), ["2026-03-28 02:30", "2026-03-30 02:30"])

    def test_expressions_mean_what_they_mean_to_croniter(self):
        for expression, same in (
            ("0 9-9 * * *", "0 * * * *"),
            ("0 9 * * 1-1", "0 9 * * *"),
            ("0 23/2 * * *", "0 */2 * * *"),
            ("0 22-1 * * *", "0 0,1,22,23 * * *"),
            ("0 9 1-31 * */2", "0 9 * * 0,2,4,6"),
            ("0 9 1-31 * 1", "0 9 * * *"),
        ):
            self.assertEqual(slots(expression, 30), slots(same, 30), expression)
        for expression in ("0 9 L * *", "0 9 * * 1#2", "0 9 * * L0"):
            self.assertEqual((slots(expression, 1), words(expression)), ([], expression))
            self.assertFalse(is_invalid(expression))

    def test_rare_and_impossible_dates(self):
        self.assertEqual(slots("0 0 29 2 *", 1), ["2028-02-29 00:00"])
        self.assertEqual(slots("0 0 30 2 *", 1), [])

    def test_grace_is_half_the_period_within_bounds(self):
        graces = [Schedule(seconds=each).grace(START, UTC_ZONE) for each in (60, 3600, 86_400)]
        self.assertEqual(graces, [120, 1800, 7200])


def random_field(dice, low, high):
    """A field as text, with the values that it stands for."""
    first, last = sorted(dice.sample(range(low, high + 1), 2))
    step = dice.randint(1, 7)
    return dice.choice(
        [
            ("*", range(low, high + 1)),
            (f"*/{step}", range(low, high + 1, step)),
            (f"{first},{last}", (first, last)),
            (f"{first}-{last}/{step}", range(first, last + 1, step)),
        ]
    )


class Properties(unittest.TestCase):
    def test_slots_are_the_minutes_that_match_every_field(self):
        dice, begin = random.Random(0), datetime.fromtimestamp(START, UTC)
        clock = [begin + timedelta(minutes=n) for n in range(1, 9 * 1440)]
        end = clock[-1].timestamp()
        for _ in range(60 * ROUNDS):
            bounds = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
            texts, (minutes, hours, days, months, weekdays) = zip(
                *(random_field(dice, *each) for each in bounds), strict=True
            )
            full = (len(days) == 31 and "*" in texts[4]) or (len(weekdays) == 7 and "*" in texts[2])
            combine = all if full or "*" in (texts[2], texts[4]) else any
            expected = [
                at.timestamp()
                for at in clock
                if at.minute in minutes and at.hour in hours and at.month in months
                if combine((at.day in days, at.isoweekday() % 7 in weekdays))
            ]
            schedule = Schedule(expression=" ".join(texts))
            with naming(schedule.expression):
                found = takewhile(lambda at: at <= end, schedule.slots(START, UTC_ZONE))
                self.assertEqual(list(found), expected)
                if (said := schedule.words(UTC_ZONE)) != schedule.expression:
                    self.assertRegex(said, r"^[A-Z][\w :,]+$")

    def test_any_text_is_understood_or_left_as_it_is(self):
        understood = 0
        for text in (*mixtures(PIECES), *mutations("*/5 9-17 1,15 jan-jun mon", PIECES)):
            with naming(text):
                if parse_cron(text):
                    understood += 1
                    if words(text) != text:
                        self.assertRegex(words(text), r"^[A-Z][\w :,]+$")
                    self.assertEqual(slots(text, 3), sorted(set(slots(text, 3))))
                else:
                    self.assertEqual(words(text), text or "No schedule")
        self.assertGreater(understood, 20)
