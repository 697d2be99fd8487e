"""A folder's files as records, and a file of code as masked text with line numbers."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from hermes.portal.model import Collection, Count, Field, Record, paged
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import MAX_FILES, Files, FolderFile, Listing, source
from hermes.portal.text.mask import mask
from hermes.portal.text.urls import url
from hermes.portal.text.values import as_text

MAX_SOURCE_BYTES = 1_000_000
MAX_VALUE = 2000


def source_text(files: Files, path: Path, tree: Path) -> str:
    """Only from inside `tree`, and never a credential file. Raises `Unreadable`."""
    text = files.read_text(path, MAX_SOURCE_BYTES, tree)
    if "\0" in text:
        raise Unreadable(path, "it is binary, not text")
    return text


def source_record(files: Files, path: Path, tree: Path, record_id: str, title: str) -> Record:
    try:
        text = source_text(files, path, tree)
    except Unreadable as error:
        return Record(record_id, title, f"Not shown: {error.cause}.")
    return Record(record_id, title, "" if text else "It is empty.", body=text, format="source")


def file_pages(listing: Listing, domain: str, record_id: str, profile: str = "") -> dict[str, str]:
    """The address of each file's page. One whose name holds a secret has none."""
    named = (file.relative for file in listing.files if file.size is not None)
    return {
        name: url(domain, f"{record_id}/{name}", profile=profile)
        for name in named
        if mask(name) == name
    }


def file_record(
    files: Files,
    folder: Path,
    relative: str,
    record_id: str,
    named: Iterable[tuple[str, object]] = (),
) -> Record:
    """A file inside a folder, as text with line numbers.

    `named` are values from its manifest. One that its name marks as a secret is masked here too.
    """
    path = folder / relative
    record = source_record(files, path, folder, record_id, relative)
    body = str(record.body)
    for name, value in named:
        text = as_text(value).strip()
        if 0 < len(text) <= MAX_VALUE and (shown := named_value(name, text)) != text:
            body = body.replace(text, shown)
    return replace(record, body=body, fields=[Field("path", "File", str(path), copy=True)])


def files_collection(
    folder: Path, listing: Listing, definition: str, pages: Mapping[str, str] | None = None
) -> Collection:
    """`pages` gives the address of each file that has one."""

    def record(file: FolderFile) -> Record:
        return Record(
            mask(file.relative),
            file.relative,
            badges=["not a file"] if file.size is None else [],
            href=(pages or {}).get(file.relative, ""),
            fields=[
                Field("bytes", "Size", file.size, "bytes"),
                Field("modified_at", "Modified", file.modified, "time"),
            ],
        )

    notes = [f"{problem}." for problem in listing.problems]
    notes += [f"Only {MAX_FILES:,} of its files are listed."] if listing.cut else []
    return Collection(
        Count(len(listing.files), definition, at_least=listing.cut),
        paged(listing.files, record),
        heading="File",
        empty="There are none.",
        notes=notes,
        sources=[source("folder", folder)],
    )


def named_value(name: str, value: object) -> str:
    """A value as text. It is masked beside its name, which may be what marks it as a secret."""
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return ", ".join(named_value(name, item) for item in value[:MAX_VALUE])
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    label = f"{name}: "
    return mask(label + text.strip(), len(label) + MAX_VALUE).removeprefix(label)
