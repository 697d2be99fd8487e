"""The command line: serve, or one of the `COMMANDS`."""

import argparse
import errno
import io
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn, TextIO

from hermes import __version__
from hermes.portal.domains import Registry
from hermes.portal.query import SINCE_FORMS, BadQuery
from hermes.portal.render.as_json import to_json
from hermes.portal.render.as_text import lines_text, overviews_text
from hermes.portal.server.guards import Request
from hermes.portal.server.handler import DEFAULT_HOST, DEFAULT_PORT, favorites_of, serve
from hermes.portal.server.routes import App
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context, Options
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import resolve_home
from hermes.portal.text.controls import printable, terminal_safe
from hermes.portal.text.mask import mask
from hermes.portal.text.times import UTC_ZONE, since_moment

INCOMPLETE = 3  # the exit code when a source could not be read
_NOT_WITH_AGAINST = ("ignore", "since", "changed_since", "chat")
COMMANDS = {
    "get": "print any view, with no server",
    "check": "print what needs attention; exit 1 on any error",
    "digest": "print findings, work done and spend, as one chat message",
    "doctor": "check that Hermes's files have the expected format; exit 1 if not",
    "run": "run a skill, and exit with its code",
    "shell": "open the hermes> prompt",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


class _Failure(Exception):
    """Something that the user can put right; it is printed as one line."""


def parser_for(command: str) -> argparse.ArgumentParser:
    listed = "".join(f"\n  {name:8}{does}" for name, does in COMMANDS.items())
    parser = _Parser(
        prog=f"hermes-portal {command}".strip(),
        description=COMMANDS.get(command, "A read-only web view of a Hermes Agent home."),
        epilog=None if command else f"commands, as the first argument:{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--hermes-home", metavar="PATH", help="a root or a profile (default: $HERMES_HOME)")
    add("--profile", metavar="NAME", help="the profile to show first; narrows the skill roots")
    add(
        "--all-profiles",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="read the skills of every profile",
    )
    add("--vault", metavar="PATH", type=_path, help="an Obsidian vault (default: $HERMES_VAULT)")
    add("--graph-db", metavar="PATH", type=_path, help="a code-review-graph store")
    add("--settings", metavar="PATH", type=_path, help="default: portal/settings.toml in the root")
    add("--demo", action="store_true", help="show a made-up home instead")
    if command in ("", "get"):
        add("--state", metavar="PATH", type=_path, help="the favourites file")
        add("--no-state", action="store_true", help="write nothing at all")
    if command == "get":
        add("path", metavar="PATH", help="an address such as /usage.json?days=7")
    elif command == "digest":
        add("--since", metavar="WHEN", type=_since, default="24h", help=f"{SINCE_FORMS} (24h)")
    elif command:
        add("--json", action="store_true", help="print JSON")
    if command == "check":
        add(
            "--ignore",
            metavar="KIND",
            action="append",
            default=[],
            help="skip a kind or key; repeats",
        )
        add("--since", metavar="WHEN", type=_since, help=f"only since {SINCE_FORMS}")
        add("--fail-on", choices=("error", "warning"), default="error", help="default: %(default)s")
        add("--changed-since", metavar="FILE", type=_path, help="an earlier check --json")
        add("--chat", action="store_true", help="write for a person, as one chat message")
        add("--against", metavar="X", help="compare with a snapshot, a backup or a profile instead")
    elif command == "doctor":
        add("--quiet", action="store_true", help="print nothing; only set the exit code")
    elif not command:
        add("--host", default=DEFAULT_HOST, help="the address to bind (default: %(default)s)")
        add("--port", type=_port, default=DEFAULT_PORT, help="0 picks one (default: %(default)s)")
        add(
            "--allow-host",
            metavar="NAME",
            action="append",
            default=[],
            help="also answer to this name; repeats",
        )
        add(
            "--allow-user",
            metavar="NAME",
            type=_user,
            action="append",
            default=[],
            help="also answer this user of the machine; repeats",
        )
        add("--base-path", metavar="PATH", type=_base_path, default="", help="such as /portal")
        add("--open", action="store_true", help="open a browser")
        add("--list", action="store_true", help="print each domain's count and sources, and exit")
        add("--version", action="version", version=f"hermes-portal {__version__}")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    command = words.pop(0) if words and words[0] in COMMANDS else ""
    if command in ("shell", "run"):
        from hermes.cli import shell

        return shell.main(words) if command == "shell" else shell.run_once(words)
    parser = parser_for(command)
    arguments = parser.parse_args(words)
    compares = command == "check" and arguments.against is not None
    if compares and any(getattr(arguments, name) for name in _NOT_WITH_AGAINST):
        parser.error("--against cannot be used with --ignore, --since, --changed-since or --chat")
    run: dict[str, Callable[[Registry, argparse.Namespace], int]]
    run = {"": _serve, "get": _get, "check": _check, "digest": _digest, "doctor": _doctor}
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", encoding=None if stream.isatty() else "utf-8")
    try:
        with ExitStack() as cleanup:
            # Being terminated must remove the demo and any private copy too, as Ctrl-C does.
            with suppress(ValueError):
                before = signal.signal(signal.SIGTERM, signal.default_int_handler)
                cleanup.callback(signal.signal, signal.SIGTERM, before)
            return run[command](_registry(arguments, cleanup), arguments)
    except (_Failure, Unreadable, BadQuery) as failure:
        print(printable(mask(f"error: {failure}")), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _print(text: str | bytes, out: TextIO | None = None) -> bool:
    """False once nobody reads any more, as after `| head`. That changes no exit code."""
    if not (out := out or sys.stdout):  # as under pythonw
        return False
    try:
        out.write(text) if isinstance(text, str) else out.buffer.write(text)
        out.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())
        if error.errno in (errno.EPIPE, errno.EINVAL):  # the second is how Windows says it
            return False
        raise _Failure(f"the output cannot be written: {error.strerror}") from None
    return True


def _registry(arguments: argparse.Namespace, cleanup: ExitStack) -> Registry:
    if arguments.demo:
        import tempfile

        from hermes.portal.demo import build_demo

        scratch = tempfile.TemporaryDirectory(prefix="hermes-demo-", ignore_cleanup_errors=True)
        context = build_demo(Path(cleanup.enter_context(scratch)), time.time(), arguments.profile)
    else:
        options = Options(
            arguments.profile,
            arguments.all_profiles,
            arguments.vault,
            arguments.graph_db,
            settings=arguments.settings,
        )
        context = Context(resolve_home(arguments.hermes_home, os.environ), options)
    if arguments.profile and not context.profile(arguments.profile):
        names = ", ".join(profile.name for profile in context.profiles())
        raise _Failure(f"{context.root} has no profile {arguments.profile!r}, only {names}")
    return Registry(context)


def _serve(registry: Registry, arguments: argparse.Namespace) -> int:
    if arguments.list:
        _print(overviews_text((domain.key, domain.overview()) for domain in registry))
        return 0
    return serve(
        registry,
        arguments.host,
        arguments.port,
        state=arguments.state,
        no_state=arguments.no_state,
        allow_hosts=arguments.allow_host,
        open_browser=arguments.open,
        base_path=arguments.base_path,
        allow_users=arguments.allow_user,
    )


def _get(registry: Registry, arguments: argparse.Namespace) -> int:
    app = App(registry, favorites_of(registry, arguments.state, arguments.no_state))
    request = Request("GET", "/" + arguments.path.removeprefix("/"))
    registry.context.waits_for_scans = True
    response = app.answer(request)
    out = sys.stdout if response.status < 400 else sys.stderr
    for piece in [response.body] if isinstance(response.body, bytes) else response.body:
        if not _print(terminal_safe(piece.decode()).encode(), out):
            break
    said = [f"warning: the parameter {name} was ignored" for name in response.ignored]
    said += [f"error: incomplete: {gap}" for gap in response.incomplete]
    _print(lines_text(map(mask, said)), sys.stderr)
    return 1 if response.status >= 400 else INCOMPLETE if response.incomplete else 0


def _check(registry: Registry, arguments: argparse.Namespace) -> int:
    from hermes.portal.check import check, read_earlier

    earlier = read_earlier(arguments.changed_since) if arguments.changed_since else None
    if not (earlier and earlier.files):  # else a home that has gone is a finding, told once
        _require_home(registry.context)
    if arguments.against is not None:
        text, document, failed, incomplete = _compare(registry.context, arguments.against)
    else:
        ignore = [name.strip() for given in arguments.ignore for name in (given, *given.split(","))]
        text, document, failed, incomplete = check(
            registry,
            earlier,
            since=arguments.since or "",
            ignore=ignore,
            fail_on=arguments.fail_on,
            chat=arguments.chat,
        )
    # The text comes first, so that a full disk can still be told of.
    if arguments.json and (earlier or arguments.chat):
        _print(text, sys.stderr)
    _print(terminal_safe(document) if arguments.json else text)
    return 1 if failed else INCOMPLETE if incomplete else 0


def _compare(context: Context, name: str) -> tuple[str, str, bool, bool]:
    from hermes.portal.check import outcome_against
    from hermes.portal.domains.agents.comparison.views import choices_note, find_pairing

    profile = context.profile(context.default_profile) or context.roots()[0]
    if not (pairing := find_pairing(context, profile, name)):
        raise _Failure(choices_note(context, profile, name))
    return outcome_against(context, pairing)


def _digest(registry: Registry, arguments: argparse.Namespace) -> int:
    """It exits 0 whatever it tells of, or Hermes would send an error in its place."""
    from hermes.portal.pages.attention import gather
    from hermes.portal.pages.digest import digest_text

    _require_home(registry.context)
    context = registry.context
    context.period_start = since_moment(arguments.since, context.now(), zone_of(context)) or 0.0
    context.only_findings = True
    kept = gather(registry, since=arguments.since, lasting=True).findings
    _print(digest_text(registry, kept, arguments.since))
    return 0


def _require_home(context: Context) -> None:
    if not context.home.found:
        raise _Failure(f"no Hermes home was found at {' or '.join(map(str, context.home.tried))}")
    context.waits_for_scans = True


def _doctor(registry: Registry, arguments: argparse.Namespace) -> int:
    from hermes.portal import doctor

    registry.context.skips_long_reads = True
    report = doctor.examine(registry)
    if not arguments.quiet:
        text = (
            to_json(doctor.report_document(report))
            if arguments.json
            else doctor.report_text(report)
        )
        _print(terminal_safe(text))
    return 0 if report.ok else 1


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _since(text: str) -> str:
    if since_moment(text, 0, UTC_ZONE) is None:
        raise argparse.ArgumentTypeError(f"must be {SINCE_FORMS}, not {text!r}")
    return text


def _base_path(text: str) -> str:
    path = f"/{text.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", path, re.ASCII):
        raise argparse.ArgumentTypeError(f"must be a path such as /portal, not {text!r}")
    return path


def _user(text: str) -> int:
    if text.isascii() and text.isdigit():
        return int(text)
    with suppress(ImportError, KeyError, ValueError):
        import pwd  # Windows has none

        return pwd.getpwnam(text).pw_uid
    if os.name == "nt":
        raise argparse.ArgumentTypeError("on Windows, other users need HERMES_PORTAL_PASSWORD")
    raise argparse.ArgumentTypeError(f"this machine has no user named {text!r}")


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 65_536):
        raise argparse.ArgumentTypeError(f"must be a number from 0 to 65535, not {text!r}")
    return int(text)
