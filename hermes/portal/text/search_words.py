"""The one rule by which every domain matches a search."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def matching(items: Iterable[Item], text: str, haystack: Callable[[Item], str]) -> list[Item]:
    """The items whose haystack holds every word of a search, whatever the case."""
    words = text.casefold().split()
    searched = ((item, haystack(item).casefold()) for item in items)
    return [item for item, folded in searched if all(word in folded for word in words)]
