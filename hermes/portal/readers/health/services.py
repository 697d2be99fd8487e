"""Find Hermes's services, tie each to a profile, and join it with its live state."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from hermes.portal.readers.health.service_files import ServiceFile, read_plist, read_unit
from hermes.portal.readers.health.service_states import ServiceState, launchd_states, systemd_states
from hermes.portal.readers.logs.files import read_page
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries
from hermes.portal.sources.home import Profile, resolve_home, user_home
from hermes.portal.sources.machine import machine_of
from hermes.portal.text.mask import mask

OUTPUT_LINES = 40
_OURS = re.compile("hermes|nousresearch", re.I)


class ServiceFolder(NamedTuple):
    path: Path
    manager: Literal["systemd", "launchd"]
    scope: Literal["user", "system"]


@dataclass(frozen=True)
class Service:
    id: str
    path: Path
    folder: ServiceFolder
    file: ServiceFile
    profile: str  # blank when it serves another home
    state: ServiceState = ServiceState()


@dataclass(frozen=True)
class Services:
    services: tuple[Service, ...]
    notes: tuple[str, ...]
    problems: tuple[Unreadable, ...]  # unit files and folders that cannot be read


def service_folders(context: Context) -> list[ServiceFolder]:
    user, system = user_home(context.env), machine_of(context).system_folder
    config = Path(context.env.get("XDG_CONFIG_HOME") or user / ".config")
    found = [
        ServiceFolder(user / ".config/systemd/user", "systemd", "user"),
        ServiceFolder(config / "systemd/user", "systemd", "user"),
        ServiceFolder(system / "etc/systemd/system", "systemd", "system"),
        ServiceFolder(user / "Library/LaunchAgents", "launchd", "user"),
        ServiceFolder(system / "Library/LaunchAgents", "launchd", "system"),
    ]
    return list({each.path: each for each in found[::-1]}.values())[::-1]


def read_services(context: Context, profiles: Sequence[Profile]) -> Services:
    """It never raises, and runs no command unless it finds a service."""
    services: dict[str, Service] = {}
    notes: list[str] = []
    problems: list[Unreadable] = []
    for folder in service_folders(context):
        found = list(_defined(context, folder, profiles, problems))
        try:
            states = _states(context, folder, [each.file.label for each in found]) if found else {}
        except Unreadable as error:
            states = {}
            notes.append(f"{error}, so the state of {folder.scope} services is unknown.")
        for each in found:
            key = each.id
            while key in services:
                key += f"~{folder.scope}"
            services[key] = replace(each, id=key, state=states.get(each.id, each.state))
    notes += [f"{error}." for error in problems]
    return Services(tuple(services.values()), tuple(notes), tuple(problems))


def output_lines(context: Context, service: Service, path: str) -> list[str]:
    """The last masked lines of a file, or with no path of the journal. Raises `Unreadable`."""
    if path:
        page = read_page(context.files, Path(path))
        text, start = page.lead + page.text, len(page.lead)
    else:
        unit = "--user-unit" if service.folder.scope == "user" else "--unit"
        asked = (f"{unit}={service.file.label}", f"--lines={OUTPUT_LINES}", "--output=short-iso")
        text, start = machine_of(context).output("journalctl", *asked, "--no-pager", "--quiet"), 0
    text = text.rstrip()
    wanted = "\n".join(text[start:].split("\n")[-OUTPUT_LINES:])
    start = len(text) - len(wanted)
    return mask(text, start=start)[bool(start) :].split("\n") if wanted else []


def _defined(
    context: Context, folder: ServiceFolder, profiles: Sequence[Profile], problems: list[Unreadable]
) -> Iterator[Service]:
    is_unit = folder.manager == "systemd"
    suffix = ".service" if is_unit else ".plist"
    try:
        names = [entry.name for entry in entries(folder.path) if not entry.name.startswith(".")]
    except Unreadable as error:
        problems += [] if error.missing or folder.scope == "system" else [error]
        return
    for name in names:
        # A plist's label is inside it, and need not be its file's name.
        if not name.endswith(suffix) or (is_unit and not _OURS.search(name)):
            continue
        path = folder.path / name
        try:
            file = (read_unit if is_unit else read_plist)(context, path)
        except Unreadable as error:
            masked = os.path.realpath(path) == os.devnull  # how systemd turns a unit off for good
            problems += [error] if _OURS.search(name) and not masked else []
            continue
        if _OURS.search(file.label):
            profile = _profile_of(context, file, profiles)
            # The system's folders also hold other people's services.
            if profile or folder.scope == "user":
                yield Service(file.label, path, folder, file, profile)


def _profile_of(context: Context, file: ServiceFile, profiles: Sequence[Profile]) -> str:
    usual = {"HOME": str(user_home(context.env))}
    try:
        home = Path(file.hermes_home or resolve_home(None, usual).root)
        by_path = {os.path.realpath(each.path): each for each in profiles if not each.is_copy}
        owner = by_path.get(os.path.realpath(home))
    except ValueError:
        return ""
    if not owner:
        return ""
    flagged = owner.sibling_name(file.profile_flag)
    return flagged if owner.is_root and any(e.name == flagged for e in profiles) else owner.name


def _states(context: Context, folder: ServiceFolder, labels: list[str]) -> dict[str, ServiceState]:
    if folder.manager == "launchd":
        return launchd_states(machine_of(context), labels)
    return systemd_states(machine_of(context), labels, user=folder.scope == "user")
