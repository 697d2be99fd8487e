import unittest

from hermes.portal.text.cron_reports import parse_report
from tests.fuzzing import MARKUP, mutations, naming

HEAD = "# Cron Job: Tides\n\n**Job ID:** a1\n**Run Time:** 2026-05-01 07:00:09\n"
AGENT = f"{HEAD}\n## Prompt\n\nAsk\n\n## Response\n\n"
SCRIPT = f"{HEAD}**Mode:** no_agent (script)\n"


class Reports(unittest.TestCase):
    def test_each_way_that_a_run_ends(self):
        failed = AGENT.replace("Tides", "Tides (FAILED)").replace("Response", "Error")
        for text, outcome, answer in (
            (f"{AGENT}High at **six**\n", "ok", "High at **six**"),
            (f"{AGENT}[SILENT]\n", "silent", "[SILENT]"),
            (AGENT, "ok", ""),
            (f"{failed}```\nOSError: x\n```\n", "failed", "OSError: x"),
            (f"{SCRIPT}\n---\n\n**Status:** failed\n", "ok", "**Status:** failed"),
            (f"{SCRIPT}**Status:** script failed\n\nexit 2\n", "failed", "exit 2"),
            (f"{SCRIPT}**Status:** silent (empty output)\n", "silent", ""),
            (f"{HEAD}**Status:** BLOCKED\n\nWhy\n", "blocked", "Why"),
            (f"{HEAD}\n## Prompt\n\nAs", "unknown", ""),
        ):
            self.assertEqual(parse_report(text)[:3], ("Tides", outcome, answer), text)

    def test_a_heading_quoted_in_the_prompt_or_the_response_does_not_move_the_seam(self):
        quoted = AGENT.replace("Ask", "Yesterday:\n\n## Response\n\nOld\n\nAsk")
        self.assertEqual(parse_report(f"{quoted}New").answer, "New")
        answer = "New\n\n## Response\n\nTimes"
        self.assertEqual(parse_report(quoted + answer, "Ask").answer, answer)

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
