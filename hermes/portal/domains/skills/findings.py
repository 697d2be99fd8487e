"""What is wrong with the skills: findings for the operator, and observations for doctor."""

import sys
from collections.abc import Iterator
from pathlib import Path

from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.domains.shared.statuses import fix_for
from hermes.portal.domains.skills.reader.files import Tree
from hermes.portal.domains.skills.reader.inventory import Copy, Inventory
from hermes.portal.domains.skills.reader.lookup import Lookup
from hermes.portal.domains.skills.views import caveats, refusal_text
from hermes.portal.model import Finding, Observation
from hermes.portal.sources.files import signature
from hermes.portal.text.controls import shell_line
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

# In PowerShell, `diff` would compare the two names.
_COMPARE = ["fc.exe"] if sys.platform == "win32" else ["diff", "-s"]


def findings(everything: Inventory) -> Iterator[Finding]:
    for view in everything.views:
        name = view.profile.name
        for problem in view.problems:
            yield unreadable_finding(problem, name, url("skills", profile=name))
    yield from (_refused(copy, fault) for copy, fault in everything.refusals)


def _refused(copy: Copy, fault: Lookup) -> Finding:
    is_ambiguous = fault.refusal == "ambiguous"
    paths = [*map(Path, fault.paths)] or [copy.file.card.path]
    stamps = filter(None, map(signature, paths))
    return Finding(
        "skill_shadowed" if is_ambiguous else "skill_refused",
        "warning" if fault.certain else "info",
        copy.profile,
        f"Hermes {'will' if fault.certain else 'will probably'} not open the skill {copy.id}",
        copy.href,
        detail=refusal_text(copy.view, fault),
        since=max((stamp.modified for stamp in stamps), default=None),
        fix=fix_for(fault),
        command=shell_line([*_COMPARE, *fault.paths[:2]]) if is_ambiguous else "",
        subject=copy.id,
        read_from=[*paths, copy.view.profile.path / "config.yaml"],
    )


def observations(everything: Inventory) -> Iterator[Observation]:
    for tree in everything.trees.values():
        yield from _tree_observations(tree)
    for view in everything.views:
        for problem in () if view.trees[0].absent else view.sidecars.problems:
            yield Observation("warn", str(problem.path), problem.path.name, problem.cause)
        usage = view.sidecars.usage or {}
        if odd := sum(use.times is None for use in usage.values()):
            detail = f"{odd:,} of {plural(len(usage), 'entry', 'entries')} have no usable use_count"
            yield Observation("warn", str(view.trees[0].root.path), "skills.unused", detail)


def _tree_observations(tree: Tree) -> Iterator[Observation]:
    where, read = str(tree.root.path), len(tree.files)
    if tree.problems and not read:
        detail = f"no skill could be read: {tree.problems[0]}"
        yield Observation("drift", where, "skills.skills", detail)
        return
    if not tree.absent:
        detail = f"{plural(read, 'SKILL.md file')} read"
        detail += f" as a sample, and {tree.unsampled:,} more listed" if tree.unsampled else ""
        yield Observation("info", where, "skills.skills", detail)
    for note in tree.notes:
        yield Observation("warn", where, "skills.skills", note.removesuffix("."))
    for file in tree.files:
        for caveat in caveats(file):
            yield Observation("warn", str(file.card.path), "SKILL.md", caveat.removesuffix("."))
