"""A conversation's transcript, paged: results paired with calls, and subagents with callers."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial
from typing import Any, NamedTuple

from hermes.portal.domains.shared.sessions import SessionRow, titles
from hermes.portal.model import BodyFormat, Collection, Field, Link, Paged, Record, Status
from hermes.portal.query import DEFAULT_LIMIT, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.conversation import Caller, callers_of
from hermes.portal.store.copies import Copied, copies_in
from hermes.portal.store.messages import (
    GAP,
    MODEL_ONLY,
    SUMMARIES,
    SUMMARY,
    Added,
    Message,
    Parts,
    ToolCall,
    batch_size,
    message_at,
    message_ids,
    parse_message,
    parts_of,
    read_rows,
)
from hermes.portal.store.outcomes import arguments_of, description_of, judge
from hermes.portal.store.session_index import SessionTable
from hermes.portal.text.mask import MARGIN, REPLACEMENT, Masked, mask, preview
from hermes.portal.text.search_words import search_words, word_spans
from hermes.portal.text.secret_tokens import shaped_secrets

_COMPARED_LINES = 1000  # a longer edit is shown as all removed and all added
_COLOURS = r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\))"
_OVERWRITTEN = r"(?m)^[^\n]*\r(?=[^\r\n])"  # by a progress bar
TOOL_CHARACTERS, TURN_CHARACTERS = 4000, 20_000
_LAID_OUT_UP_TO = 200_000  # characters; longer JSON is shown as it is stored
_SPEAKERS = {"user": "User", "assistant": "Hermes", "tool": "Result"}
_FORMATS: dict[str, BodyFormat] = {"assistant": "markdown", "tool": "code"}
_NOT_TYPED = "not typed"
_STATUSES = {
    "failed": Status("failed", "bad"),
    "blocked": Status("blocked", "warn"),
    "staged": Status("staged", "info"),
    "unanswered": Status("no result", "idle"),
}
_LONGEST = TURN_CHARACTERS + MARGIN
_STEP, _REACH = 4, 100  # rows around a page in which its calls and results may lie
_COMPACTED = "Context compacted: from here on, the model saw a summary of the turns above"
_CONTINUED = "Context compacted: Hermes went on from a summary, in the session {}"


def call_text(tool: str, arguments: Masked) -> tuple[str, BodyFormat]:
    """Every argument is shown. The caller masks the result once more."""
    if not (values := arguments_of(arguments)):
        return arguments, "code"

    def take(key: str) -> str:
        return str(values.pop(key))

    def has(*keys: str) -> bool:
        return all(isinstance(values.get(key), str) for key in keys)

    if tool == "terminal" and has("command"):
        return "\n".join([f"$ {take('command')}", *_lines(values, "# ")]), "code"
    if has("old_string", "new_string"):
        changes = list(_difference(take("old_string"), take("new_string")))
    elif tool == "patch" and has("patch"):
        changes = [take("patch")]
    elif tool == "write_file" and has("content"):
        changes = list(_difference("", take("content")))
    else:
        return "\n".join(_lines(values)), "code"
    return "\n".join([*_lines(values, "@@ "), *changes]), "diff"


def result_text(tool: str, result: Masked) -> str:
    if not result.startswith("{"):
        return result
    try:
        values, end = json.JSONDecoder(strict=False).raw_decode(result)
    except (ValueError, RecursionError):
        return result.replace("\\n", "\n")
    lines = []
    if tool == "terminal" and isinstance(values.get("output"), str):
        output = re.sub(_COLOURS, "", values.pop("output"))
        if GAP not in output:  # the caller must still find it, to stop before it
            output = re.sub(_OVERWRITTEN, "", output)
        lines.append(output.rstrip() or "(no output)")
        if values.get("exit_code") == 0:
            del values["exit_code"]
    lines += _lines({key: value for key, value in values.items() if value not in (None, "")})
    return "\n".join(lines) + result[end:] or result


def _lines(values: Mapping[str, Any], lead: str = "") -> Iterator[str]:
    for key, value in values.items():
        is_text = isinstance(value, str) and value
        shown = value if is_text else json.dumps(value, ensure_ascii=False, indent=2)
        yield f"{lead}{key}:\n{shown.rstrip()}" if "\n" in shown else f"{lead}{key}: {shown}"


def _difference(old: str, new: str) -> Iterator[str]:
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    steps: list[tuple[str, int, int, int, int]] = [("replace", 0, len(before), 0, len(after))]
    if len(before) + len(after) <= _COMPARED_LINES:
        steps = list(SequenceMatcher(None, before, after).get_opcodes())
    for step, first, last, new_first, new_last in steps:
        yield from ((" " if step == "equal" else "-") + line for line in before[first:last])
        if step != "equal":
            yield from ("+" + line for line in after[new_first:new_last])


class Ending(NamedTuple):
    """What came of one call."""

    outcome: str = ""  # blank while it is not known
    subagents: tuple[Link, ...] = ()
    result: Message | None = None  # only when its own row is on the next page


class Setting(NamedTuple):
    """What a row needs to know of its surroundings."""

    base: str  # the session's address, ready for one more parameter
    suffix: str  # of the page; for HTML and Markdown, JSON from tools is laid out as text
    whole: bool = False
    marks: tuple[str, ...] | None = None  # set when the address points at it: it is never folded
    raw: bool = False
    under: str = ""  # the call that it answers
    tool: str = ""
    outcome: str = ""
    copy_of: int | None = None
    original: str = ""  # the address of that row
    divider: str = ""
    endings: tuple[Ending, ...] = ()  # one for each of its calls

    @property
    def readable(self) -> bool:
        return self.suffix in ("", ".md")


def call_anchor(message_id: int, number: int) -> str:
    return f"call-{message_id}-{number + 1}"


def message_query(message: Message) -> str:
    """/retry gives a chat's rows new ids, and keeps their times and roles."""
    if message.at is None or message.role not in _SPEAKERS:
        return f"message={message.id}"
    return f"message={message.id}&at={message.at!r}&role={message.role}"


def turn(message: Message, setting: Setting) -> Record:
    is_tool, tool = message.role == "tool", setting.tool or message.tool
    parts = parts_of(message.role, message.text, message.kind)
    text, label, form = parts.own, "", _FORMATS.get(message.role, "typed")
    is_all_added = parts.added and not (text.strip() or message.calls)
    if is_all_added or (setting.copy_of and parts.added and parts.added[0].label == SUMMARY):
        text, label, parts = message.text, parts.added[0].label, Parts("")
        form = "markdown" if label == SUMMARY else "plain"
    if failure := message.failure:
        text = "\n\n".join(filter(None, (failure.error, text)))
    if setting.raw:
        text, form, parts = message.text, "code", Parts("")
    elif is_tool and setting.readable and len(text) <= _LAID_OUT_UP_TO:
        text = result_text(tool, mask(text))
    clipper = _Clipper(setting)
    body = clipper.shown(text, TOOL_CHARACTERS if is_tool else TURN_CHARACTERS)
    children = _children(message, parts, setting, clipper)
    if setting.marks:
        children = [replace(child, marks=setting.marks) for child in children]
    aside = message.state == "rewound" or setting.copy_of is not None
    folded = aside or bool(label and not failure) or message.role not in _SPEAKERS
    folded = (folded or (is_tool and not setting.under)) and setting.marks is None
    title = label or _SPEAKERS.get(message.role, "Note from Hermes")
    here, anchor = setting.base + message_query(message), f"#message-{message.id}"
    fields = [
        Field("role", "Role", message.role, column=False),
        Field("at", "When", message.at, "time"),
        Field("state", "State", message.state, column=False),
        Field("message", "Message", message.id, column=False),
        Field("tool", "Tool", tool or None, column=False),
        Field("copy_of", "Copy of", setting.copy_of, column=False),
    ]
    if failure and failure.resets_at:
        fields.append(Field("resets_at", "Limit resets", failure.resets_at, "time"))
    if setting.suffix == ".csv":
        fields.append(Field("session", "Session", message.session_id))
    if not setting.suffix and not setting.raw:
        fields.append(Field("raw", "Raw", "raw", href=f"{here}&raw=1{anchor}"))
    links = [Link(f"{here}&full=1{anchor}", "Open in full")] if clipper.clipped else []
    if setting.original:
        links.append(Link(setting.original, "Original"))
    if not setting.readable:  # elsewhere they stand with their call
        links += (link for ending in setting.endings for link in ending.subagents)
    return Record(
        anchor[1:],
        f"{tool} result" if is_tool and tool and not setting.under else title,
        preview(body, 140) if folded else "",
        [
            "copy" if setting.copy_of is not None else "",
            "" if message.state == "live" else message.state,
            "hidden" if message.kind in ("hidden", MODEL_ONLY) else "",
            _NOT_TYPED if label not in ("", SUMMARY) and not failure else "",
            "secret masked" if clipper.masked and _holds_secret(message, setting) else "",
        ],
        fields,
        links,
        body,
        "boundary" if label == SUMMARY else message.role,
        here + anchor,
        _STATUSES.get("failed" if failure else setting.outcome),
        form,
        children,
        folded,
        setting.under,
        setting.divider,
        marks=setting.marks,
    )


class _Clipper:
    """Masks and cuts the texts of one row, and remembers whether it had to."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self.clipped, self.masked = setting, False, False

    def shown(self, text: str, limit: int) -> Masked:
        if self._setting.whole or (len(text) <= limit and GAP not in text):
            body = mask(text)
        else:
            body, self.clipped = mask(text, *self._window(text, limit)), True
        self.masked = self.masked or REPLACEMENT in body
        return body

    def _window(self, text: str, limit: int) -> tuple[int, int]:
        """The end and the start of what is shown: the opening, or the first marked word."""
        if marks := self._setting.marks:
            start, end = next(word_spans(text, marks), (0, 0))
            start = max(start - limit // 4, 0) if end > limit else 0
            return start + limit, start
        gap = text.find(GAP)  # it may have cut a secret in two, so stop well before it
        return limit if gap < 0 else min(limit, max(gap - MARGIN, 0)), 0


def _holds_secret(message: Message, setting: Setting) -> bool:
    limit = None if setting.whole else TURN_CHARACTERS
    texts = (message.text, message.reasoning, *(call.arguments for call in message.calls))
    return any(secret.confident for text in texts for secret in shaped_secrets(text[:limit]))


def _children(message: Message, parts: Parts, setting: Setting, clipper: _Clipper) -> list[Record]:
    def preface(key: str, note: Added, form: BodyFormat, *badges: str) -> Record:
        body = clipper.shown(note.text, TURN_CHARACTERS)
        line = preview(body, 140)
        return Record(
            key, note.label, line, badges, body=body, format=form, group="preface", folded=True
        )

    children = [
        preface(f"added-{message.id}-{number}", note, "plain", _NOT_TYPED)
        for number, note in enumerate(parts.added, 1)
    ]
    if thought := message.reasoning.strip() or parts.thought:
        thought += "" if parts.thought in thought else f"\n\n{parts.thought}"
        note = Added("Reasoning", thought)
        children.append(
            preface(f"reasoning-{message.id}", note, "code" if setting.raw else "markdown")
        )
    for number, call in enumerate(message.calls):
        children.append(_call(message, number, call, setting, clipper))
    for number, words in enumerate(parts.interjections, 1):
        body, key = clipper.shown(words, TURN_CHARACTERS), f"said-{message.id}-{number}"
        children.append(
            Record(key, "User", "while the tool ran", body=body, format="typed", group="user")
        )
    return children


def _call(
    message: Message, number: int, call: ToolCall, setting: Setting, clipper: _Clipper
) -> Record:
    anchor, ending = call_anchor(message.id, number), setting.endings[number]
    call = call if setting.raw else call.unwrapped()
    text, form = call.arguments, _FORMATS["tool"]
    if setting.readable and not setting.raw and len(text) <= _LAID_OUT_UP_TO:
        text, form = call_text(call.name, arguments := mask(text))
        body = clipper.shown(text, TOOL_CHARACTERS)
    else:
        body = arguments = clipper.shown(text, TOOL_CHARACTERS)
    results = []
    if ending.result:
        own = Setting(setting.base, "", under=anchor, tool=call.name, outcome=ending.outcome)
        results.append(turn(ending.result, own))
    return Record(
        anchor,
        call.name,
        preview(description_of(call.name, arguments), 140),
        links=ending.subagents,
        body=body,
        format=form,
        group="call",
        status=_STATUSES.get(ending.outcome),
        children=results,
        folded=True,
    )


def subagent_callers(context: Context, table: SessionTable, session: str) -> Mapping[str, Caller]:
    """The call that started each subagent of a conversation."""
    lineage, chain = table.lineage, table.lineage.chain(session)
    children = (child for link in chain for child in lineage.children.get(link, ()))
    subagents = [
        table.sessions[child] for child in children if lineage.relation[child] == "subagent"
    ]

    def read(db: Database) -> Mapping[str, Caller]:
        copied = (copies_in(context, table).of(db, table, link) for link in chain)
        return callers_of(
            db, chain, subagents, {row for found in copied for row in found.originals}
        )

    if not subagents:
        return {}
    # The cache is the table's, which is replaced when a message is written.
    return table.cache.get(("callers", chain[0]), partial(context.store(table.path).read, read))


@dataclass(frozen=True)
class _Rows(Paged[Record]):
    """An export holds every text whole, so it is read in batches of a few megabytes."""

    export: Callable[[], Iterator[Record]] | None = None

    def __iter__(self) -> Iterator[Record]:
        return self.export() if self.export else super().__iter__()


class _Page(NamedTuple):
    before: list[Message]  # back to the call behind its first results
    messages: list[Message]
    after: list[Message]  # the results of its last calls
    copied: dict[str, Copied]


def transcript(context: Context, held: SessionRow, query: Query) -> Collection:
    own = _Transcript(context, held, query)
    own.store.read(own.survey)
    definition = "this session" if len(own.links) == 1 else "this conversation's sessions"
    lost = own.asked is not None and own.wanted is None
    export = own.export if query.suffix in (".md", ".csv") else None
    return Collection.of(
        _Rows(len(own.ids), own.fetch, export=export),
        f"rows of {definition}, compacted and rewound ones included, in the order written",
        description="Copies made by compaction are left out." if query.suffix == ".md" else "",
        display="thread",
        start=own.start,
        notes=[
            f"This session has no message {own.asked}." if lost else "",
            *held.table.facts.notes,
        ],
        empty="Nothing was said in this session.",
    )


class _Transcript:
    """For one request. A page and its downloads hold a chain; JSON keeps to one session."""

    def __init__(self, context: Context, held: SessionRow, query: Query) -> None:
        self.context, self.query, (self.table, self.session) = context, query, held
        self.store, self.limit = context.store(self.table.path), query.limit or DEFAULT_LIMIT
        chain = self.table.lineage.chain(self.session.id)
        self.links = (self.session.id,) if query.suffix == ".json" else chain
        self.asked = self.wanted = query.number("message")
        self.marks = search_words(query.get("mark"))
        self.bases: dict[str, str] = {}

    def survey(self, db: Database) -> None:
        """List the rows and read the likeliest page, in one transaction."""
        self.ids: list[int] = []
        self.dividers: dict[int, str] = {}
        self.by_link = {link: message_ids(db, link) for link in self.links}
        place = 0
        for link, ids in self.by_link.items():
            if self.ids and ids:
                self.dividers[ids[0]] = _CONTINUED.format(link)
            # Lists lead to a chain's last link, so that one opens at the first word.
            if link == self.session.id and (self.asked or link != self.links[-1]):
                place = len(self.ids) + bisect_left(ids, self.asked or 0)
            self.ids += ids
        if self.asked is not None and self.asked not in self.ids:
            self.wanted = self._renumbered(db)
        if self.wanted is not None:
            place = self.ids.index(self.wanted)
        first = min(place, max(len(self.ids) - 1, 0)) // self.limit * self.limit
        self.start = first if self.query.offset is None else self.query.offset
        self.first_page = self._read(self.start, self.limit, False, db)

    def _renumbered(self, db: Database) -> int | None:
        with suppress(ValueError):
            at = float(self.query.get("at"))
            return message_at(db, self.session.id, at, self.query.get("role"))
        return None

    def fetch(self, offset: int, count: int) -> list[Record]:
        page = self.first_page
        if (offset, count) != (self.start, self.limit):
            page = self.store.read(partial(self._read, offset, count, False))
        return self._records(page, exporting=False)

    def export(self) -> Iterator[Record]:
        offset = 0
        while offset < len(self.ids):
            count = self.store.read(partial(batch_size, ids=self.ids, start=offset))
            page = self.store.read(partial(self._read, offset, count, True))
            yield from self._records(page, exporting=True)
            offset += count

    def _is_whole(self, message: int) -> bool:
        is_meant = self.asked is None or message == self.wanted
        return is_meant and bool(self.query.get("full") or self.query.get("raw"))

    def _read(self, offset: int, count: int, exporting: bool, db: Database) -> _Page:
        def rows(ids: Sequence[int], longest: int | None = _LONGEST) -> list[Message]:
            return [parse_message(row) for row in read_rows(db, ids, longest)] if ids else []

        shown = self.ids[offset : offset + count]
        searched = self.wanted if self.marks else None
        whole = (
            shown if exporting else [row for row in shown if row == searched or self._is_whole(row)]
        )
        messages = rows(shown, None if whole is shown else _LONGEST)
        if whole and not exporting:
            again = {message.id: message for message in rows(whole, None)}
            messages = [again.get(message.id, message) for message in messages]
        before: list[Message] = []
        for end in range(offset, max(offset - _REACH, 0), -_STEP) if messages else ():
            if (before or messages)[0].role != "tool":
                break
            before[:0] = rows(self.ids[max(end - _STEP, 0) : end])
        waiting = 0
        for message in (*before, *messages):
            waiting = waiting - 1 if message.role == "tool" else len(message.calls)
        after = rows(self.ids[offset + count : offset + count + min(max(waiting, 0), _REACH)])
        copies = copies_in(self.context, self.table)
        links = {message.session_id for message in messages}
        return _Page(
            before, messages, after, {link: copies.of(db, self.table, link) for link in links}
        )

    def _records(self, page: _Page, exporting: bool) -> list[Record]:
        suffix, on_page = self.query.suffix, {message.id for message in page.messages}
        answers = _answers([*page.before, *page.messages, *page.after])
        endings = {
            (answer.call, answer.place): Ending(
                answer.outcome, (), None if suffix or number in on_page else answer.result
            )
            for number, answer in answers.items()
        }
        # Once the chat has gone on, a call with no result will get none.
        for message in [message for message in page.messages if message.role != "tool"][:-1]:
            for place in range(len(message.calls)):
                endings.setdefault((message.id, place), Ending("unanswered"))
        for call, links in self._subagents(page).items():
            endings[call] = endings.get(call, Ending())._replace(subagents=links)
        dividers = self._compactions(page) | self.dividers
        records = []
        for message in page.messages:
            copied, answer = page.copied[message.session_id], answers.get(message.id)
            original, whole = copied.originals.get(message.id), self._is_whole(message.id)
            is_said_before = original and not message.text.startswith(SUMMARIES)
            if is_said_before and suffix == ".md":
                continue
            if message.id in copied.carried:
                message = message._replace(state="compacted")  # noqa: PLW2901
            setting = Setting(
                self._base(message.session_id),
                suffix,
                whole or exporting,
                self.marks if message.id == self.wanted else None,
                whole and bool(self.query.get("raw")),
                call_anchor(*answer[:2]) if answer and answer.call in on_page else "",
                answer.tool if answer else "",
                answer.outcome if answer else "",
                original,
                self._original_href(message.session_id, original) if original else "",
                dividers.get(message.id, ""),
                tuple(endings.get((message.id, n), Ending()) for n in range(len(message.calls))),
            )
            records.append(turn(message, setting))
        return records

    def _base(self, session: str) -> str:
        if session not in self.bases:
            href = self.context.href("sessions", session, self.table.profile.name)
            self.bases[session] = href + ("&" if "?" in href else "?")
        return self.bases[session]

    def _original_href(self, session: str, original: int) -> str:
        is_own = original >= self.by_link[session][0]
        holder = session if is_own else self.table.sessions[session].parent
        return f"{self._base(holder)}message={original}#message-{original}"

    def _compactions(self, page: _Page) -> dict[int, str]:
        found = {}
        for link, copied in page.copied.items():
            ids = self.by_link[link]
            if copied.last_compacted and copied.last_compacted < ids[-1]:
                found[ids[bisect_right(ids, copied.last_compacted)]] = _COMPACTED
        return found

    def _subagents(self, page: _Page) -> dict[tuple[int, int], tuple[Link, ...]]:
        """The links of each call on the page, by its row and its place there."""
        context, table, rows = self.context, self.table, {message.id for message in page.messages}
        callers = subagent_callers(context, table, self.session.id)
        started = [name for name, caller in callers.items() if caller.message in rows]
        names = titles(context, [SessionRow(table, table.sessions[name]) for name in started])
        links: dict[tuple[int, int], tuple[Link, ...]] = {}
        for subagent, name in zip(started, names, strict=True):
            link = Link(context.href("sessions", subagent, table.profile.name), f"Subagent: {name}")
            call = callers[subagent].message, callers[subagent].call
            links[call] = (*links.get(call, ()), link)
        return links


class _Answer(NamedTuple):
    call: int  # the row that holds the call; 0 if none was found
    place: int
    tool: str
    outcome: str
    result: Message


def _answers(messages: Sequence[Message]) -> dict[int, _Answer]:
    """Each result by its row, with its call. Some models give every call the same id."""
    waiting: dict[str, list[tuple[int, int, str]]] = {}
    answers = {}
    for message in messages:
        if message.role == "tool":
            calls = waiting.get(message.call_id)
            call, place, name = calls.pop(0) if calls else (0, 0, "")
            tool = name if name and message.tool in ("", "tool_call") else message.tool
            answers[message.id] = _Answer(
                call, place, tool, judge(tool, message.text).outcome, message
            )
        elif message.calls:
            made: dict[str, list[tuple[int, int, str]]] = {}
            for place, own in enumerate(message.calls):
                made.setdefault(own.id, []).append((message.id, place, own.unwrapped().name))
            waiting |= made
    return answers
