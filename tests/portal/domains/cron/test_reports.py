import unittest

from hermes.portal.domains.cron.reader.reports import error_summary, is_silent, parse_report
from tests.fuzzing import MARKUP, mutations, naming

HEAD = "# Cron Job: Tides\n\n**Job ID:** a1\n**Run Time:** 2026-05-01 07:00:09\n"
AGENT = f"{HEAD}\n## Prompt\n\nAsk\n\n## Response\n\n"
SCRIPT = f"{HEAD}**Mode:** no_agent (script)\n"


class Reports(unittest.TestCase):
    def test_each_way_that_a_run_ends(self):
        failed = AGENT.replace("Tides", "Tides (FAILED)").replace("Response", "Error")
        for text, outcome, answer in (
            (f"{AGENT}High at **six**\n", "ok", "High at **six**"),
            (AGENT, "failed", ""),
            (f"{AGENT}(No response generated)", "failed", "(No response generated)"),
            (f"{AGENT}(empty)", "failed", "(empty)"),
            (f"{AGENT}(empty) shelves: 3", "ok", "(empty) shelves: 3"),
            (f"{AGENT}The\n\n⚠️ No reply: it stopped.", "failed", "The\n\n⚠️ No reply: it stopped."),
            (
                f"{AGENT}API call failed after 3 retries",
                "failed",
                "API call failed after 3 retries",
            ),
            (f"{HEAD}**Status:** no_change (same input)", "silent", ""),
            ("# Cron Job: Tides\n\nError: bad config", "failed", "Error: bad config"),
            (f"{HEAD}\n## Upshot\n\nNew", "unknown", "## Upshot\n\nNew"),
            (f"{SCRIPT}**Status:** deferred\n\nLater", "unknown", "Later"),
            (f"{failed}```\nOSError: x\n```\n", "failed", "OSError: x"),
            (f"{SCRIPT}\n---\n\n**Status:** failed\n", "ok", "**Status:** failed"),
            (f"{SCRIPT}**Status:** script failed\n\nexit 2\n", "failed", "exit 2"),
            (f"{SCRIPT}**Status:** silent (empty output)\n", "silent", ""),
            (f"{HEAD}**Status:** BLOCKED\n\nWhy\n", "blocked", "Why"),
            (f"{HEAD}\n## Prompt\n\nAs", "unknown", ""),
        ):
            self.assertEqual(parse_report(text)[:3], ("Tides", outcome, answer), text)

    def test_which_answers_are_silent_before_and_from_0_22(self):
        for answer, verdicts in {
            "[SILENT] Nothing new": (True, True),
            "Calm.\n[SILENT]": (True, True),
            "no_reply": (True, True),
            "**[SILENT]**": (False, True),
            "[静默] 没有": (False, True),
            "Silent retry worked": (False, False),
        }.items():
            self.assertEqual((is_silent(answer, False), is_silent(answer, True)), verdicts, answer)

    def test_a_heading_quoted_in_the_prompt_or_the_response_does_not_move_the_seam(self):
        quoted = AGENT.replace("Ask", "Yesterday:\n\n## Prompt\n\nAsk\n\n## Response\n\nOld\n\nAsk")
        self.assertEqual(parse_report(f"{quoted}New").answer, "New")
        answer = "New\n\n## Response\n\nTimes"
        self.assertEqual(parse_report(quoted + answer, "Ask").answer, answer)
        self.assertEqual(parse_report(quoted + answer, "Edited since").answer, answer)

    def test_the_counts_of_later_releases_find_the_seam_and_may_be_stale(self):
        def framed(answer, count):
            return f"**Response Characters:** {count}\n## Response\n\n{answer}\n"

        head, answer = (
            f"{HEAD}\n**Prompt Characters:** 3\n## Prompt\n\nAsk\n\n",
            f"Was:\n{framed('x', 7)}.",
        )
        self.assertEqual(parse_report(head + framed(answer, len(answer)))[2:4], (answer, "Ask"))
        self.assertEqual(parse_report(head + framed("High", 99))[1:4], ("ok", "High", "Ask"))

    def test_a_long_error_keeps_the_end_of_each_stream(self):
        progress = "".join(f"copying part {number} of 25\n" for number in range(25))
        error = f"Script exited with code 1\nstderr:\n{progress}FATAL: full\nstdout:\n{progress}Bye"
        short = error_summary(error, 160)
        self.assertRegex(short, r"(?s)^Script exited with code 1 … .*FATAL: full … .*Bye$")
        self.assertLessEqual(len(short), 160)

    def test_the_opening_drops_markdown_marks(self):
        self.assertEqual(
            parse_report(f"{AGENT}## Sea\n\n**High** `6`\n| a |\n|-|").opening, "Sea High 6"
        )

    def test_any_text_is_only_taken_apart(self):
        pieces = (*MARKUP, "\n## Error\n", "\n## Response\n", " (FAILED)", "**Status:** ", "```")
        for text in mutations(f"{AGENT}High water\n", pieces):
            with naming(text):
                report = parse_report(text, "Ask")
                self.assertTrue(all(e in text for e in (report.name, report.answer, report.prompt)))
