"""What `hermes-portal check` prints, what it remembers for its next run, and its exit code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from hermes import __version__
from hermes.portal.domains import Registry
from hermes.portal.domains.agents.comparison.changes import LOST, Change
from hermes.portal.domains.agents.comparison.views import (
    AREA_WORDS,
    Pairing,
    change_record,
    run,
    title_of,
)
from hermes.portal.domains.shared.findings import seen_files
from hermes.portal.model import Field, Finding, Record
from hermes.portal.pages.attention import (
    SEVERITIES,
    Attention,
    findings_collection,
    gather,
    grouped,
    verdict,
)
from hermes.portal.pages.chat import MAX_LENGTH, chat_length, chat_line, chat_link, group_for_chat
from hermes.portal.render.as_json import to_json
from hermes.portal.render.as_text import lines_text
from hermes.portal.sources.bookmarks import bookmarks
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import decode
from hermes.portal.text.mask import hide, mask, mask_generated, preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.secret_search import generated_values
from hermes.portal.text.times import DAY, iso_stamp
from hermes.portal.text.values import as_mapping, as_number

_OWN_FIELDS = ("key", "kind", "profile", "cause")
_BLIND_KINDS = ("source_unreadable", "source_missing", "source_drift", "source_busy")
_SHOWN_OF_A_KIND, _MOST_BENEATH = 5, 20
_INDENT = " " * 11


@dataclass(frozen=True)
class Told:
    """A finding that the operator has been told of, and whose end is still to be told."""

    key: str
    kind: str
    profile: str
    severity: str  # the worst that was told
    title: str
    read_from: Sequence[str] = ()
    replaces: Sequence[str] = ()
    has_end: bool = True  # False for a past event, which nobody puts right
    is_alarm: bool = True  # False while it is only a notice


@dataclass(frozen=True)
class Earlier:
    """What an earlier report left for this run."""

    told: Mapping[str, Told] = field(default_factory=dict)
    files: Sequence[str] = ()
    ignore: Sequence[str] = ()  # that of settings.toml
    bookmarks: Mapping[str, object] = field(default_factory=dict)
    read_all_at: float = 0.0
    problem: str = ""  # why the report could not be used


class Outcome(NamedTuple):
    text: str
    document: str  # the JSON
    failed: bool
    incomplete: bool


def read_earlier(path: Path) -> Earlier:
    """A missing or empty file is a first run. So is a damaged one, with a `problem`."""
    try:
        text = decode(path.read_bytes()).strip()
        return _earlier(json.loads(text)) if text else Earlier()
    except FileNotFoundError:
        return Earlier()
    except OSError as error:
        cause = f"cannot be read ({error.strerror})"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        cause = "is damaged, or is not the output of check --json"
    return Earlier(problem=f"{path.name} {cause}, so this counts as a first check.")


def _earlier(report: dict[str, Any]) -> Earlier:
    if "next_check" not in report:
        return Earlier({told.key: told for told in map(_told_by_record, report["findings"])})
    kept = report["next_check"]
    every = [Told(**entry) for entry in kept["told"]]
    texts = [*kept["files"], *kept["ignore"]]
    for told in every:
        texts += [told.key, told.kind, told.profile, told.title, *told.read_from, *told.replaces]
        SEVERITIES.index(told.severity)
    if not all(isinstance(text, str) for text in texts):
        raise TypeError
    marks = as_mapping(kept["bookmarks"]) if kept["version"] == __version__ else {}
    read_all_at = as_number(kept["read_all_at"]) or 0.0
    by_key = {told.key: told for told in every}
    return Earlier(by_key, kept["files"], kept["ignore"], marks, read_all_at)


def _told_by_record(record: dict[str, Any]) -> Told:
    """From a report of the first release, whose warnings may have other keys today."""
    values = record["values"]
    severity = SEVERITIES[SEVERITIES.index(values["severity"])]
    names = str(values["key"]), str(values["kind"]), str(values["profile"])
    is_kept_key = severity == "error" and values["kind"] not in _BLIND_KINDS
    has_end = is_kept_key and not values.get("happened_at")
    return Told(*names, severity, str(record["title"]), has_end=has_end)


def check(
    registry: Registry,
    earlier: Earlier | None = None,
    *,
    since: str = "",
    ignore: Sequence[str] = (),
    fail_on: str = "error",
    chat: bool = False,
) -> Outcome:
    """With an `earlier` report, only what has changed is told, and only what is new can fail."""
    context, before = registry.context, earlier or Earlier()
    marks, settings = bookmarks(context), context.settings()
    context.waits_for_scans = context.only_findings = True
    # Once a day everything is read, so that an edit of an old message or log is seen too.
    continues = bool(before.bookmarks) and 0 <= context.now() - before.read_all_at < DAY
    marks.earlier = before.bookmarks if continues else {}
    seen_files(context).update(before.files)
    # A mistake in settings.toml must not set off all that it silenced.
    is_lost = any(not settings.is_read or text.startswith("ignore") for text in settings.problems)
    silenced = before.ignore if is_lost else settings.ignore
    attention = gather(registry, since=since).ignoring({*ignore, *silenced})
    changes = _compare(context, attention, before.told)
    listed = attention.findings if earlier is None else changes.new
    notes = [before.problem] if before.problem else []
    closing = [] if earlier else [_closing(context, attention)]
    if chat:
        text = _chat_text(context, changes, [*notes, *closing])
    else:
        lines = [*(f"note       {note}" for note in notes), *_finding_lines(context, listed)]
        ended = (f"resolved   {end.kind} [{end.profile}] {end.title}" for end in changes.ended)
        text = lines_text([*lines, *ended, *closing])
    errors, records = attention.count("error"), findings_collection(context, attention).rows
    document = {
        "ok": not errors,
        "errors": errors,
        "warnings": attention.count("warning"),
        "findings": [for_sending(context, record) for record in records],
        "checked": attention.checked,
        "left_out": attention.left_out,
        "next_check": {
            "version": __version__,
            "told": [asdict(told) for told in changes.remembered.values()],
            "files": sorted(seen_files(context)),
            "ignore": [mask(name) for name in silenced],
            "read_all_at": before.read_all_at if continues else int(context.now()),
            "bookmarks": marks.written(),
        },
    }
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    failed = any(finding.severity in failing for finding in listed)
    is_busy = any(finding.kind == "source_busy" for finding in attention.findings)
    return Outcome(text, to_json(document), failed, is_busy and earlier is None)


@dataclass
class _Changes:
    before: Mapping[str, Told]
    new: list[Finding]
    ended: list[Told]
    remembered: dict[str, Told]

    def postpone(self, keys: Sequence[str]) -> None:
        """Leave these changes for the next run to tell."""
        for key in keys:
            self.remembered.pop(key, None)
            if key in self.before:
                self.remembered[key] = self.before[key]


def _compare(context: Context, attention: Attention, before: Mapping[str, Told]) -> _Changes:
    changes, absent = _Changes(before, [], [], {}), dict(before)
    unread = _unread_sources(context, attention)
    for finding in attention.findings:
        if finding.kind == "source_busy" or finding.key in changes.remembered:
            continue
        # Kinds that replace each other are one trouble, which may have been told as another.
        others = (absent.get(replace(finding, kind=kind).key) for kind in finding.replaces)
        keys = [told.key for told in others if told and finding.kind in told.replaces]
        earlier = [absent.pop(key) for key in {finding.key, *keys} if key in absent]
        worst = min([finding.severity, *(told.severity for told in earlier)], key=SEVERITIES.index)
        is_alarm, was_alarm = finding.severity != "info", any(told.is_alarm for told in earlier)
        if (is_alarm and not was_alarm) or all(told.severity != worst for told in earlier):
            changes.new.append(finding)
        changes.remembered[finding.key] = Told(
            finding.key,
            finding.kind,
            finding.profile,
            worst,
            mask_generated(finding.title),
            [_source_name(context, path) for path in finding.read_from],
            finding.replaces,
            finding.happened_at is None,
            # It may have become a notice only because what made it certain cannot be read.
            is_alarm or (was_alarm and bool(unread)),
        )
    hidden = {finding.key for finding in attention.hidden}
    for told in absent.values():
        if told.key in hidden or not _has_ended(context, attention, unread, told):
            changes.remembered[told.key] = told
        elif told.has_end:
            changes.ended.append(told)
    return changes


def _unread_sources(context: Context, attention: Attention) -> set[str]:
    unread = set[str]()
    for finding in attention.raised:
        names = {_source_name(context, path) for path in finding.read_from}
        if finding.kind in _BLIND_KINDS:
            unread |= names or {""}  # a reader that failed may have hidden anything
        elif finding.kind.endswith("_unknown") or finding.kind == "settings_invalid":
            unread |= names
    return unread


def _has_ended(context: Context, attention: Attention, unread: set[str], told: Told) -> bool:
    """Whether this run would have shown it, if it still lasted."""
    if attention.pending or not attention.ignored.isdisjoint((told.kind, told.key)):
        return False
    if not context.profile(told.profile):
        return False
    for finding in attention.raised:
        is_worse = told.kind in finding.replaces and finding.kind not in told.replaces
        if finding.profile == told.profile and is_worse:
            return False
    if told.kind == "settings_invalid":
        return context.settings().is_read or not context.settings().problems
    # A notice is often drawn from more than it names, and its end can wait until all is read.
    if not told.read_from or (told.severity == "info" and told.kind not in _BLIND_KINDS):
        return told.kind in _BLIND_KINDS or not unread
    pairs = product(told.read_from, unread)
    return not any(name.startswith(other) or other.startswith(name) for name, other in pairs)


def _source_name(context: Context, path: Path) -> str:
    """Such as `/cron/jobs.json/` or `laptop/logs/`: it names no folder above a home."""
    homes = [("", context.root), *((home.name, home.root) for home in context.settings().homes)]
    holders = [(name, root) for name, root in homes if path.is_relative_to(root)]
    name, root = max(holders, key=lambda home: len(home[1].parts), default=("*", Path(path.anchor)))
    return "/".join([name, *map(mask_generated, path.relative_to(root).parts), ""])


def _closing(context: Context, attention: Attention) -> str:
    if not attention.alarms.value:
        return verdict(context, attention)
    errors, warnings = attention.count("error"), attention.count("warning")
    return f"{plural(errors, 'error')}, {plural(warnings, 'warning')}."


def _finding_lines(context: Context, findings: Sequence[Finding]) -> list[str]:
    """Effects, and many more of a kind, stand beneath a finding on one line each."""
    lines = []
    for group in grouped(findings, _SHOWN_OF_A_KIND):
        found, *beneath = group.members
        since = f" (since {iso_stamp(found.since)})" if found.since else ""
        title = mask_generated(found.title)
        lines.append(f"{found.severity:<9}  {found.kind} [{found.profile}] {title}{since}")
        details = [
            mask_generated(f"{found.detail} {found.fix}".strip()),
            found.command and f"$ {_command_for_sending(context, found.command, found.href)}",
            f"see {found.href}",
            *(f"also: {one.kind} {mask_generated(one.title)}" for one in beneath[:_MOST_BENEATH]),
        ]
        if len(beneath) > _MOST_BENEATH:
            details.append(f"and {len(beneath) - _MOST_BENEATH:,} more; --json lists them all")
        lines += [_INDENT + detail for detail in details if detail]
    return lines


def _chat_text(context: Context, changes: _Changes, closing: Sequence[str]) -> str:
    """Notices are left out. What does not fit one message is told by the next run."""
    alarms = [finding for finding in changes.new if finding.severity != "info"]
    blocks = [
        (group_for_chat(context, group), [member.key for member in group.members])
        for group in grouped(alarms)
    ]
    for told in changes.ended:
        where = f" [{told.profile}]" if len(context.profiles()) > 1 else ""
        if told.severity != "info":
            blocks.append((chat_line(f"Resolved{where}: {told.title}"), [told.key]))
    last, link = list(map(chat_line, closing)), chat_link(context, "/attention")
    room = MAX_LENGTH - chat_length("\n\n".join([*last, link]))
    shown, left_out = list[str](), list[str]()
    for block, keys in blocks:
        room -= chat_length(block) + 2
        if room >= 0 or not shown:
            shown.append(block)
        else:
            left_out += keys
    changes.postpone(left_out)
    if left_out:
        shown.append(f"And {len(left_out):,} more that do not fit here.\n{link}".strip())
    return "\n\n".join([*shown, *last]) + "\n" if shown or last else ""


def for_sending(context: Context, record: Record) -> Record:
    """Its key and its address are the portal's own, and stay whole."""

    command = _command_for_sending(context, str(record.values.get("command") or ""), record.href)

    def quoted(figure: Field) -> Field:
        value = figure.value
        if figure.key == "command":
            value = command or None
        elif isinstance(value, str):
            value = value if figure.key in _OWN_FIELDS else mask_generated(value)
        elif isinstance(value, Sequence):
            value = list(map(mask_generated, value))
        return figure._replace(value=value, shown=mask_generated(figure.shown))

    return replace(
        record,
        title=mask_generated(record.title),
        subtitle=mask_generated(record.subtitle),
        badges=list(map(mask_generated, record.badges)),
        links=[link._replace(label=mask_generated(link.label)) for link in record.links],
        body=command or mask_generated(record.body),
        fields=list(map(quoted, record.fields)),
        children=[for_sending(context, child) for child in record.children],
    )


def _command_for_sending(context: Context, command: str, href: str) -> str:
    """It would not work without the home's path, or the id that its address has too."""
    masked = mask(command)
    needed = " ".join([href, *(f"HERMES_HOME={root.path}" for root in context.roots())])
    values = generated_values(masked)
    quoted = [value for value in values if masked[value.start : value.end] not in needed]
    return hide(masked, quoted, 0, len(masked))


def outcome_against(context: Context, pairing: Pairing) -> Outcome:
    found = run(context, pairing)
    flagged = [change for change in found.changes if change.flags]
    losses = sum(LOST in change.flags for change in flagged)
    gaps = [f"{area}: {error}" for area, error in found.skipped.items()]
    flags, others = len(flagged) - losses, len(found.changes) - len(flagged)
    counts = plural(losses, "loss", "losses"), plural(flags, "flag"), plural(others, "other change")
    lines = [
        *map(_line, flagged),
        *(f"{'unknown':<9}  {gap}" for gap in gaps),
        *(f"{'note':<9}  {note}" for note in found.notes),
        f"{title_of(pairing)}: {', '.join(counts)}{' in what could be compared' if gaps else ''}.",
        f"Compared: {', '.join(found.compared) or 'nothing'}. See {pairing.href}",
    ]
    document = {
        "ok": not (flagged or gaps),
        "profile": pairing.profile.name,
        "against": pairing.against,
        "losses": losses,
        "flags": flags,
        "compared": found.compared,
        "not_compared": list(map(mask_generated, gaps)),
        "notes": list(map(mask_generated, found.notes)),
        "changes": [
            for_sending(context, change_record(number, change))
            for number, change in enumerate(flagged, 1)
        ],
    }
    return Outcome(
        lines_text(map(mask_generated, lines)), to_json(document), bool(flagged), bool(gaps)
    )


def _line(change: Change) -> str:
    what = change.fact.title
    if change.area != "sessions":
        what = f"{AREA_WORDS[change.area]} {what}"
    if change.area == "memory":
        what += f": {preview(change.fact.shown[''], 70)}"
    if LOST in change.flags:
        return f"{'lost':<9}  {what}"
    return f"{'flag':<9}  {', '.join(change.flags)}: {what}"
