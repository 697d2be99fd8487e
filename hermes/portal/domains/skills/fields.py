"""A skill's frontmatter as flat, masked pairs."""

from collections.abc import Iterator, Mapping
from typing import Any

from hermes.core.frontmatter import Frontmatter, as_written
from hermes.portal.domains.shared.folder_rows import named_value
from hermes.portal.domains.skills.verdicts import caveats
from hermes.portal.model import Collection, Field, Record
from hermes.portal.paging import paged
from hermes.portal.readers.skills.files import SkillFile
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.mask import mask


def frontmatter_collection(
    file: SkillFile, document: Frontmatter, problem: Unreadable | None
) -> Collection:
    def record(pair: tuple[str, str]) -> Record:
        key, value = pair
        return Record(mask(key), key, value, fields=[Field("value", "Value", value, column=False)])

    if problem:
        raise problem.again()
    typed = {key: as_written(document.block, key, each) for key, each in document.fields.items()}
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
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            value = dict(enumerate(value, 1))
        if isinstance(value, dict) and value:
            yield from named_leaves(value, f"{prefix}{key}.")
        else:
            # In {key: api_key, default: …} it is the neighbour that names the secret.
            name = (
                fields.get("key", fields.get("name", key)) if key in ("default", "value") else key
            )
            yield f"{prefix}{key}", str(name), value
