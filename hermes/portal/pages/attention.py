"""Gather every domain's findings, worst first, each effect beneath its cause."""

from collections.abc import Callable, Iterator, Sequence
from collections.abc import Collection as Names
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from hermes.portal.doctor import drift_findings
from hermes.portal.domains import Domain, Registry
from hermes.portal.domains.base import ALL_PROFILES, findings_of, unknown_profile_note
from hermes.portal.domains.parts import Part, assemble
from hermes.portal.domains.shared.findings import home_findings
from hermes.portal.model import (
    Collection,
    Field,
    Finding,
    Link,
    Record,
    Status,
    Tone,
    paged,
)
from hermes.portal.pages.activity import activity_findings
from hermes.portal.pages.domain import View, list_view, menu
from hermes.portal.query import SINCE, Filter, Query
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import DAY, since_moment
from hermes.portal.text.urls import url

SEVERITIES = ("error", "warning", "info")
FILTERS = (
    Filter("severity", "Severity", "Findings of one severity", choices=SEVERITIES),
    Filter("profile", "Profile", "Findings of one profile"),
    Filter("kind", "Kind", "Findings of one kind"),
    replace(SINCE, blank="Still wrong"),
)
PERIODS = {"8h": "8 hours", "24h": "24 hours", "7d": "7 days", "all": "Past events too"}
SHOWN_OF_A_KIND = 3
_MOST_LINKS = 20
_RECOUNT_SECONDS = 5.0
_SPEND_DAYS = 32  # before a period: its month, and the days that it is compared with
_READER_FIX = "Run hermes-portal doctor. If it finds nothing, this is a fault of the portal."
_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "info": "info"}
_TALLIES = {"error": "Errors", "warning": "Warnings", "info": "Notices"}


@dataclass(frozen=True)
class Attention:
    findings: Sequence[Finding]
    pending: Sequence[str]  # what is still being read or scanned
    checked: Sequence[str] = ()  # the domains that had something to check
    hidden: Sequence[Finding] = ()  # by a filter or a setting
    ignored: frozenset[str] = frozenset()  # kinds and keys

    def only(self, keep: Callable[[Finding], bool]) -> "Attention":
        kept = [finding for finding in self.findings if keep(finding)]
        dropped = [finding for finding in self.findings if not keep(finding)]
        return replace(self, findings=kept, hidden=[*self.hidden, *dropped])

    def ignoring(self, names: Names[str]) -> "Attention":
        kept = self.only(lambda finding: finding.kind not in names and finding.key not in names)
        return replace(kept, ignored=self.ignored.union(names))

    def count(self, severity: str) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    @property
    def left_out(self) -> int:
        """How many errors and warnings are hidden."""
        return sum(finding.severity != "info" for finding in self.hidden)

    @property
    def raised(self) -> list[Finding]:
        return [*self.findings, *self.hidden]

    @property
    def alarms(self) -> Field:
        """Errors plus warnings, as the page counts them."""
        errors, warnings = self.count("error"), self.count("warning")
        worst = Status("errors", "bad") if errors else Status("warnings", "warn")
        return Field("alarms", "Errors and warnings", errors + warnings, "count", status=worst)


def badge(registry: Registry) -> Field | None:
    """The number in the menu. It never waits, and is None until it has been counted."""
    context = registry.context
    if not (registry.starting or context.waits_for_scans):
        context.cache.latest("recount alarms", partial(gather, registry), max_age=_RECOUNT_SECONDS)
    return _last_count(context).get("alarms")


def _last_count(context: Context) -> dict[str, Field]:
    """Whoever gathers all findings leaves their number here, so that every page shows the same."""
    return context.shared("last count of alarms", dict)


def gather(
    registry: Registry, wait: bool = True, since: str = "", lasting: bool = False
) -> Attention:
    """All findings. Without `wait`, a domain that was never read counts as pending.

    With no `since`: all that is still wrong, and the events of the last day. With one: only what
    began or happened in that period, and with `lasting` all that is still wrong too.
    """
    context, progress, checked = registry.context, list[str](), []
    start = since_moment(since or "24h", context.now(), zone_of(context)) or 0.0
    # A price in the settings is held against every model that was ever used.
    if context.only_findings and not context.settings().prices:
        context.spend_start = min(start, context.now()) - _SPEND_DAYS * DAY
    findings = list(home_findings(context))

    @contextmanager
    def reading(what: str, href: str) -> Iterator[None]:
        """A reader that fails is a finding, and costs only its own part."""
        try:
            yield
        except Exception as error:
            title, detail = f"{what} could not be read", f"{type(error).__name__}: {error}"
            failure = Finding("source_unreadable", "error", "default", title, href, detail)
            findings.append(replace(failure, fix=_READER_FIX, subject=what))

    for domain in registry:
        with reading(domain.title, url(domain.key)):
            found, unread = _of_domain(domain, wait)
            findings += found
            progress.append(unread)
            if any(place.present for place in domain.sources(ALL_PROFILES)):
                checked.append(domain.title.lower())
    with reading("The form of the home's files", "/docs/doctor"):
        findings += drift_findings(registry, wait, findings)
    with reading("Activity", "/activity"):
        found, unread = activity_findings(registry, since, wait)
        findings += found
        progress.append(unread)
    current = [found for found in findings if (found.happened_at or start) >= start]
    attention = Attention(_worst_first(_distinct(current)), list(filter(None, progress)), checked)
    if since and start and not lasting:
        attention = attention.only(lambda found: (found.happened_at or found.since or 0) >= start)
    attention = attention.ignoring(context.settings().ignore)
    if not since and (wait or not attention.pending):
        _last_count(context)["alarms"] = attention.alarms
    return attention


def _of_domain(domain: Domain, wait: bool) -> tuple[list[Finding], str]:
    """Its findings, and what it is still reading."""
    if not (held := domain.current() if wait else domain.current(patience=0)):
        return [], f"Reading {domain.title.lower()}…"
    domain.begin_scans(held.snapshot)
    # Asked first, so that a scan which ends meanwhile is never taken for complete.
    progress = domain.progress(held.snapshot)
    if held.updating and not (progress or domain.context.waits_for_scans):
        progress = f"Updating {domain.title.lower()}…"
    return findings_of(domain, held.snapshot), progress


def _distinct(findings: Sequence[Finding]) -> list[Finding]:
    """Several domains read one file, and each reports it when it is unreadable."""
    kept: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        kept.setdefault((finding.key, finding.title), finding)
    return list(kept.values())


def _rank(finding: Finding) -> tuple[int, float]:
    return SEVERITIES.index(finding.severity), -(finding.since or 0)


def _worst_first(findings: list[Finding]) -> list[Finding]:
    groups = grouped(sorted(findings, key=_rank), len(findings))
    # A mild cause must not carry an error to the bottom of the list.
    groups.sort(key=lambda group: min(map(_rank, group.members))[0])
    return [finding for group in groups for finding in group.members]


def _causes(findings: Sequence[Finding]) -> dict[int, int]:
    """Map the position of each effect to that of its first cause, followed to the root."""
    first: dict[tuple[str, str, str], int] = {}
    for number, finding in enumerate(findings):
        for subject in ("", finding.subject):
            first.setdefault((finding.profile, finding.kind, subject), number)
    direct = {}
    for number, finding in enumerate(findings):
        profile = finding.cause_profile or finding.profile
        keys = ((profile, kind, finding.cause_subject) for kind in finding.caused_by)
        if present := [first[key] for key in keys if first.get(key, number) != number]:
            direct[number] = present[0]
    roots = {}
    for number in direct:
        chain = [number]
        while chain[-1] in direct and direct[chain[-1]] not in chain:
            chain.append(direct[chain[-1]])
        if chain[-1] not in direct:  # else they explain each other, and so all stand alone
            roots[number] = chain[-1]
    return roots


class Group(NamedTuple):
    """A finding, and those that are folded beneath it."""

    finding: Finding
    effects: list[Finding]
    alike: list[Finding]

    @property
    def members(self) -> list[Finding]:
        return [self.finding, *self.effects, *self.alike]


def grouped(findings: Sequence[Finding], shown: int = SHOWN_OF_A_KIND) -> list[Group]:
    """Of each kind in a profile, the first `shown` stand alone. The last of them holds the rest."""
    causes, groups = _causes(findings), list[Group]()
    holders: dict[int, Group] = {}
    by_kind: dict[tuple[str, str, str], list[Group]] = {}
    for number, finding in enumerate(findings):
        if number in causes:
            continue
        standing = by_kind.setdefault((finding.kind, finding.profile, finding.severity), [])
        if len(standing) < shown:
            standing.append(Group(finding, [], []))
            groups.append(standing[-1])
        else:
            standing[-1].alike.append(finding)
        holders[number] = standing[-1]
    for number, cause in causes.items():
        holder = holders[cause]
        is_own = holder.finding is findings[cause]
        (holder.effects if is_own else holder.alike).append(findings[number])
    return groups


def finding_record(finding: Finding, record_id: str = "", cause: str = "") -> Record:
    in_chat = finding.chat_command and f"In a chat, send {finding.chat_command}."
    for_scripts = [
        Field("severity", "Severity", finding.severity),
        Field("kind", "Kind", finding.kind),
        Field("happened_at", "Last time", finding.happened_at, "time"),
        Field("key", "Key", finding.key),
        Field("fix", "Remedy", finding.fix or None),
        Field("command", "Command", finding.command or None),
        Field("chat_command", "In a chat", finding.chat_command or None),
        Field("cause", "Cause", cause or None),
        *finding.fields,
    ]
    return Record(
        record_id,
        finding.title,
        " ".join(filter(None, (finding.detail, finding.fix, in_chat))),
        body=finding.command,
        format="code",
        href=finding.href,
        status=Status(finding.severity, _TONES[finding.severity]),
        under=cause,
        fields=[
            Field("profile", "Profile", finding.profile),
            Field("since", "Since", finding.since, "time"),
            *(field._replace(column=False) for field in for_scripts),
        ],
    )


def findings_collection(context: Context, attention: Attention) -> Collection:
    """One record for each finding."""
    findings, causes = attention.findings, _causes(attention.findings)

    ids = [f"{finding.kind}-{number}" for number, finding in enumerate(findings, 1)]

    def record(number: int) -> Record:
        cause = ids[causes[number]] if number in causes else ""
        return finding_record(findings[number], ids[number], cause)

    return Collection.of(
        paged(range(len(findings)), record),
        "findings from all domains, worst first",
        heading="Finding",
        empty=verdict(context, attention),
        sources=[source(f"profile {profile.name}", profile.path) for profile in context.profiles()],
        metrics=[Field("pending", "Scans running", len(attention.pending), "count", column=False)],
    )


def verdict(context: Context, attention: Attention) -> str:
    """What to say when no error or warning is listed."""
    if attention.pending:
        return "Nothing found so far; some checks are still running."
    if not context.home.found:
        return "There is no home to check."
    if attention.left_out:
        hidden = plural(attention.left_out, "error or warning is", "errors or warnings are")
        return f"Nothing here, but {hidden} left out."
    for finding in attention.raised:
        if finding.kind.endswith(("_unknown", "_busy")):
            return f"Nothing was found wrong, but not all could be checked. {finding.title}."
    return f"All clear. Checked: {', '.join(attention.checked) or 'an empty home'}."


def _group_record(several_profiles: bool, group: Group) -> Record:
    """For the page, where one dead gateway or fifty refused skills must not hide all else."""
    record = finding_record(group.finding, group.finding.kind)
    folds = {"because of this": group.effects, "like this": group.alike}
    children = [_fold(own, words) for words, own in folds.items() if own]
    if "`ignore`" in group.finding.fix:
        children.append(Record("key", "Its key", body=group.finding.key, format="code"))
    fields = [field for field in record.fields if several_profiles or field.key != "profile"]
    return replace(record, children=children, fields=fields)


def _fold(findings: Sequence[Finding], words: str) -> Record:
    links = [Link(finding.href, finding.title) for finding in findings[:_MOST_LINKS]]
    for kind, profile in dict.fromkeys((finding.kind, finding.profile) for finding in findings):
        href = url("attention", kind=kind, profile=profile)
        links.append(Link(href, f"All of the kind {kind}, with what to do"))
    return Record(words, f"{len(findings):,} more {words}", links=links)


def attention_view(registry: Registry, query: Query) -> View:
    everything, context = gather(registry, since=query.get("since")), registry.context
    wanted = query.where(since="").pairs()

    def is_wanted(finding: Finding) -> bool:
        return all(value in ("*", getattr(finding, key)) for key, value in wanted)

    shown = everything.only(is_wanted)
    whole = findings_collection(context, shown)
    if not shown.findings and (note := unknown_profile_note(context, query.get("profile"))):
        whole = whole.but(empty=note, notes=[note])
    if not (query.suffix or query.get("kind")):
        record = partial(_group_record, len(context.profiles()) > 1)
        whole = whole.but(rows=paged(grouped(shown.findings), record))
    if shown.findings and not shown.alarms.value:
        whole = whole.but(description=verdict(context, shown))
    overview = Collection(
        whole.count,
        key="overview",
        title="Needs attention",
        as_of=context.now(),
        sources=whole.sources,
        metrics=[*(_tally(shown, severity, query) for severity in SEVERITIES), *whole.metrics],
    )
    part = Part("attention", "Findings", lambda: whole, narrowed=False)
    return list_view(
        "attention",
        "Needs attention",
        zone_of(context),
        query,
        overview,
        lambda: assemble([part], query, "/attention", context.now()),
        {},
        summary="What is wrong in any profile, since when, and how to fix it.",
        filters=FILTERS,
        pickers=[menu(declared, query, _offered(declared, everything)) for declared in FILTERS],
        progress=" ".join(everything.pending),
    )


def _tally(attention: Attention, severity: str, query: Query) -> Field:
    href, status = query.where(severity=severity).url("/attention"), Status("", _TONES[severity])
    return Field(
        severity, _TALLIES[severity], attention.count(severity), "count", href, status=status
    )


def _offered(declared: Filter, attention: Attention) -> dict[str, str]:
    if declared.key == "since":
        return PERIODS
    values = {getattr(finding, declared.key) for finding in attention.findings}
    return {value: value for value in declared.choices or sorted(values)}
