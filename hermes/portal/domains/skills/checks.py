"""What is wrong with the skills: findings for the operator, and observations for doctor."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.domains.skills.inventory import Clash, Inventory
from hermes.portal.domains.skills.verdicts import caveats
from hermes.portal.model import Finding, Observation
from hermes.portal.readers.skills.files import Tree
from hermes.portal.sources.files import signature
from hermes.portal.text.mask import mask
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url


def findings(everything: Inventory) -> Iterator[Finding]:
    for view in everything.views:
        name = view.profile.name
        for tree in view.trees:
            href = url("skills", mask(tree.root.label))
            yield from (unreadable_finding(problem, name, href) for problem in tree.problems)
        for problem in () if view.trees[0].absent else view.sidecars.problems:
            yield unreadable_finding(problem, name, url("skills", profile=name))
    by_name: dict[tuple[str, str], list[Clash]] = {}
    for clash in everything.clashes:
        # Nothing is lost behind an identical copy, or behind a name that is switched off.
        if clash.differs and not clash.view.is_disabled(clash.winner):
            by_name.setdefault((clash.view.profile.name, clash.winner.card.name), []).append(clash)
    yield from map(_shadowed, by_name.values())


def _shadowed(clashes: list[Clash]) -> Finding:
    view, winner, loser = clashes[0]
    name, profile = winner.card.name, view.profile.name
    more = f" and {len(clashes) - 1:,} more" if len(clashes) > 1 else ""
    written = (_modified(each.card.path) for each in (winner, loser))
    return Finding(
        "skill_shadowed",
        "warning",
        profile,
        f"{len(clashes) + 1:,} different skills are named {name}",
        url("skills", name, profile=profile),
        detail=f"Hermes lists {winner.card.path.parent}, which hides {loser.card.path.parent}"
        f"{more}, and may refuse to open the name.",
        since=max(written) or None,
        fix="Change the name in the frontmatter of one, or delete the one you do not want.",
        command=shlex.join(["diff", str(winner.card.path), str(loser.card.path)]),
    )


def _modified(path: Path) -> float:
    return found.modified if (found := signature(path)) else 0.0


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
        yield Observation("info", where, "skills.skills", f"{plural(read, 'SKILL.md file')} read")
    for note in tree.notes:
        yield Observation("warn", where, "skills.skills", note.removesuffix("."))
    for file in tree.files:
        for caveat in caveats(file):
            yield Observation("warn", str(file.card.path), "SKILL.md", caveat.removesuffix("."))
