"""The digest: findings, what was done and spend, as plain text that fits one chat message."""

from collections.abc import Sequence
from typing import NamedTuple

from hermes.portal.domains import Registry
from hermes.portal.domains.parts import built
from hermes.portal.domains.shared.sessions import cost_text
from hermes.portal.model import Collection, Finding, Record
from hermes.portal.pages.activity.actions import Summary, notable_actions
from hermes.portal.pages.activity.problems import now
from hermes.portal.pages.activity.reader import Period
from hermes.portal.pages.chat import (
    MAX_LENGTH,
    chat_length,
    chat_line,
    chat_link,
    findings_for_chat,
)
from hermes.portal.query import Query
from hermes.portal.sources.context import Context
from hermes.portal.store.ledger import Ledger
from hermes.portal.store.spend import total
from hermes.portal.text.numbers import compact, plural
from hermes.portal.text.times import DAY, exact_time

_MOST_ITEMS = 8  # of a list other than the findings
_USAGE = "/usage?profile=%2A&days=7"  # a chat may take a bare * for emphasis


class _Section(NamedTuple):
    """Its texts are ready to leave the machine."""

    heading: str
    items: Sequence[str] = ()
    total: int = 0  # of which `items` are the first
    link: str = ""
    weight: int = 1  # its share of the room, when not all fits


def digest_text(registry: Registry, findings: Sequence[Finding], since: str = "") -> str:
    """`findings` come worst first. `since` is written as on the page; blank is 24 hours."""
    context = registry.context
    period = Period(context, Query().where(since=since))
    sections = [
        _Section(f"Hermes digest, {exact_time(context.now(), period.zone)}"),
        _attention(context, findings),
        _work(period),
        _listed("Notable:", built(lambda: notable_actions(period)), period),
        _listed("Under way:", built(lambda: now(period)), period),
        _spend(period),
    ]
    if context.period_start:
        sections.append(_Section("Older messages and logs were not checked for keys."))
    shown = [len(section.items) for section in sections]
    while chat_length(text := _written(sections, shown)) > MAX_LENGTH and any(shown):
        longest = max(range(len(shown)), key=lambda place: shown[place] / sections[place].weight)
        shown[longest] -= 1
    return text


def _attention(context: Context, findings: Sequence[Finding]) -> _Section:
    if not (blocks := findings_for_chat(context, findings, brief=True)):
        return _Section("Nothing in what was read needs attention.")
    return _Section("Needs attention:", blocks, len(blocks), weight=4)


def _work(period: Period) -> _Section:
    summary, gaps = Summary(period), list(map(chat_line, period.gaps(reads_logs=True)))
    done = summary.sentence if summary.is_known else "What the agent did is unknown."
    changed = f" It changed {plural(summary.files, 'file')}." if summary.files else ""
    return _Section(done + changed, gaps, len(gaps), chat_link(period.context, period.href()))


def _listed(heading: str, found: Collection, period: Period) -> _Section:
    def item(record: Record) -> str:
        values = record.values
        tool = f"{values['tool']}: " if "tool" in values else ""
        marks = [*record.badges, *([record.status.word] if record.status else [])]
        said = ", ".join(mark for mark in marks if mark != "ok")
        where = f" [{values['profile']}]" if len(period.reports) > 1 else ""
        lines = [f"{chat_line(tool + record.title, 110)} ({said}){where}"]
        if values.get("checkpoints") == "on":
            lines.append("In that chat: /diff session to see it, /rollback to undo it")
        return "\n".join(filter(None, (*lines, chat_link(period.context, record.href))))

    items = list(map(item, found.rows.fetch(0, _MOST_ITEMS)))
    return _Section(heading if items else "", items, found.rows.total)


def _spend(period: Period) -> _Section:
    context, start = period.context, period.scope.since
    if not (tables := [report.table for report in period.reports if report.table.sessions]):
        return _Section("Spend is unknown: no session was read.")
    lines = [
        _cost("yesterday", [table.last_days(context.now(), 1, 1) for table in tables]),
        _cost("today so far", [table.last_days(context.now(), 0) for table in tables]),
    ]
    if context.now() - start > 2 * DAY:
        first = period.zone.day(start) if start else None
        ledgers = [table.ledger.between(first, None) if first else table.ledger for table in tables]
        lines.append(_cost(f"since {first}" if first else "in all stored history", ledgers))
    if period.gaps(reads_logs=False) or any(table.facts.missing for table in tables):
        lines.append("That leaves out what could not be read.")
    return _Section("\n".join(lines), link=chat_link(context, _USAGE))


def _cost(when: str, ledgers: Sequence[Ledger]) -> str:
    tallies = [ledger.tally() for ledger in ledgers]
    spend = total(tally.spend for tally in tallies)
    line = f"Spend {when}: {cost_text(spend)}, {compact(spend.total_tokens)} tokens."
    if unpriced := sum(tally.without_price for tally in tallies):
        line += f" {plural(unpriced, 'session has', 'sessions have')} no price."
    return line


def _written(sections: Sequence[_Section], shown: Sequence[int]) -> str:
    blocks = []
    for section, count in zip(sections, shown, strict=True):
        more = [f"and {section.total - count:,} more"] if section.total > count else []
        items = ("- " + item.replace("\n", "\n  ") for item in (*section.items[:count], *more))
        if section.heading:
            blocks.append("\n".join(filter(None, (section.heading, *items, section.link))))
    return "\n\n".join(blocks) + "\n"
