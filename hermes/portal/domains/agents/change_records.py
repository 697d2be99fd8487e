"""One change as a record: the lines of a diff, or a row for what only the baseline has."""

from collections.abc import Iterator

from hermes.portal.domains.agents.comparison import Area, Change, Fact
from hermes.portal.model import Field, Record, Status, Tone
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.numbers import plural

MAX_SHOWN_CHARS = 4000
MAX_SHOWN_FILES = 40
_AREA_WORDS: dict[Area, str] = {
    "config": "setting",
    "jobs": "job",
    "plugins": "plugin",
    "scripts": "script",
    "skills": "skill",
    "memory": "memory",
    "credentials": "credential file",
}


def absent_record(number: int, change: Change) -> Record:
    shown = change.fact.shown
    about = next((shown[key] for key in ("", "description", "prompt", "model") if key in shown), "")
    return Record(
        f"absent-{number}",
        change.fact.title,
        preview(about),
        href=change.fact.href,
        fields=[Field("area", "Area", change.area)],
    )


def change_record(number: int, change: Change) -> Record:
    tone: Tone = "warn" if change.flags else "idle" if change.verb == "removed" else "info"
    return Record(
        f"change-{number}",
        change.fact.title,
        badges=[_AREA_WORDS[change.area], change.verb if change.flags else ""],
        status=Status(", ".join(change.flags) or change.verb, tone),
        body="\n".join(_lines(change)),
        href=change.fact.href,
        group=change.area,
        fields=[
            Field("area", "Area", change.area, column=False),
            Field("change", "Change", change.verb, column=False),
            Field("flagged", "Flagged", bool(change.flags), column=False),
            Field("flags", "Flags", change.flags, column=False),
        ],
    )


def _lines(change: Change) -> Iterator[str]:
    before, after = change.before or Fact("", ""), change.after or Fact("", "")
    unseen = change.verb == "changed" and before.hidden != after.hidden
    for label in {**after.shown, **before.shown}:
        raw = before.shown.get(label, ""), after.shown.get(label, "")
        if label == "name" and (raw[0] == raw[1] or change.verb != "changed"):
            continue  # the title says it
        # Masked whole, since a secret can span lines.
        old, new = (mask(text, MAX_SHOWN_CHARS) for text in raw)
        if old != new:
            yield from (*_marked("-", label, old), *_marked("+", label, new))
        else:
            yield from _marked(" ", label, mask(raw[1], 200))
            unseen |= raw[0] != raw[1]
    files = list(_file_lines(before, after)) if change.after else []
    yield from files[:MAX_SHOWN_FILES]
    if len(files) > MAX_SHOWN_FILES:
        yield f"  and {plural(len(files) - MAX_SHOWN_FILES, 'more file')}"
    if unseen:
        yield "  It differs in a part that is not shown."


def _marked(sign: str, label: str, text: str) -> list[str]:
    lines = (f"{label}: {text}" if label and text else text).splitlines()
    return [f"{sign} {line}" for line in lines]


def _file_lines(before: Fact, after: Fact) -> Iterator[str]:
    for name in sorted({*before.files, *after.files}):
        if name not in after.files:
            yield from _marked("-", "file", name)
        elif name not in before.files:
            yield from _marked("+", "file", name)
        elif before.files[name] != after.files[name]:
            yield from _marked("+", "edited", name)
