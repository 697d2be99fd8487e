"""Have an installed hermes-agent write a home, and read it back with its own readers.

upstream_check.py runs this in that release's environment, once for each step and profile, because
Hermes fixes its paths from $HERMES_HOME on import: `upstream_home.py STEP ANSWERS.json`.
"""

import inspect
import json
import sys
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

SECOND_PROFILE = "second"
SEARCH_WORD = "marzipan"
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_NETWORK_EVENTS = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.get")
_EVERYTHING = 10_000


def refuse_network(event: str, _arguments: tuple[Any, ...]) -> None:
    """An audit hook, which unlike a patched `socket` cannot be imported around."""
    if event.startswith(_NETWORK_EVENTS) and event != "socket.gethostname":
        raise OSError(f"the network is switched off ({event})")


def call(function: Callable[..., Any], *arguments: object, **newer: object) -> Any:
    """Call with only those keywords that this release knows."""
    known = inspect.signature(function).parameters
    return function(*arguments, **{key: value for key, value in newer.items() if key in known})


def open_board() -> Any:
    kanban = import_module("hermes_cli.kanban_db")
    owner = kanban if hasattr(kanban, "connect") else import_module("hermes_cli.kanban_db_connect")
    return owner.connect()


def create_root() -> dict[str, object]:
    profiles, kanban = import_module("hermes_cli.profiles"), import_module("hermes_cli.kanban_db")
    call(profiles.create_profile, SECOND_PROFILE, no_alias=True, no_skills=True)
    profiles.set_active_profile(SECOND_PROFILE)
    board = open_board()
    kanban.create_task(board, title="Sort the inbox", assignee="default")
    kanban.create_task(board, title="Plan the week", assignee=SECOND_PROFILE, triage=True)
    done = kanban.create_task(board, title="Water the plants", assignee=SECOND_PROFILE)
    kanban.complete_task(board, done, result="Watered")
    board.close()
    return {}


def write_profile() -> dict[str, object]:
    # The two profiles differ in size, so that mixing them up cannot pass.
    extra = 2 if import_module("hermes_constants").get_hermes_home().name == SECOND_PROFILE else 0
    config = import_module("hermes_cli.config")
    settings = config.load_config()
    settings["model"] = {"default": f"model-{extra}", "provider": "openrouter"}
    settings["memory"]["memory_char_limit"] = 3000 + extra
    config.save_config(settings)
    _write_memory(extra)
    _write_sessions(_write_jobs(extra), extra)
    import_module("hermes_cli.backup").create_quick_snapshot(label="check")
    return {}


def read_profile() -> dict[str, object]:
    return {**_read_sessions(), **_read_jobs(), **_read_memory(), **_read_agent()}


def _write_memory(extra: int) -> None:
    store = import_module("tools.memory_tool").MemoryStore()
    store.load_from_disk()
    notes = ["The oven runs hot.\nSee § 4 of its manual.", "请备份数据库 🎂"]
    for note in (*notes, *(f"Shelf {number} holds flour." for number in range(extra))):
        store.add("memory", note)
    store.add("user", "Prefers short answers.")


def _write_jobs(extra: int) -> str:
    jobs = import_module("cron.jobs")
    schedules = ["every 6h", "every 2h", "every 30m", "2h", *["every 1d"] * extra]
    good, bad, paused, *_ = (
        jobs.create_job(f"Run {schedule}", schedule)["id"] for schedule in schedules
    )
    jobs.mark_job_run(good, True)
    jobs.save_job_output(good, "# Cron Job: Run every 6h\n\n## Response\n\nAll well.\n")
    jobs.mark_job_run(bad, False, "the oven is off")
    jobs.pause_job(paused)
    return str(good)


def _write_sessions(job_id: str, extra: int) -> None:
    db = import_module("hermes_state").SessionDB()

    def chat(name: str, source: str = "cli", turns: int = 2, **more: object) -> None:
        db.create_session(name, source, model="model-a", **more)
        for turn in range(1, turns + 1):
            db.append_message(name, "user", f"Step {turn} of {name}: how much {SEARCH_WORD}?")
            db.append_message(name, "assistant", f"About {turn}00 g for {name}.")
            used = dict(zip(TOKENS, (110 * turn, 23 * turn, 1700 * turn, 41), strict=True))
            price = {"estimated_cost_usd": 0.0137 * turn, "cost_status": "estimated"}
            route = {"model": "model-b" if turn > 2 else "model-a", "billing_provider": "custom"}
            db.update_token_counts(name, **used, **price, **route, api_call_count=1)

    chat("plain", turns=3 + extra)
    db.set_session_title("plain", "A cake")
    tool = {"id": "c1", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}
    db.append_message("plain", "assistant", None, tool_calls=[tool])
    db.append_message("plain", "tool", '{"output": "ok"}', tool_call_id="c1")
    chat("helper", parent_session_id="plain", model_config={"_delegate_from": "plain"})
    chat("long", "telegram")
    db.end_session("long", "compression")
    chat("long-2", "telegram", parent_session_id="long")
    chat("trunk")
    db.end_session("trunk", "branched")
    chat("branch", parent_session_id="trunk", model_config={"_branched_from": "trunk"})
    chat(f"cron_{job_id}_20260101_070000", "cron", 1)
    for number in range(1 + extra):
        chat(f"empty-{number}", turns=0)
    if hasattr(db, "set_session_archived"):
        chat("shelved")
        db.set_session_archived("shelved", True)
    if hasattr(db, "rewind_to_message"):
        chat("undone")
        db.rewind_to_message("undone", db.get_messages("undone")[2]["id"])
    if hasattr(db, "archive_and_compact"):
        chat("compacted")
        db.archive_and_compact("compacted", [{"role": "user", "content": "[CONTEXT COMPACTION]"}])
    if hasattr(db, "record_auxiliary_usage"):
        used = {"input_tokens": 900, "output_tokens": 70, "estimated_cost_usd": 0.25}
        db.record_auxiliary_usage("plain", "compression", model="model-c", **used)
    db.close()


def _read_sessions() -> dict[str, object]:
    db = import_module("hermes_state").SessionDB()
    engine = import_module("agent.insights").InsightsEngine(db)
    insights = engine.generate(days=30)["overview"]
    # Insights prices some calls anew, so the stored estimates are taken from the rows behind it.
    by_model = hasattr(db, "record_auxiliary_usage")
    rows = engine._get_model_usage(0) if by_model else db.search_sessions(limit=_EVERYTHING)
    answers = {
        "sessions": call(db.session_count, include_archived=True),
        "listed sessions": len(db.list_sessions_rich(limit=_EVERYTHING)),
        "messages": db.message_count(),
        "search hits": len(db.search_messages(SEARCH_WORD, limit=_EVERYTHING)),
        **{key: insights[f"total_{key}"] for key in TOKENS},
        "total_tokens": insights["total_tokens"],
        "cost": sum(row["estimated_cost_usd"] or 0 for row in rows),
    }
    db.close()
    return answers


def _read_jobs() -> dict[str, object]:
    jobs = import_module("cron.jobs").list_jobs(include_disabled=True)
    return {
        "job states": {job["id"]: job["state"] for job in jobs},
        "failed jobs": sorted(job["id"] for job in jobs if job["last_status"] == "error"),
    }


def _read_memory() -> dict[str, object]:
    store = import_module("tools.memory_tool").MemoryStore()
    store.load_from_disk()
    return {
        "memory": [len(store.memory_entries), store._char_count("memory")],
        "user": [len(store.user_entries), store._char_count("user")],
        "memory limit": import_module("hermes_cli.config").load_config()["memory"][
            "memory_char_limit"
        ],
    }


def _read_agent() -> dict[str, object]:
    profiles, kanban = import_module("hermes_cli.profiles"), import_module("hermes_cli.kanban_db")
    name = profiles.get_active_profile_name()
    tasks = kanban.list_tasks(open_board(), assignee=name, include_archived=True)
    snapshots = import_module("hermes_cli.backup").list_quick_snapshots()
    return {
        "profiles": {profile.name: profile.model for profile in profiles.list_profiles()},
        "active profile": profiles.get_active_profile(),
        "tasks": Counter(task.status for task in tasks),
        "snapshots": sorted(snapshot["id"] for snapshot in snapshots),
    }


STEPS = {"root": create_root, "write": write_profile, "read": read_profile}

if __name__ == "__main__":
    sys.addaudithook(refuse_network)
    Path(sys.argv[2]).write_text(json.dumps(STEPS[sys.argv[1]]()), encoding="utf-8")
