"""List the reports under cron/output/, and take one apart when a page asks for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Literal, NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries, is_link
from hermes.portal.sources.home import Profile
from hermes.portal.text.mask import Masked, mask, preview
from hermes.portal.text.times import Zone, iso_time

Outcome = Literal["ok", "silent", "failed", "blocked", "removed", "interrupted", "unknown"]

REMOVALS = ("removed", "interrupted")  # of the note that Hermes leaves for a one-off it deletes
_TITLE, _FAILED = "# Cron Job:", " (FAILED)"
_REMOVAL = "# Cron job removed "
_REMOVED_NAME = re.compile(r"^- name: (.*)", re.M)
_HEADER_LINE = re.compile(r"\*\*(Job ID|Run Time|Schedule|Mode|Status):\*\* ?(.*)")
_PROMPT = re.compile(r"(?:\*\*Prompt Characters:\*\* \d+\n)?## Prompt\n")
_COUNTED = re.compile(r"\n\*\*Response Characters:\*\* (\d{1,9})\n## Response\n")
# A prompt can quote other reports, whole or cut short.
_QUOTE_MARKS = re.compile(
    r"\n(## (?:Prompt|Response|Error)|\[\.{3} output truncated \.{3}\])(?=\n)"
)
_SCRIPT_RESULT = re.compile(r"## Script (Output|Error)\nThe (?:following data|data-collection)")
_SILENT_LINES = ("[SILENT]", "SILENT", "NO_REPLY", "NO REPLY")
_CHINESE_MARKS = ("[静默]", "[沉默]", "静默", "沉默")
_PUNCTUATION = " .,:;!?*_-\"'()#。！…—"  # noqa: RUF001
# What Hermes writes in place of an answer.
_NO_ANSWER = re.compile(
    r"""(?:\(No\ response\ generated\)|\(empty\))?\Z
    | (?:.*\n\n)?⚠️?\ No\ reply:\ [^\n]*\Z
    | I\ reached\ the\ (?:iteration\ limit\ and|maximum\ iterations\ \(\d+\)\ but)\ couldn't
    | I\ apologize,\ but\ I\ encountered\ (?:repeated\ errors:|an\ error\ while\ processing\ the)
    | (?:API\ call\ failed|Invalid\ API\ response|Incomplete\ REASONING_SCRATCHPAD)\ after\ \d
    | (?:Context\ length\ exceeded|Request\ payload\ too\ large)(?::\ max|\ \(\d)
    | (?:First\ r|R)esponse\ truncated\ due\ to\ output\ length
    | (?:Operation\ interrupted|Billing\ or\ credits\ exhausted):
    | Model\ generated\ invalid\ tool\ call: | Codex\ response\ remained\ incomplete
    | Stream\ repeatedly\ dropped\ mid | Context\ overflow\ and\ auto-compaction
    | max_tokens\ exceeds\ the\ provider's""",
    re.X | re.S,
)
_OPENING_CHARS = 160
_MARKS = re.compile(r"\*\*|`|^#{1,6} |^-{3,}$|(?<=\n)\|.*", re.M)
_FENCED = re.compile(r"```\n(.*)\n```", re.S)

MAX_REPORT_BYTES = 2_000_000
MAX_SEARCHED_CHARS = 20_000


class Report(NamedTuple):
    """Raw text. `answer` is the response, the error or a script's output, even a silent one."""

    name: str
    outcome: Outcome
    answer: str
    prompt: str = ""
    verbatim: bool = False  # the answer is a program's output, not Markdown

    @property
    def opening(self) -> str:
        """The start of the answer on one line, masked, without Markdown's marks and table rows."""
        if self.outcome in REMOVALS:
            return ""
        if self.outcome == "failed":
            return preview(error_summary(self.answer, _OPENING_CHARS), _OPENING_CHARS)
        start = mask(self.answer, _OPENING_CHARS * 4)
        return preview(start if self.verbatim else _MARKS.sub("", start), _OPENING_CHARS)

    @property
    def script_failed(self) -> bool:
        """Whether the agent was given its script's error in place of data."""
        return _SCRIPT_RESULT.findall(self.prompt)[-1:] == ["Error"]


def error_summary(error: str, limit: int) -> Masked:
    """A long error's first line and the end of each stream, which is where the cause stands."""
    text = _without_frames(mask(error.strip()))
    if len(text) <= limit:
        return Masked(text)
    first, _, rest = text.partition("\n")
    streams = (rest or first).split("\nstdout:\n", 1)
    head = first[: limit // 3 if rest else limit * 2 // 3]
    room = (limit - len(head)) // len(streams) - 3
    return Masked(head + "".join(f" … {_end_of(stream, room)}" for stream in streams))


def _without_frames(text: str) -> str:
    """Of a traceback, only the exception at its end says what happened."""
    before, _, traceback = text.partition("Traceback (most recent call last):")
    _, found, last_frame = traceback.rpartition('\n  File "')
    after = dropwhile(lambda line: line.startswith(" "), last_frame.split("\n")[1:])
    return (before + "\n".join(after) if found else "") or text


def _end_of(text: str, room: int) -> str:
    end = text[-room:]
    return end.partition("\n")[2] or end if len(text) > room else text


def is_silent(answer: str, has_new_rules: bool) -> bool:
    """Whether Hermes sends nothing for it. 0.22 has more marks, and allows punctuation."""
    lines = answer.strip().upper().splitlines() or [""]
    edges, marks = (
        (_PUNCTUATION, _SILENT_LINES + _CHINESE_MARKS) if has_new_rules else ("", _SILENT_LINES)
    )
    if any(mark[0] == "[" and lines[0].startswith(mark) for mark in marks):
        return True
    return any(" ".join(line.split()).strip(edges) in marks for line in (lines[0], lines[-1]))


def parse_report(text: str, job_prompt: str = "") -> Report:
    """`job_prompt` settles where the prompt ends when either part quotes the other's heading."""
    first, _, rest = text.strip().partition("\n")
    if first.startswith(_REMOVAL):
        name = next(iter(_REMOVED_NAME.findall(rest)), "").strip()
        return Report(name, "removed" if "before firing" in first else "interrupted", rest.strip())
    if not first.startswith(_TITLE):
        # Hermes saves an empty file when a job's script finds nothing for the agent to do.
        return Report("", "unknown" if first else "silent", text.strip())
    title = first.removeprefix(_TITLE).strip()
    name, failed = title.removesuffix(_FAILED), title.endswith(_FAILED)
    header, body = _split_header(rest)
    if opening := _PROMPT.match(body):
        return _agent_report(name, failed, body[opening.end() :], job_prompt)
    if body.startswith("## Response\n"):
        return _agent_report(name, failed, f"\n{body}", "")
    status, is_script = header.get("Status", "").lower(), "Mode" in header
    answer = body.removeprefix("---\n").strip("\n")
    outcome: Outcome = "unknown"
    if failed or "failed" in status or (answer.startswith("Error:") and not is_script):
        outcome = "failed"
    elif status.startswith("blocked"):
        outcome = "blocked"
    elif status.startswith(("silent", "no_change")) or answer.startswith("Script gate returned"):
        outcome = "silent"
    elif is_script and answer and not status:
        outcome = "ok"
    return Report(name, outcome, answer, verbatim=is_script)


def _split_header(text: str) -> tuple[dict[str, str], str]:
    header: dict[str, str] = {}
    rest = text.lstrip("\n")
    while (found := _HEADER_LINE.match(rest)) and found[1] not in header:
        header[found[1]], rest = found[2].strip(), rest[found.end() + 1 :]
    return header, rest.lstrip("\n")


def _agent_report(name: str, failed: bool, body: str, job_prompt: str) -> Report:
    body += "\n"
    seam = _seam(body, "\n## Error\n" if failed else "\n## Response\n", job_prompt)
    if not seam:  # cut short as it was written
        return Report(name, "failed" if failed else "unknown", "", body.strip())
    prompt, answer = body[: seam[0]].strip(), body[seam[1] :].strip()
    if failed:
        fenced = _FENCED.fullmatch(answer)
        return Report(name, "failed", fenced[1] if fenced else answer, prompt, verbatim=True)
    return Report(name, "failed" if _NO_ANSWER.match(answer) else "ok", answer, prompt)


def _seam(body: str, heading: str, job_prompt: str) -> tuple[int, int] | None:
    """Where the prompt ends and the answer starts, though either may hold the heading."""
    if "Response" in heading and (counted := list(_COUNTED.finditer(body))):
        # Redaction can change the text after it was counted.
        fits = (mark for mark in counted if int(mark[1]) == len(body) - mark.end() - 2)
        return next(fits, counted[-1]).span()
    if job_prompt and (found := body.rfind(f"{job_prompt}\n{heading}")) >= 0:
        return (cut := found + len(job_prompt) + 1), cut + len(heading)
    # Skills stand before Hermes's own notice, and have headings of every kind.
    notice, in_quote = body.find("[IMPORTANT: You are running as a scheduled cron job"), False
    for mark in _QUOTE_MARKS.finditer(body, max(notice, 0)):
        if not in_quote and mark[1] == heading.strip():
            return mark.start(), mark.end() + 1
        in_quote = mark[1] == "## Prompt"
    cut = body.rfind(heading)
    return (cut, cut + len(heading)) if cut >= 0 else None


class ReportFile(NamedTuple):
    folder: Path  # named after the job's id
    name: str
    at: float | None  # when the run finished

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def id(self) -> str:
        return f"{self.folder.name}/{self.name[:-3]}"


class ReportSummary(NamedTuple):
    """What a list shows of a report, small enough to keep."""

    name: str
    outcome: Outcome
    opening: str  # masked
    script_failed: bool


class Reports(NamedTuple):
    path: Path
    by_job: dict[str, list[ReportFile]]  # newest first
    problems: list[Unreadable]  # folders that are closed
    notes: list[str]


def list_reports(
    context: Context, profile: Profile, zones: Mapping[str, Zone], zone: Zone
) -> Reports:
    """A name's time is in its job's zone from `zones`, else in `zone`. It never raises."""
    found = Reports(profile.path / "cron/output", {}, [], [])
    try:
        folders = [entry for entry in entries(found.path) if not entry.name.startswith(".")]
    except Unreadable as error:
        return found if error.missing else found._replace(problems=[error])
    for folder in folders:
        try:
            if is_link(folder):
                found.notes.append(f"{folder.path}: it is a link, so it is skipped.")
            elif folder.is_dir():
                lister = _Lister(zones.get(folder.name, zone))
                if files := context.cached(Path(folder), lister):
                    found.by_job[folder.name] = files
        except Unreadable as error:
            found.problems.extend([] if error.missing else [error])
    return found


@dataclass(frozen=True)
class _Lister:
    zone: Zone

    def __call__(self, _files: Files, folder: Path) -> list[ReportFile]:
        found = []
        for name in (entry.name for entry in reversed(entries(folder))):
            if name.lower().endswith(".md") and not name.startswith("."):
                stamp = name[:10] + name[10:19].replace("-", ":")  # as in 2026-05-13_07-00-09
                at = iso_time(stamp, self.zone.info) if len(stamp) == 19 else None
                found.append(ReportFile(folder, name, at))
        return sorted(found, key=lambda file: -(file.at or 0))


def read_report(files: Files, path: Path, job_prompt: str) -> Report:
    """One that cannot be read has the cause for its answer."""
    try:
        return parse_report(files.read_text(path, MAX_REPORT_BYTES, path.parent), job_prompt)
    except Unreadable as error:
        return Report("", "unknown", f"{path.name}: {error.cause}.", verbatim=True)


def searched_answer(files: Files, path: Path, job_prompt: str) -> str:
    """A report's raw answer, or the `Masked` start of a long one."""
    answer = read_report(files, path, job_prompt).answer
    # A key that the cut halved would no longer look like one.
    return mask(answer, MAX_SEARCHED_CHARS) if answer[MAX_SEARCHED_CHARS:] else answer


@dataclass(frozen=True)
class Summariser:
    job_prompt: str
    has_new_rules: bool
    known_version: int  # a key that is found later may lie across the cut

    def __call__(self, files: Files, path: Path) -> ReportSummary:
        report = read_report(files, path, self.job_prompt)
        is_quiet = report.outcome == "ok" and is_silent(report.answer, self.has_new_rules)
        outcome = "silent" if is_quiet else report.outcome
        return ReportSummary(preview(report.name), outcome, report.opening, report.script_failed)
