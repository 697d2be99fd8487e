"""The demo's gateway, the made-up machine that it runs on, and the logs."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from hermes.portal.demo.cron import DELIVERY_ERROR, runs_of
from hermes.portal.demo.sessions import logged
from hermes.portal.demo.story import JOBS, PROFILES, Demo, run_session_id
from hermes.portal.sources.machine import STAGE_FILE
from hermes.portal.text.times import iso_stamp

_PROGRAM = "/home/maya/.local/bin/hermes"
_GATEWAY_PID, _DASHBOARD_PID = 1184, 1231
_SERVED, _PLATFORMS = ("default", "coder"), ("telegram", "email", "api_server", "coder:slack")
_DAYS_UP = 2

_DAYS, _ROTATED_DAYS_AGO = 16, 6
_LOOP = "agent.conversation_loop"
_TOOL_OFF = (
    "check_fn check_image_generation_requirements returned False; "
    "dependent tools will be unavailable this turn"
)


def write_gateways(demo: Demo) -> None:
    began = demo.ago(_DAYS_UP)
    processes, states, journals = {}, [], {}

    def service(name: str, about: str, pid: int, words: str, said: str) -> None:
        unit = (
            f"[Unit]\nDescription={about}\n\n[Service]\nExecStart={_PROGRAM} {words}\n"
            f'Environment="HERMES_HOME={demo.root}"\nRestart=always\n'
        )
        demo.write(demo.folder / ".config/systemd/user" / name, unit)
        processes[pid] = {"command": [_PROGRAM, *words.split()], "started_at": began}
        shown = f"ActiveState=active\nSubState=running\nMainPID={pid}\nExecMainCode=0\nNRestarts=0"
        states.append((name, f"Id={name}\nLoadState=loaded\n{shown}"))
        journals[f"journalctl --user-unit={name}"] = (
            f"{iso_stamp(began)} studio systemd[902]: Started {name} - {about}.\n"
            f"{iso_stamp(began + 3)} studio hermes[{pid}]: {said}\n"
        )

    _write_gateway(demo)
    said = f"Connected to {', '.join(_PLATFORMS)}"
    service("hermes-gateway.service", "Hermes's gateway", _GATEWAY_PID, "gateway run", said)
    words, said = "dashboard --port 9119", "Listening on 127.0.0.1:9119"
    service("hermes-dashboard.service", "Hermes's dashboard", _DASHBOARD_PID, words, said)
    stage = {
        "processes": processes,
        "output": {"systemctl": "\n\n".join(text for _, text in sorted(states)), **journals},
        "listeners": [
            [_GATEWAY_PID, "127.0.0.1", 8642],
            [_DASHBOARD_PID, "127.0.0.1", 9119],
        ],
        "disk": [512_000_000_000, 187_400_000_000],
    }
    demo.write(demo.folder / STAGE_FILE, stage)


def _write_gateway(demo: Demo) -> None:
    home, pid, began = demo.root, _GATEWAY_PID, demo.ago(_DAYS_UP)
    process = {"pid": pid, "kind": "hermes-gateway", "start_time": round(began * 100)}
    connected = {"state": "connected", "updated_at": iso_stamp(began + 3)}
    state = {
        "gateway_state": "running",
        "active_agents": 0,
        "code_version": "0.22.2",
        "session_store": {"status": "ok"},
        "platforms": dict.fromkeys(_PLATFORMS, connected),
        "served_profiles": _SERVED,
        "updated_at": iso_stamp(demo.now - 600),
    }
    heartbeat = {"pid": pid, "updated_at": iso_stamp(demo.now - 5), "start_time": began}
    demo.write(home / "gateway.pid", process)
    demo.write(home / "gateway_state.json", process | state)
    demo.write(home / "state/gateway.heartbeat", heartbeat)
    for profile in _SERVED:
        demo.write(demo.home(profile) / "cron/ticker_heartbeat", f"{demo.now - 10:.3f} {pid}")
        demo.write(demo.home(profile) / "cron/ticker_last_success", f"{demo.now - 10:.3f}")
    killed = {"ts": iso_stamp(began), "tag": "gateway.previous_unclean_exit", "suspected_oom": True}
    demo.write(home / "logs/gateway-exit-diag.log", json.dumps(killed))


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


def write_logs(demo: Demo) -> None:
    others = {"default": _studio(demo), "coder": _coder(demo), "airlock-trial": _trial(demo)}
    rotated = demo.ago(_ROTATED_DAYS_AGO)
    for profile in PROFILES:
        called = logged(demo, profile, demo.ago(_DAYS + 1))
        calls = (_Line(at, "INFO", _LOOP, text, session) for at, text, session in called)
        every = (*_job_lines(demo, profile), *others[profile], *calls)
        lines = sorted(line for line in every if demo.ago(_DAYS) < line.at < demo.now)
        files = {
            "agent.log": [line for line in lines if line.at >= rotated],
            "agent.log.1": [line for line in lines if line.at < rotated],
            "errors.log": [line for line in lines if line.level != "INFO"],
            "gateway.log": [line for line in lines if line.logger.startswith("gateway")],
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
    for job in (job for job in JOBS if job.profile == profile):
        runs = runs_of(demo, job)[-_DAYS:]
        for run in runs:
            session, name = run_session_id(job, run.began), f"Job '{job.name}'"
            started = f"Running job '{job.name}' (ID: {job.id})"
            yield _Line(run.began, "INFO", "cron.scheduler", started)
            if run.error:
                frames = [("cron/scheduler.py", 3533, "run_job", "raise RuntimeError(_err_text)")]
                failure = f"{name} failed: {run.error}{_traceback(run.error, frames)}"
                yield _Line(run.ended, "ERROR", "cron.scheduler", failure)
            else:
                ended = "Turn ended: reason=text_response(finish_reason=stop)"
                yield _Line(run.ended - 1, "INFO", _LOOP, ended, session)
                yield _Line(run.ended, "INFO", "cron.scheduler", f"{name} completed successfully")
        if job.name == "Invoice reminders":
            unsent = f"Job '{job.id}': live adapter delivery to telegram:1001 failed"
            unsent += f": {DELIVERY_ERROR}, falling back to standalone"
            yield _Line(runs[-1].ended + 1, "WARNING", "cron.scheduler", unsent)


def _studio(demo: Demo) -> Iterator[_Line]:
    for day in range(_DAYS):
        at = demo.ago(day + 0.31) - day * 1931
        ready = f"response ready: platform=telegram chat=1001 time={4 + day % 9}.2s api_calls=1"
        yield _Line(at, "INFO", "gateway.run", f"{ready} response={180 + day * 17} chars")
        yield _Line(at - 5000, "WARNING", "tools.registry", _TOOL_OFF)
        if day % 3 == 1:
            dropped = (
                f"[Telegram] Telegram network error (attempt {1 + day % 2}/10), "
                "reconnecting in 5s. Error: Timed out"
            )
            yield _Line(at - 9000, "WARNING", "gateway.platforms.telegram", dropped)
    refused = "Unauthorized user: 7731904 (Crypto Deals) on telegram"
    yield _Line(demo.now - 21_000, "WARNING", "gateway.run", refused)
    for attempt in range(1, 10):
        lost = "MCP tool home-assistant/get_state call failed: All connection attempts failed"
        yield _Line(demo.now - (10 - attempt) * 1200, "ERROR", "tools.mcp_tool", lost)
    connected = "MCP server 'studio-files' (stdio): registered 1 tool(s): mcp__studio_files__read"
    yield _Line(demo.ago(1.2), "INFO", "tools.mcp_tool", connected)
    parked = "MCP server 'home-assistant' failed after 5 reconnection attempts, parking; will "
    parked += "self-probe every 300s until it recovers: All connection attempts failed"
    yield _Line(demo.now - 200, "WARNING", "tools.mcp_tool", parked)


def _coder(demo: Demo) -> Iterator[_Line]:
    for day in (2, 3, 3.01, 3.02, 8, 11):
        at, status = demo.ago(day + 0.2), "529: Overloaded" if day < 8 else "429: Rate limited"
        busy = f"API call failed after 3 retries. HTTP {status} (request {int(at):x})"
        yield _Line(at, "ERROR", _LOOP, busy)


def _trial(demo: Demo) -> Iterator[_Line]:
    token = hashlib.sha256(b"made up for the demo").hexdigest()[:32]
    failed = "MCP server 'clips' connection lost (attempt 1/5), reconnecting in 1s: "
    failed += f"http://127.0.0.1:9000/mcp?access_token={token}"
    yield _Line(demo.ago(1.7), "WARNING", "tools.mcp_tool", failed)
    found = "Plugin discovery complete: 4 found, 3 enabled"
    yield _Line(demo.ago(1.9), "INFO", "hermes_cli.plugins", found)
    yield _Line(demo.ago(1.8), "WARNING", "tools.registry", _TOOL_OFF)
