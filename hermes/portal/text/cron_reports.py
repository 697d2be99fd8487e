"""Take a cron report apart: how the run ended, what it answered, and what it was asked."""

import re
from typing import Literal, NamedTuple

from hermes.portal.text.mask import mask, preview

Outcome = Literal["ok", "silent", "failed", "blocked", "unknown"]

_TITLE, _FAILED = "# Cron Job:", " (FAILED)"
_HEADER_LINE = re.compile(r"\*\*(Job ID|Run Time|Schedule|Mode|Status):\*\* ?(.*)")
_PROMPT = "## Prompt\n"
_OPENING_CHARS = 160
_MARKS = re.compile(r"\*\*|`|^#{1,6} |^-{3,}$|(?<=\n)\|.*", re.M)
_FENCED = re.compile(r"```\n(.*)\n```", re.S)


class Report(NamedTuple):
    """Raw text. `answer` is the response, the error or a script's output."""

    name: str
    outcome: Outcome
    answer: str
    prompt: str = ""
    verbatim: bool = False  # the answer is a program's output, not Markdown

    @property
    def opening(self) -> str:
        """The start of the answer on one line, masked, without Markdown's marks and table rows."""
        start = mask(self.answer, _OPENING_CHARS * 4)
        return preview(start if self.verbatim else _MARKS.sub("", start), _OPENING_CHARS)


def parse_report(text: str, job_prompt: str = "") -> Report:
    """`job_prompt` settles where the prompt ends when either part quotes the other's heading."""
    first, _, rest = text.strip().partition("\n")
    if not first.startswith(_TITLE):
        return Report("", "unknown", text.strip())
    title = first.removeprefix(_TITLE).strip()
    name, failed = title.removesuffix(_FAILED), title.endswith(_FAILED)
    header, body = _split_header(rest)
    if body.startswith(_PROMPT):
        return _agent_report(name, failed, body.removeprefix(_PROMPT), job_prompt)
    status = header.get("Status", "").lower()
    answer = body.removeprefix("---\n").removeprefix("## Response\n").strip("\n")
    outcome: Outcome = "ok" if answer else "unknown"
    if failed or "failed" in status:
        outcome = "failed"
    elif status.startswith("blocked"):
        outcome = "blocked"
    elif status.startswith("silent") or answer.startswith("Script gate returned"):
        outcome = "silent"
    return Report(name, outcome, answer, verbatim="Mode" in header)


def _split_header(text: str) -> tuple[dict[str, str], str]:
    header: dict[str, str] = {}
    rest = text.lstrip("\n")
    while (found := _HEADER_LINE.match(rest)) and found[1] not in header:
        header[found[1]], rest = found[2].strip(), rest[found.end() + 1 :]
    return header, rest.lstrip("\n")


def _agent_report(name: str, failed: bool, body: str, job_prompt: str) -> Report:
    heading, body = "\n## Error\n" if failed else "\n## Response\n", body + "\n"
    seam = body.rfind(f"{job_prompt}\n{heading}") if job_prompt else -1
    cut = seam + len(job_prompt) + 1 if seam >= 0 else body.rfind(heading)
    if cut < 0:  # cut short as it was written
        return Report(name, "failed" if failed else "unknown", "", body.strip())
    prompt, answer = body[:cut].strip(), body[cut + len(heading) :].strip()
    if failed:
        fenced = _FENCED.fullmatch(answer)
        return Report(name, "failed", fenced[1] if fenced else answer, prompt, verbatim=True)
    return Report(name, "silent" if answer.upper().startswith("[SILENT]") else "ok", answer, prompt)
