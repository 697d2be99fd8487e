import unittest

from hermes.portal.text import numbers


class Figures(unittest.TestCase):
    def writes(self, write, cases):
        self.assertEqual({value: write(value) for value in cases}, cases)

    def test_a_real_cost_is_never_rounded_to_nothing(self):
        self.writes(numbers.money, {0: "$0.00", 0.00004: "<$0.0001", 0.0042: "$0.0042"})
        self.writes(numbers.money, {1234.5: "$1,234.50", -2: "-$2.00"})

    def test_a_figure_moves_to_the_next_unit_as_it_rounds_up(self):
        self.writes(numbers.compact, {9999: "9,999", 12_345: "12.3K", 999_999: "1.0M", 2e9: "2.0B"})
        self.writes(numbers.byte_size, {0: "0 B", 999: "999 B", 1500: "1.5 KB", 999_999: "1.0 MB"})
        self.writes(numbers.duration, {0.42: "0.4 s", 9.96: "10 s", 59.6: "1 min", 3599.7: "1 h"})
        self.writes(numbers.duration, {200: "3 min 20 s", 187_300: "2 d 4 h"})

    def test_a_share_is_none_or_all_only_when_it_is(self):
        self.writes(numbers.share, {0: "0%", 0.001: "<1%", 0.5: "50%", 0.999: "99%", 1: "100%"})
        self.writes(numbers.share, {0.005: "<1%", 0.01: "1%"})

    def test_plurals(self):
        self.writes(
            lambda n: numbers.plural(n, "job"), {0: "0 jobs", 1: "1 job", 1200: "1,200 jobs"}
        )
        self.assertEqual(numbers.plural(2, "entry", "entries"), "2 entries")
