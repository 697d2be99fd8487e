"""What in a SKILL.md decides whether Hermes lists it, offers it and can open it."""

from typing import Any, NamedTuple

from hermes.core.frontmatter import Frontmatter
from hermes.portal.readers.values import as_mapping, as_texts

LISTED_CHARACTERS = 4000  # Hermes's skill list reads no further
_SYSTEM_NAMES = {"macos": "darwin", "windows": "win32"}
_ENVIRONMENTS = {"kanban", "docker", "s6"}
_TOOL_KEYS = ("requires_toolsets", "requires_tools", "fallback_for_toolsets", "fallback_for_tools")
_SENT_AS_JSON = {"name", "description", "compatibility", "metadata"}  # where a date is an error

Condition = tuple[str, tuple[str, ...]]  # a key of the frontmatter, and its values


class Traits(NamedTuple):
    name: str = ""  # exactly as declared, and only if Hermes reads it as text
    flaw: str = ""  # why it cannot be opened: encoding, date or metadata
    unlisted: str = ""  # why the list skips it: encoding, name or description
    systems: tuple[str, ...] = ()  # none means all
    conditions: tuple[Condition, ...] = ()  # it is offered only while they hold
    problem: str = ""  # why its frontmatter was not read as YAML
    overlong: bool = False  # the list sees none of its frontmatter

    @property
    def is_garbled(self) -> bool:
        """Invalid YAML turned its list of platforms into one text, which matches no system."""
        return bool(self.problem) and "".join(self.systems).startswith("[")

    def runs_on(self, platform: str) -> bool:
        prefixes = tuple(_SYSTEM_NAMES.get(each, each) for each in self.systems)
        return not prefixes or platform.startswith(prefixes)


def traits_of(document: Frontmatter, is_utf8: bool) -> Traits:
    if not is_utf8:
        return Traits(flaw="encoding", unlisted="encoding")
    fields, overlong = document.fields, document.length > LISTED_CHARACTERS
    name = fields.get("name")
    return Traits(
        name if isinstance(name, str) and "name" not in document.dated else "",
        _flaw(document),
        "" if overlong else _unlisted(document),
        _words(fields.get("platforms")),
        _conditions(fields),
        document.problem,
        overlong,
    )


def _flaw(document: Frontmatter) -> str:
    metadata = document.fields.get("metadata")
    own = as_mapping(metadata).get("hermes")
    if own and not isinstance(own, dict):
        return "metadata"
    sent = _SENT_AS_JSON if isinstance(metadata, dict) else _SENT_AS_JSON - {"metadata"}
    return "" if sent.isdisjoint(document.dated) else "date"


def _unlisted(document: Frontmatter) -> str:
    fields = document.fields
    if not isinstance(fields.get("name", ""), str) or "name" in document.dated:
        return "name"
    description = fields.get("description", "")
    if "description" in document.dated:
        return "description"
    if isinstance(description, str | list | dict):
        return ""
    # An empty one is replaced by the first line of prose, if there is one.
    lines = (line.strip() for line in document.body.split("\n"))
    return "description" if description or all(e[:1] in ("", "#") for e in lines) else ""


def _conditions(fields: dict[Any, Any]) -> tuple[Condition, ...]:
    own = as_mapping(as_mapping(fields.get("metadata")).get("hermes"))
    found = [(key, tuple(as_texts(own.get(key)))) for key in _TOOL_KEYS]
    places = tuple(filter(None, _words(fields.get("environments"))))
    if _ENVIRONMENTS.issuperset(places):  # one that Hermes does not know lifts the condition
        found.append(("environments", places))
    return tuple(each for each in found if each[1])


def _words(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value] if value else []
    return tuple(str(each).strip().lower() for each in items)
