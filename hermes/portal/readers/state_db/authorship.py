"""Tell a speaker's own words from the text that Hermes stores in their name."""

import re
from typing import NamedTuple

SUMMARY = "Summary of earlier turns"
# A summary may also be joined to the first message that is kept.
SUMMARIES = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:", "[PRIOR CONTEXT")
_MID_TURN, _MID_TURN_END = "[OUT-OF-BAND USER MESSAGE", "\n[/OUT-OF-BAND USER MESSAGE]"
_BACKLOG_END = "\n[New message]\n"
_THOUGHT = r"(?is)\s*<(think|thinking|reasoning|thought|reasoning_scratchpad)>(.*?)(?:</\1>\s*|\Z)"


class _Rule(NamedTuple):
    label: str
    openings: tuple[str, ...]
    until: str = ""  # a pattern for all that stands before the own words; with none, there are none
    resumes: str = ""  # where Hermes's text goes on after them


_NOTE = r".*?\](?:\n+|\Z)"
_INSTRUCTION = r".*\nThe user has provided the following instruction alongside[^:\n]*: "
_BUNDLE_INSTRUCTION = r"(?>[^\n]*? skill bundle,)(?:(?!\n\[Loaded as).)*?\nUser instruction: "
_SKILL_END = r".*\n(?:Resolve any relative paths|Load any of these|\[Skill setup note)[^\n]*\n\n"
_SKILL = "[IMPORTANT: The user has invoked the ", "[SYSTEM: The user has invoked the "
_TYPED_ALIKE = r"\[IMPORTANT: [^\n\[\]]*\] +\S"  # Hermes ends the line after its bracket
_SCHEDULED = "You are running as a scheduled cron job"

# The first rule that fits counts. What it leaves is tried again, since notes can stack.
_RULES = (
    _Rule(SUMMARY, SUMMARIES[:2], r".*?--- END OF CONTEXT SUMMARY[^\n]*\s*"),
    _Rule(SUMMARY, SUMMARIES[2:], r"[^\n]*\n", "\n\n[END OF PRIOR CONTEXT"),
    _Rule("Skill instructions", _SKILL, _BUNDLE_INSTRUCTION, "\n\n[Loaded as part of the "),
    _Rule("Skill instructions", _SKILL, _INSTRUCTION, "\n\n[Runtime note:"),
    _Rule("Skill instructions", ('[IMPORTANT: The "',), _SKILL_END),
    _Rule("Skill instructions", ("[IMPORTANT: The user launched this CLI session",)),
    _Rule("Skills not found", ("[IMPORTANT: The following skill(s)",), _NOTE),
    _Rule("Cron instructions", (f"[IMPORTANT: {_SCHEDULED}", f"[SYSTEM: {_SCHEDULED}"), _NOTE),
    _Rule("Cron delivery", ("[Cron delivery",)),
    _Rule("Subagent's result", ("[ASYNC DELEGATION ",)),
    _Rule(
        "Background process",
        ("[IMPORTANT: Background process ", "[SYSTEM: Background process ", "[Background process "),
    ),
    _Rule("Task list", ("[Your active task list was preserved",)),
    _Rule("Goal reminder", ("[Continuing toward ",)),
    _Rule("Limit on tool calls", ("You've reached the maximum number of tool-calling iterations",)),
    _Rule(
        "Request to continue",
        (
            "You just executed tool calls but returned an empty response",
            "Continue from the compressed conversation context above.",
        ),
    ),
    _Rule(
        "In reply to", ('[Replying to: "', '[Replying to your previous message: "'), r'.*?"\]\n+'
    ),
    _Rule(
        "Earlier in the channel",
        ("[Observed Telegram group context",),
        r".*?\n\[Current addressed message[^\n]*\n",
    ),
    _Rule("Earlier in the channel", ("[Thread context — ",), r".*?\[End of thread context\]\s*"),
    _Rule(
        "Attachment",
        (
            *("[The user sent a", "[The user attached an image", "[The user attempted to send a"),
            *("[User attached file: ", "[If you need a closer look", "[You can examine it with"),
            *("[voice message could not be", "[Observed Telegram attachment"),
        ),
        _NOTE,
    ),
    _Rule("Voice input", ("[Voice input — ",), r".*?\] "),
    _Rule("Sent during the turn", (_MID_TURN,), r"[^\n]*\n", _MID_TURN_END),
    _Rule("Model changed", ("[Note: model was just switched", "[System: The active model"), _NOTE),
    _Rule(
        "Note from Hermes",
        ("[System note: ", "[Triggering message id: ", "[Session was just handed off"),
        _NOTE,
    ),
    _Rule("Note from Hermes", ("[System: ", "[SYSTEM: ", "[This message was recalled/withdrawn")),
    _Rule("Note from Hermes", ("[IMPORTANT: ",), _NOTE),
)
_OPENINGS = tuple(opening for rule in _RULES for opening in rule.openings)
_MOST_NOTES = 20  # in one message; any more stay with its words
# Releases after 0.19 name the rows that nobody typed. A `steer` row was typed.
_KINDS = {
    "hidden": "Note from Hermes",
    "internal_notification": "Note from Hermes",
    "model_switch": "Model changed",
    "async_delegation_complete": "Subagent's result",
    "process_complete": "Background process",
    "failed_turn": "Failed turn",
}


class Added(NamedTuple):
    label: str
    text: str


class Parts(NamedTuple):
    own: str  # what the speaker said
    added: tuple[Added, ...] = ()
    thought: str = ""  # reasoning that a model left at the start of its reply
    interjections: tuple[str, ...] = ()  # what a person typed while this tool ran


def parts_of(role: str, text: str, kind: str = "") -> Parts:
    """`kind` is the row's `display_kind`."""
    if role == "tool":
        return _result_parts(text)
    if kind in _KINDS and not text.startswith(SUMMARIES):
        return Parts("", (Added(_KINDS[kind], text),))
    if role == "user" or text.startswith(SUMMARIES):
        return _said_parts(text)
    if "<" in text[:20] and (thought := re.match(_THOUGHT, text)):
        return Parts(text[thought.end() :], thought=thought[2].strip())
    return Parts(text)


def _said_parts(text: str) -> Parts:
    added: list[Added] = []
    while text.startswith(_OPENINGS) and len(added) < _MOST_NOTES:
        if re.match(_TYPED_ALIKE, text):
            break
        note, text = _first_note(text)
        added.append(note)
    backlog, marker, rest = text.partition(_BACKLOG_END)
    if marker and backlog.startswith("["):
        added.append(Added("Earlier in the channel", backlog + marker))
        text = rest
    return Parts(text, tuple(added))


def _first_note(text: str) -> tuple[Added, str]:
    rules = [each for each in _RULES if text.startswith(each.openings)]
    for rule in rules:
        if (
            rule.until
            and rule.label == rules[0].label
            and (before := re.match(rule.until, text, re.S))
        ):
            own = text[before.end() :]
            end = own.find(rule.resumes) if rule.resumes else -1
            own, after = (own, "") if end < 0 else (own[:end], own[end:])
            return Added(rule.label, before[0].rstrip() + after), own
    return Added(rules[0].label, text), ""


def _result_parts(text: str) -> Parts:
    said: list[str] = []
    while text.endswith(_MID_TURN_END) and len(said) < _MOST_NOTES:
        if (start := text.rfind(f"\n\n{_MID_TURN}")) < 0:
            break
        said.insert(0, text[start + 2 : -len(_MID_TURN_END)].partition("\n")[2])
        text = text[:start]
    return Parts(text, interjections=tuple(said))
