"""Know the files that hold credentials, so that no link can lead a reader into one."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path, PurePath

from hermes.portal.sources.home import Home, Profile

_NAMES = re.compile(
    r"\.env(?:\..*)?|\.envrc|\.op\.env|auth\.(?:json|lock)|credentials|\.git-credentials"
    r"|(?:\.anthropic_oauth|nous_auth|google_(?:token|oauth_pending|client_secret)|slack_tokens"
    r"|webhook_subscriptions|bws_cache|feishu_comment_pairing|honcho|mem0|processes"
    r"|request_dump_.*)\.json|vault\.key|vault\.json\.enc"
    r"|\.?npmrc|\.copilot_jwt\.json|teams_pipeline_store\.json|google_chat_user_.*"
    r"|photon-sidecar\.json|(?:config\.yaml|auth\.json)\..+",
    re.I | re.S,
)
_FOLDERS = (
    *("auth", "credentials", "mcp-tokens", "pairing", "platforms", "home", "pastes"),
    *("whatsapp/session", "matrix/store", "weixin/accounts", "hindsight/config.json"),
    *("webapp", "proxy/ca.key", "browser_auth", "browser_profiles", "chrome-debug"),
)
_A_HOME = r"(?:profiles/[^/]+/)?(?:state-snapshots/[^/]+/)?"
_IN_FOLDERS = re.compile(rf"{_A_HOME}(?:{'|'.join(map(re.escape, _FOLDERS))})(?:/|$)", re.I)
_CONFIG = re.compile(rf"{_A_HOME}config\.yaml", re.I)
_RECHECK_SECONDS = 2.0


def is_credential(relative: PurePath) -> bool:
    """Judge a path relative to a home, such as a member of a backup."""
    return bool(_NAMES.fullmatch(relative.name) or _IN_FOLDERS.match(relative.as_posix()))


class Credentials:
    """Judges a file by its name, by where it really lies, and by its inode (for hard links)."""

    def __init__(self, home: Home, profiles: Callable[[], list[Profile]]) -> None:
        self._home, self._profiles = home, profiles
        self._checked = -_RECHECK_SECONDS
        self._roots: list[Path] = []
        self._homes: list[Path] = []
        self._folders: list[Path] = []
        self._inodes: dict[tuple[int, int], str] = {}

    def forget(self) -> None:
        self._checked = -_RECHECK_SECONDS

    def holds_secrets(self, asked: Path, real: Path, status: os.stat_result) -> bool:
        if time.monotonic() - self._checked > _RECHECK_SECONDS:
            self._survey()
        if _NAMES.fullmatch(asked.name) or _NAMES.fullmatch(real.name):
            return True
        # config.yaml is read for named keys only, so it may not be opened from anywhere else.
        as_config = asked.name == "config.yaml" and any(
            _CONFIG.match(_below(home, asked))
            for home in (self._home.root, *self._roots, *self._homes)
        )
        known = self._inodes.get((status.st_dev, status.st_ino))
        if known and not (as_config and known == "config.yaml"):
            return True
        for inside in (_below(home, real) for home in self._homes):
            if _IN_FOLDERS.match(inside) or (_CONFIG.match(inside) and not as_config):
                return True
        return any(_below(folder, real) for folder in self._folders)

    def _survey(self) -> None:
        homes, folders, inodes = [], [], {}
        for profile in (profiles := self._profiles()):
            homes.append(Path(os.path.realpath(profile.path)))
            linked = (profile.path / name for name in _FOLDERS)
            folders += [Path(os.path.realpath(each)) for each in linked if os.path.islink(each)]  # noqa: PTH114
            try:
                named = list(profile.path.iterdir())
            except OSError:
                continue
            for path in named:
                if _NAMES.fullmatch(path.name) or _CONFIG.match(path.name):
                    try:
                        status = path.stat()
                    except OSError:
                        continue
                    inodes[status.st_dev, status.st_ino] = path.name
        self._homes, self._folders, self._inodes = homes, folders, inodes
        self._roots = [each.path for each in profiles if each.is_root]
        self._checked = time.monotonic()


def _below(folder: Path, path: Path) -> str:
    """The path relative to the folder with forward slashes, or "" when it is not inside."""
    prefix, text = f"{folder}{os.sep}", str(path)
    return text[len(prefix) :].replace(os.sep, "/") if text.startswith(prefix) else ""
