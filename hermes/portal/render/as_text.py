"""Write overviews and findings for a terminal."""

from collections.abc import Iterable

from hermes.portal.model import Collection
from hermes.portal.text.controls import printable

_INDENT = " " * 11


def overviews_text(overviews: Iterable[tuple[str, Collection]]) -> str:
    lines = []
    for key, overview in overviews:
        lines.append(f"{overview.count.text:>9}  {key}: {overview.count.definition}")
        lines += [f"{_INDENT}{count.text} {count.definition}" for count in overview.extra_counts]
        lines += [
            f"{_INDENT}source: {source.location}{'' if source.present else ' [MISSING]'}"
            for source in overview.sources
        ]
        lines += [f"{_INDENT}note: {note}" for note in overview.notes]
    return lines_text(lines)


def lines_text(lines: Iterable[str]) -> str:
    # A newline in text from the home must not pass for a line of ours.
    return "".join(printable(line).replace("\n", " ") + "\n" for line in lines)
