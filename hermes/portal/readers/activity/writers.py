"""Which conversation wrote a memory entry, and which ones edited a skill."""

from typing import NamedTuple

from hermes.portal.readers.activity.calls import Calls
from hermes.portal.readers.activity.scan import CallScan
from hermes.portal.readers.state_db.message_scan import scan_of
from hermes.portal.readers.state_db.outcomes import Verdict, arguments_of
from hermes.portal.readers.state_db.session_table import session_table
from hermes.portal.readers.values import as_mapping, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.schema import Database

_TOOLS = ("memory", "skill_manage")
_ENTRY_SEPARATOR = "\n§\n"


class Write(NamedTuple):
    """A call that Hermes applied: neither failed nor staged."""

    session: str
    message: int  # the assistant's row
    at: float | None
    action: str
    file: str = ""  # inside a skill, when the call names one


class _Writes(Calls):
    def __init__(self, home: str) -> None:
        super().__init__(home)
        self.entries: dict[int, Write] = {}
        self.skills: dict[str, list[Write]] = {}

    def answered(self, number: int, arguments: str, verdict: Verdict) -> None:
        if verdict.outcome != "ok" or verdict.result.get("success") is not True:
            return
        tool, given = self.tool[number], arguments_of(arguments)
        place = self.session[number], self.message[number], self.at[number] or None
        if tool == "skill_manage":
            edit = Write(*place, as_text(given.get("action")), as_text(given.get("file_path")))
            self.skills.setdefault(as_text(given.get("name")), []).append(edit)
        elif tool == "memory" and "already exists" not in as_text(verdict.result.get("message")):
            batch = given.get("operations")
            for step in map(as_mapping, batch) if batch and isinstance(batch, list) else [given]:
                if step.get("action") in ("add", "replace"):
                    for text in as_text(step.get("content")).split(_ENTRY_SEPARATOR):
                        key = _entry_key(given.get("target") == "user", text)
                        self.entries[key] = Write(*place, step["action"])


class _WriteScan(CallScan):
    """SQLite passes over all other calls, which makes this far quicker than the whole scan."""

    slice_rows = 5000

    def wanted(self, db: Database) -> str:
        calls = " OR ".join(f"""instr(tool_calls, '"{each}"')""" for each in _TOOLS)
        name = db.column("messages", "tool_name")  # 0.13 leaves it empty
        unnamed = f"""{name} IS NULL AND instr(substr(content, 1, 40), '"success"')"""
        return f"({calls} OR role = 'tool' AND ({name} IN {_TOOLS} OR {unnamed}))"

    def new_calls(self) -> Calls:
        self.writes = _Writes("")
        return self.writes


class Writers(NamedTuple):
    writes: _Writes
    pending: bool = False  # a large store is still being read, so a write may be missing
    problem: Unreadable | None = None

    def of_entry(self, file_name: str, text: str) -> Write | None:
        """The last call that wrote this text to MEMORY.md or USER.md."""
        return self.writes.entries.get(_entry_key(file_name.upper().startswith("USER"), text))

    def of_skill(self, *names: str) -> list[Write]:
        """The edits under any of a skill's names, newest first."""
        found = (edit for name in set(names) for edit in self.writes.skills.get(name, ()))
        return sorted(found, key=lambda each: -each.message)


def writers(context: Context, profile: Profile) -> Writers:
    """It never raises, and is cheap enough for every request."""
    try:
        scan = scan_of(context, session_table(context, profile), _WriteScan)
    except Unreadable as error:
        return Writers(_Writes(""), problem=error)
    return Writers(scan.writes, scan.fraction is not None, scan.problem)


def _entry_key(about_user: bool, text: str) -> int:
    return hash((about_user, *text.split()))
