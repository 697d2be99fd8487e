"""What differs between two sets of facts, and what was lost."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Literal, TypeVarTuple

from hermes.portal.domains.memory.reader.backups import changes_between
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.sources.home import Profile
from hermes.portal.store.session_changes import (
    Holdings,
    Loss,
    holdings_in,
    loss_between,
    without_pruned,
)
from hermes.portal.store.session_table import pruned_before
from hermes.portal.text.mask import mask
from hermes.portal.text.numbers import money, plural

Area = Literal[
    "config",
    "jobs",
    "plugins",
    "scripts",
    "skills",
    "memory",
    "credentials",
    "instructions",
    "sessions",
]
Verb = Literal["added", "changed", "removed"]
Given = TypeVarTuple("Given")

LOST = "Lost"
_TOLD_PARTS = {"model", "default", "provider", "base_url"}  # of a route
_TOLD_PARTS |= {"enabled", "command", "args", "url", "env", "headers"}  # of an MCP server
_VERBS = ("added", "changed", "removed")

MAX_DIFFED_LINES = 3000  # matching takes up to the square of this
UNSEEN = "  It differs in a part that is not shown."
_CONTEXT_LINES = 3
_WHOLE_FILES: dict[str, Area] = {
    ".env": "credentials",
    "auth.json": "credentials",
    "config.yaml": "config",
}
_EMPTY_BYTES = 3  # a line end, or {}
_MOST_NAMED = 20


@dataclass(frozen=True)
class FileCopy:
    digest: str
    text: Callable[[], str] = field(compare=False)  # read only for a diff; raises `Unreadable`


@dataclass(frozen=True)
class Fact:
    """One allow-listed thing about a home, and what would make a change to it deserve a look."""

    key: Hashable
    title: str
    shown: Mapping[str, str] = field(default_factory=dict)  # label to raw text
    hidden: str = field(default="", repr=False)  # a digest of what is compared and never shown
    files: Mapping[str, FileCopy] = field(default_factory=dict, repr=False)  # "" is itself
    href: str = ""
    if_added: str = ""  # the flag when it is new
    if_altered: str = ""  # the flag when its hidden part or its files differ
    powers: Mapping[Hashable, str] = field(default_factory=dict, repr=False)  # flagged when gained
    guards: Mapping[Hashable, str] = field(default_factory=dict, repr=False)  # flagged when lost
    temporary: bool = False  # Hermes removes it by itself, so that is no loss
    by_name_only: bool = False  # a setting that is not allow-listed


@dataclass(frozen=True)
class Facts:
    """One side of a comparison. An area that could not be read holds its error."""

    areas: dict[Area, Sequence[Fact] | Unreadable]
    notes: list[str]

    def add(self, area: Area, read: Callable[[*Given], list[Fact]], *given: *Given) -> None:
        try:
            self.areas[area] = read(*given)
        except Unreadable as error:
            self.areas[area] = error


@dataclass(frozen=True)
class Change:
    area: Area
    before: Fact | None
    after: Fact | None
    flags: tuple[str, ...]

    @property
    def fact(self) -> Fact:
        newest = self.after or self.before
        assert newest
        return newest

    @property
    def verb(self) -> Verb:
        return "removed" if not self.after else "changed" if self.before else "added"


@dataclass(frozen=True)
class Comparison:
    changes: Sequence[Change]  # flagged ones first
    compared: Sequence[Area]
    skipped: Mapping[Area, Unreadable]
    notes: Sequence[str] = ()
    absent: Sequence[Change] = ()
    loss: Loss | None = None  # when sessions were compared

    @property
    def flagged(self) -> int:
        return sum(bool(change.flags) for change in self.changes)

    def with_absent_apart(self) -> "Comparison":
        """A new profile lacks nearly all that an old one has, which would bury what it adds."""
        kept = [change for change in self.changes if change.after or change.flags]
        absent = [change for change in self.changes if not (change.after or change.flags)]
        return replace(self, changes=kept, absent=absent)


def compare(before: Facts, after: Facts) -> Comparison:
    """An area that cannot be read is skipped, not taken as empty."""
    readable: dict[Area, tuple[Sequence[Fact], Sequence[Fact]]] = {}
    skipped: dict[Area, Unreadable] = {}
    for area, new in after.areas.items():
        old = before.areas[area]
        if isinstance(new, Unreadable):
            skipped[area] = new
        elif isinstance(old, Unreadable):
            skipped[area] = old
        else:
            readable[area] = old, new
    held = {power for old, _ in readable.values() for fact in old for power in fact.powers}
    changes = [
        Change(area, was, now, _flags(was, now, held))
        for area, (old, new) in readable.items()
        for was, now in _pairs(area, old, new)
        if not (was and now and _content(was) == _content(now))
    ]
    told = [
        change for change in changes if change.area == "config" and not change.fact.by_name_only
    ]
    changes = [
        change
        for change in changes
        if not (change.fact.by_name_only and _is_told(change.fact.title, told))
    ]
    changes.sort(
        key=lambda change: (not change.flags, change.fact.by_name_only, _VERBS.index(change.verb))
    )
    return Comparison(changes, list(readable), skipped, [*before.notes, *after.notes])


def digest(value: object) -> str:
    """A fingerprint of a setting, whatever the order of its keys."""
    if isinstance(value, dict):
        value = sorted((str(key), digest(item)) for key, item in value.items())
    elif isinstance(value, list | tuple):
        value = [digest(item) for item in value]
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def safe_name(name: str) -> str:
    """A name that is fit for an id or an address: itself, unless it holds a secret."""
    return name if mask(name) == name else digest(name)[:16]


def _is_told(setting: str, changes: Sequence[Change]) -> bool:
    """Whether one of the changes that come with their values already covers a setting."""
    section, _, last = setting.rpartition(".")
    return any(
        f"{change.fact.title}.".startswith(f"{setting}.")
        or (change.fact.title == section and (change.verb != "changed" or last in _TOLD_PARTS))
        for change in changes
    )


def _content(fact: Fact) -> object:
    return fact.shown, fact.hidden, fact.files


def _pairs(
    area: Area, before: Sequence[Fact], after: Sequence[Fact]
) -> Iterator[tuple[Fact | None, Fact | None]]:
    old, new = {fact.key: fact for fact in before}, {fact.key: fact for fact in after}
    gone = {key: fact for key, fact in old.items() if key not in new}
    earlier = _earlier_keys(area, gone, [fact for key, fact in new.items() if key not in old])
    for key, fact in new.items():
        yield gone.pop(earlier[key]) if key in earlier else old.get(key), fact
    yield from ((fact, None) for fact in gone.values())


def _earlier_keys(
    area: Area, gone: Mapping[Hashable, Fact], fresh: Sequence[Fact]
) -> dict[Hashable, Hashable]:
    """Match what has no lasting id: a reworded memory, a moved skill, a job made twice."""
    found: dict[Hashable, Hashable] = {}
    if area in ("jobs", "skills"):
        by_name = {fact.title: key for key, fact in gone.items()}
        found = {fact.key: by_name.pop(fact.title) for fact in fresh if fact.title in by_name}
    elif area == "memory":
        for file in {fact.title for fact in fresh}:
            old = {fact.shown[""]: key for key, fact in gone.items() if fact.title == file}
            new = {fact.shown[""]: fact.key for fact in fresh if fact.title == file}
            reworded = changes_between(list(old), list(new)).reworded
            found |= {new[now]: old[was] for was, now in reworded}
    return found


def _flags(before: Fact | None, after: Fact | None, held: set[Hashable]) -> tuple[str, ...]:
    flags = []
    if after and not before:
        flags.append(after.if_added)
    if after and before and (before.hidden, before.files) != (after.hidden, after.files):
        flags.append(after.if_altered)
    if after:
        flags += [flag for power, flag in after.powers.items() if power not in held]
    if before:
        kept = after.guards if after else {}
        flags += [flag for guard, flag in before.guards.items() if guard not in kept]
    return tuple(dict.fromkeys(filter(None, flags)))


def file_diff(before: FileCopy | None, after: FileCopy | None) -> Iterator[str]:
    """Each line opens with "+", "-" or a space. Both texts are masked whole first."""
    try:
        old, new = (mask(copy.text()).splitlines() if copy else [] for copy in (before, after))
    except Unreadable as error:
        yield f"  Not shown: {error.cause}."
        return
    if old == new:
        yield from [UNSEEN] if before and after else []
    elif min(len(old), len(new)) > MAX_DIFFED_LINES:
        yield f"  Not shown: it has more than {MAX_DIFFED_LINES:,} lines."
    else:
        for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
            yield from [f"  @@ line {group[0][3] + 1}"] if group[0][3] else []
            for tag, old_start, old_end, start, end in group:
                if tag != "equal":
                    yield from (f"- {line}" for line in old[old_start:old_end])
                yield from (f"{' ' if tag == 'equal' else '+'} {line}" for line in new[start:end])


def holdings_at(context: Context, path: Path) -> Holdings | Unreadable:
    try:
        store = context.store(path)
        read = partial(holdings_in, store)
        return context.cache.get(("holdings", path), read, version=store.token())
    except Unreadable as error:
        return error.again()


def with_losses(
    context: Context,
    found: Comparison,
    profile: Profile,
    then: Holdings | Unreadable,
    sizes: Mapping[str, int | None],
    taken_at: float | None,
) -> Comparison:
    """`then` is the baseline's store, and `sizes` are those of the files that it says it holds."""
    lost = []
    for name, area in _WHOLE_FILES.items():
        today = signature(profile.path / name)  # by size alone, since two are never opened
        if name in sizes and not today:
            lost.append(_lost(area, Fact(name, name)))
        elif today and (size := sizes.get(name)) and today.size <= min(_EMPTY_BYTES, size // 2):
            lost.append(_lost(area, Fact(name, f"{name}, which is now empty")))
    changes = [
        replace(change, flags=(LOST, *change.flags)) if _is_loss(change) else change
        for change in found.changes
    ]
    now = holdings_at(context, profile.store_path)
    now = {} if isinstance(now, Unreadable) and now.missing else now
    if isinstance(now, Unreadable):
        found = replace(found, skipped={**found.skipped, "sessions": now})
    elif not isinstance(then, Unreadable):
        kept = without_pruned(then, now, pruned_before(context, profile))
        loss, pruned = loss_between(kept, now), len(then) - len(kept)
        if pruned:
            fact = Fact("pruned", f"{plural(pruned, 'old session')} that Hermes has pruned")
            changes.append(Change("sessions", fact, None, ()))
        lost[:0] = (_lost("sessions", fact) for fact in _facts(loss))
        found = replace(found, compared=[*found.compared, "sessions"], loss=loss)
    elif not then.missing or "state.db" in sizes or _had_sessions(now, taken_at):
        found = replace(found, skipped={**found.skipped, "sessions": then})
    changes.sort(key=lambda change: LOST not in change.flags)
    return replace(found, changes=[*lost, *changes])


def _is_loss(change: Change) -> bool:
    return not change.after and change.area != "config" and not change.fact.temporary


def _had_sessions(now: Holdings, taken_at: float | None) -> bool:
    """Without them there was no store to copy, and nothing is left out."""
    return any(not taken_at or (session.started_at or 0) < taken_at for session in now.values())


def _lost(area: Area, fact: Fact) -> Change:
    return Change(area, fact, None, (LOST,))


def _facts(loss: Loss) -> list[Fact]:
    named = [f"{key} {held.title}".rstrip() for key, held in loss.sessions.items()]
    more = [f"and {len(named) - _MOST_NAMED:,} more"] if len(named) > _MOST_NAMED else []
    listed = {"": "\n".join([*named[:_MOST_NAMED], *more])}
    every = (
        (loss.sessions, Fact("sessions", plural(len(named), "session"), listed)),
        (loss.messages, Fact("messages", plural(loss.messages, "message"))),
        (loss.usd, Fact("spend", f"{money(loss.usd)} of recorded spend")),
    )
    return [fact for amount, fact in every if amount]
