"""The logs domain: each profile's log files, their distinct records and their signatures."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.logs.findings import log_findings
from hermes.portal.domains.logs.reader.files import library_folder
from hermes.portal.domains.logs.reader.index import Selection
from hermes.portal.domains.logs.reader.summary import (
    IndexedFile,
    ProfileLogs,
    index_page,
    logs_of,
    share_read,
)
from hermes.portal.domains.logs.views import (
    FILE_FILTERS,
    RECORD_FILTERS,
    Narrowing,
    RecordRows,
    file_notes,
    file_page,
    file_record,
    last_day,
    left_out,
    signature_page,
    signature_record,
)
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.model import Collection, Count, Field, Finding, Observation, Source, paged
from hermes.portal.query import PROFILE, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import common_failure
from hermes.portal.sources.files import source
from hermes.portal.sources.home import exists
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.search_words import search_words
from hermes.portal.text.times import DAY

Snapshot = dict[str, ProfileLogs]
_File = tuple[ProfileLogs, IndexedFile, Selection | None]

_STAMPED_FILES = ("agent.log", "errors.log")  # written by Hermes's own logger and by nothing else
_NO_LOGS = "Hermes writes its logs when it first runs in a profile."


class LogsDomain(SnapshotDomain[Snapshot]):
    key = "logs"
    title = "Logs"
    search_filters = ("profile", "from", "to")
    summary = "What Hermes logged. Equal errors are grouped, and each group is a signature."
    filters = (PROFILE, *RECORD_FILTERS, *FILE_FILTERS)
    per_profile = True
    headline = "errors_last_day"

    def read(self) -> Snapshot:
        return {profile.name: logs_of(self.context, profile) for profile in self.context.profiles()}

    def sources(self, query: Query) -> list[Source]:
        found = [
            source(f"logs of {profile.name}", profile.path / "logs")
            for profile in self.chosen(query)
        ]
        library = library_folder(self.context)
        if library and exists(library):
            found.append(source("Hermes's files in Library/Logs", library))
        return found

    def progress(self, snapshot: Snapshot, /) -> str:
        shares = [
            share_read(self.context, profile) or 0
            for profile in self.context.profiles()
            if profile.name in snapshot and snapshot[profile.name].pending
        ]
        return f"Reading logs: {min(shares):.0%}." if shares else ""

    def summarise(self, snapshot: Snapshot, query: Query) -> Collection:
        context, logs = self.context, self._logs(snapshot, query)
        if stand_in := _unavailable(logs):
            return stand_in
        narrowing, is_read = Narrowing(context, query), all(own.is_read for own in logs)
        files, signatures = _files(narrowing, logs), narrowing.signatures(logs, errors=True)
        warnings = sum(group.records.size for group in narrowing.signatures(logs, errors=False))
        errors = Selection.union(signature.records for signature in signatures)
        top = signatures[0] if signatures else None
        worst = query.where(level="CRITICAL" if query.get("level") == "CRITICAL" else "ERROR")
        now = max(map(context.time_of, self.chosen(query)), default=context.now())
        since = max(query.number("start") or 0, int(now - DAY))
        recent = errors.between(since)

        def tile(key: str, label: str, size: int, asked: Query, collection: str) -> Field:
            href = asked.url("/logs", collection=collection)
            return Field(key, label, size if is_read else None, "count", href)

        to_files = query.url("/logs", collection="files")
        folded = [
            tile("errors", "Errors", errors.size, worst, "records"),
            tile("signatures", "Signatures", len(signatures), query, "signatures"),
            Field(
                "most_frequent",
                "Most frequent",
                top.text if top else None,
                href=context.href("logs", top.id, top.profile) if top else "",
                hint=preview(top.text) if top else "",
                shown=f"{top.records.size:,}×" if top else "",
            ),
            Field("warnings", "Warnings", warnings if is_read else None, "count"),
            Field("files", "Files", len(files), "count", to_files),
            Field(
                "size", "Total size", sum(own.file.size for _, own, _ in files), "bytes", to_files
            ),
        ]
        return Collection(
            Count(len(files), "log files found"),
            extra_counts=[
                Count(len(files), "files"),
                Count(errors.size if is_read else None, "error lines: distinct error records"),
                Count(
                    len(signatures) if is_read else None, "signatures that those errors fall into"
                ),
            ],
            description=""
            if narrowing.is_on or not is_read
            else _answer(recent.size, errors.size, warnings),
            notes=_notes(logs),
            incomplete=left_out(logs, narrowing),
            metrics=[
                tile(
                    "errors_last_day",
                    "Errors in 24 h",
                    recent.size,
                    worst.where(start=str(since)),
                    "records",
                ),
                Field(
                    "last_error_at",
                    "Last error",
                    errors.last_at,
                    "time",
                    worst.url("/logs", collection="records"),
                ),
                Field(
                    "written_at",
                    "Last written",
                    files[0][1].file.modified if files else None,
                    "time",
                    to_files,
                ),
                *(figure._replace(folded=True) for figure in folded),
            ],
        )

    def listings(self, snapshot: Snapshot, query: Query) -> list[Part]:
        context, logs = self.context, self._logs(snapshot, query)
        narrowing = Narrowing(context, query)

        def signatures(errors: bool) -> Collection:
            noun = "errors" if errors else "warnings"
            return Collection.of(
                paged(
                    narrowing.signatures(logs, errors),
                    partial(signature_record, context, query=query),
                    {
                        "count": lambda signature: signature.records.size,
                        "last_day": lambda s: last_day(context, s.profile, s.records).size,
                    },
                ),
                f"groups of {noun} with one cause, most frequent first",
                heading="Signature",
                empty=f"No {noun} were logged.",
            )

        def files() -> Collection:
            return _unavailable(logs) or Collection.of(
                paged(
                    _files(narrowing, logs),
                    lambda row: file_record(context, row[0].profile, *row[1:], query),
                ),
                "log files, the last written first",
                heading="File",
                empty=_NO_LOGS,
                notes=_notes(logs),
                incomplete=[f"{problem}." for own in logs for problem in own.problems],
            )

        def records() -> Collection:
            rows = RecordRows(
                context, snapshot, query.get("profile") == "*", grouped=not query.all("about")
            )
            return Collection.of(
                rows.of(narrowing.records(logs)),
                "distinct records, newest first",
                heading="Message",
                empty="Nothing has been logged yet.",
            )

        whole = partial(_whole, logs, narrowing)
        parts = [
            Part(
                "signatures",
                "Error signatures",
                lambda: whole(lambda: signatures(True)),
                main_preview=15,
            ),
            Part("warnings", "Warnings", lambda: whole(lambda: signatures(False))),
            Part("files", "Files", files, preview=10),
            Part("records", "Records", lambda: whole(records), preview=10),
        ]
        # Whoever filters is looking for records.
        return [parts[-1], *parts[:-1]] if narrowing.is_on else parts

    def page(self, snapshot: Snapshot, record_id: str, query: Query) -> Detail | None:
        profiles = [profile for profile in self.candidates(query) if profile.name in snapshot]
        for profile in profiles:
            logs = snapshot[profile.name]
            for own in logs.files:
                if own.file.name == record_id:
                    return file_page(self.context, logs, own, query)
        for profile in profiles if record_id.startswith(("signature-", "warning-")) else ():
            logs = snapshot[profile.name]
            logs = logs if logs.is_read else logs_of(self.context, profile, wait=True)
            for signature in logs.signatures:
                if signature.id == record_id:
                    return signature_page(self.context, logs, signature, query)
        return None

    def find(self, snapshot: Snapshot, text: str, query: Query) -> Collection:
        logs = [own for name, own in snapshot.items() if query.get("profile") in ("", "*", name)]
        asked = Query().where(text=text, **{key: query.get(key) for key in ("from", "to")})
        narrowing = Narrowing(self.context, asked)
        rows = RecordRows(self.context, snapshot, len(logs) > 1, search_words(text))

        def hits() -> Collection:
            definition = "distinct records that hold every word, newest first"
            return Collection.of(rows.of(narrowing.records(logs)), definition, heading="Record")

        return _whole(logs, narrowing, hits)

    def inspect(self, snapshot: Snapshot, /) -> Iterator[Finding]:
        for profile in self.context.profiles():
            if profile.name in snapshot:
                yield from log_findings(self.context, profile, snapshot[profile.name])

    def audit(self, snapshot: Snapshot, /) -> Iterator[Observation]:
        for profile in self.context.profiles():
            if profile.name not in snapshot:
                continue
            logs = snapshot[profile.name]
            label = logs.folder.path.relative_to(profile.root.path).as_posix()
            label = f"{profile.name}: {label}" if profile.other else label
            if (problem := logs.folder.problem) and not problem.missing:
                yield Observation("drift", label, "logs.files", f"{problem}.")
            for note in (*logs.folder.notes, *(f"{skipped}." for skipped in logs.folder.skipped)):
                yield Observation("warn", label, "logs.files", note)
            for own in logs.files:
                # The format shows in a file's end, so doctor need not wait for large logs.
                unread = not logs.is_read and own.file.name in _STAMPED_FILES
                file, parts, _, problem = (
                    index_page(self.context, logs.profile, own.file, None) if unread else own
                )
                written = [index for index in parts if index.ranks and file.name in _STAMPED_FILES]
                if problem:
                    yield Observation("warn", label, file.name, f"{problem}.")
                elif written and not any(index.own_heads for index in written[-2:]):
                    detail = "It has text, but no line opens with a time and a level."
                    yield Observation("drift", label, file.name, detail)

    def _logs(self, snapshot: Snapshot, query: Query) -> list[ProfileLogs]:
        return [
            snapshot[profile.name] for profile in self.chosen(query) if profile.name in snapshot
        ]


def _answer(recent: int, errors: int, warnings: int) -> str:
    lately = plural(recent, "error") if recent else "No errors"
    return (
        f"{lately} in the last 24 hours. In all, the logs that were read hold "
        f"{plural(errors, 'error')} and {plural(warnings, 'warning')}."
    )


def _files(narrowing: Narrowing, logs: Sequence[ProfileLogs]) -> list[_File]:
    """The last written first, each with the records that match. A filter keeps those with any."""
    found: list[_File] = [
        (own, indexed, narrowing.of(own.profile, own.records_in(indexed)) if own.is_read else None)
        for own in logs
        for indexed in own.files
    ]
    kept = [row for row in found if not narrowing.is_on or not row[2] or row[2].size]
    return sorted(kept, key=lambda row: -row[1].file.modified)


def _whole(
    logs: Sequence[ProfileLogs], narrowing: Narrowing, build: Callable[[], Collection]
) -> Collection:
    """A list of what is in the files, which says so when it is not all."""
    if stand_in := _unavailable(logs):
        return stand_in
    found = build()
    if narrowing.unfinished or not all(own.is_read for own in logs):
        so_far = Count(found.count.value, f"{found.count.definition}, so far", at_least=True)
        found = found.but(count=so_far, empty="None so far.")
    return found.with_gaps(left_out(logs, narrowing))


def _unavailable(logs: Sequence[ProfileLogs]) -> Collection | None:
    """A stand-in when no profile's folder could be listed."""
    failure = common_failure(None if own.files else own.folder.problem for own in logs)
    if not failure:
        return None
    return unavailable(failure).but(empty=_NO_LOGS if failure.missing else "")


def _notes(logs: Sequence[ProfileLogs]) -> list[str]:
    about_files = (note for own in logs for file in own.files for note in file_notes(file))
    return [*(note for own in logs for note in own.folder.notes), *about_files]


def build_domain(context: Context) -> LogsDomain:
    return LogsDomain(context)
