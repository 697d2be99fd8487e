"""Coerce what a file or a cell holds, so that one odd value costs only itself."""

import math
from functools import lru_cache
from typing import Any


def as_text(value: object) -> str:
    """Text, or a number as text; anything else is blank."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else ""


@lru_cache(maxsize=1024, typed=True)
def as_name(cell: object) -> str:
    """Text that many rows of a store repeat, as one object for them all."""
    return as_text(cell) if cell else ""


def as_number(value: object) -> float | None:
    """A finite number, also when it was saved as text."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_int(value: object) -> int | None:
    if type(value) is int:
        return value
    number = as_number(value)
    return None if number is None else int(number)


def as_flag(value: object, default: bool) -> bool:
    """A boolean, also when it was saved as "false", "no", "off" or 0."""
    if isinstance(value, str) and value.strip():
        return value.strip().lower() not in ("false", "no", "off", "0")
    return bool(value) if isinstance(value, int | float) else default


def as_mapping(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def as_texts(value: object) -> list[str]:
    """A list of names, also when a single one was given."""
    items = value if isinstance(value, list) else [value]
    return [text for item in items if (text := as_text(item).strip())]
