"""The agents domain: each profile, where its model calls go, its tasks, and what changed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.agents import findings
from hermes.portal.domains.agents.comparison import views as comparisons
from hermes.portal.domains.agents.reader import kanban
from hermes.portal.domains.agents.reader.profiles import Agent, AirlockItem, Profiles, read_profiles
from hermes.portal.domains.agents.reader.routing import fallback_log
from hermes.portal.domains.agents.reader.settings import mcp_log, mcp_servers
from hermes.portal.domains.agents.views import profiles, settings, tasks, tools
from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.parts import Detail, Part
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
from hermes.portal.text.mask import excerpt, matching
from hermes.portal.text.search_words import search_words
from hermes.portal.text.urls import url

Hit = Agent | kanban.Task | AirlockItem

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
    errors = [str(board.problem) for board in all_profiles.boards if board.is_broken]
    for board in all_profiles.boards:
        hits += (
            task for task in tasks.matching_tasks(context, board, text) if wanted(task.assignee)
        )
    items = [item for item in all_profiles.airlock.items if wanted(item.profile.name)]
    hits += matching(items, text, lambda item: f"airlock {item.kind} {item.name}")
    rule = "profiles (by name, description, route or MCP server), tasks and Airlock file names"
    return Collection(
        Count(len(hits), rule, at_least=bool(errors)),
        paged(hits, partial(_record, all_profiles, search_words(text))),
        incomplete=[f"{error}." for error in errors],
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
    elif isinstance(hit, kanban.Task):
        owner, kind, record = hit.assignee, "task", tasks.task_record(all_profiles, hit)
    else:
        owner, kind, record = hit.profile.name, f"Airlock {hit.kind}", profiles.item_record(hit)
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
        return profiles.overview(self.context, snapshot)

    def listings(self, snapshot: Profiles, _query: Query) -> Sequence[Part]:
        context, agents = self.context, list(snapshot.agents.values())

        def cards() -> Collection:
            self._require_root()
            return profiles.cards_collection(context, snapshot)

        quarantine = partial(profiles.quarantine_collection, context, snapshot)
        return [
            Part("stores", "Profiles", cards, main_preview=9),
            Part("changes", "What changed", partial(comparisons.comparisons_collection, context)),
            Part("tasks", "Tasks", partial(tasks.tasks_collection, context, snapshot)),
            Part("cron", "Cron jobs", partial(profiles.jobs_collection, context, agents, True)),
            Part("quarantine", "Quarantine profiles", quarantine),
            Part("airlock", "Airlock files", partial(profiles.airlock_collection, snapshot)),
        ]

    def page(self, snapshot: Profiles, record_id: str, query: Query) -> Detail | None:
        if record_id.startswith(tasks.PREFIX):
            return tasks.task_page(self.context, snapshot, record_id)
        if record_id.startswith(settings.FILES_PREFIX):
            return settings.file_page(self.context, snapshot, record_id)
        if record_id.startswith(profiles.AIRLOCK_PREFIX):
            return profiles.item_page(self.context, snapshot, record_id)
        if not (agent := snapshot.agents.get(record_id)):
            return None
        if not (against := query.get(AGAINST.key)):
            return self._profile_page(snapshot, agent)
        return comparisons.comparison_page(self.context, agent.profile, against)

    def find(self, snapshot: Profiles, text: str, query: Query) -> Collection:
        return search(self.context, snapshot, text, query.get("profile"))

    def sources(self, query: Query) -> Sequence[Source]:
        return [source(profile.name, profile.path) for profile in self.chosen(query)]

    def inspect(self, snapshot: Profiles) -> Iterable[Finding]:
        yield from findings.file_findings(self.context, snapshot)
        yield from tasks.task_findings(self.context, snapshot)
        yield from comparisons.backup_findings(self.context)
        for agent in snapshot.agents.values():
            yield from settings.permission_findings(self.context, agent)
            yield from settings.route_findings(self.context, agent)
            yield from settings.fallback_findings(self.context, agent)
            yield from settings.mcp_findings(self.context, agent)
            yield from findings.ignored_findings(self.context, agent)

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
        for board in kanban.find_boards(self.context):
            yield DeclaredStore(findings.board_label(board), board.path, kanban.TABLES)

    def _profile_page(self, all_profiles: Profiles, agent: Agent) -> Detail:
        context, name = self.context, agent.name

        def part(key: str, title: str, build: Callable[[Context, Agent], Collection]) -> Part:
            return Part(key, title, partial(build, context, agent), main_preview=8)

        parts = [
            part("routing", "Model routing", settings.routing_collection),
            part("tools", "Tools in every call", tools.tools_collection),
            part("skills", "Skills in every call", tools.skills_collection),
            part("endpoints", "Where calls went", settings.endpoints_collection),
            Part("permissions", "Permissions", partial(settings.permissions_collection, agent)),
            part("mcp", "MCP servers", settings.mcp_collection),
            Part("files", "Hooks, scripts and SOUL.md", partial(settings.files_collection, agent)),
            Part(
                "comparisons",
                "What changed",
                partial(comparisons.comparisons_collection, context, name),
            ),
            Part("tasks", "Tasks", partial(tasks.tasks_collection, context, all_profiles, name)),
            part("sessions", "Sessions", profiles.sessions_collection),
            Part("jobs", "Cron jobs", partial(profiles.jobs_collection, context, [agent], False)),
            part("store", "Store", profiles.store_collection),
        ]
        return Detail(profiles.header(context, all_profiles, agent), parts, name)

    def _require_root(self) -> None:
        if not exists(self.context.root):
            raise Unreadable(self.context.root, "it does not exist", missing=True)


def build_domain(context: Context) -> Agents:
    return Agents(context)
