"""The times that Hermes logged a switch to a fallback model."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hermes.portal.readers.agents.routing import Route
from hermes.portal.readers.logs.matching import Logged, Matches, records_holding
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile

_TEXTS = (
    *("Fallback provider resolved: ", "Fallback activated: ", "': fallback resolved to "),
    *("Falling through to fallback: ", "trying fallback"),
)
_SWITCH = (
    r"(?:Fallback provider resolved: |Fallback activated: .* → |Job '(?P<job>.*)': fallback "
    r"resolved to |Primary provider .*Falling through to fallback: )(?P<to>.*)"
)
_CAUSE = r"(?:Primary provider|Job '.*': primary) (.*?)(?: —|,|\.) (?:trying fallback|Falling )"


class Switches(NamedTuple):
    first: Logged
    last: Logged
    times: int
    to: str
    cause: str  # blank when the log gives none


def fallback_log(context: Context, profile: Profile, routes: Sequence[Route]) -> Matches:
    has_fallback = any(each.key == "fallback.1" for each in routes)
    return records_holding(context, profile, *_TEXTS) if has_fallback else Matches()


def switches_after(log: Matches, routes: Sequence[Route], since: float) -> Switches | None:
    """Away from the main model; a job with a provider of its own says nothing of that."""
    own_route = {each.key for each in routes if each.role == "job"}
    found, to, cause = [], "", ""
    for record in (each for each in log.records if (each.at or 0) > since):
        if said := re.match(_CAUSE, record.message):
            cause = said[1]
        said = re.match(_SWITCH, record.message)
        if said and f"job.{said['job']}" not in own_route:
            found.append(record)
            to = said["to"]
    return Switches(found[0], found[-1], len(found), to, cause) if found else None
