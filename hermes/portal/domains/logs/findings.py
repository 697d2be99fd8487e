"""Which error signatures need attention: the new ones and the spiking ones."""

from collections.abc import Iterator

from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Severity
from hermes.portal.readers.logs.tails import ProfileLogs, Signature
from hermes.portal.sources.context import Context
from hermes.portal.text.commands import hermes_command
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import DAY

NEW_WARNS_FROM = 3  # records; one or two are often a passing fault
SPIKE_LEAST, SPIKE_FACTOR = 10, 5
FLOOD_LEAST = 50
MOST_FINDINGS = 5


def log_findings(context: Context, logs: ProfileLogs) -> Iterator[Finding]:
    home = context.href("logs", None, logs.profile)
    for problem in (logs.folder.problem, *(each.problem for each in logs.tails)):
        if problem and not problem.missing:
            yield unreadable_finding(problem, logs.profile, home)
    found = [finding for each in logs.signatures if (finding := _judged(context, each))]
    found.sort(key=lambda each: each.severity != "warning")
    yield from found[:MOST_FINDINGS]
    if rest := found[MOST_FINDINGS:]:
        yield Finding(
            rest[0].kind,
            rest[0].severity,
            logs.profile,
            f"{plural(len(rest), 'more error signature')}, new or spiking",
            context.href("logs", None, logs.profile, collection="signatures", sort="-last_day"),
            since=min(each.since or context.now() for each in rest),
            fix="Errors that begin together often share one cause.",
            command=rest[0].command,
        )


def _judged(context: Context, signature: Signature) -> Finding | None:
    day_ago = context.now() - DAY
    recent = [at for at in signature.times if at > day_ago]
    if not recent or signature.watched_since is None:
        return None
    count, earlier = len(recent), len(signature.times) - len(recent)
    days_before = (day_ago - signature.watched_since) / DAY
    often = f"Logged {plural(count, 'time')} in the last 24 hours"
    severity: Severity = "warning"
    if not earlier and recent[-1] - signature.watched_since >= DAY:
        quiet = plural(int((recent[-1] - signature.watched_since) // DAY), "day")
        kind, lead, detail = "error_new", "New error", f"{often}, and not in the {quiet} before."
        severity = "warning" if count >= NEW_WARNS_FROM else "info"
    elif days_before >= 1 and count >= max(SPIKE_LEAST, SPIKE_FACTOR * earlier / days_before):
        usual = f"{earlier / days_before:.1f} a day before"
        kind, lead, detail = "error_spike", "Error spiking", f"{often}, against {usual}."
    elif days_before < 1 and count >= FLOOD_LEAST:
        # A flood pushes all earlier history out of the tail, and would otherwise hide itself.
        detail = f"{often}; the part read holds no earlier day to compare with."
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
        since=recent[-1],
        fix="Read its newest record for the cause.",
        command=hermes_command(signature.profile, "logs", "errors", "--since", "24h"),
        caused_by=("cron_failed", "cron_undelivered")
        if signature.logger == "cron.scheduler"
        else (),
    )
