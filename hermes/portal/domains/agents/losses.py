"""What a profile has lost since a snapshot or a backup: sessions, messages, spend and keys."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from hermes.portal.domains.agents.comparison import LOST, Area, Change, Comparison, Fact
from hermes.portal.readers.state_db.holdings import Holdings, Loss, loss_between, read_holdings
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile, exists
from hermes.portal.text.numbers import money, plural

_KEY_FILES = (".env", "auth.json")
_MOST_NAMED = 20


def holdings_at(context: Context, path: Path) -> Holdings | Unreadable:
    try:
        return context.read_store(path, "holdings", read_holdings)
    except Unreadable as error:
        return error.again()


def with_losses(
    context: Context,
    found: Comparison,
    profile: Profile,
    then: Holdings | Unreadable,
    names: Collection[str],
    taken_at: float | None,
) -> Comparison:
    """`then` is the baseline's store, and `names` are the files that it says it holds."""
    gone = (name for name in _KEY_FILES if name in names and not exists(profile.path / name))
    lost = [_lost("credentials", Fact(name, name)) for name in gone]
    changes = [
        replace(each, flags=(LOST, *each.flags)) if _is_loss(each) else each
        for each in found.changes
    ]
    now = holdings_at(context, profile.store_path)
    now = {} if isinstance(now, Unreadable) and now.missing else now
    if isinstance(now, Unreadable):
        found = replace(found, skipped={**found.skipped, "sessions": now})
    elif not isinstance(then, Unreadable):
        loss = loss_between(then, now)
        lost[:0] = (_lost("sessions", each) for each in _facts(loss))
        found = replace(found, compared=[*found.compared, "sessions"], loss=loss)
    elif not then.missing or "state.db" in names or _had_sessions(now, taken_at):
        found = replace(found, skipped={**found.skipped, "sessions": then})
    changes.sort(key=lambda each: LOST not in each.flags)
    return replace(found, changes=[*lost, *changes])


def _is_loss(change: Change) -> bool:
    return not change.after and change.area != "config" and not change.fact.temporary


def _had_sessions(now: Holdings, taken_at: float | None) -> bool:
    """Without them there was no store to copy, and nothing is left out."""
    return any(not taken_at or (each.started_at or 0) < taken_at for each in now.values())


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
