"""What is wrong with a profile's own files, for the attention page and for doctor."""

from collections.abc import Iterator
from dataclasses import replace

from hermes.portal.domains.agents.reader.kanban import DEFAULT_BOARD, STATUSES, Board
from hermes.portal.domains.agents.reader.profiles import Agent, Profiles
from hermes.portal.domains.agents.reader.settings import Why, ignored_settings, wrong_shapes
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.gateway import modified_at
from hermes.portal.sources.home import DEFAULT, Profile
from hermes.portal.text.mask import preview
from hermes.portal.text.urls import url

# The title, the detail and the fix.
_WORDS: dict[Why, tuple[str, str, str]] = {
    "zone": (
        "The time zone {value} does not exist",
        "Hermes ignores {key}, so jobs run, and times are shown, in the machine's zone.",
        "Give a name such as Europe/Lisbon.",
    ),
    "no zones": (
        "The time zone {value} cannot be applied",
        "This machine has no time zone database, so the portal shows times in the machine's zone.",
        "Install the system's tzdata package, or tzdata from PyPI, and restart the portal.",
    ),
    "shape": (
        "Hermes cannot use {key} in config.yaml",
        "It holds {value}, which is not the form that Hermes reads.",
        "Check its indentation and its dashes.",
    ),
    "spelling": (
        "Hermes ignores {key} in config.yaml",
        "It has no setting of that name.",
        "Rename it to {value}.",
    ),
    "fallback": (
        "Hermes ignores an entry of {key}",
        "A fallback counts only when it has both a provider and a model.",
        "Give each entry both.",
    ),
    "server": (
        "Hermes cannot start {key}",
        "It has neither a command nor a url.",
        "Add one of them, or remove the entry.",
    ),
    "address": (
        "Hermes ignores the endpoint set for {key}",
        "{value} is not used, so text can go further than intended. {reason}.",
        "Choose a provider that takes an endpoint: custom for a model, and for speech openai with "
        "an api_key.",
    ),
    "provider": (
        "Hermes cannot use the provider set for {key}",
        "{reason}.",
        "Choose another provider. For an endpoint of your own, use custom with a base_url.",
    ),
}

_WITHOUT_MANAGED = "Until then Hermes applies none of the administrator's settings."


def ignored_findings(agent: Agent) -> Iterator[Finding]:
    config, page = agent.config, agent.href
    if config.problem:  # then every setting is ignored, and its own finding says so
        return
    for why, key, value, route in ignored_settings(agent):
        is_job = bool(route and key.startswith("job."))
        words = {
            "key": preview(f"the job {route.name}" if route and is_job else key, 100),
            "value": preview(value, 100),
            "reason": route.target.reason if route else "",
        }
        title, detail, fix = (text.format_map(words) for text in _WORDS[why])
        is_own = not (is_job or why == "no zones" or key == "HERMES_TIMEZONE")
        if config.is_managed(key) and config.managed:
            is_own, fix = False, f"{fix} It is set in {config.managed.path}."
        is_sure = config.release.is_checked or not route  # routes differ by release
        yield Finding(
            "setting_ignored",
            "warning" if is_sure else "info",
            agent.name,
            title if is_sure else title.replace("Hermes", "Hermes probably", 1),
            f"{page}#routing" if route else page,
            detail,
            None if is_job else config.changed_at,
            fix,
            agent.command("config", "edit") if is_own else "",
            subject=f"{key}:{why}",
            read_from=[config.path, agent.jobs.path] if is_job else [config.path],
        )


def file_findings(context: Context, all_profiles: Profiles) -> Iterator[Finding]:
    for agent in all_profiles.agents.values():
        for error in agent.problems:
            found = _unreadable(error, agent.name, agent.href)
            if error is agent.config.problem:
                fix = f"{error.advice or 'Correct the file.'} {_meanwhile(agent)}"
                command = agent.command("config", "edit")
                found = replace(found, fix=fix, command=command)
            yield found
    managed = next((agent.config.managed for agent in all_profiles.agents.values()), None)
    if managed and managed.problem:
        yield replace(
            _unreadable(managed.problem, DEFAULT, url("agents")),
            title="The managed config.yaml cannot be read",
            fix=f"{managed.problem.advice or 'Correct the file.'} {_WITHOUT_MANAGED}",
        )
    for board in all_profiles.boards:
        if board.damage:
            yield _unreadable(board.damage, board.root.name, url("agents", collection="tasks"))
    for root, active in all_profiles.active.items():
        if isinstance(active, Unreadable):
            yield _unreadable(active, root.name, url("agents"))
        elif active not in all_profiles.agents:
            path, name = root.path / "active_profile", active.removeprefix(root.sibling_name(""))
            yield Finding(
                "active_profile_missing",
                "warning",
                root.name,
                "The active profile does not exist",
                url("agents"),
                f"{path} names {preview(name, 70)!r}, so a bare `hermes` command cannot start.",
                modified_at(path),
                "Choose a profile that exists.",
                context.hermes_command(root, "profile", "use", DEFAULT),
                subject="active_profile",
                read_from=[path],
            )


def _meanwhile(agent: Agent) -> str:
    """Which settings hold while config.yaml is invalid. Its copies can hold keys."""
    if agent.config.release.has_new_rules is False:
        return "Until then Hermes ignores the whole file and starts with its default settings."
    if agent.config.release.has_new_rules is None:
        return "Until then Hermes starts with its default settings, or with its last good ones."
    copy = max(agent.profile.path.glob("backups/config/config.yaml.good.*"), default=None)
    holds = f"the settings in backups/config/{copy.name}" if copy else "the default settings"
    return (
        f"Until then a running Hermes keeps its settings, and a new one uses {holds}. "
        "The gateway will not start, and the agent's jobs are refused."
    )


def observations(all_profiles: Profiles) -> Iterator[Observation]:
    for agent in all_profiles.agents.values():
        where = folder_label(agent.profile)
        for error in agent.problems:
            name = error.path.name
            is_config = error is agent.config.problem
            yield Observation("drift" if is_config else "warn", where + name, name, f"{error}.")
        for key, detail in _odd_settings(agent):
            yield Observation("warn", f"{where}config.yaml", key, detail)
    for board in all_profiles.boards:
        for status in sorted({task.status for task in board.tasks} - STATUSES):
            detail = f"A task has the status {preview(status, 70)!r}, which is not a known one."
            yield Observation("warn", board_label(board), "tasks.status", detail)


def board_label(board: Board) -> str:
    folder = "" if board.own_name == DEFAULT_BOARD else f"kanban/boards/{board.own_name}/"
    return f"{folder_label(board.root)}{folder}kanban.db"


def folder_label(profile: Profile) -> str:
    """What stands before a file's name in doctor's report."""
    home = f"{profile.other.name}: " if profile.other else ""
    return home if profile.is_root else f"{home}profiles/{profile.own_name}/"


def _odd_settings(agent: Agent) -> Iterator[tuple[str, str]]:
    for ignored in wrong_shapes(agent.config):
        yield ignored.key, f"It holds {ignored.value}, which is not a shape that is read."
    for route in agent.routes:
        if route.reach == "unknown" and route.role != "service":
            yield route.key, f"The provider {preview(route.provider, 70)!r} is not a known one."
    if any(agent.config.section("model").values()) and not agent.routes[0].model:
        yield "model", "It has none of default, model and name, so no main model is shown."


def _unreadable(error: Unreadable, profile: str, href: str) -> Finding:
    return replace(unreadable_finding(error, profile, href), since=modified_at(error.path))
