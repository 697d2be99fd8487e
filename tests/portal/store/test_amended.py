import random
import unittest

from hermes.portal.store.lineage import SortedList


class SortedLists(unittest.TestCase):
    def test_every_copy_equals_a_plain_list_with_the_same_edits(self):
        dice, plain = random.Random(1), list(range(0, 3000, 3))
        copies = [(SortedList(list(plain)), plain)]
        for _ in range(300):
            shared, plain = copies[-1]
            reach = dice.choice((5, 5, 50, len(plain)))
            gone = dice.sample(plain[:reach], dice.randint(0, 3))
            new = [dice.uniform(plain[0] - 2, plain[reach - 1] + 2) for _ in range(3)]
            copies.append((shared.without(gone).plus(new), sorted({*plain, *new} - {*gone})))
        for shared, plain in copies:
            self.assertEqual((list(shared), len(shared)), (plain, len(plain)))
            self.assertEqual(
                (shared[3:70], shared[0], shared[-1]), (plain[3:70], plain[0], plain[-1])
            )
