"""What the feedback and compaction plugins have recorded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from hermes.portal.domains.parts import unavailable
from hermes.portal.model import Collection, Count, Field, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.plugins.journals import Journal
from hermes.portal.sources.errors import common_failure
from hermes.portal.sources.files import source
from hermes.portal.text.times import Zone

_VERDICTS = {"good": "Good", "other": "Neither", "bad": "Bad"}
_COLOURS = {"good": Status("", "ok"), "other": Status("", "idle"), "bad": Status("", "bad")}


def exists(journals: Iterable[Journal]) -> bool:
    return any(not each.missing for each in journals)


def feedback(journals: Sequence[Journal], zone: Zone) -> Collection:
    by_day: dict[str, Counter[str]] = {}
    for each in journals:
        for (at, verdict), size in each.tally.items():
            by_day.setdefault(zone.day(at).isoformat(), Counter())[verdict] += size

    def figures(sizes: Counter[str]) -> list[Field]:
        return [
            Field(key, label, sizes[key], "count", status=_COLOURS[key])
            for key, label in _VERDICTS.items()
        ]

    return _collection(
        journals,
        [Record(day, day, fields=figures(by_day[day])) for day in sorted(by_day, reverse=True)],
        f"days with a verdict, in {zone.name}",
        description="Reactions to the agent's messages, as the feedback plugin recorded them.",
        metrics=figures(sum(by_day.values(), Counter())),
        display="series",
        plot=list(_VERDICTS),
        heading="Day",
    )


def compaction(journals: Sequence[Journal]) -> Collection:
    by_tool: dict[str, Counter[str]] = {}
    for each in journals:
        for (tool, fate), size in each.tally.items():
            by_tool.setdefault(tool, Counter())[fate] += size

    def figures(sizes: Counter[str]) -> list[Field]:
        share = sizes["dropped"] / sizes.total() if sizes else None
        return [
            Field("kept", "Kept", sizes["kept"], "count"),
            Field("dropped", "Dropped", sizes["dropped"], "count"),
            Field("dropped_share", "Share dropped", share, "share"),
        ]

    busiest = sorted(by_tool, key=lambda tool: (-by_tool[tool].total(), tool))
    return _collection(
        journals,
        [Record(tool, tool, fields=figures(by_tool[tool])) for tool in busiest],
        "tools whose results were scored; a result that is scored again counts again",
        description="Tool results that the compaction plugin kept in the context, or dropped.",
        metrics=figures(sum(by_tool.values(), Counter())),
        heading="Tool",
    )


def _collection(
    journals: Sequence[Journal], records: Sequence[Record], definition: str, **details: Any
) -> Collection:
    if failure := common_failure(each.problem for each in journals):
        return replace(unavailable(failure), empty="Its plugin writes it at the first event.")
    notes = [f"{j.problem}." for j in journals if j.problem and not j.problem.missing]
    return Collection(
        Count(len(records), definition, at_least=any(each.cut for each in journals)),
        paged(records, lambda record: record),
        sources=[source(each.path.name, each.path) for each in journals],
        notes=notes + [note for each in journals for note in each.notes],
        empty="The journal is empty.",
        **details,
    )
