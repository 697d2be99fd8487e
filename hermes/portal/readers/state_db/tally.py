"""A session's spend on one day, and sums of such entries."""

from collections.abc import Iterable, Sequence
from datetime import date
from itertools import product
from typing import NamedTuple

from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.readers.state_db.spend import Line, Spend, share_out, total

_MARKS = {each: each for each in product((False, True), repeat=3)}  # one tuple for all alike


class Entry(NamedTuple):
    """The part of one session's spend that falls on one day."""

    profile: str
    session: str
    source: str
    job: str
    marks: tuple[bool, ...]  # the session is unpriced, is included, has an estimate
    spans_days: bool
    lines: tuple[Line, ...]


class Share(NamedTuple):
    """One session's spend within some days."""

    profile: str
    session: str
    spend: Spend


class Tally(NamedTuple):
    """A sum of entries. Sessions that span days are kept by name, so that each counts once."""

    spend: Spend
    counts: tuple[int, ...]  # of the others: all, then those with each mark
    spanning: frozenset[tuple[str, str, tuple[bool, ...]]]

    @property
    def sessions(self) -> int:
        return self.counts[0] + len(self.spanning)

    @property
    def unpriced(self) -> int:
        return self._marked(0)

    @property
    def included(self) -> int:
        return self._marked(1)

    @property
    def estimated(self) -> int:
        return self._marked(2)

    def _marked(self, mark: int) -> int:
        return self.counts[mark + 1] + sum(each[2][mark] for each in self.spanning)


def merge(tallies: Sequence[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    spends, counts, spanning = zip(*tallies, strict=True) if tallies else ((), (), ())
    summed = tuple(map(sum, zip((0, 0, 0, 0), *counts, strict=True)))
    return Tally(total(spends), summed, frozenset().union(*spanning))


def allocate(
    profile: str, session: Session, job: str, weights: Sequence[tuple[date | None, int]]
) -> dict[date | None, Entry]:
    """Share a session among its days, in proportion to their weights."""
    marks = _MARKS[session.unpriced, session.included, session.estimated]
    head = (profile, session.id, session.source, job, marks)
    if len(weights) == 1:
        return {day: Entry(*head, False, session.lines) for day, _ in weights}
    shares = [share_out(line.spend, [weight for _, weight in weights]) for line in session.lines]
    return {
        day: Entry(
            *head,
            True,
            tuple(
                line._replace(spend=own[n]) for line, own in zip(session.lines, shares, strict=True)
            ),
        )
        for n, (day, _) in enumerate(weights)
    }


def tally_of(entries: Iterable[Entry]) -> Tally:
    every = list(entries)
    single = [entry for entry in every if not entry.spans_days]
    return Tally(
        total(line.spend for entry in every for line in entry.lines),
        (len(single), *(sum(entry.marks[mark] for entry in single) for mark in range(3))),
        frozenset((e.profile, e.session, e.marks) for e in every if e.spans_days),
    )
