import random
import unittest

from hermes.portal.domains.memory.reader.backups import Changes, changes_between, signed_lines


class Rewording(unittest.TestCase):
    def test_moving_an_entry_is_no_change(self):
        self.assertEqual(changes_between(["a", "b"], ["b", "a"]), Changes([], [], []))

    def test_two_words_shared_of_five_are_enough_and_two_of_six_are_not(self):
        self.assertEqual(
            changes_between(["k b c"], ["K, b; d g"]).reworded, [("k b c", "K, b; d g")]
        )
        self.assertEqual(changes_between(["k b c"], ["k b d g f"]).reworded, [])

    def test_the_commonest_words_do_not_count(self):
        old, new = "The user is a nurse", "The user is a vegan"
        self.assertEqual(changes_between([old], [new]), Changes([new], [old], []))

    def test_the_same_first_line_wins_over_shared_words(self):
        changes = changes_between(["x\na b c d", "y\ne f g h"], ["x\ne f g h"])
        self.assertEqual(changes, Changes([], ["y\ne f g h"], [("x\na b c d", "x\ne f g h")]))

    def test_an_added_sentence_and_one_changed_character_are_rewordings(self):
        for pair in (
            ("Likes tea.", "Likes tea. Never before noon, and only with milk."),
            ("会議は毎週月曜日の午前中に行う", "会議は毎週火曜日の午前中に行う"),
        ):
            self.assertEqual(changes_between([pair[0]], [pair[1]]).reworded, [pair])
        self.assertEqual(changes_between(["会議は月曜日"], ["猫の名前は小雪"]).reworded, [])

    def test_entries_without_words_are_not_alike(self):
        self.assertEqual(changes_between(["!"], ["?"]).reworded, [])

    def test_a_huge_change_is_compared_by_first_lines_and_says_so(self):
        before, after = ([f"{side} words in common {n}" for n in range(400)] for side in "ab")
        changes = changes_between([*before, "x\n1"], [*after, "x\n2"])
        self.assertEqual(changes, Changes(after, before, [("x\n1", "x\n2")], bounded=True))

    def test_lines_that_did_not_change_carry_no_sign(self):
        self.assertEqual(signed_lines("abc", "axyc"), ["  a", "- b", "+ x", "+ y", "  c"])
        self.assertEqual(signed_lines("a", "aa"), ["  a", "+ a"])

    def test_each_changed_entry_is_in_exactly_one_place(self):
        dice = random.Random(3)
        for _ in range(200):
            before, after = (
                [" ".join(dice.choices("abcdef", k=2)) for _ in range(6)] for _ in range(2)
            )
            changes = changes_between(before, after)
            olds, new_rows = ([pair[side] for pair in changes.reworded] for side in (0, 1))
            self.assertCountEqual([*changes.removed, *olds], {*before} - {*after})
            self.assertCountEqual([*changes.added, *new_rows], {*after} - {*before})
