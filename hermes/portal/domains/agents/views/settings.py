"""A profile's routes, endpoints, MCP servers, permissions and unattended code as records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from hermes.portal.domains.agents.comparison.changes import safe_name
from hermes.portal.domains.agents.reader.calls import (
    Use,
    endpoints_used,
    gone_remote,
    is_by_hand,
    switches_of,
)
from hermes.portal.domains.agents.reader.profiles import (
    SOUL,
    Agent,
    Profiles,
    ShellHook,
    left_out,
    own_files,
    readable_credentials,
    shell_hooks,
    tree_of,
)
from hermes.portal.domains.agents.reader.routing import OTHER_SIDE_TASKS, Route, further_than_main
from hermes.portal.domains.agents.reader.settings import (
    McpServer,
    Permission,
    connections,
    mcp_log,
    permissions_of,
)
from hermes.portal.domains.logs.reader.scan import record_href
from hermes.portal.domains.parts import Detail
from hermes.portal.domains.shared.files import source_record
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Finding,
    Link,
    Record,
    Source,
    Status,
    Tone,
    paged,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import FolderFile, source
from hermes.portal.sources.home import Profile
from hermes.portal.store.session_table import last_table
from hermes.portal.store.spend import MAIN_TASK
from hermes.portal.text.controls import shell_line
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import DAY
from hermes.portal.text.urls import host_of, shown_endpoint, url

TONES: dict[str, Tone] = {
    "local": "ok",
    "remote": "info",
    "automatic": "idle",
    "unknown": "idle",
    "unusable": "bad",
}
_MOST_NAMED = 6

_UNUSED_SECONDS = 7 * DAY  # with no call for this long, a route is not in use
_STATUSES = {
    "connected": Status("connected", "ok"),
    "failing": Status("failing", "bad"),
    "unknown": Status("enabled", "info"),
}
_MEANINGS = {
    "approvals.mode": "Who approves a dangerous command: you (manual), a model first (smart), "
    "or nobody (off)",
    "approvals.cron_mode": "What happens to a dangerous command in a cron job",
    "approvals.single_query_mode": "What happens to a dangerous command in `hermes chat -q`",
    "approvals.unattended_mode": "What happens to a dangerous command for a webhook or the API",
    "terminal.backend": "Where commands run; local is the agent's own machine",
    "terminal.docker_volumes": "Folders that the container shares with the machine",
    "terminal.sudo_password": "With it, the agent can run commands as root",
    "hooks": "Events on which Hermes runs a command, or posts to a webhook with the input of tools",
    "command_allowlist": "Dangerous commands that never need approval",
    "approvals.deny": "Commands that are always refused",
    "terminal.env_passthrough": "Variables, keys included, that commands may read",
    "agent.disabled_toolsets": "Groups of tools that are off on every platform",
    "toolsets": "The groups of tools that the agent has on this platform",
    "security.redact_secrets": "Hide keys in tool output and logs",
    "security.tirith_enabled": "Check each command with the Tirith scanner",
    "security.tirith_fail_open": "Run a command even when the scanner fails",
    "security.protected_instruction_files": "Ask before the agent edits a file such as AGENTS.md",
    "security.allow_private_urls": "Let web tools reach this machine and its network",
    "browser.allow_private_urls": "Let the browser reach this machine and its network",
    "browser.allow_unsafe_evaluate": "Let the agent run any JavaScript in a page",
    "delegation.subagent_auto_approve": "Approve every dangerous command of a subagent",
    "hooks_auto_accept": "Run a new hook without asking first",
    "skills.inline_shell": "Run the commands in a skill's text when it loads",
    "skills.guard_agent_created": "Scan the skills that the agent writes",
    "skills.write_approval": "Ask before the agent changes a skill",
    "memory.write_approval": "Ask before the agent changes its memory",
    "approvals.mcp_reload_confirm": "Ask before MCP servers are reloaded",
    "approvals.destructive_slash_confirm": "Ask before a command such as /clear discards a chat",
    "privacy.redact_pii": "Hide senders' ids and phone numbers from the model",
    "yolo": "Skip all approvals in the gateway",
    "everyone": "Let anyone write to the agent",
    "senders": "Who may write to the agent without being paired",
}
FILES_PREFIX = "files/"
_PURPOSES = {
    SOUL: "Instructions that open every prompt",
    "hooks": "Part of a gateway hook",
    "agent-hooks": "A script for hooks in config.yaml",
    "scripts": "A script for cron jobs",
}


def routing_collection(agent: Agent) -> Collection:
    routes, leaving = agent.routes, further_than_main(agent.routes)
    left = {use.route_in(routes).key for use in gone_remote(agent)}
    return Collection.of(
        paged(routes, lambda route: _route(agent, route, route in leaving, route.key in left)),
        "routes: the main model, and each other place that chooses a provider",
        description="" if leaving or left else _answer(routes),
        extra_counts=[Count(sum(route.reach == kind for route in routes), kind) for kind in TONES],
        sources=[*config_sources(agent), source("jobs.json", agent.jobs.path)],
        incomplete=[f"{agent.jobs.damage}."] if agent.jobs.damage else [],
        notes=[_warning(routes[0], leaving)],
        heading="Route",
    )


def config_sources(agent: Agent) -> list[Source]:
    """Raises `Unreadable` when config.yaml is."""
    config = agent.config
    if config.problem:
        raise config.problem.again()
    managed = [source("managed config.yaml", config.managed.path)] if config.managed else []
    return [source("config.yaml", config.path, "allow-listed settings only"), *managed]


def _answer(routes: list[Route]) -> str:
    if routes[0].reach == "local":
        return (
            "By these settings, the text of chats, jobs and side tasks goes only to models on this "
            "machine. Tools are not covered: web search goes online, and so do text to speech and "
            "images that the main model cannot read, unless they have a local route here."
        )
    hosts = (
        host_of(route.address) or route.provider for route in routes if route.reach == "remote"
    )
    names = _some(hosts)
    return names and f"By these settings, text is sent to: {names}."


def _warning(main: Route, leaving: list[Route]) -> str:
    names = _some(map(_mention, leaving))
    kept, place = ("local", "machine") if main.reach == "local" else ("on your network", "network")
    return names and f"The main model is {kept}, but text can leave the {place} through: {names}."


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, names)))
    if len(distinct) > _MOST_NAMED:
        distinct[_MOST_NAMED:] = [f"{len(distinct) - _MOST_NAMED} more"]
    return ", ".join(distinct)


def _mention(route: Route) -> str:
    if route.role == "side task" and route.reach == "automatic" and not route.provider:
        return "side tasks with no provider of their own"
    return f"{route.name} ({route.reach})"


def _route(agent: Agent, route: Route, leaves: bool, has_left: bool) -> Record:
    ignored = shown_endpoint(route.target.ignored)
    said = (route.target.reason, route.endpoint, ignored and f"Hermes does not use {ignored}")
    status = Status(route.reach, "warn" if leaves else TONES[route.reach])
    is_job, is_named = route.key.startswith("job."), route.key != OTHER_SIDE_TASKS
    return Record(
        safe_name(route.key),
        route.name,
        " · ".join(filter(None, said)),
        badges=[
            route.role if is_named and route.role in ("side task", "job") else "",
            "managed" if agent.config.is_managed(route.key) else "",
        ],
        href=agent.context.href("cron", route.key.removeprefix("job."), agent.name)
        if is_job
        else "",
        status=Status("local, but a call left", "warn") if has_left else status,
        fields=[
            Field("role", "Role", route.role, column=False),
            Field("model", "Model", route.model or None),
            Field("provider", "Provider", route.provider or None),
            Field("endpoint", "Endpoint", route.endpoint or None, column=False),
            Field("reach", "Reach", route.reach, column=False),
        ],
    )


def endpoints_collection(agent: Agent) -> Collection:
    uses = endpoints_used(agent)
    strays = gone_remote(agent)
    return Collection.of(
        paged(uses, lambda use: _endpoint_record(agent, use, use in strays)),
        "combinations of task, model and endpoint in usage rows, else session rows; newest first",
        sources=[source("state.db", agent.profile.store_path)],
        heading="Endpoint",
        empty="No call to a model is recorded yet.",
    )


def route_findings(agent: Agent) -> Iterator[Finding]:
    strays, sessions = gone_remote(agent), last_table(agent.context, agent.profile).sessions
    by_task: dict[str, Finding] = {}
    for use in strays:
        if not is_by_hand(use, strays, agent.routes) and use.task not in by_task:
            by_task[use.task] = _mismatch(agent, use)
    # /model also sets the session's own model. Without that, a choice by hand is only likely.
    for use in strays:
        session = sessions.get(use.session)
        if use.task == MAIN_TASK and not (session and session.model == use.model):
            by_task.setdefault(use.task, replace(_mismatch(agent, use), severity="info"))
    yield from by_task.values()


def fallback_findings(agent: Agent) -> Iterator[Finding]:
    switches, to, cause = switches_of(agent)
    if switches and _is_recent(agent, switches[-1].at):
        cause = cause and f" The main provider: {preview(cause, 300)}."
        yield Finding(
            "fallback_in_use",
            "warning",
            agent.name,
            "A fallback model is answering in place of the main model",
            record_href(agent.context, switches[-1]),
            f"Hermes switched to it {plural(len(switches), 'time')} since the main model last "
            f"answered, most recently to {preview(to, 100)}. Calls are billed there.{cause}",
            switches[0].at,
            "Check the main provider's login, key and limits.",
            agent.command("status"),
            subject="model",
            read_from=[agent.config.path, agent.profile.store_path, agent.profile.path / "logs"],
        )


def _is_recent(agent: Agent, moment: float | None) -> bool:
    return agent.now - (moment or 0) < _UNUSED_SECONDS


def _mismatch(agent: Agent, use: Use) -> Finding:
    is_main = use.task == MAIN_TASK
    newest = next(last for last in endpoints_used(agent) if last.task == use.task)
    what = "The main model" if is_main else f"The side task {preview(use.task, 70)}"
    return Finding(
        "route_mismatch",
        "warning",
        agent.name,
        f"{what} is set to run on this machine, but a call left it",
        f"{agent.href}#endpoints",
        f"Since config.yaml last changed, a call went to {use.model or 'a model'} at "
        f"{use.endpoint or use.provider}. Hermes tries other providers when one fails, and .env "
        "can name another endpoint.",
        use.last_at,
        "Check that the local server is running, and remove the fallbacks and keys that it should "
        "not use.",
        agent.command("config", "edit"),
        caused_by=("fallback_in_use",) if is_main else (),
        subject=use.task,
        happened_at=None if use == newest and _is_recent(agent, use.last_at) else use.last_at,
        read_from=[agent.config.path, agent.profile.store_path],
    )


def _endpoint_record(agent: Agent, use: Use, is_stray: bool) -> Record:
    reach = use.target.reach
    last = agent.context.href("sessions", use.session, agent.name) if use.session else ""
    return Record(
        safe_name("|".join((use.task, use.provider, use.model, use.endpoint))),
        use.endpoint or use.provider or "Not recorded",
        "This task is set to run on this machine" if is_stray else "",
        status=Status(reach, "warn" if is_stray else TONES[reach]),
        fields=[
            Field("task", "Task", use.task),
            Field("model", "Model", use.model or None),
            Field("provider", "Provider", use.provider or None, column=False),
            Field("endpoint", "Endpoint", use.endpoint or None, column=False),
            Field("reach", "Reach", reach, column=False),
            Field("api_calls", "Calls", use.calls, "count"),
            Field("last_seen_at", "Last call", use.last_at, "time", last),
        ],
    )


def mcp_collection(agent: Agent) -> Collection:
    log = mcp_log(agent)
    return Collection.of(
        paged(connections(agent), lambda server: _server_record(agent.context, server)),
        "entries of mcp_servers, by name only, as their commands and addresses can hold keys",
        sources=[*config_sources(agent), source("logs", agent.profile.path / "logs")],
        incomplete=[
            *(["The logs are still being searched for connections."] if log.pending else []),
            *(f"{error}." for error in log.problems),
        ],
        heading="Server",
        empty=f"None is configured. `{agent.command('mcp', 'add')}` adds one.",
    )


def mcp_findings(agent: Agent) -> Iterator[Finding]:
    for server in connections(agent):
        if server.state == "failing" and server.record:
            yield Finding(
                "mcp_failing",
                "warning" if _is_recent(agent, server.record.at) else "info",
                agent.name,
                f"Hermes cannot connect to the MCP server {preview(server.name, 70)}",
                record_href(agent.context, server.record),
                f"The agent runs without its tools. Last error: “{preview(server.error, 300)}”.",
                server.failing_since,
                "Test the connection, correct the server's entry, then restart Hermes.",
                agent.command("mcp", "test", server.name),
                subject=server.name,
                read_from=[agent.config.path, agent.profile.path / "logs"],
                chat_command="/reload-mcp",
            )


def _server_record(context: Context, server: McpServer) -> Record:
    error, record = preview(server.error, 300), server.record
    at, line = (record.at, record_href(context, record)) if record else (None, "")
    return Record(
        safe_name(server.name),
        server.name,
        error and f"Last error: {error}",
        status=_STATUSES[server.state] if server.enabled else Status("disabled", "idle"),
        fields=[
            Field("transport", "Reached by", server.transport or None),
            Field("enabled", "Enabled", server.enabled, column=False),
            Field("connection", "Connection", server.state, column=False),
            Field("last_error", "Last error", error or None, column=False),
            Field("last_logged_at", "Last logged", at, "time", line),
        ],
    )


def permissions_collection(agent: Agent) -> Collection:
    found = sorted(
        permissions_of(agent.config),
        key=lambda setting: (setting.risky is False, setting.is_default),
    )
    return Collection.of(
        paged(found, _permission_record),
        "settings that limit the agent: the laxer ones first, then those that you changed",
        description="From config.yaml, beside Hermes's defaults. `.env` is never opened, "
        "so allow-lists and overrides in it are not shown.",
        extra_counts=[
            Count(sum(bool(setting.risky) for setting in found), "laxer than the default")
        ],
        sources=config_sources(agent),
        heading="Setting",
    )


def permission_findings(agent: Agent) -> Iterator[Finding]:
    href = url("agents", agent.name, collection="permissions")
    for setting in permissions_of(agent.config):
        if setting.risky:
            yield Finding(
                "permissions_loose",
                "info",
                agent.name,
                f"{preview(setting.key, 70)} lets the agent do more than by default",
                href,
                f"{_MEANINGS[setting.kind or setting.key]}.",
                fix="If that is what you want, nothing needs doing.",
                command=agent.command("config", "edit"),
                subject=setting.key,
                read_from=[agent.config.path],
            )
    folder = agent.profile.path
    if paths := readable_credentials(agent):
        yield Finding(
            "credentials_readable",
            "warning",
            agent.name,
            f"Other users of this machine can read {plural(len(paths), 'credential file')}",
            agent.href,
            f"In {folder}: {', '.join(path.relative_to(folder).as_posix() for path in paths)}.",
            fix="Make them private. If others do use this machine, rotate the keys too.",
            command=shell_line(["chmod", "600", *map(str, paths)]),
            subject="credentials",
            read_from=[folder],
        )


def _permission_record(found: Permission) -> Record:
    status = Status("default", "idle") if found.is_default else Status("changed", "info")
    if found.risky is not False:
        status = Status("laxer" if found.risky else "unknown", "warn")
    return Record(
        safe_name(found.key),
        found.key,
        _MEANINGS[found.kind or found.key],
        status=status,
        fields=[
            Field("value", "Value", found.value, shown="" if found.value else "none"),
            Field("default", "Default", found.default),
            Field("risky", "Laxer than the default", found.risky, column=False),
        ],
    )


def files_collection(agent: Agent) -> Collection:
    listing, profile = own_files(agent.profile), agent.profile
    incomplete = [f"{agent.config.problem}."] if agent.config.problem else []
    incomplete += left_out(profile.path, listing)
    items: list[ShellHook | FolderFile] = [*shell_hooks(agent.config), *listing.files]
    rule = "hooks in config.yaml, SOUL.md, and the files in hooks/, agent-hooks/ and scripts/"
    return Collection(
        Count(len(items), rule, at_least=bool(incomplete)),
        paged(items, lambda item: _row(profile, item)),
        sources=[source(profile.name, profile.path)],
        incomplete=incomplete,
        empty="There are none. A hook is code that Hermes runs on an event, such as a tool call.",
    )


def file_page(all_profiles: Profiles, record_id: str) -> Detail | None:
    """Only what the list names has a page, so no address leads anywhere else."""
    agent = all_profiles.agents.get(record_id.removeprefix(FILES_PREFIX).partition("/")[0])
    if not agent:
        return None
    profile, files = agent.profile, own_files(agent.profile).files
    items: list[ShellHook | FolderFile] = [*shell_hooks(agent.config), *files]
    item = next((item for item in items if _file_id(profile, _name(item)) == record_id), None)
    if item is None:
        return None
    row = _row(profile, item)
    if isinstance(item, ShellHook):
        path = agent.config.path
        named = (file.relative for file in files if file.relative in item.command)
        links = [Link(file_href(profile, name), name) for name in named]
        record = replace(row, subtitle=_when(item), body=item.command, links=links, fields=())
    else:
        path, tree = profile.path / item.relative, tree_of(profile, item.relative)
        text = source_record(agent.context.files, path, tree, record_id, item.relative)
        record = replace(row, subtitle=text.subtitle or row.subtitle, body=text.body)
    where = Field("path", "File", str(path), copy=True)
    crumb = Link(url("agents", profile.name, collection="files"), profile.name)
    record = replace(record, format="source", fields=[where, *record.fields])
    return Detail(record, (), profile.name, [crumb], [source(path.name, path)])


def file_href(profile: Profile, relative: str) -> str:
    return url("agents", _file_id(profile, relative))


def _name(item: ShellHook | FolderFile) -> str:
    return f"hooks.{item.event}.{item.number}" if isinstance(item, ShellHook) else item.relative


def _file_id(profile: Profile, name: str) -> str:
    return f"{FILES_PREFIX}{profile.name}/{safe_name(name)}"


def _when(hook: ShellHook) -> str:
    return f"Runs on {hook.event}" + (hook.matcher and f" for {hook.matcher}")


def _row(profile: Profile, item: ShellHook | FolderFile) -> Record:
    name, size, modified = _name(item), None, None
    if isinstance(item, ShellHook):
        about = f"{_when(item)}: {preview(item.command)}"
    else:
        about, size, modified = _PURPOSES[name.partition("/")[0]], item.size, item.modified
    return Record(
        _file_id(profile, name),
        name,
        about,
        href=file_href(profile, name),
        fields=[
            Field("bytes", "Size", size, "bytes"),
            Field("modified_at", "Modified", modified, "time"),
        ],
    )
