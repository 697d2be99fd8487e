"""Comparisons as records: the list of them, and the page of one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from hermes.portal.domains.agents.baselines import Pairing, run
from hermes.portal.domains.agents.change_records import absent_record, change_record
from hermes.portal.domains.agents.comparison import Comparison, safe_name
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Count, Field, Link, Record, Source, Status
from hermes.portal.paging import paged
from hermes.portal.readers.agents.airlock import is_quarantine
from hermes.portal.readers.agents.profiles import credential_names
from hermes.portal.sources.context import Context
from hermes.portal.sources.credentials import is_credential
from hermes.portal.sources.files import source
from hermes.portal.sources.home import Profile
from hermes.portal.text.urls import url

SECTIONS = ("changes", "absent", "credentials")
_CHANGE_RULE = "Allow-listed facts that differ; what only the other profile has is listed apart"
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
        badges=["quarantine" if is_quarantine(pairing.profile) else ""],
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
    if not pairing.snapshot:
        parts.insert(1, Part("absent", f"Only in {baseline}", lambda: _absent(pairing, found)))
    sources: list[Source] = [source(name, pairing.profile.path)]
    sources.append(source(pairing.against, pairing.baseline.path))
    whole = [replace(each, narrowed=False) for each in parts]  # `against` hides no record
    return Detail(record, whole, name, [Link(url("agents", name), name)], sources)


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
        count("changes", "Changes", len(found.changes), _CHANGE_RULE),
        count("flagged", "Flagged", found.flagged, f"Changes that bring {_FLAG_RULE}"),
        Field("taken_at", "Snapshot taken", taken, "time"),
    ]


def _verdict(found: Comparison) -> Status:
    if found.flagged:
        return Status("worth a look", "warn")
    differs = found.changes or found.absent
    if found.skipped or (found.notes and not differs):
        return Status("incomplete", "warn")
    return Status("changed", "info") if differs else Status("no change", "ok")


def _changes(pairing: Pairing, found: Comparison) -> Collection:
    notes = [f"{error}, so it is not compared." for error in found.skipped.values()]
    if not found.compared:
        return Collection(Count(None, "unavailable -- nothing could be compared"), notes=notes)
    numbered = list(enumerate(found.changes, 1))
    rule = f"differences in allow-listed {', '.join(found.compared)}, flagged ones first"
    return Collection(
        Count(len(numbered), rule, at_least=bool(found.skipped)),
        paged(numbered, lambda pair: change_record(*pair)),
        description="A snapshot is compared by its config.yaml and jobs.json only."
        if pairing.snapshot
        else "",
        extra_counts=[Count(found.flagged, f"flagged: {_FLAG_RULE}", bool(found.skipped))],
        notes=[*notes, *found.notes],
        display="diff",
        empty="Nothing is new or altered."
        if found.absent
        else "Nothing that was compared differs.",
    )


def _absent(pairing: Pairing, found: Comparison) -> Collection:
    rule = f"facts of {pairing.against} that {pairing.profile.name} lacks, flagged ones aside"
    return Collection(
        Count(len(found.absent) if found.compared else None, rule, bool(found.skipped)),
        paged(list(enumerate(found.absent, 1)), lambda pair: absent_record(*pair)),
        empty=f"{pairing.profile.name} lacks nothing that was compared.",
    )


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
