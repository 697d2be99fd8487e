import unittest

from hermes.portal.text.controls import posix_word, powershell_text, shell_word, without_controls
from hermes.portal.text.mask import aliased, mask, resolved
from tests.support import SECRET_TAIL


class Aliases(unittest.TestCase):
    def test_keys_in_an_id_are_replaced_apart_and_lead_back(self):
        name = f"Notes/ghp_{SECRET_TAIL} and hf_{SECRET_TAIL}.md"
        shown = aliased(name)
        self.assertRegex(shown, r"^Notes/masked-(\w{10}) and masked-(?!\1)\w{10}\.md$")
        self.assertEqual((resolved(shown), aliased(shown), mask(shown)), (name, shown, shown))

    def test_other_text_stays_as_typed(self):
        for text in ("token=refresh_flow2", "Call +14155550123.md", "masked-0123456789"):
            self.assertEqual((aliased(text), resolved(text)), (text, text))

    def test_controls_leave_ids_commands_and_pages(self):
        odd = "j\x1b[2J\u202e'x"
        self.assertTrue(aliased(odd).isprintable())
        self.assertEqual(resolved(aliased(odd)), odd)
        self.assertEqual(powershell_text(odd), "('j' + [char]27 + '[2J' + [char]8238 + '''x')")
        self.assertEqual(posix_word(odd), r"$'j\x1b[2J\xe2\x80\xae\x27x'")
        self.assertEqual(shell_word("a b"), "'a b'")
        for control in "\x1b\u202e":
            self.assertEqual(without_controls(f"<p>é{control}</p>"), "<p>é\ufffd</p>")
