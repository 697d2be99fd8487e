"""What each profile can be compared against, and the comparisons that are offered unasked."""

from dataclasses import dataclass

from hermes.portal.domains.agents.backups import backups_of
from hermes.portal.domains.agents.comparison import Comparison, compare, safe_name
from hermes.portal.domains.agents.facts import (
    as_a_backup_sees,
    backup_facts,
    profile_facts,
    snapshot_facts,
)
from hermes.portal.domains.agents.file_facts import AGAINST_BACKUP, AGAINST_PROFILE
from hermes.portal.domains.agents.losses import holdings_at, with_losses
from hermes.portal.readers.agents.airlock import is_quarantine
from hermes.portal.readers.agents.archived import read_archived
from hermes.portal.readers.agents.snapshots import StateSnapshot, state_snapshots
from hermes.portal.readers.memory.backups import Backup
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.text.urls import url


@dataclass(frozen=True)
class Pairing:
    """A profile as it is now, and what it is compared with."""

    profile: Profile
    baseline: Profile | StateSnapshot | Backup

    @property
    def kind(self) -> str:
        return {Profile: "profile", StateSnapshot: "snapshot", Backup: "backup"}[
            type(self.baseline)
        ]

    @property
    def taken_at(self) -> float | None:
        return None if isinstance(self.baseline, Profile) else self.baseline.taken_at

    @property
    def against(self) -> str:
        """The value of `?against=`."""
        baseline = self.baseline
        return safe_name(baseline.id if isinstance(baseline, StateSnapshot) else baseline.name)

    @property
    def id(self) -> str:
        return f"{self.profile.name}/{self.against}"

    @property
    def href(self) -> str:
        return url("agents", self.profile.name, against=self.against)


def find_pairing(context: Context, profile: Profile, against: str) -> Pairing | None:
    """A backup also goes by its file's name, and any of them by its path."""
    for each in _every(context, profile):
        path = each.baseline.path
        if against.rstrip("/") in (
            each.against,
            str(path),
            path.name if each.kind == "backup" else None,
        ):
            return each
    return None


def choices_note(context: Context, profile: Profile, against: str) -> str:
    choices = ", ".join(each.against for each in _every(context, profile)) or "nothing yet"
    return (
        f"{against!r} is not another profile, a snapshot or a backup of {profile.name}. "
        f"It can be compared with: {choices}."
    )


def offered(context: Context, profile: Profile) -> list[Pairing]:
    """A quarantine profile against its home's default, and any profile against its own past."""
    production = [Pairing(profile, profile.root)] if is_quarantine(profile) else []
    return production + _earlier(context, profile)


def run(context: Context, pairing: Pairing) -> Comparison:
    profile, baseline = pairing.profile, pairing.baseline
    if isinstance(baseline, Profile):
        found = compare(profile_facts(context, baseline), profile_facts(context, profile))
        return found.with_absent_apart()
    if isinstance(baseline, StateSnapshot):
        then = snapshot_facts(context, baseline, profile)
        readers = {area: read for area, read in AGAINST_PROFILE.items() if area in then.areas}
        now = profile_facts(context, profile, readers)
        holdings, names = holdings_at(context, baseline.path / "state.db"), set(baseline.files)
    else:
        try:
            archived = read_archived(context, baseline, profile)
        except Unreadable as error:
            return Comparison((), (), {"config": error})
        then = backup_facts(context, archived, profile)
        readers = {area: read for area, (read, _) in AGAINST_BACKUP.items()}
        now = as_a_backup_sees(profile_facts(context, profile, readers), then, profile)
        holdings, names = archived.holdings, set(archived.sizes)
    return with_losses(context, compare(then, now), profile, holdings, names, baseline.taken_at)


def _every(context: Context, profile: Profile) -> list[Pairing]:
    others = [Pairing(profile, each) for each in context.profiles() if each != profile]
    return others + _earlier(context, profile)


def _earlier(context: Context, profile: Profile) -> list[Pairing]:
    copies: list[StateSnapshot | Backup]
    copies = [*state_snapshots(context, profile), *backups_of(context, profile)]
    return [Pairing(profile, each) for each in copies]
