"""Read systemd units and launchd plists. They can hold keys, so only named settings leave here."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.values import as_int, as_mapping, as_text, as_texts
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import user_home

_MAX_BYTES = 1_000_000
# Ports that the service listens on, as against those it connects to, such as SMTP_PORT.
_PORT_VARIABLE = re.compile(r"((?:HERMES_\w*|API_SERVER_|\w*(?:WEBHOOK|DASHBOARD|CALLBACK)_)?)PORT")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class ServiceFile:
    label: str
    description: str = ""
    program: str = ""
    runs_gateway: bool = False
    hermes_home: str = ""
    profile_flag: str = ""
    addresses: tuple[Address, ...] = ()
    stdout: str = ""  # a file's path; blank when the service manager keeps the output
    stderr: str = ""


def read_unit(context: Context, path: Path) -> ServiceFile:
    """A systemd unit, with its drop-ins. Raises `Unreadable`."""
    try:
        drop_ins = [Path(x.path) for x in entries(Path(f"{path}.d")) if x.name.endswith(".conf")]
    except Unreadable:
        drop_ins = []
    home, settings, environment = str(user_home(context.env)), {}, dict[str, str]()
    for key, value in (pair for x in (path, *drop_ins) for pair in context.cached(x, _unit_lines)):
        settings[key] = value = value.replace("%h", home)
        if key == "Environment":
            given = (word.partition("=") for word in _words(value))
            environment = environment | {name: text for name, _, text in given} if value else {}
    outputs = [_output_file(settings.get(key, "")) for key in ("StandardOutput", "StandardError")]
    command = _words(settings.get("ExecStart", "").lstrip("-@+!:"))
    return _service(path.name, settings.get("Description", ""), command, environment, outputs)


def read_plist(context: Context, path: Path) -> ServiceFile:
    """A launchd agent. Raises `Unreadable`."""
    return context.cached(path, _parse_plist)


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
    import plistlib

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
    words = [part for word in command for part in word.split()]  # opens up `sh -c "..."` too
    declared = [address_of(_flag(words, "--host"), _flag(words, "--port"))]
    for name, value in environment.items():
        if found := _PORT_VARIABLE.fullmatch(name):
            declared.append(address_of(environment.get(f"{found[1]}HOST"), value))
    return ServiceFile(
        label,
        description,
        program=next(iter(command), ""),
        runs_gateway="gateway" in words or "gateway" in label,
        hermes_home=environment.get("HERMES_HOME", "").strip(),
        profile_flag=_flag(words, "--profile") or _flag(words, "-p"),
        addresses=tuple(dict.fromkeys(filter(None, declared))),
        stdout=outputs[0],
        stderr=outputs[1],
    )


def _flag(words: Sequence[str], flag: str) -> str:
    found = re.search(rf"(?:^| ){flag}[ =](\S+)", " ".join(words))
    return found[1] if found else ""


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def _output_file(setting: str) -> str:
    kind, _, path = setting.partition(":")
    return path if kind in ("file", "append", "truncate") else ""
