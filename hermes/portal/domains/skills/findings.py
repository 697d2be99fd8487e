"""What is wrong with the skills: findings for the operator, and observations for doctor."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from hermes.portal.domains.shared.findings import one_if_many, unreadable_finding
from hermes.portal.domains.shared.statuses import cause_of, fix_for, why_refused
from hermes.portal.domains.skills.reader.files import Tree
from hermes.portal.domains.skills.reader.lookup import Copy, Inventory, Lookup
from hermes.portal.domains.skills.views import caveats
from hermes.portal.model import Finding, Observation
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
    by_cause: dict[tuple[str, str], list[tuple[Copy, Lookup]]] = {}
    for copy, fault in everything.refusals:
        by_cause.setdefault((copy.view.profile.name, fault.refusal), []).append((copy, fault))
    for (name, cause), alike in by_cause.items():
        yield from one_if_many(
            [_refused(*pair) for pair in alike],
            cause,
            f"Hermes will not open {len(alike):,} skills",
            url("skills", profile=name, collection="refused"),
            f"For each, {cause_of(alike[0][1])}.",
        )


def _refused(copy: Copy, fault: Lookup) -> Finding:
    is_ambiguous, cause = fault.refusal == "ambiguous", why_refused(fault)
    paths = fault.paths or (str(copy.file.card.path),)
    return Finding(
        "skill_shadowed" if is_ambiguous else "skill_refused",
        "warning",
        copy.view.profile.name,
        f"Hermes will not open the skill {copy.id}",
        copy.href,
        detail=f"{cause[0].upper()}{cause[1:]}.",
        since=max(_modified(Path(path)) for path in paths) or None,
        fix=fix_for(fault),
        command=shlex.join(["diff", "-s", *paths[:2]]) if is_ambiguous else "",
        subject=copy.id,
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
        detail = f"{plural(read, 'SKILL.md file')} read"
        detail += f" as a sample, and {tree.unsampled:,} more listed" if tree.unsampled else ""
        yield Observation("info", where, "skills.skills", detail)
    for note in tree.notes:
        yield Observation("warn", where, "skills.skills", note.removesuffix("."))
    for file in tree.files:
        for caveat in caveats(file):
            yield Observation("warn", str(file.card.path), "SKILL.md", caveat.removesuffix("."))
