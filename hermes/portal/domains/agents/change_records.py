"""One change as a record: the lines of a diff, or a row for what only the baseline has."""

from collections.abc import Iterator

from hermes.portal.domains.agents.comparison import LOST, Area, Change, Fact
from hermes.portal.domains.agents.diffs import UNSEEN, file_diff
from hermes.portal.model import Field, Record, Status, Tone
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.numbers import plural

MAX_SHOWN_CHARS = 4000
MAX_SHOWN_FILES = 40
MAX_DIFF_LINES = 500
AREA_WORDS: dict[Area, str] = {
    "config": "setting",
    "jobs": "job",
    "plugins": "plugin",
    "scripts": "script",
    "skills": "skill",
    "memory": "memory",
    "credentials": "credential file",
    "instructions": "instructions",
    "sessions": "history",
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
    lost = LOST in change.flags
    return Record(
        f"change-{number}",
        change.fact.title,
        "Its value is withheld, as it could hold a key." if change.fact.by_name_only else "",
        badges=[AREA_WORDS[change.area], change.verb if change.flags and not lost else ""],
        status=Status(", ".join(change.flags) or change.verb, "bad" if lost else tone),
        format="diff",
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
    unseen = change.verb == "changed" and before.hidden != after.hidden and not after.by_name_only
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
    yield from _file_lines(before, after) if change.after else ()
    if unseen:
        yield UNSEEN


def _marked(sign: str, label: str, text: str) -> list[str]:
    lines = (f"{label}: {text}" if label and text else text).splitlines()
    return [f"{sign} {line}" for line in lines]


def _file_lines(before: Fact, after: Fact) -> Iterator[str]:
    every = sorted({*before.files, *after.files})
    names = [name for name in every if before.files.get(name) != after.files.get(name)]
    room = MAX_DIFF_LINES
    for name in names[:MAX_SHOWN_FILES]:
        old, new = before.files.get(name), after.files.get(name)
        verb = "edited" if old and new else "added" if new else "removed"
        yield from _marked(" ", "", f"=== {name} ({verb}) ===" if name else "")
        lines = list(file_diff(old, new)) if new else []
        yield from (mask(each, MAX_SHOWN_CHARS) for each in lines[:room])
        if len(lines) > room:
            yield f"  and {plural(len(lines) - room, 'more line')}"
        room = max(0, room - len(lines))
    if len(names) > MAX_SHOWN_FILES:
        yield f"  and {plural(len(names) - MAX_SHOWN_FILES, 'more file')}"
