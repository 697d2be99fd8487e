"""Write overviews and findings for a terminal."""

from collections.abc import Iterable

from hermes.portal.model import Collection, Record
from hermes.portal.text.controls import printable

_INDENT = " " * 11


def overviews_text(overviews: Iterable[tuple[str, Collection]]) -> str:
    lines = []
    for key, overview in overviews:
        lines.append(f"{overview.count.text:>9}  {key}: {overview.count.definition}")
        lines += [f"{_INDENT}{each.text} {each.definition}" for each in overview.extra_counts]
        lines += [
            f"{_INDENT}source: {each.location}{'' if each.present else ' [MISSING]'}"
            for each in overview.sources
        ]
        lines += [f"{_INDENT}note: {note}" for note in overview.notes]
    return lines_text(lines)


def findings_text(findings: Iterable[Record]) -> str:
    """A finding whose cause is listed too stands beneath it, on one line."""
    lines, listed = [], set()
    for each in findings:
        listed.add(each.id)
        if each.under in listed:
            lines.append(f"{_INDENT}also: {each.values['kind']} {each.title}")
            continue
        values = each.values
        since = f" (since {values['since']})" if values["since"] else ""
        lines.append(
            f"{values['severity']:<9}  {values['kind']} [{values['profile']}] {each.title}{since}"
        )
        details = (each.subtitle, each.body and f"$ {each.body}", f"see {each.href}")
        lines += [_INDENT + line for line in details if line]
    return lines_text(lines)


def lines_text(lines: Iterable[str]) -> str:
    # A newline in text from the home must not pass for a line of ours.
    return "".join(printable(line).replace("\n", " ") + "\n" for line in lines)
