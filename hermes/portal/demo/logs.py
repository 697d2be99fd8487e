"""The demo's logs: two quiet weeks, a few familiar errors, and one that began this morning."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from hermes.portal.demo.cron import DELIVERY_ERROR, runs_of
from hermes.portal.demo.story import JOBS, PROFILES, Demo, run_session_id

_DAYS, _ROTATED_DAYS_AGO = 16, 6


class _Line(NamedTuple):
    at: float
    level: str
    logger: str
    message: str
    session: str = ""

    def __str__(self) -> str:
        stamp = f"{datetime.fromtimestamp(self.at, UTC):%Y-%m-%d %H:%M:%S},{int(self.at) % 997:03}"
        session = self.session and f" [{self.session}]"
        return f"{stamp} {self.level}{session} {self.logger}: {self.message}\n"


def write(demo: Demo) -> None:
    others = {"default": _studio(demo), "coder": _coder(demo), "airlock-trial": _trial(demo)}
    rotated = demo.ago(_ROTATED_DAYS_AGO)
    for profile in PROFILES:
        every = (*_job_lines(demo, profile), *others[profile])
        lines = sorted(each for each in every if demo.ago(_DAYS) < each.at < demo.now)
        files = {
            "agent.log": [each for each in lines if each.at >= rotated],
            "agent.log.1": [each for each in lines if each.at < rotated],
            "errors.log": [each for each in lines if each.level != "INFO"],
            "gateway.log": [each for each in lines if each.logger.startswith("gateway")],
        }
        for name, own in files.items():
            if own:
                demo.write(demo.home(profile) / "logs" / name, "".join(map(str, own)), own[-1].at)


def _traceback(raised: str, frames: Iterable[tuple[str, int, str, str]]) -> str:
    calls = "".join(
        f'  File "/home/maya/.hermes/hermes-agent/{file}", line {line}, in {name}\n    {code}\n'
        for file, line, name, code in frames
    )
    return f"\nTraceback (most recent call last):\n{calls}{raised}"


def _job_lines(demo: Demo, profile: str) -> Iterator[_Line]:
    for job in (each for each in JOBS if each.profile == profile):
        runs = runs_of(demo, job)[-_DAYS:]
        for run in runs:
            session, name = run_session_id(job, run.began), f"Job '{job.name}' ({job.id})"
            yield _Line(run.began, "INFO", "cron.scheduler", f"{name} started")
            yield _Line(run.began + 2, "INFO", "agent.skills", f"Loaded {job.skill}", session)
            if run.error:
                frames = [("cron/scheduler.py", 412, "run_job", "answer = agent.run(prompt)")]
                failure = f"{name} failed: {run.error}{_traceback(run.error, frames)}"
                yield _Line(run.ended, "ERROR", "cron.scheduler", failure, session)
            else:
                done = f"{name} finished in {run.ended - run.began:.0f}s"
                yield _Line(run.ended, "INFO", "cron.scheduler", done, session)
        if job.name == "Invoice reminders":
            unsent = f"The report of job {job.id} was not delivered: {DELIVERY_ERROR}"
            yield _Line(runs[-1].ended + 1, "WARNING", "gateway.delivery", unsent)


def _studio(demo: Demo) -> Iterator[_Line]:
    for day in range(_DAYS):
        at = demo.ago(day + 0.31) - day * 1931
        yield _Line(at, "INFO", "gateway.run", f"Answered a Telegram message in {4 + day % 9}.2s")
        yield _Line(at - 5000, "WARNING", "tools.registry", "image_generate is off: no key is set")
        if day % 3 == 1:
            dropped = f"Polling timed out after 30s (attempt {1 + day % 2}); reconnecting"
            yield _Line(at - 9000, "ERROR", "gateway.platforms.telegram", dropped)
            yield _Line(at - 8994, "INFO", "gateway.platforms.telegram", "Connected")
    frames = [
        ("tools/mcp_tool.py", 288, "connect", "await self.session.open()"),
        ("tools/mcp_http.py", 74, "open", "self.stream = await dial(self.host, self.port)"),
    ]
    refused = _traceback("ConnectionRefusedError: [Errno 111] homeassistant.local:8123", frames)
    for attempt in range(1, 10):
        lost = f"MCP server 'home-assistant' is unreachable (attempt {attempt}){refused}"
        yield _Line(demo.now - (10 - attempt) * 1200, "ERROR", "tools.mcp_tool", lost)


def _coder(demo: Demo) -> Iterator[_Line]:
    for day in (2, 3, 3.01, 3.02, 8, 11):
        at = demo.ago(day + 0.2)
        busy = f"API call failed: HTTP 529, overloaded (request {int(at):x})"
        yield _Line(at, "ERROR", "agent.conversation_loop", busy)
        yield _Line(at + 1, "WARNING", "agent.conversation_loop", "Falling back to gpt-5")


def _trial(demo: Demo) -> Iterator[_Line]:
    yield _Line(demo.ago(1.9), "INFO", "hermes_cli.plugins", "Loaded the plugin web-clipper")
    yield _Line(demo.ago(1.8), "WARNING", "tools.approval", "Approvals are off in this profile")
