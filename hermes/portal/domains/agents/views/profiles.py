"""Each profile as a card, and the sections of its page."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import PurePath

from hermes.portal.domains.agents.comparison.changes import safe_name
from hermes.portal.domains.agents.comparison.views import Pairing, offered
from hermes.portal.domains.agents.reader.calls import gone_remote
from hermes.portal.domains.agents.reader.kanban import FINISHED
from hermes.portal.domains.agents.reader.profiles import (
    Agent,
    AirlockItem,
    Profiles,
    is_quarantine,
    left_out,
    report_text,
)
from hermes.portal.domains.agents.reader.routing import further_than_main
from hermes.portal.domains.cron.reader.verdicts import JobDetails, read_profile
from hermes.portal.domains.memory.reader.entries import KINDS, Kind
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.domains.shared.sessions import cost_fields, readable, session_rows
from hermes.portal.domains.shared.statuses import OUTCOMES, PROBLEM_STATUS
from hermes.portal.model import Collection, Count, Field, Link, Record, Status, paged, rows_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.files import FolderFile, is_credential, signature, source
from hermes.portal.sources.home import DEFAULT
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_table import session_tables
from hermes.portal.store.spend import total
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import Distance, url

RULE = "profiles: the root, and each profile folder under it"
_PLACES = {
    "local": "locally",
    "remote": "on the internet",
    "automatic": "where Hermes picks",
    "unknown": "unknown provider",
    "unusable": "unusable provider",
}

AIRLOCK_PREFIX = "airlock/"


def overview(context: Context, all_profiles: Profiles) -> Collection:
    agents, read = list(all_profiles.agents.values()), readable(session_tables(context))
    sessions = sum(len(table.sessions) for table in read) if read else None
    listed = [len(agent.jobs.jobs) for agent in agents if not agent.jobs.problem]
    jobs = sum(listed) if listed else None
    comparisons = sum(len(offered(context, agent.profile)) for agent in agents)
    spend = total(table.total for table in read) if read else None
    tasks = all_profiles.tasks
    open_tasks = sum(task.status not in FINISHED for task in tasks)
    every_session = url("sessions", profile="*", collection="sessions")
    return Collection(
        Count(len(agents), RULE),
        extra_counts=[
            Count(len(agents), "agents"),
            Count(sessions, "sessions in readable stores"),
            Count(jobs, "jobs in readable job files"),
        ],
        metrics=[
            Field("agents", "Agents", len(agents), "count", "/agents#stores"),
            *cost_fields(spend, "Spend", url("usage", profile="*")),
            Field("open_tasks", "Open tasks", open_tasks, "count", "/agents#tasks", bool(tasks)),
            Field(
                "comparisons",
                "What changed",
                comparisons,
                "count",
                url("agents", collection="changes"),
                hint="Comparisons with snapshots and backups, and of quarantine profiles",
                shown=plural(comparisons, "comparison"),
                folded=not comparisons,
            ),
            Field("sessions", "Sessions", sessions, "count", every_session, folded=True),
            Field("stores_read", "Stores read", len(read), "count", "/agents#stores", folded=True),
            Field("cron_jobs", "Cron jobs", jobs, "count", "/agents#cron", folded=True),
        ],
        notes=[f"{agent.jobs.damage}." for agent in agents if agent.jobs.damage],
    )


def cards_collection(context: Context, all_profiles: Profiles) -> Collection:
    agents, tables = list(all_profiles.agents.values()), session_tables(context)
    found: list[object] = [*all_profiles.active.values(), *tables.values()]
    for agent in agents:
        found += (*agent.problems, agent.jobs.problem, *(file.problem for file in agent.memory))
    return Collection.of(
        paged(agents, partial(_card, all_profiles)),
        RULE,
        notes=[
            f"{error}." for error in found if isinstance(error, Unreadable) and not error.missing
        ],
        display="cards",
    )


def header(all_profiles: Profiles, agent: Agent) -> Record:
    """The card, at the top of the profile's own page."""
    card = _card(all_profiles, agent)
    commands = (
        quarantine_commands(agent.context, agent.name) if is_quarantine(agent.profile) else []
    )
    links = comparison_links(agent, all_profiles.agents)
    return replace(card, fields=[*card.fields, *commands], links=links)


def _card(all_profiles: Profiles, agent: Agent) -> Record:
    context, name, quarantine = agent.context, agent.name, is_quarantine(agent.profile)
    table = session_tables(context).get(name)
    opened = all_profiles.active[agent.profile.root]
    active = None if isinstance(opened, Unreadable) else opened == name
    main, known = agent.routes[0], not agent.config.problem
    jobs = None if agent.jobs.problem else len(agent.jobs.jobs)
    never_started = agent.gateway.state == "stopped" and not agent.gateway.ever_started
    leaves = main.reach == "local" and bool(further_than_main(agent.routes) or gone_remote(agent))
    page, release = agent.href, agent.config.release
    evidence = f"From {', '.join(release.evidence)}." if release.evidence else "No file names it."
    return Record(
        name,
        name,
        preview(agent.description, 300),
        badges=["active" if active else "", "quarantine" if quarantine else ""],
        status=_profile_status(agent, table),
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
                "Some calls to a model can leave this machine",
                leaves if main.reach == "local" else None,
                column=False,
            ),
            *_session_fields(context, name, table),
            Field("release", "Hermes release", release.name, hint=evidence),
            Field("release_evidence", "Known from", release.evidence, column=False),
            Field(
                "jobs",
                "Cron jobs",
                jobs,
                "count",
                context.href("cron", None, name),
                shown="none yet" if jobs is None and not agent.jobs.damage else "",
            ),
            Field(
                "gateway",
                "Gateway",
                agent.gateway.state,
                href="/health#gateways",
                hint=agent.gateway.reason,
                shown="never started" if never_started else "",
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
    context: Context, name: str, found: SessionTable | Unreadable | None
) -> list[Field]:
    listed = context.href("sessions", None, name, collection="sessions")
    sessions = Field("sessions", "Sessions", None, "count", listed, hint="Rows of its state.db")
    last = Field(
        "last_active_at", "Last active", None, "time", context.href("sessions", None, name)
    )
    if not isinstance(found, SessionTable):
        word = "unreadable" if found and not found.missing else "never used"
        return [sessions._replace(shown=word), last, *cost_fields(None, "Spend")]
    return [
        sessions._replace(value=len(found.sessions)),
        last._replace(value=found.last_active),
        *cost_fields(found.total, "Spend", context.href("usage", None, name)),
    ]


def _gauge(agent: Agent, kind: Kind) -> Field:
    gauge = Field(f"{kind.key}_share", kind.file_name, None, "share", gauge=True)
    for file in agent.memory:
        if file.kind == kind:
            whose = ", the default limit" if file.limit_is_default else ""
            return gauge._replace(
                value=file.share,
                href=url("memory", file.id),
                hint=f"Of {plural(file.limit, 'character')}{whose}",
                shown="unreadable" if file.problem else "",
            )
    return gauge


def _profile_status(agent: Agent, table: SessionTable | Unreadable | None) -> Status | None:
    if agent.config.problem:
        return Status("config unreadable", "bad")
    if isinstance(table, Unreadable) and not table.missing:
        return Status("store unreadable", "bad")
    return None


def comparison_links(agent: Agent, profiles: Iterable[str]) -> list[Link]:
    others = (name for name in profiles if name != agent.name)
    links = [
        Link(url("agents", agent.name, against=name), f"Compare with {name}") for name in others
    ]
    if agent.snapshots:
        links.append(
            Link(Pairing(agent.profile, agent.snapshots[0]).href, "Since the last snapshot")
        )
    return links


def sessions_collection(agent: Agent) -> Collection:
    table = agent.sessions()
    return Collection.of(
        session_rows(agent.context, table, table.newest_first),
        "sessions in this profile's state.db, newest first",
        sources=[source("state.db", table.path)],
        notes=table.facts.notes,
        heading="Session",
        empty=f"`{agent.command('chat')}` starts the first.",
    )


def store_collection(agent: Agent) -> Collection:
    table = agent.sessions()
    main, wal = signature(table.path), signature(f"{table.path}-wal")
    listed = agent.context.href("sessions", None, agent.name, collection="sessions")
    fields = [
        Field("sessions", "Sessions", len(table.sessions), "count", listed),
        Field("messages", "Messages", table.facts.messages, "count", hint="Every stored message"),
        Field("bytes", "Size", main.size if main else None, "bytes"),
        Field("wal_bytes", "Write-ahead log", wal.size if wal else None, "bytes"),
        Field("path", "Path", str(table.path), column=False),
    ]
    record = Record("state.db", "state.db", fields=fields, href=listed)
    return Collection.of(
        rows_of([record]),
        "store of this profile's sessions and messages",
        sources=[source("state.db", table.path)],
        notes=table.facts.notes,
        heading="File",
    )


def jobs_collection(agents: Sequence[Agent], merged: bool) -> Collection:
    """The jobs of some profiles. When `merged`, ids and rows name the profile."""
    broken = [f"{agent.jobs.damage}." for agent in agents if agent.jobs.damage]
    hint = f"`{agents[0].command('cron', 'create')}` adds a job."
    if error := common_failure(agent.jobs.problem for agent in agents):
        return unavailable(error).but(empty="" if broken else hint)
    crons = (read_profile(agent.context, agent.profile) for agent in agents)
    jobs = [known for cron in crons for known in cron.by_id.values() if known.job]
    return Collection(
        Count(len(jobs), "jobs in cron/jobs.json, paused ones included", bool(broken)),
        paged(jobs, partial(_job, merged)),
        sources=[source("jobs.json", agent.jobs.path, agent.name) for agent in agents],
        notes=[note for agent in agents for note in agent.jobs.notes],
        incomplete=broken,
        heading="Job",
        empty=hint,
    )


def _job(merged: bool, known: JobDetails) -> Record:
    job, owner = known.job, known.profile.name
    assert job
    trouble = PROBLEM_STATUS[known.problems[0]] if known.problems else None
    return Record(
        f"{owner}/{job.id}" if merged else job.id,
        job.name,
        href=known.href(),
        status=OUTCOMES[known.failure.outcome] if known.failure else trouble,
        zone=known.zone,
        fields=[
            Field("profile", "Profile", owner, href=url("agents", owner), column=merged),
            Field("state", "State", job.state),
            Field("schedule", "Schedule", job.schedule.words(known.zone)),
            Field("last_run_at", "Last run", job.last_run_at, "time"),
            Field("next_run_at", "Next run", job.next_run_at if job.is_active else None, "time"),
        ],
    )


def quarantine_commands(context: Context, name: str) -> list[Field]:
    return [
        Field("setup_command", "Set it up", context.hermes_command(name, "setup"), copy=True),
        Field("run_command", "Run it", context.hermes_command(name, "chat"), copy=True),
    ]


def quarantine_collection(context: Context, all_profiles: Profiles) -> Collection:
    """Each quarantine profile with its commands, and the commands for a new one."""
    names = [name for name, agent in all_profiles.agents.items() if is_quarantine(agent.profile)]
    fresh = next(name for number in count(1) if (name := f"airlock-{number}") not in names)

    def record(name: str) -> Record:
        agent = all_profiles.agents[name]
        links = comparison_links(agent, [agent.profile.root.name])
        commands = [field._replace(column=False) for field in quarantine_commands(context, name)]
        return Record(name, name, href=agent.href, fields=commands, links=links)

    command = context.hermes_command(DEFAULT, "profile", "create", fresh)
    create = Field("create_command", "Make a new one", command, copy=True)
    return Collection.of(
        paged(names, record),
        "profiles whose name starts with airlock-",
        metrics=[create, *quarantine_commands(context, fresh)],
        heading="Profile",
        empty="A quarantine profile lets you try a plugin or skill away from your keys and data.",
    )


def airlock_collection(all_profiles: Profiles) -> Collection:
    sources = [
        source("airlock/", agent.profile.path / "airlock") for agent in all_profiles.agents.values()
    ]
    items = all_profiles.airlock.items
    rule = "files in airlock/reports/ and entries of airlock/snapshots/, newest first"
    return Collection(
        Count(len(items), rule, at_least=bool(all_profiles.airlock.notes)),
        paged(items, item_record),
        sources=[folder for folder in sources if folder.present] or sources[:1],
        incomplete=all_profiles.airlock.notes,
        empty="The Airlock plugin has written no report or snapshot here.",
    )


def item_record(item: AirlockItem) -> Record:
    record_id, owner, files = _airlock_id(item), item.profile.name, item.listing.files
    is_cut = bool(left_out(item.path, item.listing))
    size = None if is_cut else sum(file.size or 0 for file in files)
    return Record(
        record_id,
        item.name,
        href=url("agents", record_id),
        fields=[
            Field("kind", "Kind", item.kind),
            Field("profile", "Kept in", owner, href=url("agents", owner)),
            Field(
                "files", "Files", len(files), "count", shown=f"{len(files):,}+" if is_cut else ""
            ),
            Field("bytes", "Size", size, "bytes"),
            Field("modified_at", "Written", item.entry.modified, "time"),
        ],
    )


def item_page(context: Context, all_profiles: Profiles, record_id: str) -> Detail | None:
    items = {_airlock_id(item): item for item in all_profiles.airlock.items}
    if not (item := items.get(record_id)):
        return None
    body, notes = "", left_out(item.path, item.listing)
    try:
        body = report_text(context, item)
    except Unreadable as error:
        notes.append(f"{error}.")
    files = Collection.of(
        paged(item.listing.files, _file_record),
        "files, by name, size and time; only Markdown reports are opened",
        notes=notes,
        heading="File",
        empty="The folder is empty.",
    )
    record = replace(
        item_record(item), subtitle=f"Airlock {item.kind}", body=body, format="markdown"
    )
    return Detail(
        record, [Part("files", "Files", lambda: files)], sources=[source(item.kind, item.path)]
    )


def _file_record(file: FolderFile) -> Record:
    return Record(
        safe_name(file.relative),
        file.relative,
        badges=["credential" if is_credential(PurePath(file.relative)) else ""],
        fields=[
            Field("bytes", "Size", file.size, "bytes"),
            Field("modified_at", "Written", file.modified, "time"),
        ],
    )


def _airlock_id(item: AirlockItem) -> str:
    return f"{AIRLOCK_PREFIX}{item.profile.name}/{item.kind}s/{safe_name(item.name)}"
