"""What is said in the demo: its chats, and its last night of work done alone."""

import json
import sqlite3
from typing import NamedTuple

from hermes.portal.demo.story import Demo, insert


class Call(NamedTuple):
    tool: str
    arguments: object
    result: object


class Turn(NamedTuple):
    ask: str
    answer: str
    calls: tuple[Call, ...] = ()
    reasoning: str = ""


class Script(NamedTuple):
    title: str
    turns: tuple[Turn, ...]


def shell(command: str, output: str, exit_code: int = 0) -> Call:
    return Call("terminal", {"command": command}, {"output": output, "exit_code": exit_code})


def read(path: str, content: str) -> Call:
    return Call("read_file", {"path": path}, {"content": content})


CLIENTS = (
    "Harbour Bakery",
    "Linden Dental",
    "Okafor Joinery",
    "Fernhill School",
    "Moth Gallery",
    "Kite Cycles",
    "Café Añejo",
    "Saltmarsh Yoga",
    "Koyo Ceramics",
    "Fern & Finch",
)
PARTS = ("bookings", "calendar", "payments", "reminders", "waitlist", "accounts", "reports")

STUDIO = (
    Script(
        "Quote for {client}",
        (
            Turn(
                "{client} want a site with online booking. Draft a quote at our usual rates.",
                "A first draft for **{client}**:\n\n| Item | Days | Price |\n|---|--:|--:|\n"
                "| Discovery and content | 2 | £900 |\n| Design | 4 | £1,800 |\n"
                "| Build, with booking | 6 | £2,700 |\n\n"
                "That comes to **£5,400** before VAT. Hosting is separate, at £25 a month.",
                (read("Studio Notes/Studio/Rates.md", "Day rate: £450\nHosting: £25 a month"),),
                "The rates are in her vault. I should read them, not guess.",
            ),
            Turn(
                "Add a line for training, half a day.",
                "Added. The total is now **£5,625**, and the draft is saved under `Clients/`.",
            ),
        ),
    ),
    Script(
        "Why is the {client} site slow?",
        (
            Turn(
                "The {client} home page takes ages on a phone. Can you see why?",
                "The server is fine; the images are not.\n\n1. `hero.png` is **6.2 MB**. As WebP "
                "it would be about 240 KB.\n2. The gallery loads all 31 photos up front.\n\n"
                "```sh\ncwebp -q 80 -resize 1600 0 hero.png -o hero.webp\n```",
                (
                    shell(
                        "du -h public/img/* | sort -h | tail -2", "1.1M  team.jpg\n6.2M  hero.png"
                    ),
                ),
            ),
            Turn(
                "Do the hero image now and leave the gallery for Friday.",
                "Done: the page went from 7.9 MB to 1.9 MB. The gallery is on Friday's list.",
                (shell("cwebp -q 80 -resize 1600 0 hero.png -o hero.webp", "Saved 236 KB"),),
            ),
        ),
    ),
    Script(
        "Renew the certificate for {client}",
        (
            Turn(
                "Got a warning that the certificate for {client} expires next week.",
                "The renewal had been failing because port 80 was closed. I opened it and "
                "renewed; the certificate now has 90 days left.",
                (
                    shell("certbot renew --dry-run", "Challenge failed: connection refused", 1),
                    shell("ufw allow 80/tcp && certbot renew", "All renewals succeeded"),
                ),
            ),
        ),
    ),
    Script(
        "Notes from the {client} call",
        (
            Turn(
                "Tidy up my notes from the call with {client} and pull out what I promised.",
                "## What you promised\n\n- [ ] Send two colour options by Thursday\n"
                "- [ ] Move their old blog posts\n- [x] Share the staging link\n\n"
                "> They care most about fewer phone calls for opening hours.",
                (read("Studio Notes/Inbox.md", "colours thurs? blog -> new site. staging sent"),),
            ),
        ),
    ),
    Script(
        "Translate the {client} welcome text",
        (
            Turn(
                "Put this into Japanese for the {client} site: Welcome! Book online at any time.",
                "ようこそ！オンラインでいつでもご予約いただけます。\n\n"
                "That is the polite form, which suits a shop front. 🌿",
            ),
        ),
    ),
    Script(
        "Chase the {client} invoice",
        (
            Turn(
                "Has {client} paid yet? If not, write something friendly.",
                "Not yet: it is 9 days late.\n\n> Hello! A quick nudge about last month's "
                "invoice, in case it slipped through. Do tell me if you would like a fresh copy.",
                (shell("ledger balance receivable --period 'last month'", "£1,350  open"),),
            ),
        ),
    ),
)

CODE = (
    Script(
        "Fix the flaky {part} test",
        (
            Turn(
                "The {part} tests fail about one run in five on CI. Find out why.",
                "The test reads the clock twice, so it fails when a minute ends between the two."
                "\n\n```python\ndef test_cutoff(clock):\n    clock.freeze('09:00')\n"
                "    assert cutoff(clock.now()) == clock.at('08:00')\n```\n\n"
                "With the clock frozen it passed 200 runs in a row.",
                (
                    shell("pytest tests/test_{part}.py --count 20 -q", "3 failed, 277 passed", 1),
                    read("tests/test_{part}.py", "assert cutoff(now()) == now() - HOUR"),
                    shell("pytest tests/test_{part}.py --count 200 -q", "2800 passed in 41s"),
                ),
                "One in five points at time or ordering. Repeat the run first to see it fail.",
            ),
        ),
    ),
    Script(
        "Speed up the {part} query",
        (
            Turn(
                "The {part} page takes two seconds for big venues.",
                "It scans the whole table. One index takes it from **1,840 ms** to **12 ms**:\n\n"
                "```sql\nCREATE INDEX CONCURRENTLY ON {part} (venue_id, starts_at);\n```",
                (shell("psql -f explain.sql", "Seq Scan on {part}\nExecution Time: 1840 ms"),),
            ),
            Turn(
                "Write the migration.",
                "Added it as a migration that does not lock the table. The suite passes.",
                (shell("pytest -q", "412 passed in 19s"),),
            ),
        ),
    ),
    Script(
        "Review the {part} pull request",
        (
            Turn(
                "Review the open pull request for {part}. Be picky.",
                "Two things to fix before merging:\n\n- **Money is a float.** Keep it in pence.\n"
                "- The retry has no upper bound.\n\nThe rest reads well, and it has tests.",
                (shell("git diff main --stat", "6 files changed, 214 insertions, 37 deletions"),),
            ),
        ),
    ),
)

TRIAL = Script(
    "Try the web clipper on the {client} site",
    (
        Turn(
            "Clip the {client} home page into a note, and tell me what the plugin touched.",
            "It wrote one note and made one request, to the page itself. No other file changed.",
            (Call("clip_page", {"page": "home"}, {"note": "Clips/Home.md", "words": 412}),),
        ),
    ),
)

_CALL_SITES = "".join(
    f"tidewater/views/{PARTS[n % len(PARTS)]}.py:{n * 7}:    begins = datetime.now() + wait\n"
    for n in range(1, 215)
)
MIGRATION = Script(
    "Move Tidewater to time-zone-aware bookings",
    (
        Turn(
            "Every booking is stored in local time and it breaks twice a year. Move the whole "
            "app to UTC with a zone per venue. Split the work up if that helps.",
            "All three parts are back. **214 call sites** changed, and old rows are converted by "
            "each venue's zone.\n\nEleven bookings fall in the hour that happens twice in "
            "October, so I left those for you to decide.",
            (
                shell("grep -rn 'datetime.now()' tidewater", _CALL_SITES),
                Call("delegate_task", {"goal": "Convert models, views and tests"}, {"done": 3}),
                shell("pytest -q", "431 passed in 22s"),
            ),
            "This touches everything. Three subagents can take models, views and tests apart.",
        ),
    ),
)


def subtask(area: str) -> Script:
    done = f"The {area} now use aware datetimes throughout."
    old = "def stamp(venue):\n    return datetime.now()"
    new = "def stamp(venue):\n    return datetime.now(UTC).astimezone(venue.zone)"
    patches = [
        _patch(f"tidewater/{area}/{part}.py", old_string=old, new_string=new) for part in PARTS
    ]
    calls = (*patches, shell(f"pytest -q -k {area}", "all passed"))
    return Script("", (Turn(f"Convert the {area} to aware datetimes.", done, calls),))


def pasted_token(token: str) -> Script:
    ask = f"The deploy action cannot push. Here is my token, try with that: {token}"
    answer = (
        "It works: the old token had expired. Please **rotate this one**, since it is now in "
        "our chat history, and keep the new one in the repository's secrets."
    )
    return Script("Deploy action cannot push", (Turn(ask, answer, (shell("git push", "ok"),)),))


SUMMARY = (
    "[CONTEXT COMPACTION] Earlier turns, in short: the quote was agreed, the staging site is up, "
    "and the launch is set for the first of the month."
)


MAYA, GUEST = ("1001", "Maya"), ("1002", "Inês Carvalho")
_HOUR = 3600
LESSON = (
    "After a power cut the NAS boots more slowly than the server, so the share stays unmounted. "
    "Mounting it again by hand is enough; there is no need to restart anything."
)
_PREFERENCE = "Maya wants Harbour Bakery's opening hours changed without being asked."
_UNSAVED = "The Fern & Finch staging site needs its password in the header, or each link gives 401."
_NO_ROOM = "Memory at 2,124/2,200 chars. Adding this entry would exceed the limit."
_WISH = {"action": "add", "target": "user", "content": _PREFERENCE}
_PENDING_ID = "7c41e0b2"
_GOAL = "Check every link on the Fern & Finch staging site"
_TABLES = """
CREATE TABLE delivery_obligations (
    session_key TEXT, platform TEXT, state TEXT, last_error TEXT, created_at REAL
);
CREATE TABLE async_delegations (
    parent_session_id TEXT, state TEXT, dispatched_at REAL, completed_at REAL, task_json TEXT
);
CREATE TABLE IF NOT EXISTS state_meta (key TEXT PRIMARY KEY, value TEXT);
UPDATE messages SET tool_name = 'mcp__home_assistant__get_state' WHERE tool_name = 'tool_call';
"""
_LIMITED_CHAT = """
INSERT INTO sessions (id, source, title, model, started_at, message_count)
    VALUES ('night_limit', 'cli', 'Proofread the price list', 'gpt-5-codex', {at}, 2);
INSERT INTO messages (session_id, role, content, timestamp, display_kind, display_metadata) VALUES
    ('night_limit', 'user', 'Proofread the new price list.', {at}, NULL, NULL),
    ('night_limit', 'assistant', 'Your request was not processed.', {at} + 9, 'failed_turn',
        '{failure}');
"""


class Visit(NamedTuple):
    id: str
    hours_ago: float
    person: tuple[str, str]
    script: Script

    def began(self, demo: Demo) -> float:
        return demo.now - self.hours_ago * _HOUR


def _patch(path: str, **change: str) -> Call:
    return Call("patch", {"path": path, **change}, {"success": True})


_SKILL_EDIT = {"action": "patch", "name": "backup-audit"}
_ASK_UPS = {"name": "mcp__home_assistant__get_state", "arguments": {"name": "ups"}}
_SYNC = "rsync -a public/ deploy@harbourbakery.example:/srv/site"
_TIDY = Turn(
    "The backup failed again. Sort it out tonight, and make room on the server.",
    "The share was not mounted after the power cut. I mounted it, the backup ran, and I freed "
    "31 GB of old build caches. The old snapshots are still there: nobody approved removing them.",
    (
        shell("restic backup /srv/studio", "Fatal: repository does not exist", 1),
        shell("mount /mnt/nas/backups && restic backup /srv/studio", "snapshot 4f2a91c0 saved"),
        Call(
            "terminal",
            {"command": 'timeout 600 bash -c "rm -rf /srv/build-cache/*"'},
            {"exit_code": 0, "approval": "Command required approval and was approved by the user."},
        ),
        Call(
            "terminal",
            {"command": "rm -rf /mnt/nas/backups/old"},
            {"exit_code": -1, "status": "blocked", "error": "BLOCKED: Command timed out."},
        ),
        _patch("/srv/studio/bin/backup.sh"),
        Call("memory", {"action": "add", "content": LESSON}, {"success": True}),
        Call("skill_manage", {"operations": [_SKILL_EDIT]}, {"success": True}),
        *[Call("tool_call", {"calls": [_ASK_UPS]}, {"error": "No connection"})] * 2,
    ),
)
_HOURS = Turn(
    "We close at two on Sundays now. Can you change that on the site?",
    "I changed the page, but the server refuses the upload. I will tell Maya.",
    (
        _patch("/srv/sites/harbour/hours.html"),
        *[shell(_SYNC, "Permission denied (publickey).", 255)] * 6,
        Call(
            "memory",
            _WISH,
            {"success": True, "staged": True, "pending_id": _PENDING_ID},
        ),
    ),
)
_LINKS = Turn(
    "Have the Fern & Finch links checked before the morning.",
    "A subagent is on it. Its report will come to this chat.",
    (
        _patch("/srv/sites/fern/links.txt"),
        Call("memory", {"action": "add", "content": _UNSAVED}, {"error": _NO_ROOM}),
        Call("delegate_task", {"goal": _GOAL}, {"status": "dispatched"}),
    ),
)
VISITS = (
    Visit("night_backup", 9.4, MAYA, Script("Fix the backup and free some space", (_TIDY,))),
    Visit("night_links", 7.2, MAYA, Script("Check the Fern & Finch links", (_LINKS,))),
    Visit("night_hours", 4.6, GUEST, Script("New Sunday hours for Harbour Bakery", (_HOURS,))),
)


def write_rest(demo: Demo, db: sqlite3.Connection) -> None:
    """What the night left beside its messages, in the `default` profile."""
    backup, links, hours = (visit.began(demo) for visit in VISITS)
    db.executescript(_TABLES)
    task = json.dumps({"goal": _GOAL})
    insert(db, "async_delegations", "night_links", "unknown", links + 45, links + 900, task)
    error = "Forbidden: bot was blocked by the user"
    insert(db, "delivery_obligations", chat_key(GUEST), "telegram", "failed", error, hours + 250)
    loop = {
        "status": "active",
        "prompt": "See whether the Fern & Finch site is up",
        "times": 3,
        "created_at": links,
        "next_due_at": links + 8 * _HOUR,
    }
    insert(db, "state_meta", "loop:night_links", json.dumps(loop))
    limit = {"code": "rate_limit", "provider": "openai-codex", "resets_at": demo.now + 2 * _HOUR}
    failure = json.dumps({"error": "HTTP 429: usage limit reached", "error_surface": limit})
    db.executescript(_LIMITED_CHAT.format(at=demo.now - 3 * _HOUR, failure=failure))
    for at, folder in ((backup + 60, "/srv/studio"), (hours + 60, "/srv/sites/harbour")):
        project = {"workdir": folder, "created_at": at, "last_touch": at}
        demo.write(demo.root / f"checkpoints/store/projects/{int(at):x}.json", project)

    def stage(name: str, origin: str, at: float, summary: str, payload: dict[str, str]) -> None:
        pending = {
            "id": name,
            "subsystem": "memory",
            "action": payload["action"],
            "summary": summary,
            "origin": origin,
            "created_at": at,
            "payload": payload,
        }
        demo.write(demo.root / f"pending/memory/{name}.json", pending)

    stage(_PENDING_ID, "assistant_tool", hours + 210, f"add to user profile: {_PREFERENCE}", _WISH)
    patch = {
        "action": "patch",
        "old_text": "by hand",
        "content": "with mount -a",
        "matched_entry": LESSON,
    }
    summary = "patch in memory: 'by hand' becomes 'with mount -a'"
    stage("c95d17aa", "background_review", backup + 400, summary, patch)


def chat_key(person: tuple[str, str]) -> str:
    return f"agent:main:telegram:dm:{person[0]}"
