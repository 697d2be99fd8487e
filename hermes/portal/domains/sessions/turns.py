"""One row of a transcript as a record: a turn, a tool's result, or something folded away."""

import json
from functools import lru_cache
from typing import NamedTuple

from hermes.portal.model import BodyFormat, Field, Link, Record, Status
from hermes.portal.readers.state_db.authorship import SUMMARY, Added, Parts, parts_of
from hermes.portal.readers.state_db.messages import GAP, Message, ToolCall
from hermes.portal.readers.state_db.outcomes import judge
from hermes.portal.text.mask import MARGIN, REPLACEMENT, Masked, mask, preview
from hermes.portal.text.secret_tokens import shaped_secrets

TOOL_CHARACTERS, TURN_CHARACTERS = 4000, 20_000
_KEPT_UP_TO = 10_000  # characters; a longer message is not worth the memory
_SPEAKERS = {"user": "User", "assistant": "Hermes", "tool": "Result"}
_FORMATS: dict[str, BodyFormat] = {"assistant": "markdown", "tool": "code"}
_NOT_TYPED = "not typed"
_FAILED = Status("failed", "bad")


class Setting(NamedTuple):
    """What a row needs to know of its surroundings."""

    base: str  # the session's address, ready for one more parameter
    readable: bool  # for people: JSON from tools is laid out as text
    whole: bool = False
    wanted: bool = False  # the address points at it, so it is never folded
    under: str = ""  # the call that it answers
    tool: str = ""
    copy_of: int | None = None
    divider: str = ""
    failed: frozenset[str] = frozenset()  # which of its calls did
    subagents: tuple[Link, ...] = ()


def call_anchor(message_id: int, number: int) -> str:
    return f"call-{message_id}-{number + 1}"


def turn(message: Message, setting: Setting) -> Record:
    size = len(message.text) + len(message.reasoning)
    for call in message.calls:
        size += len(call.arguments)
    return (_kept_turn if size <= _KEPT_UP_TO else _turn)(message, setting)


def _turn(message: Message, setting: Setting) -> Record:
    is_tool, parts = message.role == "tool", parts_of(message.role, message.text, message.kind)
    text, label, form = parts.own, "", _FORMATS.get(message.role, "typed")
    if parts.added and not text.strip() and not message.calls:
        text, label, parts = message.text, parts.added[0].label, Parts("")
        form = "markdown" if label == SUMMARY else "plain"
    limit = None if setting.whole else TOOL_CHARACTERS if is_tool else TURN_CHARACTERS
    body, children = _shown(text, limit), _children(message, parts, setting)
    tool = message.tool or setting.tool
    longest = max(map(len, (message.reasoning, message.text, *parts.interjections)))
    clipped = not setting.whole and (
        len(text) > (limit or 0)
        or longest > TURN_CHARACTERS
        or any(len(call.arguments) > TOOL_CHARACTERS for call in message.calls)
    )
    aside = message.state == "rewound" or setting.copy_of is not None
    folded = aside or bool(label) or message.role not in _SPEAKERS
    folded = (folded or (is_tool and not setting.under)) and not setting.wanted
    title = label or _SPEAKERS.get(message.role, "Note from Hermes")
    here, anchor = f"{setting.base}message={message.id}", f"#message-{message.id}"
    links = [Link(f"{here}&full=1{anchor}", "Open in full")] if clipped else []
    if setting.copy_of is not None:
        original = f"{setting.base}message={setting.copy_of}#message-{setting.copy_of}"
        links.append(Link(original, "Original"))
    masked = any(REPLACEMENT in each for each in (body, *(child.body for child in children)))
    return Record(
        f"message-{message.id}",
        f"{tool} result" if is_tool and tool and not setting.under else title,
        preview(body, 140) if folded else "",
        [
            "copy" if setting.copy_of is not None else "",
            "" if message.state == "live" else message.state,
            "hidden" if message.kind == "hidden" else "",
            _NOT_TYPED if label not in ("", SUMMARY) else "",
            "secret masked" if masked and _holds_secret(message, limit) else "",
        ],
        [
            Field("role", "Role", message.role, column=False),
            Field("at", "When", message.at, "time"),
            Field("state", "State", message.state, column=False),
            Field("message", "Message", message.id, column=False),
            Field("tool", "Tool", tool or None, column=False),
            Field("copy_of", "Copy of", setting.copy_of, column=False),
        ],
        [*links, *setting.subagents],
        _laid_out(body) if is_tool and setting.readable else body,
        "boundary" if label == SUMMARY else message.role,
        here + anchor,
        _FAILED if is_tool and judge(tool, text).outcome == "failed" else None,
        form,
        children,
        folded,
        setting.under,
        setting.divider,
    )


# Kept by value, so a row that has not changed is masked and drawn once.
_kept_turn = lru_cache(maxsize=600)(_turn)


def _holds_secret(message: Message, limit: int | None) -> bool:
    texts = (message.text, message.reasoning, *(call.arguments for call in message.calls))
    return any(each.confident for text in texts for each in shaped_secrets(text[:limit]))


def _shown(text: str, limit: int | None) -> Masked:
    """Stop well before a gap, which may have cut a secret in two."""
    gap = text.find(GAP) if limit else -1
    return mask(text, limit if gap < 0 else min(limit or 0, max(gap - MARGIN, 0)))


def _children(message: Message, parts: Parts, setting: Setting) -> list[Record]:
    limit = None if setting.whole else TURN_CHARACTERS

    def preface(key: str, note: Added, form: BodyFormat, badge: str = "") -> Record:
        body = _shown(note.text, limit)
        line = preview(body, 140)
        return Record(
            key, note.label, line, [badge], body=body, format=form, group="preface", folded=True
        )

    children = [
        preface(f"added-{message.id}-{number}", each, "plain", _NOT_TYPED)
        for number, each in enumerate(parts.added, 1)
    ]
    if thought := message.reasoning.strip() or parts.thought:
        thought += "" if parts.thought in thought else f"\n\n{parts.thought}"
        children.append(preface(f"reasoning-{message.id}", Added("Reasoning", thought), "markdown"))
    children += [_call(message, number, call, setting) for number, call in enumerate(message.calls)]
    return children + [
        Record(
            f"said-{message.id}-{number}",
            _SPEAKERS["user"],
            "while the tool ran",
            body=_shown(each, limit),
            format="typed",
            group="user",
        )
        for number, each in enumerate(parts.interjections, 1)
    ]


def _call(message: Message, number: int, call: ToolCall, setting: Setting) -> Record:
    arguments = mask(call.arguments, None if setting.whole else TOOL_CHARACTERS)
    values = _json_object(arguments)
    summary = next((each for each in values.values() if isinstance(each, str) and each), arguments)
    return Record(
        call_anchor(message.id, number),
        call.name,
        preview(summary, 140),
        body=_laid_out(arguments) if setting.readable else arguments,
        format="code",
        group="call",
        status=_FAILED if call.id in setting.failed else None,
        folded=True,
    )


def _json_object(text: Masked) -> dict[str, object]:
    try:
        value = json.loads(text) if text.startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _laid_out(text: Masked) -> str:
    """A tool's JSON with its line breaks shown. The record masks the result once more."""
    if not (values := _json_object(text)):
        return text.replace("\\n", "\n") if text.startswith("{") and text.endswith("…") else text
    lines = []
    for key, value in values.items():
        if value not in (None, ""):
            shown = (
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
            )
            lines.append(f"{key}:\n{shown.rstrip()}" if "\n" in shown else f"{key}: {shown}")
    return "\n".join(lines) or text
