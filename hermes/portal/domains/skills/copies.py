"""The files that share a skill's name: which one each profile lists, and how the others differ."""

from hermes.portal.domains.skills import lists
from hermes.portal.domains.skills.fields import leaves
from hermes.portal.domains.skills.inventory import Copy, Skill
from hermes.portal.model import Collection, Field, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.skills.by_profile import ProfileSkills, is_project
from hermes.portal.readers.skills.files import SkillFile, read_document
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.text.mask import mask

MAX_COMPARED_LINES = 1000


def standing(view: ProfileSkills, file: SkillFile) -> Status:
    listed = view.copies[file.card.name][0]
    if is_project(file):
        return Status("wins in its project", "info")
    if file.real != listed.real:
        return Status("shadowed", "warn" if view.fault(listed) else "idle")
    return lists.STATUSES[view.state(file)]


def copies(skill: Skill) -> Collection:
    def record(copy: Copy) -> Record:
        view, file = copy.view, copy.file
        name, wins = view.profile.name, copy.is_listed
        use = view.use(skill.name) if wins else None
        return Record(
            mask(f"{name}:{file.card.path}"),
            name,
            lists.place_of(view, file),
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
    pairs = ((each.view, each.file) for each in skill.every)
    found = {file.digest: (view, file) for view, file in reversed(list(pairs))}
    return [pair for digest, pair in reversed(found.items()) if digest != shown.digest]


def differences(files: Files, shown: SkillFile, skill: Skill) -> Collection:
    def record(pair: tuple[ProfileSkills, SkillFile]) -> Record:
        view, file = pair
        try:
            body, remark = _changed_lines(files, file, shown)
        except Unreadable as error:
            body, remark = "", f"{error}."
        title = f"{view.profile.name} · {lists.place_of(view, file)}"
        return Record(file.digest, title, remark, body=body, status=standing(view, file))

    return Collection.of(
        paged(rivals(shown, skill), record),
        "other texts under this name",
        description="A line with + is only in the copy shown above, one with - only in the other.",
        display="diff",
        empty="Every copy has the same text.",
    )


def _changed_lines(files: Files, other: SkillFile, shown: SkillFile) -> tuple[str, str]:
    from difflib import unified_diff

    texts = [_lines(files, each) for each in (other, shown)]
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
