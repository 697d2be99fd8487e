"""Writes to memory and skills that wait for a person's approval."""

from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.values import as_mapping, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import Profile
from hermes.portal.text.times import epoch_time

SUBSYSTEMS = ("memory", "skills")


class Approval(NamedTuple):
    id: str
    subsystem: str
    action: str
    summary: str
    origin: str
    at: float | None
    changes: tuple[tuple[str, str], ...]  # each the text before and the text after


class Approvals(NamedTuple):
    waiting: list[Approval]
    unreadable: list[Unreadable]


def read_approvals(context: Context, profile: Profile) -> Approvals:
    found, problems = [], []
    for subsystem in SUBSYSTEMS:
        try:
            listed = entries(profile.path / "pending" / subsystem)
        except Unreadable as error:
            problems.append(error)
            continue
        for each in listed:
            try:
                if each.name.endswith(".json"):
                    found.append(context.cached(Path(each.path), _parse))
            except Unreadable as error:
                problems.append(error)
    return Approvals(found, [each for each in problems if not each.missing])


def _parse(files: Files, path: Path) -> Approval:
    if not isinstance(stored := files.read_json(path), dict):
        raise Unreadable(path, "it does not hold an object")
    payload = as_mapping(stored.get("payload"))
    batch = payload.get("operations")
    steps = map(as_mapping, batch) if batch and isinstance(batch, list) else [payload]
    return Approval(
        path.stem,  # Hermes finds it by this name
        path.parent.name,
        as_text(stored.get("action")),
        as_text(stored.get("summary")),
        as_text(stored.get("origin")),
        epoch_time(stored.get("created_at")),
        tuple(
            (
                as_text(each.get("old_text") or each.get("old_string")),
                as_text(each.get("new_string") or each.get("content") or each.get("file_content")),
            )
            for each in steps
        ),
    )
