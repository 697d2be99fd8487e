import unittest

from hermes.portal.store.messages import SUMMARY, parts_of

SKILL = '[IMPORTANT: The user has invoked the "tidy" skill. It is loaded below.]\n\n# Tidy\n'
ASKS = "\nThe user has provided the following instruction alongside the skill invocation: "
BUNDLE = '[IMPORTANT: The user has invoked the "home" skill bundle, loading 2.]\n\nSkills: a, b\n'
CRON = "[IMPORTANT: You are running as a scheduled cron job. Say [SILENT] or not.]\n\n"


def mid_turn(words):
    return f"\n\n[OUT-OF-BAND USER MESSAGE — direct]\n{words}\n[/OUT-OF-BAND USER MESSAGE]"


class Authorship(unittest.TestCase):
    def test_own_words_are_found_among_what_hermes_adds(self):
        for text, labels in {
            f"{SKILL}{ASKS}do it": ["Skill instructions"],
            f"{SKILL}{ASKS}do it\n\n[Runtime note: quiet]": ["Skill instructions"],
            f"{BUNDLE}\nUser instruction: do it\n\n[Loaded as part of the x]": [
                "Skill instructions"
            ],
            '[IMPORTANT: The "a" skill is auto-loaded.]\n\nA\nLoad any of these.\n\ndo it': [
                "Skill instructions"
            ],
            f"{SKILL}{ASKS}{CRON}do it": ["Skill instructions", "Cron instructions"],
            '[Replying to: "a [b]\nc"]\n\ndo it': ["In reply to"],
            '[Replying to: "a"]\n\n[Recent channel messages]\n[Al] hi\n\n[New message]\ndo it': [
                "In reply to",
                "Earlier in the channel",
            ],
            "[The user sent an image~ Here:\na leaf]\n[If you need a closer look ~]\n\ndo it": [
                "Attachment",
                "Attachment",
            ],
            "[System note: The previous turn was interrupted.]\n\ndo it": ["Note from Hermes"],
            "[CONTEXT COMPACTION] Talk.\n--- END OF CONTEXT SUMMARY — go on ---\n\ndo it": [
                SUMMARY
            ],
            "[PRIOR CONTEXT — old]\ndo it\n\n[END OF PRIOR CONTEXT — below]\n\nTalk.": [SUMMARY],
            mid_turn("do it").lstrip(): ["Sent during the turn"],
        }.items():
            parts = parts_of("user", text)
            self.assertEqual((parts.own, [each.label for each in parts.added]), ("do it", labels))

    def test_some_rows_hold_no_typed_word(self):
        for text in (
            SKILL,
            "[ASYNC DELEGATION COMPLETE — d1]\nAll counted.",
            "[Your active task list was preserved across context compression]\n- [ ] one",
            "[System: Continue now.]",
            "You've reached the maximum number of tool-calling iterations allowed. Sum up.",
        ):
            parts = parts_of("user", text)
            self.assertEqual((parts.own, parts.added[0].text), ("", text))

    def test_a_kind_marks_a_row_unless_a_person_steered(self):
        self.assertEqual(parts_of("user", "done", "process_complete").own, "")
        self.assertEqual(parts_of("user", "stop", "steer").own, "stop")

    def test_brackets_that_a_person_typed_stay(self):
        for text in (
            "[IMPORTANT: keep the backups] ok?",
            "[Al] hi",
            "it says\n[New message]\nthere",
        ):
            self.assertEqual(parts_of("user", text), (text, (), "", ()))

    def test_words_sent_while_a_tool_ran(self):
        parts = parts_of("tool", "{}" + mid_turn("stop\nnow") + mid_turn("please"))
        self.assertEqual((parts.own, parts.interjections), ("{}", ("stop\nnow", "please")))

    def test_reasoning_counts_only_at_the_start_of_a_reply(self):
        parts = parts_of("assistant", "\n<think>two and two</think>\n\nIt is 4.")
        self.assertEqual((parts.thought, parts.own), ("two and two", "It is 4."))
        for role, text in (("assistant", "A <think>tag</think>"), ("user", "<think>hm</think>")):
            self.assertEqual(parts_of(role, text).own, text)
