"""The pages of a skill, of a file in its folder, and of a root."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from hermes.core.frontmatter import Frontmatter
from hermes.core.skill_walk import SKILL_FILE
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.shared.folder_rows import file_pages, file_record, files_collection
from hermes.portal.domains.skills import copies, lists, verdicts
from hermes.portal.domains.skills.fields import frontmatter_collection, named_leaves
from hermes.portal.domains.skills.inventory import Copy, Inventory, Skill
from hermes.portal.model import Collection, Count, Field, Link, Record, rows_of
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.activity.writers import Write, writers
from hermes.portal.readers.folder_files import list_files
from hermes.portal.readers.skills.files import (
    SkillFile,
    Tree,
    hermes_list,
    read_document,
)
from hermes.portal.readers.skills.sidecars import folder_digest
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, source
from hermes.portal.text.mask import mask
from hermes.portal.text.urls import url

MAX_RELATED = 20
_ACTIONS = {
    "create": "Created",
    "patch": "Changed a passage",
    "edit": "Rewrote it",
    "write_file": "Wrote a file",
    "remove_file": "Removed a file",
    "delete": "Deleted",
}


def skill_page(context: Context, skill: Skill, everything: Inventory, query: Query) -> Detail:
    """The page of the first copy that `skill` was narrowed to."""
    copy, files, whole = skill.found[0], context.files, everything.by_name[skill.name]
    profile, file, folder = query.get("profile"), copy.file, copy.file.card.path.parent
    document, problem = Frontmatter({}, ""), None
    try:
        document = read_document(files, file)
    except Unreadable as error:  # it changed since the scan
        problem = error.again()
    listing = list_files(folder)
    pages = file_pages(listing, "skills", copy.id, profile)
    listing = replace(listing, files=tuple(f for f in listing.files if f.relative != SKILL_FILE))
    related = hermes_list(document.fields, "related_skills")[:MAX_RELATED]
    record = replace(
        lists.skill_record(skill, profile),
        id=copy.id,
        status=copies.standing(copy.view, file),
        body=document.body,
        format="markdown",
        targets=_targets(pages, SKILL_FILE),
        fields=_facts(files, skill, profile, pages.get(SKILL_FILE, "")),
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
            Part("edits", "Edits by the agent", lambda: _edits(context, copy)),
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
        profile=copy.view.profile.name,
        ids=(copy.id, copy.long_id),
        crumbs=[Link(url("skills", box=file.card.box, profile=profile), file.card.box)],
        sources=[source(SKILL_FILE, file.card.path)],
    )


def file_page(files: Files, copy: Copy, relative: str, profile: str) -> Detail | None:
    """Only a file that the skill's own page lists can be opened."""
    folder = copy.file.card.path.parent
    pages = file_pages(list_files(folder), "skills", copy.id, profile)
    if relative not in pages:
        return None
    named, parts = [], []
    with suppress(Unreadable):
        fields = read_document(files, copy.file).fields if relative == SKILL_FILE else {}
        named = [(name, value) for _, name, value in named_leaves(fields)]
    record = file_record(files, folder, relative, f"{copy.id}/{relative}", named)
    if record.body and relative.lower().endswith(".md") and relative != SKILL_FILE:
        # Rendering hides comments and addresses, which the model does read.
        typed = Collection.of(rows_of([replace(record, fields=())]), "file, as it was typed")
        parts = [Part("source", "With line numbers", lambda: typed)]
        record = replace(record, format="markdown", targets=_targets(pages, relative))
    return Detail(
        record,
        parts,
        profile=copy.view.profile.name,
        crumbs=[Link(url("skills", copy.id, profile=profile), copy.file.card.name)],
        sources=[source(relative, folder / relative)],
    )


def root_page(tree: Tree, everything: Inventory) -> Detail:
    view = next(each for each in everything.views if tree in each.trees)

    def record(file: SkillFile) -> Record:
        card = file.card
        return Record(
            mask(card.category),
            card.name,
            card.category,
            href=Copy(view, file).href,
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


def _targets(pages: Mapping[str, str], shown: str) -> dict[str, str]:
    """Authors write a link from the file's own folder, or else from the skill's."""
    here = posixpath.dirname(f"/{shown}")
    return {**pages, **{posixpath.relpath(f"/{name}", here): href for name, href in pages.items()}}


def _edits(context: Context, copy: Copy) -> Collection:
    profile, card = copy.view.profile, copy.file.card
    found = writers(context, profile)

    def record(edit: Write) -> Record:
        href = context.href("sessions", edit.session, profile.name, message=edit.message)
        href = f"{href}#message-{edit.message}"
        return Record(
            mask(f"{edit.message} {edit.action} {edit.file}"),
            _ACTIONS.get(edit.action, edit.action),
            href=href,
            fields=[
                Field("action", "Action", edit.action, column=False),
                Field("file", "File", edit.file or SKILL_FILE),
                Field("session", "Conversation", edit.session, href=href),
                Field("at", "When", edit.at, "time"),
            ],
        )

    if found.problem and not found.problem.missing:
        raise found.problem.again()
    edits = found.of_skill(card.name, card.path.parent.name, card.category)
    return Collection(
        Count(len(edits), "skill_manage calls that were applied, newest first", found.pending),
        paged(edits, record),
        heading="Edit",
        empty="The conversations are still being searched."
        if found.pending
        else "No stored message edits it. A background review or an edit by hand leaves none.",
        sources=[source("state.db", profile.store_path)],
    )


def _facts(files: Files, skill: Skill, profile: str, as_typed: str) -> list[Field]:
    view, file = skill.found[0].view, skill.file
    path, use = file.card.path, view.use(skill.name)
    origin = view.origin(file)
    hub = view.sidecars.hub.get(skill.name) if origin == "hub" else None
    if origin == "bundled" and (shipped := view.sidecars.bundled[skill.name]):
        origin = origin if folder_digest(files, path.parent) in (shipped, None) else "edited"
    warnings = [
        verdicts.why_it_loses(view, file),
        verdicts.explanation(view, file),
        *verdicts.caveats(file),
    ]
    listed = {each.key: each for each in lists.skill_record(skill, profile).fields}
    return [
        Field("warning", "Note", " ".join(filter(None, warnings)) or None),
        Field("opens", "Opens by name", not view.opening(file).refusal, column=False),
        Field("profile", "Copy in profile", view.profile.name),
        *(listed[key] for key in ("state", "box", "profiles")),
        lists.origin_field(origin),
        *(listed[key] for key in ("uses", "last_used_at")),
        Field(
            "patches", "Edits counted by Hermes", (use.patches or None) if use else None, "count"
        ),
        Field(
            "curator",
            "Curator",
            ("pinned" if use.pinned else use.state) if use else None,
            hint="Hermes's curator marks unused skills as stale, then archives them unless pinned.",
        ),
        *(listed[key] for key in ("copies", "tags")),
        Field("hub", "Installed from", hub.identifier if hub else None),
        Field("trust", "Trust", hub.trust if hub else None),
        Field("scan", "Hub scan", hub.verdict if hub else None),
        Field("installed_at", "Installed", hub.installed_at if hub else None, "time"),
        Field("path", "File", str(path), copy=True),
        Field("source", "Source text", SKILL_FILE if as_typed else None, href=as_typed),
        Field("target", "Links to", None if file.real == str(path) else file.real, copy=True),
    ]
