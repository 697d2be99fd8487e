"""The logs domain: each profile's log files, their distinct records and their error signatures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.logs import narrowing
from hermes.portal.domains.logs.findings import log_findings
from hermes.portal.domains.logs.pages import file_page, signature_page
from hermes.portal.domains.logs.rows import file_record, record_rows, signature_record
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.model import Collection, Count, Field, Finding, Observation, Source
from hermes.portal.paging import paged
from hermes.portal.query import PROFILE, Query
from hermes.portal.readers.logs.files import PAGE_BYTES, library_folder
from hermes.portal.readers.logs.tails import ProfileLogs, logs_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import common_failure
from hermes.portal.sources.files import source
from hermes.portal.sources.home import exists
from hermes.portal.text.mask import preview
from hermes.portal.text.times import DAY

Snapshot = dict[str, ProfileLogs]

_TAILS = f"in the last {PAGE_BYTES // 1000} KB of each file"
_STAMPED_FILES = ("agent.log", "errors.log")  # written by Hermes's own logger and by nothing else
_NO_LOGS = "Hermes writes its logs when it first runs in a profile."


class LogsDomain(SnapshotDomain[Snapshot]):
    key = "logs"
    title = "Logs"
    summary = "What Hermes wrote lately, with its errors grouped into signatures."
    filters = (PROFILE, narrowing.LEVEL, narrowing.TEXT, narrowing.BEFORE)
    per_profile = True
    headline = "files"

    def read(self) -> Snapshot:
        return {each.name: logs_of(self.context, each) for each in self.context.profiles()}

    def sources(self, query: Query) -> list[Source]:
        found = [source(f"logs of {each.name}", each.path / "logs") for each in self.chosen(query)]
        library = library_folder(self.context)
        if library and exists(library):
            found.append(source("Hermes's files in Library/Logs", library))
        return found

    def summarise(self, snapshot: Snapshot, query: Query) -> Collection:
        logs = self._logs(snapshot, query)
        if stand_in := _unavailable(logs):
            return stand_in
        files, signatures = narrowing.files_in(logs, query), narrowing.signatures_in(logs, query)
        errors, since = sum(len(each.sightings) for each in signatures), self.context.now() - DAY
        recent = sum(at > since for each in signatures for at in each.times)
        top = signatures[0] if signatures else None
        to_files = query.url("/logs", collection="files")
        to_signatures = query.url("/logs", collection="signatures")
        worst = "CRITICAL" if query.get("level") == "CRITICAL" else "ERROR"
        to_errors = query.where(level=worst).url("/logs", collection="records")
        return Collection(
            Count(len(files), "log files found"),
            extra_counts=[
                Count(len(files), "files"),
                Count(errors, f"error lines: distinct error records {_TAILS}"),
                Count(len(signatures), "signatures that those errors fall into"),
            ],
            notes=_notes(logs),
            metrics=[
                Field("files", "Files", len(files), "count", to_files),
                Field("size", "Total size", sum(t.file.size for _, t in files), "bytes", to_files),
                Field("errors", "Errors", errors, "count", to_errors, hint=f"Distinct, {_TAILS}"),
                Field("errors_last_day", "Errors in 24 h", recent, "count", to_errors),
                Field("signatures", "Signatures", len(signatures), "count", to_signatures),
                Field(
                    "most_frequent",
                    "Most frequent",
                    top.text if top else None,
                    href=self.context.href("logs", top.id, top.profile) if top else "",
                    hint=preview(top.text) if top else "",
                    shown=f"{len(top.sightings):,}×" if top else "",
                ),
            ],
        )

    def listings(self, snapshot: Snapshot, query: Query) -> list[Part]:
        context, logs = self.context, self._logs(snapshot, query)
        merged = query.get("profile") == "*"

        def signatures() -> Collection:
            found = narrowing.signatures_in(logs, query)
            return _unavailable(logs) or Collection.of(
                paged(found, lambda each: signature_record(context, each, query)),
                f"errors that differ only in numbers and ids, {_TAILS}, most frequent first",
                heading="Signature",
                empty=f"There are no errors {_TAILS}.",
            )

        def files() -> Collection:
            found = narrowing.files_in(logs, query)
            return _unavailable(logs) or Collection.of(
                paged(found, lambda pair: file_record(context, *pair, merged)),
                "log files, the last written first",
                heading="File",
                empty=_NO_LOGS,
                notes=_notes(logs),
            )

        def records() -> Collection:
            return _unavailable(logs) or Collection.of(
                record_rows(context, narrowing.records_in(logs, query), merged),
                f"distinct records {_TAILS}, newest first",
                heading="Message",
                empty="Nothing has been logged yet.",
            )

        parts = [
            Part("signatures", "Error signatures", signatures, main_preview=15),
            Part("files", "Files", files, preview=10),
            Part("records", "Records", records, preview=10),
        ]
        # Whoever filters is looking for records.
        return [parts[2], *parts[:2]] if narrowing.is_narrowed(query) else parts

    def page(self, snapshot: Snapshot, record_id: str, query: Query) -> Detail | None:
        for logs in (
            snapshot[each.name] for each in self.candidates(query) if each.name in snapshot
        ):
            for tail in logs.tails:
                if tail.file.name == record_id:
                    return file_page(self.context, logs.profile, tail, query)
            for signature in logs.signatures:
                if signature.id == record_id:
                    return signature_page(self.context, logs, signature, query)
        return None

    def find(self, snapshot: Snapshot, text: str, _query: Query) -> Collection:
        logs = list(snapshot.values())
        found = narrowing.records_in(logs, Query({"text": (text,)}))
        return _unavailable(logs) or Collection.of(
            record_rows(self.context, found, len(logs) > 1, text.split()),
            f"distinct records that hold every word, {_TAILS}, newest first",
            heading="Record",
        )

    def inspect(self, snapshot: Snapshot, /) -> Iterator[Finding]:
        for logs in snapshot.values():
            yield from log_findings(self.context, logs)

    def audit(self, snapshot: Snapshot, /) -> Iterator[Observation]:
        for logs in snapshot.values():
            label = logs.folder.path.relative_to(self.context.root).as_posix()
            if (problem := logs.folder.problem) and not problem.missing:
                yield Observation("drift", label, "logs.files", f"{problem}.")
            for note in logs.folder.notes:
                yield Observation("warn", label, "logs.files", note)
            for file, log_page, problem in logs.tails:
                records = log_page.records if log_page and file.name in _STAMPED_FILES else ()
                if problem:
                    yield Observation("warn", label, file.name, f"{problem}.")
                elif records and not any(r.at and r.level and not r.by_words for r in records):
                    detail = "It has text, but no line opens with a time and a level."
                    yield Observation("drift", label, file.name, detail)

    def _logs(self, snapshot: Snapshot, query: Query) -> list[ProfileLogs]:
        return [snapshot[each.name] for each in self.chosen(query) if each.name in snapshot]


def _unavailable(logs: Sequence[ProfileLogs]) -> Collection | None:
    """A stand-in when no profile's folder could be listed."""
    failure = common_failure(None if each.tails else each.folder.problem for each in logs)
    if not failure:
        return None
    return replace(unavailable(failure), empty=_NO_LOGS if failure.missing else "")


def _notes(logs: Sequence[ProfileLogs]) -> list[str]:
    problems = (each.folder.problem for each in logs)
    closed = [f"{each}." for each in problems if each and not each.missing]
    return closed + [note for each in logs for note in each.notes]


def build_domain(context: Context) -> LogsDomain:
    return LogsDomain(context)
