"""Generate a heavy user's home. Scale 1 has 2,000 sessions and 100,000 messages over 90 days.

The store starts as an empty one that hermes-agent created, so it has the real indexes and triggers.
"""

import json
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import accumulate, product
from pathlib import Path

ROUNDS = 15
_COMMON = "the and file test error with that from this have will your code line run not"
DAY = 86_400
_HISTORY = 90 * DAY
_ROUTES = (("claude-opus-4", "anthropic"), ("gpt-5", "openai"), ("hermes-4-405b", "local"))
_TOOLS = ("terminal", "read_file", "search_files", "patch", "web_search", "write_file")
_AMOUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "api_call_count",
    "estimated_cost_usd",
)
_SEARCHED = "ifnull(content, '') || ' ' || ifnull(tool_name, '') || ' ' || ifnull(tool_calls, '')"


class Prose(random.Random):
    """Made-up text whose word frequencies follow Zipf's law, as those of real text do."""

    def __init__(self):
        super().__init__(1)
        syllables = ["".join(pair) for pair in product("bcdfghklmnprstvw", "aeiou")]
        invented = {"".join(self.choices(syllables, k=self.randint(2, 4))) for _ in range(60_000)}
        words = sorted(invented)
        self.shuffle(words)
        words[:0] = _COMMON.split()
        self.words = words
        odds = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
        self._all = " ".join(self.choices(words, cum_weights=odds, k=3_000_000))

    def say(self, typical, spread=0.0):
        """About `typical` characters, with a long tail of sizes."""
        size = min(100_000, round(typical * self.lognormvariate(0, spread))) + 16
        at = self.randrange(len(self._all) - size)
        return self._all[at : at + size].partition(" ")[2].rpartition(" ")[0] or "ok"


def build_home(template, home, scale):
    """Write the home, and return the ids that the benchmark opens."""
    prose, now = Prose(), time.time()
    facts = _profile(template, home, prose, round(2000 * scale), now)
    for number in range(max(1, round(3 * scale))):
        _profile(template, home / "profiles" / f"agent-{number:02}", prose, 40, now)
    for number in range(round(400 * scale)):
        folder = home / "skills" / f"category-{number % 20:02}" / f"skill-{number:05}"
        head = f"---\nname: {folder.name}\ndescription: {prose.say(120)}\n---\n"
        _save(folder / "SKILL.md", f"{head}\n# {folder.name}\n\n{prose.say(6000, 0.7)}\n")
    _jobs(home, prose, max(1, round(50 * scale)), now)
    _log(home, prose, round(125_000 * scale), now, facts["normal_sessions"][0])
    _vault(home / "vault", prose, max(1, round(1000 * scale)))
    return facts


def _save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _add(db, table, **row):
    db.execute(f"INSERT INTO {table} ({','.join(row)}) VALUES (:{',:'.join(row)})", row)


def _when(moment):
    return datetime.fromtimestamp(int(moment), UTC)


def _profile(template, folder, prose, sessions, now):
    _save(folder / "config.yaml", "model_catalog: {enabled: false}\nlogging: {max_size_mb: 9999}\n")
    _save(folder / "memories" / "MEMORY.md", "\n§\n".join(prose.say(250) for _ in range(6)))
    shutil.copyfile(template, folder / "state.db")
    with closing(sqlite3.connect(folder / "state.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        # Filling the search indexes in one go is far quicker than by their triggers.
        triggers = db.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall()
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {name}")
        facts = _history(db, prose, sessions, now)
        for index in ("messages_fts", "messages_fts_trigram"):
            db.execute(f"INSERT INTO {index} (rowid, content) SELECT id, {_SEARCHED} FROM messages")
        for _, sql in triggers:
            db.execute(sql)
        db.commit()
        db.execute("PRAGMA journal_mode = WAL")
    return facts


def _history(db, prose, count, now):
    giant = count * 9 // 10 + 1
    normal = [count - 2 - number * (count // 20) for number in range(ROUNDS + 1)]
    set_sizes = dict.fromkeys(normal, 50) | {giant: min(5000, count * 50 // 20)}
    sizes = [set_sizes.get(number, 2) for number in range(count)]
    odds = [0 if number in set_sizes else prose.lognormvariate(0, 1) for number in range(count)]
    for number in prose.choices(range(count), odds, k=count * 50 - sum(sizes)):
        sizes[number] += 1
    starts = [*sorted(now - prose.uniform(60, _HISTORY) for _ in range(count)), now]
    ids = [f"{_when(at):%Y%m%d_%H%M%S}_{number:06x}" for number, at in enumerate(starts)]
    for number, size in enumerate(sizes):
        began, step = starts[number], min(30, (starts[number + 1] - starts[number]) / (size + 1))
        roll = 1 if number in set_sizes or number - 1 in set_sizes or not number else prose.random()
        source = (
            "subagent"
            if roll < 0.1
            else prose.choice(("cli",) * 3 + ("telegram", "discord", "cron"))
        )
        if 0.1 <= roll < 0.15:
            db.execute(
                "UPDATE sessions SET end_reason = 'compression' WHERE id = ?", [ids[number - 1]]
            )
        _add(
            db,
            "sessions",
            id=ids[number],
            source=source,
            parent_session_id=ids[number - 1] if roll < 0.15 else None,
            title=f"{prose.say(30)} {number}",
            system_prompt=prose.say(15_000, 0.2),
            message_count=size,
            started_at=began,
            ended_at=began + size * step,
            end_reason="cli_close",
            **_spend(db, prose, ids[number], max(1, size // 2), began),
        )
        for place, row in zip(range(size), _turns(prose), strict=False):
            _add(db, "messages", session_id=ids[number], timestamp=began + place * step, **row)
    return {
        "normal_sessions": [ids[number] for number in normal],
        "giant_session": ids[giant],
        "giant_session_messages": sizes[giant],
    }


def _turns(prose):
    while True:
        yield {"role": "user", "content": prose.say(110, 1)}
        while prose.random() < 0.7:
            tool, name = prose.choice(_TOOLS), f"call_{prose.getrandbits(64):x}"
            function = {"name": tool, "arguments": json.dumps({"input": prose.say(50, 1)})}
            made = [{"id": name, "type": "function", "function": function}]
            yield {"role": "assistant", "tool_calls": json.dumps(made)}
            result = json.dumps({"output": prose.say(450, 1.5), "exit_code": 0})
            yield {"role": "tool", "content": result, "tool_name": tool, "tool_call_id": name}
        yield {"role": "assistant", "content": prose.say(380, 1)}


def _spend(db, prose, session, calls, at):
    """Add a session's usage rows, and return the columns of its own row."""

    def use(model, provider, task, times):
        sent, received = times * prose.randint(500, 6000), times * prose.randint(50, 900)
        amounts = (sent, received, times * 9000, times, (3 * sent + 15 * received) / 1e6)
        route = {"model": model, "billing_provider": provider, "task": task, "last_seen": at}
        _add(
            db,
            "session_model_usage",
            session_id=session,
            **route,
            **dict(zip(_AMOUNTS, amounts, strict=True)),
        )
        return amounts

    routes = prose.sample(_ROUTES, 2 if prose.random() < 0.1 else 1)
    sums = map(sum, zip(*[use(*route, "", calls) for route in routes], strict=True))
    if prose.random() < 0.3:
        use("gemini-flash", "gemini", "title_generation", 1)
    return dict(zip(("model", "billing_provider", *_AMOUNTS), (*routes[0], *sums), strict=True))


def _jobs(home, prose, count, now):
    jobs = [
        {
            "id": f"{number:012x}",
            "name": f"job {number}",
            "prompt": prose.say(300, 0.7),
            "schedule": {"kind": "cron", "expr": f"{number % 60} {number % 24} * * *"},
            "last_status": "ok",
            "last_run_at": _when(now).isoformat(),
            "next_run_at": _when(now + DAY).isoformat(),
        }
        for number in range(count)
    ]
    _save(home / "cron" / "jobs.json", json.dumps({"jobs": jobs}))
    for job, back in product(jobs, range(20)):
        path = home / "cron" / "output" / job["id"] / f"{_when(now - back * DAY):%F_%H-%M-%S}.md"
        _save(path, f"# Cron Job: {job['name']}\n\n## Response\n\n{prose.say(1500, 0.8)}\n")
        os.utime(path, (now - back * DAY,) * 2)


def _log(home, prose, lines, now, session):
    levels = prose.choices(("INFO", "WARNING", "ERROR"), (94, 5, 1), k=lines)
    (home / "logs").mkdir()
    with Path(home, "logs", "agent.log").open("w", encoding="utf-8") as log:
        for number, level in enumerate(levels):
            at = _when(now - _HISTORY * (1 - number / lines))
            log.write(f"{at:%F %T},000 {level} run_agent: {prose.say(90, 0.6)}\n")
        for number in range(1, 26):
            sent = 9000 + 700 * number
            log.write(
                f"{_when(now):%F %T},000 INFO [{session}] agent.conversation_loop: API call"
                f" #{number}: model=gpt-5 provider=openai in={sent} out=200 total={sent + 200}"
                " latency=1.5s\n"
            )


def _vault(vault, prose, count):
    for number in range(count):
        linked = {int(count * prose.random() ** 3) for _ in range(prose.randint(0, 10))}
        parts = (
            f"---\ntags: [topic-{number % 40}]\n---\n{prose.say(1800, 0.9)}",
            " ".join(f"[[Note {other:05}]]" for other in sorted(linked)),
            f"- [{prose.choice(' x')}] {prose.say(40)}\n",
        )
        _save(vault / f"Folder {number % 25:02}" / f"Note {number:05}.md", "\n\n".join(parts))
