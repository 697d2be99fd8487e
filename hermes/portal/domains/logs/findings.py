"""Which error signatures need attention: the new ones and the spiking ones."""

from collections.abc import Iterator
from dataclasses import replace

from hermes.portal.domains.logs.reader.summary import ProfileLogs, Signature, job_of, read_lines
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Severity
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import DAY

NEW_WARNS_FROM = 3  # records; one or two are often a passing fault
SPIKE_LEAST, SPIKE_FACTOR = 10, 5
FLOOD_LEAST = 50
MOST_FINDINGS = 5
_RECORDS_FOR_CAUSE = 20


def log_findings(context: Context, profile: Profile, logs: ProfileLogs) -> Iterator[Finding]:
    home = context.href("logs", None, logs.profile)
    for problem in logs.problems:
        yield unreadable_finding(problem, logs.profile, home)
    judged = ((_judged(context, profile, e), e) for e in logs.signatures if e.is_error)
    found = [(finding, signature) for finding, signature in judged if finding]
    found.sort(key=lambda pair: pair[0].severity != "warning")
    for finding, signature in found[:MOST_FINDINGS]:
        yield _with_cause(context, profile, finding, signature)
    if rest := [finding for finding, _ in found[MOST_FINDINGS:]]:
        yield Finding(
            rest[0].kind,
            rest[0].severity,
            logs.profile,
            f"{plural(len(rest), 'more error signature')}, new or spiking",
            context.href("logs", None, logs.profile, collection="signatures", sort="-last_day"),
            since=min(each.since or context.now() for each in rest),
            fix="Errors that begin together often share one cause.",
            command=rest[0].command,
            subject="more",
        )


def _judged(context: Context, profile: Profile, signature: Signature) -> Finding | None:
    day_ago = context.time_of(profile) - DAY
    recent = signature.records.between(day_ago)
    if not recent.first_at or signature.watched_since is None:
        return None
    count, earlier = recent.size, signature.records.between(0, day_ago).size
    days_before = (day_ago - signature.watched_since) / DAY
    often = f"Logged {plural(count, 'time')} in the last 24 hours"
    severity: Severity = "warning"
    if not earlier and recent.first_at - signature.watched_since >= DAY:
        quiet = plural(int((recent.first_at - signature.watched_since) // DAY), "day")
        kind, lead, detail = "error_new", "New error", f"{often}, and not in the {quiet} before."
        severity = "warning" if count >= NEW_WARNS_FROM else "info"
    elif days_before >= 1 and count >= max(SPIKE_LEAST, SPIKE_FACTOR * earlier / days_before):
        usual = f"{earlier / days_before:.1f} a day before"
        kind, lead, detail = "error_spike", "Error spiking", f"{often}, against {usual}."
    elif days_before < 1 and count >= FLOOD_LEAST:
        # A flood rotates all earlier history away, and would otherwise hide itself.
        detail = f"{often}; the logs hold no earlier day to compare with."
        kind, lead = "error_spike", "Error repeating"
    else:
        return None
    return Finding(
        kind,
        severity,
        signature.profile,
        f"{lead}: {preview(signature.text, 100)}",
        context.href("logs", signature.id, signature.profile),
        detail,
        since=recent.first_at,
        fix="Read its newest record for the cause.",
        command=context.hermes_command(profile, "logs", "errors", "--since", "24h"),
        subject=signature.id,
    )


def _with_cause(
    context: Context, profile: Profile, finding: Finding, signature: Signature
) -> Finding:
    """An error goes under a job's finding only when all its recent records are about that job."""
    recent = signature.records.between(finding.since or 0).newest(0, _RECORDS_FOR_CAUSE)
    try:
        records = [each.record for each in read_lines(context, recent)]
    except Unreadable:
        return finding
    jobs = {job_of(context, profile, each) for each in records}
    if len(jobs) != 1 or not (job := jobs.pop()):
        return finding
    return replace(finding, caused_by=("cron_failed", "cron_undelivered"), cause_subject=job)
