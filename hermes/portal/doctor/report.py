"""What an examination found, and its two written forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hermes.portal.model import Observation
from hermes.portal.text.mask import mask, one_line
from hermes.portal.text.numbers import plural

SAMPLED_ROWS = 100
NOT_COVERED = (
    "A column or key that keeps its name and changes its meaning or its unit.",
    f"Rows other than the first and last {SAMPLED_ROWS} of a table: this is no integrity check.",
    "The shape of JSON inside a cell, such as a message's tool calls.",
    "The loss of a table or column that some release lacks, which looks like an older store.",
    "Files that hold credentials, which are never opened.",
)
_ON_DRIFT = (
    "Pages show what they cannot read as unknown. Restore a damaged file from a backup; "
    "if Hermes was upgraded, look for a newer Hermes Portal. Nothing was changed."
)


@dataclass(frozen=True)
class Remark:
    """An observation, with the profile that it concerns and the domain that reads the source."""

    observation: Observation
    profile: str
    domain: str
    path: Path | None = None


@dataclass(frozen=True)
class StoreSummary:
    source: str
    path: Path
    readable: bool = False
    tables: Sequence[str] = ()
    version: str = ""


@dataclass(frozen=True)
class Report:
    root: Path
    remarks: Sequence[Remark]  # worst first
    stores: Sequence[StoreSummary] = ()

    @property
    def drift(self) -> list[Remark]:
        return self.graded("drift")

    @property
    def ok(self) -> bool:
        return not self.drift

    def graded(self, severity: str) -> list[Remark]:
        return [each for each in self.remarks if each.observation.severity == severity]


def report_document(report: Report) -> dict[str, object]:
    hints = {
        mask(f"{each.source} schema version"): mask(each.version)
        for each in report.stores
        if each.version
    }
    return {
        "drift": [_finding(each) for each in report.drift],
        "findings": [_finding(each) for each in report.remarks],
        "hermes_root": mask(str(report.root)),
        "hints": hints | ({"what to do": _ON_DRIFT} if _has_drifted(report) else {}),
        "not_covered": NOT_COVERED,
        "ok": report.ok,
        "stores": [
            {
                "path": mask(str(each.path)),
                "readable": each.readable,
                "source": mask(each.source),
                "tables": [mask(name) for name in each.tables],
                "version": mask(each.version),
            }
            for each in report.stores
        ],
    }


def report_text(report: Report) -> str:
    """The verdict comes last, with drift just above it, where a terminal leaves them in view."""
    stores = [
        f"{each.source}: {plural(len(each.tables), 'table')}"
        + (each.version and f", schema version {each.version}")
        for each in report.stores
        if each.readable
    ]
    blocks = {
        "Stores read": stores,
        "Not covered": NOT_COVERED,
        "Notes": [_line(each) for each in report.graded("info")],
        "Warnings": [_line(each) for each in report.graded("warn")],
        "Drift": [_line(each) for each in report.drift],
    }
    lines: list[str] = [one_line(mask(f"Hermes root: {report.root}"))]
    for heading, items in blocks.items():
        # One line each, so that a name from the home cannot pass for a line of ours.
        lines += ["", heading, *(f"  {one_line(mask(item))}" for item in items)] if items else []
    warnings = plural(len(report.graded("warn")), "warning")
    found = f"Drift in {plural(len(report.drift), 'place')}" if report.drift else "No drift"
    verdict = (
        f"{found}; {warnings}." if report.ok or _has_drifted(report) else "Nothing to examine."
    )
    return "\n".join([*lines, "", verdict, *([_ON_DRIFT] if _has_drifted(report) else []), ""])


def _has_drifted(report: Report) -> bool:
    """False when the only fault is that there is no home."""
    return any(each.domain for each in report.drift)


def _finding(remark: Remark) -> dict[str, str]:
    return {key: mask(value) for key, value in sorted(remark.observation._asdict().items())}


def _line(remark: Remark) -> str:
    _, source, subject, detail = remark.observation
    return f"{source}: {detail}" if source.endswith(subject) else f"{source}: {subject}: {detail}"
