"""A tool's JSON laid out for people: commands as in a terminal, and edits as diffs."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from hermes.portal.model import BodyFormat
from hermes.portal.readers.state_db.messages import GAP
from hermes.portal.readers.state_db.outcomes import arguments_of
from hermes.portal.text.mask import Masked

_COMPARED_LINES = 1000  # a longer edit is shown as all removed and all added
_COLOURS = r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\))"
_OVERWRITTEN = r"(?m)^[^\n]*\r(?=[^\r\n])"  # by a progress bar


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
    from difflib import SequenceMatcher

    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    steps: list[tuple[str, int, int, int, int]] = [("replace", 0, len(before), 0, len(after))]
    if len(before) + len(after) <= _COMPARED_LINES:
        steps = list(SequenceMatcher(None, before, after).get_opcodes())
    for step, first, last, new_first, new_last in steps:
        yield from ((" " if step == "equal" else "-") + line for line in before[first:last])
        if step != "equal":
            yield from ("+" + line for line in after[new_first:new_last])
