"""What only the log tells of a job, since Hermes stores its run as `ok` or deletes it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hermes.portal.readers.cron.job_status import LONGEST_RUN_SECONDS
from hermes.portal.readers.cron.jobs import Failure, Job
from hermes.portal.readers.logs.matching import records_holding
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile

_TEXTS = (
    *("deliver=origin but no origin", "no longer exists — running without it"),
    *("': delivery ", "': no delivery target", "': unknown platform", "not configured/enabled"),
)
_NOT_SENT = re.compile(
    r"Job '([\w-]+)': ((?:delivery (?:to|error)|no delivery target|(?:unknown )?platform ').*)"
)
_LINE = re.compile(r"Job '(.+)'(?:: (deliver=origin|configured workdir)| (has deliver=origin)) ")


@dataclass(frozen=True)
class JobLogs:
    # By the job's name or id and the line's first words; oldest first.
    times: Mapping[tuple[str, str], Sequence[float]] = field(default_factory=dict)
    delivery_errors: Mapping[str, Failure] = field(default_factory=dict)  # each job id's last
    pending: bool = False

    def unsent(self, job: Job) -> tuple[float, ...]:
        """When its report was only saved, since it last fell back to a home channel."""
        if not lacks_origin(job):
            return ()
        sent = max(self.times.get((job.name, "has deliver=origin"), ()), default=0)
        return tuple(at for at in self.times.get((job.name, "deliver=origin"), ()) if at > sent)

    def lost_its_folder(self, job: Job) -> bool:
        """Whether its last run went ahead without its working folder."""
        logged = max(self.times.get((job.id, "configured workdir"), ()), default=0)
        return (
            bool(job.workdir and logged) and (job.last_run_at or 0) - logged < LONGEST_RUN_SECONDS
        )


def lacks_origin(job: Job) -> bool:
    return job.deliver == ("origin",) and not job.has_origin


def job_logs(context: Context, profile: Profile, jobs: Sequence[Job], any_gone: bool) -> JobLogs:
    """The logs are read only when they could tell something: `any_gone` is for deleted jobs."""
    if not (any_gone or any(job.workdir or lacks_origin(job) for job in jobs)):
        return JobLogs()
    found = records_holding(context, profile, *_TEXTS)

    def group() -> JobLogs:
        times: dict[tuple[str, str], list[float]] = {}
        errors = {}
        for each in found.records:
            if each.at and (line := _LINE.match(each.message)):
                times.setdefault((line[1], line[2] or line[3]), []).append(each.at)
            elif line := _NOT_SENT.match(each.message):
                errors[line[1]] = Failure(each.at, line[2])
        return JobLogs(times, errors)

    kept = context.cache.get(("job logs", profile), group, version=found.records)
    return replace(kept, pending=found.pending)
