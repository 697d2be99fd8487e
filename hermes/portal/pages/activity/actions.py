"""The lists of tool calls: each call, and their sums by conversation, file, tool and server."""

from collections import Counter
from collections.abc import Callable, Sequence

from hermes.portal.domains.shared.session_records import job_names
from hermes.portal.model import Collection, Field, Record, Status, rows_of
from hermes.portal.pages.activity.period import Period
from hermes.portal.paging import merged, paged
from hermes.portal.readers.activity.actions import Actions, Tally, Texts, server_of
from hermes.portal.readers.activity.calls import BLOCKED, FAILED
from hermes.portal.readers.activity.notable import reasons_of
from hermes.portal.readers.activity.report import Report
from hermes.portal.readers.config import read_config
from hermes.portal.readers.state_db.outcomes import OUTCOMES, Outcome
from hermes.portal.readers.values import as_mapping
from hermes.portal.text.mask import preview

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
        preview(": ".join(filter(None, dict.fromkeys((texts.action, texts.target)))), 140) or tool,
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
