"""Read rows of `sessions`, each with its usage rows and the span of its messages."""

import json
import marshal
import re
from collections import namedtuple
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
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

_OWN = ("rowid", *SESSIONS.required, *SESSIONS.optional)
_Row = namedtuple("_Row", (*_OWN, "messages", "first", "last", "replies"))  # type: ignore[misc]
_UsageRow = namedtuple("_UsageRow", (*USAGE.required, *USAGE.optional))  # type: ignore[misc]


class Raw(NamedTuple):
    row: tuple[Any, ...]
    request: object  # the one that began it, if a cron job made it
    packed: bytes  # these two and its usage rows; its hash tells whether a session has changed


class Bill(NamedTuple):
    spend: Spend  # its own row and its side calls
    lines: tuple[Line, ...]
    unpriced: bool
    included: bool
    estimated: bool  # an estimate is stored, and is not the 0 that stands for unknown


class _LazyBill:
    """Working it out takes most of the time of reading a session, and a list needs only a few."""

    __slots__ = ("_held",)

    def __init__(self, packed: bytes) -> None:
        self._held: bytes | Bill = packed

    def get(self) -> Bill:
        if isinstance(held := self._held, bytes):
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
    """The stored values of some sessions, by rowid."""
    select = db.select(SESSIONS, _OWN).replace(" FROM ", f", {_message_figures(db)} FROM ")
    rows = db.all(f"{select} WHERE rowid IN ({marks(rowids)})", rowids)
    ids = [row[1] for row in rows]
    usage: dict[object, list[tuple[Any, ...]]] = {each: [] for each in ids}
    if "session_id" in db.columns(USAGE.name):
        for row in db.all(f"{db.select(USAGE)} WHERE session_id IN ({marks(ids)})", ids):
            usage.get(row[0], []).append(row)
    runs = _cron_requests(db, ids)
    # Version 2 writes equal values as equal bytes, which take a fifth of the objects' memory.
    return {
        row[0]: Raw(row, run := runs.get(row[1]), marshal.dumps((row, usage[row[1]], run), 2))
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


def _message_figures(db: Database) -> str:
    """SQL for a session's count of messages, their first and last time, and its replies."""
    if "session_id" not in db.columns("messages") or "id" not in db.columns(SESSIONS.name):
        return "0, NULL, NULL, NULL"
    at, own = db.column("messages", "timestamp"), "FROM messages WHERE session_id = sessions.id"
    sound = f"{own} AND {at} >= {EARLIEST} AND {at} < {LATEST}"
    # A role is in no index, so replies are counted only where no token is recorded.
    tokens = " OR ".join(db.column(SESSIONS.name, each) for each in _AMOUNTS[:4])
    replies = f"SELECT count(*) {own} AND {db.column('messages', 'role')} = 'assistant'"
    return (
        f"(SELECT count(*) {own}), (SELECT min({at}) {sound}), (SELECT max({at}) {sound}),"
        f" CASE WHEN {tokens} THEN NULL ELSE ({replies}) END"
    )


def parse_session(raw: Raw) -> Session:
    row, request, packed = raw
    own: Any = _Row._make(row)
    name, parent = as_text(own.id), as_text(own.parent_session_id)
    started, ended = epoch_time(own.started_at), epoch_time(own.ended_at)
    active, touched = own.last or started, own.last_activity_at and epoch_time(own.last_activity_at)
    run = _RUN_REQUEST.fullmatch(as_text(request)) if request else _RUN_ID.match(name)
    has_surface = own.source == "local" and own.created_source not in (None, "", "unknown")
    is_sound = (started, ended) == (own.started_at, own.ended_at) and _are_plain(_amounts_of(own))
    return Session(
        name or f"row-{own.rowid}",
        _name(own.created_source if has_surface else own.source) or UNKNOWN_NAME,
        parent,
        _marker(own.model_config, parent) if own.model_config else "",
        started,
        ended,
        _name(own.end_reason),
        _name(own.session_key),
        _is_set(own.archived) or _is_set(own.hidden),
        as_text(own.title).strip(),
        _name(own.model) or UNKNOWN_NAME,
        _name(own.billing_provider) or UNKNOWN_NAME,
        _name(run[1]) if run and not parent else "",
        () if is_sound else _odd_columns(own),
        max(active or 0, touched) if touched else active,
        own.messages,
        own.first,
        _LazyBill(packed),
        _name(own.cwd),
        _name(own.git_branch),
        own.rowid,
        hash(packed),
    )


def _bill(packed: bytes) -> Bill:
    row, usage, _ = marshal.loads(packed)
    own: Any = _Row._make(row)
    whole, parent = _line(own, MAIN_TASK), as_text(own.parent_session_id)
    used = [_usage_line(_UsageRow._make(each), own) for each in usage]
    side = [line for line in used if line.task != MAIN_TASK]
    routes = [line for line in used if line.task == MAIN_TASK]
    # A branch or a continuation begins with replies that another session paid for.
    own_replies = own.replies and (
        not parent or "subagent" in (_marker(own.model_config, parent), own.source)
    )
    if own_replies and not (whole.spend.usd or routes or own.cost_status == "included"):
        whole = whole._replace(spend=whole.spend._replace(uncounted_replies=own.replies))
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


@lru_cache(maxsize=1024, typed=True)
def _name(value: object) -> str:
    """The same few come again and again, and are then one object."""
    return as_text(value) if value else ""


@lru_cache(maxsize=8)
def _is_set(flag: object) -> bool:
    return as_flag(flag, False)


def _are_plain(cells: Sequence[Any]) -> bool:
    try:
        return bool(sum(map(abs, filter(None, cells))) < _MOST)
    except TypeError:
        return False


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
        if cell and _amount(cell) is None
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
