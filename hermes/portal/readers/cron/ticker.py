"""Read the stamps that the cron ticker leaves on every loop (Hermes 0.18 and later)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import Profile
from hermes.portal.text.times import epoch_time

STALE_SECONDS = 200
TICKER_FILES = ("ticker_heartbeat", "ticker_last_success", "ticker_last_error")
AHEAD = "its time lies in the future, so a clock is wrong"
_MAX_BYTES = 100_000

TickerState = Literal["ticking", "failing", "stale", "unknown"]


@dataclass(frozen=True)
class Ticker:
    """`failing` is alive with no recent success; `unknown` has no usable heartbeat."""

    profile: str
    folder: Path
    state: TickerState
    heartbeat_at: float | None
    success_at: float | None
    error_at: float | None
    error: str
    problems: tuple[Unreadable, ...]  # files that exist and cannot be used


class _Stamp(NamedTuple):
    at: float | None = None
    message: str = ""


def ticker_of(context: Context, profile: Profile) -> Ticker:
    """The profile's ticker as of now. It never raises."""
    folder, now = profile.path / "cron", context.time_of(profile)
    stamps, problems = [], []
    for path in (folder / name for name in TICKER_FILES):
        try:
            stamp = context.cached(path, _parse)
            check_not_ahead(path, stamp.at, context.now())
        except Unreadable as error:
            stamp = _Stamp()
            problems += [] if error.missing else [error]
        stamps.append(stamp)
    beat, success, failure = stamps[0].at, stamps[1].at, stamps[2]
    state = _state(beat, success, failure.at, now)
    return Ticker(profile.name, folder, state, beat, success, *failure, tuple(problems))


def is_fresh(moment: float | None, now: float) -> bool:
    return moment is not None and now - moment <= STALE_SECONDS


def check_not_ahead(path: Path, moment: float | None, now: float) -> None:
    """A stamp from the future would look fresh for as long as it stayed there."""
    if moment is not None and moment - now > STALE_SECONDS:
        raise Unreadable(path, AHEAD)


def _state(
    beat: float | None, success: float | None, failure: float | None, now: float
) -> TickerState:
    if beat is None:
        return "unknown"
    if not is_fresh(beat, now):
        return "stale"
    # The two stamps are written moments apart, so compare them with each other, not the clock.
    succeeding = is_fresh(success, beat) if success else not is_fresh(failure, now)
    return "ticking" if succeeding else "failing"


def _parse(files: Files, path: Path) -> _Stamp:
    first, _, rest = files.read_text(path, _MAX_BYTES).strip().partition("\n")
    if not first:  # caught in the middle of a write
        return _Stamp()
    moment = epoch_time(first.split()[0])
    if moment is None:
        raise Unreadable(path, "it does not open with a time in epoch seconds")
    return _Stamp(moment, rest.strip())
