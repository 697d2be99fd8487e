"""The tools that were called, and the size of their results."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping
from datetime import date
from functools import lru_cache, partial

from hermes.portal.domains.shared.session_records import named
from hermes.portal.domains.usage.scope import Scope
from hermes.portal.model import Collection, Count, Field, Record
from hermes.portal.paging import paged
from hermes.portal.readers.state_db.message_scan import scan_of
from hermes.portal.readers.state_db.tool_use import ToolUse
from hermes.portal.text.urls import url


def by_tool(scope: Scope) -> Collection:
    calls: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for table in scope.tables:
        scan = scan_of(scope.context, table, ToolUse)
        if scan.problem:
            raise scan.problem.again()
        if scan.fraction is not None:
            counting = f"unavailable -- still counting, {scan.fraction:.0%} done"
            return Collection(Count(None, counting), empty="Reload in a moment.")
        first, last = scope.period(table)
        start = (first or date.min).toordinal() if first or last else 0
        key, by_day = ("tools by day", table.profile.name), scan.by_day
        tools = scope.context.cache.get(key, partial(_by_tool, by_day), version=by_day)
        for tool, (days, counts, volumes) in tools.items():
            span = slice(
                bisect_left(days, start), bisect_right(days, (last or date.max).toordinal())
            )
            if count := sum(counts[span]):
                calls[tool] += count
                sizes[tool] += sum(volumes[span])

    def record(tool: str) -> Record:
        return _tool_record(tool, calls[tool], sizes[tool], scope.query.get("profile"))

    return Collection.of(
        paged(sorted(calls, key=lambda tool: (-sizes[tool], tool)), record),
        "tools that returned a result; a result that compaction copied counts once",
        notes=["Tool use follows the profile and the period only."] if scope.narrowing else [],
        heading="Tool",
        empty="No tool has been called.",
    )


def _by_tool(
    by_day: Mapping[tuple[date | None, str], tuple[int, int]],
) -> dict[str, list[tuple[int, ...]]]:
    """Each tool's days in order, with 0 for an unknown one; its calls on each; and its bytes."""
    rows: dict[str, list[tuple[int, ...]]] = {}
    for (day, tool), figures in by_day.items():
        rows.setdefault(tool, []).append((day.toordinal() if day else 0, *figures))
    return {tool: list(zip(*sorted(own), strict=True)) for tool, own in rows.items()}


@lru_cache(maxsize=128)
def _tool_record(tool: str, calls: int, size: int, profile: str) -> Record:
    fields = [
        Field("calls", "Calls", calls, "count"),
        Field("result_bytes", "Results", size, "bytes", hint="Results are sent back as input"),
        Field("mean_result_bytes", "Mean", size // calls, "bytes"),
    ]
    found = {"q": tool, "domain": "sessions", "role": "tool", "profile": profile}
    return Record(tool, tool, fields=fields, href=url("search", **found) if named(tool) else "")
