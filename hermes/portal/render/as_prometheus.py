"""Write samples in Prometheus's text format."""

import re
from collections.abc import Iterable

from hermes.portal.pages.metrics import Sample
from hermes.portal.text.controls import printable
from hermes.portal.text.mask import mask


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
