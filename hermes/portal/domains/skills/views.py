"""The collections of the skills page, its search, and the pages of a skill, a file and a root."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import unified_diff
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
    SkillFile,
    Tree,
    folder_digest,
    hermes_list,
    parse_ledger,
    read_body,
    read_document,
)
from hermes.portal.domains.skills.reader.lookup import (
    Box,
    Clash,
    Copy,
    Inventory,
    Lookup,
    ProfileSkills,
    Skill,
    is_project,
)
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Link,
    Record,
    Rows,
    Source,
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


def explanation(view: ProfileSkills, file: SkillFile) -> str:
    """Why its state is what it is. An active skill needs no reason."""
    state, traits = view.state(file), file.traits
    if state == "disabled":
        by_name = file.card.name in view.disabled
        rest = "it" if by_name else "its folder, so it is not offered. It still opens by name"
        return f"skills.disabled in config.yaml names {rest}."
    found = view.opening(file)
    if state == "hidden" and found.refusal == "shadowed":
        return f"Hermes opens {found.paths[0]} by this name instead."
    if state == "hidden":
        cause = _UNLISTED[view.unlisted(file)].format(", ".join(traits.systems))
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
    return f"{text} In a chat, /{fault.name} does load the first, {place_of(view, fault.skill)}."


def why_it_loses(view: ProfileSkills, file: SkillFile) -> str:
    """Blank for the copy that Hermes lists."""
    listed = view.copies[file.card.name][0]
    if file.real == listed.real or is_project(file) or view.state(file) == "hidden":
        return ""
    order = (
        "path sorts first" if listed.card.source == file.card.source else "root is searched first"
    )
    return f"Hermes lists the copy in {listed.card.path.parent} instead, whose {order}."


def caveats(file: SkillFile) -> list[str]:
    found = [f"Its frontmatter {file.traits.problem}."] if file.traits.problem else []
    if file.traits.overlong:
        found.append(
            f"Its frontmatter is over {LISTED_CHARACTERS:,} characters long, so Hermes's own list"
            " shows it under its folder's name."
        )
    return found


def without_skills(problem: Unreadable) -> Collection:
    return replace(unavailable(problem), empty=NO_SKILLS if problem.missing else "")


def unread(inventory: Inventory) -> list[str]:
    problems = (problem for view in inventory.views for problem in view.problems)
    return list({f"{problem.path} is skipped: {problem.cause}.": None for problem in problems})


def inventory_notes(inventory: Inventory) -> list[str]:
    notes = [note for tree in inventory.trees.values() for note in tree.notes]
    for view in inventory.views:
        gone = (tree.absent for tree in view.trees[1:] if tree.absent and tree.absent.missing)
        notes += [f"{problem.path} is named in config.yaml but does not exist." for problem in gone]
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
            Field("reason", "Because", explanation(judged.view, judged.file) or None, column=False),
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
    return Collection.of(
        skill_rows(own.skills, query.get("profile")),
        NAMES_RULE,
        display="cards",
        heading="Skill",
        empty=NO_SKILLS,
        notes=inventory_notes(own),
        extra_counts=[Count(own.files, FILES_RULE)],
    )


def place_of(view: ProfileSkills, file: SkillFile) -> str:
    """A short way to tell one copy from another."""
    is_own = file.card.source == view.trees[0].root.label
    return file.card.category if is_own else str(file.card.path.parent)


def refused(own: Inventory) -> Collection:
    def record(pair: tuple[Copy, Lookup]) -> Record:
        copy, fault = pair
        profile = copy.view.profile.name
        return Record(
            f"{profile}:{copy.id}",
            copy.id,
            refusal_text(copy.view, fault),
            badges=["" if fault.certain else "probably"],
            href=copy.href,
            fields=[
                Field("profile", "Profile", profile),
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
    def record(clash: Clash) -> Record:
        name, profile = clash.winner.card.name, clash.view.profile.name
        wins, loses = (place_of(clash.view, file) for file in (clash.winner, clash.loser))
        return Record(
            mask(f"{profile}:{clash.loser.card.path}"),
            name,
            refusal_text(clash.view, found)
            if (found := clash.view.opening(clash.winner)).refusal == "ambiguous"
            else f"Hermes uses {wins}, and not {loses}.",
            href=Copy(clash.view, clash.loser).href,
            status=Status("differs", "warn") if clash.differs else Status("same text", "idle"),
            fields=[
                Field("profile", "Profile", profile),
                Field("wins", "Listed", wins, column=False),
                Field("loses", "Not listed", loses, column=False),
            ],
        )

    return Collection.of(
        paged(own.clashes, record),
        SHADOWED_RULE,
        heading="Skill",
        empty="No profile has two skills of one name.",
    )


def unused(own: Inventory, query: Query) -> Collection:
    def record(skill: Skill) -> Record:
        whole = skill_record(skill, query.get("profile"))
        kept = [field for field in whole.fields if field.key in ("box", "origin")]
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

    by_size = sorted(own.boxes.values(), key=lambda box: -box.size)
    return Collection.of(
        paged(by_size, record), BOXES_RULE, heading="Box (top folder)", empty=NO_SKILLS
    )


def _top(path: str) -> str:
    return path.strip("/").partition("/")[0].casefold()


def root_record(tree: Tree, inventory: Inventory) -> Record:
    label, absent = tree.root.label, tree.absent
    users = [view.profile.name for view in inventory.views if tree.root in view.roots]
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

    copies = [copy for skill in own.skills for copy in skill.found]
    described = set(matching(copies, text, lambda copy: copy.words))
    # No text is kept. Each is read once for a search, however many profiles hold it.
    texts = {(copy.file.digest, copy.words): copy.file for copy in copies if copy not in described}
    hits = set(matching(texts, text, lambda key: f"{key[1]}\n{body(texts[key])}"))
    rest = [copy for copy in copies if (copy.file.digest, copy.words) in hits]
    wanted = folded(text.strip())

    def first(among: set[Copy]) -> dict[str, Skill]:
        narrowed = (skill.among(among.__contains__) for skill in own.skills)
        return {skill.name: skill for skill in narrowed if skill}

    found = first(set(rest)) | first(described)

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


def frontmatter_collection(
    file: SkillFile, document: Frontmatter, problem: Unreadable | None
) -> Collection:
    def record(pair: tuple[str, str]) -> Record:
        key, value = pair
        return Record(mask(key), key, value, fields=[Field("value", "Value", value, column=False)])

    if problem:
        raise problem.again()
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


def standing(view: ProfileSkills, file: SkillFile) -> Status:
    listed = view.copies[file.card.name][0]
    if is_project(file):
        return Status("wins in its project", "info")
    if file.real != listed.real:
        return Status("shadowed", "warn" if view.fault(listed) else "idle")
    return STATUSES[view.state(file)]


def copies(skill: Skill) -> Collection:
    def record(copy: Copy) -> Record:
        view, file = copy.view, copy.file
        name, wins = view.profile.name, copy.is_listed
        use = view.use(skill.name) if wins else None
        return Record(
            mask(f"{name}:{file.card.path}"),
            name,
            place_of(view, file),
            href=copy.href,
            status=standing(view, file),
            badges=[f"off on {surface}" for surface in view.surfaces_without(file)],
            fields=[
                Field("profile", "Profile", name, column=False),
                Field("uses", "Uses", use.times if use else None, "count"),
                Field("wins", "Listed", wins, column=False),
                Field("disabled", "Disabled", view.is_disabled(file), column=False),
                Field("path", "File", str(file.card.path), column=False),
            ],
        )

    return Collection.of(
        paged(skill.every, record),
        "files of this name in each profile, the one that Hermes lists first",
        heading="Profile",
    )


def rivals(shown: SkillFile, skill: Skill) -> list[tuple[ProfileSkills, SkillFile]]:
    """One copy for each text that is not the shown one's."""
    pairs = ((copy.view, copy.file) for copy in skill.every)
    found = {file.digest: (view, file) for view, file in reversed(list(pairs))}
    return [pair for digest, pair in reversed(found.items()) if digest != shown.digest]


def differences_between(files: Files, shown: SkillFile, skill: Skill) -> Collection:
    def record(pair: tuple[ProfileSkills, SkillFile]) -> Record:
        view, file = pair
        try:
            body, remark = _changed_lines(files, file, shown)
        except Unreadable as error:
            body, remark = "", f"{error}."
        title = f"{view.profile.name} · {place_of(view, file)}"
        return Record(file.digest, title, remark, body=body, status=standing(view, file))

    return Collection.of(
        paged(rivals(shown, skill), record),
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
        skill_record(skill, profile),
        id=copy.id,
        status=standing(copy.view, file),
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
    differences = Part(
        "differences", "Differences", lambda: differences_between(files, file, whole)
    )
    always = bool(query.suffix or query.collection)  # a page leaves it out when it is empty
    return Detail(
        record,
        [
            Part("copies", "Copies", lambda: copies(whole)),
            *([differences] if always or rivals(file, whole) else ()),
            Part("edits", "Edits", lambda: _edits(context, copy)),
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
    view = next(view for view in everything.views if tree.root in view.roots)

    def record(file: SkillFile) -> Record:
        card = file.card
        return Record(
            mask(card.category),
            card.name,
            card.category,
            href=Copy(view, file).href,
            status=standing(view, file),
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
    names, ledger = (
        {card.name, card.folder_name, card.category},
        profile.path / "skills" / LEDGER_FILE,
    )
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


def _facts(files: Files, skill: Skill, profile: str, as_typed: str) -> list[Field]:
    view, file = skill.found[0].view, skill.file
    path, use = file.card.path, view.use(skill.name)
    origin = view.origin(file)
    hub = view.sidecars.hub.get(skill.name) if origin == "hub" else None
    if origin == "bundled" and (shipped := view.sidecars.bundled[skill.name]):
        origin = origin if folder_digest(files, path.parent) in (shipped, None) else "edited"
    warnings = [
        why_it_loses(view, file),
        explanation(view, file),
        *caveats(file),
    ]
    listed = {field.key: field for field in skill_record(skill, profile).fields}
    return [
        Field("warning", "Note", " ".join(filter(None, warnings)) or None),
        Field("opens", "Opens by name", not view.opening(file).refusal, column=False),
        Field("profile", "Copy in profile", view.profile.name),
        *(listed[key] for key in ("state", "box", "profiles")),
        origin_field(origin),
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
