"""The agents domain: each profile, where its model calls go, its tasks, and what changed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.agents import findings
from hermes.portal.domains.agents.comparison import views as comparisons
from hermes.portal.domains.agents.reader import kanban
from hermes.portal.domains.agents.reader.calls import fallback_log
from hermes.portal.domains.agents.reader.profiles import Agent, Profiles, read_profiles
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
    rows_of,
)
from hermes.portal.query import Filter, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.home import exists
from hermes.portal.sources.sqlite import DeclaredStore
from hermes.portal.text.mask import excerpt, matching
from hermes.portal.text.search_words import search_words

AGAINST = Filter(
    "against",
    "Compare with",
    "Another profile, the id of a state snapshot, or the name of a backup",
    control="none",
    where="record",
)


def _about(agent: Agent) -> str:
    """Only what its page shows, so that a search cannot probe the rest of config.yaml."""
    routes = (
        word for route in agent.routes for word in (route.model, route.provider, route.endpoint)
    )
    servers = (server.name for server in mcp_servers(agent.config))
    return " · ".join(dict.fromkeys(filter(None, (agent.description, *routes, *servers))))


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
            Part("cron", "Cron jobs", partial(profiles.jobs_collection, agents, True)),
            Part("quarantine", "Quarantine profiles", quarantine),
            Part("airlock", "Airlock files", partial(profiles.airlock_collection, snapshot)),
        ]

    def page(self, snapshot: Profiles, record_id: str, query: Query) -> Detail | None:
        if record_id.startswith(tasks.PREFIX):
            return tasks.task_page(self.context, snapshot, record_id)
        if record_id.startswith(settings.FILES_PREFIX):
            return settings.file_page(snapshot, record_id)
        if record_id.startswith(profiles.AIRLOCK_PREFIX):
            return profiles.item_page(self.context, snapshot, record_id)
        if not (agent := snapshot.agents.get(record_id)):
            return None
        if not (against := query.get(AGAINST.key)):
            return self._profile_page(snapshot, agent)
        return comparisons.comparison_page(self.context, agent.profile, against)

    def find(self, snapshot: Profiles, text: str, query: Query) -> Collection:
        hits = []

        def add(kind: str, owner: str, record: Record) -> None:
            if query.get("profile") in ("", "*", owner):
                fields = [Field("profile", "Profile", owner or None)]
                hits.append(replace(record, badges=[kind], fields=fields))

        for agent in matching(
            snapshot.agents.values(), text, lambda one: f"{one.name} {_about(one)}"
        ):
            about = excerpt(_about(agent), search_words(text))
            add("profile", agent.name, Record(agent.name, agent.name, about, href=agent.href))
        for board in snapshot.boards:
            for task in tasks.matching_tasks(self.context, board, text):
                add("task", task.assignee, tasks.task_record(self.context, task))
        for item in matching(
            snapshot.airlock.items, text, lambda one: f"airlock {one.kind} {one.name}"
        ):
            add(f"Airlock {item.kind}", item.profile.name, profiles.item_record(item))
        errors = [f"{board.damage}." for board in snapshot.boards if board.damage]
        rule = "profiles (by name, description, route or MCP server), tasks and Airlock file names"
        return Collection(Count(len(hits), rule, bool(errors)), rows_of(hits), incomplete=errors)

    def sources(self, query: Query) -> Sequence[Source]:
        return [source(profile.name, profile.path) for profile in self.chosen(query)]

    def inspect(self, snapshot: Profiles) -> Iterable[Finding]:
        yield from findings.file_findings(self.context, snapshot)
        for board in snapshot.boards:
            for task in board.tasks:
                if task.hold:
                    yield tasks.task_finding(self.context, board, task, task.hold)
        yield from comparisons.backup_findings(self.context)
        for agent in snapshot.agents.values():
            yield from settings.permission_findings(agent)
            yield from settings.route_findings(agent)
            yield from settings.fallback_findings(agent)
            yield from settings.mcp_findings(agent)
            yield from findings.ignored_findings(agent)

    def progress(self, snapshot: Profiles, /) -> str:
        agents = snapshot.agents.values()
        pending = any(log.pending for log in (*map(mcp_log, agents), *map(fallback_log, agents)))
        return "Searching the logs for MCP failures and fallbacks" if pending else ""

    def audit(self, snapshot: Profiles) -> Iterable[Observation]:
        return findings.observations(snapshot)

    def stores(self) -> Iterable[DeclaredStore]:
        for board in kanban.find_boards(self.context):
            yield DeclaredStore(findings.board_label(board), board.path, kanban.TABLES)

    def _profile_page(self, all_profiles: Profiles, agent: Agent) -> Detail:
        def part(key: str, title: str, build: Callable[[Agent], Collection]) -> Part:
            return Part(key, title, partial(build, agent), main_preview=8)

        context, name = self.context, agent.name
        parts = [
            part("routing", "Model routing", settings.routing_collection),
            part("tools", "Tools in every call", tools.tools_collection),
            part("skills", "Skills in every call", tools.skills_collection),
            part("endpoints", "Where calls went", settings.endpoints_collection),
            part("permissions", "Permissions", settings.permissions_collection),
            part("mcp", "MCP servers", settings.mcp_collection),
            part("files", "Hooks, scripts and SOUL.md", settings.files_collection),
            Part(
                "comparisons",
                "What changed",
                partial(comparisons.comparisons_collection, context, name),
            ),
            Part("tasks", "Tasks", partial(tasks.tasks_collection, context, all_profiles, name)),
            part("sessions", "Sessions", profiles.sessions_collection),
            Part("jobs", "Cron jobs", partial(profiles.jobs_collection, [agent], False)),
            part("store", "Store", profiles.store_collection),
        ]
        return Detail(profiles.header(all_profiles, agent), parts, name)

    def _require_root(self) -> None:
        if not exists(self.context.root):
            raise Unreadable(self.context.root, "it does not exist", missing=True)


def build_domain(context: Context) -> Agents:
    return Agents(context)
