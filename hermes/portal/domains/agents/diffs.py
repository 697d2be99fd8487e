"""The lines that differ between two copies of a file."""

from collections.abc import Iterator

from hermes.portal.domains.agents.comparison import FileCopy
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.mask import mask

MAX_DIFFED_LINES = 3000  # matching takes up to the square of this
UNSEEN = "  It differs in a part that is not shown."
_CONTEXT_LINES = 3


def file_diff(before: FileCopy | None, after: FileCopy | None) -> Iterator[str]:
    """Each line opens with "+", "-" or a space. Both texts are masked whole first."""
    from difflib import SequenceMatcher

    try:
        old, new = (mask(each.text()).splitlines() if each else [] for each in (before, after))
    except Unreadable as error:
        yield f"  Not shown: {error.cause}."
        return
    if old == new:
        yield from [UNSEEN] if before and after else []
    elif min(len(old), len(new)) > MAX_DIFFED_LINES:
        yield f"  Not shown: it has more than {MAX_DIFFED_LINES:,} lines."
    else:
        for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
            yield from [f"  @@ line {group[0][3] + 1}"] if group[0][3] else []
            for tag, old_start, old_end, start, end in group:
                if tag != "equal":
                    yield from (f"- {line}" for line in old[old_start:old_end])
                yield from (f"{' ' if tag == 'equal' else '+'} {line}" for line in new[start:end])
