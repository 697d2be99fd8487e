"""Judge a time column by putting a sample of it through the parser that the pages use."""

from collections.abc import Callable, Sequence
from typing import Literal

from hermes.portal.readers.values import as_number
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural

Parser = Callable[[object], float | None]
Verdict = tuple[Literal["drift", "warn"], str]

_NO_TIME = (None, "", 0)  # Hermes writes each of these for "not yet"
_FINER_UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_ENOUGH_TO_JUDGE = 20


def judge_stamps(
    newest: Sequence[object], oldest: Sequence[object], parse: Parser
) -> Verdict | None:
    """None when all is well. `newest` starts with the last row written."""
    recent = [value for value in newest if value not in _NO_TIME]
    sample = recent + [value for value in oldest if value not in _NO_TIME]
    bad = [value for value in sample if parse(value) is None]
    if not bad:
        return None
    example = _example(bad[0], parse)
    if len(bad) == len(sample):
        return "drift", f"no time can be read from {plural(len(bad), 'sampled value')}, {example}"
    # After an upgrade, only the rows written since have the new format.
    run = next((at for at, value in enumerate(recent) if parse(value) is not None), len(recent))
    if run >= _ENOUGH_TO_JUDGE:
        return "drift", f"no time can be read from the newest {run} values, {example}"
    return "warn", f"no time can be read from {len(bad)} of {len(sample)} sampled values, {example}"


def _example(value: object, parse: Parser) -> str:
    shown = "binary data" if isinstance(value, bytes) else f"'{preview(str(value), 40)}'"
    number = as_number(value)
    units = (name for name, size in _FINER_UNITS.items() if number and parse(number / size))
    unit = next(units, "")
    return f"such as {shown}" + (unit and f", which looks like {unit} rather than seconds")
