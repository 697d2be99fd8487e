"""The collections of the skills page."""

from collections.abc import Sequence
from dataclasses import replace

from hermes.portal.domains.parts import unavailable
from hermes.portal.domains.shared.skill_refusals import why_refused
from hermes.portal.domains.skills.inventory import Box, Clash, Copy, Inventory, Skill
from hermes.portal.domains.skills.verdicts import explanation
from hermes.portal.model import Collection, Count, Field, Record, Rows, Source, Status
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.skills.by_profile import ProfileSkills
from hermes.portal.readers.skills.files import SkillFile, Tree
from hermes.portal.readers.skills.names import Lookup
from hermes.portal.readers.skills.sidecars import USAGE_FILE
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.taxonomy import group_of
from hermes.portal.text.mask import mask
from hermes.portal.text.urls import url

NAMES_RULE = "distinct skill names"
FILES_RULE = "SKILL.md files; one that links lead to twice counts once"
BOXES_RULE = "boxes: the top folders, or categories, that hold a skill"
REFUSED_RULE = "names that Hermes will not open, once for each profile"
SHADOWED_RULE = "further files with a listed skill's name in one profile"
UNUSED_RULE = f"skills with no use recorded in any {USAGE_FILE}"
USES_RULE = f"use_count in {USAGE_FILE}, added over the profiles that keep one."
NO_SKILLS = "Ask the agent to write a skill, or install one with: hermes skills install NAME"
ORIGIN_WORDS = {"agent": "agent-written", "edited": "bundled, then edited"}
STATUSES = {
    "active": Status("active", "ok"),
    "conditional": Status("conditional", "info"),
    "refused": Status("will not open", "warn"),
    "disabled": Status("disabled", "idle"),
    "hidden": Status("hidden", "idle"),
}


def without_skills(problem: Unreadable) -> Collection:
    return replace(unavailable(problem), empty=NO_SKILLS if problem.missing else "")


def unread(inventory: Inventory) -> list[str]:
    trees = inventory.trees.values()
    return [f"{each.path} is skipped: {each.cause}." for tree in trees for each in tree.problems]


def inventory_notes(inventory: Inventory) -> list[str]:
    notes = [note for tree in inventory.trees.values() for note in tree.notes]
    for view in inventory.views:
        gone = (tree.absent for tree in view.trees[1:] if tree.absent and tree.absent.missing)
        notes += [f"{each.path} is named in config.yaml but does not exist." for each in gone]
        notes += [] if view.trees[0].absent else [f"{each}." for each in view.sidecars.problems]
        if view.config_problem:
            notes.append(f"{view.config_problem}, so no skill is disabled and no root is added.")
    return notes


def origin_field(origin: str) -> Field:
    return Field("origin", "Origin", origin, shown=ORIGIN_WORDS.get(origin, ""))


def skill_record(skill: Skill, profile: str = "") -> Record:
    card, shown, judged = skill.file.card, skill.found[0], skill.judged
    is_usual = shown is skill.every[0]
    which = "" if is_usual else f"copy in {shown.view.profile.name}"
    where = {copy.view.profile.name for copy in skill.found if copy.state == judged.state}
    only = judged.state == "refused" and len(where) < len(skill.holders)
    status = STATUSES[judged.state]
    status = (
        status._replace(word=f"{status.word} in {', '.join(sorted(where))}") if only else status
    )
    return Record(
        skill.name,
        skill.name,
        card.description,
        badges=["several copies" if skill.is_shadowed else "", which],
        href=url("skills", skill.name, profile=profile) if is_usual else shown.href,
        group=card.box,
        status=None if judged.state == "active" else status,
        fields=[
            Field("box", "Box", card.box, href=url("skills", box=card.box, profile=profile)),
            origin_field(shown.origin),
            Field("uses", "Uses", skill.uses, "count", hint=USES_RULE),
            Field("last_used_at", "Last used", skill.last_used_at, "time"),
            Field("description", "Description", card.description, column=False),
            Field("category", "Category", card.category, column=False),
            Field("state", "State", judged.state, column=False),
            Field(
                "reason",
                "Because",
                explanation(judged.view, judged.file) or None,
                column=False,
                added=True,
            ),
            Field("copies", "Copies", skill.copies, "count", column=False),
            Field("profiles", "Profiles", [v.profile.name for v in skill.holders], column=False),
            Field("tags", "Tags", skill.file.tags, column=False),
        ],
    )


def skill_rows(skills: Sequence[Skill], profile: str) -> Rows:
    return paged(
        skills,
        lambda skill: skill_record(skill, profile),
        {
            "title": lambda skill: skill.name,
            "box": lambda skill: skill.found[0].box,
            "origin": lambda skill: skill.found[0].origin,
            "uses": lambda skill: skill.uses,
            "last_used_at": lambda skill: skill.last_used_at,
        },
    )


def gallery(own: Inventory, query: Query) -> Collection:
    if own.absence:
        return without_skills(own.absence)
    return Collection.of(
        skill_rows(own.skills, query.get("profile")),
        NAMES_RULE,
        display="cards",
        heading="Skill",
        empty=NO_SKILLS,
        notes=inventory_notes(own),
        incomplete=unread(own),
        extra_counts=[Count(own.files, FILES_RULE)],
    )


def place_of(view: ProfileSkills, file: SkillFile) -> str:
    """A short way to tell one copy from another."""
    is_own = file.card.source == view.trees[0].root.label
    return file.card.category if is_own else str(file.card.path.parent)


def refused(own: Inventory) -> Collection:
    def record(pair: tuple[Copy, Lookup]) -> Record:
        copy, fault = pair
        profile, cause = copy.view.profile.name, why_refused(fault)
        return Record(
            f"{profile}:{copy.id}",
            copy.id,
            f"{cause[0].upper()}{cause[1:]}.",
            href=copy.href,
            fields=[
                Field("profile", "Profile", profile),
                Field("cause", "Cause", fault.refusal, column=False),
            ],
        )

    if own.absence:
        return without_skills(own.absence)
    return Collection.of(
        paged(own.refusals, record),
        REFUSED_RULE,
        heading="Skill",
        empty="Nothing was found that keeps Hermes from opening a skill.",
    )


def shadowed(own: Inventory) -> Collection:
    def record(clash: Clash) -> Record:
        name, profile = clash.winner.card.name, clash.view.profile.name
        wins, loses = (place_of(clash.view, each) for each in (clash.winner, clash.loser))
        return Record(
            mask(f"{profile}:{clash.loser.card.path}"),
            name,
            f"{wins} and {loses} share the name, so Hermes opens neither by it."
            if clash.view.opening(clash.winner).refusal == "ambiguous"
            else f"Hermes lists {wins}, and not {loses}.",
            href=Copy(clash.view, clash.loser).href,
            status=Status("differs", "warn") if clash.differs else Status("same text", "idle"),
            fields=[
                Field("profile", "Profile", profile),
                Field("wins", "Listed", wins, column=False),
                Field("loses", "Not listed", loses, column=False),
            ],
        )

    if own.absence:
        return without_skills(own.absence)
    return Collection.of(
        paged(own.clashes, record),
        SHADOWED_RULE,
        heading="Skill",
        empty="No profile has two skills of one name.",
    )


def unused(own: Inventory, query: Query) -> Collection:
    def record(skill: Skill) -> Record:
        whole = skill_record(skill, query.get("profile"))
        kept = [each for each in whole.fields if each.key in ("box", "origin")]
        return replace(whole, subtitle="", fields=kept)

    paths = {view.profile.name: view.profile.path / "skills" / USAGE_FILE for view in own.views}
    sources: list[Source] = [source(f"{name} use", path) for name, path in paths.items()]
    if own.views and not own.knows_use:
        return Collection(
            Count(None, f"unavailable -- no profile has a readable {USAGE_FILE}"),
            sources=sources,
            notes=[f"{path}: it is missing or unreadable." for path in list(paths.values())[:1]],
            empty="Hermes writes it when a skill is first used.",
        )
    blind = [v.profile.name for v in own.views if v.sidecars.usage is None and v.copies]
    return Collection.of(
        paged(own.unused, record),
        UNUSED_RULE,
        description=f"Use is not recorded in: {', '.join(blind)}." if blind else "",
        heading="Skill",
        empty="Every skill with a record has been used.",
        sources=sources,
        extra_counts=[Count(sum(s.uses is None for s in own.skills), "skills with unknown use")],
    )


def boxes(own: Inventory, query: Query) -> Collection:
    def record(box: Box) -> Record:
        group, inside = group_of(box.name), query
        if not query.get("box"):  # else the filter in force may be narrower than the box
            inside = query.where(box=box.name)
        elif paths := [p for p in query.all("box") if _top(p) == box.name.casefold()]:
            inside = replace(query, filters={**query.filters, "box": tuple(paths)})
        href, never = inside.url("/skills"), inside.url("/skills", collection="unused")
        return Record(
            mask(box.name),
            box.name,
            href=href,
            fields=[
                Field("group", "Group", group.title if group else None, column=bool(group)),
                Field("skills", "Skills", box.size, "count", href),
                Field("unused", "Never used", box.unused, "count", never),
            ],
        )

    if own.absence:
        return without_skills(own.absence)
    by_size = sorted(own.boxes.values(), key=lambda box: -box.size)
    return Collection.of(
        paged(by_size, record), BOXES_RULE, heading="Box (top folder)", empty=NO_SKILLS
    )


def _top(path: str) -> str:
    return path.strip("/").partition("/")[0].casefold()


def root_record(tree: Tree, inventory: Inventory) -> Record:
    label, absent = tree.root.label, tree.absent
    users = [view.profile.name for view in inventory.views if tree in view.trees]
    status = None
    if absent:
        status = Status("MISSING", "idle") if absent.missing else Status("unreadable", "bad")
    href = url("skills", mask(label))
    return Record(
        mask(label),
        label,
        href=href,
        status=status,
        fields=[
            Field("path", "Path", str(tree.root.path), column=False, copy=True),
            Field("profiles", "Seen by", users),
            Field("files", "Files", None if absent else len(tree.files), "count", href),
        ],
    )


def roots(own: Inventory) -> Collection:
    return Collection.of(
        paged(list(own.trees.values()), lambda tree: root_record(tree, own)),
        "folders searched for skills, whatever the other filters",
        heading="Folder",
    )
