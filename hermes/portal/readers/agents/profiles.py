"""What a home says of its profiles: descriptions, the active one, credential files."""

from pathlib import Path, PurePath

from hermes.core import yaml_subset
from hermes.portal.readers.values import as_mapping, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.credentials import is_credential
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import DEFAULT, Profile

MAX_PROFILE_BYTES = 100_000


def description_of(context: Context, profile: Profile) -> str:
    """From profile.yaml, which is optional. Raises `Unreadable` when it is there and bad."""
    try:
        return context.cached(profile.path / "profile.yaml", _description)
    except Unreadable as error:
        if error.missing:
            return ""
        raise


def active_profile(context: Context, root: Profile) -> str | Unreadable:
    """The profile of a home that a bare `hermes` command opens."""
    try:
        text = context.files.read_text(root.path / "active_profile", MAX_PROFILE_BYTES)
    except Unreadable as error:
        return root.name if error.missing else error
    return root.sibling_name(text.strip().lower() or DEFAULT)


def credential_names(profile: Profile) -> list[str]:
    """The credential files and folders at the top of a home, by name. Raises `Unreadable`."""
    names = []
    for entry in entries(profile.path):
        if not is_credential(PurePath(entry.name)) or entry.name.lower().endswith(".lock"):
            continue
        try:
            if entries(Path(entry.path)):  # Hermes makes some of these folders for every profile
                names.append(f"{entry.name}/")
        except Unreadable:
            names.append(entry.name)
    return names


def _description(files: Files, path: Path) -> str:
    try:
        settings = yaml_subset.load(files.read_text(path, MAX_PROFILE_BYTES))
    except ValueError as error:
        raise Unreadable(path, f"it is not valid YAML ({error})") from None
    if settings is not None and not isinstance(settings, dict):
        raise Unreadable(path, "it is not a mapping of settings")
    return as_text(as_mapping(settings).get("description")).strip()
