"""What each tool and skill adds to every call of a profile, and how often it was used."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from hermes.portal.domains.agents.reader.profiles import Agent
from hermes.portal.domains.skills.reader.lookup import skills_of
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.conversation import system_prompt
from hermes.portal.store.prices import prompt_token_cost
from hermes.portal.store.spend import MAIN_TASK
from hermes.portal.text.times import DAY
from hermes.portal.text.values import as_texts

CHARS_PER_TOKEN = 4
_DAYS = 30
_TRIED = 5  # of a source's newest sessions, since not every one has its prompt stored
# What `hermes tools disable` takes, and how the names of its tools begin. Switching off memory or
# skills would take more than tools from the agent, so they are left out.
_TOOLSETS = {
    "web": "web_search|web_extract",
    "browser": "browser_",
    "terminal": "terminal$|process(_manage)?$",
    "file": "patch$|read_file$|write_file$|search_files$",
    "code_execution": "execute_code$",
    "vision": "vision_analyze",
    "video": "video_analyze",
    "image_gen": "image_generate",
    "video_gen": "video_generate|xai_video_",
    "x_search": "x_search",
    "tts": "text_to_speech",
    "todo": "todo(_list)?$",
    "kanban": "kanban_",
    "session_search": "session_search",
    "connections": "manage_connections",
    "clarify": "clarify$",
    "delegation": "delegate_task",
    "cronjob": "cronjob",
    "discord": "discord$",
    "discord_admin": "discord_admin",
    "computer_use": "computer_use",
}
_SKILL_LINE = re.compile(r"^ +- (.+?)(?:: .*)?\n", re.M)
_TERMINALS = ("tui", "desktop", "oneshot", "kanban")  # these take the tools of cli
Sizes = Callable[[Database, str], dict[str, int]]  # of a session, by name


class Description(NamedTuple):
    """A tool's description, or a skill's line in the prompt. Tokens and cost are estimates."""

    name: str
    chars: int
    tokens: int  # in all the calls of the period
    usd: float | None
    platforms: tuple[str, ...]  # whose calls carry it


def toolset_of(tool: str) -> str:
    return next((name for name, tools in _TOOLSETS.items() if re.match(tools, tool)), "")


def skill_sizes(db: Database, session_id: str) -> dict[str, int]:
    index = system_prompt(db, session_id).partition("<available_skills>")[2]
    lines = _SKILL_LINE.finditer(index.partition("</available_skills>")[0])
    return {line[1]: len(line[0]) for line in lines}


def descriptions(agent: Agent, read_sizes: Sizes) -> list[Description]:
    """All the calls of a source count as its newest stored prompt. Raises `Unreadable`."""
    table, now = agent.sessions(), agent.now
    recent: dict[str, list[str]] = {}
    for session in table.newest_first:
        if (session.last_active or 0) > now - _DAYS * DAY:
            recent.setdefault(session.source, []).append(session.id)
    month, found = table.last_days(now, _DAYS - 1), dict[str, Description]()
    for source, sessions in recent.items():
        ledger = month.narrowed("source", source)
        calls = ledger.narrowed("task", MAIN_TASK).tally().spend.calls
        rate = prompt_token_cost(agent.context, agent.profile, ledger)
        sizes = agent.context.store(table.path).read(partial(_newest_sizes, sessions, read_sizes))
        platform = "cli" if source in _TERMINALS else source
        for name, chars in sizes.items():
            before = found.get(name, Description(name, 0, 0, None, ()))
            tokens = chars / CHARS_PER_TOKEN
            found[name] = Description(
                name,
                max(chars, before.chars),
                before.tokens + round(tokens * calls),
                before.usd if rate is None else (before.usd or 0) + tokens * rate,
                (*before.platforms, platform),
            )
    return list(found.values())


def _newest_sizes(sessions: Sequence[str], read: Sizes, db: Database) -> dict[str, int]:
    return next(filter(None, (read(db, session) for session in sessions[:_TRIED])), {})


def opens_by_name(asked_for: Mapping[str, int]) -> Counter[str]:
    """The agent may ask for a skill with its category, as in `home/tidy`."""
    opens = Counter[str]()
    for name, times in asked_for.items():
        opens[name.rpartition("/")[2]] += times
    return opens


def needed_skills(agent: Agent) -> set[str]:
    """Those in use with no call of the agent's: by a job, a /command or a setting."""
    usage = skills_of(agent.context, agent.profile).sidecars.usage or {}
    since = agent.now - _DAYS * DAY
    names = [name for name, use in usage.items() if (use.last_used_at or 0) > since]
    names += (name for job in agent.jobs.jobs for name in job.skills)
    names += ["hermes-agent", *as_texts(agent.config.get("skills.auto_load"))]
    return {name.rpartition("/")[2] for name in names}
