"""Two running gateways, a dashboard, and the made-up machine that they run on."""

from hermes.portal.demo.story import Demo
from hermes.portal.sources.machine import STAGE_FILE
from hermes.portal.text.times import iso_stamp

_PROGRAM = "/home/maya/.local/bin/hermes"
_GATEWAYS = {"default": (1184, ("telegram", "email", "api_server")), "coder": (1207, ("slack",))}
_DASHBOARD_PID = 1231
_DAYS_UP = 2


def write(demo: Demo) -> None:
    began = demo.ago(_DAYS_UP)
    processes, states, journals = {}, [], {}

    def service(name: str, about: str, profile: str, pid: int, words: str, said: str) -> None:
        unit = (
            f"[Unit]\nDescription={about}\n\n[Service]\nExecStart={_PROGRAM} {words}\n"
            f'Environment="HERMES_HOME={demo.home(profile)}"\nRestart=always\n'
        )
        demo.write(demo.folder / ".config/systemd/user" / name, unit)
        processes[pid] = {"command": [_PROGRAM, *words.split()], "started_at": began}
        shown = f"ActiveState=active\nSubState=running\nMainPID={pid}\nExecMainCode=0\nNRestarts=0"
        states.append((name, f"Id={name}\nLoadState=loaded\n{shown}"))
        journals[f"journalctl --user-unit={name}"] = (
            f"{iso_stamp(began)} studio systemd[902]: Started {name} - {about}.\n"
            f"{iso_stamp(began + 3)} studio hermes[{pid}]: {said}\n"
        )

    for profile, (pid, platforms) in _GATEWAYS.items():
        _write_gateway(demo, profile, pid, platforms)
        suffix, flag = ("", "") if profile == "default" else (f"-{profile}", f"-p {profile} ")
        name, said = f"hermes-gateway{suffix}.service", f"Connected to {', '.join(platforms)}"
        service(name, f"Gateway of {profile}", profile, pid, f"{flag}gateway run", said)
    words, said = "dashboard --port 9119", "Listening on 127.0.0.1:9119"
    service(
        "hermes-dashboard.service", "Hermes's dashboard", "default", _DASHBOARD_PID, words, said
    )
    stage = {
        "processes": processes,
        "output": {"systemctl": "\n\n".join(text for _, text in sorted(states)), **journals},
        "listeners": [
            [_GATEWAYS["default"][0], "127.0.0.1", 8642],
            [_DASHBOARD_PID, "127.0.0.1", 9119],
        ],
        "disk": [512_000_000_000, 187_400_000_000],
    }
    demo.write(demo.folder / STAGE_FILE, stage)


def _write_gateway(demo: Demo, profile: str, pid: int, platforms: tuple[str, ...]) -> None:
    home, began = demo.home(profile), demo.ago(_DAYS_UP)
    process = {"pid": pid, "kind": "hermes-gateway", "start_time": round(began * 100)}
    connected = {"state": "connected", "updated_at": iso_stamp(began + 3)}
    state = {
        "gateway_state": "running",
        "active_agents": 0,
        "platforms": dict.fromkeys(platforms, connected),
        "updated_at": iso_stamp(demo.now - 600),
    }
    heartbeat = {"pid": pid, "updated_at": iso_stamp(demo.now - 5), "start_time": began}
    demo.write(home / "gateway.pid", process)
    demo.write(home / "gateway_state.json", process | state)
    demo.write(home / "state/gateway.heartbeat", heartbeat)
    for name in ("ticker_heartbeat", "ticker_last_success"):
        demo.write(home / "cron" / name, f"{demo.now - 10:.3f}")
