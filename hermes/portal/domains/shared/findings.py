"""Findings that any domain may raise, and those about lost files, settings and further homes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from hermes.portal.model import Finding
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import DEFAULT, Profile, exists
from hermes.portal.sources.sqlite import Database, sample
from hermes.portal.text.times import DAY, exact_time
from hermes.portal.text.values import as_mapping

_HELP = "/docs/settings"
_ADVICE = {
    "permission denied": "Let the portal's user read it, or run the portal as its owner.",
    "it is a link that leads nowhere": "Mount what the link points to, or correct the link.",
}
_USUAL_ADVICE = "Keep a copy of it as it is, then repair it."
# The files whose loss is a finding, and what that loss means.
_KEY_FILES = {
    "state.db": "The conversations and spend that it held are missing from every page.",
    "cron/jobs.json": "No scheduled job runs.",
    "config.yaml": "Hermes will start without your settings.",
}

# Not in the context's cache, which a refresh empties.
_seen: WeakKeyDictionary[Context, set[str]] = WeakKeyDictionary()


def unreadable_finding(error: Unreadable, profile: str, href: str) -> Finding:
    """The finding for a source that exists but cannot be read."""
    finding = Finding(
        "source_unreadable",
        "error",
        profile,
        f"{error.path.name} cannot be read",
        href,
        detail=f"{error.path}: {error.cause}.",
        fix=error.advice or _ADVICE.get(error.cause, _USUAL_ADVICE),
        subject=str(error.path),
        read_from=[error.path],
    )
    if not error.busy:
        return finding
    title = f"{error.path.name} is busy, and was not checked"
    return replace(finding, kind="source_busy", severity="info", title=title)


def seen_files(context: Context) -> set[str]:
    """Each key file that this process, or an earlier check, has seen: `<profile>:<file>`."""
    return _seen.setdefault(context, set())


def lost_files(context: Context) -> Iterator[Finding]:
    seen = seen_files(context)
    if seen and not context.home.found:
        cause = _why_no_home(context.root)
        advice = "Mount it again, or put it back where it was."
        finding = unreadable_finding(Unreadable(context.root, cause, advice=advice), DEFAULT, "/")
        yield replace(finding, title="The Hermes home cannot be read")
        return
    for label in list(seen):
        name = label.partition(":")[0]
        home, dot, _ = name.rpartition(".")
        if context.profile(f"{home}{dot}{DEFAULT}") and not context.profile(name):
            seen.discard(label)  # a new profile may take the name of a deleted one
    for profile in context.profiles():
        for name in _KEY_FILES:
            path, label = profile.path / name, f"{profile.name}:{name}"
            if exists(path):
                seen.add(label)
                continue
            earlier = "It was there at an earlier check." if label in seen else ""
            if (sign := _sign_of(context, profile, name) or earlier) and _is_gone(path):
                yield _lost_file(context, profile, name, sign)


def _is_gone(path: Path) -> bool:
    """Not merely behind a closed folder or a broken link, which its domain reports."""
    try:
        return all(entry.name != path.name for entry in entries(path.parent))
    except Unreadable as error:
        return error.missing


def _lost_file(context: Context, profile: Profile, name: str, sign: str) -> Finding:
    path = profile.path / name
    domain = {"state.db": "sessions", "cron/jobs.json": "cron"}.get(name)
    return Finding(
        "source_missing",
        "error",
        profile.name,
        f"{path.name} is gone",
        context.href(domain, None, profile.name) if domain else "/agents",
        f"{path} does not exist. {sign} {_KEY_FILES[name]}",
        fix="Put it back from a snapshot or a backup. If you removed it on purpose, add this "
        "finding's key to `ignore` in settings.toml.",
        subject=name,
        read_from=[path],
    )


def _sign_of(context: Context, profile: Profile, name: str) -> str:
    """What shows that a file existed. Copies of config.yaml hold keys, and are never opened."""
    folder = profile.path
    for snapshot in _names_in(folder / "state-snapshots")[::-1]:
        if exists(folder / "state-snapshots" / snapshot / name):
            return f"The snapshot {snapshot} has a copy."
    if name == "config.yaml":
        copies = _names_in(folder / "backups" / "config")
        return "backups/config has a copy." if any(c.startswith(name) for c in copies) else ""
    if name == "cron/jobs.json":
        return "Jobs have run here." if _jobs_have_run(context, folder / "cron") else ""
    for other in ("state.db-wal", "state.db-shm", "state.db-journal"):
        if exists(folder / other):
            return f"{other}, which goes with it, is still there."
    if any(other.startswith("session") for other in _names_in(folder / "sessions")):
        return "The folder sessions shows that there were conversations."
    with suppress(Unreadable):
        gateway = as_mapping(context.cached(folder / "gateway_state.json", Files.read_json))
        if as_mapping(gateway.get("session_store")).get("status") == "ok":
            return "The gateway has opened it before."
    return ""


def _jobs_have_run(context: Context, cron: Path) -> bool:
    if any(_names_in(cron / "output" / job) for job in _names_in(cron / "output")):
        return True
    try:
        return context.read_store(cron / "executions.db", "has runs", _has_runs)
    except Unreadable:
        return False


def _has_runs(db: Database) -> bool:
    return any(sample(db, "executions", "", [], 1))


def _names_in(folder: Path) -> list[str]:
    try:
        return [entry.name for entry in entries(folder)]
    except Unreadable:
        return []


def home_findings(context: Context) -> Iterator[Finding]:
    settings, roots = context.settings(), context.roots()
    for problem in settings.problems:
        yield Finding(
            "settings_invalid",
            "warning",
            DEFAULT,
            f"{settings.path.name}: {problem}",
            _HELP,
            "" if settings.is_read else "None of its settings is used.",
            fix=f"Correct {settings.path}. An edit applies at once.",
            subject=problem.partition(", not ")[0] if settings.is_read else "the whole file",
            read_from=[settings.path],
        )
    for root in roots:
        try:
            entries(root.path / "profiles")
        except Unreadable as error:
            if not error.missing:
                yield unreadable_finding(error, root.name, "/agents")
        if root.other and context.now() - (written := context.time_of(root)) > DAY:
            yield Finding(
                "copy_stale",
                "warning",
                root.name,
                f"The copy of the home {root.other.name} has not changed for over a day",
                _HELP,
                "It is judged as of its newest write, so later trouble does not show.",
                written,
                "Check what syncs it, and that Hermes runs on that machine.",
                subject=root.other.name,
                read_from=[settings.path],
            )
    present = {root.other for root in roots}
    for home in (home for home in settings.homes if home not in present):
        yield Finding(
            "source_unreadable",
            "error",
            f"{home.name}.{DEFAULT}",
            f"The home {home.name} cannot be read",
            _HELP,
            f"{home.root}: {_why_no_home(home.root)}. Every figure leaves it out.",
            fix=f"Mount or sync it, or correct homes.{home.name}.path in {settings.path}.",
            subject=home.name,
            read_from=[home.root],
        )
    yield from lost_files(context)


def _why_no_home(root: Path) -> str:
    try:
        entries(root)
    except Unreadable as error:
        return error.cause
    return "it holds none of Hermes's files"


def home_notes(context: Context, profile: str) -> tuple[list[str], list[str]]:
    """For a view of one profile or of `*`: the homes that it lacks, and the copies in it."""
    lacking, copies = list[str](), list[str]()
    for home in context.settings().homes:
        if profile != "*" and not profile.startswith(f"{home.name}."):
            continue
        if not (root := context.profile(f"{home.name}.{DEFAULT}")):
            lacking.append(f"The home {home.name} ({home.root}) cannot be read, and is left out.")
        elif home.copy:
            written = exact_time(context.time_of(root), zone_of(context))
            copies.append(f"{home.name} is a copy, as of {written}.")
    return lacking, copies
