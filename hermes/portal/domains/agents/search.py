"""Search profiles, their routes, tasks and Airlock's files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.agents.airlock import item_record
from hermes.portal.domains.agents.snapshot import Agent, Profiles
from hermes.portal.domains.agents.tasks import matching_tasks, task_record
from hermes.portal.model import Collection, Count, Field, Record
from hermes.portal.paging import paged
from hermes.portal.readers.agents.airlock import AirlockItem
from hermes.portal.readers.agents.kanban import Task
from hermes.portal.readers.agents.mcp import mcp_servers
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.mask import excerpt, matching
from hermes.portal.text.search_words import search_words
from hermes.portal.text.urls import url

Hit = Agent | Task | AirlockItem


def search(context: Context, all_profiles: Profiles, text: str, profile: str) -> Collection:
    def wanted(name: str) -> bool:
        return profile in ("", "*", name)

    agents = [each for each in all_profiles.agents.values() if wanted(each.name)]
    hits: list[Hit] = [*matching(agents, text, lambda each: f"{each.name} {_about(each)}")]
    errors = [
        each.problem for each in all_profiles.boards if each.problem and not each.problem.missing
    ]
    for board in all_profiles.boards:
        try:
            hits += (each for each in matching_tasks(context, board, text) if wanted(each.assignee))
        except Unreadable as error:
            errors.append(error)
    items = [each for each in all_profiles.airlock.items if wanted(each.profile.name)]
    hits += matching(items, text, lambda each: f"airlock {each.kind} {each.name}")
    rule = "profiles (by name, description, route or MCP server), tasks and Airlock file names"
    return Collection(
        Count(len(hits), rule, at_least=bool(errors)),
        paged(hits, partial(_record, all_profiles, search_words(text))),
        notes=[f"{each}." for each in errors],
    )


def _about(agent: Agent) -> str:
    """Only what its page shows, so that a search cannot probe the rest of config.yaml."""
    routes = (word for each in agent.routes for word in (each.model, each.provider, each.endpoint))
    servers = (each.name for each in mcp_servers(agent.config))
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
