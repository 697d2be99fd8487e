"""What the scripted run of the real agent did, and what the portal says that it did.

`upstream_check.py --only agent` runs `SCRIPT`, then compares the two, label by label.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from upstream_agent_script import ANSWER, ASK, GOAL, MEMORY, REPEATS, REPLIES, SUBAGENT, Step

SCRIPT = Path(__file__).resolve().with_name("upstream_agent_script.py")


def scripted_answers() -> dict[str, object]:
    def calls(replies: list[list[Step]]) -> list[str]:
        steps = (step for reply in replies for step in reply)
        return [
            f"{step.tool} {next(iter(step.arguments.values()))}: {step.outcome}" for step in steps
        ]

    return {
        "the provider was retried once": True,
        "the history was compacted": True,
        "calls in Activity": calls(REPLIES),
        "calls in the transcript": [
            call.replace(MEMORY, f"add: {MEMORY}") for call in calls(REPLIES)
        ],
        "the subagent's calls": calls(SUBAGENT),
        "the subagent's task": [GOAL],
        "what was asked and answered": [ASK, ANSWER],
        "problems": [f"loop x{REPEATS}", "provider_error x1"],
        "the provider's refusal": ["HTTP 402: Insufficient credits"],
        "files changed": ["notes.txt"],
        "still running": [],
        "who wrote the memory": {MEMORY: True},
    }


def our_answers(
    get: Callable[[str], Any], seen: Mapping[str, int]
) -> dict[str, Callable[[], object]]:
    """`seen` is what the scripted model wrote down."""

    def records(path: str, key: str) -> list[dict[str, Any]]:
        page = get(f"{path}.json?collection={key}&limit=500")
        return list((page.get("collections") or page["sections"])[0]["records"])

    def values(path: str, key: str) -> list[dict[str, Any]]:
        return [row["values"] for row in records(path, key)]

    def family() -> tuple[str, str]:
        (child,) = (row for row in records("/sessions", "sessions") if row["values"]["parent"])
        return child["values"]["parent"], child["id"]

    def calls(session: str) -> list[str]:
        own = (row for row in reversed(values("/activity", "actions")) if row["session"] == session)
        return [f"{row['tool']} {row['target']}: {row['outcome']}" for row in own]

    def rows(session: str) -> list[dict[str, Any]]:
        return records(f"/sessions/{session}", "messages")

    def originals(session: str) -> list[dict[str, Any]]:
        return [row for row in rows(session) if not row["values"]["copy_of"]]

    def transcript_calls() -> list[str]:
        made = (
            call
            for row in originals(family()[0])
            for call in row["children"]
            if call["group"] == "call"
        )
        return [f"{call['title']} {call['subtitle']}: {call['status'] or 'ok'}" for call in made]

    def spoken(session: str) -> list[str]:
        said = (row["body"] for row in originals(session) if row["values"]["role"] != "tool")
        return [text for text in said if text and not text.startswith("[")]

    return {
        "the provider was retried once": lambda: seen["busy"] == 1,
        "the history was compacted": lambda: len(originals(family()[0])) < len(rows(family()[0])),
        "calls in Activity": lambda: calls(family()[0]),
        "calls in the transcript": transcript_calls,
        "the subagent's calls": lambda: calls(family()[1]),
        "the subagent's task": lambda: spoken(family()[1])[:1],
        "what was asked and answered": lambda: spoken(family()[0]),
        "problems": lambda: sorted(
            f"{row['problem']} x{row['repeats']}" for row in values("/activity", "problems")
        ),
        "the provider's refusal": lambda: [
            row["subtitle"]
            for row in records("/activity", "problems")
            if row["values"]["problem"] == "provider_error"
        ],
        "files changed": lambda: [Path(row["path"]).name for row in values("/activity", "files")],
        "still running": lambda: values("/activity", "now"),
        "who wrote the memory": lambda: {
            row["body"]: row["values"]["written_in"] == family()[0]
            for row in records("/memory", "entries")
        },
    }
