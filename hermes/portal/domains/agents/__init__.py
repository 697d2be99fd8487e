"""The agents domain: each profile, where its model calls go, its tasks, and what changed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.agents import findings
from hermes.portal.domains.agents.comparison import views
from hermes.portal.domains.agents.comparison.views import backup_findings
from hermes.portal.domains.agents.findings import ignored_findings
from hermes.portal.domains.agents.reader.kanban import EVENTS, LINKS, RUNS, TASKS, Task, find_boards
from hermes.portal.domains.agents.reader.profiles import (
    Agent,
    AirlockItem,
    Profiles,
    is_quarantine,
    read_profiles,
)
from hermes.portal.domains.agents.reader.routing import fallback_log
from hermes.portal.domains.agents.reader.settings import mcp_log, mcp_servers
from hermes.portal.domains.agents.views import settings, tasks, tools
from hermes.portal.domains.agents.views.profiles import (
    AIRLOCK_PREFIX,
    airlock_collection,
    card,
    cards_collection,
    comparison_links,
    item_page,
    item_record,
    jobs_collection,
    overview,
    problems,
    quarantine_collection,
    quarantine_commands,
    sessions_collection,
    store_collection,
)
from hermes.portal.domains.agents.views.settings import permission_findings, permissions_collection
from hermes.portal.domains.agents.views.tasks import matching_tasks, task_record
from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.shared.sessions import unread
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Finding,
    Observation,
    Record,
    Source,
    paged,
)
from hermes.portal.query import Filter, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.home import exists
from hermes.portal.sources.sqlite import DeclaredStore
from hermes.portal.store.session_table import session_tables
from hermes.portal.text.mask import excerpt, matching
from hermes.portal.text.search_words import search_words
from hermes.portal.text.urls import url

Hit = Agent | Task | AirlockItem

AGAINST = Filter(
    "against",
    "Compare with",
    "Another profile, the id of a state snapshot, or the name of a backup",
    control="none",
    where="record",
)


def search(context: Context, all_profiles: Profiles, text: str, profile: str) -> Collection:
    def wanted(name: str) -> bool:
        return profile in ("", "*", name)

    agents = [agent for agent in all_profiles.agents.values() if wanted(agent.name)]
    hits: list[Hit] = [*matching(agents, text, lambda agent: f"{agent.name} {_about(agent)}")]
    errors = [
        board.problem
        for board in all_profiles.boards
        if board.problem and not board.problem.missing
    ]
    for board in all_profiles.boards:
        try:
            hits += (task for task in matching_tasks(context, board, text) if wanted(task.assignee))
        except Unreadable as error:
            errors.append(error)
    items = [item for item in all_profiles.airlock.items if wanted(item.profile.name)]
    hits += matching(items, text, lambda item: f"airlock {item.kind} {item.name}")
    rule = "profiles (by name, description, route or MCP server), tasks and Airlock file names"
    return Collection(
        Count(len(hits), rule, at_least=bool(errors)),
        paged(hits, partial(_record, all_profiles, search_words(text))),
        notes=[f"{error}." for error in errors],
    )


def _about(agent: Agent) -> str:
    """Only what its page shows, so that a search cannot probe the rest of config.yaml."""
    routes = (
        word for route in agent.routes for word in (route.model, route.provider, route.endpoint)
    )
    servers = (server.name for server in mcp_servers(agent.config))
    return " · ".join(dict.fromkeys(filter(None, (agent.description, *routes, *servers))))


def _record(all_profiles: Profiles, words: Sequence[str], hit: Hit) -> Record:
    if isinstance(hit, Agent):
        owner, kind = hit.name, "profile"
        record = Record(owner, owner, excerpt(_about(hit), words), href=url("agents", owner))
    elif isinstance(hit, Task):
        owner, kind, record = hit.assignee, "task", task_record(all_profiles, hit)
    else:
        owner, kind, record = hit.profile.name, f"Airlock {hit.kind}", item_record(hit)
    return replace(record, badges=[kind], fields=[Field("profile", "Profile", owner or None)])


class Agents(SnapshotDomain[Profiles]):
    key = "agents"
    title = "Agents"
    summary = "Each profile, its models and tasks, and what changed."
    filters = (AGAINST,)
    headline = "agents"

    def read(self) -> Profiles:
        return read_profiles(self.context)

    def summarise(self, snapshot: Profiles, _query: Query) -> Collection:
        self._require_root()
        tables = session_tables(self.context)
        return overview(self.context, snapshot, tables).but(incomplete=unread(tables.values()))

    def listings(self, snapshot: Profiles, _query: Query) -> Sequence[Part]:
        context, agents = self.context, list(snapshot.agents.values())

        def profiles() -> Collection:
            self._require_root()
            tables = session_tables(context)
            found = cards_collection(context, snapshot, tables)
            return found.but(incomplete=unread(tables.values()))

        return [
            Part("stores", "Profiles", profiles, main_preview=9),
            Part("changes", "What changed", partial(views.comparisons_collection, context)),
            Part("tasks", "Tasks", partial(tasks.tasks_collection, context, snapshot)),
            Part("cron", "Cron jobs", partial(jobs_collection, context, agents, True)),
            Part(
                "quarantine",
                "Quarantine profiles",
                partial(quarantine_collection, context, snapshot),
            ),
            Part("airlock", "Airlock files", partial(airlock_collection, snapshot)),
        ]

    def page(self, snapshot: Profiles, record_id: str, query: Query) -> Detail | None:
        if record_id.startswith(tasks.PREFIX):
            return tasks.task_page(self.context, snapshot, record_id)
        if record_id.startswith(settings.FILES_PREFIX):
            return settings.file_page(self.context, snapshot, record_id)
        if record_id.startswith(AIRLOCK_PREFIX):
            return item_page(self.context, snapshot, record_id)
        if not (agent := snapshot.agents.get(record_id)):
            return None
        if not (against := query.get(AGAINST.key)):
            return self._profile_page(snapshot, agent)
        return views.comparison_page(self.context, agent.profile, against)

    def find(self, snapshot: Profiles, text: str, query: Query) -> Collection:
        return search(self.context, snapshot, text, query.get("profile"))

    def sources(self, query: Query) -> Sequence[Source]:
        return [source(profile.name, profile.path) for profile in self.chosen(query)]

    def inspect(self, snapshot: Profiles) -> Iterable[Finding]:
        yield from findings.file_findings(self.context, snapshot)
        yield from tasks.task_findings(self.context, snapshot)
        yield from backup_findings(self.context)
        for agent in snapshot.agents.values():
            yield from permission_findings(self.context, agent)
            yield from settings.route_findings(self.context, agent)
            yield from settings.fallback_findings(self.context, agent)
            yield from settings.mcp_findings(self.context, agent)
            yield from ignored_findings(self.context, agent)

    def progress(self, snapshot: Profiles, /) -> str:
        context, logs = self.context, []
        for agent in snapshot.agents.values():
            logs.append(mcp_log(context, agent.profile, agent.config))
            logs.append(fallback_log(context, agent.profile, agent.routes))
        pending = any(log.pending for log in logs)
        return "Searching the logs for MCP failures and fallbacks" if pending else ""

    def audit(self, snapshot: Profiles) -> Iterable[Observation]:
        return findings.observations(snapshot)

    def stores(self) -> Iterable[DeclaredStore]:
        for board in find_boards(self.context):
            yield DeclaredStore(
                findings.board_label(board), board.path, [TASKS, LINKS, EVENTS, RUNS]
            )

    def _profile_page(self, all_profiles: Profiles, agent: Agent) -> Detail:
        context, name, tables = self.context, agent.name, session_tables(self.context)
        record = card(context, all_profiles, agent, tables.get(name))
        record = replace(record, links=comparison_links(agent, all_profiles.agents))
        if is_quarantine(agent.profile):
            record = replace(record, fields=[*record.fields, *quarantine_commands(context, name)])

        def routes() -> Collection:
            found = settings.routing_collection(context, agent)
            return replace(found, notes=[*found.notes, *problems(all_profiles, [agent], tables)])

        parts = [
            Part("routing", "Model routing", routes, main_preview=8),
            Part("tools", "Tools in every call", partial(tools.tools_collection, context, agent)),
            Part(
                "skills", "Skills in every call", partial(tools.skills_collection, context, agent)
            ),
            Part(
                "endpoints",
                "Where calls went",
                partial(settings.endpoints_collection, context, agent),
            ),
            Part("permissions", "Permissions", partial(permissions_collection, agent)),
            Part("mcp", "MCP servers", partial(settings.mcp_collection, context, agent)),
            Part("files", "Hooks, scripts and SOUL.md", partial(settings.files_collection, agent)),
            Part(
                "comparisons",
                "What changed",
                partial(views.comparisons_collection, context, name),
            ),
            Part("tasks", "Tasks", partial(tasks.tasks_collection, context, all_profiles, name)),
            Part("sessions", "Sessions", partial(sessions_collection, context, agent)),
            Part("jobs", "Cron jobs", partial(jobs_collection, context, [agent], False)),
            Part("store", "Store", partial(store_collection, context, agent)),
        ]
        has_tasks = any(
            task.assignee == name for board in all_profiles.boards for task in board.tasks
        )
        filled = {"mcp": mcp_servers(agent.config), "tasks": has_tasks, "jobs": agent.jobs.jobs}
        return Detail(record, sorted(parts, key=lambda part: not filled.get(part.key, True)), name)

    def _require_root(self) -> None:
        if not exists(self.context.root):
            raise Unreadable(self.context.root, "it does not exist", missing=True)


def build_domain(context: Context) -> Agents:
    return Agents(context)
