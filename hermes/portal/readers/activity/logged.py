"""What only the logs tell: turns that the model's provider ended, and refused senders."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hermes.portal.readers.logs.matching import Logged, Matches, records_holding
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile

_TURN, _REVIEW, _REFUSED = (
    "conversation turn: ",
    "Review the conversation above",
    "Unauthorized user: ",
)
# Each is logged once Hermes has given up: retries and fallback models are behind it.
_GAVE_UP = (
    *("Non-retryable client error", "API call failed after", "Invalid API response after"),
    *("Context length exceeded", "Context overflow (", "Context compression failed after"),
    *("413 compression failed after", "413 payload too large", "Output-cap error"),
)
_ENDINGS = {
    "reason=empty_response_exhausted": "The model kept sending empty answers",
    "reason=all_retries_exhausted_no_response": "The provider did not answer",
    "reason=ollama_runtime_context_too_small": "The model's context window is too small",
}
_FAILURE = re.compile(rf"(?:\[[^\]]*\] ?)?((?:{'|'.join(map(re.escape, _GAVE_UP))}).*)")
_STATUS = re.compile(r"(?:Error code:|HTTP) (\d{3})\b[ :-]*(.*)")
_QUOTED_MESSAGE = re.compile(r"""['"]message['"]: (['"])(.*?)(?<!\\)\1""")
# With a list of allowed users, Telegram's adapter refuses a sender before the gateway sees them.
_BLOCKED = re.compile(r"\[Telegram\] Blocked (?:media from )?unauthorized user (\S+) in chat")
_SENDER = re.compile(rf"{_REFUSED}(.+?) \((.*)\) on (\S+)")


class Failure(NamedTuple):
    why: str
    record: Logged
    is_last: bool = False  # no later turn of its session is logged


class Refusal(NamedTuple):
    user: str
    name: str
    platform: str
    record: Logged


class Events(NamedTuple):
    failures: Sequence[Failure]
    refusals: Sequence[Refusal]
    found: Matches


def logged_events(context: Context, profile: Profile) -> Events:
    found = records_holding(
        context, profile, _TURN, _REFUSED, "[Telegram] Blocked ", *_GAVE_UP, *_ENDINGS
    )
    key, records = ("activity events", profile), found.records
    return Events(*context.cache.get(key, lambda: _events(records), version=records), found)


def _events(records: Sequence[Logged]) -> tuple[list[Failure], list[Refusal]]:
    failures, refusals, reviewed = list[Failure](), [], set[str]()
    last_failures: dict[str, int] = {}
    for each in records:
        line = each.message.partition("\n")[0]
        if line.startswith(_TURN):
            # A background review logs under the session's id, but nobody waits for its answer.
            is_review = line.partition(" msg=")[2].startswith(_REVIEW, 1)
            (reviewed.add if is_review else reviewed.discard)(each.session)
            if not is_review:
                last_failures.pop(each.session, None)
        elif sender := _SENDER.fullmatch(line):
            name = "" if sender[2] == "None" else sender[2]
            refusals.append(Refusal(sender[1], name, sender[3], each))
        elif sender := _BLOCKED.match(line):
            refusals.append(Refusal(sender[1], "", "telegram", each))
        elif each.session not in reviewed and (why := _why(each.level, line)):
            last_failures[each.session] = len(failures)
            failures.append(Failure(why, each))
    for number in last_failures.values():
        failures[number] = failures[number]._replace(is_last=True)
    return failures, refusals


def _why(level: str, line: str) -> str:
    if line.startswith("Turn ended"):
        return next((why for reason, why in _ENDINGS.items() if reason in line), "")
    if level != "ERROR" or not (failure := _FAILURE.match(line)):
        return ""
    text = failure[1].partition(" | provider=")[0]
    if not (status := _STATUS.search(text)):
        return text.removeprefix("Non-retryable client error: ")
    quoted = _QUOTED_MESSAGE.search(status[2])
    return f"HTTP {status[1]}: {quoted[2] if quoted else status[2]}".removesuffix(": ")
