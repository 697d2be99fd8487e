"""Know the files that hold credentials, so that no link can lead a reader into one."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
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
_FOLDER_TOPS = {each: each.partition("/")[0] for each in _FOLDERS}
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
        # Each ends in a separator.
        self._roots: list[str] = []
        self._homes: list[str] = []
        self._folders: list[str] = []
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
            map(
                _CONFIG.match,
                _below([_opening(self._home.root), *self._roots, *self._homes], asked),
            )
        )
        known = self._inodes.get((status.st_dev, status.st_ino))
        if known and not (as_config and known == "config.yaml"):
            return True
        for inside in _below(self._homes, real):
            if _IN_FOLDERS.match(inside) or (_CONFIG.match(inside) and not as_config):
                return True
        return bool(_below(self._folders, real))

    def _survey(self) -> None:
        homes, folders, inodes = [], [], {}
        for profile in (profiles := self._profiles()):
            homes.append(_opening(os.path.realpath(profile.path)))
            try:
                names = os.listdir(profile.path)  # noqa: PTH208
                present = {each.lower() for each in names}
            except OSError:  # a folder that cannot be listed may still be passed through
                names, present = [], set(_FOLDER_TOPS.values())
            linked = (profile.path / e for e, top in _FOLDER_TOPS.items() if top in present)
            folders += [_opening(os.path.realpath(e)) for e in linked if os.path.islink(e)]  # noqa: PTH114
            for name in names:
                if _NAMES.fullmatch(name) or _CONFIG.match(name):
                    with suppress(OSError):
                        status = (profile.path / name).stat()
                        inodes[status.st_dev, status.st_ino] = name
        self._homes, self._folders, self._inodes = homes, folders, inodes
        self._roots = [_opening(each.path) for each in profiles if each.is_root]
        self._checked = time.monotonic()


def _opening(folder: Path | str) -> str:
    return f"{folder}{os.sep}"


def _below(folders: list[str], path: Path) -> list[str]:
    """The path relative to each folder that holds it, with forward slashes."""
    text = str(path)
    return [text[len(each) :].replace(os.sep, "/") for each in filter(text.startswith, folders)]
