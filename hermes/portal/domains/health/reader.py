"""One look at all that says whether a home is alive: its services, ports, disks and gateways."""

import json
import os
import plistlib
import re
import shlex
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from hermes.portal.domains.cron.reader.liveness import (
    Liveness,
    PlatformVerdict,
    liveness_of,
    platforms_of,
)
from hermes.portal.domains.graph.reader import graph_path
from hermes.portal.domains.logs.reader.files import last_text
from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries, is_plain_folder, signature
from hermes.portal.sources.gateway import (
    HEARTBEAT_STALE_SECONDS,
    LIFECYCLE_FILE,
    STATE_FILE,
    gateway_file,
    modified_at,
)
from hermes.portal.sources.home import DEFAULT, Profile, exists, resolve_home, user_home
from hermes.portal.sources.machine import Machine, machine_of
from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.text.mask import mask
from hermes.portal.text.times import epoch_time, iso_time
from hermes.portal.text.values import as_flag, as_int, as_mapping, as_text, as_texts

_MAX_BYTES = 1_000_000
EXIT_LOG = "logs/gateway-exit-diag.log"
_PACKAGED = ("/opt/hermes/", "/nix/", "/Applications/")  # these run no checkout of the home's
_COMMIT = re.compile("[0-9a-f]{40,64}")
# Ports that the service listens on, as against those it connects to, such as SMTP_PORT.
_PORT_VARIABLE = re.compile(r"((?:HERMES_\w*|API_SERVER_|\w*(?:WEBHOOK|DASHBOARD|CALLBACK)_)?)PORT")

_PROPERTIES = "Id,LoadState,ActiveState,SubState,MainPID,ExecMainCode,ExecMainStatus,NRestarts"
_KILLED = ("2", "3")  # ExecMainCode, when ExecMainStatus is a signal's number
_SYSTEMD_WORDS = {"inactive": "stopped", "activating": "starting", "deactivating": "stopping"}

OUTPUT_LINES = 40
_OURS = re.compile("hermes|nousresearch", re.I)

HEARTBEATS = Table(
    "gateway_heartbeats",
    required=("backend_id", "pid", "started_at", "last_heartbeat"),
    optional=("host", "profile"),
    stamps={"started_at": epoch_time, "last_heartbeat": epoch_time},
    in_every_release=False,
)

MAX_PROBES = 32
# Platforms whose `port` is one they listen on; for others it is a server they connect to.
_LISTENING_PLATFORMS = ("api_server", "webhook", "msgraph_webhook", "wecom_callback", "line")

WALK_EVERY_SECONDS = 60.0
OTHERS_EVERY_SECONDS = 600.0  # such as Hermes's own code, which is large and seldom grows
MAX_WALKED = 20_000
_STORES = {"state.db": "Conversations", "cron/executions.db": "Cron runs"}
_FOLDERS = {
    "logs": "Logs",
    "state-snapshots": "State snapshots",
    "cron/output": "Cron reports",
    "sessions": "Transcript files",
    "checkpoints": "Checkpoints",
    "backups": "Backups",
    "kanban": "Kanban boards and workspaces",
}


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class ServiceFile:
    label: str
    description: str
    program: str
    runs_gateway: bool
    hermes_home: str
    profile_flag: str
    addresses: tuple[Address, ...]
    stdout: str  # a file's path; blank when the service manager keeps the output
    stderr: str


def read_unit(context: Context, path: Path) -> ServiceFile:
    """A systemd unit, with its drop-ins. Raises `Unreadable`."""
    files = [path, *sorted(Path(f"{path}.d").glob("*.conf"))]
    home, settings, environment = str(user_home(context.env)), {}, dict[str, str]()
    for key, value in (pair for file in files for pair in context.cached(file, _unit_lines)):
        settings[key] = value = value.replace("%h", home)
        if key == "Environment":
            given = (word.partition("=") for word in _words(value))
            environment = environment | {name: text for name, _, text in given} if value else {}
    outputs = [_output_file(settings.get(key, "")) for key in ("StandardOutput", "StandardError")]
    command = _words(settings.get("ExecStart", "").lstrip("-@+!:"))
    return _service(path.name, settings.get("Description", ""), command, environment, outputs)


def address_of(host: object, port: object) -> Address | None:
    """A declared address, if its port is one. With no host it is taken to be on loopback."""
    number = as_int(port)
    name = as_text(host).strip().strip("[]") or "127.0.0.1"
    return Address(name, number) if number and 0 < number < 65_536 else None


def _unit_lines(files: Files, path: Path) -> list[tuple[str, str]]:
    lines = (line.strip() for line in files.read_text(path, _MAX_BYTES).split("\n"))
    text = "\n".join(line for line in lines if not line.startswith(("#", ";")))
    pairs = (line.partition("=") for line in text.replace("\\\n", " ").split("\n"))
    return [(key.strip(), value.strip()) for key, equals, value in pairs if equals]


def _parse_plist(files: Files, path: Path) -> ServiceFile:
    data = files.read_bytes(path, _MAX_BYTES)
    try:
        plist = plistlib.loads(data)
    except Exception as error:  # it lets through whatever its XML and binary parsers raise
        raise Unreadable(path, f"it is not a valid plist ({type(error).__name__})") from None
    if not isinstance(plist, dict):
        raise Unreadable(path, "it is not a dictionary of settings")
    command = as_texts(plist.get("ProgramArguments")) or as_texts(plist.get("Program"))
    variables = as_mapping(plist.get("EnvironmentVariables")).items()
    environment = {as_text(name): as_text(value) for name, value in variables}
    outputs = [as_text(plist.get(key)) for key in ("StandardOutPath", "StandardErrorPath")]
    return _service(as_text(plist.get("Label")) or path.stem, "", command, environment, outputs)


def _service(
    label: str,
    description: str,
    command: Sequence[str],
    environment: Mapping[str, str],
    outputs: Sequence[str],
) -> ServiceFile:
    line = " ".join(command)  # so `sh -c "..."` reads the same
    declared = [address_of(_flag(line, "--host"), _flag(line, "--port"))]
    for name, value in environment.items():
        if found := _PORT_VARIABLE.fullmatch(name):
            declared.append(address_of(environment.get(f"{found[1]}HOST"), value))
    return ServiceFile(
        label,
        description,
        program=next(iter(command), ""),
        runs_gateway="gateway" in line.split() or "gateway" in label,
        hermes_home=environment.get("HERMES_HOME", "").strip(),
        profile_flag=_flag(line, "--profile|-p"),
        addresses=tuple(dict.fromkeys(filter(None, declared))),
        stdout=outputs[0],
        stderr=outputs[1],
    )


def _flag(line: str, names: str) -> str:
    found = re.search(rf"(?:^|\s)(?:{names})(?:\s+|=)(\S+)", line)
    return found[1] if found else ""


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def _output_file(setting: str) -> str:
    kind, _, path = setting.partition(":")
    return path if kind in ("file", "append", "truncate") else ""


@dataclass(frozen=True)
class ServiceState:
    word: str = "unknown"
    pid: int | None = None
    last_exit: int | None = None  # negative for a signal
    restarts: int | None = None


def systemd_states(machine: Machine, units: Sequence[str], scope: str) -> dict[str, ServiceState]:
    """Raises `Unreadable`."""
    # A template has no state, and asking for one fails the whole command.
    asked = [unit for unit in units if "@." not in unit]
    if not asked:
        return {}
    text = machine.output(
        "systemctl", f"--{scope}", "show", f"--property={_PROPERTIES}", "--", *asked
    )
    blocks = [
        dict(line.partition("=")[::2] for line in block.splitlines())
        for block in text.strip().split("\n\n")
    ]
    states = {block.get("Id", ""): _systemd_state(block) for block in blocks}
    if len(blocks) == len(asked):  # an alias answers under its real name, but in its own place
        states = dict(zip(asked, map(_systemd_state, blocks), strict=True)) | states
    return states


def launchd_states(machine: Machine, labels: Sequence[str]) -> dict[str, ServiceState]:
    """Raises `Unreadable`."""
    states = dict.fromkeys(labels, ServiceState("not loaded"))
    for cells in (line.split(None, 2) for line in machine.output("launchctl", "list").splitlines()):
        if len(cells) == 3 and cells[2] in states:
            pid, status = as_int(cells[0]), as_int(cells[1])
            word = "running" if pid else "failed" if status else "stopped"
            states[cells[2]] = ServiceState(word, pid, status)
    return states


def _systemd_state(shown: dict[str, str]) -> ServiceState:
    active, sub = shown.get("ActiveState", ""), shown.get("SubState", "")
    if shown.get("LoadState") == "not-found":
        word = "not loaded"
    elif sub.startswith("auto-restart"):
        word = "restarting"
    elif active in ("active", "reloading"):
        word = "finished" if sub == "exited" else "running"
    else:
        word = _SYSTEMD_WORDS.get(active, active or "unknown")
    how, status = shown.get("ExecMainCode"), as_int(shown.get("ExecMainStatus"))
    last_exit = None if how == "0" or status is None else -status if how in _KILLED else status
    pid, restarts = as_int(shown.get("MainPID")) or None, as_int(shown.get("NRestarts"))
    return ServiceState(word, pid, last_exit, restarts)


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
    first_by_path = {folder.path: folder for folder in reversed(found)}
    return list(first_by_path.values())[::-1]


def read_services(context: Context) -> tuple[list[Service], list[str], list[Unreadable]]:
    """With notes, and the files that cannot be read. It runs no command unless it finds one."""
    services: dict[str, Service] = {}
    notes: list[str] = []
    problems: list[Unreadable] = []
    for folder in service_folders(context):
        found = list(_defined(context, folder, problems))
        labels, states = [service.id for service in found], {}
        try:
            if labels and folder.manager == "launchd":
                states = launchd_states(machine_of(context), labels)
            elif labels:
                states = systemd_states(machine_of(context), labels, folder.scope)
        except Unreadable as error:
            notes.append(f"{error}, so the state of {folder.scope} services is unknown.")
        for service in found:
            key = service.id
            while key in services:
                key += f"~{folder.scope}"
            services[key] = replace(service, id=key, state=states.get(service.id, service.state))
    notes += [f"{error}." for error in problems]
    return list(services.values()), notes, problems


def output_lines(context: Context, service: Service, path: str) -> list[str]:
    """The last masked lines of a file, or with no path of the journal. Raises `Unreadable`."""
    if path:
        text = last_text(context.files, Path(path))
    else:
        unit = "--user-unit" if service.folder.scope == "user" else "--unit"
        asked = (f"{unit}={service.file.label}", f"--lines={OUTPUT_LINES}", "--output=short-iso")
        text = mask(machine_of(context).output("journalctl", *asked, "--no-pager", "--quiet"))
    return text.rstrip().split("\n")[-OUTPUT_LINES:] if text.strip() else []


def _defined(
    context: Context, folder: ServiceFolder, problems: list[Unreadable]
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
            file = read_unit(context, path) if is_unit else context.cached(path, _parse_plist)
        except Unreadable as error:
            masked = os.path.realpath(path) == os.devnull  # how systemd turns a unit off for good
            problems += [error] if _OURS.search(name) and not masked else []
            continue
        if _OURS.search(file.label):
            profile = _profile_of(context, file)
            # The system's folders also hold other people's services.
            if profile or folder.scope == "user":
                yield Service(file.label, path, folder, file, profile)


def _profile_of(context: Context, file: ServiceFile) -> str:
    home = file.hermes_home or resolve_home(None, {"HOME": str(user_home(context.env))}).root
    with suppress(ValueError):
        for owner in context.profiles():
            if not owner.is_copy and os.path.realpath(owner.path) == os.path.realpath(home):
                flagged = owner.sibling_name(file.profile_flag)
                return flagged if owner.is_root and context.profile(flagged) else owner.name
    return ""


class Owner(NamedTuple):
    profile: str
    label: str
    record_id: str = ""  # of its gateway or service


@dataclass(frozen=True)
class Port:
    address: Address
    owner: Owner
    pid: int | None = None  # None when no process of the home was seen to hold it
    answers: bool | None = None  # None when it was not probed

    @property
    def id(self) -> str:
        return f"{self.pid or 0}-{self.address}"


def read_ports(
    context: Context, liveness: Sequence[Liveness], services: Sequence[Service]
) -> tuple[list[Port], list[str]]:
    """With notes on why some may be missing. It never raises."""
    machine, owners = machine_of(context), _owners(context, liveness, services)
    held: list[Port] = []
    notes = []
    # On Linux one process that we may not look into must not hide the others' ports.
    for pids in [[pid] for pid in owners] if machine.platform == "linux" else [list(owners)]:
        try:
            listeners = (listener for listener in machine.listeners(pids) if listener.pid in owners)
            held += [Port(Address(host, port), owners[pid], pid) for pid, host, port in listeners]
        except Unreadable as error:
            notes.append(f"{error}, so some listening ports may be missing.")
    ports, probes = {port.id: port for port in held}, 0
    for address, owner, expected in _declared(context, liveness, services):
        probes += expected
        answers = machine.answers(*address) if expected and probes <= MAX_PROBES else None
        same = [
            port
            for port in held
            if (port.address.port, port.owner.profile) == (address.port, owner.profile)
        ]
        for port in same or [Port(address, owner)]:
            if port.id not in ports or answers is not None:
                # Silence at the declared address says nothing of a listener on another one.
                elsewhere = port.pid and not answers
                ports[port.id] = replace(port, answers=None if elsewhere else answers)
    return sorted(ports.values(), key=lambda port: port.address.port), notes


def _owners(
    context: Context, liveness: Sequence[Liveness], services: Sequence[Service]
) -> dict[int, Owner]:
    owners = {
        pid: Owner(root.sibling_name(PurePosixPath(logs).parent.name or DEFAULT), "Hermes process")
        for root in context.roots()
        if not root.is_copy
        for pid, logs in machine_of(context).working_in(root.path).items()
    }
    for service in services:
        if service.profile and service.state.pid:
            owners[service.state.pid] = Owner(service.profile, service.file.label, service.id)
    for gateway in (live.gateway for live in liveness):
        if gateway.verified and gateway.pid:
            owners[gateway.pid] = Owner(gateway.host.name, "gateway", gateway.host.name)
    return owners


def _declared(
    context: Context, liveness: Sequence[Liveness], services: Sequence[Service]
) -> Iterator[tuple[Address, Owner, bool]]:
    """Each declared address, and whether to probe it."""
    for service in services:
        owner = Owner(service.profile, service.file.label, service.id)
        yield from ((address, owner, True) for address in service.file.addresses if service.profile)
    for live in liveness:
        config = read_config(context, live.profile.path)
        nested, top = (config.section(key) for key in ("gateway.platforms", "platforms"))
        for name in dict.fromkeys([*nested, *top]):
            block = as_mapping(nested.get(name)) | as_mapping(top.get(name))
            block = as_mapping(block.get("extra")) | block
            prefix = "" if name in _LISTENING_PLATFORMS else "webhook_"
            address = address_of(block.get(f"{prefix}host"), block.get(f"{prefix}port"))
            if address and as_flag(block.get("enabled"), default=True):
                owner = Owner(live.name, f"gateway: {name}", live.name)
                yield address, owner, live.gateway.state != "stopped" and not live.profile.is_copy


class Size(NamedTuple):
    bytes: int | None
    files: int | None
    modified: float | None = None
    note: str = ""  # why the figures are unknown, or only a lower bound


@dataclass(frozen=True)
class Stored:
    id: str
    profile: str
    what: str
    path: Path
    size: Size


@dataclass(frozen=True)
class Volume:
    """A disk, with the profiles whose homes lie on it."""

    path: Path
    profiles: list[str]
    total: int
    free: int


def stored_in(context: Context, profile: Profile) -> Iterator[Stored]:
    """The whole of a profile's folder, each file in one row. Other profiles have their own."""
    prefix = f"{profile.other.name}:" if profile.other else ""
    prefix += "" if profile.is_root else f"profiles/{profile.own_name}/"
    stores = {name: (what, profile.path / name) for name, what in _STORES.items()}
    if profile.is_root:
        stores["kanban.db"] = "Kanban tasks", profile.path / "kanban.db"
    if profile.is_root and not profile.other:
        stores["graph.db"] = "Code graph", graph_path(context)
    listed = {str(other.path) for other in context.profiles()}
    for key, (what, path) in stores.items():
        for suffix, label in (("", what), ("-wal", f"{what}, write-ahead log")):
            # SQLite keeps the WAL beside the real file, wherever a link to it lies.
            file = Path(f"{os.path.realpath(path)}{suffix}") if suffix else path
            if not (found := signature(file)):
                break
            listed.add(f"{path}{suffix}")
            size = Size(found.size, 1, found.modified)
            yield Stored(prefix + key + suffix, profile.name, label, file, size)
    names = [name for name in _FOLDERS if signature(profile.path / name)]
    with suppress(Unreadable):  # the row of other files then says why
        folders = (entry.name for entry in entries(profile.path) if is_plain_folder(entry))
        names += [name for name in folders if name not in (*names, "cron", "profiles")]
    listed.update(str(profile.path / name) for name in names)
    for name in (*names, "."):
        path = profile.path / name
        age = WALK_EVERY_SECONDS if name in _FOLDERS else OTHERS_EVERY_SECONDS
        walk = partial(_walk, path, listed)
        size = context.cache.get(("size", path), walk, version=listed, max_age=age)
        key, what = f"{name}/", _FOLDERS.get(name, name)
        if name == ".":
            key, what = "other-files", "Other files"
        if name in _FOLDERS or size.bytes or size.note:
            yield Stored(prefix + key, profile.name, what, path, size)


def volumes_of(context: Context) -> list[Volume]:
    volumes: dict[int, Volume] = {}
    for profile in context.profiles():
        with suppress(OSError, Unreadable):
            # Some network file systems report no size.
            if not profile.is_copy and (disk := machine_of(context).disk(profile.path)).total:
                first = Volume(profile.path, [], *disk)
                volumes.setdefault(profile.path.stat().st_dev, first).profiles.append(profile.name)
    return list(volumes.values())


def _walk(top: Path, elsewhere: Container[str]) -> Size:
    total = files = seen = 0
    newest, note, folders = 0.0, "", [str(top)]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(folder) as found:
                for entry in found:
                    if (seen := seen + 1) > MAX_WALKED:
                        note = f"{top}: only its first {MAX_WALKED:,} entries were measured."
                        return Size(total, files, newest or None, note)
                    if entry.path in elsewhere:
                        continue
                    if is_plain_folder(entry):
                        folders.append(entry.path)
                        continue
                    with suppress(FileNotFoundError):  # rotated away meanwhile
                        status = entry.stat(follow_symlinks=False)
                        total, files = total + status.st_size, files + 1
                        newest = max(newest, status.st_mtime)
        except OSError as error:
            note = f"{Unreadable.because(Path(folder), error)}, so it was not measured."
            if folder == str(top):
                return Size(None, None, None, note)
    return Size(total, files, newest or None, note)


class Kill(NamedTuple):
    """A gateway ended with no shutdown, as the next one recorded when it started."""

    at: float
    lacked_memory: bool
    damage: str = ""  # what the check of state.db then found


def kills_of(context: Context, profile: Profile) -> list[Kill]:
    """Oldest first. The log has all of them, and the lifecycle file the last."""
    for name, parse in ((EXIT_LOG, _logged_kills), (LIFECYCLE_FILE, _last_kill)):
        with suppress(Unreadable):
            if kills := context.cached(profile.path / name, parse):
                return kills
    return []


def _logged_kills(files: Files, path: Path) -> list[Kill]:
    kills = []
    for line in re.findall(r"(?m)^.*gateway\.previous_unclean_exit.*", files.read_text(path)):
        with suppress(ValueError, RecursionError):
            entry = as_mapping(json.loads(line))
            at, check = iso_time(entry.get("ts"), UTC), as_text(entry.get("state_db_integrity"))
            if at:
                damage = "" if check.startswith(("ok", "absent", "check-failed")) else check
                kills.append(Kill(at, bool(entry.get("suspected_oom")), damage))
    return kills


def _last_kill(files: Files, path: Path) -> list[Kill]:
    entry = as_mapping(files.read_json(path, _MAX_BYTES))
    at = iso_time(entry.get("started_at"), UTC) or modified_at(path)
    was_killed = entry.get("prior_unclean_exit")
    return [Kill(at, bool(entry.get("prior_suspected_oom")))] if at and was_killed else []


class Update(NamedTuple):
    running: str  # a commit
    installed: str
    at: float | None


def pending_update(context: Context, profile: Profile) -> Update | None:
    """The commit of Hermes's checkout, if the gateway recorded another one."""
    state = gateway_file(context, profile.path, STATE_FILE)
    if not state.code_sha or profile.is_copy or state.program.startswith(_PACKAGED):
        return None
    code = (folder for folder in Path(state.program).parents if exists(folder / "hermes_cli"))
    git = next(code, profile.root.path / "hermes-agent") / ".git"
    with suppress(Unreadable):
        path = git / "HEAD"
        commit = context.cached(path, Files.read_text).strip()
        if commit.startswith("ref: refs/") and ".." not in commit:
            name = commit.removeprefix("ref: ")
            path = git / name if exists(git / name) else git / "packed-refs"
            found = re.search(
                rf"^(\w+)(?: {re.escape(name)})?$", context.cached(path, Files.read_text), re.M
            )
            commit = found[1] if found else ""
        if _COMMIT.fullmatch(commit) and not commit.startswith(state.code_sha):
            return Update(state.code_sha, commit, modified_at(path))
    return None


class Beat(NamedTuple):
    id: str
    profile: str
    kind: str  # `backend` or `gateway`
    pid: int | None
    started_at: float | None
    at: float | None
    host: str = ""
    stale: bool = False
    ended: bool = False  # its gateway has stopped since


class Backends(NamedTuple):
    """`beats` is None when the store has no such table, or has a `problem`."""

    beats: list[Beat] | None = None
    notes: Sequence[str] = ()
    problem: Unreadable | None = None


def _backends(context: Context, profile: Profile) -> Backends:
    def read(db: Database) -> Backends:
        if not db.columns(HEARTBEATS.name):
            return Backends()
        beats = []
        for number, row in enumerate(db.all(db.select(HEARTBEATS)), 1):
            name, pid, started, at, host, _ = row
            key, times = as_text(name) or f"backend-{number}", (epoch_time(started), epoch_time(at))
            beats.append(Beat(key, profile.name, "backend", as_int(pid), *times, as_text(host)))
        return Backends(beats, db.lacking(HEARTBEATS))

    try:
        return context.read_store(profile.store_path, "backends", read)
    except Unreadable as error:
        return Backends(problem=None if error.missing else error)


@dataclass(frozen=True)
class Snapshot:
    liveness: Sequence[Liveness]
    backends: Mapping[str, Backends]  # by profile
    beats: Sequence[Beat]
    services: Sequence[Service]
    service_notes: Sequence[str]
    service_problems: Sequence[Unreadable]
    ports: Sequence[Port]
    port_notes: Sequence[str]
    volumes: Sequence[Volume]
    platforms: Sequence[PlatformVerdict]
    context: Context

    @property
    def stored(self) -> list[Stored]:
        """Measured only when asked for, since that walks the whole home."""
        return [found for live in self.liveness for found in stored_in(self.context, live.profile)]

    def of(self, profile: str) -> "Snapshot":
        """What belongs to one profile; with a blank name or `*`, all of it."""
        if profile in ("", "*"):
            return self
        return replace(
            self,
            liveness=[live for live in self.liveness if live.name == profile],
            beats=[beat for beat in self.beats if beat.profile == profile],
            services=[service for service in self.services if service.profile == profile],
            ports=[port for port in self.ports if port.owner.profile == profile],
            platforms=[verdict for verdict in self.platforms if verdict.profile == profile],
            volumes=[volume for volume in self.volumes if profile in volume.profiles],
        )

    def ports_of(self, service: Service) -> list[Port]:
        """The ports that a service declares, or that its process holds."""
        declared = {address.port for address in service.file.addresses}
        return [
            port
            for port in self.ports
            if (port.pid and port.pid == service.state.pid)
            or (port.owner.profile == service.profile and port.address.port in declared)
        ]


def read_snapshot(context: Context) -> Snapshot:
    liveness = [liveness_of(context, profile) for profile in context.profiles()]
    backends = {live.name: _backends(context, live.profile) for live in liveness}
    services, notes, problems = read_services(context)
    return Snapshot(
        liveness,
        backends,
        _beats(context, liveness, backends),
        services,
        notes,
        problems,
        *read_ports(context, liveness, services),
        volumes_of(context),
        [found for live in liveness for found in platforms_of(context, live.profile, live.gateway)],
        context,
    )


def _beats(
    context: Context, liveness: Sequence[Liveness], backends: Mapping[str, Backends]
) -> list[Beat]:
    """Newest first, each with an id that no other heartbeat or gateway has."""
    beats, taken = [], set(backends)
    for live in liveness:
        gateway, now = live.gateway, context.time_of(live.profile)
        own = list(backends[live.name].beats or ())
        if gateway.heartbeat_at and not gateway.served_by:
            facts = gateway.heartbeat_pid, gateway.started_at, gateway.heartbeat_at
            ended = gateway.state == "stopped"
            own.insert(0, Beat(f"heartbeat/{live.name}", live.name, "gateway", *facts, ended=ended))
        for beat in own:
            key = beat.id
            while key in taken:
                key += f"~{live.name}"
            taken.add(key)
            beats.append(
                beat._replace(id=key, stale=now - (beat.at or now) > HEARTBEAT_STALE_SECONDS)
            )
    return sorted(beats, key=lambda beat: -(beat.at or 0))
