"""Bind the port, say what is served, and serve until stopped."""

import errno
import gc
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hermes.portal.domains import Registry, default_registry
from hermes.portal.model import Collection
from hermes.portal.render.as_text import overviews_text
from hermes.portal.server.guards import Policy
from hermes.portal.server.handler import Server
from hermes.portal.server.routes import App
from hermes.portal.sources.active_requests import any_active
from hermes.portal.sources.background import Steps
from hermes.portal.state import Favorites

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
    # A request takes the interpreter back from background work after this long, not after 5 ms.
    sys.setswitchinterval(0.0005)
    gc.freeze()
    _one_heap()
    gc.set_threshold(20_000, 20, 50)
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
    """glibc gives each thread a heap of its own, and what one frees the others cannot use."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _announce(app: App, url: str) -> None:
    context, refusal = app.registry.context, app.favorites.why_not_writable()
    shown = "a made-up demo home" if context.options.demo else context.root
    print(f"Hermes Portal is at {url}, showing {shown}. Ctrl-C stops it.")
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
    overviews: list[tuple[str, Collection]] = []
    registry.context.skims = True
    try:
        for domain in registry:
            yield
            overviews.append((domain.key, domain.overview()))
    finally:
        registry.context.skims = False
    listing = overviews_text(overviews)
    with suppress(OSError, ValueError):  # nobody is reading our output any more
        print(f"\n{listing}\nOpen {url}", flush=True)
