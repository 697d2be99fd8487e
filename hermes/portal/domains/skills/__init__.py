"""The skills domain: what each agent can do, where that came from, and whether it is used."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hermes.core.skill_trees import folded, root_label
from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.parts import Detail, Part, tile
from hermes.portal.domains.skills import checks, lists, pages
from hermes.portal.domains.skills.inventory import Skill, Snapshot
from hermes.portal.model import Collection, Count, Field, Finding, Observation, Record, Source
from hermes.portal.paging import paged
from hermes.portal.query import Filter, Query
from hermes.portal.readers.skills.by_profile import ORIGINS, STATES, skills_of
from hermes.portal.readers.skills.sidecars import composed
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.taxonomy import GROUPS, OTHER
from hermes.portal.text.mask import excerpt, mask

_GROUPS = {group.key: group.title for group in GROUPS} | {OTHER: "In no group"}


class SkillsDomain(SnapshotDomain[Snapshot]):
    key = "skills"
    title = "Skills"
    summary = "What the agents know how to do, where each skill came from, and which are used."
    headline = "names"
    filters = (
        Filter("box", "Box", "A top folder or a longer category path, in any case", repeats=True),
        Filter("profile", "Profile", "The skills that one profile sees"),
        Filter("profile", "Profile", "The copy of one profile", control="none", where="record"),
        Filter("origin", "Origin", "Where a skill came from", choices=ORIGINS),
        Filter("state", "State", "Whether Hermes offers a skill", choices=STATES),
        Filter("group", "Group", "A curated group of boxes", control="none", choices=[*_GROUPS]),
        Filter("q", "Words", "Words in a name, description, category or tag", control="box"),
    )

    def read(self) -> Snapshot:
        views = [skills_of(self.context, profile) for profile in self.context.profiles()]

        def counted() -> Snapshot:
            snapshot = Snapshot(views, self._listed())
            self.summarise(snapshot, Query())  # so that no request has to count
            return snapshot

        return self.context.cache.get("skills snapshot", counted, version=views)

    def sources(self, query: Query) -> Sequence[Source]:
        if (last := self.context.cache.peek("skills snapshot")) is None:
            return [source(root_label("default"), self.context.root / "skills")]
        return [
            Source(label, str(tree.root.path), not (tree.absent and tree.absent.missing))
            for label, tree in last.scope(query).trees.items()
        ]

    def options(self, snapshot: Snapshot, key: str, _query: Query, /) -> Sequence[tuple[str, str]]:
        if key == "box":
            boxes = snapshot.select(Query()).boxes.values()
            return [(box.name, f"{box.name} ({box.size:,})") for box in boxes]
        if key == "profile":
            return [(each.profile.name, each.profile.name) for each in snapshot.views]
        return [(o, lists.ORIGIN_WORDS.get(o, o)) for o in ORIGINS] if key == "origin" else ()

    def summarise(self, snapshot: Snapshot, query: Query) -> Collection:
        own = snapshot.select(query)
        if own.absence:
            return lists.without_skills(own.absence)
        unused = len(own.unused) if own.knows_use else None

        return Collection(
            Count(len(own.skills), lists.NAMES_RULE),
            notes=[self._narrowing(snapshot, query), *lists.inventory_notes(own)],
            extra_counts=[
                Count(own.files, lists.FILES_RULE),
                Count(len(own.boxes), lists.BOXES_RULE),
                Count(sum(not each.absent for each in own.trees.values()), "roots that exist"),
            ],
            metrics=[
                tile(
                    query,
                    "/skills",
                    "names",
                    "Skill names",
                    len(own.skills),
                    lists.NAMES_RULE,
                    collection="skills",
                ),
                tile(
                    query,
                    "/skills",
                    "files",
                    "Files",
                    own.files,
                    lists.FILES_RULE,
                    collection="roots",
                ),
                tile(
                    query,
                    "/skills",
                    "boxes",
                    "Boxes",
                    len(own.boxes),
                    lists.BOXES_RULE,
                    collection="boxes",
                ),
                tile(
                    query,
                    "/skills",
                    "shadowed",
                    "Shadowed",
                    len(own.clashes),
                    lists.SHADOWED_RULE,
                    collection="shadowed",
                ),
                tile(
                    query,
                    "/skills",
                    "unused",
                    "Never used",
                    unused,
                    lists.UNUSED_RULE,
                    collection="unused",
                ),
                Field(
                    "disabled",
                    "Disabled",
                    own.disabled,
                    "count",
                    query.where(state="disabled").url("/skills"),
                    hint="Skills in skills.disabled that no other profile offers.",
                ),
            ],
        )

    def listings(self, snapshot: Snapshot, query: Query) -> Sequence[Part]:
        own, keys = snapshot.select(query), ["skills", ""]
        if boxes := query.all("box"):
            keys[1] = f"box-{','.join(map(mask, boxes))}"
            # Scripts get the reference's key. A page keeps one that outlives a change of box.
            keys = keys[::-1] if query.suffix and query.collection != "skills" else keys
        title = _GROUPS.get(query.get("group"), "Skills")
        return [
            Part(keys[0], title, lambda: lists.gallery(own, query), also=keys[1]),
            Part("shadowed", "Shadowed", lambda: lists.shadowed(own)),
            Part("unused", "Never used", lambda: lists.unused(own, query), half=True),
            Part("boxes", "Boxes", lambda: lists.boxes(own, query), half=True),
            Part("roots", "Roots", lambda: lists.roots(own)),
        ]

    def page(self, snapshot: Snapshot, record_id: str, query: Query) -> Detail | None:
        files, profile, everything = self.context.files, query.get("profile"), snapshot.everything

        def named(name: str) -> Skill | None:
            # Links from other domains may lead to a profile that the lists leave out.
            found = snapshot.scope(query).by_name.get(composed(name))
            return found or everything.by_name.get(composed(name))

        if skill := named(record_id):
            return pages.skill_page(files, skill, everything, query)
        for label, tree in everything.trees.items():
            if mask(label) == record_id:
                return pages.root_page(tree, everything)
        for cut in (at for at, letter in enumerate(record_id) if letter == "/"):
            if skill := named(record_id[:cut]):
                return pages.file_page(files, skill, record_id[cut + 1 :], profile)
        return None

    def find(self, snapshot: Snapshot, text: str, query: Query) -> Collection:
        own, words = (
            snapshot.select(Query().where(profile=query.get("profile"), q=text)),
            text.split(),
        )
        if own.absence:
            return lists.without_skills(own.absence)

        def hit(skill: Skill) -> Record:
            record = lists.skill_record(skill, query.get("profile"))
            about = excerpt(skill.file.card.description, words)
            return replace(record, subtitle=about, fields=record.fields[:1])

        wanted = folded(text.strip())
        ranked = sorted(own.skills, key=lambda s: (s.name != wanted, wanted not in s.name.lower()))
        return Collection.of(
            paged(ranked, hit),
            "skills whose name, title, description, category and tags hold every word",
            heading="Skill",
        )

    def inspect(self, snapshot: Snapshot, /) -> Iterable[Finding]:
        return checks.findings(snapshot.everything)

    def audit(self, snapshot: Snapshot, /) -> Iterable[Observation]:
        return checks.observations(snapshot.everything)

    def _listed(self) -> list[str]:
        """The profile asked for comes first, and its tree stands in for the shared one."""
        options, names = self.context.options, [self.context.default_profile]
        if options.all_profiles:
            others = (each.name for each in self.context.profiles())
            names += [name for name in others if name != "default" or not options.profile]
        return list(dict.fromkeys(names))

    def _narrowing(self, snapshot: Snapshot, query: Query) -> str:
        left = [v.profile.name for v in snapshot.views if v.profile.name not in snapshot.listed]
        if query.get("profile") or not left:
            return ""
        return f"The command line leaves out: {', '.join(left)}. The Profile menu shows them."


def build_domain(context: Context) -> SkillsDomain:
    return SkillsDomain(context)
