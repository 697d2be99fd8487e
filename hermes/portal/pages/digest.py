"""The digest: findings, what was done and spend, as plain text that fits one chat message."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hermes.portal.domains import Registry
from hermes.portal.domains.parts import built
from hermes.portal.model import Collection, Finding, Record
from hermes.portal.pages.activity import actions
from hermes.portal.pages.activity.actions import Summary
from hermes.portal.pages.activity.problems import now
from hermes.portal.pages.activity.reader import Period
from hermes.portal.pages.attention import Attention, findings_collection
from hermes.portal.query import Query
from hermes.portal.text.controls import printable
from hermes.portal.text.mask import mask_generated, preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import exact_time

# In UTF-16 units, as Telegram counts. Of 4,000, the rest is for the lines that Hermes's cron adds.
MAX_LENGTH = 3700
_LINE_LENGTH, _MOST_LINES = 240, 15
# In a job's output, Hermes takes "MEDIA:" and a path as an order to send that file to the chat.
_ATTACHMENT = re.compile("(?i)(?<=MEDIA):")


class _Section(NamedTuple):
    heading: str
    lines: Sequence[str] = ()
    total: int = 0  # of which `lines` are the first


def digest_text(registry: Registry, findings: Sequence[Finding], since: str = "") -> str:
    """`findings` come worst first. `since` is written as on the page; blank is 24 hours."""
    context = registry.context
    period = Period(context, Query().where(since=since))
    summary = Summary(period)
    gaps = period.gaps(reads_logs=True)
    done = (
        summary.sentence
        if summary.is_known
        else "What the agent did is unknown: no store was read."
    )
    changed = f" It changed {plural(summary.files, 'file')}." if summary.files else ""
    sections = [
        _Section(f"Hermes digest, {exact_time(context.now(), period.zone)}"),
        _attention(registry, findings),
        _Section(done + changed, gaps, len(gaps)),
        _listed("Notable", built(lambda: actions.notable_actions(period)), period),
        _listed("Under way", built(lambda: now(period)), period),
        _Section(_spend(registry, period)),
    ]
    shown = [len(each.lines) for each in sections]
    while len((text := _written(sections, shown)).encode("utf-16-le", "replace")) > 2 * MAX_LENGTH:
        # The longest list gives way, and findings count half.
        longest = max(range(len(shown)), key=lambda n: shown[n] / (2 if n == 1 else 1))
        shown[longest] -= 1
    return text


def _attention(registry: Registry, findings: Sequence[Finding]) -> _Section:
    every = list(findings_collection(registry, Attention(findings, ())).rows)
    effects, causes = Counter(e.under for e in every), [e for e in every if not e.under]
    several = len(registry.context.profiles()) > 1

    def line(each: Record) -> str:
        where = f" [{each.values['profile']}]" if several else ""
        more = f" (and {effects[each.id]:,} more because of this)" if effects[each.id] else ""
        word = {"error": "Error", "warning": "Warning"}.get(str(each.values["severity"]), "Notice")
        return f"{word}{where}: {preview(each.title, 160)}{more}"

    if not causes:
        return _Section("No findings in this period.")
    return _Section("Needs attention:", list(map(line, causes[: 2 * _MOST_LINES])), len(causes))


def _listed(heading: str, found: Collection, period: Period) -> _Section:
    def line(each: Record) -> str:
        values = each.values
        tool = f"{values['tool']}: " if "tool" in values else ""
        marks = [*each.badges, *([each.status.word] if each.status else [])]
        said = ", ".join(mark for mark in marks if mark != "ok")
        where = f" [{values['profile']}]" if len(period.reports) > 1 else ""
        return f"{tool}{preview(each.title, 90)} ({said}){where}"

    lines = list(map(line, found.rows.fetch(0, _MOST_LINES)))
    return _Section(f"{heading}:" if lines else "", lines, found.rows.total)


def _spend(registry: Registry, period: Period) -> str:
    since, zone = period.scope.since, period.zone
    day = zone.day(since).isoformat() if since else ""
    overview = registry["usage"].overview(Query().where(profile="*", **{"from": day}))
    if overview.count.value is None:
        return "Spend is unknown: no store was read."
    fields = {each.key: each for each in overview.metrics}
    cost, tokens = fields["estimated_cost_usd"].text(zone), fields["total_tokens"].text(zone)
    unpriced = fields["unpriced_sessions"].value
    # Spend is known by day, not by hour.
    text = f"Spend {f'since {day} 00:00' if day else 'in all'}: {cost}, {tokens} tokens."
    if isinstance(unpriced, int) and unpriced:
        text += f" {plural(unpriced, 'session has', 'sessions have')} no price."
    return f"{text} Some stores could not be read." if overview.incomplete else text


def _written(sections: Sequence[_Section], shown: Sequence[int]) -> str:
    blocks = []
    for each, count in zip(sections, shown, strict=True):
        more = [f"and {each.total - count:,} more"] if each.total > count else []
        items = (f"- {line}" for line in (*each.lines[:count], *more))
        if each.heading:
            blocks.append("\n".join(map(_safe, (each.heading, *items))))
    return "\n\n".join(blocks) + "\n"


def _safe(line: str) -> str:
    text = printable(preview(mask_generated(line), _LINE_LENGTH))
    return _ATTACHMENT.sub(" :", text)
