"""Write figures the way people read them."""

UNKNOWN = "—"


def plural(count: int, noun: str, nouns: str = "") -> str:
    """Say "1 job" or "1,200 jobs"."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def money(usd: float) -> str:
    """Cents, or more digits where cents would round a real cost to nothing."""
    if 0 < usd < 0.0001:
        return "<$0.0001"
    sign, size = "-" if usd < 0 else "", abs(usd)
    return f"{sign}${size:.4f}" if 0 < size < 0.01 else f"{sign}${size:,.2f}"


def compact(count: float) -> str:
    """Say "9,500", "12.3K" or "4.5M"."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if abs(count) >= size * 0.99995:
            return f"{count / size:,.1f}{suffix}"
    return f"{count / 1e3:.1f}K" if abs(count) >= 10_000 else f"{count:,.0f}"


def byte_size(count: float) -> str:
    for size, suffix in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "KB")):
        if abs(count) >= size * 0.99995:
            return f"{count / size:,.1f} {suffix}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    """Say "0.4 s", "3 min 20 s" or "2 d 4 h"."""
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    whole = round(seconds)
    for size, unit, part, small in (
        (86_400, "d", 3600, "h"),
        (3600, "h", 60, "min"),
        (60, "min", 1, "s"),
    ):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size} {unit}" + (f" {rest} {small}" if rest else "")
    return f"{whole} s"


def share(fraction: float) -> str:
    """A percentage that reaches 0% and 100% only when the fraction does."""
    if 0 < fraction < 0.01:
        return "<1%"
    return "99%" if 0.995 <= fraction < 1 else f"{fraction:,.0%}"
