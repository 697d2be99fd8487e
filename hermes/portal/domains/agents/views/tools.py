"""Why every call is so large, and what could be switched off."""

import json
from collections.abc import Mapping, Sequence

from hermes.portal.domains.agents.comparison.changes import safe_name
from hermes.portal.domains.agents.reader.profiles import Agent
from hermes.portal.domains.agents.reader.tools import (
    CHARS_PER_TOKEN,
    Description,
    descriptions,
    needed_skills,
    opens_by_name,
    skill_sizes,
    toolset_of,
)
from hermes.portal.model import Collection, Field, Record, Status, paged
from hermes.portal.sources.files import source
from hermes.portal.store.actions import MonthOfCalls, month_of_calls
from hermes.portal.store.conversation import tool_sizes
from hermes.portal.text.values import as_texts

_NO_PLATFORM = {"", "subagent", "tool", "acp"}  # `hermes tools` has no settings for these
_ESTIMATE = (
    f"Over 30 days, at {CHARS_PER_TOKEN} characters a token. Money counts these tokens as cached "
    "as often as your prompts were, and leaves out calls with no price."
)


def tools_collection(agent: Agent) -> Collection:
    tools, month = descriptions(agent, tool_sizes), month_of_calls(agent.context, agent.profile)
    in_use = {"", *map(toolset_of, month.tools)}
    unused = [tool for tool in tools if toolset_of(tool.name) not in in_use and not _gap(month)]

    def command(platform: str, chosen: Sequence[Description]) -> str:
        sets = sorted({toolset_of(tool.name) for tool in chosen if platform in tool.platforms})
        return agent.command("tools", "disable", *sets, "--platform", platform)

    def record(tool: Description) -> Record:
        first = next((name for name in tool.platforms if name not in _NO_PLATFORM), "")
        off = command(first, [tool]) if first and tool in unused else None
        toolset = Field("toolset", "Toolset", toolset_of(tool.name) or None)
        switch = Field("command", "Switch off", off, column=False)
        return _record(tool, month.tools, month, tool in unused, toolset, switch)

    platforms = sorted({name for tool in unused for name in tool.platforms} - _NO_PLATFORM)
    commands = [
        Field(f"command_{name}", f"Switch off for {name}", command(name, unused), copy=True)
        for name in platforms
    ]
    return Collection.of(
        paged(_ranked(tools, unused, month.tools), record),
        "tools described in every call, the least use for their size first",
        description="Hermes switches off whole toolsets, so a tool counts as unused only when "
        "nothing in its set was called for 30 days.",
        metrics=[*_savings(tools, unused, month), *commands],
        sources=[source("state.db", agent.profile.store_path)],
        incomplete=_gap(month),
        heading="Tool",
        empty="No session of the last 30 days has its tools stored. Hermes 0.22 stores them.",
    )


def skills_collection(agent: Agent) -> Collection:
    skills = descriptions(agent, skill_sizes)
    month = month_of_calls(agent.context, agent.profile)
    opens = opens_by_name(month.skills)
    in_use = {*opens, *needed_skills(agent)}
    unused = [skill for skill in skills if skill.name not in in_use and not _gap(month)]
    words = ["skills", "config"]
    if agent.config.release.has_new_rules and not agent.config.problem:  # 0.19 sets no lists
        disabled = as_texts(agent.config.get("skills.disabled"))
        names = sorted({*disabled, *(skill.name for skill in unused)})
        words = ["config", "set", "skills.disabled", json.dumps(names)]
    command = Field("command", "Switch off", agent.command(*words), copy=True)
    return Collection.of(
        paged(
            _ranked(skills, unused, opens),
            lambda skill: _record(skill, opens, month, skill in unused),
        ),
        "skills named in every call, the least use for their size first",
        description="A skill counts as unused when no chat opened it for 30 days, and no job "
        "names it.",
        metrics=[*_savings(skills, unused, month), *([command] if unused else [])],
        sources=[source("state.db", agent.profile.store_path)],
        incomplete=_gap(month),
        heading="Skill",
        empty="No prompt of the last 30 days lists a skill.",
    )


def _gap(month: MonthOfCalls) -> list[str]:
    if month.problem:
        return [f"{month.problem}."]
    return ["The calls of the last 30 days are still being counted."] if month.pending else []


def _ranked(
    items: Sequence[Description], unused: Sequence[Description], calls: Mapping[str, int]
) -> list[Description]:
    return sorted(
        items, key=lambda item: (item not in unused, -item.chars / (calls[item.name] + 1))
    )


def _savings(
    items: Sequence[Description], unused: Sequence[Description], month: MonthOfCalls
) -> list[Field]:
    if not items or _gap(month):
        return []
    each_call, spare = (sum(item.chars for item in own) for own in (items, unused))
    tokens = sum(item.tokens for item in unused)
    costs = [item.usd for item in unused if item.usd is not None]
    usd = sum(costs) if costs or not unused else None
    return [
        Field("unused_share", "Unused share of their size", spare / each_call, "share"),
        Field(
            "saved_tokens", "Unused tokens in 30 days (estimate)", tokens, "tokens", hint=_ESTIMATE
        ),
        Field(
            "saved_usd", "Switching off would have saved (estimate)", usd, "money", hint=_ESTIMATE
        ),
    ]


def _record(
    item: Description,
    calls: Mapping[str, int],
    month: MonthOfCalls,
    is_unused: bool,
    *more: Field,
) -> Record:
    return Record(
        safe_name(item.name),
        item.name,
        status=Status("unused", "warn") if is_unused else None,
        fields=[
            Field("chars", "Characters", item.chars, "count", hint="Added to every call"),
            Field("calls", "Uses in 30 days", None if _gap(month) else calls[item.name], "count"),
            Field("tokens", "Tokens (estimate)", item.tokens, "tokens", column=False),
            Field("cost_usd", "Cost (estimate)", item.usd, "money", hint=_ESTIMATE),
            *more,
        ],
    )
