"""Whether a cron job can load the skills and bundles that it names, and why not."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hermes.core import yaml_subset
from hermes.core.frontmatter import read_frontmatter
from hermes.portal.readers.blocked_text import blocks_a_job
from hermes.portal.readers.logs.matching import records_holding
from hermes.portal.readers.plugins.by_profile import plugins_of
from hermes.portal.readers.skills.by_profile import ProfileSkills, skills_of
from hermes.portal.readers.skills.files import read_skill_text
from hermes.portal.readers.skills.names import Lookup
from hermes.portal.readers.skills.traits import Traits, traits_of
from hermes.portal.readers.values import as_mapping, as_text, as_texts
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import Profile, exists, user_home

_LOGGED_SECONDS = 8 * 86_400  # a weekly job repeats its line within this time


def job_skills(context: Context, profile: Profile, names: Iterable[str]) -> list[Lookup]:
    """One for each name; for a bundle, one for each of its skills."""
    if not (wanted := [each.strip() for each in names if each.strip()]):
        return []
    view, (bundles, broken) = skills_of(context, profile), read_bundles(context, profile)
    if broken:
        return [Lookup(name, "bundle_encoding", paths=broken) for name in wanted]
    found = []
    for name in wanted:
        members = bundles.get(name.lstrip("/").replace("_", "-"))
        for each in members or [name]:
            own = _load(context, view, each)._replace(name=each, bundle=name if members else "")
            listed_off = members and each in view.disabled and not own.refusal
            found.append(own._replace(refusal="disabled") if listed_off else own)
    return found


def read_bundles(
    context: Context, profile: Profile
) -> tuple[dict[str, list[str]], tuple[str, ...]]:
    """Each bundle's skills by its short name, and the files whose encoding stops them all."""
    bundles, broken = dict[str, list[str]](), []
    for path in _bundle_files(profile.path / "skill-bundles"):
        with suppress(Unreadable):
            slug, members, is_utf8 = context.cached(path, _bundle)
            if not is_utf8:
                broken.append(str(path))
            elif slug and members:
                bundles.setdefault(slug, members)
    return bundles, tuple(broken)


def _bundle_files(folder: Path) -> Iterator[Path]:
    with suppress(Unreadable):
        paths = [Path(entry.path) for entry in entries(folder)]
        yield from (path for suffix in (".yaml", ".yml") for path in paths if path.suffix == suffix)


def _bundle(files: Files, path: Path) -> tuple[str, list[str], bool]:
    text, is_utf8 = read_skill_text(files, path)
    try:
        fields = as_mapping(yaml_subset.load(text))
    except ValueError:
        fields = {}
    name = (as_text(fields.get("name")) or path.stem).strip().lower()
    slug = re.sub("[-_ ]+", "-", re.sub("[^a-z0-9_ -]", "", name)).strip("-")
    members = fields.get("skills")
    return slug, list(dict.fromkeys(as_texts(members))) if type(members) is list else [], is_utf8


def _load(context: Context, view: ProfileSkills, name: str) -> Lookup:
    found = view.open(_below_a_root(context, view, name))
    if found.refusal == "missing" and ":" in name and _may_be_a_plugins(context, view, name):
        return Lookup(name, certain=False)
    if found.refusal == "outside" and _is_mounted_elsewhere(view, name):
        return Lookup(name, certain=False)
    if found.refusal or not found.paths:
        return found
    path = Path(found.paths[0])
    try:
        traits, blocked = context.cached(path, _examine)
    except Unreadable:
        return found._replace(certain=False)
    return found._replace(
        refusal=view.refusal_of(traits, path.parent.name) or ("blocked" if blocked else "")
    )


def _may_be_a_plugins(context: Context, view: ProfileSkills, name: str) -> bool:
    """Only a plugin's code knows its skills, so only the log can tell that one is not there."""
    (namespace, _, bare), plugins = name.partition(":"), plugins_of(context, view.profile)
    own = [each for each in plugins.plugins if each.name == namespace]
    if all(plugins.verdicts[each].state == "off" for each in own) and (own or plugins.sees_bundled):
        return False
    changed = max((each.modified or 0 for each in own), default=0)
    since = max(changed, context.time_of(view.profile) - _LOGGED_SECONDS)
    errors = (f"Skill '{name}' not found", f"Skill '{bare}' not found in plugin '{namespace}'")
    logged = records_holding(context, view.profile, "skill not found, skipping").records
    return not any(text in e.message for e in logged if (e.at or 0) > since for text in errors)


def _below_a_root(context: Context, view: ProfileSkills, name: str) -> str:
    path = user_home(context.env) / name[2:] if name.startswith("~/") else Path(name)
    if not path.is_absolute() or "\0" in name:
        return name
    roots = [each.root.path for each in view.trees if each is view.trees[0] or not each.absent]
    real = [Path(os.path.realpath(each)) for each in (path, *roots)]
    for whole, root in (*((path, each) for each in roots + real[1:]), (real[0], real[1])):
        if whole.is_relative_to(root):
            return str(whole.relative_to(root))
    return name


def _is_mounted_elsewhere(view: ProfileSkills, name: str) -> bool:
    """Hermes may know this home by another path: in a container, or on the machine it came from."""
    home, _, inside = name.partition("/skills/")
    absent = view.profile.is_copy or not exists(Path(home))
    return bool(inside) and absent and exists(view.trees[0].root.path / inside)


def _examine(files: Files, path: Path) -> tuple[Traits, bool]:
    text, is_utf8 = read_skill_text(files, path)
    return traits_of(read_frontmatter(text), is_utf8), blocks_a_job(text)
