"""What is known of each profile, short of its sessions, which are read for every request."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from hermes.portal.readers.agents.airlock import Airlock, read_airlock
from hermes.portal.readers.agents.held_tasks import Hold, holds
from hermes.portal.readers.agents.kanban import Board, Task, read_boards
from hermes.portal.readers.agents.profiles import active_profile, description_of
from hermes.portal.readers.agents.routing import Route, routes_of
from hermes.portal.readers.agents.snapshots import StateSnapshot, state_snapshots
from hermes.portal.readers.config import Config, read_config
from hermes.portal.readers.cron.jobs import JobFile, read_jobs
from hermes.portal.readers.health.gateway import Gateway, gateway_of
from hermes.portal.readers.memory.entries import MemoryFile, memory_files
from hermes.portal.readers.state_db.session_table import session_table
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile


@dataclass(frozen=True)
class Agent:
    profile: Profile
    description: str
    config: Config
    jobs: JobFile
    gateway: Gateway
    memory: list[MemoryFile]
    snapshots: list[StateSnapshot]
    problems: list[Unreadable]  # config.yaml and profile.yaml

    @property
    def name(self) -> str:
        return self.profile.name

    @cached_property
    def routes(self) -> list[Route]:
        return routes_of(self.config, self.jobs.jobs)


@dataclass(frozen=True)
class Profiles:
    agents: dict[str, Agent]
    active: dict[Profile, str | Unreadable]  # by each home's root
    boards: list[Board]
    holds: dict[str, dict[str, Hold]]  # by board and task

    def hold_of(self, task: Task) -> Hold | None:
        return self.holds[task.board].get(task.id)

    @cached_property
    def airlock(self) -> Airlock:
        """Walked only for the pages that list it."""
        return read_airlock([each.profile for each in self.agents.values()])


def read_fleet(context: Context) -> Profiles:
    boards = read_boards(context)
    agents = {profile.name: _agent(context, profile) for profile in context.profiles()}
    roots = (each.profile for each in agents.values() if each.profile.is_root)
    active = {root: active_profile(context, root) for root in roots}
    return Profiles(agents, active, boards, {each.name: holds(context, each) for each in boards})


def _agent(context: Context, profile: Profile) -> Agent:
    # A store's first reading is the slow one. Here it is in the background, not in the overview.
    with suppress(Unreadable):
        if not context.skims:
            session_table(context, profile)
    config = read_config(context, profile.path)
    description, problems = "", [config.problem] if config.problem else []
    try:
        description = description_of(context, profile)
    except Unreadable as error:
        problems.append(error)
    return Agent(
        profile,
        description,
        config,
        read_jobs(context, profile.path),
        gateway_of(context, profile),
        memory_files(context, profile),
        state_snapshots(context, profile),
        problems,
    )
