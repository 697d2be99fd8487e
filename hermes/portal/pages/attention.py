"""Gather every domain's findings, worst first, each effect beneath its cause."""

from collections.abc import Sequence
from dataclasses import dataclass

from hermes.portal.doctor import drift_findings
from hermes.portal.domains import Registry
from hermes.portal.domains.parts import Part, assemble
from hermes.portal.model import Collection, Field, Finding, Picker, Record, Status, Tone
from hermes.portal.pages.view import View
from hermes.portal.paging import paged
from hermes.portal.query import Filter, Query
from hermes.portal.readers.config import zone_of
from hermes.portal.sources.files import source
from hermes.portal.text.urls import url

SEVERITIES = ("error", "warning", "info")
FILTERS = (
    Filter("severity", "Severity", "Findings of one severity", choices=SEVERITIES),
    Filter("profile", "Profile", "Findings of one profile"),
    Filter("kind", "Kind", "Findings of one kind"),
)
_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "info": "info"}


@dataclass(frozen=True)
class Attention:
    findings: Sequence[Finding]
    pending: Sequence[str]  # what is still being read or scanned


def gather(registry: Registry, wait: bool = True) -> Attention:
    """All findings. Without `wait`, a domain that was never read counts as pending."""
    findings: list[Finding] = []
    pending = []
    for domain in registry:
        try:
            held = domain.current() if wait else domain.at_hand()
            if held:
                domain.begin_scans(held[0])
            # Asked first, so that a scan which ends meanwhile is never taken for complete.
            progress = domain.progress(held[0]) if held else f"Reading {domain.title.lower()}…"
            if not progress and domain.is_updating():
                progress = f"Updating {domain.title.lower()}…"
            findings += domain.findings(held[0]) if held else []
        except Exception as error:
            findings.append(_reader_failed(domain.title, url(domain.key), error))
            continue
        pending += [progress] if progress else []
    try:
        findings += drift_findings(registry, wait)
    except Exception as error:
        findings.append(_reader_failed("The form of the home's files", "/docs/doctor", error))
    # Several domains read one file, and each reports it when it is unreadable.
    distinct = {(each.kind, each.profile, each.title, each.detail): each for each in findings[::-1]}
    return Attention(_worst_first(list(distinct.values())[::-1]), pending)


def _reader_failed(what: str, href: str, error: Exception) -> Finding:
    cause = f"{type(error).__name__}: {error}"
    return Finding(
        "source_unreadable", "error", "default", f"{what} could not be read", href, cause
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
    first: dict[tuple[str, str], int] = {}
    for number, each in enumerate(findings):
        first.setdefault((each.profile, each.kind), number)

    def present(finding: Finding) -> list[int]:
        keys = ((finding.profile, kind) for kind in finding.caused_by)
        return [first[key] for key in keys if key in first]

    causes = {}
    for number, each in enumerate(findings):
        if roots := [cause for cause in present(each) if not present(findings[cause])]:
            causes[number] = roots[0]
    return causes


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
                Field("fix", "Remedy", each.fix or None, column=False),
                Field("command", "Command", each.command or None, column=False),
                Field("cause", "Cause", None if cause is None else identity(cause), column=False),
            ],
        )

    context = registry.context
    if attention.pending:
        empty = "Nothing found so far; some checks are still running."
    elif context.home.found:
        empty = "All clear. Jobs, gateways, memory, skills, logs and spend were checked."
    else:
        empty = "There is no home to check."
    return Collection.of(
        paged(range(len(findings)), record),
        "findings from all domains, worst first",
        heading="Finding",
        empty=empty,
        sources=[source(f"profile {each.name}", each.path) for each in context.profiles()],
        metrics=[Field("pending", "Scans running", len(attention.pending), "count", column=False)],
    )


def attention_view(registry: Registry, query: Query) -> View:
    everything, context = gather(registry), registry.context
    wanted = [(key, value) for key, value in query.pairs() if value != "*"]
    kept = [each for each in everything.findings if all(getattr(each, k) == v for k, v in wanted)]
    whole = findings_collection(registry, Attention(kept, everything.pending))
    tallies = [
        Field(
            severity,
            label,
            sum(each.severity == severity for each in kept),
            "count",
            query.where(severity=severity).url("/attention"),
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
    part, collections = Part("attention", "Findings", lambda: whole), [overview]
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
        summary="What is wrong in any profile, since when, and what mends it.",
        section="attention",
        overview=overview,
        collections=collections,
        filters=FILTERS,
        pickers=[_picker(each, everything.findings, query) for each in FILTERS],
        progress=" ".join(everything.pending),
    )


def _picker(declared: Filter, findings: Sequence[Finding], query: Query) -> Picker:
    selected = query.get(declared.key)
    values = {getattr(each, declared.key) for each in findings} | {selected}
    options = [(value, value) for value in declared.choices or sorted(values - {""})]
    return Picker(declared.key, options, "All", selected, declared.label)
