"""Tell when a passing state, such as `retrying` or `draining`, has lasted too long.

Hermes stamps a state again on every try, so the stamp alone says only that it has not ended.
"""

import re
from dataclasses import dataclass

from hermes.portal.readers.health.gateway import Gateway
from hermes.portal.readers.health.gateway_files import (
    PASSING,
    PLATFORM_ENDED,
    PLATFORM_PASSING,
    Platform,
)
from hermes.portal.readers.logs.matching import records_holding
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import signature
from hermes.portal.sources.home import Profile

GRACE_SECONDS = 15 * 60
_UNWATCHED_SECONDS = 120  # after a longer gap between looks, it may have recovered in between
_ATTEMPT = re.compile(r"Reconnecting (\S+) \(attempt (\d{1,9})\)")
_RETRY_SECONDS = 300  # the longest wait between two attempts, reached at the fifth


@dataclass(frozen=True)
class PlatformVerdict:
    profile: str
    platform: Platform
    is_current: bool  # the running gateway wrote it; Hermes keeps the entries of earlier runs
    is_down: bool
    since: float | None


def stuck_since(context: Context, profile: Profile, gateway: Gateway) -> float | None:
    if not gateway.is_active or gateway.recorded not in PASSING:
        return None
    host = context.profile(gateway.served_by) or profile
    asked = signature(host.path / ".drain_request.json") if gateway.recorded == "draining" else None
    signs = (
        gateway.recorded_at,
        asked.modified if asked else None,
        gateway.started_at if gateway.recorded == "starting" else None,
    )
    since = min(filter(None, signs), default=None)
    since = _earliest(context, profile, (gateway.pid, gateway.recorded), since)
    return since if context.time_of(profile) - since > GRACE_SECONDS else None


def platforms_of(context: Context, profile: Profile, gateway: Gateway) -> list[PlatformVerdict]:
    verdicts = []
    for platform in gateway.platforms:
        began, since = gateway.started_at, platform.updated_at
        earlier = not platform.owner and began and since and since < began - 60
        is_current = gateway.is_active and not earlier
        is_down = is_current and platform.state in PLATFORM_ENDED
        if is_current and platform.state in PLATFORM_PASSING:
            since = _retrying_since(context, profile, gateway, platform) or since
            since = _earliest(context, profile, (gateway.pid, platform.name), since)
            is_down = context.time_of(profile) - since > GRACE_SECONDS
        verdicts.append(PlatformVerdict(profile.name, platform, is_current, is_down, since))
    return verdicts


def _earliest(context: Context, profile: Profile, what: object, stamp: float | None) -> float:
    """The stamp, or the time since which this portal has seen the state, if that is earlier."""
    now = context.time_of(profile)
    seen = context.shared(("passing state", profile, what), lambda: [now, now])
    first = seen[0] if now - seen[1] <= _UNWATCHED_SECONDS else now
    seen[:] = min(first, stamp or now), now
    return seen[0]


def _retrying_since(
    context: Context, profile: Profile, gateway: Gateway, platform: Platform
) -> float | None:
    """By the log, which numbers the attempts from 1 in each outage."""
    written = platform.updated_at or 0
    host = context.profile(gateway.served_by) or profile
    for each in reversed(records_holding(context, host, "Reconnecting ").records):
        found = _ATTEMPT.match(each.message)
        if found and found[1] == platform.name and each.at:
            attempt = int(found[2])
            waited = sum(min(30 * 2**n, _RETRY_SECONDS) for n in range(min(attempt - 1, 4)))
            waited += max(attempt - 5, 0) * _RETRY_SECONDS
            # An older attempt belongs to an outage that has ended.
            is_this_one = each.at >= written - 120
            return min(each.at - waited, written or each.at) if is_this_one else None
    return None
