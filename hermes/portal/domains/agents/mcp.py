"""A profile's MCP servers as records, and a finding for each that is failing."""

from collections.abc import Iterator

from hermes.portal.domains.agents.comparison import safe_name
from hermes.portal.domains.agents.routing import config_sources
from hermes.portal.domains.agents.snapshot import Agent
from hermes.portal.model import Collection, Field, Finding, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.agents.mcp import (
    Connection,
    McpServer,
    connections,
    mcp_log,
    mcp_servers,
)
from hermes.portal.readers.logs.matching import record_href
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.mask import preview

_STATUSES = {
    "connected": Status("connected", "ok"),
    "failing": Status("failing", "bad"),
    "unknown": Status("enabled", "info"),
}


def mcp_collection(context: Context, agent: Agent) -> Collection:
    sources = [*config_sources(agent), source("logs", agent.profile.path / "logs")]
    log = mcp_log(context, agent.profile, agent.config)
    add = context.hermes_command(agent.profile, "mcp", "add")
    return Collection.of(
        paged(_servers(context, agent), lambda pair: _record(context, *pair)),
        "entries of mcp_servers, by name only, as their commands and addresses can hold keys",
        sources=sources,
        incomplete=[
            *(["The logs are still being searched for connections."] if log.pending else []),
            *(f"{each}." for each in log.problems),
        ],
        heading="Server",
        empty=f"None is configured. `{add}` adds one.",
    )


def mcp_findings(context: Context, agent: Agent) -> Iterator[Finding]:
    for server, link in _servers(context, agent):
        if link.state == "failing" and link.record:
            yield Finding(
                "mcp_failing",
                "warning",
                agent.name,
                f"Hermes cannot connect to the MCP server {preview(server.name, 70)}",
                record_href(context, link.record),
                f"The agent runs without its tools. Last error: “{preview(link.error, 300)}”.",
                link.failing_since,
                "Test the connection, correct the server's entry, then restart Hermes.",
                context.hermes_command(agent.profile, "mcp", "test", server.name),
                subject=server.name,
            )


def _servers(context: Context, agent: Agent) -> list[tuple[McpServer, Connection]]:
    logged = connections(context, agent.profile, mcp_log(context, agent.profile, agent.config))
    return [
        (each, logged[each.name] if each.enabled and each.name in logged else Connection())
        for each in mcp_servers(agent.config)
    ]


def _record(context: Context, server: McpServer, link: Connection) -> Record:
    error, record = preview(link.error, 300), link.record
    at, line = (record.at, record_href(context, record)) if record else (None, "")
    return Record(
        safe_name(server.name),
        server.name,
        error and f"Last error: {error}",
        status=_STATUSES[link.state] if server.enabled else Status("disabled", "idle"),
        fields=[
            Field("transport", "Reached by", server.transport or None),
            Field("enabled", "Enabled", server.enabled, column=False),
            Field("connection", "Connection", link.state, column=False),
            Field("last_error", "Last error", error or None, column=False),
            Field("last_logged_at", "Last logged", at, "time", line),
        ],
    )
