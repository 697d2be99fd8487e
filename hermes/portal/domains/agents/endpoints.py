"""Where a profile's calls really went, and the findings when that is not where they should."""

from collections.abc import Iterator

from hermes.portal.domains.agents.comparison import safe_name
from hermes.portal.domains.agents.routing import TONES
from hermes.portal.domains.agents.snapshot import Agent
from hermes.portal.model import Collection, Field, Finding, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.agents.endpoints_used import (
    Use,
    endpoints_used,
    gone_remote,
    main_last_answered,
)
from hermes.portal.readers.agents.fallback_log import fallback_log, switches_after
from hermes.portal.readers.logs.matching import record_href
from hermes.portal.readers.state_db.spend import MAIN_TASK
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

_FALLBACK_SECONDS = 7 * 86_400  # with no switch for this long, the profile is not in use


def endpoints_collection(context: Context, agent: Agent) -> Collection:
    uses = endpoints_used(context, agent.profile)
    strays = gone_remote(context, agent.profile, agent.routes)
    return Collection.of(
        paged(uses, lambda use: _record(context, agent, use, use in strays)),
        "combinations of task, model and endpoint in usage rows, else session rows; newest first",
        sources=[source("state.db", agent.profile.store_path)],
        heading="Endpoint",
        empty="No call to a model is recorded yet.",
    )


def route_findings(context: Context, agent: Agent) -> Iterator[Finding]:
    profile, routes = agent.profile, agent.routes
    newest = {use.task: use for use in reversed(gone_remote(context, profile, routes))}
    yield from (_mismatch(context, agent, use) for use in newest.values())
    log = fallback_log(context, profile, routes)
    answered = main_last_answered(context, profile, routes) if log.records else 0
    switches = switches_after(log, routes, answered)
    if switches and (switches.last.at or 0) > context.time_of(agent.profile) - _FALLBACK_SECONDS:
        cause = f" The main provider: {preview(switches.cause, 300)}." if switches.cause else ""
        yield Finding(
            "fallback_in_use",
            "warning",
            agent.name,
            "A fallback model is answering in place of the main model",
            record_href(context, switches.last),
            f"Hermes switched to it {plural(switches.times, 'time')} since the main model last "
            f"answered, most recently to {preview(switches.to, 100)}. "
            f"Calls are billed there.{cause}",
            switches.first.at,
            "Check the main provider's login, key and limits.",
            context.hermes_command(agent.profile, "status"),
            subject="model",
        )


def _mismatch(context: Context, agent: Agent, use: Use) -> Finding:
    is_main = use.task == MAIN_TASK
    what = "The main model" if is_main else f"The side task {preview(use.task, 70)}"
    return Finding(
        "route_mismatch",
        "warning",
        agent.name,
        f"{what} is set to run on this machine, but a call left it",
        f"{url('agents', agent.name)}#endpoints",
        f"Since config.yaml last changed, a call went to {use.model or 'a model'} at "
        f"{use.endpoint or use.provider}. Hermes tries other providers when one fails, and .env "
        "or /model can choose another.",
        use.last_at,
        "Check that the local server is running, and remove the fallbacks and keys that it should "
        "not use. This clears when config.yaml is next saved.",
        context.hermes_command(agent.profile, "config", "edit"),
        caused_by=("fallback_in_use",) if is_main else (),
        subject=use.task,
    )


def _record(context: Context, agent: Agent, use: Use, is_stray: bool) -> Record:
    reach = use.target.reach
    last = context.href("sessions", use.session, agent.name) if use.session else ""
    return Record(
        safe_name("|".join((use.task, use.provider, use.model, use.endpoint))),
        use.endpoint or use.provider or "Not recorded",
        "This task is set to run on this machine" if is_stray else "",
        status=Status(reach, "warn" if is_stray else TONES[reach]),
        fields=[
            Field("task", "Task", use.task),
            Field("model", "Model", use.model or None),
            Field("provider", "Provider", use.provider or None, column=False),
            Field("endpoint", "Endpoint", use.endpoint or None, column=False),
            Field("reach", "Reach", reach, column=False),
            Field("api_calls", "Calls", use.calls, "count"),
            Field("last_seen_at", "Last call", use.last_at, "time", last),
        ],
    )
