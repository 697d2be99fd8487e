"""Break copies of the demo home on purpose. Each must still be served, and doctor must notice.

Usage: python tools/drift_check.py [NAME ...]
"""

import argparse
import json
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from harness import Portal, Reply, crawl, run_portal, serving

from hermes.portal.demo import build_demo

_ROUTES = ("/", "/index.json", "/metrics", "/search?q=backup", "/search.json?q=e", "/favorites")
_CRASHED_READER = "its reader failed"


@dataclass(frozen=True)
class Breakage:
    """`named` holds, for each piece of drift that doctor must report, the words it must use."""

    name: str
    apply: Callable[[Path], None]
    named: Sequence[Sequence[str]]


def run_sql(store: Path, script: str) -> None:
    with closing(sqlite3.connect(f"{store.as_uri()}?mode=rw", uri=True)) as db:
        db.executescript(script)


def rename_columns(root: Path) -> None:
    run_sql(root / "state.db", "ALTER TABLE sessions RENAME COLUMN started_at TO start_time")
    run_sql(root / "profiles/coder/state.db", "ALTER TABLE messages RENAME COLUMN role TO roles")
    run_sql(root / "cron/executions.db", "ALTER TABLE executions RENAME COLUMN job_id TO job")


def drop_tables(root: Path) -> None:
    run_sql(root / "state.db", "DROP TABLE messages")
    run_sql(root / "profiles/coder/state.db", "DROP TABLE sessions")
    run_sql(root / "kanban.db", "DROP TABLE tasks")
    run_sql(root / ".code-review-graph/graph.db", "DROP TABLE edges")


def overwrite_table(store: Path, table: str) -> None:
    """Damage one table's first page, and leave the store's header and schema whole."""
    with closing(sqlite3.connect(f"{store.as_uri()}?mode=rw", uri=True)) as db:
        (size,) = db.execute("PRAGMA page_size").fetchone()
        (page,) = db.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [table]
        ).fetchone()
    with store.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def corrupt_stores(root: Path) -> None:
    overwrite_table(root / "state.db", "sessions")
    overwrite_table(root / "profiles/coder/state.db", "messages")
    for name in ("cron/executions.db", "kanban.db", ".code-review-graph/graph.db"):
        (root / name).write_bytes(b"no longer a database\n" * 400)


def change_time_formats(root: Path) -> None:
    in_words = "strftime('%d/%m/%Y at %H.%M', started_at, 'unixepoch')"
    run_sql(root / "state.db", f"UPDATE sessions SET started_at = {in_words}")
    run_sql(root / "profiles/coder/state.db", "UPDATE messages SET timestamp = timestamp * 1000")
    run_sql(root / "cron/executions.db", "UPDATE executions SET claimed_at = 'week ' || rowid")


def cut_files_short(root: Path) -> None:
    """As a full disk would leave them."""
    halved = ("cron/jobs.json", "*.json", "backups/*.zip", "state-snapshots/*/manifest.json")
    for path in (path for pattern in halved for path in root.glob(pattern)):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (root / "config.yaml").write_text("model: [claude\n")
    (root / "memories/USER.md").write_bytes(b"caf\xc3")


def reshape_files(root: Path) -> None:
    """Well-formed files, in shapes and under names that no release has used."""
    jobs = root / "profiles/coder/cron/jobs.json"
    jobs.write_text(json.dumps({"tasks": json.loads(jobs.read_text("utf-8"))["jobs"]}))
    for path in (root / "memories").glob("*.md"):
        path.rename(path.with_name(f"AGENT-{path.name}"))
    for pattern, text in (("skills/**/SKILL.md", "---\n- 1\n---\n"), ("plugins/*/*.yaml", "[]")):
        for path in root.glob(pattern):
            path.write_text(text)


BREAKAGES = (
    Breakage("untouched", lambda _root: None, ()),
    Breakage(
        "renamed-column",
        rename_columns,
        [
            ("state.db", "sessions.started_at", "start_time"),
            ("coder/state.db", "messages.role", "roles"),
            ("executions.db", "executions.job_id"),
        ],
    ),
    Breakage(
        "dropped-table",
        drop_tables,
        [
            ("state.db", "messages", "missing"),
            ("coder/state.db", "sessions", "missing"),
            ("kanban.db", "tasks", "missing"),
            ("graph.db", "edges", "missing"),
        ],
    ),
    Breakage(
        "corrupt-store",
        corrupt_stores,
        [
            ("state.db", "sessions", "malformed"),
            ("coder/state.db", "messages", "malformed"),
            *((name, "not a database") for name in ("executions.db", "kanban.db", "graph.db")),
        ],
    ),
    Breakage(
        "changed-time-format",
        change_time_formats,
        [
            ("state.db", "sessions.started_at"),
            ("coder/state.db", "messages.timestamp", "milliseconds"),
            ("executions.db", "executions.claimed_at"),
        ],
    ),
    Breakage("malformed-files", cut_files_short, [("jobs.json", "JSON")]),
    Breakage("reshaped-files", reshape_files, [("coder", "jobs.json"), ("AGENT-MEMORY.md",)]),
)


def doctor_faults(
    breakage: Breakage, flags: Sequence[object], env: dict[str, str]
) -> Iterator[str]:
    done = run_portal("doctor", "--json", *flags, env=env)
    if done.stderr or not done.stdout:
        yield f"doctor failed: {done.stderr}"
        return
    drift = [" ".join(each.values()) for each in json.loads(done.stdout)["drift"]]
    if done.returncode != bool(breakage.named):
        yield f"doctor exited {done.returncode}, with this drift: {drift}"
    for words in breakage.named:
        if not any(all(word in line for word in words) for line in drift):
            yield f"doctor reported no drift that says {' and '.join(words)}"
    yield from (f"doctor: {line}" for line in drift if _CRASHED_READER in line)


def reply_faults(reply: Reply) -> Iterator[str]:
    if reply.status != 200:
        yield f"{reply.path} answered {reply.status} (linked from {reply.linked_from or 'nowhere'})"
    elif _CRASHED_READER in reply.text and not reply.path.startswith("/docs"):
        yield f"{reply.path} shows a reader that raised, instead of naming the file and the cause"


def attention_faults(breakage: Breakage, portal: Portal) -> Iterator[str]:
    findings = portal.json("/attention.json?limit=500")["collections"][0]["records"]
    kinds = {"source_unreadable", "source_drift"}
    raised = [each["title"] for each in findings if each["values"]["kind"] in kinds]
    if bool(raised) != bool(breakage.named):
        yield f"/attention raised {raised or 'nothing about the damage'}"


def check(breakage: Breakage, folder: Path) -> tuple[int, list[str]]:
    """How many addresses were visited, and what went wrong."""
    context = build_demo(folder, time.time())
    breakage.apply(context.root)
    flags = ["--hermes-home", context.root, "--vault", context.options.vault]
    env = dict(context.env)
    faults = list(doctor_faults(breakage, flags, env))
    with serving(*flags, "--no-state", env=env) as portal:
        portal.settle()
        visited = 0
        for reply in crawl(portal, _ROUTES, alike=1):
            visited += 1
            faults += reply_faults(reply)
        faults += attention_faults(breakage, portal)
        if "Traceback (most recent call last)" in (printed := portal.log.read_text("utf-8")):
            faults.append(f"the portal printed a traceback:\n{printed[-2000:]}")
    return visited, faults


def main() -> int:
    known = {each.name: each for each in BREAKAGES}
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}")
    names = parser.parse_args().names or list(known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(known)}")
    failed = False
    for name in names:
        with tempfile.TemporaryDirectory(prefix="hermes-drift-") as folder:
            visited, faults = check(known[name], Path(folder).resolve())
        print(f"{'FAIL' if faults else 'ok':4} {name}: {visited:,} addresses", flush=True)
        print("".join(f"       {fault}\n" for fault in faults), end="")
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
