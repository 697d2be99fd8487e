"""Show a file of code as masked text with line numbers, or say why it is not shown."""

from pathlib import Path

from hermes.portal.model import Record
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files

MAX_SOURCE_BYTES = 1_000_000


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
