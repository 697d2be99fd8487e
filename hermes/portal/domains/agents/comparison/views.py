"""What a profile can be compared against: the list of comparisons, and the page of one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

from hermes.portal.domains.agents.comparison.changes import (
    LOST,
    UNSEEN,
    Area,
    Change,
    Comparison,
    Fact,
    compare,
    file_diff,
    holdings_at,
    safe_name,
    with_losses,
)
from hermes.portal.domains.agents.comparison.facts import (
    backup_facts,
    profile_facts,
    read_archived,
    snapshot_facts,
)
from hermes.portal.domains.agents.reader.profiles import credential_names, is_quarantine
from hermes.portal.domains.memory.reader.backups import (
    Backup,
    StateSnapshot,
    read_backups,
    state_snapshots,
)
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Finding,
    Link,
    Record,
    Status,
    Tone,
    paged,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import is_credential, source
from hermes.portal.sources.home import Profile
from hermes.portal.store.session_table import last_table
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import DAY
from hermes.portal.text.urls import url

STALE_DAYS = 30
NEW_HOME_DAYS = 7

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
_KINDS = {Profile: "profile", StateSnapshot: "snapshot", Backup: "backup"}
_CHANGE_RULE = "Facts that differ; what only the other profile has is listed apart"
_FLAG_RULE = (
    "a loss, a new endpoint, provider, MCP server, plugin, script, job, sender or credential file, "
    "altered instructions, or looser approvals or protection"
)


def backups_of(context: Context, profile: Profile) -> list[Backup]:
    """Newest first: those that hold the profile, and those that cannot be read."""
    try:
        found = read_backups(context, profile.root)
    except Unreadable:
        return []  # the memory domain reports a folder that cannot be listed
    return [backup for backup in found if backup.problem or profile.own_name in backup.profiles]


def backup_findings(context: Context) -> Iterator[Finding]:
    """A synced copy is left out, as `hermes backup` writes outside the folder that is synced."""
    for root in (root for root in context.roots() if not root.is_copy):
        now, own = (
            context.now(),
            [profile for profile in context.profiles() if profile.root == root],
        )
        sound = (backup.taken_at for backup in backups_of(context, root) if not backup.problem)
        if taken_at := next(sound, None):
            due = taken_at + STALE_DAYS * DAY
            title = f"The newest backup is {(now - taken_at) // DAY:,.0f} days old"
        else:
            due, title = _first_used(context, own) + NEW_HOME_DAYS * DAY, "No backup was found"
        if now > due:
            yield Finding(
                "backup_stale",
                "info",
                root.name,
                title,
                url("agents", collection="changes"),
                "Only `backups/` and `~/hermes-backup-*.zip` are looked at. A state snapshot does "
                "not count, as it holds no memory, skills or scripts.",
                due,
                "Make one, unless you back this home up in another way.",
                context.hermes_command(root, "backup"),
                subject="backup",
                read_from=[root.path / "backups", *(profile.store_path for profile in own)],
            )


def _first_used(context: Context, profiles: list[Profile]) -> float:
    # The snapshot of this domain has just read each table.
    tables = (last_table(context, profile) for profile in profiles)
    oldest = (table.sessions[table.lineage.newest_first[-1]] for table in tables if table.sessions)
    return min((session.started_at or context.now() for session in oldest), default=context.now())


@dataclass(frozen=True)
class Pairing:
    """A profile as it is now, and what it is compared with."""

    profile: Profile
    baseline: Profile | StateSnapshot | Backup

    @property
    def kind(self) -> str:
        return _KINDS[type(self.baseline)]

    @property
    def taken_at(self) -> float | None:
        return None if isinstance(self.baseline, Profile) else self.baseline.taken_at

    @property
    def against(self) -> str:
        """The value of `?against=`."""
        return safe_name(self.baseline.name)

    @property
    def id(self) -> str:
        return f"{self.profile.name}/{self.against}"

    @property
    def href(self) -> str:
        return url("agents", self.profile.name, against=self.against)


def find_pairing(context: Context, profile: Profile, against: str) -> Pairing | None:
    """A backup also goes by its file's name, and any of them by its path."""
    for pairing in _every(context, profile):
        path = pairing.baseline.path
        file_name = path.name if pairing.kind == "backup" else None
        if against.rstrip("/") in (pairing.against, str(path), file_name):
            return pairing
    return None


def choices_note(context: Context, profile: Profile, against: str) -> str:
    choices = ", ".join(pairing.against for pairing in _every(context, profile)) or "nothing yet"
    return (
        f"{against!r} is not another profile, a snapshot or a backup of {profile.name}. "
        f"It can be compared with: {choices}."
    )


def offered(context: Context, profile: Profile) -> list[Pairing]:
    """A quarantine profile against its home's default, and any profile against its own past."""
    production = [Pairing(profile, profile.root)] if is_quarantine(profile) else []
    return production + _earlier(context, profile)


def run(context: Context, pairing: Pairing) -> Comparison:
    profile, baseline = pairing.profile, pairing.baseline
    if isinstance(baseline, Profile):
        found = compare(profile_facts(context, baseline), profile_facts(context, profile))
        return found.with_absent_apart()
    if isinstance(baseline, StateSnapshot):
        then, now = snapshot_facts(context, baseline, profile)
        holdings, sizes = holdings_at(context, baseline.path / "state.db"), baseline.files
    else:
        try:
            archived = read_archived(context, baseline, profile)
        except Unreadable as error:
            return Comparison((), (), {"config": error})
        then, now = backup_facts(context, archived, profile)
        holdings, sizes = archived.holdings, archived.sizes
    return with_losses(context, compare(then, now), profile, holdings, sizes, baseline.taken_at)


def _every(context: Context, profile: Profile) -> list[Pairing]:
    others = [Pairing(profile, other) for other in context.profiles() if other != profile]
    return others + _earlier(context, profile)


def _earlier(context: Context, profile: Profile) -> list[Pairing]:
    copies: list[StateSnapshot | Backup]
    copies = [*state_snapshots(context, profile), *backups_of(context, profile)]
    return [Pairing(profile, copy) for copy in copies]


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
        yield from (mask(line, MAX_SHOWN_CHARS) for line in lines[:room])
        if len(lines) > room:
            yield f"  and {plural(len(lines) - room, 'more line')}"
        room = max(0, room - len(lines))
    if len(names) > MAX_SHOWN_FILES:
        yield f"  and {plural(len(names) - MAX_SHOWN_FILES, 'more file')}"


def comparisons_collection(context: Context, name: str = "") -> Collection:
    """Quarantine profiles first, then the newest snapshots, then the newest backups."""
    profiles = (profile for profile in context.profiles() if name in ("", profile.name))
    found = [pairing for profile in profiles for pairing in offered(context, profile)]
    found.sort(
        key=lambda pair: (pair.kind != "profile", pair.kind == "backup", -(pair.taken_at or 0))
    )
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
    name, crumbs = profile.name, [Link(url("agents", profile.name), profile.name)]
    if not (pairing := find_pairing(context, profile, against)):
        # Unavailable rather than empty, which would read as "nothing changed".
        count = Count(None, "unavailable -- there is nothing by that name to compare with")
        missing = Collection(count, incomplete=[choices_note(context, profile, against)])
        parts = [
            Part("changes", "Changes", lambda: missing),
            Part("credentials", "Credential files", lambda: missing),
        ]
        return Detail(Record(name, f"{name} against {against}"), parts, name, crumbs)
    found = run(context, pairing)
    baseline = pairing.against if pairing.kind == "profile" else f"the {pairing.kind}"
    record = Record(
        name,
        title_of(pairing),
        f"Lines marked + are in {name} now; lines marked - are in {baseline}.",
        badges=["quarantine" if is_quarantine(profile) else ""],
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
    sources = [source(name, profile.path), source(pairing.against, pairing.baseline.path)]
    whole = [replace(part, narrowed=False) for part in parts]  # `against` hides no record
    return Detail(record, whole, name, crumbs, sources)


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
        said = [
            *flags,
            *(f"{error.path.name} was not compared" for error in found.skipped.values()),
        ]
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
    if any(LOST in change.flags for change in found.changes):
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
        then = [top for top in tops if is_credential(PurePath(top)) and not top.endswith(".lock")]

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
