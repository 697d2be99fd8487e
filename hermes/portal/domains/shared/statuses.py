"""The words for a job's outcome and for a refused skill, the same on every page."""

import os
from os.path import commonprefix
from typing import TYPE_CHECKING

from hermes.portal.model import Status

PROBLEM_STATUS = {
    "failed": Status("failed", "bad"),
    "overdue": Status("overdue", "bad"),
    "never_runs": Status("will never run", "warn"),
    "undelivered": Status("ran, not delivered", "warn"),
    "missed": Status("missed a run", "warn"),
}
OUTCOMES = {
    "ok": Status("ok", "ok"),
    "silent": Status("nothing to report", "ok"),
    "failed": Status("failed", "bad"),
    "blocked": Status("blocked", "bad"),
    "undelivered": PROBLEM_STATUS["undelivered"],
    "queued": Status("delivery queued", "info"),
    "interrupted": Status("interrupted", "bad"),
    "unfinished": Status("never finished", "bad"),
    "removed": Status("deleted without running", "bad"),
    "skipped": Status("not started", "idle"),
    "running": Status("running", "info"),
    "unknown": Status("unknown", "idle"),
}


if TYPE_CHECKING:  # the skills domain imports this module
    from hermes.portal.domains.skills.reader.lookup import Lookup

_MAX_PATHS = 4
# For each cause: what is wrong, and the remedy.
_WORDS = {
    "missing": ("no skill has that name", "Install the skill, or correct the name."),
    "ambiguous": (
        "several files answer to the name, so neither the agent nor a job can open it by that name",
        "Rename all but one, or move them out of the skills folder. "
        "A folder's name and a NAME.md file count too.",
    ),
    "outside": ("the path is not inside a skills folder", "Use the skill's name instead."),
    "disabled": (
        "skills.disabled in config.yaml covers its name",
        "Take it out of skills.disabled, and write that setting as a list.",
    ),
    "system": ("it is for another operating system", "Correct platforms in its frontmatter."),
    "platforms": (
        "its invalid frontmatter turns platforms into text that matches no system",
        "Make the frontmatter valid YAML. Often a value with a colon in it needs quotes.",
    ),
    "encoding": ("the file is not saved as UTF-8", "Save the file as UTF-8."),
    "date": ("its frontmatter holds a date without quotes", "Put the date in quotes."),
    "metadata": (
        "metadata.hermes in its frontmatter is not a mapping",
        "Write keys and values under metadata.hermes, or remove it.",
    ),
    "name": (
        "Hermes cannot look up that name",
        "Give it a name of letters, digits and hyphens, in quotes if it looks like a number.",
    ),
    "blocked": (
        "its text has a phrase that the scheduler takes for prompt injection",
        'Reword phrases such as "ignore previous instructions" or "do not tell the user".',
    ),
    "bundle_encoding": (
        "a file in skill-bundles is not saved as UTF-8, which fails every job that has skills",
        "Save the file as UTF-8.",
    ),
}


def why_refused(found: "Lookup") -> str:
    """A clause, with the files at fault where the name alone does not lead to them."""
    cause, _ = _WORDS[found.refusal]
    if found.refusal not in ("ambiguous", "bundle_encoding"):
        return cause
    more = [f"{len(found.paths) - _MAX_PATHS:,} more"] if len(found.paths) > _MAX_PATHS else []
    paths = found.paths[:_MAX_PATHS]
    # What all the paths share says nothing about which file is which.
    shared = len(commonprefix(paths).rpartition(os.sep)[0]) + 1 if paths[1:] else 0
    names = [path[shared if shared > 1 else 0 :] for path in paths]
    return f"{cause} ({', '.join([*names, *more])})"


def fix_for(found: "Lookup") -> str:
    return _WORDS[found.refusal][1]
