"""Tokens and cost as values that add up, and what one session spent."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from hermes.portal.text.times import epoch_time
from hermes.portal.text.values import as_name, as_number

MAIN_TASK = "main"
UNKNOWN_NAME = "(unknown)"
# Above any list price, in dollars a token; a price stored in the wrong unit lands far beyond it.
IMPLAUSIBLE_RATE = 0.002
AMOUNTS = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("reasoning_tokens", "api_call_count", "estimated_cost_usd", "actual_cost_usd"),
)
CHARGES = (*AMOUNTS, "cost_status", "billing_mode", "model", "billing_provider")
MOST = 10**15  # tokens or dollars; one damaged cell beyond it would drown every total
_NUMBERS = (int, float)

Cells = Sequence[Any]


class Spend(NamedTuple):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0  # part of `output`
    calls: int = 0
    usd: float = 0.0  # the one cost that pages show: Hermes's estimate plus `added_usd`
    actual: float = 0.0  # a second figure for the same calls, never added to the estimate
    unpriced_tokens: int = 0  # no cost is stored for them, and no price is known
    included_tokens: int = 0
    uncounted_replies: int = 0  # those of a session for which no token was recorded
    added_usd: float = 0.0  # the cost of the tokens below, for which Hermes stored none
    own_price_tokens: int = 0  # priced by settings.toml
    list_price_tokens: int = 0  # priced by a list that Hermes saved

    @property
    def total_tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    @property
    def prompt_tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def cost(self) -> float | None:
        """None when a model was used and nothing has a price."""
        unknown = self.unpriced_tokens or self.uncounted_replies
        return None if unknown and not self.usd else self.usd

    @property
    def stored_usd(self) -> float:
        return round(self.usd - self.added_usd, 10) if self.added_usd else self.usd

    @property
    def estimate(self) -> float | None:
        """Hermes's own figure; None when a model was used and it stored no cost."""
        unknown = self.tokens_without_estimate or self.uncounted_replies
        return None if unknown and not self.stored_usd else self.stored_usd

    @property
    def tokens_without_estimate(self) -> int:
        return self.unpriced_tokens + self.own_price_tokens + self.list_price_tokens

    @property
    def cache_share(self) -> float | None:
        return self.cache_read / self.prompt_tokens if self.prompt_tokens else None

    @property
    def implausible(self) -> bool:
        usd = self.stored_usd
        return usd < -0.01 or (usd > 1 and 0 < self.total_tokens * IMPLAUSIBLE_RATE < usd)

    def billed(self, status: str) -> "Spend":
        """Mark the tokens as included or unpriced. Hermes stores both as a cost of 0."""
        if status == "included":
            return Spend(*self[:8], 0, self.total_tokens)
        if self.usd or status in ("estimated", "actual"):
            return self
        return Spend(*self[:8], self.total_tokens, 0)


class Line(NamedTuple):
    """A session's spend on one route for one task."""

    model: str
    provider: str
    task: str
    spend: Spend
    seen: tuple[float, float] | None = None  # the times of its first and last call


def total(spends: Iterable[Spend]) -> Spend:
    parts = list(spends)
    return parts[0] if len(parts) == 1 else Spend(*map(sum, zip(*parts, strict=True)))


def share_out(spend: Spend, weights: Sequence[float]) -> list[Spend]:
    """Split a spend in proportion, so that the whole numbers still add up exactly."""
    columns = [_split(amount, weights) for amount in spend]
    return [Spend._make(column) for column in zip(*columns, strict=True)]


def reconcile(whole: Line, routes: Sequence[Line]) -> list[Line]:
    """Split a session's totals by its main-loop usage rows; what they leave stays with `whole`.

    Rows that claim more than the session's totals are scaled down, so every split adds up.
    """
    if not routes:
        return [whole]
    if len(routes) == 1 and routes[0][:3] == whole[:3] and routes[0].spend[:4] == whole.spend[:4]:
        return [Line(*whole[:4], routes[0].seen)]
    columns: list[list[Any]] = []
    for column, amount in enumerate(whole.spend[:8]):
        claims = [route.spend[column] for route in routes]
        rest = amount - sum(claims)
        if rest < 0 < sum(claims):
            columns.append([*_split(amount, claims), 0])
        else:
            columns.append([*claims, rest if abs(rest) > 1e-9 else 0])
    lines = []
    for line, amounts in zip((*routes, whole), zip(*columns, strict=True), strict=True):
        spend, kind = Spend(*amounts), line.spend
        status = "included" if kind.included_tokens else "" if kind.unpriced_tokens else "estimated"
        if any(amounts):
            lines.append(line._replace(spend=spend.billed(status)))
    return lines or [whole]


def _split(amount: float, weights: Sequence[float]) -> list[float]:
    whole = sum(weights)
    if isinstance(amount, float):
        return [amount * weight / whole for weight in weights]
    shares: list[float] = []
    running, given = 0.0, 0
    for weight in weights[:-1]:
        running += weight
        shares.append((due := round(amount * running / whole)) - given)
        given = due
    return [*shares, amount - given]


class Bill(NamedTuple):
    spend: Spend  # its own row and its side calls
    lines: tuple[Line, ...]
    unpriced: bool  # by Hermes
    included: bool
    estimated: bool  # an estimate is stored, and is not the 0 that stands for unknown


def bill_of(own: Cells, usage: Sequence[Cells], replies: int | None) -> Bill:
    """`own` has the session's `CHARGES`; a usage row has those, its task and its two times.

    `replies` are those that the session itself caused, when it has no token recorded.
    """
    *_, estimate, _, status, mode, _, _ = own
    whole, used = _line(own, MAIN_TASK), [_usage_line(cells, status, mode) for cells in usage]
    routes = [line for line in used if line.task == MAIN_TASK]
    if replies and not (whole.spend.usd or routes or status == "included"):
        whole = whole._replace(spend=whole.spend._replace(uncounted_replies=replies))
    main = reconcile(whole, routes)
    subscriptions = {line.provider for line in main if line.spend.included_tokens} - {UNKNOWN_NAME}
    side = [_side_call(line, subscriptions) for line in used if line.task != MAIN_TASK]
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


def _side_call(line: Line, subscriptions: Collection[str]) -> Line:
    """Hermes gives a side call no status, even where a subscription covers it."""
    if line.spend.unpriced_tokens and line.provider in subscriptions:
        return line._replace(spend=line.spend.billed("included"))
    return line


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
    numbers: list[Any] = [*(int(count or 0) for count in counts), *dollars]
    spend = Spend(*numbers)
    # 0.19 copies the session's mode to the rows of every route, so a row's own status comes first.
    if not status and not usd and mode == "subscription_included":
        status = "included"
    elif usd is None and status != "included":
        status = "unknown"
    model, provider = as_name(model) or UNKNOWN_NAME, as_name(provider) or UNKNOWN_NAME
    return Line(model, provider, task, spend.billed(status), seen)
