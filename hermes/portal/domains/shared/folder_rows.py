"""What the pages of a skill and of a plugin share: a folder's files, and values with a name."""

import json
from collections.abc import Mapping
from pathlib import Path

from hermes.portal.model import Collection, Count, Field, Record
from hermes.portal.paging import paged
from hermes.portal.readers.folder_files import MAX_FILES, FolderFile, Listing
from hermes.portal.sources.files import source
from hermes.portal.text.mask import mask

MAX_VALUE = 2000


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
    if isinstance(value, list) and value and all(isinstance(each, str) for each in value):
        return ", ".join(named_value(name, each) for each in value[:MAX_VALUE])
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    label = f"{name}: "
    return mask(label + text.strip(), len(label) + MAX_VALUE).removeprefix(label)
