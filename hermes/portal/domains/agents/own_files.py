"""A profile's hooks, scripts and SOUL.md, to be read as masked text."""

from dataclasses import replace

from hermes.portal.domains.agents.comparison import safe_name
from hermes.portal.domains.agents.snapshot import Agent, Profiles
from hermes.portal.domains.parts import Detail
from hermes.portal.domains.shared.source_files import source_record
from hermes.portal.model import Collection, Count, Field, Link, Record
from hermes.portal.paging import paged
from hermes.portal.readers.agents.hooks import SOUL, ShellHook, own_files, shell_hooks, tree_of
from hermes.portal.readers.folder_files import MAX_FILES, FolderFile
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.sources.home import Profile
from hermes.portal.text.mask import preview
from hermes.portal.text.urls import url

PREFIX = "files/"
_PURPOSES = {
    SOUL: "Instructions that open every prompt",
    "hooks": "Part of a gateway hook",
    "agent-hooks": "A script for hooks in config.yaml",
    "scripts": "A script for cron jobs",
}


def file_href(profile: Profile, relative: str) -> str:
    return url("agents", _id(profile, relative))


def files_collection(agent: Agent) -> Collection:
    listing, profile = own_files(agent.profile), agent.profile
    problems = [*filter(None, [agent.config.problem]), *listing.problems]
    incomplete = [f"{each}." for each in problems]
    incomplete += [f"Only {MAX_FILES:,} files of a folder are listed."] if listing.cut else []
    items: list[ShellHook | FolderFile] = [*shell_hooks(agent.config), *listing.files]
    rule = "hooks in config.yaml, SOUL.md, and the files in hooks/, agent-hooks/ and scripts/"
    return Collection(
        Count(len(items), rule, at_least=bool(incomplete)),
        paged(items, lambda each: _row(profile, each)),
        sources=[source(profile.name, profile.path)],
        incomplete=incomplete,
        empty="There are none. A hook is code that Hermes runs on an event, such as a tool call.",
    )


def file_page(context: Context, all_profiles: Profiles, record_id: str) -> Detail | None:
    """Only what the list names has a page, so no address leads anywhere else."""
    agent = all_profiles.agents.get(record_id.removeprefix(PREFIX).partition("/")[0])
    if not agent:
        return None
    profile, files = agent.profile, own_files(agent.profile).files
    items: list[ShellHook | FolderFile] = [*shell_hooks(agent.config), *files]
    item = next((each for each in items if _id(profile, _name(each)) == record_id), None)
    if item is None:
        return None
    row = _row(profile, item)
    if isinstance(item, ShellHook):
        path, named = agent.config.path, (e.relative for e in files if e.relative in item.command)
        links = [Link(file_href(profile, each), each) for each in named]
        record = replace(row, subtitle=_when(item), body=item.command, links=links, fields=())
    else:
        path, tree = profile.path / item.relative, tree_of(profile, item.relative)
        text = source_record(context.files, path, tree, record_id, item.relative)
        record = replace(row, subtitle=text.subtitle or row.subtitle, body=text.body)
    where = Field("path", "File", str(path), copy=True)
    crumb = Link(url("agents", profile.name, collection="files"), profile.name)
    record = replace(record, format="source", fields=[where, *record.fields])
    return Detail(record, (), profile.name, [crumb], [source(path.name, path)])


def _name(item: ShellHook | FolderFile) -> str:
    return f"hooks.{item.event}.{item.number}" if isinstance(item, ShellHook) else item.relative


def _id(profile: Profile, name: str) -> str:
    return f"{PREFIX}{profile.name}/{safe_name(name)}"


def _when(hook: ShellHook) -> str:
    return f"Runs on {hook.event}" + (f" for {hook.matcher}" if hook.matcher else "")


def _row(profile: Profile, item: ShellHook | FolderFile) -> Record:
    name, size, modified = _name(item), None, None
    if isinstance(item, ShellHook):
        about = f"{_when(item)}: {preview(item.command)}"
    else:
        about, size, modified = _PURPOSES[name.partition("/")[0]], item.size, item.modified
    return Record(
        _id(profile, name),
        name,
        about,
        href=file_href(profile, name),
        fields=[
            Field("bytes", "Size", size, "bytes"),
            Field("modified_at", "Modified", modified, "time"),
        ],
    )
