"""The one rule for what keeps failing, errors and warnings alike.

A run is a series of records with no silent day and no recovery in it. It becomes a finding when it
is dense enough, and stays the same finding until it ends.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from heapq import nlargest
from itertools import pairwise
from math import inf
from typing import NamedTuple

from hermes.portal.domains.logs.reader.index import MAX_PATTERNS, OTHER_PATTERN, Selection
from hermes.portal.domains.logs.reader.summary import (
    History,
    ProfileLogs,
    Signature,
    TextSearch,
    earlier_history,
    has_stale_index,
    history_of,
    read_lines,
)
from hermes.portal.domains.logs.troubles import DAMAGED_INDEX, FAILED_JOB, Trouble, trouble_of
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import read_jobs
from hermes.portal.text.log_records import LogRecord
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import DAY

_LEADS = {"error_new": "New error", "keeps_failing": "Keeps failing"}
_NEW_FROM = 3  # records; one or two are often a passing fault
_WARNING_SECONDS = 900  # warnings that stop sooner were one event, such as a lost connection
_RECORDS_FOR_CAUSE = 10
_RUN_SESSION = re.compile(r"cron_(.+)_\d{8}_\d{6}")


@dataclass
class _Group:
    """One signature, or all those of a trouble that has a kind of its own."""

    trouble: Trouble
    signatures: list[Signature] = field(default_factory=list)  # the last logged first
    newest: Sequence[LogRecord] = ()  # read only once it is dense enough to be a finding

    @property
    def about(self) -> str:
        return self.trouble.subject_in(self.newest[0]) if self.newest else ""

    @property
    def subject(self) -> str:
        return self.trouble.kind or self.signatures[0].id

    @property
    def records(self) -> Selection:
        return Selection.union(signature.records for signature in self.signatures)


class _Run(NamedTuple):
    kind: str
    since: float
    last: float


def log_findings(context: Context, profile: Profile, logs: ProfileLogs) -> Iterator[Finding]:
    for problem in logs.problems:
        yield unreadable_finding(problem, logs.profile, context.href("logs", None, logs.profile))
    now, earlier = context.time_of(profile), earlier_history(context, profile)
    groups, runs = _groups(logs, now), dict[str, _Run]()
    if has_stale_index(context, profile):
        yield _damaged_index(context, profile, groups.pop(DAMAGED_INDEX.kind, None))
    for subject, group in groups.items():
        if run := _lasting_run(context, profile, logs, group, earlier):
            runs[subject] = run
            yield _finding(context, profile, logs, group, run)
    _remember(history_of(context, profile), earlier, logs, runs, now)


def _groups(logs: ProfileLogs, now: float) -> dict[str, _Group]:
    groups: dict[str, _Group] = {}
    for signature in sorted(logs.signatures, key=lambda found: -(found.records.last_at or 0)):
        last = signature.records.last_at
        trouble = trouble_of(signature) if signature.text != OTHER_PATTERN else None
        if last and trouble and (last >= now - DAY or trouble.kind):
            groups.setdefault(trouble.kind or signature.id, _Group(trouble)).signatures.append(
                signature
            )
    return groups


def _lasting_run(
    context: Context, profile: Profile, logs: ProfileLogs, group: _Group, earlier: History
) -> _Run | None:
    trouble, times = group.trouble, sorted(group.records.between(earlier.needed_from).times())
    silence = inf if trouble.is_logged_once else DAY
    if not times or context.time_of(profile) - times[-1] > silence:
        return None
    if trouble.ended_by and any(problem.path.name == "agent.log" for problem in logs.problems):
        return None  # only that log would show its end
    times = _last_run(times, silence, [], 0)
    if not _judged(logs, group, times, earlier):
        return None  # most end here, and need no search for a recovery
    with suppress(Unreadable):  # the next pass reports it
        entries = group.signatures[0].records.between(times[0]).newest(0, _RECORDS_FOR_CAUSE)
        group.newest = [line.record for line in read_lines(context, entries)]
    recoveries = _recoveries(context, profile, logs, group, times[0])
    return _judged(logs, group, _last_run(times, silence, recoveries, trouble.grace), earlier)


def _last_run(
    times: Sequence[float], silence: float, recoveries: Sequence[float], grace: int
) -> list[float]:
    """Empty when a recovery follows the last record."""
    start = 0
    for number, (at, following) in enumerate(pairwise([*times, inf]), 1):
        recovered = bisect_left(recoveries, at + grace) < bisect_left(recoveries, following)
        if recovered or silence < following - at < inf:
            start = number
    return list(times[start:])


def _judged(
    logs: ProfileLogs, group: _Group, times: Sequence[float], earlier: History
) -> _Run | None:
    if not times:
        return None
    trouble, signature = group.trouble, group.signatures[0]
    carried = earlier.lasting.get(group.subject)
    if carried and times[0] <= (run := _Run(*carried)).last <= times[-1]:
        return run._replace(last=times[-1])
    is_dense = len(times) >= _NEW_FROM and times[_NEW_FROM - 1] - times[0] <= DAY
    if is_dense and not trouble.kind and _is_new_error(logs, signature, times[0], earlier):
        return _Run("error_new", times[0], times[-1])
    shortest = 0 if signature.is_error or trouble.least == 1 else _WARNING_SECONDS
    for number, at in enumerate(times):
        first = bisect_left(times, at - DAY)
        if number - first + 1 >= trouble.least and at - times[first] >= shortest:
            return _Run(trouble.kind or "keeps_failing", times[first], times[-1])
    return None


def _is_new_error(logs: ProfileLogs, signature: Signature, began: float, earlier: History) -> bool:
    """The logs reach a day further back, and do not have it."""
    watched_since = logs.begin_of(signature)
    was_seen = (
        signature.records.first_at != began or earlier.seen.get(signature.id, 0) >= watched_since
    )
    return signature.is_error and not was_seen and began - watched_since >= DAY


def _recoveries(
    context: Context, profile: Profile, logs: ProfileLogs, group: _Group, start: float
) -> list[float]:
    """The times at which it is known to have worked, in order."""
    if group.trouble is FAILED_JOB:
        return _job_recoveries(context, profile, group.about)
    if not group.trouble.ended_by:
        return []
    names = sorted({group.about, group.about.lower()})
    texts = {text.format(name): None for text in group.trouble.ended_by for name in names}
    search, later = TextSearch.of(context, "", list(texts)), logs.records.between(start)
    search.run(later)
    return sorted(later.where(search.keep).times())


def _job_recoveries(context: Context, profile: Profile, name: str) -> list[float]:
    file = read_jobs(context, profile.path)
    jobs = [job for job in file.jobs if name in (job.name, job.id) and job.enabled]
    if not (jobs or file.problem):
        return [context.time_of(profile)]  # it was removed or paused
    good = (job for job in jobs if job.last_status == "ok" and not job.last_delivery_error)
    return sorted(job.last_run_at or 0 for job in good)


def _finding(
    context: Context, profile: Profile, logs: ProfileLogs, group: _Group, run: _Run
) -> Finding:
    trouble, signature, records = group.trouble, group.signatures[0], group.newest
    said = preview(records[0].headline if records else signature.text, 140)
    # The headline may quote the exception's message already.
    if records and records[0].exception.rpartition(": ")[2] not in records[0].headline:
        said = preview(f"{preview(said, 70)} ({preview(records[0].exception, 100)})", 180)
    count = group.records.between(context.time_of(profile) - DAY).size
    detail = f"Logged {plural(count, 'time')} in the last 24 hours." if count else ""
    names = {*signature.files, "agent.log"} if trouble.ended_by else signature.files
    found = replace(
        _advice(context, profile, trouble, context.href("logs", signature.id, profile.name)),
        since=run.since,
        read_from=[file.path for file in logs.folder.files if file.name in names],
    )
    if trouble.kind:
        return replace(found, detail=f"{detail} The log says: {said}".strip())
    about = group.about.lower() if "platform_down" in trouble.caused_by else group.about
    job = _job_of(context, profile, group)
    return replace(
        found,
        kind=run.kind,
        title=f"{_LEADS.get(run.kind, run.kind)}: {said}",
        detail=detail,
        caused_by=FAILED_JOB.caused_by if job else trouble.caused_by,
        cause_subject=job or about,
        subject=signature.id,
        # Its kind can change once, when the days before its first record have rotated away.
        replaces=[kind for kind in _LEADS if kind != run.kind],
    )


def _job_of(context: Context, profile: Profile, group: _Group) -> str:
    """The id of the job that it names, or in whose runs all its newest records were logged."""
    if group.trouble is FAILED_JOB:
        jobs = read_jobs(context, profile.path).jobs
        return next((job.id for job in jobs if job.name == group.about), group.about)
    sessions = (_RUN_SESSION.fullmatch(record.session) for record in group.newest)
    ids = {session[1] if session else "" for session in sessions}
    return ids.pop() if len(ids) == 1 else ""


def _damaged_index(context: Context, profile: Profile, logged: _Group | None) -> Finding:
    """The store's mark outlasts the log's lines, and goes when the index is rebuilt."""
    href = context.href("logs", logged.signatures[0].id if logged else None, profile.name)
    return replace(
        _advice(context, profile, DAMAGED_INDEX, href),
        detail="Hermes has stopped updating it, so the agent's own search is slow.",
        since=logged.records.first_at if logged else None,
        read_from=[profile.store_path],
    )


def _advice(context: Context, profile: Profile, trouble: Trouble, href: str) -> Finding:
    return Finding(
        trouble.kind,
        "error" if trouble.is_logged_once else "warning",
        profile.name,
        trouble.title,
        href,
        fix=trouble.fix,
        command=context.hermes_command(profile, *trouble.command.split()),
        chat_command=trouble.chat_command,
        caused_by=trouble.caused_by,
        subject=trouble.kind,
    )


def _remember(
    history: History, earlier: History, logs: ProfileLogs, runs: dict[str, _Run], now: float
) -> None:
    needed_from = min([now - DAY, *(run.last for run in runs.values())])
    history.needed_from = max(earlier.needed_from, needed_from)
    history.lasting = {subject: list(run) for subject, run in runs.items()}
    seen = earlier.seen | {
        signature.id: max(
            int(signature.records.last_at or 0) + 1, earlier.seen.get(signature.id, 0)
        )
        for signature in logs.signatures
        if signature.is_error and (signature.records.first_at or inf) < history.needed_from
    }
    history.seen = dict(nlargest(MAX_PATTERNS, seen.items(), key=lambda pair: pair[1]))
