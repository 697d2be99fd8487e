"""Search jobs, and the answers in their reports."""

from collections.abc import Sequence
from typing import NamedTuple

from hermes.portal.domains.cron import jobs
from hermes.portal.domains.cron.runs import report_href
from hermes.portal.domains.cron.statuses import status_of
from hermes.portal.domains.shared.job_statuses import OUTCOMES
from hermes.portal.model import Collection, Count, Field, Record
from hermes.portal.paging import paged
from hermes.portal.query import Query, moments, within
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.reports import MAX_SEARCHED_CHARS, ReportFile, searched_text
from hermes.portal.readers.cron.runs import outcome_of, run_of
from hermes.portal.readers.cron.verdicts import ProfileCron
from hermes.portal.sources.context import Context
from hermes.portal.text.mask import excerpt, matching
from hermes.portal.text.search_words import search_words
from hermes.portal.text.times import exact_time

MAX_SEARCHED_REPORTS = 5000


class Searched(NamedTuple):
    known: JobDetails
    file: ReportFile | None  # without one, the job itself
    text: str  # raw


def report_texts(context: Context, crons: Sequence[ProfileCron]) -> list[Searched]:
    """Newest first."""
    files = [(e, file) for cron in crons for e in cron.by_id.values() for file in e.reports]
    files.sort(key=lambda pair: -(pair[1].at or 0))
    newest = files[:MAX_SEARCHED_REPORTS]
    return [Searched(e, file, searched_text(context, file, e.prompt)) for e, file in newest]


def narrowed(context: Context, reports: Sequence[Searched], query: Query) -> list[Searched]:
    """Those of the profile and the days that were asked for."""
    own = (e for e in reports if query.get("profile") in ("", "*", e.known.profile.name))
    if not (query.get("from") or query.get("to")):
        return list(own)
    now = context.now()
    return [e for e in own if within(moments(query, e.known.zone, now), e.file and e.file.at)]


def hits(
    context: Context, crons: Sequence[ProfileCron], reports: Sequence[Searched], text: str
) -> Collection:
    every = jobs.soonest_first(each for cron in crons for each in cron.by_id.values())
    own = (Searched(each, None, jobs.searchable(context, each)) for each in every)
    found = matching([*own, *reports], text, lambda each: each.text)
    cut = sum(len(each.reports) for each in every) > MAX_SEARCHED_REPORTS
    limits = [f"Only the newest {MAX_SEARCHED_REPORTS:,} reports are searched."] if cut else []
    if any(len(each.text) == MAX_SEARCHED_CHARS for each in reports):
        limits.append(f"A report is searched in its first {MAX_SEARCHED_CHARS:,} characters.")
    rule = "jobs (name, id, prompt, script, skills, last error) and reports with every word"
    return Collection(
        Count(len(found), rule, at_least=cut),
        paged(found, lambda each: _hit(context, each, text)),
        heading="Job",
        notes=limits,
        incomplete=[f"{each}." for cron in crons for each in cron.problems],
    )


def _hit(context: Context, found: Searched, text: str) -> Record:
    known, file = found.known, found.file
    name, words = jobs.job_name(context, known), excerpt(found.text, search_words(text))
    fields = [Field("profile", "Profile", known.profile.name)]
    if not file:
        href = jobs.job_href(context, known)
        return Record(known.id, name, words, href=href, status=status_of(known), fields=fields)
    return Record(
        f"{known.id}/{file.stem}",
        f"{name}, {exact_time(file.at, known.zone) if file.at else file.stem}",
        words,
        badges=["report"],
        href=report_href(context, known, file),
        status=OUTCOMES[outcome_of(context, run_of(known, file))],
        fields=fields,
    )
