"""The calls to a model that agent.log and its rotations record."""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import chain, pairwise
from sys import intern
from typing import NamedTuple

from hermes.portal.readers.logs.blocks import Block
from hermes.portal.readers.logs.files import LogFolder
from hermes.portal.readers.logs.scan import LogScan, Scanned
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.text.log_records import own_head
from hermes.portal.text.times import Zone, iso_time

_HEAD = r"\0*\ufeff?(\d{4}-\d\d-\d\d[ T][\d:,.+Z-]{8,30}) INFO (?:\[([^\]\n]{1,200})\] )?[\w.]+: "
_CALL = (
    r"API call #(\d{1,9}): model=(.{0,200}?) provider=(\S{0,200}) in=(\d{1,12}) out=(\d{1,12})"
    r" total=\d+ latency=(\d{1,9}(?:\.\d+)?)s(?: cache=(\d{1,12})/)?"
)
_TURN = r"conversation turn: session=(\S+) .*? msg=['\"](Review the conversation above)?"
_KEPT_SECONDS = 2.0


class Call(NamedTuple):
    at: float
    number: int  # counted from 1 by each process, and by each review
    model: str
    provider: str
    prompt: int  # cached tokens included
    output: int
    seconds: float
    cached: int
    background: bool = False  # made by a review, whose usage Hermes stores nowhere


class CallSum(NamedTuple):
    calls: int = 0
    seconds: float = 0.0
    prompt: int = 0
    cached: int = 0
    output: int = 0
    unrecorded: int = 0  # the tokens of background calls


Event = Call | bool  # a call, or the start of a turn: True when that is a review
Key = tuple[date, str, str]  # the day, the model and the provider
Sums = dict[Key, CallSum]


@dataclass(eq=False)
class _Part:
    begins: float | None
    events: dict[str, list[Event]] = field(default_factory=dict)  # by session
    sums: Sums = field(default_factory=dict)
    reviewed: set[str] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class CallLog:
    parts: Sequence[_Part] = ()  # oldest first
    sums: Mapping[Key, CallSum] = field(default_factory=dict)
    problems: Sequence[Unreadable] = ()
    pending: bool = False  # a large log is being read, so this is empty or behind

    @cached_property
    def begins(self) -> float | None:
        """The time of the oldest line that has not rotated away."""
        return next((each.begins for each in self.parts if each.begins), None)

    def of(self, session_id: str) -> list[Call]:
        """A session's calls, oldest first."""
        own = (each.events.get(session_id, ()) for each in self.parts)
        return list(_attributed(chain.from_iterable(own)))


def call_log(context: Context, profile: Profile, zone: Zone) -> CallLog:
    """Days are those of `zone`. A new line shows within two seconds."""
    key = "model calls", profile.path, zone

    def read() -> CallLog:
        found, pending = context.shared((key,), lambda: _CallScan(context, profile, zone)).latest()
        return replace(found or CallLog(), pending=True) if pending or not found else found

    if (log := context.cache.get(key, read, max_age=_KEPT_SECONDS)).pending:
        context.cache.drop(key)
    return log


def add_up(sums: Iterable[CallSum]) -> CallSum:
    return CallSum(*map(sum, zip(*sums, strict=True)))


def _by_key(pairs: Iterable[tuple[Key, CallSum]]) -> Sums:
    grouped: dict[Key, list[CallSum]] = {}
    for key, each in pairs:
        grouped.setdefault(key, []).append(each)
    return {key: add_up(own) for key, own in grouped.items()}


def _attributed(events: Iterable[Event]) -> Iterator[Call]:
    """A review logs under the session's id, counts from 1, and may overlap the next turn."""
    turns: list[tuple[bool, list[Call]]] = [(False, [])]
    for each in events:
        if isinstance(each, bool):
            turns.append((each, []))
        else:
            turns[-1][1].append(each)
    due = None  # the number of the review's next call
    for is_review, calls in turns:
        if is_review:
            due = 1
        elif calls and all(a.number + 1 == b.number for a, b in pairwise(calls)):
            due = None  # one count alone, so the review is over
        for call in calls:
            if call.number == due:
                due = call.number + 1
                yield call._replace(background=True)
            else:
                yield call


class _CallScan(LogScan[_Part, CallLog]):
    def __init__(self, context: Context, profile: Profile, zone: Zone) -> None:
        super().__init__(context, profile)
        self._day = zone.day
        self._reviews: dict[tuple[str, tuple[_Part, ...]], Sums] = {}

    def listing(self) -> LogFolder:
        folder = super().listing()
        files = tuple(each for each in folder.files if each.rotation[0] == "agent.log")
        skipped = tuple(each for each in folder.skipped if each.path.name.startswith("agent.log"))
        return replace(folder, files=files, skipped=skipped)

    def take(self, block: Block, _before: _Part | None) -> _Part:
        text, first, last = block.text, block.first, block.last
        head = own_head(text, first, last, self.zone)
        part, calls = _Part(head[0] if head else None), []
        line = re.compile(f"{_HEAD}(?:{_CALL}|{_TURN})", re.A)
        # Each of these is found many times faster than the pattern of a whole line.
        hits = (re.compile(e).finditer(text, first, last) for e in ("API call #", "n turn: "))
        for start in sorted({text.rfind("\n", 0, e.start()) + 1 for e in chain(*hits)}):
            if not (found := line.match(text, start, last)):
                continue
            stamp, tag, number, model, provider, prompt, output, seconds, cached = found.groups()[
                :9
            ]
            if not number:
                part.events.setdefault(found[10], []).append(bool(found[11]))
                part.reviewed.update([found[10]] if found[11] else [])
            elif at := iso_time(stamp, self.zone):
                amounts = int(prompt), int(output), float(seconds), int(cached or 0)
                calls.append(
                    call := Call(at, int(number), intern(model), intern(provider), *amounts)
                )
                part.events.setdefault(tag or "", []).append(call)
        part.sums = _by_key(
            (self._key(e), CallSum(1, e.seconds, e.prompt, e.cached, e.output)) for e in calls
        )
        return part

    def gather(
        self, folder: LogFolder, files: Sequence[Scanned[_Part]]
    ) -> Generator[None, None, CallLog]:
        parts = [part for each in sorted(files, key=lambda e: e.file.order) for part in each.parts]
        holding: dict[str, list[_Part]] = {name: [] for each in parts for name in each.reviewed}
        for part in parts:
            for session in part.events.keys() & holding.keys():
                holding[session].append(part)
        reviews = {}
        for session, own in holding.items():
            if (sums := self._reviews.get(key := (session, tuple(own)))) is None:
                calls = (each for each in CallLog(own).of(session) if each.background)
                sums = _by_key(
                    (self._key(e), CallSum(unrecorded=e.prompt + e.output)) for e in calls
                )
                yield
            reviews[key] = sums
        self._reviews = reviews
        every = chain((each.sums for each in parts), reviews.values())
        problems = (*folder.problems, *(each.problem for each in files if each.problem))
        return CallLog(parts, _by_key(pair for each in every for pair in each.items()), problems)

    def _key(self, call: Call) -> Key:
        return self._day(call.at), call.model, call.provider
