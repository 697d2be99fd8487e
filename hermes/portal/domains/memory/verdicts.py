"""What Hermes will not do with a memory file, in the same words for its page and its findings."""

from collections.abc import Iterator
from typing import NamedTuple

from hermes.portal.model import Status
from hermes.portal.readers.memory.entries import BYTE_ORDER_MARK, MemoryFile
from hermes.portal.text.numbers import plural

LOOSE_SEPARATOR = "a § stands alone inside an entry; only an exact § line separates entries"
_MAX_NAMED = 5
_WITHHELD = Status("partly withheld", "warn")


class Trouble(NamedTuple):
    kind: str
    status: Status
    title: str
    cause: str
    fix: str


def troubles(file: MemoryFile) -> Iterator[Trouble]:
    """The worst first. How full it is is not among them."""
    name = file.kind.file_name
    if file.problem or not file.enabled:
        return
    if blocker := file.blocker:
        fix = "Open the file in an editor and save it as UTF-8."
        yield Trouble(
            "memory_unloadable",
            Status("cannot be loaded", "bad"),
            f"Hermes loads neither memory file, because of {blocker.subject}",
            f"{blocker.path}: {blocker.cause}, so the agent starts with neither memory file.",
            fix if blocker.path.suffix == ".md" else f"Set {blocker.subject} to a plain number.",
        )
        return
    if file.content.blocked:
        yield _blocked(file)
    elif file.logged_block:
        yield Trouble(
            "memory_blocked",
            _WITHHELD,
            f"Hermes keeps an entry of {name} from the agent",
            f"{file.path}: Hermes logged that it blocked an entry for {file.logged_block}.",
            "Reword the entry that reads like an order to the model.",
        )
    if not file.is_editable:
        cause = "an entry is longer than the whole limit"
        fix = "Shorten that entry in an editor, or raise the limit."
        if file.content.untidy:
            cause = "there are blank lines or spaces around a § line, or an empty entry"
            fix = "Remove them in an editor, so that each § stands alone between two entries."
        yield Trouble(
            "memory_not_editable",
            Status("cannot be edited", "warn"),
            f"Hermes refuses to replace or remove entries of {name}",
            f"{file.path}: {cause}, so Hermes refuses to replace or remove entries.",
            fix,
        )


def _blocked(file: MemoryFile) -> Trouble:
    blocked, name = file.content.blocked, file.kind.file_name
    numbers = ", ".join(f"#{number}" for number in list(blocked)[:_MAX_NAMED])
    numbers += f" and {len(blocked) - _MAX_NAMED:,} more" if len(blocked) > _MAX_NAMED else ""
    has_mark = blocked.get(1) == BYTE_ORDER_MARK
    cause = "a byte order mark (BOM) or wording" if has_mark else "wording or a hidden character"
    return Trouble(
        "memory_blocked",
        _WITHHELD,
        f"Hermes keeps {plural(len(blocked), 'entry', 'entries')} of {name} from the agent",
        f"{file.path}: Hermes takes {cause} in {numbers} for prompt injection.",
        "Save the file as UTF-8 without a BOM."
        if has_mark
        else "Reword it. The entry's page names the words.",
    )


def withheld_for(file: MemoryFile, number: int) -> str | None:
    found = file.content.blocked.get(number)
    if found == BYTE_ORDER_MARK:
        return f"the invisible byte order mark, {found}"
    return f"the invisible character {found}" if found and found.startswith("U+") else found


def status_of(file: MemoryFile) -> Status:
    if file.problem:
        return Status("unreadable", "bad")
    if not file.enabled:
        return Status("switched off", "idle")
    trouble = next(troubles(file), None)
    if file.content.chars > file.limit and not file.blocker:
        return Status("over the limit", "bad")
    if trouble:
        return trouble.status
    if file.is_full:
        return Status("full" if file.percent == 100 else "nearly full", "warn")
    return Status("has room", "ok") if file.entries else Status("empty", "idle")
