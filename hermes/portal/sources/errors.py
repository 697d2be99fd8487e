"""The one way a source fails."""

import os
from collections.abc import Iterable
from pathlib import Path


class Unreadable(Exception):
    """A file or store could not be read.

    `missing` means that it does not exist, and `busy` that another program is at work on it.
    """

    def __init__(
        self, path: Path, cause: str, *, missing: bool = False, advice: str = "", busy: bool = False
    ) -> None:
        super().__init__(f"{path}: {cause}")
        self.path, self.cause, self.advice = path, cause, advice
        self.missing, self.busy = missing, busy

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unreadable) and other.args == self.args

    def __hash__(self) -> int:
        return hash(self.args)

    @classmethod
    def because(cls, path: Path, error: OSError | ValueError) -> "Unreadable":
        if isinstance(error, FileNotFoundError):
            if link := _broken_link(path):  # one fault, however many files lie behind it
                return cls(link, "it is a link that leads nowhere")
            return cls(path, "it does not exist", missing=True)
        return cls(path, (getattr(error, "strerror", None) or str(error)).lower())

    def again(self) -> "Unreadable":
        """A copy to raise. Raising a kept exception over and over would grow its traceback."""
        return Unreadable(
            self.path, self.cause, missing=self.missing, advice=self.advice, busy=self.busy
        )


def _broken_link(path: Path) -> Path | None:
    """The nearest thing that exists on the way to a missing file, if it is a link to nowhere."""
    nearest = str(path)
    while not os.path.lexists(nearest):
        if nearest == (nearest := os.path.dirname(nearest)):  # noqa: PTH120
            return None
    return None if os.path.exists(nearest) else Path(nearest)  # noqa: PTH110


def common_failure(problems: Iterable[Unreadable | None]) -> Unreadable | None:
    """Why nothing is known, given each source's problem; None when any of them was read.

    A source that was never created does not hide a damaged one.
    """
    every = list(problems)
    failed = [problem for problem in every if problem]
    return min(failed, key=lambda problem: problem.missing) if failed and failed == every else None
