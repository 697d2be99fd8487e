import json
import unittest

from hermes.portal.text.controls import powershell_text, printable, terminal_safe


class Controls(unittest.TestCase):
    def test_printable_text_keeps_its_layout_and_loses_its_controls(self):
        self.assertEqual(printable("\x02a\x03\tb\r\n数😀"), "a\tb\n数😀")
        self.assertEqual(printable("\0\x1b\r\x9b\u202e\udc80"), "\ufffd" * 6)

    def test_json_made_safe_for_a_terminal_means_the_same(self):
        text = "\x9b2J \x7f \u202e \udc80 é"
        safe = terminal_safe(json.dumps(text, ensure_ascii=False))
        self.assertTrue(safe.isprintable())
        self.assertEqual(json.loads(safe), text)

    def test_the_line_ends_of_csv_are_kept(self):
        self.assertEqual(terminal_safe("a\x1b[2J\r\n"), "a\\u001b[2J\r\n")

    def test_a_lone_carriage_return_cannot_overwrite_a_line(self):
        self.assertEqual(terminal_safe("failed\rok    "), "failed\\u000dok    ")


class PowerShell(unittest.TestCase):
    def test_quotes_and_controls_stay_text(self):
        self.assertEqual(powershell_text("a'b’ $(c)"), "'a''b’’ $(c)'")
        self.assertEqual(powershell_text("a\x1bb"), "('a' + [char]27 + 'b')")
