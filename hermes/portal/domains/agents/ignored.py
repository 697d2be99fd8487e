"""A finding for each setting that has no effect."""

from collections.abc import Iterator

from hermes.portal.domains.agents.snapshot import Agent
from hermes.portal.model import Finding
from hermes.portal.readers.agents.ignored_settings import Why, ignored_settings
from hermes.portal.sources.context import Context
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


def ignored_findings(context: Context, agent: Agent) -> Iterator[Finding]:
    config, page = agent.config, url("agents", agent.name)
    if config.problem:  # then every setting is ignored, and its own finding says so
        return
    for why, key, value, route in ignored_settings(context, config, agent.routes):
        is_job = bool(route and route.role == "job")
        words = {
            "key": preview(f"the job {route.name}" if route and is_job else key, 100),
            "value": preview(value, 100),
            "reason": route.target.reason if route else "",
        }
        title, detail, fix = (each.format_map(words) for each in _WORDS[why])
        is_own = not (is_job or why == "no zones" or key == "HERMES_TIMEZONE")
        if config.is_managed(key) and config.managed:
            is_own, fix = False, f"{fix} It is set in {config.managed.path}."
        yield Finding(
            "setting_ignored",
            "warning",
            agent.name,
            title,
            f"{page}#routing" if route else page,
            detail,
            None if is_job else config.changed_at,
            fix,
            context.hermes_command(agent.profile, "config", "edit") if is_own else "",
            subject=f"{key}:{why}",
        )
