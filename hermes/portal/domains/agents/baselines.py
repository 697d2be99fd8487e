"""What each profile can be compared against, and the comparisons that are offered unasked."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hermes.portal.domains.agents.comparison import Comparison, compare, safe_name
from hermes.portal.domains.agents.facts import profile_facts, settings_facts, snapshot_facts
from hermes.portal.domains.agents.snapshot import Agent, Profiles
from hermes.portal.readers.agents.airlock import is_quarantine
from hermes.portal.readers.agents.snapshots import StateSnapshot, state_snapshots
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import DEFAULT, Profile
from hermes.portal.text.urls import url


@dataclass(frozen=True)
class Pairing:
    """A profile as it is now, and the profile or state snapshot that it is held against."""

    profile: Profile
    baseline: Profile | StateSnapshot

    @property
    def snapshot(self) -> StateSnapshot | None:
        return self.baseline if isinstance(self.baseline, StateSnapshot) else None

    @property
    def against(self) -> str:
        """The value of `?against=`."""
        baseline = self.baseline
        return baseline.name if isinstance(baseline, Profile) else safe_name(baseline.id)

    @property
    def id(self) -> str:
        return f"{self.profile.name}/{self.against}"

    @property
    def href(self) -> str:
        return url("agents", self.profile.name, against=self.against)


def pairings(all_profiles: Profiles, agent: Agent) -> list[Pairing]:
    """Every possible one: the other profiles, then its own snapshots, newest first."""
    against = partial(Pairing, agent.profile)
    others = (each.profile for each in all_profiles.agents.values() if each is not agent)
    return [*map(against, others), *map(against, agent.snapshots)]


def offered(profile: Profile, root: Path, snapshots: list[StateSnapshot]) -> list[Pairing]:
    """A quarantine profile against default, and any profile against its own snapshots."""
    production = [Pairing(profile, Profile(DEFAULT, root))] if is_quarantine(profile) else []
    return production + [Pairing(profile, each) for each in snapshots]


def run(context: Context, pairing: Pairing) -> Comparison:
    profile, baseline = pairing.profile, pairing.baseline
    if isinstance(baseline, Profile):
        found = compare(profile_facts(context, baseline), profile_facts(context, profile))
        return found.with_absent_apart()
    now = settings_facts(context, profile.path, profile)
    return compare(snapshot_facts(context, baseline), now)


def offered_comparisons(context: Context) -> list[tuple[Pairing, Comparison]]:
    """Quarantine profiles first, then the newest snapshots."""
    return context.cache.get("comparisons", lambda: _compare_all(context), max_age=2.0)


def _compare_all(context: Context) -> list[tuple[Pairing, Comparison]]:
    found = []
    for profile in context.profiles():
        for pairing in offered(profile, context.root, state_snapshots(context, profile)):
            found.append((pairing, run(context, pairing)))
    return sorted(found, key=lambda pair: _age(pair[0]))


def _age(pairing: Pairing) -> tuple[bool, float]:
    return (True, -(pairing.snapshot.taken_at or 0)) if pairing.snapshot else (False, 0)
