"""The pages of a skill, of a Markdown file beside it, and of a root."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from hermes.core.frontmatter import Frontmatter
from hermes.core.skill_walk import SKILL_FILE
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.shared.folder_rows import files_collection
from hermes.portal.domains.skills import copies, lists, verdicts
from hermes.portal.domains.skills.fields import frontmatter_collection
from hermes.portal.domains.skills.inventory import Inventory, Skill
from hermes.portal.model import Collection, Field, Link, Record
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.folder_files import Listing, list_files
from hermes.portal.readers.skills.files import (
    MAX_SKILL_BYTES,
    SkillFile,
    Tree,
    hermes_list,
    read_document,
    read_skill_text,
)
from hermes.portal.readers.skills.sidecars import folder_digest
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, source
from hermes.portal.text.mask import mask
from hermes.portal.text.urls import url

MAX_RELATED = 20


def skill_page(files: Files, skill: Skill, everything: Inventory, query: Query) -> Detail:
    profile, whole = query.get("profile"), everything.by_name[skill.name]
    file, folder = skill.file, skill.file.card.path.parent
    document, problem = Frontmatter({}, ""), None
    try:
        document = read_document(files, file)
    except Unreadable as error:  # it changed since the scan
        problem = error.again()
    listing = _supporting(folder)
    pages = _pages(skill, listing, profile)
    related = hermes_list(document.fields, "related_skills")[:MAX_RELATED]
    record = replace(
        lists.skill_record(skill, profile),
        status=lists.STATUSES[skill.state],
        body=document.body,
        format="markdown",
        targets={way: href for name, href in pages.items() for way in _spellings(name)},
        fields=_facts(files, skill, profile),
        links=[
            Link(url("skills", name), f"Related: {name}")
            for name in related
            if name in everything.by_name
        ],
    )
    definition = f"files in its folder, other than {SKILL_FILE}"
    differences = Part("differences", "Differences", lambda: copies.differences(files, file, whole))
    always = bool(query.suffix or query.collection)  # a page leaves it out when it is empty
    return Detail(
        record,
        [
            Part("copies", "Copies", lambda: copies.copies(whole)),
            *([differences] if always or copies.rivals(file, whole) else ()),
            Part(
                "frontmatter",
                "Frontmatter",
                lambda: frontmatter_collection(file, document, problem),
                30,
            ),
            Part(
                "references",
                "Supporting files",
                lambda: files_collection(folder, listing, definition, pages),
                20,
            ),
        ],
        crumbs=[Link(url("skills", box=file.card.box, profile=profile), file.card.box)],
        sources=[source(SKILL_FILE, file.card.path)],
    )


def file_page(files: Files, skill: Skill, relative: str, profile: str) -> Detail | None:
    """Only a Markdown file that the skill's own page lists can be opened."""
    folder = skill.file.card.path.parent
    if relative not in _pages(skill, _supporting(folder), profile):
        return None
    path, body, cause = folder / relative, "", ""
    try:
        body = read_skill_text(files, path, within=folder)[0]
    except Unreadable as error:
        cause = f"It is not shown: {error.cause}."
    record = Record(
        f"{skill.name}/{relative}",
        relative,
        cause,
        body=body,
        format="markdown",
        fields=[Field("path", "File", str(path), copy=True)],
    )
    crumb = Link(url("skills", skill.name, profile=profile), skill.name)
    return Detail(record, crumbs=[crumb], sources=[source(path.name, path)])


def root_page(tree: Tree, everything: Inventory) -> Detail:
    view = next(each for each in everything.views if tree in each.trees)

    def record(file: SkillFile) -> Record:
        card = file.card
        return Record(
            mask(card.category),
            card.name,
            card.category,
            href=url("skills", card.name, profile=view.profile.name),
            status=copies.standing(view, file),
            fields=[Field("category", "Folder", card.category, column=False)],
        )

    def held() -> Collection:
        if tree.absent:
            return lists.without_skills(tree.absent)
        return Collection.of(
            paged(tree.files, record),
            f"readable {SKILL_FILE} files in this root",
            heading="Skill",
            empty=lists.NO_SKILLS,
            notes=tree.notes,
        )

    return Detail(
        lists.root_record(tree, everything),
        [Part("skills", "Skills", held)],
        sources=[source(tree.root.label, tree.root.path)],
    )


def _supporting(folder: Path) -> Listing:
    listing = list_files(folder)
    return replace(listing, files=tuple(f for f in listing.files if f.relative != SKILL_FILE))


def _pages(skill: Skill, listing: Listing, profile: str) -> dict[str, str]:
    return {
        name: url("skills", f"{skill.name}/{name}", profile=profile)
        for name, size, _ in listing.files
        if name.lower().endswith(".md") and size is not None and size <= MAX_SKILL_BYTES
        if mask(name) == name
    }


def _spellings(relative: str) -> set[str]:
    ways = (relative, quote(relative, errors="replace"))
    return {prefix + way for way in ways for prefix in ("", "./")}


def _facts(files: Files, skill: Skill, profile: str) -> list[Field]:
    view, file = skill.holders[0], skill.file
    path, use = file.card.path, view.use(skill.name)
    origin, hub = skill.origin, view.sidecars.hub.get(skill.name) if skill.origin == "hub" else None
    if origin == "bundled" and (shipped := view.sidecars.bundled[skill.name]):
        origin = origin if folder_digest(files, path.parent) in (shipped, None) else "edited"
    warnings = [verdicts.explanation(view, file), *verdicts.caveats(file)]
    listed = {each.key: each for each in lists.skill_record(skill, profile).fields}
    return [
        *(listed[key] for key in ("state", "box", "profiles")),
        lists.origin_field(origin),
        *(listed[key] for key in ("uses", "last_used_at")),
        Field("patches", "Edits by the agent", (use.patches or None) if use else None, "count"),
        Field("curator", "Curator", ("pinned" if use.pinned else use.state) if use else None),
        *(listed[key] for key in ("copies", "tags")),
        Field("hub", "Installed from", hub.identifier if hub else None),
        Field("trust", "Trust", hub.trust if hub else None),
        Field("scan", "Hub scan", hub.verdict if hub else None),
        Field("installed_at", "Installed", hub.installed_at if hub else None, "time"),
        Field("path", "File", str(path), copy=True),
        Field("target", "Lies at", None if file.real == str(path) else file.real, copy=True),
        Field("warning", "Note", " ".join(warnings) or None),
    ]
