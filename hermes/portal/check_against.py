"""What `hermes-portal check --against` prints, and whether it fails."""

from typing import NamedTuple

from hermes.portal.check import for_sending
from hermes.portal.domains.agents.baselines import Pairing, run
from hermes.portal.domains.agents.change_records import AREA_WORDS, change_record
from hermes.portal.domains.agents.changes import title_of
from hermes.portal.domains.agents.comparison import LOST, Change, Comparison
from hermes.portal.render.as_json import to_json
from hermes.portal.render.as_text import lines_text
from hermes.portal.sources.context import Context
from hermes.portal.text.mask import mask, mask_generated, preview
from hermes.portal.text.numbers import plural


class Outcome(NamedTuple):
    text: str
    document: str  # the JSON
    failed: bool
    incomplete: bool


def outcome(context: Context, pairing: Pairing) -> Outcome:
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
    return Outcome(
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
