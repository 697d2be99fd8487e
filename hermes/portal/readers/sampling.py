"""Choose the few of many files that doctor reads."""

from typing import TypeVar

T = TypeVar("T")

SAMPLED_FILES = 200


def sample(items: list[T]) -> list[T]:
    """All of a few; of many, the first, the last, and others at even distances."""
    if len(items) <= SAMPLED_FILES:
        return items
    return [items[n * (len(items) - 1) // (SAMPLED_FILES - 1)] for n in range(SAMPLED_FILES)]
