"""The skills domain: what each agent can do, where that came from, and whether it is used."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from hermes.core.skill_trees import composed, root_label
from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.parts import Detail, Part, tile
from hermes.portal.domains.skills import findings, views
from hermes.portal.domains.skills.reader.files import sample_tree
from hermes.portal.domains.skills.reader.inventory import (
    ORIGINS,
    STATES,
    Inventory,
    Skill,
    Snapshot,
)
from hermes.portal.domains.skills.reader.lookup import read_skills, skills_of, skills_to_check
from hermes.portal.model import Collection, Count, Field, Finding, Observation, Source, Status
from hermes.portal.query import Filter, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.taxonomy import GROUPS, OTHER
from hermes.portal.text.mask import mask
from hermes.portal.text.numbers import plural

_GROUPS = {group.key: group.title for group in GROUPS} | {OTHER: "In no group"}


class SkillsDomain(SnapshotDomain[Snapshot]):
    key = "skills"
    title = "Skills"
    summary = "What the agents know how to do, where each skill came from, and which are used."
    headline = "names"
    filters = (
        Filter(
            "box", "Box", "A box is a top folder of skills; a longer path works too", repeats=True
        ),
        Filter("profile", "Profile", "The skills that one profile sees"),
        Filter("profile", "Profile", "The copy of one profile", control="none", where="record"),
        Filter("origin", "Origin", "Where a skill came from", choices=ORIGINS),
        Filter("state", "State", "Whether Hermes offers a skill", choices=STATES),
        Filter("group", "Group", "A curated group of boxes", control="none", choices=[*_GROUPS]),
        Filter("q", "Words", "Words in a name, description, category or tag", control="box"),
    )

    def read(self) -> Snapshot:
        # A digest has no earlier report, and would only list the files twice.
        is_check = self.context.only_findings and not self.context.period_start
        read = skills_to_check if is_check else skills_of
        views = [read(self.context, profile) for profile in self.context.profiles()]

        def counted() -> Snapshot:
            snapshot = Snapshot(views, self._listed())
            if not self.context.waits_for_scans:
                self.summarise(snapshot, Query())  # so that no request has to count
            return snapshot

        return self.context.cache.get("skills snapshot", counted, version=views)

    def sample(self) -> Snapshot:
        profiles = self.context.profiles()
        return Snapshot([read_skills(self.context, own, sample_tree) for own in profiles], ())

    def sources(self, query: Query) -> Sequence[Source]:
        if (last := self.context.cache.peek("skills snapshot")) is None:
            return [source(root_label("default"), self.context.root / "skills")]
        return [
            Source(label, str(tree.root.path), not (tree.absent and tree.absent.missing))
            for label, tree in last.scope(query).trees.items()
        ]

    def options(self, snapshot: Snapshot, key: str, query: Query, /) -> Sequence[tuple[str, str]]:
        if key == "box":
            others = {name: values for name, values in query.filters.items() if name != "box"}
            boxes = snapshot.select(Query(others)).boxes.values()
            return [(box.name, f"{box.name} ({box.size:,})") for box in boxes]
        if key == "profile":
            return [(view.profile.name, view.profile.name) for view in snapshot.views]
        if key == "state":
            return [(state, views.STATUSES[state].word) for state in STATES]
        return [(o, views.ORIGIN_WORDS.get(o, o)) for o in ORIGINS] if key == "origin" else ()

    def summarise(self, snapshot: Snapshot, query: Query) -> Collection:
        own = snapshot.select(query)
        if own.absence:
            return views.without_skills(own.absence)

        def counted(key: str, label: str, size: int | None, rule: str, collection: str) -> Field:
            return tile(query, "/skills", key, label, size, rule, collection=collection)

        unused = len(own.unused) if own.knows_use else None
        refusals = counted(
            "refused", "Will not open", len(own.refusals), views.REFUSED_RULE, "refused"
        )
        off = query.where(state="disabled")
        rest = [
            counted("shadowed", "Shadowed", len(own.shadowed), views.SHADOWED_RULE, "shadowed"),
            tile(off, "/skills", "disabled", "Disabled", len(snapshot.select(off).skills)),
            counted("boxes", "Boxes (top folders)", len(own.boxes), views.BOXES_RULE, "boxes"),
        ]
        return Collection(
            Count(len(own.skills), views.NAMES_RULE),
            description=_answer(own),
            notes=[self._narrowing(snapshot, query), *views.inventory_notes(own)],
            incomplete=views.unread(own),
            extra_counts=[
                Count(own.files, views.FILES_RULE),
                Count(len(own.boxes), views.BOXES_RULE),
                Count(sum(not tree.absent for tree in own.trees.values()), "roots that exist"),
            ],
            metrics=[
                counted("names", "Skills", len(own.skills), views.NAMES_RULE, "skills"),
                Field("files", "Files", own.files, "count", column=False),
                refusals._replace(status=Status("", "warn") if refusals.value else None),
                counted("unused", "Never used", unused, views.UNUSED_RULE, "unused"),
                *(figure._replace(folded=True) for figure in rest),
            ],
        )

    def listings(self, snapshot: Snapshot, query: Query) -> Sequence[Part]:
        own, keys = snapshot.select(query), ["skills", ""]
        if boxes := query.all("box"):
            keys[1] = f"box-{','.join(map(mask, boxes))}"
            # Scripts get the reference's key. A page keeps one that outlives a change of box.
            keys = keys[::-1] if query.suffix and query.collection != "skills" else keys
        title = _GROUPS.get(query.get("group"), "Skills")

        parts = [
            Part(keys[0], title, partial(views.gallery, own, query), also=keys[1]),
            Part("refused", "Will not open", partial(views.refused, own)),
            Part("shadowed", "Shadowed", partial(views.shadowed, own)),
            Part("unused", "Never used", partial(views.unused, own, query), half=True),
            Part("boxes", "Boxes", partial(views.boxes, own, query), half=True),
        ]
        if own.absence:
            absent = partial(views.without_skills, own.absence)
            parts = [replace(part, build=absent) for part in parts]
        return [
            *parts,
            Part("roots", "Folders searched", partial(views.roots, own), narrowed=False),
        ]

    def page(self, snapshot: Snapshot, record_id: str, query: Query) -> Detail | None:
        profile, everything = query.get("profile"), snapshot.everything

        # Links from other domains may lead to a profile that the lists leave out.
        scope = snapshot.scope(query)
        wider = scope if profile else everything

        def named(text: str) -> Skill | None:
            return _one_copy(scope, text) or _one_copy(wider, text)

        if skill := named(record_id):
            return views.skill_page(self.context, skill, everything, query)
        for label, tree in everything.trees.items():
            if mask(label) == record_id:
                return views.root_page(tree, everything)
        for cut in (at for at, letter in enumerate(record_id) if letter == "/"):
            if skill := named(record_id[:cut]):
                relative = record_id[cut + 1 :]
                return views.file_page(self.context.files, skill.found[0], relative, profile)
        return None

    def find(self, snapshot: Snapshot, text: str, query: Query) -> Collection:
        own = snapshot.scope(query)
        if own.absence:
            return views.without_skills(own.absence)
        return views.search_hits(self.context, own, text, query.get("profile"))

    def inspect(self, snapshot: Snapshot, /) -> Iterable[Finding]:
        return findings.findings(snapshot.everything)

    def audit(self, snapshot: Snapshot, /) -> Iterable[Observation]:
        return findings.observations(snapshot.everything)

    def _listed(self) -> list[str]:
        """The profile asked for comes first, and its tree stands in for the shared one."""
        options, names = self.context.options, [self.context.default_profile]
        if options.all_profiles:
            others = (profile.name for profile in self.context.profiles())
            names += [name for name in others if name != "default" or not options.profile]
        return list(dict.fromkeys(names))

    def _narrowing(self, snapshot: Snapshot, query: Query) -> str:
        left = [v.profile.name for v in snapshot.views if v.profile.name not in snapshot.listed]
        if query.get("profile") or not left:
            return ""
        return f"The command line leaves out: {', '.join(left)}. The Profile menu shows them."


def _one_copy(own: Inventory, record_id: str) -> Skill | None:
    record_id = composed(record_id)
    if skill := own.by_name.get(record_id) or own.by_name.get(record_id.rpartition("@")[0]):
        for copy in skill.found:
            if record_id in (skill.name, copy.long_id):
                return skill.among([copy])
    return None


def _answer(own: Inventory) -> str:
    refused = sorted({copy.file.card.name for copy, _ in own.refusals})
    skills = plural(len(own.skills), "skill")
    if not refused:
        is_known = own.skills and not views.unread(own)
        return f"{skills}, and none that Hermes refuses to open." if is_known else ""
    names = "" if refused[3:] else f": {', '.join(refused)}"
    will = "will" if all(fault.certain for _, fault in own.refusals) else "will probably"
    return f"Hermes {will} not open {len(refused):,} of {skills}{names}."


def build_domain(context: Context) -> SkillsDomain:
    return SkillsDomain(context)
