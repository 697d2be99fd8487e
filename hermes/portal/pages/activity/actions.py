"""The tool calls of a period: each call, their sums, their timeline and their summary."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property, partial
from itertools import pairwise

from hermes.portal.domains.shared.sessions import job_names
from hermes.portal.model import Collection, Count, Field, Record, Status, merged, paged, rows_of
from hermes.portal.pages.activity.reader import CALL_FILTERS, OTHER_LISTS, Period, Report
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
_NOTABLE_NOUNS = {
    "destructive": ("destructive command", ""),
    "approved": ("approved command", ""),
    "blocked": ("blocked call", ""),
    **{
        reason: (f"change to its {REASON_WORDS[reason]}", f"changes to its {REASON_WORDS[reason]}")
        for reason in ("config", "skills", "memory", "jobs")
    },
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
    parts = [paged(report.actions.numbers, partial(_call, report)) for report in period.reports]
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

    parts = [paged(report.actions.notable, partial(_call, report)) for report in period.reports]
    worst = (
        report.calls.reasons[n] for report in period.reports for n in report.actions.notable[:1]
    )
    return period.collection(
        merged(parts, rank).map(partial(_action_records, period)),
        "destructive, approved or blocked commands, and changes to the agent's own config, skills,"
        f" memory or jobs, {period.words}, worst first",
        heading="Command or target",
        description=_undo_advice(period) if 0 in map(rank_of, worst) else "",
        empty="No call was destructive, needed approval, was blocked or changed the agent itself.",
    )


def _call(report: Report, number: int) -> Call:
    return report, number


def _age(call: Call) -> float:
    report, number = call
    return -report.calls.at[number]


def _undo_advice(period: Period) -> str:
    if any(report.checkpoints[0] for report in period.reports):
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
    names = period.names([(report, report.calls.session[number]) for report, number in calls])
    return [
        _action(period, report, number, texts[report][number], name)
        for (report, number), name in zip(calls, names, strict=True)
    ]


def _action(period: Period, report: Report, number: int, texts: Texts, name: str) -> Record:
    calls = report.calls
    session, message, tool = calls.session[number], calls.message[number], calls.tool[number]
    outcome, reasons = OUTCOMES[calls.outcome[number]], reasons_of(calls.reasons[number])
    why, removed = preview(texts.why, 140), []
    if "destructive" in reasons and outcome != "blocked":
        known = report.table.sessions.get(session)
        removed = removed_paths(tool, texts.arguments, known.cwd if known else "")
    checkpoints = _checkpoints_field(report, number, removed, column=False)
    badges = [REASON_WORDS.get(reason, "") for reason in reasons]
    return Record(
        f"{report.profile.name}:{message}:{calls.position[number]}",
        preview(texts.description, 140) or tool,
        why.partition(". ")[0] if outcome == "blocked" else why,  # the rest instructs the model
        badges=[*badges, f"checkpoints {checkpoints.value or 'unknown'}" if removed else ""],
        group=name,
        href=period.session_href(report, session, message),
        status=STATUSES[outcome],
        fields=[
            Field("tool", "Tool", tool),
            period.conversation_field(name, period.href(conversation=session)),
            period.profile_field(report),
            Field("at", "When", calls.at[number], "time"),
            Field("session", "Session", session, column=False),
            Field("message", "Message", message, column=False),
            Field("job", "Job", report.table.lineage.job.get(session), column=False),
            Field("target", "Target", texts.target or None, column=False),
            Field("outcome", "Outcome", outcome, column=False),
            Field("notable", "Notable because", reasons, column=False),
            checkpoints,
        ],
    )


def conversations(period: Period) -> Collection:
    groups = [(r, *group) for r in period.reports for group in r.actions.by_conversation.items()]
    groups.sort(key=lambda group: -group[0].calls.at[group[2].newest])

    def records(page: Sequence[tuple[Report, tuple[str, str], Tally]]) -> list[Record]:
        names = period.names([(r, r.calls.session[tally.newest]) for r, _, tally in page])
        return [record(*group, name) for group, name in zip(page, names, strict=True)]

    def record(report: Report, group: tuple[str, str], tally: Tally, name: str) -> Record:
        kind, key = group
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
        paged(groups, lambda group: group).map(records),
        f"chats and cron jobs that called a tool {period.words}, with their subagents",
        heading="Conversation or job",
        empty="No tool was called.",
    )


def files(period: Period) -> Collection:
    changed: dict[str, tuple[int, float, Call]] = {}
    for report in period.reports:
        for path, (edits, last) in report.actions.files.items():
            count, at, call = changed.get(path, (0, -1.0, (report, last)))
            own = report.calls.at[last]
            changed[path] = count + edits, max(at, own), (report, last) if own > at else call

    def record(path: str) -> Record:
        edits, at, (report, last) = changed[path]
        return Record(
            preview(path, 1000),
            path,
            href=period.session_href(
                report, report.calls.session[last], report.calls.message[last]
            ),
            fields=[
                Field("path", "Path", path, column=False),
                Field("edits", "Edits", edits, "count"),
                Field("at", "Last edit", at, "time"),
                _checkpoints_field(report, last, [path], column=True),
            ],
        )

    return period.collection(
        paged(sorted(changed, key=lambda path: (-changed[path][1], path)), record),
        f"files that write_file or patch changed {period.words}; files that a command or code"
        " changed are not recorded",
        heading="File",
        description=_undo_advice(period) if changed else "",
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
    configured = _configured_servers(period)
    records = [
        Record(
            tool,
            tool,
            href=period.href("actions", tool=tool),
            fields=[
                *_tally_fields(period, outcomes, {"tool": tool}),
                _failure_rate(outcomes),
                Field("server", "MCP server", server_of(tool, configured) or None, column=False),
            ],
        )
        for tool, outcomes in _tool_outcomes(period).items()
    ]
    definition = f"tools that were called {period.words}"
    return period.collection(rows_of(records), definition, heading="Tool", empty="None.")


def servers(period: Period) -> Collection:
    configured, found = _configured_servers(period), dict[str, Counter[int]]()
    for tool, outcomes in _tool_outcomes(period).items():
        if server := server_of(tool, configured):
            found.setdefault(server, Counter()).update(outcomes)
    records = [
        Record(
            server,
            server,
            href=period.href("actions", server=server),
            fields=[*_tally_fields(period, own, {"server": server}), _failure_rate(own)],
        )
        for server, own in found.items()
    ]
    definition = f"MCP servers whose tools were called {period.words}"
    empty = "No tool of an MCP server was called."
    return period.collection(rows_of(records), definition, heading="Server", empty=empty)


def _configured_servers(period: Period) -> list[str]:
    profiles = (report.profile for report in period.reports)
    return [name for profile in profiles for name in configured_servers(period.context, profile)]


def _tally_fields(period: Period, outcomes: Counter[int], own: dict[str, str]) -> list[Field]:
    def bad(code: int, label: str) -> Field:
        key, count = OUTCOMES[code], outcomes[code]
        if not count:
            return Field(key, label, 0, "count")
        href = period.href("actions", **own, outcome=key)
        return Field(key, label, count, "count", href, status=Status("", STATUSES[key].tone))

    calls = Field("calls", "Calls", outcomes.total(), "count")
    return [calls, bad(FAILED, "Failed"), bad(BLOCKED, "Blocked")]


def _failure_rate(outcomes: Counter[int]) -> Field:
    return Field("failure_rate", "Failure rate", outcomes[FAILED] / outcomes.total(), "share")


def timeline(period: Period) -> Collection:
    quarters = sorted(
        (pair for report in period.reports for pair in report.actions.by_quarter_hour.items()),
        key=lambda pair: pair[0][0],
        reverse=True,
    )
    scope, zone, slots = period.scope, period.zone, list[tuple[float, float, Counter[int]]]()
    step = "hour"
    if quarters:
        first, last = quarters[-1][0][0], quarters[0][0][0]
        end = max(last + 1, min(scope.until, period.context.now()))
        # A long or open period is drawn only as far as it has calls.
        start, end = (scope.since, end) if end - scope.since <= 32 * DAY else (first, last + 1)
        step = next((name for name, most in _LONGEST.items() if end - start <= most), "month")
        for begins, ends in pairwise(_edges(start, end, step, zone)):
            slots.append((begins, ends, Counter()))
            while quarters and quarters[-1][0][0] < ends:
                (_, outcome), count = quarters.pop()
                slots[-1][2][outcome] += count

    def record(slot: tuple[float, float, Counter[int]]) -> Record:
        begins, ends, outcomes = slot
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

    used = {code for _, _, outcomes in slots for code in outcomes}
    return period.collection(
        paged(slots[::-1], record),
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
        self.approvals = sum(len(report.approvals.waiting) for report in reports)
        # It is counted as unavailable, incomplete or whole by the same rule as every list.
        self._whole = period.collection(rows_of(()), "", reads_logs=True)

    @property
    def is_known(self) -> bool:
        return self._whole.count.value is not None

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
            bits = Counter(map(report.calls.reasons.__getitem__, report.actions.notable))
            for shared, count in bits.items():
                reasons = reasons_of(shared)
                counts.update(
                    dict.fromkeys(["blocked"] if "blocked" in reasons else reasons, count)
                )
        nouns = _NOTABLE_NOUNS.items()
        return ", ".join(plural(counts[key], *noun) for key, noun in nouns if counts[key])

    def overview(self) -> Collection:
        href, outcomes = self.period.href, self.outcomes

        def tile(key: str, label: str, count: int, address: str) -> Field:
            status = Status("", "warn") if key == "problems" and count else None
            value = count if self.is_known or key == "approvals" else None
            # No link for a zero, since it could replace the very filter that made it zero.
            field = Field(key, label, value, "count", address if count else "", status=status)
            return field._replace(column=not (key in OTHER_LISTS and narrows_calls))

        narrows_calls = any(map(self.period.query.get, CALL_FILTERS))
        failed = tile("failed", "Failed calls", outcomes[FAILED], href("actions", outcome="failed"))
        blocked = tile("blocked", "Blocked", outcomes[BLOCKED], href("actions", outcome="blocked"))
        metrics = [
            tile("problems", "Problems", self.problems, href("problems")),
            tile("notable", "Notable actions", self.notable, href("notable")),
            tile("approvals", "To approve", self.approvals, href("approvals")),
            tile("files", "Files changed", self.files, href("files")),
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
