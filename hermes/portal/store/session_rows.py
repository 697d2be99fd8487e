"""Read rows of `sessions`: whole, with usage rows and the span of messages, or in outline."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from hermes.portal.sources.files import entries
from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.store.spend import (
    AMOUNTS,
    CHARGES,
    MOST,
    UNKNOWN_NAME,
    Bill,
    Cells,
    Spend,
    bill_of,
    odd_amounts,
)
from hermes.portal.text.times import EARLIEST, LATEST, epoch_time
from hermes.portal.text.values import as_flag, as_mapping, as_name, as_text

SESSIONS = Table(
    "sessions",
    (
        *("id", *CHARGES, "source", "title", "parent_session_id", "model_config"),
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
    ("session_id", *CHARGES),
    ("task", "first_seen", "last_seen"),
    in_every_release=False,
)
# Never its payload, which holds prompts and launch settings.
ADMISSIONS = Table(
    "session_admissions", ("target_session_id", "request_id", "principal_id"), (), {}, False
)
_RUN_ID = re.compile(r"cron_(.+)_\d{8}_\d{6}")
_RUN_REQUEST = re.compile(r"cron:(.+):[^:]+")
_MARKERS = {"_delegate_from": "subagent", "_branched_from": "branch", "_reset_from": "reset"}
_OUTLINE = (
    *("id", "source", "created_source", "parent_session_id", "model_config", "title"),
    *("started_at", "ended_at", "end_reason", "session_key", "archived", "hidden", "model"),
    *("billing_provider", "last_activity_at"),
)
_REST = ("cwd", "git_branch", *CHARGES)
_NO_BILL = Bill(Spend(), (), False, False, False)
_FILE_PREFIX, _FILE_SUFFIX = "session_", ".json"


# Its rowid, outline and two figures of its messages; the rest; its usage rows; its cron request.
Raw = tuple[Cells, Cells, tuple[Cells, ...], object]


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
    messages: int  # in an outline, counted only when there is no title
    rowid: int
    # What an outline lacks. Its spend is not zero, so asking for that fails.
    first_message_at: float | None = None
    bill: Bill = cast(Bill, None)
    cwd: str = ""
    branch: str = ""
    digest: int = 0

    def __hash__(self) -> int:
        return self.digest  # it stands for all the rest, which is slow to hash

    @property
    def spend(self) -> Spend:
        return self.bill.spend

    @property
    def place(self) -> tuple[object, ...]:
        return self[:14]


def read_raw(db: Database, rowids: Sequence[int]) -> dict[int, Raw]:
    """The stored values of some sessions, by rowid. Their hash tells whether one has changed."""
    count, first, last, replies = message_figures(db)
    columns = ["rowid", *_columns(db, _OUTLINE), last, count, first, replies, *_columns(db, _REST)]
    chosen = f"FROM sessions WHERE rowid {among(rowids)}"
    rows = db.all(f"SELECT {', '.join(columns)} {chosen}")
    usage: dict[object, list[Cells]] = {}
    if "session_id" in db.columns(USAGE.name):
        for row in db.all(f"{db.select(USAGE)} WHERE session_id IN ({_ids(db, chosen)})"):
            usage.setdefault(row[0], []).append(row[1:])
    runs, cut = _cron_requests(db, chosen), len(_OUTLINE) + 3
    return {
        row[0]: (row[:cut], row[cut:], tuple(usage.get(row[1], ())), runs.get(row[1]))
        for row in rows
    }


def read_outlines(
    db: Database, rowids: str = "NOT NULL", condition: str = "1"
) -> tuple[list[Session], list[int]]:
    """Sessions in outline, and the rowids of those with an amount that may make no sense."""
    count, _, last, _ = message_figures(db)
    counted = f"CASE WHEN trim({db.column(SESSIONS.name, 'title')}) > '' THEN 0 ELSE {count} END"
    odd = " OR ".join(f"{column} NOT BETWEEN 0 AND {MOST - 1}" for column in _columns(db, AMOUNTS))
    columns = ["rowid", *_columns(db, _OUTLINE), last, counted, odd]
    chosen = f"FROM sessions WHERE rowid {rowids}"
    rows = db.all(f"SELECT {', '.join(columns)} {chosen} AND {condition}")
    runs = _cron_requests(db, chosen)
    sessions = [Session(*_outline(row[:-1], runs.get(row[1]))) for row in rows]
    return sessions, [row[0] for row in rows if row[-1]]


def old_sessions(db: Database, rowids: Sequence[int], before: float) -> dict[int, Session]:
    """Those whose spend is all older, and too small to be implausible. They come without it."""
    started, cost = _columns(db, ("started_at", "estimated_cost_usd"))
    is_old = f"{started} < {before} AND ifnull({cost}, 0) BETWEEN 0 AND 1"
    if "session_id" in db.columns(USAGE.name):
        seen, cost = (db.column(USAGE.name, name) for name in ("last_seen", "estimated_cost_usd"))
        own = f"SELECT 1 FROM {USAGE.name} WHERE session_id = sessions.id"
        is_old += f" AND NOT EXISTS ({own} AND ({seen} >= {before} OR {cost} NOT BETWEEN 0 AND 1))"
    sessions, _ = read_outlines(db, among(rowids), is_old)
    return {
        session.rowid: session._replace(bill=_NO_BILL)
        for session in sessions
        if (session.last_active or 0) < before
    }


def among(rowids: Iterable[int]) -> str:
    return f"IN ({','.join(map(str, rowids))})"


def _columns(db: Database, names: Sequence[str]) -> list[str]:
    return [db.column(SESSIONS.name, name) for name in names]


def _ids(db: Database, chosen: str) -> str:
    return f"SELECT {db.column(SESSIONS.name, 'id')} {chosen}"


def _cron_requests(db: Database, chosen: str) -> dict[object, object]:
    """After 0.19 a run's id no longer names its job, but the request that began it does."""
    if not db.columns(ADMISSIONS.name).issuperset(ADMISSIONS.required):
        return {}
    theirs = f"principal_id = 'cron-owner' AND target_session_id IN ({_ids(db, chosen)})"
    return dict(db.all(f"{db.select(ADMISSIONS, ADMISSIONS.required[:2])} WHERE {theirs}"))


def is_reply(db: Database) -> str:
    """SQL for a message that a model wrote. Hermes writes the row that ends a failed turn."""
    role, kind = db.column("messages", "role"), db.column("messages", "display_kind")
    return f"({role} = 'assistant' AND {kind} IS NOT 'failed_turn')"


def message_figures(db: Database) -> tuple[str, str, str, str]:
    """SQL for a session's count of messages, their first and last time, and its replies."""
    if "session_id" not in db.columns("messages") or "id" not in db.columns(SESSIONS.name):
        return "0", "NULL", "NULL", "NULL"
    at, own = db.column("messages", "timestamp"), "FROM messages WHERE session_id = sessions.id"
    sound = f"{own} AND {at} >= {EARLIEST} AND {at} < {LATEST}"
    # A role is in no index, so replies are counted only where no token is recorded.
    replies = f"SELECT count(*) {own} AND {is_reply(db)}"
    return (
        f"(SELECT count(*) {own})",
        f"(SELECT min({at}) {sound})",
        f"(SELECT max({at}) {sound})",
        f"CASE WHEN {' OR '.join(_columns(db, AMOUNTS[:4]))} THEN NULL ELSE ({replies}) END",
    )


def parse_session(raw: Raw) -> Session:
    cells, (first, replies, cwd, branch, *charges), usage, request = raw
    own = Session(*_outline(cells, request))
    # A branch or a continuation begins with replies that another session paid for.
    is_own = not own.parent or "subagent" in (own.marker, own.source)
    return own._replace(
        odd=(*odd_amounts(charges), *own.odd),
        first_message_at=first,
        bill=bill_of(charges, usage, replies if is_own else None),
        cwd=as_name(cwd),
        branch=as_name(branch),
        digest=hash(raw),
    )


def _outline(cells: Cells, request: object) -> tuple[Any, ...]:
    """The first fields of a `Session`."""
    rowid, name, source, surface, parent, config, title, start, end = cells[:9]
    reason, chat, archived, hidden, model, provider, touched, last, messages = cells[9:]
    name, parent = as_text(name), as_text(parent) if parent is not None else ""
    started, ended = epoch_time(start), epoch_time(end)
    active, touched = last or started, touched and epoch_time(touched)
    run = _RUN_REQUEST.fullmatch(as_text(request)) if request else _RUN_ID.match(name)
    if source == "local" and (request or surface not in (None, "", "unknown")):
        source = "cron" if request else surface
    return (
        name or f"row-{rowid}",
        as_name(source) or UNKNOWN_NAME,
        parent,
        _marker(config, parent) if config else "",
        started,
        ended,
        as_name(reason),
        as_name(chat),
        bool(archived or hidden) and (as_flag(archived, False) or as_flag(hidden, False)),
        as_text(title).strip(),
        as_name(model) or UNKNOWN_NAME,
        as_name(provider) or UNKNOWN_NAME,
        as_name(run[1]) if run and not parent else "",
        () if started is start and ended is end else _odd_times(started_at=start, ended_at=end),
        max(active or 0, touched) if touched else active,
        messages,
        rowid,
    )


def _odd_times(**cells: object) -> tuple[str, ...]:
    return tuple(name for name, cell in cells.items() if cell is not None and not epoch_time(cell))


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


def filed_sessions(folder: Path) -> frozenset[str]:
    """The ids that have such a file. No file is opened."""
    names = (entry.name for entry in entries(folder))
    return frozenset(
        name[len(_FILE_PREFIX) : -len(_FILE_SUFFIX)]
        for name in names
        if name.startswith(_FILE_PREFIX) and name.endswith(_FILE_SUFFIX)
    )
