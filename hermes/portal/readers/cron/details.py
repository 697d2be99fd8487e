"""All that is known of one job."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hermes.portal.readers.cron.executions import Execution
from hermes.portal.readers.cron.jobs import Failure, Job
from hermes.portal.readers.cron.reports import ReportFile
from hermes.portal.readers.skills.names import Lookup
from hermes.portal.sources.home import Profile
from hermes.portal.text.times import Zone


class LastFailure(NamedTuple):
    outcome: str  # failed, blocked, interrupted or unfinished
    at: float | None
    error: str


class JobWarning(NamedTuple):
    """Something that will spoil a coming run, or that is not as the job was meant to be."""

    kind: str
    about: str = ""  # the script, skill, folder or setting
    now: str = ""  # what a setting has changed to
    skill: Lookup | None = None


@dataclass(frozen=True)
class JobDetails:
    """Without a `job`, the id is not in jobs.json."""

    id: str
    profile: Profile
    zone: Zone
    job: Job | None = None
    executions: Sequence[Execution] = ()  # newest first
    reports: Sequence[ReportFile] = ()  # newest first
    running: bool = False
    problems: tuple[str, ...] = ()  # worst first
    missed: tuple[float, ...] = ()
    never: str = ""  # a word for why it will never run
    failure: LastFailure | None = None
    warnings: tuple[JobWarning, ...] = ()
    unsent: tuple[float, ...] = ()  # when Hermes logged that it had no chat to send to
    delivery_error: Failure | None = None  # of a deleted job's last run, from the log
    held: str = ""  # `paused` or `stopped`, when nothing will start it
    deleted: bool = False  # false too when jobs.json cannot be read

    @property
    def prompt(self) -> str:
        return self.job.prompt if self.job else ""

    @property
    def last_seen(self) -> float | None:
        """The newest time in its executions and reports."""
        times = [each.at for each in self.reports[:1]]
        times += [each.finished_at or each.started_at for each in self.executions[:1]]
        return max(filter(None, times), default=None)
