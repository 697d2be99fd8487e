"""Which cron job a log record is about."""

import re

from hermes.portal.readers.cron.jobs import read_jobs
from hermes.portal.readers.logs.matching import records_holding
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile
from hermes.portal.text.log_records import LogRecord

_RUN_SESSION = re.compile(r"cron_(.+)_\d{8}_\d{6}")
# The scheduler names a job by its name in some lines and by its id in others.
_NAMED = re.compile(r"Job '(.+?)'(?::| failed| idle| not)|.{0,40}? job ([\w-]+):")
_STARTED = re.compile(r"Running job '(.+)' \(ID: (.+)\)")


def job_of(context: Context, profile: Profile, record: LogRecord) -> str:
    """Its id, or blank."""
    if session := _RUN_SESSION.fullmatch(record.session):
        return session[1]
    if record.logger != "cron.scheduler" or not (named := _NAMED.match(record.headline)):
        return ""
    name = named[1] or named[2]
    jobs = [e for e in read_jobs(context, profile.path).jobs if name in (e.name, e.id)]
    if len(jobs) == 1:
        return jobs[0].id
    # The job is gone or renamed, or two share the name.
    for each in reversed(records_holding(context, profile, "Running job '").records):
        started = _STARTED.match(each.message)
        if started and started[1] == name and (each.at or 0) <= (record.at or 0):
            return started[2]
    return name
