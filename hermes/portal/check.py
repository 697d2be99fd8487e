"""What `hermes-portal check` prints, and its exit code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hermes.portal.domains import Registry
from hermes.portal.domains.agents.comparison.changes import LOST, Change, Comparison
from hermes.portal.domains.agents.comparison.views import (
    AREA_WORDS,
    Pairing,
    change_record,
    run,
    title_of,
)
from hermes.portal.model import Record
from hermes.portal.pages.attention import SEVERITIES, Attention, findings_collection
from hermes.portal.render.as_json import to_json
from hermes.portal.render.as_text import findings_text, lines_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import decode
from hermes.portal.text.mask import mask, mask_generated, preview
from hermes.portal.text.numbers import plural

Earlier = Mapping[str, Mapping[str, Any]]  # an earlier report's findings, by key
_OWN_FIELDS = ("key", "kind", "profile", "cause", "command")


class Outcome(NamedTuple):
    text: str
    document: str  # the JSON
    failed: bool


def read_earlier(path: Path) -> Earlier:
    """A missing or empty file is a first run. Raises `ValueError` with the cause."""
    try:
        text = decode(path.read_bytes()).strip()
        found = json.loads(text)["findings"] if text else []
        return {each["values"].get("key", ""): each for each in found}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(f"{path} is not the output of check --json") from None


def outcome(
    registry: Registry, attention: Attention, fail_on: str, earlier: Earlier | None
) -> Outcome:
    """With an `earlier` report, only what has changed is told, and only what is new can fail."""
    whole = findings_collection(registry, attention)
    told = records = list(map(for_sending, whole.rows))
    errors, warnings = (sum(e.values["severity"] == s for e in records) for s in SEVERITIES[:2])
    if earlier is None:
        tally = f"{plural(errors, 'error')}, {plural(warnings, 'warning')}."
        text = findings_text(records) + lines_text([tally if errors or warnings else whole.empty])
    else:
        told = [each for each in records if _is_new(each, earlier)]
        text = findings_text(told) + lines_text(_ended(earlier, records))
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    document = {"ok": not errors, "errors": errors, "warnings": warnings, "findings": records}
    document |= {"checked": list(attention.checked), "left_out": attention.left_out}
    return Outcome(text, to_json(document), any(e.values["severity"] in failing for e in told))


def for_sending(record: Record) -> Record:
    """Its key, its address and its command are the portal's own, and stay whole."""
    fields = [
        field._replace(value=mask_generated(field.value))
        if isinstance(field.value, str) and field.key not in _OWN_FIELDS
        else field
        for field in record.fields
    ]
    title, subtitle = mask_generated(record.title), mask_generated(record.subtitle)
    body = record.body if "command" in record.values else mask_generated(record.body)
    children = list(map(for_sending, record.children))
    return replace(
        record, title=title, subtitle=subtitle, body=body, fields=fields, children=children
    )


def _is_new(record: Record, earlier: Earlier) -> bool:
    """Trouble that has grown worse is new too."""
    before = earlier.get(str(record.values["key"]), {}).get("values", {}).get("severity")
    now = SEVERITIES.index(str(record.values["severity"]))
    return before not in SEVERITIES or now < SEVERITIES.index(before)


def _ended(earlier: Earlier, records: Sequence[Record]) -> list[str]:
    present = {each.values["key"] for each in records}
    unreadable = {e.values["profile"] for e in records if e.values["kind"] == "source_unreadable"}
    lines = []
    for key, each in earlier.items():
        values = each["values"]
        # A past event that has left the period was not put right.
        if key and key not in present and not values.get("happened_at"):
            word = "unknown" if values.get("profile") in unreadable else "resolved"
            lines.append(
                f"{word:<9}  {values.get('kind')} [{values.get('profile')}] {each.get('title')}"
            )
    return lines


class ComparisonOutcome(NamedTuple):
    text: str
    document: str  # the JSON
    failed: bool
    incomplete: bool


def outcome_against(context: Context, pairing: Pairing) -> ComparisonOutcome:
    found = run(context, pairing)
    flagged = [each for each in found.changes if each.flags]
    losses = sum(LOST in each.flags for each in flagged)
    gaps = [f"{area}: {error}" for area, error in found.skipped.items()]
    counts = {"losses": losses, "flags": len(flagged) - losses}
    lines = [
        *map(_line, flagged),
        *(f"{'unknown':<9}  {each}" for each in gaps),
        *(f"{'note':<9}  {each}" for each in found.notes),
        f"{title_of(pairing)}: {_tally(found, losses)}",
        f"Compared: {', '.join(found.compared) or 'nothing'}. See {pairing.href}",
    ]
    document = {
        "ok": not (flagged or gaps),
        "profile": pairing.profile.name,
        "against": pairing.against,
        **counts,
        "compared": list(found.compared),
        "not_compared": [mask(each) for each in gaps],
        "notes": [mask(each) for each in found.notes],
        "changes": [
            for_sending(change_record(number, each)) for number, each in enumerate(flagged, 1)
        ],
    }
    return ComparisonOutcome(
        lines_text(map(mask_generated, lines)), to_json(document), bool(flagged), bool(gaps)
    )


def _tally(found: Comparison, losses: int) -> str:
    flags, others = found.flagged - losses, len(found.changes) - found.flagged
    counts = plural(losses, "loss", "losses"), plural(flags, "flag"), plural(others, "other change")
    return f"{', '.join(counts)}{' in what could be compared' if found.skipped else ''}."


def _line(change: Change) -> str:
    what = change.fact.title
    if change.area != "sessions":
        what = f"{AREA_WORDS[change.area]} {what}"
    if change.area == "memory":
        what += f": {preview(change.fact.shown[''], 70)}"
    if LOST in change.flags:
        return f"{'lost':<9}  {what}"
    return f"{'flag':<9}  {', '.join(change.flags)}: {what}"
