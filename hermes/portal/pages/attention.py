"""Gather every domain's findings, worst first, each effect beneath its cause."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace

from hermes.portal.doctor import drift_findings
from hermes.portal.domains import Registry
from hermes.portal.domains.base import findings_of
from hermes.portal.domains.parts import Part, assemble
from hermes.portal.domains.shared.findings import home_findings, home_notes
from hermes.portal.model import Collection, Field, Finding, Picker, Record, Status, Tone, paged
from hermes.portal.pages.activity import activity_findings
from hermes.portal.pages.domain import View
from hermes.portal.query import SINCE, Filter, Query
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.files import source
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import since_moment
from hermes.portal.text.urls import url

SEVERITIES = ("error", "warning", "info")
FILTERS = (
    Filter("severity", "Severity", "Findings of one severity", choices=SEVERITIES),
    Filter("profile", "Profile", "Findings of one profile"),
    Filter("kind", "Kind", "Findings of one kind"),
    SINCE,
)
PERIODS = {"8h": "8 hours", "24h": "24 hours", "7d": "7 days", "all": "Past events too"}
_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "info": "info"}


@dataclass(frozen=True)
class Attention:
    findings: Sequence[Finding]
    pending: Sequence[str]  # what is still being read or scanned
    checked: Sequence[str] = ()  # the domains that had something to check
    left_out: int = 0  # errors and warnings that a filter or a setting hides

    def only(self, keep: Callable[[Finding], bool]) -> "Attention":
        kept = [each for each in self.findings if keep(each)]
        hidden = sum(each.severity != "info" and not keep(each) for each in self.findings)
        return replace(self, findings=kept, left_out=self.left_out + hidden)

    @property
    def alarms(self) -> Field:
        """The menu's badge: errors plus warnings, as the page counts them."""
        own = [finding.severity for finding in self.findings if finding.severity != "info"]
        worst = Status("errors", "bad") if "error" in own else Status("warnings", "warn")
        return Field("alarms", "Errors and warnings", len(own), "count", status=worst)

    def ignoring(self, names: Container[str]) -> "Attention":
        return self.only(lambda each: each.kind not in names and each.key not in names)


def gather(
    registry: Registry, wait: bool = True, since: str = "", lasting: bool = False
) -> Attention:
    """All findings. Without `wait`, a domain that was never read counts as pending.

    With no `since`: all that is still wrong, and the events of the last day. With one: only what
    began or happened in that period, and with `lasting` all that is still wrong too.
    """
    context, pending, checked = registry.context, list[str](), []
    findings, now = list(home_findings(context)), context.now()
    start = since_moment(since or "24h", now, zone_of(context)) or 0.0
    for domain in registry:
        try:
            held = domain.current() if wait else domain.current(patience=0)
            if held:
                domain.begin_scans(held.snapshot)
            # Asked first, so that a scan which ends meanwhile is never taken for complete.
            progress = (
                domain.progress(held.snapshot) if held else f"Reading {domain.title.lower()}…"
            )
            if not (progress or context.waits_for_scans) and held and held.updating:
                progress = f"Updating {domain.title.lower()}…"
            findings += findings_of(domain, held.snapshot) if held else []
            if held and domain.overview(held=held).count.value is not None:
                checked.append(domain.title.lower())
        except Exception as error:
            findings.append(_reader_failed(domain.title, url(domain.key), error))
            continue
        pending += [progress] if progress else []
    try:
        findings += drift_findings(registry, wait)
    except Exception as error:
        findings.append(_reader_failed("The form of the home's files", "/docs/doctor", error))
    try:
        events, progress = activity_findings(registry, since, wait)
        findings += events
        pending += [progress] if progress else []
    except Exception as error:
        findings.append(_reader_failed("Activity", "/activity", error))
    # Several domains read one file, and each reports it when it is unreadable.
    distinct = {
        (e.kind, e.profile, e.title, e.detail, e.kind == "source_unreadable" or e.subject): e
        for e in findings[::-1]
    }
    current = [e for e in distinct.values() if e.happened_at is None or e.happened_at >= start]
    attention = Attention(_worst_first(_with_distinct_keys(current[::-1])), pending, checked)
    if since and start and not lasting:
        attention = attention.only(lambda each: (each.happened_at or each.since or 0) >= start)
    return attention.ignoring(context.settings().ignore)


def _with_distinct_keys(findings: list[Finding]) -> list[Finding]:
    uses = Counter(each.key for each in findings)
    return [
        each
        if uses[each.key] == 1
        else replace(each, subject=f"{each.subject or each.href}:{each.title}")
        for each in findings
    ]


def _reader_failed(what: str, href: str, error: Exception) -> Finding:
    cause = f"{type(error).__name__}: {error}"
    return Finding(
        "source_unreadable",
        "error",
        "default",
        f"{what} could not be read",
        href,
        cause,
        subject=what,
    )


def _worst_first(findings: list[Finding]) -> list[Finding]:
    ranked = sorted(
        findings, key=lambda each: (SEVERITIES.index(each.severity), -(each.since or 0))
    )
    causes = _causes(ranked)
    effects: dict[int, list[Finding]] = {}
    for number, cause in causes.items():
        effects.setdefault(cause, []).append(ranked[number])
    return [
        each
        for number, finding in enumerate(ranked)
        if number not in causes
        for each in (finding, *effects.get(number, ()))
    ]


def _causes(findings: Sequence[Finding]) -> dict[int, int]:
    """Map the position of each effect to that of its first cause, which has no cause itself."""
    first: dict[tuple[str, str, str], int] = {}
    for number, each in enumerate(findings):
        for subject in ("", each.subject):
            first.setdefault((each.profile, each.kind, subject), number)

    def present(finding: Finding) -> list[int]:
        keys = ((finding.profile, kind, finding.cause_subject) for kind in finding.caused_by)
        return [first[key] for key in keys if key in first]

    causes = {}
    for number, each in enumerate(findings):
        if roots := [cause for cause in present(each) if not present(findings[cause])]:
            causes[number] = roots[0]
    return causes


@dataclass
class Group:
    """A finding, and those that are folded beneath it."""

    finding: Finding
    effects: list[Finding]
    alike: list[Finding]


def grouped(findings: Sequence[Finding], shown: int) -> list[Group]:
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


def findings_collection(registry: Registry, attention: Attention) -> Collection:
    findings, causes = attention.findings, _causes(attention.findings)

    def identity(number: int) -> str:
        return f"{findings[number].kind}-{number + 1}"

    def record(number: int) -> Record:
        each, cause = findings[number], causes.get(number)
        return Record(
            identity(number),
            each.title,
            " ".join(filter(None, (each.detail, each.fix))),
            body=each.command,
            format="code",
            href=each.href,
            status=Status(each.severity, _TONES[each.severity]),
            under="" if cause is None else identity(cause),
            fields=[
                Field("severity", "Severity", each.severity, column=False),
                Field("profile", "Profile", each.profile),
                Field("kind", "Kind", each.kind, column=False),
                Field("since", "Since", each.since, "time"),
                Field("happened_at", "Last time", each.happened_at, "time", column=False),
                Field("key", "Key", each.key, column=False),
                Field("fix", "Remedy", each.fix or None, column=False),
                Field("command", "Command", each.command or None, column=False),
                Field("chat_command", "In a chat", each.chat_command or None, column=False),
                Field("cause", "Cause", None if cause is None else identity(cause), column=False),
                *(field._replace(column=False) for field in each.fields),
            ],
        )

    context = registry.context
    if attention.pending:
        empty = "Nothing found so far; some checks are still running."
    elif not context.home.found:
        empty = "There is no home to check."
    elif attention.left_out:
        hidden = plural(attention.left_out, "error or warning is", "errors or warnings are")
        empty = f"Nothing here, but {hidden} left out."
    elif unknown := [e.title for e in attention.findings if e.kind.endswith("_unknown")]:
        empty = f"Nothing was found wrong, but not all could be checked. {unknown[0]}."
    else:
        empty = f"All clear. Checked: {', '.join(attention.checked) or 'an empty home'}."
    return Collection.of(
        paged(range(len(findings)), record),
        "findings from all domains, worst first",
        heading="Finding",
        empty=empty,
        notes=home_notes(context, "*")[1],
        sources=[source(f"profile {each.name}", each.path) for each in context.profiles()],
        metrics=[Field("pending", "Scans running", len(attention.pending), "count", column=False)],
    )


def attention_view(registry: Registry, query: Query) -> View:
    everything, context = gather(registry, since=query.get("since")), registry.context
    wanted = [(key, value) for key, value in query.pairs() if value != "*" and key != "since"]
    shown = everything.only(lambda each: all(getattr(each, k) == v for k, v in wanted))
    whole, kept, name = findings_collection(registry, shown), shown.findings, query.get("profile")
    if name not in ("", "*") and not (context.profile(name) or kept):
        names = ", ".join(each.name for each in context.profiles())
        note = f"There is no profile named {name!r}. The profiles are: {names}."
        whole = whole.but(empty=note, notes=[note])
    tallies = [
        Field(
            severity,
            label,
            size := sum(each.severity == severity for each in kept),
            "count",
            query.where(severity=severity).url("/attention"),
            status=Status("", _TONES[severity]) if size else None,
        )
        for severity, label in zip(SEVERITIES, ("Errors", "Warnings", "Notices"), strict=True)
    ]
    overview = Collection(
        whole.count,
        key="overview",
        title="Needs attention",
        as_of=context.now(),
        sources=whole.sources,
        metrics=[*tallies, *whole.metrics],
    )
    part, collections = Part("attention", "Findings", lambda: whole, narrowed=False), [overview]
    if query.collection != "overview":
        collections = assemble([part], query, "/attention", context.now())
    return View(
        "/attention",
        "Needs attention",
        zone_of(context),
        {
            "domain": "attention",
            "filters": dict(query.pairs()),
            "collections": collections,
            "overview": overview,
        },
        query,
        summary="What is wrong in any profile, since when, and how to fix it.",
        section="attention",
        overview=overview,
        collections=collections,
        filters=FILTERS,
        pickers=[_picker(each, everything.findings, query) for each in FILTERS],
        progress=" ".join(everything.pending),
        alarms=None if query.get("since") else everything.alarms,
    )


def _picker(declared: Filter, findings: Sequence[Finding], query: Query) -> Picker:
    selected = query.get(declared.key)
    if declared is SINCE:
        periods = PERIODS | ({selected: PERIODS.get(selected, selected)} if selected else {})
        return Picker("since", list(periods.items()), "Still wrong", selected, declared.label)
    values = {getattr(each, declared.key) for each in findings} | {selected}
    options = [(value, value) for value in declared.choices or sorted(values - {""})]
    return Picker(declared.key, options, "All", selected, declared.label)
