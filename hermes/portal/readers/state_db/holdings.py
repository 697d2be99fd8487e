"""What each session of a store holds, so that an older copy can show what has gone since."""

from collections.abc import Mapping
from typing import NamedTuple

from hermes.portal.readers.state_db.session_rows import SESSIONS, USAGE
from hermes.portal.readers.values import as_number, as_text
from hermes.portal.sources.schema import Database
from hermes.portal.text.times import epoch_time

_ROUNDING_USD = 1e-6


class Held(NamedTuple):
    title: str
    started_at: float | None
    messages: int
    usd: float  # estimated, with its side calls


Holdings = Mapping[str, Held]  # by session


class Loss(NamedTuple):
    sessions: Holdings  # those that are gone altogether
    messages: int  # these two include what the remaining sessions have lost
    usd: float


def read_holdings(db: Database) -> Holdings:
    rows = db.all(db.select(SESSIONS, ("id", "title", "started_at", "estimated_cost_usd")))
    messages = dict(db.all("SELECT session_id, count(*) FROM messages GROUP BY session_id"))
    side_calls = {}
    if db.columns(USAGE.name) >= {"task", "estimated_cost_usd"}:
        costs = f"SELECT session_id, total(estimated_cost_usd) FROM {USAGE.name}"
        side_calls = dict(db.all(f"{costs} WHERE task != '' GROUP BY session_id"))
    return {
        as_text(key): Held(
            as_text(title),
            epoch_time(started_at),
            messages.get(key, 0),
            (as_number(usd) or 0) + (as_number(side_calls.get(key)) or 0),
        )
        for key, title, started_at, usd in rows
    }


def loss_between(then: Holdings, now: Holdings) -> Loss:
    """Session by session, so that what has been added since hides nothing."""
    pairs = [(held, now.get(key, Held("", None, 0, 0))) for key, held in then.items()]
    return Loss(
        {key: held for key, held in then.items() if key not in now},
        sum(max(0, old.messages - new.messages) for old, new in pairs),
        sum(old.usd - new.usd for old, new in pairs if old.usd - new.usd > _ROUNDING_USD),
    )
