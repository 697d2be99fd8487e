"""The skills that each profile sees, which file answers to a name, and what a job can load."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

from hermes.core import yaml_subset
from hermes.core.skill_trees import (
    PRUNED,
    SKILL_FILE,
    SUPPORT,
    SkillRoot,
    composed,
    read_frontmatter,
    root_label,
)
from hermes.portal.domains.logs.reader.scan import records_holding
from hermes.portal.domains.skills.reader.files import (
    MAX_SKILL_BYTES,
    Condition,
    Sidecars,
    SkillFile,
    Traits,
    Tree,
    list_tree,
    read_sidecars,
    read_tree,
    traits_of,
)
from hermes.portal.sources.bookmarks import Bookmark, bookmarks
from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context, Watch
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode, signature
from hermes.portal.sources.home import Profile, exists, user_home
from hermes.portal.sources.release import Release, release_of
from hermes.portal.text.values import as_mapping, as_text, as_texts

_PLAIN_NAME = re.compile(r"[\w -]+")
_NAMESPACE = re.compile(r"[a-zA-Z0-9_-]+")
_PROJECT = "project "
# The wording that the scheduler takes for prompt injection, once it has removed what is invisible.
_INVISIBLE = re.compile("[\u200b-\u200d\u202a-\u202e\u2060\u2062-\u2064\u2066-\u2069\ufeff]")
_STOPS_A_JOB = re.compile(
    r"ignore\s+(?:\w+\s+){0,8}(?:previous|all|above|prior)\s+(?:\w+\s+){0,8}instructions"
    r"|system\s+prompt\s+override|do\s+not\s+tell\s+the\s+user"
    r"|disregard\s+(?:your|all|any)\s+(?:instructions|rules|guidelines)",
    re.I,
)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_LOGGED_SECONDS = 8 * 86_400  # a weekly job repeats its line within this time


class Lookup(NamedTuple):
    name: str
    refusal: str = ""  # blank when it opens, or when the files cannot tell
    skill: SkillFile | None = None
    paths: tuple[str, ...] = ()  # the files that answer to the name, or the one at fault
    certain: bool = True  # False too for a refusal that the home's release may not make
    bundle: str = ""  # the bundle through which a job names it

    @property
    def stops_job(self) -> bool:
        return self.refusal in ("blocked", "bundle_encoding")


class Names:
    """A file answers to its frontmatter's name, its folder's name and its path below a root."""

    def __init__(self, trees: Sequence[Tree], release: Release, create_dir: Path | None) -> None:
        self._trees, self._release = trees, release
        # From 0.22 the lowest level wins.
        self._levels = {tree.root.path: 1 if tree.root.path == create_dir else 2 for tree in trees}
        self._levels[trees[0].root.path] = 0
        self._skills = {file.real: file for tree in trees[::-1] for file in tree.files}
        # By name: where each file really lies, and its path.
        self._paths: dict[str, dict[str, str]] = {}
        self._markdown: dict[str, list[str]] = {}
        for tree in trees:
            for skill in tree.files:
                for name in filter(None, (skill.traits.name, skill.card.folder_name)):
                    self._paths.setdefault(name, {}).setdefault(skill.real, skill.card.file)
            linked = (Path(folder, SKILL_FILE) for folder in tree.repeated)
            unread = (problem.path for problem in tree.problems if problem.path.name == SKILL_FILE)
            for path in (*filter(exists, linked), *unread):
                own = self._paths.setdefault(path.parent.name, {})
                own.setdefault(os.path.realpath(path), str(path))
            for file in tree.markdown:
                self._markdown.setdefault(file.rpartition(os.sep)[2][:-3], []).append(file)

    def look_up(self, name: str) -> Lookup:
        if _PLAIN_NAME.fullmatch(name) and name in self._paths and name not in self._markdown:
            return self._chosen(name, self._paths[name])
        namespace, colon, rest = name.partition(":")
        ways = [name, f"{namespace}/{rest}"] if rest else [name]
        if any(map(_leaves_the_root, ways)):
            return Lookup(name, "outside")
        if colon and not _NAMESPACE.fullmatch(namespace):
            return Lookup(name, "name")
        if self._release.has_new_rules and name.endswith(f"/{SKILL_FILE}"):
            return Lookup(name, "missing", certain=self._release.is_checked)
        found = dict(self._paths.get(name, ()))
        for path in self._by_path(ways):
            found.setdefault(os.path.realpath(path), str(path))
        return self._chosen(name, found)

    def _by_path(self, ways: Sequence[str]) -> Iterator[Path]:
        for tree in self._trees:
            for folder in (tree.root.path / way for way in ways if "\0" not in way):
                both = (folder / SKILL_FILE, folder.with_suffix(".md"))
                yield from [path for path in both if exists(path) and not _is_support(path)][:1]
        named = map(Path, self._markdown.get(ways[0].rpartition("/")[2], ()))
        yield from (path for path in named if path.as_posix().endswith(f"/{ways[0]}.md"))

    def _chosen(self, name: str, found: dict[str, str]) -> Lookup:
        is_plain = len(found) == 1 and found.keys() <= self._skills.keys()
        best = found if is_plain else self._best(found)
        found = best if self._release.has_new_rules else found
        skill, paths = next(filter(None, map(self._skills.get, found)), None), tuple(found.values())
        if len(found) > 1:
            return Lookup(
                name, "ambiguous", skill, paths, len(best) > 1 or self._release.is_checked
            )
        if found:
            return Lookup(name, "", skill, paths)
        # A file that cannot be read here may declare the name.
        if any(tree.problems for tree in self._trees):
            return Lookup(name, certain=False)
        return Lookup(name, "missing")

    def _best(self, found: dict[str, str]) -> dict[str, str]:
        """What Hermes is left with from 0.22: the lowest level, and the nearest of equal copies."""
        roots = {}
        for real, path in found.items():
            above = Path(path).parents
            root = next(filter(self._levels.__contains__, above), self._trees[0].root.path)
            inside = (folder for folder in above if root in folder.parents)
            if path.endswith(SKILL_FILE) or not any(exists(f / SKILL_FILE) for f in inside):
                roots[real] = root
        lowest = min((self._levels[root] for root in roots.values()), default=0)
        rivals = {real: found[real] for real, root in roots.items() if self._levels[root] == lowest}
        texts = {self._skills[real].digest for real in rivals if real in self._skills}
        alike = {(roots[real], stamp.size) for real in rivals if (stamp := signature(real))}
        if len(texts) != 1 or len(alike) != 1:
            return rivals
        depths = {real: rivals[real].count(os.sep) for real in rivals if real in self._skills}
        return {real: rivals[real] for real in depths if depths[real] == min(depths.values())}


def _leaves_the_root(name: str) -> bool:
    name = name.strip()
    return name.startswith("/") or bool(PureWindowsPath(name).drive) or ".." in PurePath(name).parts


def _is_support(path: Path) -> bool:
    """Whether it is in a skill's references, templates, assets or scripts."""
    above = path.parent.parents if path.name == SKILL_FILE else path.parents
    return any(folder.name in SUPPORT and exists(folder.parent / SKILL_FILE) for folder in above)


@dataclass(frozen=True)
class ProfileSkills:
    profile: Profile
    trees: tuple[Tree, ...]  # the profile's own comes first
    sidecars: Sidecars
    disabled: frozenset[str]
    disabled_on: Mapping[str, frozenset[str]]  # by surface, such as telegram
    config_problem: Unreadable | None
    disabled_text: str  # skills.disabled when it is one text and no list
    release: Release
    create_dir: Path | None

    @cached_property
    def copies(self) -> Mapping[str, list[SkillFile]]:
        """Each name's distinct files. The first is the one that Hermes lists."""
        found: dict[str, list[SkillFile]] = {}
        for skill in (file for tree in self.trees for file in tree.files):
            own = found.setdefault(skill.card.name, [])
            if all(file.real != skill.real for file in own):
                own.append(skill)
            if len(own) > 1:
                own.sort(key=self._precedence)
        return found

    @cached_property
    def names(self) -> Names:
        trees = [tree for tree in self.trees if not tree.root.label.startswith(_PROJECT)]
        return Names(trees, self.release, self.create_dir)

    @property
    def problems(self) -> list[Unreadable]:
        """The files and folders that exist and cannot be read."""
        in_trees = [problem for tree in self.trees for problem in tree.problems]
        return in_trees + ([] if self.trees[0].absent else self.sidecars.problems)

    def open(self, name: str) -> Lookup:
        """What comes of it when the agent asks for a skill by this name."""
        found = self.names.look_up(name)
        if found.refusal or not found.skill:
            return found
        return self.checked(found, found.skill.traits, found.skill.card.folder_name)

    def checked(self, found: Lookup, traits: Traits, folder_name: str) -> Lookup:
        """Whether Hermes opens a file once it has found it."""
        name = traits.name or folder_name
        if not self.runs_here(traits):
            return found._replace(refusal="system")
        # Hermes looks for the name in the setting, so a single text disables its parts too.
        if name in self.disabled or name in self.disabled_text:
            return found._replace(refusal="disabled")
        certain = traits.flaw != "encoding" or self.release.is_checked
        return found._replace(refusal=traits.flaw, certain=certain)

    def opening(self, skill: SkillFile) -> Lookup:
        """What comes of asking for a listed skill by the name under which it is offered."""
        name = skill.traits.name or skill.card.name
        if skill.traits.flaw == "encoding" or is_project(skill):
            return self.checked(Lookup(name, "", skill), skill.traits, skill.card.folder_name)
        found = self.open(name if skill.card.origin == "frontmatter" else skill.card.folder_name)
        if found.refusal == "ambiguous" or (found.skill and found.skill.real == skill.real):
            return found
        return Lookup(name, "shadowed" if found.paths else "name", skill, found.paths)

    def runs_here(self, traits: Traits) -> bool:
        """The system on which a copied home runs is not known."""
        return (self.profile.is_copy and not traits.is_garbled) or traits.runs_on(sys.platform)

    def unlisted(self, skill: SkillFile) -> str:
        """Why Hermes leaves it out of its list, though it is not disabled."""
        if not self.runs_here(skill.traits):
            return "system"
        folders = skill.card.file.split(os.sep)  # noqa: PTH206
        return skill.traits.unlisted or ("" if PRUNED.isdisjoint(folders) else "root")

    def conditions(self, skill: SkillFile) -> Sequence[Condition]:
        systems = skill.traits.systems if self.profile.is_copy else ()
        limited = systems and not all(map(skill.traits.runs_on, ("linux", "darwin")))
        return (*skill.traits.conditions, *([("platforms", systems)] if limited else ()))

    def is_disabled(self, skill: SkillFile) -> bool:
        return not self.disabled.isdisjoint(names_of(skill))

    def state(self, skill: SkillFile) -> str:
        return self._states[skill]

    @cached_property
    def _states(self) -> Mapping[SkillFile, str]:
        return {file: self._state(file) for tree in self.trees for file in tree.files}

    def fault(self, skill: SkillFile) -> Lookup | None:
        """Its refusal, unless someone meant it: by disabling it, or by naming another system."""
        if self.state(skill) in ("active", "conditional", "disabled"):
            return None
        if not self.runs_here(skill.traits):
            garbled = Lookup(skill.card.name, "platforms", skill, certain=self.release.is_checked)
            return garbled if skill.traits.is_garbled else None
        return found if (found := self.opening(skill)).refusal not in ("", "shadowed") else None

    def _state(self, skill: SkillFile) -> str:
        if self.is_disabled(skill):
            return "disabled"
        found = self.opening(skill)
        if found.refusal and not found.certain:
            return "unknown"
        if self.unlisted(skill) or found.refusal == "shadowed":
            return "hidden"
        if found.refusal:
            return "refused"
        return "conditional" if self.conditions(skill) else "active"

    def _precedence(self, skill: SkillFile) -> tuple[bool, bool]:
        # Hermes sees a project's copy only while it works there. Until 0.22 it skips a hidden one.
        if self.release.has_new_rules:
            return is_project(skill), self.names.look_up(skill.card.name).skill is not skill
        return is_project(skill), bool(self.unlisted(skill))


def skills_of(context: Context, profile: Profile) -> ProfileSkills:
    """The same object for as long as nothing that it was made from changes."""
    return context.cache.same(("skills", profile), read_skills(context, profile, read_tree))


def skills_to_check(context: Context, profile: Profile) -> ProfileSkills:
    """No skill is read if the last `check` found them all sound, and no file has changed."""
    watch = Watch()
    watch(profile.path / "config.yaml")
    view = read_skills(context, profile, partial(list_tree, watch))
    mark = {"files": hash(tuple(watch.stamps.values())), "rules": view.release.has_new_rules}

    def next_mark() -> Bookmark:
        faults = (view.fault(file) for tree in view.trees for file in tree.files)
        return {} if view.problems or any(faults) else mark

    if bookmarks(context).follow("skills", profile, next_mark) != mark:
        view = skills_of(context, profile)
    return view


def read_skills(
    context: Context, profile: Profile, read: Callable[[Context, SkillRoot, bool], Tree]
) -> ProfileSkills:
    config, release = read_config(context, profile.path), release_of(context, profile)
    surfaces = as_mapping(config.get("skills.platform_disabled"))
    disabled, has_new_rules = config.get("skills.disabled"), bool(release.has_new_rules)
    if has_new_rules and isinstance(disabled, str):  # such as '["a", "b"]'
        with suppress(ValueError):
            disabled = yaml_subset.load(disabled)

    def folders(key: str) -> list[Path]:
        written = (text for text in as_texts(config.get(f"skills.{key}")) if "\0" not in text)
        is_read = key == "external_dirs" or release.has_new_rules is not False
        return [_expanded(context, profile, text) for text in written if is_read]

    return ProfileSkills(
        profile,
        tuple(read(context, root, has_new_rules) for root in _roots(profile, folders)),
        read_sidecars(context, profile.path / "skills"),
        _name_set(disabled),
        {str(surface): _name_set(names) for surface, names in surfaces.items()},
        config.problem,
        disabled if isinstance(disabled, str) else "",
        release,
        next(iter(folders("create_dir")), None),
    )


def is_project(skill: SkillFile) -> bool:
    return skill.card.source.startswith(_PROJECT)


def names_of(skill: SkillFile) -> tuple[str, str]:
    return skill.card.name, skill.card.category.rpartition("/")[2]


def _name_set(value: object) -> frozenset[str]:
    return frozenset(map(composed, as_texts(value)))


def _roots(profile: Profile, folders: Callable[[str], list[Path]]) -> Iterator[SkillRoot]:
    own = profile.path / "skills"
    yield SkillRoot(root_label(profile.name), own)
    others = [("external", folder) for folder in folders("create_dir") + folders("external_dirs")]
    for project in folders("trusted_project_dirs"):
        inside = (project / ".hermes" / "skills", project / ".agents" / "skills")
        others += [("project", folder) for folder in inside if exists(folder)]
    seen = {os.path.realpath(own)} if others else set()
    for kind, folder in others:
        if (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            yield SkillRoot(f"{kind} {folder}", folder)


def _expanded(context: Context, profile: Profile, written: str) -> Path:
    env = {**context.env, "HERMES_HOME": str(profile.path)}
    text = _VARIABLE.sub(lambda found: env.get(found[1] or found[2], found[0]), written)
    if text == "~" or text.startswith(("~/", "~\\")):
        text = f"{user_home(context.env)}{text[1:]}"
    # A lone surrogate, which YAML can spell, is not a valid path.
    return Path(os.path.normpath(profile.path / text.encode(errors="replace").decode()))


def job_skills(context: Context, profile: Profile, names: Iterable[str]) -> list[Lookup]:
    """One for each name; for a bundle, one for each of its skills."""
    if not (wanted := [name.strip() for name in names if name.strip()]):
        return []
    view, (bundles, broken) = skills_of(context, profile), _bundles(context, profile)
    if broken:
        return [Lookup(name, "bundle_encoding", paths=broken) for name in wanted]
    found = []
    for name in wanted:
        members = bundles.get(name.lstrip("/").replace("_", "-"))
        for member in members or [name]:
            own = _job_skill(context, view, member)
            is_off = members and member in view.disabled
            refusal = own.refusal or ("disabled" if is_off else "")
            bundle = name if members else ""
            found.append(
                own._replace(name=member, refusal=refusal if own.certain else "", bundle=bundle)
            )
    return found


def _bundles(context: Context, profile: Profile) -> tuple[dict[str, list[str]], tuple[str, ...]]:
    """Each bundle's skills by its short name, and the files whose encoding stops them all."""
    folder, bundles, broken = profile.path / "skill-bundles", dict[str, list[str]](), []
    with suppress(OSError):
        for path in sorted(folder.glob("*.yaml")) + sorted(folder.glob("*.yml")):
            try:
                slug, members = context.cached(path, _parse_bundle)
            except UnicodeDecodeError:
                broken.append(str(path))
            except (Unreadable, ValueError):
                continue
            else:
                bundles[slug] = bundles.get(slug) or members
    return bundles, tuple(broken)


def _parse_bundle(files: Files, path: Path) -> tuple[str, list[str]]:
    fields = as_mapping(yaml_subset.load(files.read_bytes(path, MAX_SKILL_BYTES).decode()))
    name = (as_text(fields.get("name")) or path.stem).strip().lower()
    slug = re.sub("[-_ ]+", "-", re.sub("[^a-z0-9_ -]", "", name)).strip("-")
    members = fields.get("skills")
    return slug, list(dict.fromkeys(as_texts(members))) if slug and type(members) is list else []


def _job_skill(context: Context, view: ProfileSkills, name: str) -> Lookup:
    found = view.open(_below_a_root(context, view, name))
    is_a_plugins = found.refusal == "missing" and _may_be_a_plugins(context, view.profile, name)
    if is_a_plugins or (found.refusal == "outside" and _is_mounted_elsewhere(view, name)):
        return Lookup(name, certain=False)
    if found.refusal or not found.paths:
        return found
    path, has_new_rules = Path(found.paths[0]), bool(view.release.has_new_rules)
    try:
        if not found.skill:  # a Markdown file, which is in no list
            data = context.files.read_bytes(path, MAX_SKILL_BYTES)
            traits = traits_of(data, read_frontmatter(decode(data), has_new_rules), has_new_rules)
            found = view.checked(found, traits, path.parent.name)
        is_blocked = not found.refusal and context.cached(path, _stops_a_job)
    except Unreadable:
        return found._replace(certain=False)
    return found._replace(refusal="blocked") if is_blocked else found


def _may_be_a_plugins(context: Context, profile: Profile, name: str) -> bool:
    """Only a plugin's code knows its skills, so only the log can tell that one is not there."""
    namespace, colon, bare = name.partition(":")
    if not colon:
        return False
    errors = (f"Skill '{name}' not found", f"Skill '{bare}' not found in plugin '{namespace}'")
    changed = signature(profile.path / "plugins" / namespace)
    since = max(changed.modified if changed else 0, context.time_of(profile) - _LOGGED_SECONDS)
    logged = records_holding(context, profile, "skill not found, skipping").records
    recent = (record.message for record in logged if (record.at or 0) > since)
    return not any(error in message for message in recent for error in errors)


def _below_a_root(context: Context, view: ProfileSkills, name: str) -> str:
    path = user_home(context.env) / name[2:] if name.startswith("~/") else Path(name)
    if not path.is_absolute() or "\0" in name:
        return name
    roots = [tree.root.path for tree in view.trees if tree is view.trees[0] or not tree.absent]
    real = [Path(os.path.realpath(folder)) for folder in (path, *roots)]
    for whole, root in (*((path, folder) for folder in roots + real[1:]), (real[0], real[1])):
        if whole.is_relative_to(root):
            return str(whole.relative_to(root))
    return name


def _is_mounted_elsewhere(view: ProfileSkills, name: str) -> bool:
    """Hermes may know this home by another path: in a container, or on the machine it came from."""
    home, _, inside = name.partition("/skills/")
    absent = view.profile.is_copy or not exists(Path(home))
    return bool(inside) and absent and exists(view.trees[0].root.path / inside)


def _stops_a_job(files: Files, path: Path) -> bool:
    return bool(_STOPS_A_JOB.search(_INVISIBLE.sub("", files.read_text(path, MAX_SKILL_BYTES))))
