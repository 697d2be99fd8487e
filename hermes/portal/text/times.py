"""Read and write moments. A moment is epoch seconds; one that makes no sense is None."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo

DAY = 86_400
EARLIEST, LATEST = 946_684_800, 4_133_980_800  # the years 2000 to 2100
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}


@dataclass(frozen=True)
class Zone:
    """A time zone and the name that pages give it. No `info` means the machine's zone."""

    name: str
    info: tzinfo | None

    def local(self, moment: float) -> datetime:
        when = datetime.fromtimestamp(moment, self.info)
        return when if self.info else when.astimezone()

    def day(self, moment: float) -> date:
        return datetime.fromtimestamp(moment, self.info).date()

    def midnight(self, day: date) -> float:
        return datetime(day.year, day.month, day.day, tzinfo=self.info).timestamp()


UTC_ZONE = Zone("UTC", UTC)


def epoch_time(value: object) -> float | None:
    """Read epoch seconds, stored as a number or as its text."""
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return None
    return value if isinstance(value, (int, float)) and EARLIEST <= value < LATEST else None


def iso_time(value: object, zone: tzinfo | None = None) -> float | None:
    """Read ISO-8601 text. Without an offset it is in `zone`, else in the machine's."""
    if not isinstance(value, str):
        return None
    try:
        when = datetime.fromisoformat(value.strip())
        return epoch_time(datetime.combine(when, when.time(), when.tzinfo or zone).timestamp())
    except (ValueError, OverflowError, OSError):
        return None


def since_moment(text: str, now: float, zone: Zone) -> float | None:
    """When `90m`, `8h`, `7d`, a date or a date and time begins. `all` is 0; nonsense is None."""
    text = text.strip()
    if text.lower() == "all":
        return 0.0
    if period := re.fullmatch(r"([0-9]{1,6}) ?([mhdw])", text.lower()):
        return max(0.0, now - int(period[1]) * _UNIT_SECONDS[period[2]])
    # In an address, the "+" of an offset arrives as a space.
    return iso_time(re.sub(r"(:\d\d) (\d\d:\d\d)$", r"\1+\2", text), zone.info)


def iso_stamp(moment: float) -> str:
    """The form that JSON carries: UTC, to the second."""
    return datetime.fromtimestamp(int(moment), UTC).isoformat()


def exact_time(moment: float, zone: Zone) -> str:
    when = zone.local(moment)
    return f"{when.isoformat(' ')[:16]} {when.tzname()}"  # strftime takes twice as long


def relative_time(moment: float, now: float) -> str:
    """Say "5 min ago" or "in 3 days"."""
    gap = abs(now - moment)
    if gap < 45:
        return "just now" if moment <= now + 5 else "in a moment"
    if gap < 3570:
        amount = f"{round(gap / 60)} min"
    elif gap < 1.5 * DAY:
        amount = f"{round(gap / 3600)} h"
    elif gap < 60 * DAY:
        amount = f"{round(gap / DAY)} days"
    elif gap < 730 * DAY:
        amount = f"{round(gap / DAY / 30.44)} months"
    else:
        amount = f"{round(gap / DAY / 365.25)} years"
    return f"{amount} ago" if moment < now else f"in {amount}"
