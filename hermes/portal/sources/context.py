"""What every reader is handed: the home, the clock, the file door and the shared caches."""

import os
import sys
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import TypeVar, cast

from hermes.portal.sources.background import JobRunner, Steps, asked_at, finished
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, signature, version_of
from hermes.portal.sources.home import Home, Profile, other_profiles, user_home
from hermes.portal.sources.settings import Settings, parse_settings
from hermes.portal.sources.sqlite import Database, Store, open_store
from hermes.portal.text.controls import posix_word, powershell_text, shell_line, shell_word
from hermes.portal.text.urls import url

T = TypeVar("T")

_MAX_KEPT = 100_000
_TRUSTED_SECONDS = 2.0
_SCAN_WAIT_SECONDS = 2.0
SMALL_STORES_BYTES = 20_000_000
_OFTEN_WRITTEN = (
    *("state.db", "state.db-wal", "gateway_state.json", "state/gateway.heartbeat"),
    *("cron/ticker_heartbeat", "cron/jobs.json", "logs/agent.log", "logs/gateway.log"),
)


@dataclass(frozen=True)
class Options:
    """The command line's say in what is read."""

    profile: str | None = None
    all_profiles: bool = True
    vault: Path | None = None
    graph_db: Path | None = None
    demo: bool = False
    settings: Path | None = None


class Context:
    def __init__(
        self,
        home: Home,
        options: Options | None = None,
        env: Mapping[str, str] = os.environ,
        now: Callable[[], float] = time.time,
    ) -> None:
        self.home, self.options, self.env, self.now = home, options or Options(), env, now
        self.root = home.root
        self.files = Files(home, self.profiles, self.options.vault or _named_vault(env))
        self.default_profile = self.options.profile or home.named_profile
        # With no later request to show a scan's result, a view waits for it.
        self.waits_for_scans = False
        self.skips_long_reads = False  # for doctor, and for the listing at start-up
        self.only_findings = False  # for `check` and `digest`, which read each source once
        self.period_start = 0.0  # of a digest: a scan skips what is older, unless a rule needs it
        self.spend_start = 0.0  # of both: no finding needs older spend
        self.jobs = JobRunner()
        self.cache = Cache(_MAX_KEPT, now, self.jobs)
        # Apart, so that many files never push out a snapshot or a scan.
        self._parsed = Cache(_MAX_KEPT)
        self._looked: dict[str, tuple[float, object]] = {}
        self._profiles_folder = str(self.root / "profiles")
        self._settings_path = self.options.settings or self.root / "portal" / "settings.toml"

    def settings(self) -> Settings:
        """The operator's settings as they are now. It never raises."""
        return self._once_a_request("settings", self._settings)

    def profiles(self) -> list[Profile]:
        """Those of the first home, then those of each further one that is there."""
        return list(self._once_a_request("profiles", self._profiles))

    def is_small(self) -> bool:
        """A page of a small home waits until it is whole. A large home's fills in later."""

        def look() -> bool:
            stores = (signature(profile.store_path) for profile in self.profiles())
            return sum(store.size for store in stores if store) <= SMALL_STORES_BYTES

        return self.cache.get("is small", look, max_age=_TRUSTED_SECONDS)

    def _once_a_request(self, name: str, look: Callable[[], T]) -> T:
        """A page asks dozens of times, and each look at the disk would add up."""
        looked_at, value = self._looked.get(name, (0.0, None))
        if looked_at <= asked_at():
            self._looked[name] = _, value = time.perf_counter(), look()
        return cast(T, value)

    def _settings(self) -> Settings:
        path = self._settings_path

        def read() -> Settings:
            try:
                # Not `self.files`, which needs the settings to know the other homes.
                return parse_settings(Files(self.home), path, user_home(self.env), self.root)
            except Unreadable as error:
                optional = error.missing and not self.options.settings
                return Settings(path, problems=() if optional else (error.cause,))

        return self.cache.get("settings", read, version=version_of(path))

    def _profiles(self) -> list[Profile]:
        homes = self.settings().homes

        def find(before: list[Profile] | None) -> list[Profile]:
            others = (
                profile
                for home in homes
                if Home(home.root).found
                for profile in other_profiles(home)
            )
            if (found := [*self.home.profiles(), *others]) == before:
                return before
            self.files.credentials.forget()
            return found

        version = version_of(self._profiles_folder), homes
        return self.cache.update("profiles", find, version=version, max_age=_TRUSTED_SECONDS)

    def roots(self) -> list[Profile]:
        """The `default` profile of each home."""
        return [profile for profile in self.profiles() if profile.is_root]

    def time_of(self, profile: Profile) -> float:
        """The moment as of which a profile is judged: now, or for a copy its newest write."""
        if not profile.is_copy:
            return self.now()

        def newest() -> float:
            own = (other.path for other in self.profiles() if other.other == profile.other)
            marks = (signature(path / name) for path in own for name in _OFTEN_WRITTEN)
            return min(max((mark.modified for mark in marks if mark), default=inf), self.now())

        return self.cache.get(("newest write", profile.other), newest, max_age=_TRUSTED_SECONDS)

    def hermes_command(self, profile: Profile | str, *words: str) -> str:
        """A command to paste. It names the profile, and the home unless that is the usual one."""
        if isinstance(profile, str):
            profile = self.profile(profile) or Profile(profile, self.root / "profiles" / profile)
        own = shell_line(["-p", profile.own_name, *words])
        if profile.other and (command := profile.other.command):
            # ssh hands its words to a second shell, which would undo one level of quotes.
            remote = " ".join(map(posix_word, ["-p", profile.own_name, *words]))
            twice = command.split()[0] == "ssh" and "'" in remote
            return f"{command} {shell_word(remote) if twice else own}"
        root = profile.root.path
        if sys.platform == "win32" and not self.options.demo:
            # The variable outlasts the command, so the usual home is named too.
            return f"$env:HERMES_HOME = {powershell_text(str(root))}; hermes {own}"
        usual = root == user_home(self.env) / ".hermes" or self.options.demo
        return f"hermes {own}" if usual else f"HERMES_HOME={shell_word(str(root))} hermes {own}"

    def profile(self, name: str) -> Profile | None:
        return next((profile for profile in self.profiles() if profile.name == name), None)

    def store(self, path: Path) -> Store:
        """Raises `Unreadable` when the store is missing or may not be opened."""
        opened = partial(open_store, self.files, path)
        return self.cache.get(
            ("store", path), opened, version=_inode(path), max_age=_TRUSTED_SECONDS
        )

    def read_store(self, path: Path, key: Hashable, work: Callable[[Database], T]) -> T:
        """The result of one read, kept until the store's next commit. Raises `Unreadable`."""
        store = self.store(path)
        return self.cache.get((key, path), lambda: store.read(work), version=store.token())

    def href(self, domain: str, record_id: str | None, profile: str, **parameters: object) -> str:
        """An address in a domain that shows one profile, naming it unless it is the default."""
        named = None if profile == self.default_profile else profile
        return url(domain, record_id, profile=named, **parameters)

    def shared(self, key: Hashable, create: Callable[[], T]) -> T:
        """One object for each key, until a refresh."""
        return self.cache.get(key, create)

    def cached(self, path: Path, parse: Callable[[Files, Path], T]) -> T:
        """The result of `parse(files, path)`, kept until the file changes. Errors are not kept."""
        version = version_of(path) or object()
        return self._parsed.get((path, parse), lambda: parse(self.files, path), version=version)

    def catch_up(
        self,
        key: Hashable,
        work_left: Callable[[], Callable[[], Steps] | None],
        is_small: bool,
        share: float = 1,
        is_first: bool = False,
    ) -> bool:
        """The one way to run a scan in the background. False while it is still behind.

        `work_left` gives the steps that remain, if any. A request waits for a small scan, so that
        its page is whole at once. In a large home it waits for no first pass, as there are many.
        """
        if is_first and not self.is_small():
            is_small = False
        patience = None if self.waits_for_scans else _SCAN_WAIT_SECONDS if is_small else 0.0
        for _ in range(2):  # a pass that was under way may have begun too early
            if not (steps := work_left()):
                break
            if self.skips_long_reads and not is_small:
                return False
            if self.only_findings:  # there is no request to give way to
                list(steps())
                break
            job = self.jobs.start(key, steps, share)
            if not finished(job, patience) or isinstance(job.exception(), CancelledError):
                return False
            job.result()
        return True

    def forget(self) -> None:
        self.jobs.cancel_all()
        self.cache.clear()
        self._looked.clear()
        self._parsed.clear()


def _named_vault(env: Mapping[str, str]) -> Path | None:
    named = env.get("HERMES_VAULT") or env.get("OBSIDIAN_VAULT_PATH")
    return Path(named.strip()).expanduser().absolute() if named else None


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except (OSError, ValueError):
        return None


_MANY_PATHS, _REST_SECONDS = 200, 1.0


class Watch:
    """The paths that a scan looked at, each as it was just before the look."""

    def __init__(self) -> None:
        self.stamps: dict[str, int | None] = {}

    def __call__(self, path: Path | str) -> int | None:
        """Note a path. Its stamp is None when it is too fresh to be trusted."""
        found = signature(path)
        # One number in place of four, since there may be tens of thousands.
        stamp = self.stamps[str(path)] = None if found and found.is_fresh else hash(found or ())
        return stamp

    def unchanged(self) -> bool:
        return all(stamp == hash(signature(path) or ()) for path, stamp in self.stamps.items())


def watched(context: Context, key: Hashable, scan: Callable[[Watch, T | None], T]) -> T:
    """`scan` is given its last result, to keep parts of. A big tree is checked once a second."""

    def renewed(before: tuple[Watch, T] | None) -> tuple[Watch, T]:
        if before and before[0].unchanged():
            return before
        watch = Watch()
        return watch, scan(watch, before[1] if before else None)

    last = context.cache.peek(key)
    rest = _REST_SECONDS if last and len(last[0].stamps) > _MANY_PATHS else 0.0
    return context.cache.update(key, renewed, max_age=rest)[1]
