"""What one session spent, from its own row and its usage rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hermes.portal.readers.state_db.spend import (
    MAIN_TASK,
    UNKNOWN_NAME,
    Line,
    Spend,
    reconcile,
    total,
)
from hermes.portal.readers.values import as_name, as_number
from hermes.portal.text.times import epoch_time

AMOUNTS = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("reasoning_tokens", "api_call_count", "estimated_cost_usd", "actual_cost_usd"),
)
CHARGES = (*AMOUNTS, "cost_status", "billing_mode", "model", "billing_provider")
MOST = 10**15  # tokens or dollars; one damaged cell beyond it would drown every total
_NUMBERS = (int, float)

Cells = Sequence[Any]


class Bill(NamedTuple):
    spend: Spend  # its own row and its side calls
    lines: tuple[Line, ...]
    unpriced: bool
    included: bool
    estimated: bool  # an estimate is stored, and is not the 0 that stands for unknown


def bill_of(own: Cells, usage: Sequence[Cells], replies: int | None) -> Bill:
    """`own` has the session's `CHARGES`; a usage row has those, its task and its two times.

    `replies` are those that the session itself caused, when it has no token recorded.
    """
    *_, estimate, _, status, mode, _, _ = own
    whole, used = _line(own, MAIN_TASK), [_usage_line(each, status, mode) for each in usage]
    side = [line for line in used if line.task != MAIN_TASK]
    routes = [line for line in used if line.task == MAIN_TASK]
    if replies and not (whole.spend.usd or routes or status == "included"):
        whole = whole._replace(spend=whole.spend._replace(uncounted_replies=replies))
    main = reconcile(whole, routes)
    # The session's own status is that of its latest call alone.
    judged = total(line.spend for line in main)
    spend = judged if judged == whole.spend else Spend._make((*whole.spend[:8], *judged[8:]))
    return Bill(
        total([spend, *(line.spend for line in side)]),
        (*main, *side),
        spend.unpriced_tokens > 0 and not spend.actual,
        spend.included_tokens > 0,
        estimate is not None and spend.cost is not None,
    )


def odd_amounts(cells: Cells) -> list[str]:
    """The `AMOUNTS` whose value makes no sense."""
    pairs = zip(AMOUNTS, cells, strict=False)
    return [name for name, cell in pairs if cell and _amount(cell) is None]


def _amount(cell: Any) -> float | None:
    number = cell if type(cell) in _NUMBERS else as_number(cell)
    return number if number is not None and abs(number) < MOST else None


def _usage_line(cells: Cells, session_status: object, session_mode: object) -> Line:
    *counts, usd, actual, status, mode, model, provider, task, first, last = cells
    if not (task or status or mode or usd):
        status, mode = session_status, session_mode
    first, last = epoch_time(first), epoch_time(last)
    seen = (first, last) if first and last and first <= last else None
    own = *counts, usd, actual, status, mode, model, provider
    return _line(own, as_name(task) or MAIN_TASK, seen)


def _line(cells: Cells, task: str, seen: tuple[float, float] | None = None) -> Line:
    """From the `CHARGES` of a session's row or of a usage row."""
    *amounts, status, mode, model, provider = cells
    *counts, usd, actual = map(_amount, amounts)
    dollars = float(usd) if usd else 0.0, float(actual) if actual else 0.0
    spend = Spend._make([*[int(each or 0) for each in counts], *dollars, 0, 0, 0])
    status = "unknown" if usd is None and status != "included" else status
    model, provider = as_name(model) or UNKNOWN_NAME, as_name(provider) or UNKNOWN_NAME
    return Line(model, provider, task, spend.billed(status, mode), seen)
