"""The thin `http.server` layer: bind the port, and pass requests to `App.answer`."""

import errno
import os
import socket
import socketserver
import struct
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from hermes.portal.domains import Domain, Registry, default_registry
from hermes.portal.domains.base import figure_in
from hermes.portal.render.as_json import to_json
from hermes.portal.render.as_text import lines_text
from hermes.portal.server.guards import Policy, Request, Response, respond
from hermes.portal.server.routes import App
from hermes.portal.sources.background import Steps, any_active
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.machine import peer_user
from hermes.portal.state import Favorites
from hermes.portal.text.controls import printable
from hermes.portal.text.mask import mask
from hermes.portal.text.times import UTC_ZONE

IDLE_SECONDS = 30.0
MAX_CONNECTIONS = 128
_CHUNK_BYTES = 64_000
_RESET = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)


class Server(socketserver.ThreadingTCPServer):
    """When full, it drops the connection that has kept it waiting longest."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # on Windows it would share a taken port
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, app: App, host: str, port: int) -> None:
        self.app = app
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._lock = threading.Lock()
        self._waiting_since: dict[socket.socket, float | None] = {}
        super().__init__((host, port), Handler)

    @property
    def url(self) -> str:
        host, port = str(self.server_address[0]), self.server_address[1]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def mark(self, connection: socket.socket, waiting: bool) -> None:
        with self._lock:
            if connection in self._waiting_since:
                self._waiting_since[connection] = time.monotonic() if waiting else None

    def verify_request(self, request: Any, _client_address: Any) -> bool:
        with self._lock:
            if len(self._waiting_since) >= MAX_CONNECTIONS:
                idle = {link: since for link, since in self._waiting_since.items() if since}
                if not idle:
                    reason = f"all {MAX_CONNECTIONS} connections are busy; try again\n"
                    busy = respond(reason, "text/plain", HTTPStatus.SERVICE_UNAVAILABLE)
                    with suppress(OSError):
                        request.send(_head(busy, close=True) + reason.encode())
                    return False
                oldest = min(idle, key=idle.__getitem__)
                del self._waiting_since[oldest]
                with suppress(OSError):
                    oldest.shutdown(socket.SHUT_RDWR)
            self._waiting_since[request] = time.monotonic()
        return True

    def close_request(self, request: Any) -> None:
        with self._lock:
            self._waiting_since.pop(request, None)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that left is no fault
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def setup(self) -> None:
        super().setup()
        self.connection.settimeout(IDLE_SECONDS)
        checks_users = self.server.app.policy.checks_users
        self._user = peer_user(self.connection) if checks_users else None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("do_"):  # every method goes to the app, which refuses the unknown
            return self._answer
        raise AttributeError(name)

    def handle_expect_100(self) -> bool:
        return True  # it is answered once the guards have passed

    def _answer(self) -> None:
        if self.headers.defects:
            self.send_error(HTTPStatus.BAD_REQUEST, "a header is malformed")
            return
        # A repeated header is joined, so a second Host or Content-Length fails its guard.
        headers = {name.lower(): ", ".join(self.headers.get_all(name, ())) for name in self.headers}
        target = self.path.encode("latin-1").decode("utf-8", "replace")  # as curl sends it
        self._unread = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
        self.server.mark(self.connection, waiting=False)
        request = Request(self.command, target, headers, self._read_body, self._user)
        response = self.server.app.answer(request)
        self.close_connection |= self._unread or "transfer-encoding" in headers
        self._send(response)
        if self._unread:
            self._drain()
        if not self.server.app.policy.on_loopback:
            line = f"{self.client_address[0]} {self.command} {target[:500]} {response.status:d}"
            print(time.strftime("%F %T"), printable(mask(line)), file=sys.stderr, flush=True)

    def _read_body(self, size: int) -> bytes:
        self.server.mark(self.connection, waiting=True)
        try:
            if self.headers.get("expect", "").lower() == "100-continue":
                self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = self.rfile.read(size)
        except OSError:
            return b""
        self.server.mark(self.connection, waiting=False)
        self._unread = len(body) < size
        return body

    def _send(self, response: Response) -> None:
        self.server.mark(self.connection, waiting=True)
        self._chunked = self.request_version == "HTTP/1.1"
        self.close_connection |= not self._chunked
        head = _head(response, self.close_connection, self._chunked)
        if self.command == "HEAD":
            self.wfile.write(head)
        elif isinstance(response.body, bytes):
            self.wfile.write(head + response.body)
        else:
            self.wfile.write(head)
            self._stream(response.body)

    def _stream(self, body: Iterable[bytes]) -> None:
        pending = bytearray()
        try:
            for piece in body:
                pending += piece
                if len(pending) >= _CHUNK_BYTES:
                    self._chunk(pending)
        except Unreadable as error:
            print(printable(mask(f"error: an export stopped: {error}")), file=sys.stderr)
            # A reset, since to an HTTP/1.0 client an ordinary close would mean "complete".
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
            self.connection.close()
            self.close_connection = True
            return
        if pending:
            self._chunk(pending)
        self._chunk(pending)

    def _chunk(self, data: bytearray) -> None:
        self.server.mark(self.connection, waiting=True)
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), bytes(data)) if self._chunked else data)
        data.clear()

    def _drain(self) -> None:
        """Closing with unread input resets the connection, and the refusal could be lost."""
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(0.5)
            for _ in range(256):
                if not self.connection.recv(_CHUNK_BYTES):
                    break

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """Refuse a request that could not be parsed, with the same headers as any other."""
        reason = printable(mask(explain or message or HTTPStatus(code).phrase, 200))
        self.close_connection = True
        self._send(respond(to_json({"ok": False, "error": reason}), "application/json", code))
        self._drain()

    def log_message(self, *_arguments: Any) -> None:
        """The base class would log every idle socket that times out."""


def _head(response: Response, close: bool, chunked: bool = False) -> bytes:
    headers = dict(response.headers)
    if isinstance(response.body, bytes):
        headers["Content-Length"] = str(len(response.body))
    elif chunked:
        headers["Transfer-Encoding"] = "chunked"
    if close:
        headers["Connection"] = "close"
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    status = HTTPStatus(response.status)
    return f"HTTP/1.1 {status.value} {status.phrase}\r\n{lines}\r\n".encode("latin-1")


DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8087
_HEAD_START_SECONDS = 0.03  # for a request that is already waiting
_FIRST_REQUEST_SECONDS = 3.0
_M_ARENA_MAX = -8
PASSWORD_VARIABLE = "HERMES_PORTAL_PASSWORD"


def favorites_of(registry: Registry, state: str | Path | None, no_state: bool) -> Favorites:
    context = registry.context
    path = Path(state).expanduser().absolute() if state else context.root / "portal" / "state.json"
    if no_state:
        return Favorites(None, context.files, context.now)
    # The real path, so that a link to the file stays a link.
    real = Path(os.path.realpath(path)) if path.is_symlink() else path
    return Favorites(real, context.files, context.now, None if state else context.root)


def serve(
    registry: Registry | None = None,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    *,
    state: str | Path | None = None,
    no_state: bool = False,
    allow_hosts: Sequence[str] = (),
    open_browser: bool = False,
    base_path: str = "",
    allow_users: Sequence[int] = (),
) -> int:
    """Serve until Ctrl-C and return an exit code."""
    registry = registry or default_registry()
    users = frozenset([*_owner(registry.context.root), *allow_users])
    policy = Policy(host, allow_hosts, os.environ.get(PASSWORD_VARIABLE, ""), base_path, users)
    app = App(registry, favorites_of(registry, state, no_state), policy)
    try:
        server = Server(app, host, port)
    except (OSError, OverflowError, TypeError) as error:
        taken = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "it is in use; choose another with --port" if taken else str(error)
        print(f"error: cannot listen on {host} port {port}: {cause}", file=sys.stderr)
        return 1
    _one_heap()
    with server, suppress(KeyboardInterrupt):
        _announce(app, address := server.url + base_path)
        registry.starting = True
        registry.context.jobs.start("startup", lambda: _warm_up(registry, address, open_browser))
        server.serve_forever(poll_interval=1.0)
    return 0


def _owner(home: Path) -> list[int]:
    try:
        return [home.stat().st_uid]
    except OSError:
        return []


def _one_heap() -> None:
    """With glibc's heap for each thread, the scans leave the portal a fifth larger."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _announce(app: App, url: str) -> None:
    context, refusal = app.registry.context, app.favorites.why_not_writable()
    home = "a made-up demo home" if context.options.demo else context.root
    print(f"Hermes Portal is at {url}, showing {home}.")
    writes = f"Nothing is written: {refusal}." if refusal else ""
    print(writes or f"The only file it may write is {app.favorites.path}.", flush=True)
    if not context.home.found:
        tried = " or ".join(map(str, context.home.tried))
        advice = "Use --hermes-home PATH, or try --demo."
        print(f"\nNo Hermes home was found at {tried}. {advice}", flush=True)
    if not app.policy.on_loopback:
        who = "with the password" if app.policy.password else f"({PASSWORD_VARIABLE} is not set)"
        print(
            f"warning: anyone who can reach {app.policy.host} {who} can read every conversation, "
            "memory, log and note in this home, over plain HTTP.",
            file=sys.stderr,
        )


def _warm_up(registry: Registry, url: str, open_browser: bool) -> Steps:
    """Reading each domain for the listing also warms it, while the server already answers."""
    time.sleep(_HEAD_START_SECONDS)
    give_up = time.monotonic() + _FIRST_REQUEST_SECONDS
    try:
        for key in registry.keys:
            # An import is too long a step to share the interpreter with the first request.
            while any_active() and time.monotonic() < give_up:
                time.sleep(0.01)
            yield
            registry[key]
    finally:
        registry.starting = False
    if open_browser:
        import webbrowser

        webbrowser.open(url)
    if not registry.context.home.found:
        return
    lines = []
    registry.context.skips_long_reads = True
    try:
        for domain in registry:
            yield
            lines.append(_domain_line(domain))
    finally:
        registry.context.skips_long_reads = False
    with suppress(OSError, ValueError):  # nobody is reading our output any more
        print(f"\n{lines_text(lines)}\nOpen {url} in a browser. Ctrl-C stops it.", flush=True)


def _domain_line(domain: Domain) -> str:
    overview = domain.overview()
    figure = figure_in(domain, overview)
    said = f"{figure.label}: {figure.text(UTC_ZONE)}"
    if overview.count.value is None:
        said = "cannot be read" if overview.incomplete else "none yet"
    elif figure.key == "count":
        said = figure.text(UTC_ZONE)
    return f"  {domain.title:<11} {said}"
