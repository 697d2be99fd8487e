"""Find credentials outside messages: in titles, system prompts, jobs, reports, memory and logs."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from pathlib import Path

from hermes.portal.domains.logs.reader.summary import ProfileLogs
from hermes.portal.domains.memory.reader.entries import memory_files
from hermes.portal.sources.background import SMALL_SHARE, Steps
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, Signature, entries, signature
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import read_jobs
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.conversation import system_prompt
from hermes.portal.store.secrets import (
    Found,
    Place,
    with_sightings,
)
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import Session
from hermes.portal.text.secret_search import SecretKey, secret_keys

_Seen = list[tuple[SecretKey, Place]]

_FEW = 200  # up to this many sessions, or reports, all are checked again for edits
_SESSIONS_AT_ONCE = 20
_KEPT_PARAGRAPHS = 20_000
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
        self._reports: dict[tuple[str, str], tuple[Signature | None, Sequence[SecretKey]]] = {}
        # System prompts are long, and most of each is the same as in the last.
        self._paragraphs: dict[int, Sequence[SecretKey]] = {}

    @classmethod
    def of(cls, context: Context, profile: Profile) -> "StoredSecrets":
        return context.shared(("stored secrets", profile), lambda: cls(context, profile))

    @property
    def running(self) -> bool:
        return self._passed_at is None and self._context.jobs.is_running(self)

    def follow(self, table: SessionTable | None) -> None:
        """Catch up."""
        if self._passed_at and time.monotonic() - self._passed_at < _REST_SECONDS:
            return
        self.has_begun = True
        small = max(len(table.sessions) if table else 0, len(self._reports)) <= _FEW
        passed_at = self._passed_at

        def work_left() -> Callable[[], Steps] | None:
            return partial(self._steps, table) if self._passed_at == passed_at else None

        self._context.catch_up(self, work_left, small, SMALL_SHARE)

    def _steps(self, table: SessionTable | None) -> Steps:
        problems: list[Unreadable] = []
        try:
            yield from self._read_all(table, problems)
        except Exception as error:  # or an empty list would claim that all was scanned
            cause = f"a scan failed ({type(error).__name__}: {error})"
            problems.append(Unreadable(self._profile.path, cause))
        self.problems, self._passed_at = (
            [problem for problem in problems if not problem.missing],
            time.monotonic(),
        )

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
        known = self._sessions if len(sessions) > _FEW else {}
        due = [
            row
            for row in sessions.values()
            if row.id in self._in_sessions or known.get(row.id) != row
        ]
        found = {}
        for start in range(0, len(due), _SESSIONS_AT_ONCE):
            own = due[start : start + _SESSIONS_AT_ONCE]
            prompts = store.read(partial(_prompts, own))
            for session in own:
                title = Place(self._profile.name, session.started_at, "title", session.id)
                seen = [(key, title) for key in secret_keys(session.title)]
                paragraphs = prompts[session.id].split("\n\n")
                keys = dict.fromkeys(key for text in paragraphs for key in self._keys(text))
                if seen := seen + [(key, title._replace(where="prompt")) for key in keys]:
                    found[session.id] = seen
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
            mark, own = self._reports.get((job_id, report), (None, ()))
            if every or own or not mark or mark.is_fresh:
                path = output / job_id / report
                if (now := signature(path)) != mark or not mark:
                    try:
                        mark, own = (
                            now,
                            secret_keys(context.files.read_text(path, within=path.parent)),
                        )
                    except Unreadable as error:
                        problems.append(error.again())
                        continue
                at, job_name = mark.modified if mark else None, names.get(job_id, job_id)
                place = Place(name, at, "report", f"{job_id}/{report[:-3]}", name=job_name)
                seen += ((key, place) for key in own)
                yield
            reports[job_id, report] = mark, own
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


def _prompts(sessions: Sequence[Session], db: Database) -> dict[str, str]:
    return {session.id: system_prompt(db, session.id) for session in sessions}


def _report_names(
    context: Context, output: Path, problems: list[Unreadable]
) -> Iterator[tuple[str, str]]:
    try:
        folders = [entry.name for entry in entries(output) if entry.is_dir(follow_symlinks=False)]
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
