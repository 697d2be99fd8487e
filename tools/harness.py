"""What the tools share: a real portal process on a free loopback port, and a crawler for it.

Importing this module also puts the checkout on `sys.path`, so a tool can import `hermes`.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from html import unescape
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

PROJECT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(PROJECT))

LOOPBACK = "127.0.0.1"
NO_ANSWER = 599  # the status given to a request whose connection broke
_COMMAND = (sys.executable, "-m", "hermes.portal")
_ANNOUNCED_PORT = re.compile(rf"http://{re.escape(LOOPBACK)}:(\d+)\D")
_LINK = re.compile(r' (?:href|src)="(/[^"#]*)')
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Reply:
    path: str
    status: int
    content_type: str
    text: str
    linked_from: str = ""


@dataclass(frozen=True)
class Portal:
    port: int
    pid: int
    log: Path  # all that it has printed

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def get(self, path: str, linked_from: str = "") -> Reply:
        try:
            with closing(HTTPConnection(LOOPBACK, self.port, timeout=_PATIENCE_SECONDS)) as link:
                link.request("GET", path)
                answer = link.getresponse()
                kind = answer.getheader("Content-Type", "").partition(";")[0]
                return Reply(path, answer.status, kind, answer.read().decode(), linked_from)
        except (OSError, HTTPException) as error:
            return Reply(path, NO_ANSWER, "", repr(error), linked_from)

    def json(self, path: str) -> Any:
        reply = self.get(path)
        if reply.status != 200:
            raise RuntimeError(f"{path} answered {reply.status}: {reply.text[:300]}")
        return json.loads(reply.text)

    def settle(self) -> None:
        """Wait until no background scan is running."""
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while self.json("/attention.json")["collections"][0]["values"]["pending"]:
            if time.monotonic() > give_up:
                raise RuntimeError(f"the scans were still running after {_PATIENCE_SECONDS} s")
            time.sleep(0.05)


def environment(changes: Mapping[str, str] | None = None) -> dict[str, str]:
    """This environment, without the settings that would point a portal at a real home."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("HERMES", "OBSIDIAN"))}
    return kept | dict(changes or {})


def run_portal(
    *arguments: object, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run a command that ends by itself, such as `doctor`."""
    return subprocess.run(
        [*_COMMAND, *map(str, arguments)],
        cwd=PROJECT,
        env=environment(env),
        encoding="utf-8",
        capture_output=True,
        timeout=_PATIENCE_SECONDS,
    )


@contextmanager
def serving(*arguments: object, env: Mapping[str, str] | None = None) -> Iterator[Portal]:
    """Start a portal with these flags, and stop it afterwards."""
    command = [*_COMMAND, "--host", LOOPBACK, "--port", "0", *map(str, arguments)]
    with tempfile.TemporaryDirectory(prefix="hermes-tool-") as folder:
        log = Path(folder, "portal.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                command, cwd=PROJECT, env=environment(env), stdout=output, stderr=output
            )
        try:
            yield Portal(_announced_port(process, log), process.pid, log)
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _announced_port(process: subprocess.Popen[bytes], log: Path) -> int:
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while not (found := _ANNOUNCED_PORT.search(said := log.read_text("utf-8", "replace"))):
        if process.poll() is not None or time.monotonic() > give_up:
            raise RuntimeError(f"the portal did not start:\n{log.read_text('utf-8', 'replace')}")
        time.sleep(0.002 if not said else 0.02)
    return int(found[1])


def crawl(portal: Portal, start: Iterable[str] = ("/",), alike: int = 2) -> Iterator[Reply]:
    """Follow every link of every page, until each trait of an address was met `alike` times."""
    waiting = deque((path, "") for path in start)
    seen = {path for path, _ in waiting}
    visits: Counter[object] = Counter()
    while waiting:
        reply = portal.get(*waiting.popleft())
        yield reply
        links = _LINK.findall(reply.text) if reply.content_type == "text/html" else []
        for link in map(unescape, links):
            if link not in seen:
                seen.add(link)
                visits.update(traits := _traits(link))
                if any(visits[each] <= alike for each in traits):
                    waiting.append((link, reply.path))


def _traits(link: str) -> list[object]:
    """What decides which code answers an address. Each filter counts alone, not in every mix."""
    address = urlsplit(link)
    first, _, record = address.path[1:].partition("/")
    suffix = next((each for each in (".json", ".csv", ".md") if record.endswith(each)), "")
    page = first, suffix, bool(record), min(record.count("%2F"), 3), record[:1].isdigit()
    asked = parse_qsl(address.query)
    return [
        (page, bool(asked)),
        *((page, key, value if key in ("profile", "collection") else "") for key, value in asked),
    ]
