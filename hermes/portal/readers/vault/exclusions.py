"""Apply Obsidian's "Excluded files" setting, which people use for templates and archives."""

import re
from collections.abc import Collection
from pathlib import Path

from hermes.portal.readers.values import as_mapping, as_texts
from hermes.portal.readers.vault.files import Omission
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.text.wiki_links import fold

_SETTINGS = ".obsidian/app.json"
_MOST_REPEATS = 3
_REPEAT = re.compile(r"(?<!\\)[*+]|,\d*\}")
_REPEATED_GROUP = re.compile(r"(?<!\\)\)[*+{]")


def excluded_notes(
    files: Files, root: Path, paths: Collection[str]
) -> tuple[frozenset[str], list[Omission]]:
    """The paths that a filter matches, and what could not be applied."""
    try:
        files.admit(root / _SETTINGS, within=root)
        settings = as_mapping(files.read_json(root / _SETTINGS))
    except Unreadable as error:
        return frozenset(), [] if error.missing else [Omission(_SETTINGS, error.cause)]
    patterns, causes = [], []
    for written in filter(None, map(str.strip, as_texts(settings.get("userIgnoreFilters")))):
        try:
            patterns.append(_pattern(written))
        except (re.error, OverflowError, RecursionError) as error:
            causes.append(f"the filter {written} is not applied ({error})")
    matched = (path for pattern in patterns for path in paths if pattern.search(path))
    return frozenset(matched), [Omission(_SETTINGS, "; ".join(causes))] if causes else []


def _pattern(written: str) -> re.Pattern[str]:
    """A filter is the beginning of a path, or a regular expression between slashes."""
    if len(written) < 3 or not written[0] == "/" == written[-1]:
        return re.compile(f"^{re.escape(fold(written))}", re.I)
    # Matching cannot be interrupted, so a pattern that might take hours is never started.
    if _REPEATED_GROUP.search(written) or len(_REPEAT.findall(written)) > _MOST_REPEATS:
        raise re.error("it could take too long to match")
    return re.compile(written[1:-1], re.I)
