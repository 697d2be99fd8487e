"""Scratch homes, and a client that asks the portal as a script would, without a socket."""

import ctypes
import hashlib
import json
import os
import shlex
import sqlite3
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from hermes.portal.demo import build_demo
from hermes.portal.demo.sessions import SCHEMA, SEARCHED, TRIGRAMS
from hermes.portal.domains import Registry
from hermes.portal.server.guards import Policy, Request
from hermes.portal.server.handler import favorites_of
from hermes.portal.server.routes import App
from hermes.portal.sources.context import Context, Options
from hermes.portal.sources.home import resolve_home
from hermes.portal.text import known_secrets
from hermes.portal.text.controls import shell_line

PROJECT = Path(__file__).resolve().parent.parent
DAY = 86_400
SCHEMA_VERSIONS = {"0.19": 22, "0.22": 31}
ON_WINDOWS = sys.platform == "win32"
UNDER_WINE = ON_WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
SECRET_TAIL = "Zq81" * 9

_INDEXING = f"""{TRIGRAMS}
CREATE TRIGGER index_message AFTER INSERT ON messages BEGIN
    INSERT INTO messages_fts (rowid, content) SELECT id, {SEARCHED} FROM messages WHERE id = new.id;
    INSERT INTO messages_fts_trigram (rowid, content)
        SELECT id, {SEARCHED} FROM messages WHERE id = new.id;
END;
"""


def iso(days_from_now):
    return datetime.fromtimestamp(time.time() + days_from_now * DAY, UTC).isoformat()


def fingerprint(root):
    """Every name under a folder, with each file's digest."""
    return {
        str(path.relative_to(root)): path.is_file() and hashlib.sha256(path.read_bytes()).digest()
        for path in root.rglob("*")
    }


@cache
def has_symbolic_links():
    """Windows gives them only to some users, and Wine reports success but makes none."""
    with tempfile.TemporaryDirectory() as folder, suppress(OSError):
        (link := Path(folder, "link")).symlink_to("nowhere")
        return link.is_symlink()
    return False


def link_folder(link, target):
    """On Windows this is a junction, which any user can make."""
    link.parent.mkdir(parents=True, exist_ok=True)
    if not ON_WINDOWS:
        link.symlink_to(target)
        return
    import _winapi

    try:
        _winapi.CreateJunction(str(target), str(link))
    except OSError as error:
        raise unittest.SkipTest("Wine has no junctions") from error


def insert(db, table, **row):
    marks = ", ".join("?" * len(row))
    sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})"
    return db.execute(sql, tuple(row.values())).lastrowid


def _writable(path):
    """While the portal's background work reads a store, this whole process has it read-only."""
    give_up = time.monotonic() + 5
    while True:
        db = sqlite3.connect(path, isolation_level=None)
        try:
            db.executescript("BEGIN IMMEDIATE; ROLLBACK")
            return db
        except sqlite3.OperationalError as error:
            db.close()
            if "READONLY" not in error.sqlite_errorname or time.monotonic() > give_up:
                raise
            time.sleep(0.005)


class Home:
    """A scratch home. Like a real one, it has no store until something is put in it."""

    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    def profile(self, name):
        return Home(self.path / "profiles" / name)

    def write(self, name, content):
        """Write text or bytes as they are, and anything else as JSON."""
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        return target

    def connect(self):
        fresh = not (self.path / "state.db").exists()
        db = _writable(self.path / "state.db")
        db.execute("PRAGMA synchronous = OFF")
        if fresh:
            db.executescript(f"BEGIN; {SCHEMA} {_INDEXING} COMMIT; PRAGMA journal_mode = WAL;")
        return db

    def sql(self, script):
        with closing(self.connect()) as db:
            db.executescript(script)

    def written_by(self, release):
        """Give the store the schema version of "0.19", as it has at first, or of "0.22"."""
        self.sql(f"UPDATE schema_version SET version = {SCHEMA_VERSIONS[release]}")

    def add(self, table, **row):
        with closing(self.connect()) as db:
            return insert(db, table, **row)

    def session(self, id, **columns):
        self.add(
            "sessions", **{"id": id, "source": "cli", "started_at": time.time() - 60} | columns
        )

    def message(self, session_id, content, **columns):
        row = {"session_id": session_id, "content": content, "role": "user"}
        return self.add("messages", **row | {"timestamp": time.time()} | columns)


class Reply(NamedTuple):
    status: int
    headers: dict
    text: str


class Client:
    def __init__(self, context, policy=None, state=None, no_state=False):
        self.context, self.registry = context, Registry(context)
        self.app = App(self.registry, favorites_of(self.registry, state, no_state), policy)

    def request(self, url, method="GET", body=b"", headers=None):
        sent = {name.lower(): value for name, value in (headers or {}).items()}
        if body:
            sent.setdefault("content-length", str(len(body)))
        response = self.app.answer(Request(method, url, sent, lambda size: body[:size]))
        content = response.body if isinstance(response.body, bytes) else b"".join(response.body)
        return Reply(response.status, dict(response.headers), content.decode())

    def text(self, url):
        reply = self.request(url)
        assert reply.status == 200, f"{url} answered {reply.status}: {reply.text[-300:]}"
        return reply.text

    def json(self, url):
        return json.loads(self.text(url))

    def overview(self, url):
        return self.json(url)["overview"]["values"]

    def collection(self, url, key):
        page = self.json(url)
        found = {each["key"]: each for each in page.get("collections", page.get("sections"))}
        assert key in found, f"{url} has no collection {key!r}, only {found}"
        return found[key]

    def records(self, url, key):
        """Every record of a collection, after checking that its pages add up to its count."""
        page = self.collection(url, key)
        count, records = page["count"]["value"], list(page["records"])
        assert count is not None, page["notes"]
        while page["next"]:
            page = self.collection(page["next"], key)
            records += page["records"]
        assert len(records) == count, f"{url} {key}: count {count}, {len(records)} records"
        return records

    def by_id(self, url, key):
        return {record["id"]: record["values"] for record in self.records(url, key)}

    def settle(self):
        """From now on, a page waits for the scans that it shows."""
        self.registry.context.waits_for_scans = True

    def findings(self, kind=None):
        self.settle()
        found = self.records("/attention.json", "attention")
        return [each for each in found if kind in (None, each["values"]["kind"])]

    def refresh(self):
        """See an edit at once, rather than within five seconds."""
        self.registry.forget()


class Case(unittest.TestCase):
    """Gives each test `self.home`, and an environment that shows nothing of this machine."""

    maxDiff = None

    def setUp(self):
        known_secrets.forget()
        scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.tmp = Path(self.enterContext(scratch)).resolve()
        self.home = Home(self.tmp / "home")
        self.env = {"HOME": str(self.tmp / "nobody"), "TZ": "UTC"}
        self.env["HERMES_MANAGED_DIR"] = str(self.tmp / "managed")
        if not has_symbolic_links():
            self.skip_at("os.symlink", "symbolic links need a privilege, and Wine has none")
        if not hasattr(os, "mkfifo"):
            self.skip_at("os.mkfifo", "Windows has no named pipes in folders")

    def skip_at(self, function, reason):
        """A test runs as far as it can, and is skipped where it calls what this system lacks."""
        self.enterContext(mock.patch(function, create=True, side_effect=unittest.SkipTest(reason)))

    def context(self, path=None, now=time.time, **options):
        home = resolve_home(path or self.home.path, self.env)
        return Context(home, Options(**options), self.env, now)

    def portal(self, path=None, now=time.time, policy: Policy | None = None, **options):
        """A client over `self.home`. The options are those of `Options`, such as `vault=`."""
        return Client(self.context(path, now, **options), policy)

    def command(self, words):
        """What the portal suggests for `hermes -p WORDS` in `self.home`, on this system."""
        line = f"hermes -p {shell_line(shlex.split(words))}"
        if ON_WINDOWS:
            return f"$env:HERMES_HOME = '{self.home.path}'; {line}"
        return f"HERMES_HOME={self.home.path} {line}"

    def demo(self):
        return Client(build_demo(self.tmp / "demo", time.time()))

    def process_env(self):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("HERMES", "OBSIDIAN"))}
        return kept | self.env

    def run_module(self, module, *arguments, stdin=""):
        return subprocess.run(
            [sys.executable, "-m", module, *map(str, arguments)],
            input=stdin,
            env=self.process_env(),
            cwd=PROJECT,
            encoding="utf-8",
            capture_output=True,
            timeout=120,
        )
