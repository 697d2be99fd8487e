"""Airlock's reports and snapshots as records, and the commands for a quarantine profile."""

from dataclasses import replace
from itertools import count
from pathlib import PurePath

from hermes.portal.domains.agents.comparison import safe_name
from hermes.portal.domains.agents.snapshot import Profiles
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Count, Field, Link, Record
from hermes.portal.paging import paged
from hermes.portal.readers.agents.airlock import AirlockItem, is_quarantine, left_out, report_text
from hermes.portal.readers.folder_files import FolderFile
from hermes.portal.sources.context import Context
from hermes.portal.sources.credentials import is_credential
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.home import DEFAULT
from hermes.portal.text.urls import url

PREFIX = "airlock/"


def quarantine_commands(context: Context, name: str) -> list[Field]:
    return [
        Field("setup_command", "Set it up", context.hermes_command(name, "setup"), copy=True),
        Field("run_command", "Run it", context.hermes_command(name, "chat"), copy=True),
    ]


def quarantine_collection(context: Context, all_profiles: Profiles) -> Collection:
    """Each quarantine profile with its commands, and the commands for a new one."""
    names = [name for name, each in all_profiles.agents.items() if is_quarantine(each.profile)]
    fresh = next(name for number in count(1) if (name := f"airlock-{number}") not in names)

    def record(name: str) -> Record:
        root = all_profiles.agents[name].profile.root.name
        review = Link(url("agents", name, against=root), f"Compare with {root}")
        commands = [each._replace(column=False) for each in quarantine_commands(context, name)]
        return Record(name, name, href=url("agents", name), fields=commands, links=[review])

    command = context.hermes_command(DEFAULT, "profile", "create", fresh)
    create = Field("create_command", "Make a new one", command, copy=True)
    return Collection.of(
        paged(names, record),
        "profiles whose name starts with airlock-",
        metrics=[create, *quarantine_commands(context, fresh)],
        heading="Profile",
        empty="A quarantine profile lets you try a plugin or skill away from your keys and data.",
    )


def airlock_collection(all_profiles: Profiles) -> Collection:
    sources = [
        source("airlock/", each.profile.path / "airlock") for each in all_profiles.agents.values()
    ]
    items = all_profiles.airlock.items
    rule = "files in airlock/reports/ and entries of airlock/snapshots/, newest first"
    return Collection(
        Count(len(items), rule, at_least=bool(all_profiles.airlock.notes)),
        paged(items, item_record),
        sources=[each for each in sources if each.present] or sources[:1],
        notes=all_profiles.airlock.notes,
        empty="The Airlock plugin has written no report or snapshot here.",
    )


def item_record(item: AirlockItem) -> Record:
    record_id, owner, files = _id(item), item.profile.name, item.listing.files
    partial = bool(left_out(item.path, item.listing))
    size = None if partial else sum(each.size or 0 for each in files)
    return Record(
        record_id,
        item.name,
        href=url("agents", record_id),
        fields=[
            Field("kind", "Kind", item.kind),
            Field("profile", "Kept in", owner, href=url("agents", owner)),
            Field(
                "files", "Files", len(files), "count", shown=f"{len(files):,}+" if partial else ""
            ),
            Field("bytes", "Size", size, "bytes"),
            Field("modified_at", "Written", item.entry.modified, "time"),
        ],
    )


def item_page(context: Context, all_profiles: Profiles, record_id: str) -> Detail | None:
    item = next((each for each in all_profiles.airlock.items if _id(each) == record_id), None)
    if item is None:
        return None
    body, notes = "", left_out(item.path, item.listing)
    try:
        body = report_text(context, item) if item.is_markdown else ""
    except Unreadable as error:
        notes.append(f"{error}.")
    files = Collection.of(
        paged(item.listing.files, _file_record),
        "files, by name, size and time; only Markdown reports are opened",
        notes=notes,
        heading="File",
        empty="The folder is empty.",
    )
    record = replace(
        item_record(item), subtitle=f"Airlock {item.kind}", body=body, format="markdown"
    )
    return Detail(
        record, [Part("files", "Files", lambda: files)], sources=[source(item.kind, item.path)]
    )


def _file_record(file: FolderFile) -> Record:
    return Record(
        safe_name(file.relative),
        file.relative,
        badges=["credential" if is_credential(PurePath(file.relative)) else ""],
        fields=[
            Field("bytes", "Size", file.size, "bytes"),
            Field("modified_at", "Written", file.modified, "time"),
        ],
    )


def _id(item: AirlockItem) -> str:
    return f"{PREFIX}{item.profile.name}/{item.kind}s/{safe_name(item.name)}"
