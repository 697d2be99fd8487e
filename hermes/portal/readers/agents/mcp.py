"""A profile's MCP servers, and what its logs last said of each connection."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hermes.portal.readers.config import Config
from hermes.portal.readers.logs.matching import Logged, Matches, records_holding
from hermes.portal.readers.values import as_flag, as_mapping
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile

State = Literal["connected", "failing", "unknown"]

_TEXTS = ("MCP server '", "MCP OAuth setup failed")
_NAME = r"'(?P<name>[^'\n]*)'"
_CAUSE = r": (?P<cause>.*)"
# The first match counts. Hermes logs nothing when a retry works, so a retry leaves it unknown.
_LINES: Sequence[tuple[State, str]] = (
    ("connected", rf"MCP server {_NAME} \(\w+\): registered \d+"),
    ("failing", rf"MCP server {_NAME} failed [^:]*{_CAUSE}"),
    ("failing", rf"(?:Failed to connect to|Skipping suspicious) MCP server {_NAME}.*?{_CAUSE}"),
    ("failing", rf"MCP OAuth setup failed for {_NAME}{_CAUSE}"),
    ("failing", rf"MCP server {_NAME}: lazy reconnect [^:]* failed[^:]*{_CAUSE}"),
    ("unknown", rf"MCP server {_NAME} (?:connection lost|\w[\w ]* failed)[^:]*{_CAUSE}"),
    ("unknown", rf"MCP server {_NAME}: attempting revival"),
)
_RETRY_SECONDS = 120  # a failing server is retried for ever, and each round takes about this long


@dataclass(frozen=True)
class McpServer:
    name: str
    transport: str
    enabled: bool


class Connection(NamedTuple):
    state: State = "unknown"
    record: Logged | None = None  # the one that gives the state
    error: str = ""  # the last one since it was connected
    failing_since: float | None = None


def mcp_servers(config: Config) -> list[McpServer]:
    found = []
    for name, given in as_mapping(config.get("mcp_servers")).items():
        own = as_mapping(given)
        transport = "url" if own.get("url") else "command" if own.get("command") else ""
        found.append(McpServer(str(name), transport, as_flag(own.get("enabled"), True)))
    return found


def mcp_log(context: Context, profile: Profile, config: Config) -> Matches:
    return records_holding(context, profile, *_TEXTS) if mcp_servers(config) else Matches()


def connections(context: Context, profile: Profile, log: Matches) -> Mapping[str, Connection]:
    key, records = ("mcp connections", profile), log.records
    settled, retried = context.cache.get(key, lambda: _states(records), version=records)
    # A retry that no failure has followed in time may have worked.
    old = context.time_of(profile) - _RETRY_SECONDS
    return settled | {
        name: settled[name]._replace(state="unknown", record=record)
        for name, record in retried.items()
        if settled[name].state != "failing" or (record.at or 0) < old
    }


def _states(records: Sequence[Logged]) -> tuple[dict[str, Connection], dict[str, Logged]]:
    """Each server's last outcome, and the last retry since then."""
    settled, retried = dict[str, Connection](), dict[str, Logged]()
    lines = [(state, re.compile(line)) for state, line in _LINES]
    for record in records:
        found = ((state, said) for state, line in lines if (said := line.match(record.message)))
        for state, said in found:
            name = said["name"]
            before = settled.get(name, Connection())
            error = said.groupdict().get("cause") or before.error
            if state == "unknown":
                settled[name], retried[name] = before._replace(error=error), record
                break
            retried.pop(name, None)
            failing = Connection(state, record, error, before.failing_since or record.at)
            settled[name] = failing if state == "failing" else Connection(state, record)
            break
    return settled, retried
