"""Each profile as a card, and the overview of them all."""

from collections.abc import Iterable, Sequence

from hermes.portal.domains.agents.baselines import Pairing, offered
from hermes.portal.domains.agents.snapshot import Agent, Profiles
from hermes.portal.domains.shared.session_records import cost_field
from hermes.portal.domains.shared.stores import readable
from hermes.portal.model import Collection, Count, Field, Link, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.agents.airlock import is_quarantine
from hermes.portal.readers.agents.endpoints_used import gone_remote
from hermes.portal.readers.agents.routing import further_than_main
from hermes.portal.readers.memory.entries import KINDS, Kind
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.state_db.session_table import Tables
from hermes.portal.readers.state_db.spend import total
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.endpoints import Distance
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

RULE = "profiles: the root, and each profile folder under it"
_PLACES = {
    "local": "locally",
    "remote": "on the internet",
    "automatic": "where Hermes picks",
    "unknown": "unknown provider",
    "unusable": "unusable provider",
}


def overview(context: Context, all_profiles: Profiles, tables: Tables) -> Collection:
    agents = list(all_profiles.agents.values())
    read = readable(tables)
    sessions = sum(len(each.sessions) for each in read) if read else None
    listed = [len(each.jobs.jobs) for each in agents if not each.jobs.problem]
    jobs = sum(listed) if listed else None
    comparisons = sum(len(offered(context, each.profile)) for each in agents)
    spend = url("usage", profile="*")
    return Collection(
        Count(len(agents), RULE),
        extra_counts=[
            Count(len(agents), "agents"),
            Count(sessions, "sessions in readable stores"),
            Count(jobs, "jobs in readable job files"),
        ],
        metrics=[
            Field("agents", "Agents", len(agents), "count", "/agents#stores"),
            Field(
                "sessions",
                "Sessions",
                sessions,
                "count",
                url("sessions", profile="*", collection="sessions"),
            ),
            cost_field(
                total(each.total for each in read),
                key="estimated_cost_usd",
                label="Spend",
                href=spend,
            )
            if read
            else Field("estimated_cost_usd", "Spend", None, "money", spend),
            Field(
                "stores_read",
                "Stores read",
                len(read),
                "count",
                "/agents#stores",
                hint="Profiles whose state.db could be read",
            ),
            Field("cron_jobs", "Cron jobs", jobs, "count", url("agents", collection="cron")),
            Field(
                "comparisons",
                "What changed",
                comparisons,
                "count",
                url("agents", collection="changes"),
                hint="Comparisons with state snapshots, and of quarantine profiles with default",
                shown=f"{comparisons:,} to review" if comparisons else "",
            ),
        ],
        notes=problems(all_profiles, agents, tables),
    )


def cards_collection(context: Context, all_profiles: Profiles, tables: Tables) -> Collection:
    agents = list(all_profiles.agents.values())
    return Collection.of(
        paged(agents, lambda agent: card(context, all_profiles, agent, tables.get(agent.name))),
        RULE,
        notes=problems(all_profiles, agents, tables),
        display="cards",
    )


def problems(all_profiles: Profiles, agents: Sequence[Agent], tables: Tables) -> list[str]:
    """A note for each source behind the cards that exists and cannot be read."""
    found: list[object] = [all_profiles.active[each.profile.root] for each in agents]
    for agent in agents:
        found += (*agent.problems, tables.get(agent.name), agent.jobs.problem)
        found += (each.problem for each in agent.memory)
    return [f"{each}." for each in found if isinstance(each, Unreadable) and not each.missing]


def card(
    context: Context, all_profiles: Profiles, agent: Agent, table: SessionTable | Unreadable | None
) -> Record:
    name, quarantine = agent.name, is_quarantine(agent.profile)
    opened = all_profiles.active[agent.profile.root]
    active = None if isinstance(opened, Unreadable) else opened == name
    main, known = agent.routes[0], not agent.config.problem
    jobs = None if agent.jobs.problem else len(agent.jobs.jobs)
    no_jobs = bool(agent.jobs.problem and agent.jobs.problem.missing)
    leaves = main.reach == "local" and bool(
        further_than_main(agent.routes) or gone_remote(context, agent.profile, agent.routes)
    )
    page = url("agents", name)
    return Record(
        name,
        name,
        preview(agent.description, 300),
        badges=["active" if active else "", "quarantine" if quarantine else ""],
        status=_status(agent, table),
        href=page,
        links=comparison_links(agent, [agent.profile.root.name]),
        fields=[
            Field(
                "model",
                "Model",
                main.model or None,
                href=f"{page}#routing",
                shown="not set" if known and not main.model else "",
            ),
            Field("provider", "Provider", main.provider or None, column=False),
            Field(
                "reach",
                "Model runs",
                main.reach if known else None,
                href=f"{page}#routing",
                shown=_where(agent, leaves) if known else "",
            ),
            Field(
                "can_leave",
                "Some calls can leave this machine",
                leaves if main.reach == "local" else None,
                column=False,
            ),
            *_session_fields(context, name, table),
            Field(
                "jobs",
                "Cron jobs",
                jobs,
                "count",
                context.href("cron", None, name),
                shown="none yet" if no_jobs else "",
            ),
            Field(
                "gateway",
                "Gateway",
                agent.gateway.state,
                href="/health#gateways",
                hint=agent.gateway.reason,
                shown=""
                if agent.gateway.ever_started or agent.gateway.state != "stopped"
                else "never started",
            ),
            *(_gauge(agent, kind) for kind in KINDS),
            Field(
                "active", "Active", active, column=False, hint="A bare `hermes` command opens it"
            ),
            Field("quarantine", "Quarantine", quarantine, column=False),
            Field("path", "Home", str(agent.profile.path), column=False, copy=True),
        ],
    )


def _where(agent: Agent, leaves: bool) -> str:
    target = agent.routes[0].target
    if target.distance == Distance.NETWORK:
        return "on your network"
    return "locally, but some calls can go online" if leaves else _PLACES[target.reach]


def _session_fields(
    context: Context, name: str, table: SessionTable | Unreadable | None
) -> list[Field]:
    listed, usage = (
        context.href("sessions", None, name, collection="sessions"),
        context.href("usage", None, name),
    )
    sessions = Field("sessions", "Sessions", None, "count", listed, hint="Rows of its state.db")
    last = Field(
        "last_active_at", "Last active", None, "time", context.href("sessions", None, name)
    )
    if isinstance(table, SessionTable):
        spend = cost_field(table.total, key="estimated_cost_usd", label="Spend", href=usage)
        return [
            sessions._replace(value=len(table.sessions)),
            last._replace(value=table.last_active),
            spend,
        ]
    word = "unreadable" if table and not table.missing else "never used"
    return [
        sessions._replace(shown=word),
        last,
        Field("estimated_cost_usd", "Spend", None, "money"),
    ]


def _gauge(agent: Agent, kind: Kind) -> Field:
    file = next((each for each in agent.memory if each.kind == kind), None)
    blank = Field(f"{kind.key}_share", kind.file_name, None, "share", gauge=True)
    if file is None:
        return blank
    whose = ", the default limit" if file.limit_is_default else ""
    hint = f"Of {plural(file.limit, 'character')}{whose}"
    shown = "unreadable" if file.problem else ""
    return blank._replace(value=file.share, href=url("memory", file.id), hint=hint, shown=shown)


def _status(agent: Agent, table: SessionTable | Unreadable | None) -> Status | None:
    if agent.config.problem:
        return Status("config unreadable", "bad")
    if isinstance(table, Unreadable) and not table.missing:
        return Status("store unreadable", "bad")
    return None


def comparison_links(agent: Agent, profiles: Iterable[str]) -> list[Link]:
    others = (name for name in profiles if name != agent.name)
    links = [Link(url("agents", agent.name, against=e), f"Compare with {e}") for e in others]
    if agent.snapshots:
        links.append(
            Link(Pairing(agent.profile, agent.snapshots[0]).href, "Since the last snapshot")
        )
    return links
