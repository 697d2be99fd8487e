"""Comparisons as records: the list of them, and the page of one."""

from dataclasses import replace
from pathlib import PurePath

from hermes.portal.domains.agents.baselines import Pairing, choices_note, find_pairing, offered, run
from hermes.portal.domains.agents.change_records import absent_record, change_record
from hermes.portal.domains.agents.comparison import LOST, Comparison, safe_name
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Count, Field, Link, Record, Source, Status
from hermes.portal.paging import paged
from hermes.portal.readers.agents.airlock import is_quarantine
from hermes.portal.readers.agents.archived import read_archived
from hermes.portal.readers.agents.profiles import credential_names
from hermes.portal.readers.agents.snapshots import StateSnapshot
from hermes.portal.readers.memory.backups import Backup
from hermes.portal.sources.context import Context
from hermes.portal.sources.credentials import is_credential
from hermes.portal.sources.files import source
from hermes.portal.sources.home import Profile
from hermes.portal.text.urls import url

SECTIONS = ("changes", "absent", "credentials")
_CHANGE_RULE = "Facts that differ; what only the other profile has is listed apart"
_FLAG_RULE = (
    "a loss, a new endpoint, provider, MCP server, plugin, script, job or credential file, "
    "altered instructions, or looser approvals or protection"
)


def comparisons_collection(context: Context, name: str = "") -> Collection:
    """Quarantine profiles first, then the newest snapshots, then the newest backups."""
    profiles = (each for each in context.profiles() if name in ("", each.name))
    found = [pairing for each in profiles for pairing in offered(context, each)]
    found.sort(key=lambda e: (e.kind != "profile", e.kind == "backup", -(e.taken_at or 0)))
    return Collection.of(
        paged(found, lambda pairing: _comparison_row(context, pairing)),
        "comparisons: each airlock-* profile against default, each profile against its snapshots "
        "and backups",
        heading="Comparison",
        empty="There is no snapshot, backup or airlock-* profile yet. `hermes backup` makes a "
        "backup, and any profile's page can compare it with another profile.",
    )


def title_of(pairing: Pairing) -> str:
    name, baseline = pairing.profile.name, pairing.baseline
    if isinstance(baseline, Profile):
        return f"{name} against {pairing.against}"
    if isinstance(baseline, StateSnapshot) and baseline.label:
        return f"{name} since its “{baseline.label}” snapshot"
    return f"{name} since its {pairing.kind} {pairing.against}"


def comparison_page(context: Context, profile: Profile, against: str) -> Detail:
    if not (pairing := find_pairing(context, profile, against)):
        return _unknown_baseline(profile.name, against, choices_note(context, profile, against))
    found, name = run(context, pairing), profile.name
    baseline = pairing.against if pairing.kind == "profile" else f"the {pairing.kind}"
    record = Record(
        name,
        title_of(pairing),
        f"Lines marked + are in {name} now; lines marked - are in {baseline}.",
        badges=["quarantine" if is_quarantine(pairing.profile) else ""],
        status=_verdict(found),
        href=pairing.href,
        fields=[
            *_figures(pairing, found),
            *_losses(pairing, found),
            Field("compared", "Compared", list(found.compared)),
            Field("not_compared", "Not compared", list(found.skipped) or None),
        ],
    )
    parts = [
        Part("changes", "Changes", lambda: _changes(pairing, found)),
        Part("credentials", "Credential files", lambda: _credential_files(context, pairing)),
    ]
    if pairing.kind == "profile":
        parts.insert(1, Part("absent", f"Only in {baseline}", lambda: _absent(pairing, found)))
    sources: list[Source] = [source(name, pairing.profile.path)]
    sources.append(source(pairing.against, pairing.baseline.path))
    whole = [replace(each, narrowed=False) for each in parts]  # `against` hides no record
    return Detail(record, whole, name, [Link(url("agents", name), name)], sources)


def _unknown_baseline(name: str, against: str, note: str) -> Detail:
    """Unavailable rather than empty, which would read as "nothing changed"."""
    count = Count(None, "unavailable -- there is nothing by that name to compare with")
    missing = Collection(count, incomplete=[note])
    record = Record(name, f"{name} against {against}", href=url("agents", name))
    parts = [
        Part("changes", "Changes", lambda: missing),
        Part("credentials", "Credential files", lambda: missing),
    ]
    return Detail(record, parts, name, [Link(record.href, name)])


def _comparison_row(context: Context, pairing: Pairing) -> Record:
    """A backup is unpacked only for its own page."""
    if isinstance(backup := pairing.baseline, Backup):
        found, said = Comparison((), (), {}), [backup.problem.cause] if backup.problem else []
        status = Status("unreadable", "warn") if said else Status("open to compare", "idle")
    else:
        found = context.cache.get(
            ("comparison", pairing.id), lambda: run(context, pairing), max_age=2.0
        )
        flags = dict.fromkeys(flag for change in found.changes for flag in change.flags)
        said = [*flags, *(f"{each.path.name} was not compared" for each in found.skipped.values())]
        status = _verdict(found)
    return Record(
        pairing.id,
        title_of(pairing),
        " · ".join(said),
        status=status,
        href=pairing.href,
        fields=_figures(pairing, found),
    )


def _figures(pairing: Pairing, found: Comparison) -> list[Field]:
    def count(key: str, label: str, value: int, hint: str) -> Field:
        known = value if found.compared else None
        shown = f"{value:,}+" if found.compared and found.skipped else ""
        return Field(key, label, known, "count", f"{pairing.href}#changes", hint=hint, shown=shown)

    return [
        Field("profile", "Profile", pairing.profile.name, column=False),
        Field("against", "Against", pairing.against, column=False),
        Field("kind", "Kind", pairing.kind, column=False),
        count("changes", "Changes", len(found.changes), _CHANGE_RULE),
        count("flagged", "Flagged", found.flagged, f"Changes that bring {_FLAG_RULE}"),
        Field("taken_at", "Taken", pairing.taken_at, "time"),
    ]


def _losses(pairing: Pairing, found: Comparison) -> list[Field]:
    loss = found.loss
    sessions, messages, usd = (len(loss.sessions), *loss[1:]) if loss else (None, None, None)
    figures = [
        Field("lost_sessions", "Sessions lost", sessions, "count"),
        Field("lost_messages", "Messages lost", messages, "count"),
        Field(
            "lost_cost_usd",
            "Spend lost",
            usd,
            "money",
            hint="Estimated cost that is no longer recorded.",
        ),
    ]
    return [] if pairing.kind == "profile" else figures


def _verdict(found: Comparison) -> Status:
    if any(LOST in each.flags for each in found.changes):
        return Status("has losses", "bad")
    if found.flagged:
        return Status("worth a look", "warn")
    differs = found.changes or found.absent
    if found.skipped or (found.notes and not differs):
        return Status("incomplete", "warn")
    return Status("changed", "info") if differs else Status("no change", "ok")


def _changes(pairing: Pairing, found: Comparison) -> Collection:
    notes = [f"{error}, so it is not compared." for error in found.skipped.values()]
    if not found.compared:
        return Collection(Count(None, "unavailable -- nothing could be compared"), incomplete=notes)
    numbered = list(enumerate(found.changes, 1))
    rule = f"differences in {', '.join(found.compared)}, flagged ones first"
    return Collection(
        Count(len(numbered), rule, at_least=bool(found.skipped)),
        paged(numbered, lambda pair: change_record(*pair)),
        description="A snapshot holds no memory, skills or scripts. A backup does."
        if pairing.kind == "snapshot"
        else "",
        extra_counts=[Count(found.flagged, f"flagged: {_FLAG_RULE}", bool(found.skipped))],
        notes=found.notes,
        incomplete=notes,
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


def _credential_files(context: Context, pairing: Pairing) -> Collection:
    now, baseline = credential_names(pairing.profile), pairing.baseline
    if isinstance(baseline, Profile):
        then = credential_names(baseline)
    elif baseline.problem:
        raise baseline.problem.again()
    else:
        names = (
            baseline.files
            if isinstance(baseline, StateSnapshot)
            else read_archived(context, baseline, pairing.profile).sizes
        )
        tops = {"".join(name.partition("/")[:2]) for name in names}
        then = [e for e in tops if is_credential(PurePath(e)) and not e.endswith(".lock")]

    def record(name: str) -> Record:
        fields = [
            Field("in_profile", f"In {pairing.profile.name}", name in now),
            Field(
                "in_baseline",
                f"In {pairing.against}" if pairing.kind == "profile" else f"In the {pairing.kind}",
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
