"""One row of a transcript as a record: a turn, a tool's result, or something folded away."""

from dataclasses import replace
from typing import NamedTuple

from hermes.portal.domains.sessions.tool_text import call_text, result_text
from hermes.portal.model import BodyFormat, Field, Link, Record, Status
from hermes.portal.readers.state_db.authorship import SUMMARY, Added, Parts, parts_of
from hermes.portal.readers.state_db.messages import GAP, Message, ToolCall
from hermes.portal.readers.state_db.outcomes import target_of
from hermes.portal.text.mask import MARGIN, REPLACEMENT, Masked, mask, preview
from hermes.portal.text.search_words import word_spans
from hermes.portal.text.secret_tokens import shaped_secrets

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
    is_tool, tool = message.role == "tool", message.tool or setting.tool
    parts = parts_of(message.role, message.text, message.kind)
    text, label, form = parts.own, "", _FORMATS.get(message.role, "typed")
    is_all_added = parts.added and not (text.strip() or message.calls)
    if is_all_added or (setting.copy_of and parts.added and parts.added[0].label == SUMMARY):
        text, label, parts = message.text, parts.added[0].label, Parts("")
        form = "markdown" if label == SUMMARY else "plain"
    if setting.raw:
        text, form, parts = message.text, "code", Parts("")
    elif is_tool and setting.readable and len(text) <= _LAID_OUT_UP_TO:
        text = result_text(tool, mask(text))
    clipper = _Clipper(setting)
    body = clipper.shown(text, TOOL_CHARACTERS if is_tool else TURN_CHARACTERS)
    children = _children(message, parts, setting, clipper)
    if setting.marks:
        children = [replace(each, marks=setting.marks) for each in children]
    aside = message.state == "rewound" or setting.copy_of is not None
    folded = aside or bool(label) or message.role not in _SPEAKERS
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
    if not setting.suffix and not setting.raw:
        fields.append(Field("raw", "Raw", "raw", href=f"{here}&raw=1{anchor}"))
    links = [Link(f"{here}&full=1{anchor}", "Open in full")] if clipper.clipped else []
    if setting.original:
        links.append(Link(setting.original, "Original"))
    if not setting.readable:  # elsewhere they stand with their call
        links += (link for each in setting.endings for link in each.subagents)
    return Record(
        anchor[1:],
        f"{tool} result" if is_tool and tool and not setting.under else title,
        preview(body, 140) if folded else "",
        [
            "copy" if setting.copy_of is not None else "",
            "" if message.state == "live" else message.state,
            "hidden" if message.kind == "hidden" else "",
            _NOT_TYPED if label not in ("", SUMMARY) else "",
            "secret masked" if clipper.masked and _holds_secret(message, setting) else "",
        ],
        fields,
        links,
        body,
        "boundary" if label == SUMMARY else message.role,
        here + anchor,
        _STATUSES.get(setting.outcome),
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
    return any(each.confident for text in texts for each in shaped_secrets(text[:limit]))


def _children(message: Message, parts: Parts, setting: Setting, clipper: _Clipper) -> list[Record]:
    def preface(key: str, note: Added, form: BodyFormat, *badges: str) -> Record:
        body = clipper.shown(note.text, TURN_CHARACTERS)
        line = preview(body, 140)
        return Record(
            key, note.label, line, badges, body=body, format=form, group="preface", folded=True
        )

    children = [
        preface(f"added-{message.id}-{number}", each, "plain", _NOT_TYPED)
        for number, each in enumerate(parts.added, 1)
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
        preview(target_of(call.name, arguments), 140),
        links=ending.subagents,
        body=body,
        format=form,
        group="call",
        status=_STATUSES.get(ending.outcome),
        children=results,
        folded=True,
    )
