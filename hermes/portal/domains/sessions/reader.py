"""Find credentials outside messages: in titles, system prompts, jobs, reports, memory and logs."""

import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from hermes.portal.domains.logs.reader.summary import ProfileLogs
from hermes.portal.domains.memory.reader.entries import memory_files
from hermes.portal.sources.background import SMALL_SHARE, Steps
from hermes.portal.sources.bookmarks import Bookmark, bookmarks
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import (
    Files,
    Signature,
    entries,
    is_fresh,
    is_plain_folder,
    signature,
)
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import read_jobs
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.conversation import system_prompt
from hermes.portal.store.secrets import Found, Place, Where, numbers_in, with_sightings
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import Session
from hermes.portal.text.secret_search import SecretKey, secret_keys
from hermes.portal.text.values import as_int, as_number

_Seen = list[tuple[SecretKey, Place]]

_FEW = 200  # up to this many sessions, or reports, all are checked again for edits
_SESSIONS_AT_ONCE = 20
_ACTIVE_SECONDS = 3600  # before the latest activity in the store
_KEPT_PARAGRAPHS = 2000
_REST_SECONDS = 2.0


class StoredSecrets:
    """After the first pass it reads what is new, and again whatever held a secret."""

    def __init__(self, context: Context, profile: Profile) -> None:
        self._context, self._profile = context, profile
        self.found: Found = {}
        self.problems: Sequence[Unreadable] = ()
        self.has_begun = False
        self._passed_at: float | None = None
        self._token: object = None
        self._sessions: dict[str, Session] = {}
        self._in_sessions: dict[str, _Seen] = {}
        # By job and name: when each last changed, in nanoseconds, and the keys that it holds.
        self._reports: dict[tuple[str, str], tuple[int, Sequence[SecretKey]]] = {}
        # System prompts are long, and most of each is the same as in the last.
        self._paragraphs: dict[int, Sequence[SecretKey]] = {}
        self._mark = bookmarks(context).follow("stored secrets", profile, self._bookmark)

    def _bookmark(self) -> Bookmark:
        if self.problems or not self._passed_at:
            return {}
        reports = self._reports.values()
        return {
            "active": (active := _latest_activity(self._sessions.values())),
            "starts": _sum_of_starts(self._sessions.values(), active),
            "sessions": [self._sessions[name].rowid for name in self._in_sessions],
            "changed": max((changed for changed, _ in reports), default=0),
            "reports": [changed for changed, keys in reports if keys],
        }

    def _unread_prompts(self, sessions: Collection[Session]) -> list[Session]:
        """Hermes rewrites the prompt of a session that is active."""
        if self._token:
            known = self._sessions if len(sessions) > _FEW else {}
            since = _latest_activity(known.values())
            again = {
                row.rowid
                for row in sessions
                if row.id in self._in_sessions or known.get(row.id) != row
            }
        else:
            since = as_number(self._mark.get("active")) or 0
            again = set(numbers_in(self._mark.get("sessions")))
            if self._mark.get("starts") != _sum_of_starts(sessions, since):
                since = self._context.period_start
        since -= _ACTIVE_SECONDS
        return [row for row in sessions if row.rowid in again or (row.last_active or 0) >= since]

    def _is_skipped(self, report: Signature) -> bool:
        """It is older than a digest's period, or the last check found nothing in it."""
        is_old = report.changed_ns < (as_int(self._mark.get("changed")) or 0)
        held_none = is_old and report.changed_ns not in numbers_in(self._mark.get("reports"))
        return held_none or report.modified < self._context.period_start

    @classmethod
    def of(cls, context: Context, profile: Profile) -> "StoredSecrets":
        return context.shared(("stored secrets", profile), lambda: cls(context, profile))

    @property
    def running(self) -> bool:
        return self._passed_at is None and self._context.jobs.is_running(self)

    def follow(self, table: SessionTable | None) -> None:
        if self._passed_at and time.monotonic() - self._passed_at < _REST_SECONDS:
            return
        self.has_begun = True
        small = max(len(table.sessions) if table else 0, len(self._reports)) <= _FEW
        passed_at = self._passed_at

        def work_left() -> Callable[[], Steps] | None:
            return partial(self._steps, table) if self._passed_at == passed_at else None

        self._context.catch_up(self, work_left, small, SMALL_SHARE, is_first=passed_at is None)

    def _steps(self, table: SessionTable | None) -> Steps:
        problems: list[Unreadable] = []
        try:
            yield from self._read_all(table, problems)
        except Exception as error:  # or an empty list would claim that all was scanned
            cause = f"a scan failed ({type(error).__name__}: {error})"
            problems.append(Unreadable(self._profile.path, cause))
        self.problems = [problem for problem in problems if not problem.missing]
        self._passed_at = time.monotonic()

    def _read_all(self, table: SessionTable | None, problems: list[Unreadable]) -> Steps:
        try:
            yield from self._read_sessions(table)
        except Unreadable as error:
            problems.append(error.again())
        seen = [pair for own in self._in_sessions.values() for pair in own]
        seen += yield from self._in_cron(problems)
        for file in memory_files(self._context, self._profile):
            problems += [file.problem] if file.problem else []
            for number, entry in enumerate(file.entries, 1):
                own = file.entry_id(number)
                place = Place(file.profile, file.modified, "memory", own, name=file.kind.file_name)
                seen += ((key, place) for key in self._keys(entry))
        self.found = with_sightings({}, sorted(seen, key=lambda pair: pair[1].at or 0))

    def _read_sessions(self, table: SessionTable | None) -> Steps:
        if not table:
            self._sessions, self._in_sessions = {}, {}
            return
        store, sessions = self._context.store(table.path), dict(table.sessions)
        if (token := (store.token(), table.sessions)) == self._token:
            return
        due, found = self._unread_prompts(sessions.values()), dict[str, _Seen]()

        def note(session: Session, where: Where, keys: Iterable[SecretKey]) -> None:
            for key in dict.fromkeys(keys):
                place = Place(self._profile.name, session.started_at, where, session.id)
                found.setdefault(session.id, []).append((key, place))

        for session in due if self._token else sessions.values():
            note(session, "title", secret_keys(session.title))
            yield
        for start in range(0, len(due), _SESSIONS_AT_ONCE):
            read = partial(_prompts, due[start : start + _SESSIONS_AT_ONCE])
            for session, prompt in store.read(read):
                note(session, "prompt", chain.from_iterable(map(self._keys, prompt.split("\n\n"))))
                yield
        self._token, self._sessions, self._in_sessions = token, sessions, found

    def _in_cron(self, problems: list[Unreadable]) -> Generator[None, None, _Seen]:
        context, name, seen = self._context, self._profile.name, _Seen()
        file = read_jobs(context, self._profile.path)
        problems += [file.problem] if file.problem else []
        for job in file.jobs:
            texts = (job.name, job.prompt, job.base_url, job.last_error, job.last_delivery_error)
            keys = dict.fromkeys(key for text in texts for key in self._keys(text))
            seen += (
                (key, Place(name, job.created_at, "job", job.id, name=job.name)) for key in keys
            )
            yield
        names, reports = {job.id: job.name for job in file.jobs}, {}
        output, every = self._profile.path / "cron" / "output", len(self._reports) <= _FEW
        for job_id, report in _report_names(context, output, problems):
            changed, own = self._reports.get((job_id, report), (0, ()))
            if every or own or not changed or is_fresh(changed):
                now = signature(f"{output}/{job_id}/{report}")
                if not now or (now.changed_ns != changed and not self._is_skipped(now)):
                    try:
                        path = output / job_id / report
                        own = secret_keys(context.files.read_text(path, within=path.parent))
                    except Unreadable as error:
                        problems.append(error.again())
                        continue
                changed, at = (now.changed_ns, now.modified) if now else (0, None)
                job_name = names.get(job_id, job_id)
                place = Place(name, at, "report", f"{job_id}/{report[:-3]}", name=job_name)
                seen += ((key, place) for key in own)
                yield
            reports[job_id, report] = changed, own
        self._reports = reports
        return seen

    def _keys(self, text: str) -> Sequence[SecretKey]:
        if (found := self._paragraphs.get(digest := hash(text))) is None:
            if len(self._paragraphs) >= _KEPT_PARAGRAPHS:
                self._paragraphs.clear()
            found = self._paragraphs[digest] = secret_keys(text)
        return found


def logged_secrets(logs: ProfileLogs) -> Found:
    """A record with no time is dated by its file's last change."""
    seen = [
        (key, Place(profile, index.at(number) or file.modified, "log", file.name, position))
        for profile, file, index, numbers in logs.records.blocks
        for key, number, position in dict.fromkeys(index.secrets)
        if number in numbers
    ]
    return with_sightings({}, sorted(seen, key=lambda pair: pair[1].at or 0))


def _prompts(sessions: Sequence[Session], db: Database) -> list[tuple[Session, str]]:
    return [(session, system_prompt(db, session.id)) for session in sessions]


def _latest_activity(sessions: Iterable[Session]) -> float:
    return max((session.last_active or 0 for session in sessions), default=0)


def _sum_of_starts(sessions: Iterable[Session], until: float) -> int:
    """It differs when sessions that had begun by then were removed, replaced or imported."""
    return sum(int(row.started_at or 0) for row in sessions if (row.started_at or 0) <= until)


def _report_names(
    context: Context, output: Path, problems: list[Unreadable]
) -> Iterator[tuple[str, str]]:
    try:
        folders = [entry.name for entry in entries(output) if is_plain_folder(entry)]
    except Unreadable as error:
        problems.append(error.again())
        return
    for job_id in folders:
        try:
            yield from (
                (job_id, report) for report in context.cached(output / job_id, _markdown_names)
            )
        except Unreadable as error:
            problems.append(error.again())


def _markdown_names(_files: Files, folder: Path) -> list[str]:
    names = (entry.name for entry in entries(folder))
    return [name for name in names if name.lower().endswith(".md") and not name.startswith(".")]
