"""The collections of the skills page, its search, and the pages of a skill, a file and a root."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import unified_diff
from functools import partial
from typing import Any

from hermes.core.skill_trees import SKILL_FILE, Frontmatter, as_written, folded
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.domains.shared.files import (
    file_pages,
    file_record,
    files_collection,
    named_value,
)
from hermes.portal.domains.shared.statuses import why_refused
from hermes.portal.domains.skills.reader.files import (
    LEDGER_FILE,
    LISTED_CHARACTERS,
    USAGE_FILE,
    Edit,
    HubEntry,
    SkillFile,
    Tree,
    hermes_list,
    parse_ledger,
    read_body,
    read_document,
    was_edited,
)
from hermes.portal.domains.skills.reader.inventory import Box, Copy, Inventory, Skill
from hermes.portal.domains.skills.reader.lookup import Lookup, ProfileSkills, is_project
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Link,
    Record,
    Status,
    paged,
    rows_of,
)
from hermes.portal.query import Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, list_files, source
from hermes.portal.store.actions import writers
from hermes.portal.store.session_table import session_table
from hermes.portal.taxonomy import group_of
from hermes.portal.text.mask import excerpt, mask, matching
from hermes.portal.text.search_words import search_words
from hermes.portal.text.urls import url

_UNLISTED = {
    "system": "it is only for {}",
    "encoding": "it is not saved as UTF-8, so Hermes cannot open it either",
    "name": "its name is not text: put it in quotes",
    "description": "its description is not text: put it in quotes",
    "root": "it is below a folder that the list skips, such as venv or node_modules",
}
_CONDITIONS = {
    "requires_toolsets": "with the toolset {}",
    "requires_tools": "with the tool {}",
    "fallback_for_toolsets": "without the toolset {}",
    "fallback_for_tools": "without the tool {}",
    "environments": "in the environment {}",
    "platforms": "on {}",
    "session_platforms": "in chats on {}",
    "requires_apps": "with the app {}",
}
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
    "unknown": Status("may not open", "idle"),
    "refused": Status("will not open", "warn"),
    "disabled": Status("disabled", "idle"),
    "hidden": Status("hidden", "idle"),
}
MAX_COMPARED_LINES = 1000
MAX_RELATED = 20
_ACTIONS = {
    "create": "Created",
    "patch": "Changed a passage",
    "edit": "Rewrote it",
    "write_file": "Wrote a file",
    "remove_file": "Removed a file",
    "delete": "Deleted",
    "archive": "Archived",
    "restore": "Restored",
    "rollback": "Rolled back",
}


def explanation(copy: Copy) -> str:
    """Why its state is what it is. An active skill needs no reason."""
    view, file, state = copy.view, copy.file, copy.state
    if state == "disabled":
        by_name = file.card.name in view.disabled
        rest = "it" if by_name else "its folder, so it is not offered. It still opens by name"
        return f"skills.disabled in config.yaml names {rest}."
    found = view.opening(file)
    if state == "hidden" and found.refusal == "shadowed":
        return f"Hermes opens {found.paths[0]} by this name instead."
    if state == "hidden":
        cause = _UNLISTED[view.unlisted(file)].format(", ".join(file.traits.systems))
        if (fault := view.fault(file)) and fault.refusal == "platforms":
            cause = why_refused(fault)
        elif fault and fault.refusal != "encoding":
            cause += f". It will not open it either: {why_refused(fault)}"
        return f"Hermes does not list it: {cause}."
    if state == "refused":
        return f"Hermes will not open it. {refusal_text(view, found)}"
    if state == "unknown":
        return f"Hermes 0.19 would not open it, and 0.22 may. {refusal_text(view, found)}"
    if is_project(file):
        return "Hermes uses this copy only while it works in that project."
    when = [_CONDITIONS[key].format(", ".join(values)) for key, values in view.conditions(file)]
    return f"Hermes offers it only {' and '.join(when)}." if when else ""


def refusal_text(view: ProfileSkills, fault: Lookup) -> str:
    cause = why_refused(fault)
    text = f"{cause[0].upper()}{cause[1:]}."
    if fault.refusal != "ambiguous" or not fault.skill:
        return text
    if view.release.has_new_rules:
        return f"{text} The agent is offered each under its path, and /{fault.name} loads none."
    return f"{text} In a chat, /{fault.name} does load the first, {Copy(view, fault.skill).place}."


def why_it_loses(copy: Copy) -> str:
    if not copy.is_shadowed or copy.state == "hidden":
        return ""
    listed = copy.listed.file.card
    is_beside = listed.source == copy.file.card.source
    order = "path sorts first" if is_beside else "root is searched first"
    return f"Hermes lists the copy in {listed.path.parent} instead, whose {order}."


def caveats(file: SkillFile) -> list[str]:
    found = [f"Its frontmatter {file.traits.problem}."] if file.traits.problem else []
    if file.traits.overlong:
        found.append(
            f"Its frontmatter is over {LISTED_CHARACTERS:,} characters long, so Hermes's own list"
            " shows it under its folder's name."
        )
    return found


def without_skills(problem: Unreadable) -> Collection:
    return unavailable(problem).but(empty=NO_SKILLS if problem.missing else "")


def unread(inventory: Inventory) -> list[str]:
    causes = []
    for view in inventory.views:
        causes += [f"{problem.path} is skipped: {problem.cause}." for problem in view.problems]
        if view.config_problem:
            causes.append(f"{view.config_problem}, so its settings for skills are left out.")
    return list(dict.fromkeys(causes))


def inventory_notes(inventory: Inventory) -> list[str]:
    notes = [note for tree in inventory.trees.values() for note in tree.notes]
    for view in inventory.views:
        gone = (tree.absent for tree in view.trees[1:] if tree.absent and tree.absent.missing)
        notes += [f"{problem.path} is named in config.yaml but does not exist." for problem in gone]
    return notes


def origin_field(origin: str) -> Field:
    return Field("origin", "Origin", origin, shown=ORIGIN_WORDS.get(origin, ""))


def skill_record(skill: Skill, profile: str = "") -> Record:
    card, shown, judged = skill.file.card, skill.found[0], skill.judged
    is_usual = shown is skill.every[0]
    status, profiles = STATUSES[judged.state], skill.profiles
    refusing = sorted({copy.profile for copy in skill.found if copy.state == "refused"})
    if 0 < len(refusing) < len(profiles):
        status = status._replace(word=f"{status.word} in {', '.join(refusing)}")
    has_several = any(copy.is_shadowed for copy in skill.every)
    files = {copy.file.real for copy in skill.every}
    return Record(
        skill.name,
        skill.name,
        card.description,
        badges=[
            "several copies" if has_several else "",
            "" if is_usual else f"copy in {shown.profile}",
        ],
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
            Field("reason", "Because", explanation(judged) or None, column=False),
            Field("copies", "Copies", len(files), "count", column=False),
            Field("profiles", "Profiles", profiles, column=False),
            Field("tags", "Tags", skill.file.tags, column=False),
        ],
    )


def gallery(own: Inventory, query: Query) -> Collection:
    sort_keys: dict[str, Callable[[Skill], object]] = {
        "title": lambda skill: skill.name,
        "box": lambda skill: skill.found[0].box,
        "origin": lambda skill: skill.found[0].origin,
        "uses": lambda skill: skill.uses,
        "last_used_at": lambda skill: skill.last_used_at,
    }
    return Collection.of(
        paged(own.skills, partial(skill_record, profile=query.get("profile")), sort_keys),
        NAMES_RULE,
        display="cards",
        heading="Skill",
        empty=NO_SKILLS,
        notes=inventory_notes(own),
        extra_counts=[Count(own.files, FILES_RULE)],
    )


def refused(own: Inventory) -> Collection:
    def record(pair: tuple[Copy, Lookup]) -> Record:
        copy, fault = pair
        return Record(
            f"{copy.profile}:{copy.id}",
            copy.id,
            refusal_text(copy.view, fault),
            badges=["" if fault.certain else "probably"],
            href=copy.href,
            fields=[
                Field("profile", "Profile", copy.profile),
                Field("cause", "Cause", fault.refusal, column=False),
            ],
        )

    return Collection.of(
        paged(own.refusals, record),
        REFUSED_RULE,
        heading="Skill",
        empty="Nothing was found that keeps Hermes from opening a skill.",
    )


def shadowed(own: Inventory) -> Collection:
    def record(loser: Copy) -> Record:
        winner, card = loser.listed, loser.file.card
        found, about = (
            loser.view.opening(winner.file),
            f"Hermes uses {winner.place}, and not {loser.place}.",
        )
        differs = winner.file.digest != loser.file.digest
        return Record(
            mask(f"{loser.profile}:{card.path}"),
            card.name,
            refusal_text(loser.view, found) if found.refusal == "ambiguous" else about,
            href=loser.href,
            status=Status("differs", "warn") if differs else Status("same text", "idle"),
            fields=[
                Field("profile", "Profile", loser.profile),
                Field("wins", "Listed", winner.place, column=False),
                Field("loses", "Not listed", loser.place, column=False),
            ],
        )

    return Collection.of(
        paged(own.shadowed, record),
        SHADOWED_RULE,
        heading="Skill",
        empty="No profile has two skills of one name.",
    )


def unused(own: Inventory, query: Query) -> Collection:
    def record(skill: Skill) -> Record:
        whole = skill_record(skill, query.get("profile"))
        box, origin, *_ = whole.fields
        return replace(whole, subtitle="", fields=[box, origin])

    sources = [
        source(f"{view.profile.name} use", view.trees[0].root.path / USAGE_FILE)
        for view in own.views
    ]
    if own.views and not own.knows_use:
        return Collection(
            Count(None, f"unavailable -- no profile has a readable {USAGE_FILE}"),
            sources=sources,
            notes=[f"{sources[0].location}: it is missing or unreadable."],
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
        # The filter in force may be narrower than the box.
        paths = tuple(path for path in query.all("box") if _top(path) == box.name.casefold())
        group = group_of(box.name)
        inside = replace(query, filters={**query.filters, "box": paths or (box.name,)})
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

    by_size = sorted(own.boxes.values(), key=lambda box: -box.size)
    return Collection.of(
        paged(by_size, record), BOXES_RULE, heading="Box (top folder)", empty=NO_SKILLS
    )


def _top(path: str) -> str:
    return path.strip("/").partition("/")[0].casefold()


def _seeing(tree: Tree, inventory: Inventory) -> list[ProfileSkills]:
    return [view for view in inventory.views if tree.root in (own.root for own in view.trees)]


def root_record(tree: Tree, inventory: Inventory) -> Record:
    label, absent = tree.root.label, tree.absent
    users = [view.profile.name for view in _seeing(tree, inventory)]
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


def search_hits(context: Context, own: Inventory, text: str, profile: str) -> Collection:
    unreadable = unread(own)

    def body(file: SkillFile) -> str:
        try:
            return read_body(context.files, file)
        except Unreadable as error:
            unreadable.append(f"{error}.")
            return ""

    copies, wanted = own.copies, folded(text.strip())
    described = set(matching(copies, text, lambda copy: copy.words))
    # No text is kept. Each is read once for a search, however many profiles hold it.
    texts = {(copy.file.digest, copy.words): copy.file for copy in copies if copy not in described}
    hits = set(matching(texts, text, lambda key: f"{key[1]}\n{body(texts[key])}"))
    rest = [copy for copy in copies if (copy.file.digest, copy.words) in hits]
    found = {skill.name: skill for skill in own.among(rest) + own.among(described)}

    def rank(skill: Skill) -> tuple[bool, bool, bool, str]:
        name = folded(skill.name)
        return name != wanted, wanted not in name, skill.found[0] not in described, name

    def hit(skill: Skill) -> Record:
        record, copy = skill_record(skill, profile), skill.found[0]
        about = copy.file.card.description if copy in described else body(copy.file)
        return replace(
            record, subtitle=excerpt(about, search_words(text)), fields=record.fields[:1]
        )

    return Collection.of(
        paged(sorted(found.values(), key=rank), hit),
        "skills with a copy whose name, description, category, tags and text hold every word",
        heading="Skill",
        incomplete=unreadable,
    )


def frontmatter_collection(files: Files, file: SkillFile) -> Collection:
    def record(pair: tuple[str, str]) -> Record:
        key, value = pair
        return Record(mask(key), key, value, fields=[Field("value", "Value", value, column=False)])

    document = read_document(files, file)
    typed = {key: as_written(document.block, key, value) for key, value in document.fields.items()}
    return Collection.of(
        paged(list(leaves(typed)), record),
        "values in its frontmatter, nested keys joined by dots",
        heading="Key and value",
        empty="It has no frontmatter, so its name is its folder's.",
        notes=caveats(file),
    )


def leaves(fields: Mapping[Any, Any]) -> Iterator[tuple[str, str]]:
    return ((key, named_value(name, value)) for key, name, value in named_leaves(fields))


def named_leaves(fields: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str, object]]:
    for key, value in fields.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value, 1))
        if isinstance(value, dict) and value:
            yield from named_leaves(value, f"{prefix}{key}.")
        else:
            # In {key: api_key, default: …} it is the neighbour that names the secret.
            name = (
                fields.get("key", fields.get("name", key)) if key in ("default", "value") else key
            )
            yield f"{prefix}{key}", str(name), value


def standing(copy: Copy) -> Status:
    if is_project(copy.file):
        return Status("wins in its project", "info")
    if copy.is_shadowed:
        return Status("shadowed", "warn" if copy.view.fault(copy.listed.file) else "idle")
    return STATUSES[copy.state]


def copies(skill: Skill) -> Collection:
    def record(copy: Copy) -> Record:
        return Record(
            mask(f"{copy.profile}:{copy.file.card.file}"),
            copy.profile,
            copy.place,
            href=copy.href,
            status=standing(copy),
            badges=[f"off on {surface}" for surface in copy.surfaces_without],
            fields=[
                Field("profile", "Profile", copy.profile, column=False),
                Field("uses", "Uses", copy.use.times if copy.is_listed else None, "count"),
                Field("wins", "Listed", copy.is_listed, column=False),
                Field("disabled", "Disabled", copy.state == "disabled", column=False),
                Field("path", "File", copy.file.card.file, column=False),
            ],
        )

    return Collection.of(
        paged(skill.every, record),
        "files of this name in each profile, the one that Hermes lists first",
        heading="Profile",
    )


def rivals(shown: SkillFile, skill: Skill) -> list[Copy]:
    """The first copy of each text that is not the shown one's."""
    found: dict[str, Copy] = {}
    for copy in skill.every:
        found.setdefault(copy.file.digest, copy)
    return [copy for digest, copy in found.items() if digest != shown.digest]


def differences_between(files: Files, shown: SkillFile, others: list[Copy]) -> Collection:
    def record(copy: Copy) -> Record:
        try:
            body, remark = _changed_lines(files, copy.file, shown)
        except Unreadable as error:
            body, remark = "", f"{error}."
        title = f"{copy.profile} · {copy.place}"
        return Record(copy.file.digest, title, remark, body=body, status=standing(copy))

    return Collection.of(
        paged(others, record),
        "other texts under this name",
        description="A line with + is only in the copy shown above, one with - only in the other.",
        display="diff",
        empty="Every copy has the same text.",
    )


def _changed_lines(files: Files, other: SkillFile, shown: SkillFile) -> tuple[str, str]:
    texts = [_lines(files, file) for file in (other, shown)]
    before, after = (lines[:MAX_COMPARED_LINES] for lines in texts)
    lines = list(unified_diff(before, after, lineterm="", n=1))[3:]
    body = "\n".join("  …" if line[0] == "@" else f"{line[0]} {line[1:]}" for line in lines)
    if max(map(len, texts)) > MAX_COMPARED_LINES:
        return body, f"Only the first {MAX_COMPARED_LINES:,} lines are compared."
    return body, "" if body else "They differ only in layout, comments or masked text."


def _lines(files: Files, file: SkillFile) -> list[str]:
    # Masked before the signs go in, which would hide a secret that spans lines.
    document = read_document(files, file)
    fields = "".join(f"{key}: {value}\n" for key, value in leaves(document.fields))
    return mask(f"{fields}\n{document.body}").splitlines()


def skill_page(context: Context, skill: Skill, everything: Inventory, query: Query) -> Detail:
    """The page of the first copy that `skill` was narrowed to."""
    copy, files, whole = skill.found[0], context.files, everything.by_name[skill.name]
    profile, file, folder = query.get("profile"), copy.file, copy.file.card.path.parent
    document = Frontmatter({}, "")
    with suppress(Unreadable):  # it changed since the scan, and a section says so
        document = read_document(files, file)
    listing = list_files(folder)
    pages = file_pages(listing, "skills", copy.id, profile)
    listing = replace(listing, files=tuple(f for f in listing.files if f.relative != SKILL_FILE))
    related = hermes_list(document.fields, "related_skills")[:MAX_RELATED]
    row = skill_record(skill, profile)
    record = replace(
        row,
        id=copy.id,
        status=standing(copy),
        body=document.body,
        format="markdown",
        targets=_targets(pages, SKILL_FILE),
        fields=_facts(files, copy, row, pages.get(SKILL_FILE, "")),
        links=[
            Link(url("skills", name), f"Related: {name}")
            for name in related
            if name in everything.by_name
        ],
    )
    definition = f"files in its folder, other than {SKILL_FILE}"
    others = rivals(file, whole)
    parts = [
        Part("copies", "Copies", partial(copies, whole)),
        Part("differences", "Differences", partial(differences_between, files, file, others)),
        Part("edits", "Edits", partial(_edits, context, copy)),
        Part("frontmatter", "Frontmatter", partial(frontmatter_collection, files, file), 30),
        Part(
            "references",
            "Supporting files",
            partial(files_collection, folder, listing, definition, pages),
            20,
        ),
    ]
    if not (others or query.suffix or query.collection):
        del parts[1]  # a page leaves the differences out when there are none
    return Detail(
        record,
        parts,
        profile=copy.profile,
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
        profile=copy.profile,
        crumbs=[Link(url("skills", copy.id, profile=profile), copy.file.card.name)],
        sources=[source(relative, folder / relative)],
    )


def root_page(tree: Tree, everything: Inventory) -> Detail:
    view = _seeing(tree, everything)[0]

    def record(file: SkillFile) -> Record:
        card, copy = file.card, Copy(view, file)
        return Record(
            mask(card.category),
            card.name,
            card.category,
            href=copy.href,
            status=standing(copy),
            fields=[Field("category", "Folder", card.category, column=False)],
        )

    def held() -> Collection:
        if tree.absent:
            return without_skills(tree.absent)
        return Collection.of(
            paged(tree.files, record),
            f"readable {SKILL_FILE} files in this root",
            heading="Skill",
            empty=NO_SKILLS,
            notes=tree.notes,
        )

    return Detail(
        root_record(tree, everything),
        [Part("skills", "Skills", held)],
        sources=[source(tree.root.label, tree.root.path)],
    )


def _targets(pages: Mapping[str, str], shown: str) -> dict[str, str]:
    """Authors write a link from the file's own folder, or else from the skill's."""
    here = posixpath.dirname(f"/{shown}")
    return {**pages, **{posixpath.relpath(f"/{name}", here): href for name, href in pages.items()}}


def _edits(context: Context, copy: Copy) -> Collection:
    profile, card = copy.view.profile, copy.file.card
    names = {card.name, card.folder_name, card.category}
    ledger = profile.path / "skills" / LEDGER_FILE
    found = writers(context, profile)
    problems = [found.problem]
    sessions: Mapping[str, object] = {}
    calls = found.of_skill(*names)
    edits = [Edit(c.at, c.action, c.file, c.session, message=c.message) for c in calls]
    try:
        recorded = context.cached(ledger, parse_ledger)
        in_a_conversation = Counter((edit.action, edit.session) for edit in edits)
        for edit in (edit for name in names for edit in recorded.get(name, ())):
            # The curator's changes bear the session that it reviewed, but leave no message there.
            if edit.actor == "agent" and in_a_conversation[edit.action, edit.session]:
                in_a_conversation[edit.action, edit.session] -= 1
            else:
                edits.append(edit)
        sessions = session_table(context, profile).sessions
    except Unreadable as error:
        problems.append(error)

    def record(place: int) -> Record:
        edit, href = edits[place], ""
        if edit.message or edit.session in sessions:
            href = context.href("sessions", edit.session, profile.name, message=edit.message)
            href += f"#message-{edit.message}" if edit.message else ""
        return Record(
            str(len(edits) - place),
            _ACTIONS.get(edit.action, edit.action),
            href=href,
            fields=[
                Field("action", "Action", edit.action, column=False),
                Field("file", "File", edit.file or SKILL_FILE),
                Field("actor", "By", edit.actor),
                Field("session", "Conversation", edit.session or None, href=href),
                Field("at", "When", edit.at, "time"),
            ],
        )

    edits.sort(key=lambda edit: edit.at or 0, reverse=True)
    return Collection(
        Count(len(edits), "changes in conversations and in Hermes's ledger", found.pending),
        paged(range(len(edits)), record),
        heading="Edit",
        empty="The conversations are still being searched."
        if found.pending
        else "None is recorded. An edit by hand leaves no record.",
        sources=[source("state.db", profile.store_path), source(LEDGER_FILE, ledger)],
        incomplete=[f"{problem}." for problem in problems if problem and not problem.missing],
    )


def _facts(files: Files, copy: Copy, row: Record, as_typed: str) -> list[Field]:
    """Those of its row in the list, and more."""
    file, origin, use, sidecars = copy.file, copy.origin, copy.use, copy.view.sidecars
    hub = sidecars.hub[file.card.name] if origin == "hub" else HubEntry()
    shipped = origin == "bundled" and sidecars.bundled[file.card.name]
    if shipped and was_edited(files, file.card.path.parent, shipped):
        origin = "edited"
    notes = filter(None, [why_it_loses(copy), explanation(copy), *caveats(file)])
    listed = {field.key: field for field in row.fields}
    return [
        Field("warning", "Note", " ".join(notes) or None),
        Field("opens", "Opens by name", not copy.view.opening(file).refusal, column=False),
        Field("profile", "Copy in profile", copy.profile),
        *(listed[key] for key in ("state", "box", "profiles")),
        origin_field(origin),
        listed["uses"],
        listed["last_used_at"],
        Field("patches", "Edits counted by Hermes", use.patches or None, "count"),
        Field(
            "curator",
            "Curator",
            "pinned" if use.pinned else use.state or None,
            hint="Hermes's curator marks unused skills as stale, then archives them unless pinned.",
        ),
        listed["copies"],
        listed["tags"],
        Field("hub", "Installed from", hub.identifier),
        Field("trust", "Trust", hub.trust),
        Field("scan", "Hub scan", hub.verdict),
        Field("installed_at", "Installed", hub.installed_at, "time"),
        Field("path", "File", file.card.file, copy=True),
        Field("source", "Source text", SKILL_FILE if as_typed else None, href=as_typed),
        Field("target", "Links to", None if file.real == file.card.file else file.real, copy=True),
    ]
