"""What a tool call was aimed at, and how it ended. Every page takes its verdict from here."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from hermes.portal.readers.values import as_int, as_mapping, as_text

Outcome = Literal["ok", "failed", "blocked", "staged", "unanswered"]
OUTCOMES: tuple[Outcome, ...] = ("ok", "failed", "blocked", "staged", "unanswered")
TELLING_KEYS = (
    "error",
    "exit_code",
    "exit_code_meaning",
    "status",
    "success",
    "staged",
    "approval",
)

# Hermes puts these before a result that comes from outside, or that was too large to keep.
_WRAPPER = re.compile(
    r"<untrusted_tool_result[^>]*>\n.*?\n\n|<persisted-output>.*?\nPreview [^\n]*\n", re.DOTALL
)
_FAILED_TEXT = re.compile(
    r"Error(?::| executing)|\[Tool execution (?:cancelled|skipped)|Skipped: (?:an)?other tool call"
    r"|Tool '.*' does not exist|Tool call rejected|\[terminal\] ran .* -> exit -?[1-9]"
)
_STAND_INS = ("[Orphan recovery:", "[Result unavailable")  # written for a call with no result
# In JSON that was cut short: quotes inside a string are escaped, so these can only be keys.
_KEY = re.compile(
    rf'[{{,]\s*"({"|".join(TELLING_KEYS)})":\s*'
    r'("(?:[^"\\]|\\.){0,300}|0|-?[1-9][0-9]{0,8}|true|false)'
)
_EDGE = 2000  # characters at each end of such JSON
_PATCHED_FILE = re.compile(r"^\*\*\*\s*(?:Update|Add|Delete|Move)\s+File:\s*(.+?)\s*$", re.M)
_TARGETS = (
    *("command", "path", "url", "urls", "query", "name", "job_id", "goal", "code", "question"),
    *("content", "old_text", "prompt", "message", "text", "pattern", "target", "ref", "action"),
)
_decode = json.JSONDecoder(strict=False).raw_decode


class Verdict(NamedTuple):
    outcome: Outcome
    why: str = ""  # Hermes's own words for a failure or a refusal
    result: Mapping[str, Any] = {}  # the result's JSON object, if it is one


def judge(tool: str, result: str | None) -> Verdict:
    """The outcome of a call, from its result's text; None when no result was stored."""
    if result is None or result.startswith(_STAND_INS):
        return Verdict("unanswered")
    while wrapper := _WRAPPER.match(result):
        result = result[wrapper.end() :]
    if _FAILED_TEXT.match(result):
        return Verdict("failed", result[:_EDGE])
    return judge_object(tool, _result_object(result))


def judge_object(tool: str, data: Mapping[str, Any]) -> Verdict:
    """The same for a result that is parsed. Its `TELLING_KEYS` and `results` decide the outcome."""
    error = _words(data.get("error"))
    # The file tools also say BLOCKED, of a read that was repeated too often: that is no refusal.
    refused = error.startswith("BLOCKED") and not error.startswith("BLOCKED: You have ")
    if refused or (
        tool in ("terminal", "execute_code")
        and data.get("status") in ("blocked", "pending_approval")
    ):
        return Verdict("blocked", error or _words(data.get("description")), data)
    if data.get("staged") is True:
        return Verdict("staged", "", data)
    if tool == "terminal" and (code := as_int(data.get("exit_code"))) is not None:
        if code == 0 or "not an error" in _words(data.get("exit_code_meaning")):
            return Verdict("ok", "", data)
        last_line = _words(data.get("output"))[-_EDGE:].strip().rpartition("\n")[2]
        return Verdict("failed", error or f"exit {code}: {last_line}".removesuffix(": "), data)
    if error or data.get("success") is False:
        return Verdict("failed", error or _words(data.get("message")), data)
    parts = data.get("results")  # of several pages or subagents
    if isinstance(parts, list) and parts and all(as_mapping(each).get("error") for each in parts):
        return Verdict("failed", _words(parts[0]["error"]), data)
    return Verdict("ok", "", data)


def arguments_of(text: str) -> dict[str, Any]:
    """A call's arguments; empty when the model wrote something that is no JSON object."""
    try:
        return as_mapping(_decode(text.lstrip())[0])
    except (ValueError, RecursionError):
        return {}


def target_of(tool: str, text: str) -> str:
    """The command, path or other main argument, as given. Broken arguments stand as they are."""
    if not (arguments := arguments_of(text)):
        return "" if text.strip() == "{}" else text
    if tool == "patch" and (files := patched_files(arguments)):
        return ", ".join(files)
    first = {"search_files": "pattern", "process": "action"}.get(tool, "")
    for key in (first, *_TARGETS, *arguments):
        value = arguments.get(key)
        if isinstance(value, list):
            value = ", ".join(filter(None, map(_item_text, value)))
        if value and isinstance(value, str):
            return value
    return ""


def patched_files(arguments: Mapping[str, Any]) -> list[str]:
    """The files that a patch of several files names."""
    return _PATCHED_FILE.findall(as_text(arguments.get("patch")))


def _item_text(item: object) -> str:
    return as_text(item) or as_text(as_mapping(item).get("goal") or as_mapping(item).get("content"))


def _result_object(text: str) -> dict[str, Any]:
    """Text may follow the JSON, such as a warning about a loop."""
    if not text.startswith("{"):
        return {}
    try:
        return as_mapping(_decode(text)[0])
    except (ValueError, RecursionError):
        found = _KEY.findall(text[-_EDGE:]) + _KEY.findall(text[:_EDGE])
        return {key: value[1:] if value[0] == '"' else json.loads(value) for key, value in found}


def _words(value: object) -> str:
    if not value:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
