"""The demo's gateway, the made-up machine that it runs on, and the logs."""

import json
from collections.abc import Iterator
from random import Random

from hermes.portal.demo.cron import DELIVERY_ERROR, TRACEBACK, runs_of
from hermes.portal.demo.story import Demo, LogLine, jobs_of, run_session_id, utc
from hermes.portal.sources.machine import STAGE_FILE
from hermes.portal.text.times import DAY, iso_stamp

_PROGRAM = "/home/maya/.local/bin/hermes"
_GATEWAY_PID = 1184
_SERVICES = (  # each with its process, its port and its command
    ("dashboard", 1231, 9119, "dashboard --port 9119"),
    ("gateway", _GATEWAY_PID, 8642, "gateway run"),
)
_SERVED, _PLATFORMS = ("default", "coder"), ("telegram", "email", "api_server", "coder:slack")
_DAYS_UP = 2

_DAYS, _ROTATED_DAYS_AGO = 16, 6
_LOOP = "agent.conversation_loop"
_TOOL_OFF = (
    "check_fn check_image_generation_requirements returned False; "
    "dependent tools will be unavailable this turn"
)


def write_gateways(demo: Demo) -> None:
    _write_gateway(demo)
    began = demo.ago(_DAYS_UP)
    processes, listeners, states, output = {}, [], [], {}
    for kind, pid, port, words in _SERVICES:
        name, about = f"hermes-{kind}.service", f"Hermes's {kind}"
        unit = (
            f"[Unit]\nDescription={about}\n\n[Service]\nExecStart={_PROGRAM} {words}\n"
            f'Environment="HERMES_HOME={demo.root}"\nRestart=always\n'
        )
        demo.write(demo.folder / ".config/systemd/user" / name, unit)
        processes[pid] = {"command": [_PROGRAM, *words.split()], "started_at": began}
        listeners.append([pid, "127.0.0.1", port])
        shown = f"ActiveState=active\nSubState=running\nMainPID={pid}\nExecMainCode=0\nNRestarts=0"
        states.append(f"Id={name}\nLoadState=loaded\n{shown}")
        output[f"journalctl --user-unit={name}"] = (
            f"{iso_stamp(began)} studio systemd[902]: Started {name} - {about}.\n"
            f"{iso_stamp(began + 3)} studio hermes[{pid}]: Listening on 127.0.0.1:{port}\n"
        )
    output["systemctl"] = "\n\n".join(states)
    disk = 512_000_000_000, 187_400_000_000
    stage = {"processes": processes, "output": output, "listeners": listeners, "disk": disk}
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


def write_logs(demo: Demo) -> None:
    rotated = demo.ago(_ROTATED_DAYS_AGO)
    for profile, others in {"default": _studio, "coder": _coder, "airlock-trial": _trial}.items():
        demo.log(profile, *_job_lines(demo, profile), *others(demo))
        lines = sorted(line for line in demo.logs[profile] if demo.ago(_DAYS) < line.at < demo.now)
        files = {
            "agent.log": [line for line in lines if line.at >= rotated],
            "agent.log.1": [line for line in lines if line.at < rotated],
            "errors.log": [line for line in lines if line.level != "INFO"],
            "gateway.log": [line for line in lines if line.logger.startswith("gateway")],
        }
        for name, own in files.items():
            if own:
                days_ago = (demo.now - own[-1].at) / DAY
                demo.write(demo.home(profile) / "logs" / name, "".join(map(_text, own)), days_ago)


def _text(line: LogLine) -> str:
    stamp = f"{utc(line.at):%Y-%m-%d %H:%M:%S},{int(line.at) % 997:03}"
    session = line.session and f" [{line.session}]"
    return f"{stamp} {line.level}{session} {line.logger}: {line.message}\n"


def _job_lines(demo: Demo, profile: str) -> Iterator[LogLine]:
    for job in jobs_of(profile):
        name, logger = f"Job '{job.name}'", "cron.scheduler"
        for run in runs_of(demo, job):
            yield LogLine(run.began, "INFO", logger, f"Running job '{job.name}' (ID: {job.id})")
            if run.error:
                failure = f"{name} failed: {run.error}\n{TRACEBACK}{run.error}"
                yield LogLine(run.ended, "ERROR", logger, failure)
            else:
                ended = "Turn ended: reason=text_response(finish_reason=stop)"
                yield LogLine(run.ended - 1, "INFO", _LOOP, ended, run_session_id(job, run.began))
                yield LogLine(run.ended, "INFO", logger, f"{name} completed successfully")
        if job.name == "Invoice reminders":
            unsent = f"Job '{job.id}': live adapter delivery to telegram:1001 failed"
            unsent += f": {DELIVERY_ERROR}, falling back to standalone"
            yield LogLine(run.ended + 1, "WARNING", logger, unsent)


def _studio(demo: Demo) -> Iterator[LogLine]:
    for day in range(_DAYS):
        at = demo.ago(day + 0.31) - day * 1931
        ready = f"response ready: platform=telegram chat=1001 time={4 + day % 9}.2s api_calls=1"
        yield LogLine(at, "INFO", "gateway.run", f"{ready} response={180 + day * 17} chars")
        yield LogLine(at - 5000, "WARNING", "tools.registry", _TOOL_OFF)
        if day % 3 == 1:
            dropped = (
                f"[Telegram] Telegram network error (attempt {1 + day % 2}/10), "
                "reconnecting in 5s. Error: Timed out"
            )
            yield LogLine(at - 9000, "WARNING", "gateway.platforms.telegram", dropped)
    refused = "Unauthorized user: 7731904 (Crypto Deals) on telegram"
    yield LogLine(demo.now - 21_000, "WARNING", "gateway.run", refused)
    for attempt in range(1, 10):
        lost = "MCP tool home-assistant/get_state call failed: All connection attempts failed"
        yield LogLine(demo.now - (10 - attempt) * 1200, "ERROR", "tools.mcp_tool", lost)
    connected = "MCP server 'studio-files' (stdio): registered 1 tool(s): mcp__studio_files__read"
    yield LogLine(demo.ago(1.2), "INFO", "tools.mcp_tool", connected)
    parked = "MCP server 'home-assistant' failed after 5 reconnection attempts, parking; will "
    parked += "self-probe every 300s until it recovers: All connection attempts failed"
    yield LogLine(demo.now - 200, "WARNING", "tools.mcp_tool", parked)


def _coder(demo: Demo) -> Iterator[LogLine]:
    for day in (2, 3, 3.01, 3.02, 8, 11):
        at, status = demo.ago(day + 0.2), "529: Overloaded" if day < 8 else "429: Rate limited"
        busy = f"API call failed after 3 retries. HTTP {status} (request {int(at):x})"
        yield LogLine(at, "ERROR", _LOOP, busy)


def _trial(demo: Demo) -> Iterator[LogLine]:
    token = Random(3).randbytes(16).hex()
    failed = "MCP server 'clips' connection lost (attempt 1/5), reconnecting in 1s: "
    failed += f"http://127.0.0.1:9000/mcp?access_token={token}"
    yield LogLine(demo.ago(1.7), "WARNING", "tools.mcp_tool", failed)
    found = "Plugin discovery complete: 4 found, 3 enabled"
    yield LogLine(demo.ago(1.9), "INFO", "hermes_cli.plugins", found)
    yield LogLine(demo.ago(1.8), "WARNING", "tools.registry", _TOOL_OFF)
