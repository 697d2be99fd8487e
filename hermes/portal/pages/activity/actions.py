"""The tool calls of a period: each call, their sums, their timeline and their summary."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from itertools import pairwise

from hermes.portal.domains.shared.sessions import job_names
from hermes.portal.model import Collection, Count, Field, Record, Status, merged, paged, rows_of
from hermes.portal.pages.activity.reader import Period, Report
from hermes.portal.sources.config import read_config
from hermes.portal.store.actions import Actions, Tally, Texts, server_of
from hermes.portal.store.calls import BLOCKED, FAILED
from hermes.portal.store.outcomes import OUTCOMES, Outcome, reasons_of
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import DAY, Zone, iso_stamp
from hermes.portal.text.values import as_mapping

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


def all_actions(period: Period) -> Collection:
    return _calls(period, lambda actions: actions.numbers, "tool calls", "No tool was called.")


def notable_actions(period: Period) -> Collection:
    return _calls(
        period,
        lambda actions: actions.notable,
        "destructive, approved or blocked commands, and changes to the agent's own config, skills,"
        " memory or jobs,",
        "No call was destructive, needed approval, was blocked or changed the agent itself.",
    )


def _calls(
    period: Period, chosen: Callable[[Actions], Sequence[int]], what: str, empty: str
) -> Collection:
    def own(report: Report) -> Callable[[int], Call]:
        return lambda number: (report, number)

    parts = [paged(chosen(each.actions), own(each)) for each in period.reports]
    calls = merged(parts, lambda call: -call[0].calls.at[call[1]])
    return period.collection(
        calls.map(lambda page: action_records(period, page)),
        f"{what} {period.words}, newest first; a call that compaction copied counts once",
        heading="Command or target",
        empty=empty,
    )


def action_records(period: Period, calls: Sequence[Call]) -> list[Record]:
    texts = {
        report: report.texts(number for each, number in calls if each is report)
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
    why = preview(texts.why, 140)
    return Record(
        f"{report.profile.name}:{message}:{calls.position[number]}",
        preview(texts.description, 140) or tool,
        why.partition(". ")[0] if outcome == "blocked" else why,  # the rest instructs the model
        badges=[REASON_WORDS.get(each, "") for each in reasons],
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
        ],
    )


def conversations(period: Period) -> Collection:
    groups = [(r, *group) for r in period.reports for group in r.actions.by_conversation.items()]
    groups.sort(key=lambda group: -group[0].calls.at[group[2].newest])

    def records(page: Sequence[tuple[Report, tuple[str, str], Tally]]) -> list[Record]:
        names = period.names([(report, report.calls.session[e.newest]) for report, _, e in page])
        return [record(*each, name) for each, name in zip(page, names, strict=True)]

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
            ],
        )

    return period.collection(
        paged(sorted(changed, key=lambda path: (-changed[path][1], path)), record),
        f"files that write_file or patch changed {period.words}; files that a command or code"
        " changed are not recorded",
        heading="File",
        empty="No file was changed with write_file or patch.",
    )


def tool_tallies(period: Period) -> dict[str, Counter[int]]:
    """The outcomes by tool, the most used first."""
    found: dict[str, Counter[int]] = {}
    for report in period.reports:
        for tool, tally in report.actions.by_tool.items():
            found.setdefault(tool, Counter()).update(tally.outcomes)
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
        for tool, outcomes in tool_tallies(period).items()
    ]
    definition = f"tools that were called {period.words}"
    return period.collection(rows_of(records), definition, heading="Tool", empty="None.")


def servers(period: Period) -> Collection:
    configured, found = _configured_servers(period), dict[str, Counter[int]]()
    prefixes: dict[str, str] = {}
    for tool, outcomes in tool_tallies(period).items():
        if server := server_of(tool, configured):
            found.setdefault(server, Counter()).update(outcomes)
            prefixes[server] = f"mcp__{server}__" if tool.startswith("mcp__") else f"mcp_{server}_"
    records = [
        Record(
            server,
            server,
            href=period.href("actions", q=prefixes[server]),
            fields=[*_tally_fields(period, own, {"q": prefixes[server]}), _failure_rate(own)],
        )
        for server, own in found.items()
    ]
    definition = f"MCP servers whose tools were called {period.words}"
    empty = "No tool of an MCP server was called."
    return period.collection(rows_of(records), definition, heading="Server", empty=empty)


def _configured_servers(period: Period) -> list[str]:
    """They are needed only to take apart the names of MCP tools."""
    if not any(tool.startswith("mcp_") for e in period.reports for tool in e.actions.by_tool):
        return []
    configs = (read_config(period.context, each.profile.path) for each in period.reports)
    return [str(name) for config in configs for name in as_mapping(config.get("mcp_servers"))]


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


_LONGEST = {"hour": 3 * DAY, "day": 100 * DAY}
_LABELS = {"hour": "%a %H:%M", "day": "%d %b", "month": "%b %Y"}


def timeline(period: Period) -> Collection:
    quarters = sorted(
        (each for report in period.reports for each in report.actions.by_quarter_hour.items()),
        key=lambda each: each[0][0],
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


class Summary:
    def __init__(self, period: Period) -> None:
        self.period, reports = period, period.reports
        self.outcomes = sum((each.actions.outcomes for each in reports), Counter[int]())
        self.notable = sum(len(each.actions.notable) for each in reports)
        self.files = len({path for each in reports for path in each.actions.files})
        self.problems = sum(len(each.folded_problems) for each in reports)
        self.approvals = sum(len(each.approvals.waiting) for each in reports)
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
        groups = sum(len(each.actions.by_conversation) for each in self.period.reports)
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
            for each, count in bits.items():
                reasons = reasons_of(each)
                counts.update(
                    dict.fromkeys(["blocked"] if "blocked" in reasons else reasons, count)
                )
        nouns = _NOTABLE_NOUNS.items()
        return ", ".join(plural(counts[key], *noun) for key, noun in nouns if counts[key])

    def overview(self) -> Collection:
        href, outcomes = self.period.href, self.outcomes

        def tile(key: str, label: str, count: int, address: str, bad: bool = False) -> Field:
            status = Status("", "warn") if bad and count else None
            known = self.is_known or key == "approvals"
            return Field(key, label, count if known else None, "count", address, status=status)

        blocked = tile("blocked", "Blocked", outcomes[BLOCKED], href("actions", outcome="blocked"))
        metrics = [
            tile("calls", "Tool calls", outcomes.total(), href("actions")),
            tile("notable", "Notable", self.notable, href("notable")),
            tile("failed", "Failed calls", outcomes[FAILED], href("actions", outcome="failed")),
            blocked._replace(column=False),
            tile("files", "Files changed", self.files, href("files")),
            tile("problems", "Problems", self.problems, href("problems"), bad=True),
            tile("approvals", "To approve", self.approvals, href("approvals")),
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
