"""Read rows of `sessions`, each with its usage rows and the span of its messages."""

import json
import re
from collections import namedtuple
from collections.abc import Sequence
from operator import attrgetter
from sys import intern
from typing import Any, NamedTuple

from hermes.portal.readers.state_db.spend import (
    MAIN_TASK,
    UNKNOWN_NAME,
    Line,
    Spend,
    reconcile,
    total,
)
from hermes.portal.readers.values import as_flag, as_mapping, as_number, as_text
from hermes.portal.sources.schema import Database, Table
from hermes.portal.text.times import EARLIEST, LATEST, epoch_time

_AMOUNTS = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("reasoning_tokens", "api_call_count", "estimated_cost_usd", "actual_cost_usd"),
)
_amounts_of = attrgetter(*_AMOUNTS)
_BILLING = ("cost_status", "billing_mode", "model", "billing_provider")
SESSIONS = Table(
    "sessions",
    (
        *("id", *_AMOUNTS, *_BILLING, "source", "title", "parent_session_id", "model_config"),
        *("started_at", "ended_at", "end_reason"),
    ),
    (
        "session_key",
        "archived",
        "hidden",
        "last_activity_at",
        "cwd",
        "git_branch",
        "created_source",
    ),
    stamps={"started_at": epoch_time, "ended_at": epoch_time},
)
USAGE = Table(
    "session_model_usage",
    ("session_id", *_AMOUNTS, *_BILLING),
    ("task", "first_seen", "last_seen"),
    in_every_release=False,
)
# Never its payload, which holds prompts and launch settings.
ADMISSIONS = Table(
    "session_admissions", ("target_session_id", "request_id", "principal_id"), (), {}, False
)
_RUN_ID = re.compile(r"cron_(.+)_\d{8}_\d{6}")
_RUN_REQUEST = re.compile(r"cron:(.+):[^:]+")
_MOST = 10**15  # tokens or dollars; one damaged cell beyond it would drown every total
_NUMBERS = (int, float)
_MARKERS = {"_delegate_from": "subagent", "_branched_from": "branch", "_reset_from": "reset"}

_Row = namedtuple("_Row", ("rowid", *SESSIONS.required, *SESSIONS.optional))  # type: ignore[misc]
_UsageRow = namedtuple("_UsageRow", (*USAGE.required, *USAGE.optional))  # type: ignore[misc]

Raw = tuple[tuple[Any, ...], tuple[tuple[Any, ...], ...], tuple[Any, ...], object]


class Bill(NamedTuple):
    spend: Spend  # its own row and its side calls
    lines: tuple[Line, ...]
    unpriced: bool
    included: bool
    estimated: bool  # an estimate is stored, and is not the 0 that stands for unknown


class _LazyBill:
    """Working it out takes most of the time of reading a session, and a list needs only a few."""

    __slots__ = ("_held",)

    def __init__(self, raw: Raw) -> None:
        self._held: Raw | Bill = raw

    def get(self) -> Bill:
        if not isinstance(held := self._held, Bill):
            self._held = held = _bill(held)
        return held


class Session(NamedTuple):
    id: str
    # Its place among the others: lineage and menus are rebuilt only when these change.
    source: str
    parent: str
    marker: str  # the relation that `model_config` claims
    started_at: float | None
    ended_at: float | None
    end_reason: str
    chat: str
    archived: bool
    title: str
    model: str
    provider: str
    job: str  # the cron job that began it
    odd: tuple[str, ...]  # columns whose value makes no sense
    # What moves with every turn.
    last_active: float | None
    messages: int
    first_message_at: float | None
    lazy_bill: _LazyBill
    cwd: str
    branch: str
    rowid: int
    digest: int

    def __hash__(self) -> int:
        return self.digest  # it stands for all the rest, which is slow to hash

    @property
    def bill(self) -> Bill:
        return self.lazy_bill.get()

    @property
    def spend(self) -> Spend:
        return self.lazy_bill.get().spend

    @property
    def place(self) -> tuple[object, ...]:
        return self[:14]


def read_raw(db: Database, rowids: Sequence[int]) -> dict[int, Raw]:
    """The stored values of some sessions, by rowid. Their hash tells whether one has changed."""
    select = db.select(SESSIONS, ("rowid", *SESSIONS.required, *SESSIONS.optional))
    rows = db.all(f"{select} WHERE rowid IN ({marks(rowids)})", rowids)
    ids = [row[1] for row in rows]
    theirs = f"WHERE session_id IN ({marks(ids)})"
    usage: dict[object, list[tuple[Any, ...]]] = {}
    if "session_id" in db.columns(USAGE.name):
        for row in db.all(f"{db.select(USAGE)} {theirs}", ids):
            usage.setdefault(row[0], []).append(row)
    spans = _message_spans(db, theirs, ids) if "session_id" in db.columns("messages") else {}
    for row in rows:
        # Only for these few, since a message's role is in no index.
        if row[1] in spans and not any(row[2:6]) and "role" in db.columns("messages"):
            replies = "SELECT count(*) FROM messages WHERE session_id = ? AND role = 'assistant'"
            spans[row[1]] += (db.value(replies, [row[1]]),)
    runs, empty = _cron_requests(db, ids), (0, None, None)
    return {
        row[0]: (row, tuple(usage.get(row[1], ())), spans.get(row[1], empty), runs.get(row[1]))
        for row in rows
    }


def _cron_requests(db: Database, ids: Sequence[object]) -> dict[object, object]:
    """After 0.19 a run's id no longer names its job, but the request that began it does."""
    if not db.columns(ADMISSIONS.name).issuperset(ADMISSIONS.required):
        return {}
    theirs = f"principal_id = 'cron-owner' AND target_session_id IN ({marks(ids)})"
    return dict(db.all(f"{db.select(ADMISSIONS, ADMISSIONS.required[:2])} WHERE {theirs}", ids))


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def _message_spans(db: Database, theirs: str, ids: list[object]) -> dict[object, tuple[Any, ...]]:
    at = db.column("messages", "timestamp")
    span = f"count(*), min({at}), max({at})"
    rows = db.all(f"SELECT session_id, {span} FROM messages {theirs} GROUP BY session_id", ids)
    spans = {row[0]: row[1:] for row in rows}
    for session_id, (count, first, last) in spans.items():
        if last is not None and (epoch_time(first) is None or epoch_time(last) is None):
            sound = f"WHERE session_id = ? AND {at} >= {EARLIEST} AND {at} < {LATEST}"
            (row,) = db.all(f"SELECT {span} FROM messages {sound}", [session_id])
            spans[session_id] = (count, *row[1:])
    return spans


def parse_session(raw: Raw) -> Session:
    row, _, (count, first, last, *_), request = raw
    own: Any = _Row._make(row)
    started, parent = epoch_time(own.started_at), as_text(own.parent_session_id)
    active, touched = epoch_time(last) or started, epoch_time(own.last_activity_at)
    run = _RUN_REQUEST.fullmatch(as_text(request)) if request else _RUN_ID.match(as_text(own.id))
    has_surface = own.source == "local" and own.created_source not in (None, "", "unknown")
    return Session(
        as_text(own.id) or f"row-{own.rowid}",
        _name(own.created_source if has_surface else own.source) or UNKNOWN_NAME,
        parent,
        _marker(own.model_config, parent) if own.model_config else "",
        started,
        epoch_time(own.ended_at),
        _name(own.end_reason),
        _name(own.session_key),
        as_flag(own.archived, False) or as_flag(own.hidden, False),
        as_text(own.title).strip(),
        _name(own.model) or UNKNOWN_NAME,
        _name(own.billing_provider) or UNKNOWN_NAME,
        intern(run[1]) if run and not parent else "",
        _odd_columns(own),
        max(active or 0, touched) if touched else active,
        count,
        epoch_time(first),
        _LazyBill(raw),
        _name(own.cwd),
        _name(own.git_branch),
        own.rowid,
        hash(raw),
    )


def _bill(raw: Raw) -> Bill:
    own: Any = _Row._make(raw[0])
    whole, replies, parent = _line(own, MAIN_TASK), raw[2][3:], as_text(own.parent_session_id)
    used = [_usage_line(_UsageRow._make(each), own) for each in raw[1]]
    side = [line for line in used if line.task != MAIN_TASK]
    routes = [line for line in used if line.task == MAIN_TASK]
    # A branch or a continuation begins with replies that another session paid for.
    own_replies = replies and (
        not parent or "subagent" in (_marker(own.model_config, parent), own.source)
    )
    if own_replies and not (whole.spend.usd or routes or own.cost_status == "included"):
        whole = whole._replace(spend=whole.spend._replace(uncounted_replies=replies[0]))
    main = reconcile(whole, routes)
    # The session's own status is that of its latest call alone.
    judged = total(line.spend for line in main)
    spend = judged if judged == whole.spend else Spend._make((*whole.spend[:8], *judged[8:]))
    return Bill(
        total([spend, *(line.spend for line in side)]),
        (*main, *side),
        spend.unpriced_tokens > 0 and not spend.actual,
        spend.included_tokens > 0,
        own.estimated_cost_usd is not None and spend.cost is not None,
    )


def _name(value: object) -> str:
    return intern(as_text(value)) if value else ""


def _amount(cell: Any) -> float | None:
    number = cell if type(cell) in _NUMBERS else as_number(cell)
    return number if number is not None and abs(number) < _MOST else None


def _usage_line(row: Any, session: Any) -> Line:
    task, first, last = _name(row.task), epoch_time(row.first_seen), epoch_time(row.last_seen)
    if not (task or row.cost_status or row.billing_mode or row.estimated_cost_usd):
        row = row._replace(cost_status=session.cost_status, billing_mode=session.billing_mode)
    return _line(
        row, task or MAIN_TASK, (first, last) if first and last and first <= last else None
    )


def _line(row: Any, task: str, seen: tuple[float, float] | None = None) -> Line:
    """From a session's row or a usage row, which name their figures alike."""
    *counts, usd, actual = map(_amount, _amounts_of(row))
    spend = Spend._make(
        [*(int(e or 0) for e in counts), float(usd or 0), float(actual or 0), 0, 0, 0]
    )
    status = "unknown" if usd is None and row.cost_status != "included" else row.cost_status
    model, provider = _name(row.model) or UNKNOWN_NAME, _name(row.billing_provider) or UNKNOWN_NAME
    return Line(model, provider, task, spend.billed(status, row.billing_mode), seen)


def _odd_columns(row: Any) -> tuple[str, ...]:
    odd = [
        name
        for name, cell in zip(_AMOUNTS, _amounts_of(row), strict=True)
        if cell and not (type(cell) in _NUMBERS and abs(cell) < _MOST) and _amount(cell) is None
    ]
    for name, cell in (("started_at", row.started_at), ("ended_at", row.ended_at)):
        if cell is not None and not epoch_time(cell):
            odd.append(name)
    return tuple(odd)


def _marker(config: object, parent: str) -> str:
    text = as_text(config)
    if "_from" not in text:
        return ""
    try:
        settings = as_mapping(json.loads(text))
    except (ValueError, RecursionError):
        return ""
    for key, relation in _MARKERS.items():
        # A continuation inherits its parent's markers, so one must name this row's own parent.
        named = settings.get(key)
        if named and (not parent or named == parent or not isinstance(named, str)):
            return relation
    return ""
