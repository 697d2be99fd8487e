"""Comparisons as records: the list of them, and the page of one."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from hermes.portal.domains.agents.baselines import Pairing, run
from hermes.portal.domains.agents.comparison import Area, Change, Comparison, Fact, safe_name
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Count, Field, Link, Record, Source, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.readers.airlock import is_quarantine
from hermes.portal.readers.profiles import credential_names
from hermes.portal.sources.context import Context
from hermes.portal.sources.credentials import is_credential
from hermes.portal.sources.files import source
from hermes.portal.sources.home import Profile
from hermes.portal.text.mask import mask
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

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
_FLAG_RULE = (
    "a new endpoint, provider, MCP server, plugin, script, job or credential file, "
    "or looser approvals or protection"
)


def comparisons_collection(found: Sequence[tuple[Pairing, Comparison]]) -> Collection:
    return Collection.of(
        paged(found, lambda pair: _comparison_row(*pair)),
        "comparisons: each airlock-* profile against default, each profile against its snapshots",
        heading="Comparison",
        empty="There is no state snapshot or airlock-* profile yet. `hermes backup --quick` takes "
        "a snapshot, and any profile's page can compare it with another profile.",
    )


def title_of(pairing: Pairing) -> str:
    if snapshot := pairing.snapshot:
        which = f"“{snapshot.label}” snapshot" if snapshot.label else f"snapshot {snapshot.id}"
        return f"{pairing.profile.name} since its {which}"
    return f"{pairing.profile.name} against {pairing.against}"


def comparison_page(context: Context, pairing: Pairing) -> Detail:
    found, name = run(context, pairing), pairing.profile.name
    baseline = f"the snapshot {pairing.against}" if pairing.snapshot else pairing.against
    record = Record(
        name,
        title_of(pairing),
        f"Lines marked + are in {name} now; lines marked - are in {baseline}.",
        badges=["quarantine" * is_quarantine(pairing.profile)],
        status=_verdict(found),
        href=pairing.href,
        fields=[
            *_figures(pairing, found),
            Field("compared", "Compared", list(found.compared)),
            Field("not_compared", "Not compared", list(found.skipped) or None),
        ],
    )
    parts = [
        Part("changes", "Changes", lambda: _changes(pairing, found)),
        Part("credentials", "Credential files", lambda: _credential_files(pairing)),
    ]
    sources: list[Source] = [source(name, pairing.profile.path)]
    sources.append(source(pairing.against, pairing.baseline.path))
    return Detail(record, parts, name, [Link(url("agents", name), name)], sources)


def unknown_baseline(name: str, against: str, known: Sequence[Pairing]) -> Detail:
    """Unavailable rather than empty, which would read as "nothing changed"."""
    choices = ", ".join(each.against for each in known) or "nothing yet"
    note = f"{against!r} is neither another profile nor a snapshot of {name}. It can be compared "
    count = Count(None, "unavailable -- there is nothing by that name to compare with")
    missing = Collection(count, notes=[f"{note}with: {choices}."])
    record = Record(name, f"{name} against {against}", href=url("agents", name))
    parts = [
        Part("changes", "Changes", lambda: missing),
        Part("credentials", "Credential files", lambda: missing),
    ]
    return Detail(record, parts, name, [Link(record.href, name)])


def _comparison_row(pairing: Pairing, found: Comparison) -> Record:
    flags = dict.fromkeys(flag for change in found.changes for flag in change.flags)
    said = [*flags, *(f"{error.path.name} was not compared" for error in found.skipped.values())]
    figures = [each._replace(column=each.unit != "text") for each in _figures(pairing, found)]
    return Record(
        pairing.id,
        title_of(pairing),
        " · ".join(said),
        status=_verdict(found),
        href=pairing.href,
        fields=figures,
    )


def _figures(pairing: Pairing, found: Comparison) -> list[Field]:
    def count(key: str, label: str, value: int, hint: str) -> Field:
        known = value if found.compared else None
        shown = f"{value:,}+" if found.compared and found.skipped else ""
        return Field(key, label, known, "count", f"{pairing.href}#changes", hint=hint, shown=shown)

    taken = pairing.snapshot.taken_at if pairing.snapshot else None
    return [
        Field("profile", "Profile", pairing.profile.name, href=url("agents", pairing.profile.name)),
        Field("against", "Against", pairing.against),
        Field("kind", "Kind", "snapshot" if pairing.snapshot else "profile"),
        count("changes", "Changes", len(found.changes), "Allow-listed facts that differ"),
        count("flagged", "Flagged", found.flagged, f"Changes that bring {_FLAG_RULE}"),
        Field("taken_at", "Snapshot taken", taken, "time"),
    ]


def _verdict(found: Comparison) -> Status:
    if found.flagged:
        return Status("worth a look", "warn")
    if found.skipped:
        return Status("incomplete", "warn")
    return Status("changed", "info") if found.changes else Status("no change", "ok")


def _changes(pairing: Pairing, found: Comparison) -> Collection:
    notes = [f"{error}, so it is not compared." for error in found.skipped.values()]
    if not found.compared:
        return Collection(Count(None, "unavailable -- nothing could be compared"), notes=notes)
    numbered = list(enumerate(found.changes, 1))
    rule = f"differences in allow-listed {', '.join(found.compared)}, flagged ones first"
    return Collection(
        Count(len(numbered), rule, at_least=bool(found.skipped)),
        paged(numbered, lambda pair: _change(*pair)),
        description="A snapshot is compared by its config.yaml and jobs.json only."
        * bool(pairing.snapshot),
        extra_counts=[Count(found.flagged, f"flagged: {_FLAG_RULE}", bool(found.skipped))],
        notes=[*notes, *found.notes],
        display="diff",
        empty="Nothing that was compared differs.",
    )


def _change(number: int, change: Change) -> Record:
    tone: Tone = "warn" if change.flags else "idle" if change.verb == "removed" else "info"
    return Record(
        f"change-{number}",
        change.fact.title,
        badges=[_AREA_WORDS[change.area], change.verb * bool(change.flags)],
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
        # Masked whole, since a secret can span lines.
        old, new = (mask(text, MAX_SHOWN_CHARS) for text in raw)
        if old != new:
            yield from (*_marked("-", label, old), *_marked("+", label, new))
        elif label != "name":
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


def _credential_files(pairing: Pairing) -> Collection:
    now = credential_names(pairing.profile)
    if isinstance(pairing.baseline, Profile):
        then = credential_names(pairing.baseline)
    elif pairing.baseline.problem:
        raise pairing.baseline.problem.again()
    else:
        listed = (name for name in pairing.baseline.files if is_credential(PurePath(name)))
        then = ["".join(name.partition("/")[:2]) for name in listed]

    def record(name: str) -> Record:
        fields = [
            Field("in_profile", f"In {pairing.profile.name}", name in now),
            Field(
                "in_baseline",
                "In the snapshot" if pairing.snapshot else f"In {pairing.against}",
                name in then,
            ),
        ]
        return Record(safe_name(name), name, fields=fields)

    return Collection.of(
        paged(sorted({*now, *then}), record),
        "credential files and folders on either side",
        description="By name only: they are never opened, so their content may differ.",
        heading="File",
        empty="Neither side has one.",
    )
