"""Write overviews and findings for a terminal, and samples for Prometheus."""

import re
from collections.abc import Iterable

from hermes.portal.model import Collection
from hermes.portal.pages.metrics import Sample
from hermes.portal.text.controls import printable
from hermes.portal.text.mask import mask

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


def to_prometheus(samples: Iterable[Sample]) -> str:
    families: dict[str, list[str]] = {}
    for sample in samples:
        name = re.sub(r"[^a-z0-9_]", "_", sample.name.lower())
        header = [f"# HELP {name} {_escaped(sample.help)}", f"# TYPE {name} gauge"]
        quoted = ((key, _escaped(text).replace('"', '\\"')) for key, text in sample.labels.items())
        labels = ",".join(f'{key}="{text}"' for key, text in quoted)
        value = round(sample.value, 10) if isinstance(sample.value, float) else int(sample.value)
        line = f"{name}{{{labels}}} {value}" if labels else f"{name} {value}"
        families.setdefault(name, header).append(line)
    return "".join(f"{line}\n" for lines in families.values() for line in lines)


def _escaped(text: str) -> str:
    return printable(mask(text)).replace("\\", "\\\\").replace("\n", "\\n")
