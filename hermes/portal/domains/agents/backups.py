"""A home's backups, and the notice when none is recent."""

from collections.abc import Iterator

from hermes.portal.model import Finding
from hermes.portal.readers.memory.backups import Backup, read_backups
from hermes.portal.readers.state_db.session_table import last_table
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.text.urls import url

STALE_DAYS = 30
NEW_HOME_DAYS = 7
_DAY = 86_400


def backups_of(context: Context, profile: Profile) -> list[Backup]:
    """Newest first: those that hold the profile, and those that cannot be read."""
    try:
        found = read_backups(context, profile.root)
    except Unreadable:
        return []  # the memory domain reports a folder that cannot be listed
    return [each for each in found if each.problem or profile.own_name in each.profiles]


def backup_findings(context: Context) -> Iterator[Finding]:
    """A synced copy is left out, as `hermes backup` writes outside the folder that is synced."""
    for root in (each for each in context.roots() if not each.is_copy):
        now, sound = context.now(), (e for e in backups_of(context, root) if not e.problem)
        if taken_at := next((each.taken_at for each in sound), None):
            due = taken_at + STALE_DAYS * _DAY
            title = f"The newest backup is {(now - taken_at) // _DAY:,.0f} days old"
        else:
            due, title = _first_used(context, root) + NEW_HOME_DAYS * _DAY, "No backup was found"
        if now > due:
            yield Finding(
                "backup_stale",
                "info",
                root.name,
                title,
                url("agents", collection="changes"),
                "Only `backups/` and `~/hermes-backup-*.zip` are looked at. A state snapshot does "
                "not count, as it holds no memory, skills or scripts.",
                due,
                "Make one, unless you back this home up in another way.",
                context.hermes_command(root, "backup"),
                subject="backup",
            )


def _first_used(context: Context, root: Profile) -> float:
    tables = (last_table(context, each) for each in context.profiles() if each.root == root)
    oldest = (e.sessions[e.lineage.newest_first[-1]] for e in tables if e.sessions)
    return min((each.started_at or context.now() for each in oldest), default=context.now())
