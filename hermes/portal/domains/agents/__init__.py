"""The agents domain: each profile, where its model calls go, its tasks, and what changed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.agents import (
    activity,
    airlock,
    cards,
    changes,
    endpoints,
    findings,
    mcp,
    own_files,
    routing,
    task_holds,
    tasks,
)
from hermes.portal.domains.agents.backups import backup_findings
from hermes.portal.domains.agents.ignored import ignored_findings
from hermes.portal.domains.agents.permissions import permission_findings, permissions_collection
from hermes.portal.domains.agents.search import search
from hermes.portal.domains.agents.snapshot import Agent, Profiles, read_fleet
from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.shared.stores import unread
from hermes.portal.model import Collection, Finding, Observation, Source
from hermes.portal.query import Filter, Query
from hermes.portal.readers.agents.airlock import is_quarantine
from hermes.portal.readers.agents.fallback_log import fallback_log
from hermes.portal.readers.agents.kanban import EVENTS, LINKS, TASKS, find_boards
from hermes.portal.readers.agents.mcp import mcp_log, mcp_servers
from hermes.portal.readers.state_db.session_table import session_tables
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.home import exists
from hermes.portal.sources.schema import DeclaredStore

AGAINST = Filter(
    "against",
    "Compare with",
    "Another profile, the id of a state snapshot, or the name of a backup",
    control="none",
    where="record",
)


class Agents(SnapshotDomain[Profiles]):
    key = "agents"
    title = "Agents"
    summary = "Each profile, its models and tasks, and what changed."
    filters = (AGAINST,)
    headline = "agents"

    def read(self) -> Profiles:
        return read_fleet(self.context)

    def summarise(self, snapshot: Profiles, _query: Query) -> Collection:
        self._require_root()
        tables = session_tables(self.context)
        return cards.overview(self.context, snapshot, tables).but(
            incomplete=unread(tables.values())
        )

    def listings(self, snapshot: Profiles, _query: Query) -> Sequence[Part]:
        context, agents = self.context, list(snapshot.agents.values())

        def profiles() -> Collection:
            self._require_root()
            tables = session_tables(context)
            found = cards.cards_collection(context, snapshot, tables)
            return found.but(incomplete=unread(tables.values()))

        return [
            Part("stores", "Profiles", profiles, main_preview=9),
            Part("changes", "What changed", partial(changes.comparisons_collection, context)),
            Part("tasks", "Tasks", partial(tasks.tasks_collection, context, snapshot)),
            Part("cron", "Cron jobs", partial(activity.jobs_collection, context, agents, True)),
            Part(
                "quarantine",
                "Quarantine profiles",
                partial(airlock.quarantine_collection, context, snapshot),
            ),
            Part("airlock", "Airlock files", partial(airlock.airlock_collection, snapshot)),
        ]

    def page(self, snapshot: Profiles, record_id: str, query: Query) -> Detail | None:
        if record_id.startswith(task_holds.PREFIX):
            return tasks.task_page(self.context, snapshot, record_id)
        if record_id.startswith(own_files.PREFIX):
            return own_files.file_page(self.context, snapshot, record_id)
        if record_id.startswith(airlock.PREFIX):
            return airlock.item_page(self.context, snapshot, record_id)
        if not (agent := snapshot.agents.get(record_id)):
            return None
        if not (against := query.get(AGAINST.key)):
            return self._profile_page(snapshot, agent)
        return changes.comparison_page(self.context, agent.profile, against)

    def open(self, record_id: str, query: Query) -> tuple[Detail, list[Collection]] | None:
        # Dropping the filter from one section of a comparison leads back to the profile.
        if query.collection in changes.SECTIONS and not query.get(AGAINST.key):
            query = replace(query, collection="")
        return super().open(record_id, query)

    def find(self, snapshot: Profiles, text: str, query: Query) -> Collection:
        return search(self.context, snapshot, text, query.get("profile"))

    def sources(self, query: Query) -> Sequence[Source]:
        return [source(each.name, each.path) for each in self.chosen(query)]

    def inspect(self, snapshot: Profiles) -> Iterable[Finding]:
        yield from findings.findings(self.context, snapshot)
        yield from task_holds.task_findings(self.context, snapshot)
        yield from backup_findings(self.context)
        for agent in snapshot.agents.values():
            yield from permission_findings(self.context, agent)
            yield from endpoints.route_findings(self.context, agent)
            yield from mcp.mcp_findings(self.context, agent)
            yield from ignored_findings(self.context, agent)

    def progress(self, snapshot: Profiles, /) -> str:
        context, logs = self.context, []
        for agent in snapshot.agents.values():
            logs.append(mcp_log(context, agent.profile, agent.config))
            logs.append(fallback_log(context, agent.profile, agent.routes))
        pending = any(each.pending for each in logs)
        return "Searching the logs for MCP failures and fallbacks" if pending else ""

    def audit(self, snapshot: Profiles) -> Iterable[Observation]:
        return findings.observations(snapshot)

    def stores(self) -> Iterable[DeclaredStore]:
        for board in find_boards(self.context):
            yield DeclaredStore(findings.board_label(board), board.path, [TASKS, LINKS, EVENTS])

    def _profile_page(self, all_profiles: Profiles, agent: Agent) -> Detail:
        context, name, tables = self.context, agent.name, session_tables(self.context)
        record = cards.card(context, all_profiles, agent, tables.get(name))
        record = replace(record, links=cards.comparison_links(agent, all_profiles.agents))
        if is_quarantine(agent.profile):
            record = replace(
                record, fields=[*record.fields, *airlock.quarantine_commands(context, name)]
            )

        def routes() -> Collection:
            found = routing.routing_collection(context, agent)
            return replace(
                found, notes=[*found.notes, *cards.problems(all_profiles, [agent], tables)]
            )

        parts = [
            Part("routing", "Model routing", routes, main_preview=8),
            Part(
                "endpoints",
                "Where calls went",
                partial(endpoints.endpoints_collection, context, agent),
            ),
            Part("permissions", "Permissions", partial(permissions_collection, agent)),
            Part("mcp", "MCP servers", partial(mcp.mcp_collection, context, agent)),
            Part("files", "Hooks, scripts and SOUL.md", partial(own_files.files_collection, agent)),
            Part(
                "comparisons",
                "What changed",
                partial(changes.comparisons_collection, context, name),
            ),
            Part("tasks", "Tasks", partial(tasks.tasks_collection, context, all_profiles, name)),
            Part("sessions", "Sessions", partial(activity.sessions_collection, context, agent)),
            Part("jobs", "Cron jobs", partial(activity.jobs_collection, context, [agent], False)),
            Part("store", "Store", partial(activity.store_collection, context, agent)),
        ]
        has_tasks = any(task.assignee == name for e in all_profiles.boards for task in e.tasks)
        filled = {"mcp": mcp_servers(agent.config), "tasks": has_tasks, "jobs": agent.jobs.jobs}
        return Detail(record, sorted(parts, key=lambda each: not filled.get(each.key, True)), name)

    def _require_root(self) -> None:
        if not exists(self.context.root):
            raise Unreadable(self.context.root, "it does not exist", missing=True)


def build_domain(context: Context) -> Agents:
    return Agents(context)
