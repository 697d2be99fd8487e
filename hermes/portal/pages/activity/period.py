"""The filters of Activity, and every profile's report under them."""

from collections.abc import Sequence
from datetime import date, timedelta
from math import inf
from typing import Any

from hermes.portal.domains.parts import unavailable
from hermes.portal.domains.shared.session_records import SessionRow, titles
from hermes.portal.model import Collection, Count, Field, Rows
from hermes.portal.query import FROM, SINCE, TO, Filter, Query
from hermes.portal.readers.activity.actions import Scope
from hermes.portal.readers.activity.notable import REASONS
from hermes.portal.readers.activity.report import Report
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.state_db.outcomes import OUTCOMES
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import common_failure
from hermes.portal.text.mask import preview
from hermes.portal.text.times import Zone, exact_time, since_moment

PATH = "/activity"
DEFAULT_SINCE = "24h"
_YES, _NO = ("yes", "1", "true"), ("no", "0", "false")
FILTERS = (
    SINCE,
    Filter("until", "Until", "The end of the period, written like `since`", "since", "none"),
    Filter(FROM.key, FROM.label, FROM.help, "date", "none"),
    Filter(TO.key, TO.label, TO.help, "date", "none"),
    Filter("profile", "Profile", "One profile; the default is all"),
    Filter("tool", "Tool", "Calls of one tool"),
    Filter("outcome", "Outcome", "Calls that ended this way", choices=OUTCOMES),
    Filter(
        "notable",
        "Notable",
        "`yes`, `no` or one reason",
        control="none",
        choices=(*_YES, *_NO, *REASONS),
    ),
    Filter("q", "Command or path", "Words in a call's tool or target", control="box"),
    Filter("session", "Session", "One session", control="none"),
    Filter("conversation", "Conversation", "A chat or a run, with its subagents", control="none"),
    Filter("job", "Job", "The runs of one cron job", control="none"),
    Filter("user", "Person", "The chats of one user id", control="none"),
)
CALL_FILTERS = ("tool", "outcome", "notable", "q")
_ROUNDED_SECONDS = 10  # so that "24h" names the same calls for a few requests
_OLD_STORE = (
    "{} was written by an older Hermes. It holds no undelivered replies, background subagents or"
    " names of people, and its calls carry the time at which their turn was saved."
)


class Period:
    """It serves one request."""

    def __init__(self, context: Context, query: Query) -> None:
        self.context, self.query = context, query
        name = query.get("profile") or "*"
        profiles = [each for each in context.profiles() if name in ("*", each.name)]
        self.zone = zone_of(context, context.profile(name))
        self.scope = _scope(query, self.zone, context.now())
        self.reports = [Report(context, each, self.scope) for each in profiles]
        self.notes = [
            _OLD_STORE.format(each.table.path) for each in self.reports if each.tasks.is_old_store
        ]
        if not profiles:
            names = ", ".join(each.name for each in context.profiles())
            self.notes.append(f"There is no profile named {name!r}. The profiles are: {names}.")

    @property
    def words(self) -> str:
        """Such as "in the last 24 hours"."""
        since, until = self.scope.since, self.scope.until
        start, end = (exact_time(min(each, 4e9), self.zone) for each in (since, until))
        if until < inf:
            return f"from {start} to {end}" if since else f"before {end}"
        asked = self.query.get("since") or ("" if self.query.get("from") else DEFAULT_SINCE)
        if asked.lower() == DEFAULT_SINCE and not self.query.get("from"):
            return "in the last 24 hours"
        return f"since {start}" if since else "in all stored history"

    @property
    def progress(self) -> str:
        done = [each.fraction for each in self.reports if each.fraction is not None]
        if done:
            return f"Reading tool calls, {min(done):.0%} done…"
        return "Reading the logs…" if any(e.events.found.pending for e in self.reports) else ""

    def collection(
        self, rows: Rows, definition: str, reads_logs: bool = False, **details: Any
    ) -> Collection:
        """A list that comes from the stores, with all that it leaves out."""
        failure = common_failure(each.store_problem for each in self.reports)
        if failure and not rows.total:
            return unavailable(failure)
        gaps = self.gaps(reads_logs)
        count = Count(rows.total, definition, at_least=bool(gaps))
        if gaps:
            details["empty"] = "None in what could be read."
        return Collection(count, rows, incomplete=gaps, notes=self.notes, **details)

    def gaps(self, reads_logs: bool) -> list[str]:
        """Why a list may leave something out."""
        gaps = []
        for each in self.reports:
            logs = each.events.found
            errors = [each.store_problem, *each.unreadable, *(logs.problems if reads_logs else ())]
            gaps += [f"{e.path}: {e.cause}. It is left out." for e in errors if e and not e.missing]
            gaps += each.tasks.lacking if reads_logs else ()
            if each.fraction is not None or (reads_logs and logs.pending):
                gaps.append(f"The profile {each.profile.name} is still being read.")
            if self.scope.words and each.actions.is_cut:
                gaps.append("The search stopped before the oldest calls. Choose a shorter period.")
            oldest = (logs.records[0].at or 0) if logs.records else inf
            if reads_logs and logs.cut and oldest > self.scope.since:
                gaps.append(f"The oldest logs of {each.profile.name} are past the size limit.")
        return list(dict.fromkeys(gaps))

    def href(self, collection: str = "", **filters: str) -> str:
        """This page, narrowed further."""
        return self.query.where(**filters).url(PATH, collection=collection)

    def profile_field(self, report: Report) -> Field:
        return Field("profile", "Profile", report.profile.name, column=len(self.reports) > 1)

    def conversation_field(self, name: str, href: str = "") -> Field:
        shown = preview(name, 26)
        return Field("conversation", "Conversation", name or None, href=href, shown=shown)

    def session_href(self, report: Report, session: str, message: int = 0) -> str:
        """Blank when the store no longer has that session."""
        if session not in report.table.sessions:
            return ""
        path = self.context.href("sessions", session, report.profile.name, message=message or None)
        return f"{path}#message-{message}" if message else path

    def names(self, places: Sequence[tuple[Report, str]]) -> list[str]:
        """The title of the chat or cron run that each session works for."""
        owners = [(each.table, each.table.lineage.owner(session)) for each, session in places]
        known = [(table, name) for table, name in dict.fromkeys(owners) if name in table.sessions]
        rows = [SessionRow(table, table.sessions[name]) for table, name in known]
        found = dict(zip(known, titles(self.context, rows), strict=True))
        return [found.get(each) or each[1] for each in owners]


def _scope(query: Query, zone: Zone, now: float) -> Scope:
    def midnight(day: date, later: int = 0) -> float:
        return zone.midnight(min(max(day, date(1999, 1, 1)), date(2102, 1, 1)) + timedelta(later))

    now -= now % _ROUNDED_SECONDS
    first, last, notable = query.day("from"), query.day("to"), query.get("notable")
    default = "all" if first or last or query.get("until") else DEFAULT_SINCE
    since = since_moment(query.get("since") or default, now, zone) or 0.0
    until = since_moment(query.get("until"), now, zone) or inf
    return Scope(
        max(since, midnight(first)) if first else since,
        min(until, midnight(last, 1)) if last else until,
        query.get("session"),
        query.get("conversation"),
        query.get("job"),
        query.get("user"),
        query.get("tool"),
        query.get("outcome"),
        "yes" if notable in _YES else "no" if notable in _NO else notable,
        query.get("q"),
    )
