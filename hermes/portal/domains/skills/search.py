"""Search every copy of every skill: its name, description and tags, then its text."""

from dataclasses import replace

from hermes.core.skill_trees import folded
from hermes.portal.domains.skills import lists
from hermes.portal.domains.skills.inventory import Copy, Inventory, Skill
from hermes.portal.model import Collection, Record
from hermes.portal.paging import paged
from hermes.portal.readers.skills.files import SkillFile, read_body
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.mask import Masked, excerpt, mask, matching
from hermes.portal.text.search_words import search_words


def hits(context: Context, own: Inventory, text: str, profile: str) -> Collection:
    def body(file: SkillFile) -> str:
        try:  # by digest, since most profiles hold the same texts
            key = "skill text", file.digest
            return context.cache.get(key, lambda: mask(read_body(context.files, file)))
        except Unreadable:
            return ""

    copies = [copy for skill in own.skills for copy in skill.found]
    described = set(matching(copies, text, lambda copy: copy.words))
    rest = [copy for copy in copies if copy not in described]
    rest = matching(rest, text, lambda copy: Masked(f"{mask(copy.words)}\n{body(copy.file)}"))
    wanted = folded(text.strip())

    def first(among: set[Copy]) -> dict[str, Skill]:
        narrowed = (skill.among(among.__contains__) for skill in own.skills)
        return {skill.name: skill for skill in narrowed if skill}

    found = first(set(rest)) | first(described)

    def rank(skill: Skill) -> tuple[bool, bool, bool, str]:
        name = folded(skill.name)
        return name != wanted, wanted not in name, skill.found[0] not in described, name

    def hit(skill: Skill) -> Record:
        record, copy = lists.skill_record(skill, profile), skill.found[0]
        about = copy.file.card.description if copy in described else body(copy.file)
        return replace(
            record, subtitle=excerpt(about, search_words(text)), fields=record.fields[:1]
        )

    return Collection.of(
        paged(sorted(found.values(), key=rank), hit),
        "skills with a copy whose name, description, category, tags and text hold every word",
        heading="Skill",
        incomplete=lists.unread(own),
    )
