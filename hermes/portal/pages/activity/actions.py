"""The tool calls of a period: each call, their sums, their timeline and their summary."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property, partial

from hermes.portal.domains.shared.sessions import job_names
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Paged,
    Record,
    Status,
    merged,
    paged,
    rows_of,
)
from hermes.portal.pages.activity.reader import OTHER_LISTS, Period, Report
from hermes.portal.store.actions import Tally, Texts, configured_servers, server_of
from hermes.portal.store.calls import BLOCKED, FAILED
from hermes.portal.store.outcomes import OUTCOMES, Outcome, rank_of, reasons_of, removed_paths
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import DAY, Zone, iso_stamp

Call = tuple[Report, int]

STATUSES: dict[Outcome, Status] = {
    "ok": Status("ok", "ok"),
    "failed": Status("failed", "bad"),
    "blocked": Status("blocked", "warn"),
    "staged": Status("sent for approval", "info"),
    "unanswered": Status("no result", "idle"),
}
REASON_WORDS = {
    "destructive": "destructive",
    "approved": "needed approval",
    "config": "own config",
    "skills": "own skills",
    "memory": "own memory",
    "jobs": "own jobs",
}
_LONGEST = {"hour": 3 * DAY, "day": 100 * DAY}
_LABELS = {"hour": "%a %H:%M", "day": "%d %b", "month": "%b %Y"}
_PERIOD_KEYS = {"since", "until", "from", "to", "profile"}
_NOTABLE_NOUNS: dict[str, tuple[str, ...]] = {
    "destructive": ("destructive command",),
    "approved": ("approved command",),
    "blocked": ("blocked call",),
    "config": ("change to its own config", "changes to its own config"),
    "skills": ("change to its own skills", "changes to its own skills"),
    "memory": ("change to its own memory", "changes to its own memory"),
    "jobs": ("change to its own jobs", "changes to its own jobs"),
}
_UNDO = (
    "Where checkpoints were on, send /diff session in that chat to see what changed (from Hermes"
    " 0.22), and /rollback to undo it."
)
_NO_UNDO = (
    "With checkpoints off, /diff session and /rollback cannot show or undo a change. To turn them"
    " on for later changes, run: {}"
)


def all_actions(period: Period) -> Collection:
    parts = [_calls(report, report.actions.numbers) for report in period.reports]
    return period.collection(
        merged(parts, _age).map(partial(_action_records, period)),
        f"tool calls {period.words}, newest first; a call that compaction copied counts once",
        heading="Command or target",
        empty="No tool was called.",
    )


def notable_actions(period: Period) -> Collection:
    def rank(call: Call) -> tuple[int, float]:
        report, number = call
        return rank_of(report.calls.reasons[number]), _age(call)

    parts = [_calls(report, report.actions.notable) for report in period.reports]
    calls = merged(parts, rank)
    has_destructive = any(rank(call)[0] == 0 for call in calls.fetch(0, 1))
    return period.collection(
        calls.map(partial(_action_records, period)),
        "destructive, approved or blocked commands, and changes to the agent's own config, skills,"
        f" memory or jobs, {period.words}, worst first",
        heading="Command or target",
        description=_undo_advice(period) if has_destructive else "",
        empty="No call was destructive, needed approval, was blocked or changed the agent itself.",
    )


def _calls(report: Report, numbers: Sequence[int]) -> Paged[Call]:
    return paged(numbers, lambda number: (report, number))


def _age(call: Call) -> float:
    report, number = call
    return -report.calls.at[number]


def _undo_advice(period: Period) -> str:
    if any(report.checkpoints.found for report in period.reports):
        return _UNDO
    words = "config", "set", "checkpoints.enabled", "true"
    return _NO_UNDO.format(period.context.hermes_command(period.reports[0].profile, *words))


def _checkpoints_field(report: Report, call: int, paths: Sequence[str], column: bool) -> Field:
    were_on = report.had_checkpoints(call, paths) if paths else None
    state = None if were_on is None else "on" if were_on else "off"
    return Field("checkpoints", "Checkpoints", state, column=column)


def _action_records(period: Period, calls: Sequence[Call]) -> list[Record]:
    texts = {
        report: report.texts(number for owner, number in calls if owner is report)
        for report in {report for report, _ in calls}
    }
    return [_action(period, report, number, texts[report][number]) for report, number in calls]


def _action(period: Period, report: Report, number: int, texts: Texts) -> Record:
    calls = report.calls
    session, message, tool = calls.session[number], calls.message[number], calls.tool[number]
    outcome, reasons = OUTCOMES[calls.outcome[number]], reasons_of(calls.reasons[number])
    why, removed = preview(texts.why, 140), []
    if "destructive" in reasons and outcome != "blocked":
        known = report.table.sessions.get(session)
        removed = removed_paths(tool, texts.arguments, known.cwd if known else "")
    checkpoints = _checkpoints_field(report, number, removed, column=False)
    badges = [REASON_WORDS.get(reason, "") for reason in reasons]
    same_chat = period.href(conversation=session)
    return Record(
        f"{report.profile.name}:{message}:{calls.position[number]}",
        preview(texts.description, 140) or tool,
        why.partition(". ")[0] if outcome == "blocked" else why,  # the rest instructs the model
        badges=[*badges, f"checkpoints {checkpoints.value or 'unknown'}" if removed else ""],
        group=report.name_of(session),
        href=report.href(session, message),
        status=STATUSES[outcome],
        fields=[
            Field("tool", "Tool", tool),
            *period.session_fields(report, session, calls.at[number], href=same_chat),
            Field("message", "Message", message, column=False),
            Field("job", "Job", report.table.lineage.job.get(session), column=False),
            Field("target", "Target", texts.target or None, column=False),
            Field("outcome", "Outcome", outcome, column=False),
            Field("notable", "Notable because", reasons, column=False),
            checkpoints,
        ],
    )


def conversations(period: Period) -> Collection:
    groups = [
        (report, kind, key, tally)
        for report in period.reports
        for (kind, key), tally in report.actions.by_conversation.items()
    ]
    groups.sort(key=lambda group: _age((group[0], group[3].newest)))

    def record(group: tuple[Report, str, str, Tally]) -> Record:
        report, kind, key, tally = group
        name = report.name_of(report.calls.session[tally.newest])
        own = {kind: key, "profile": report.profile.name if len(period.reports) > 1 else ""}
        return Record(
            f"{report.profile.name}:{key}",
            job_names(period.context, report.table).get(key, name) if kind == "job" else name,
            badges=["cron job"] if kind == "job" else [],
            href=period.href("actions", **own),
            fields=[
                period.profile_field(report),
                *_tally_fields(period, tally.outcomes, own),
                Field("at", "Last call", report.calls.at[tally.newest], "time"),
                Field("session", "Session", None if kind == "job" else key, column=False),
                Field("job", "Job", key if kind == "job" else None, column=False),
            ],
        )

    return period.collection(
        paged(groups, record),
        f"chats and cron jobs that called a tool {period.words}, with their subagents",
        heading="Conversation or job",
        empty="No tool was called.",
    )


def files(period: Period) -> Collection:
    edits, latest = Counter[str](), dict[str, Call]()
    for report in period.reports:
        for path, (count, last) in report.actions.files.items():
            edits[path] += count
            latest[path] = min(latest.get(path, (report, last)), (report, last), key=_age)

    def record(path: str) -> Record:
        report, last = latest[path]
        return Record(
            preview(path, 1000),
            path,
            href=report.href(report.calls.session[last], report.calls.message[last]),
            fields=[
                Field("path", "Path", path, column=False),
                Field("edits", "Edits", edits[path], "count"),
                Field("at", "Last edit", report.calls.at[last], "time"),
                _checkpoints_field(report, last, [path], column=True),
            ],
        )

    return period.collection(
        paged(sorted(latest, key=lambda path: (_age(latest[path]), path)), record),
        f"files that write_file or patch changed {period.words}; files that a command or code"
        " changed are not recorded",
        heading="File",
        description=_undo_advice(period) if edits else "",
        empty="No file was changed with write_file or patch.",
    )


def _tool_outcomes(period: Period) -> dict[str, Counter[int]]:
    """The outcomes by tool, the most used first."""
    found: dict[str, Counter[int]] = {}
    for report in period.reports:
        for tool, outcomes in report.actions.by_tool.items():
            found.setdefault(tool, Counter()).update(outcomes)
    return dict(sorted(found.items(), key=lambda pair: (-pair[1].total(), pair[0])))


def tools(period: Period) -> Collection:
    configured, records = _configured_servers(period), []
    for tool, outcomes in _tool_outcomes(period).items():
        server = Field("server", "MCP server", server_of(tool, configured) or None, column=False)
        records.append(_outcomes_record(period, "tool", tool, outcomes, server))
    definition = f"tools that were called {period.words}"
    return period.collection(rows_of(records), definition, heading="Tool", empty="None.")


def servers(period: Period) -> Collection:
    configured, found = _configured_servers(period), dict[str, Counter[int]]()
    for tool, outcomes in _tool_outcomes(period).items():
        if server := server_of(tool, configured):
            found.setdefault(server, Counter()).update(outcomes)
    records = [_outcomes_record(period, "server", *pair) for pair in found.items()]
    definition = f"MCP servers whose tools were called {period.words}"
    empty = "No tool of an MCP server was called."
    return period.collection(rows_of(records), definition, heading="Server", empty=empty)


def _outcomes_record(
    period: Period, kind: str, name: str, outcomes: Counter[int], *more: Field
) -> Record:
    own = {kind: name}
    rate = Field("failure_rate", "Failure rate", outcomes[FAILED] / outcomes.total(), "share")
    fields = [*_tally_fields(period, outcomes, own), rate, *more]
    return Record(name, name, href=period.href("actions", **own), fields=fields)


def _configured_servers(period: Period) -> list[str]:
    profiles = (report.profile for report in period.reports)
    return [name for profile in profiles for name in configured_servers(period.context, profile)]


def _tally_fields(period: Period, outcomes: Counter[int], own: dict[str, str]) -> list[Field]:
    def bad(code: int, label: str) -> Field:
        key, count = OUTCOMES[code], outcomes[code]
        href = period.href("actions", **own, outcome=key) if count else ""
        return Field(key, label, count, "count", href, status=Status("", STATUSES[key].tone))

    calls = Field("calls", "Calls", outcomes.total(), "count")
    return [calls, bad(FAILED, "Failed"), bad(BLOCKED, "Blocked")]


def timeline(period: Period) -> Collection:
    scope, zone = period.scope, period.zone
    quarters = Counter[tuple[float, int]]()
    for report in period.reports:
        quarters.update(report.actions.by_quarter_hour)
    step, edges = "hour", []
    if quarters:
        (first, _), (last, _) = min(quarters), max(quarters)
        end = max(last + 1, min(scope.until, period.context.now()))
        # A long or open period is drawn only as far as it has calls.
        start, end = (scope.since, end) if end - scope.since <= 32 * DAY else (first, last + 1)
        step = next((name for name, most in _LONGEST.items() if end - start <= most), "month")
        edges = list(_edges(start, end, step, zone))
    slots = [Counter[int]() for _ in edges[1:]]
    for (at, outcome), count in quarters.items():
        slots[max(bisect_right(edges, at) - 1, 0)][outcome] += count

    def record(number: int) -> Record:
        begins, ends, outcomes = edges[number], edges[number + 1], slots[number]
        since, until = max(begins, scope.since), min(ends, scope.until)
        counts = (
            Field(key, word, outcomes[OUTCOMES.index(key)], "count", status=Status("", tone))
            for key, (word, tone) in STATUSES.items()
        )
        return Record(
            iso_stamp(begins),
            zone.local(begins).strftime(_LABELS[step]),
            href=period.href("actions", since=iso_stamp(since), until=iso_stamp(until)),
            fields=[Field("calls", "Calls", outcomes.total(), "count"), *counts],
        )

    used = {code for _, code in quarters}
    return period.collection(
        paged(range(len(slots))[::-1], record),
        f"{step}s, each with its tool calls",
        heading=step.capitalize(),
        display="series",
        plot=[key for code, key in enumerate(OUTCOMES) if code in used],
        empty="No tool was called.",
    )


def _edges(start: float, end: float, step: str, zone: Zone) -> Iterator[float]:
    """From the step that holds `start` to the first edge at or after `end`."""
    day = zone.day(start).replace(day=1) if step == "month" else zone.day(start)
    edge = zone.midnight(day)
    if step == "hour":
        edge += (start - edge) // 3600 * 3600
    while edge < end:
        yield edge
        day = (day + timedelta(32)).replace(day=1) if step == "month" else day + timedelta(1)
        edge = edge + 3600 if step == "hour" else zone.midnight(day)
    yield edge


class Summary:
    def __init__(self, period: Period) -> None:
        self.period, reports = period, period.reports
        self.outcomes = sum((report.actions.outcomes for report in reports), Counter[int]())
        self.notable = sum(len(report.actions.notable) for report in reports)
        self.files = len({path for report in reports for path in report.actions.files})
        self.problems = sum(len(report.folded_problems) for report in reports)
        self.approvals = sum(len(report.approvals.found) for report in reports)
        # It is counted as unavailable, incomplete or whole by the same rule as every list.
        self._whole = period.collection(rows_of(()), "", reads_logs=True)
        self.is_known = self._whole.count.value is not None

    @cached_property
    def work(self) -> str:
        """Such as "50 tool calls (17 failed) in 9 conversations and jobs"."""
        if not (calls := self.outcomes.total()):
            return "no tool calls"
        groups = sum(len(report.actions.by_conversation) for report in self.period.reports)
        places = plural(groups, "conversation or job", "conversations and jobs")
        failed = f" ({self.outcomes[FAILED]:,} failed)" if self.outcomes[FAILED] else ""
        return f"{plural(calls, 'tool call')}{failed} in {places}"

    @cached_property
    def sentence(self) -> str:
        words = self.period.words
        caveat = " That counts only what could be read so far." if self._whole.incomplete else ""
        is_narrowed = self.period.query.filters.keys() - _PERIOD_KEYS
        verb = "the filters match" if is_narrowed else "the agent made"
        return f"{words[0].upper()}{words[1:]}, {verb} {self.work}.{caveat}"

    @cached_property
    def notable_kinds(self) -> str:
        """Such as "1 destructive command, 2 blocked calls". A blocked call is only that."""
        counts = Counter[str]()
        for report in self.period.reports:
            for number in report.actions.notable:
                reasons = reasons_of(report.calls.reasons[number])
                counts.update(["blocked"] if "blocked" in reasons else reasons)
        nouns = _NOTABLE_NOUNS.items()
        return ", ".join(plural(counts[key], *noun) for key, noun in nouns if counts[key])

    def overview(self) -> Collection:
        href, outcomes = self.period.href, self.outcomes

        def tile(key: str, label: str, count: int, address: str = "") -> Field:
            address = address or href(key)
            value = count if self.is_known or key == "approvals" else None
            # No link for a zero, since it could replace the very filter that made it zero.
            is_shown = not (key in OTHER_LISTS and self.period.narrows_calls)
            return Field(key, label, value, "count", address if count else "", is_shown)

        failed = tile("failed", "Failed calls", outcomes[FAILED], href("actions", outcome="failed"))
        blocked = tile("blocked", "Blocked", outcomes[BLOCKED], href("actions", outcome="blocked"))
        metrics = [
            tile("problems", "Problems", self.problems)._replace(status=Status("", "warn")),
            tile("notable", "Notable actions", self.notable),
            tile("approvals", "To approve", self.approvals),
            tile("files", "Files changed", self.files),
            tile("calls", "Tool calls", outcomes.total(), href("actions")),
            failed._replace(folded=True),
            blocked._replace(folded=True),
        ]
        if not self.is_known:
            return self._whole.but(metrics=metrics)
        definition = f"tool calls {self.period.words}"
        count = Count(outcomes.total(), definition, self._whole.count.at_least)
        return self._whole.but(count=count, metrics=metrics, description=self.sentence, empty="")

    def lines(self) -> Collection:
        """What was done, what was notable, and what went wrong or waits."""
        if not self.is_known:
            return self._whole
        href = self.period.href
        changed = f"{plural(self.files, 'file')} changed" if self.files else ""
        notable = plural(self.notable, "notable action") if self.notable else "No notable action"
        trouble = plural(self.problems, "problem") if self.problems else "No problem found"
        waiting = f"{plural(self.approvals, 'change waits', 'changes wait')} for approval"
        records = [
            Record("calls", self.work[0].upper() + self.work[1:], changed, href=href()),
            Record("notable", notable, self.notable_kinds, href=href("notable")),
            Record("problems", trouble, waiting if self.approvals else "", href=href("problems")),
        ]
        count = Count(len(records), f"lines on what the agent did {self.period.words}")
        return self._whole.but(count=count, rows=rows_of(records), records=records, notes=())
