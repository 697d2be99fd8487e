"""Why an owner would want to see a tool call, and which files it changed."""

import re
from collections.abc import Mapping
from typing import Any

from hermes.portal.readers.state_db.outcomes import Verdict, arguments_of, patched_files
from hermes.portal.readers.values import as_text, as_texts

REASONS = ("destructive", "approved", "blocked", "config", "skills", "memory", "jobs")
BIT = {reason: 1 << number for number, reason in enumerate(REASONS)}
FILE_TOOLS = ("write_file", "patch")
FILE_KEYS = ("files_modified", "files_created", "files_deleted")  # of their results

_LONGEST_COMMAND = 20_000  # characters that are looked at
_REST = r"[^;&|\n]{0,300}?"  # of one command in a chain
_STARTS = r"""(?:^|[;&|(`\n{]|\b(?:sudo|xargs|then|do|-c|exec|execdir|ssh)\b[^;&|\n]{0,60}?[ "'])"""
_DESTRUCTIVE = re.compile(
    rf"{_STARTS} {{0,20}}(?:/\w+/(?:bin/)?)?(?:"
    r"(?:rm|rmdir|shred|truncate|dd|mkfs[.\w]*|kill|killall|pkill|reboot|shutdown)(?:\s|$)"
    rf"|git\b{_REST} (?:reset --hard|clean -|branch -D|checkout -- |restore |stash (?:drop|clear)"
    rf"|push\b{_REST} (?:-f\b|--force|--delete))"
    rf"|(?:find|rsync)\b{_REST} --?delete"
    rf"|ch(?:mod|own)\b{_REST} (?:-R|0?777)\b"
    rf"|(?:docker|podman|kubectl|terraform|systemctl)\b{_REST}"
    r" (?:rmi?|prune|down|kill|stop|restart|disable|delete|destroy)\b"
    rf"|(?:curl|wget)\b{_REST}\| ?(?:sudo )?(?:ba|z)?sh\b"
    r")|\b(?i:drop (?:table|database)|delete from|truncate table)\b"
)
# Most commands hold none of these, and so are spared the slower patterns.
_WORTH_A_LOOK = re.compile(
    r"rm(?:dir)?\b|shred|truncate|dd |mkfs|kill|reboot|shutdown|git|delete|chmod|chown"
    "|docker|podman|kubectl|terraform|systemctl|curl|wget|drop|hermes"
)
_OWN_FILES = {
    "config": r"config\.yaml|\.env|SOUL\.md|auth\.json|hooks|plugins",
    "skills": "skills",
    "memory": "memories",
    "jobs": "cron/jobs.json|scripts",
}
_OWN_COMMANDS = {
    "config": "(?:config|tools|plugins|mcp) (?:set|unset|edit|add|install|enable|disable|remove)",
    "skills": "skills (?:install|uninstall|update)",
    "memory": "memory reset",
    "jobs": "cron (?:create|add|edit|pause|resume|remove|rm|delete)",
}
_OWN_COMMAND = re.compile(
    r"\bhermes (?:(?:-p|--profile) \S+ )?(?:"
    + "|".join(f"(?P<{reason}>{words})" for reason, words in _OWN_COMMANDS.items())
    + r")\b"
)
# What stands before a path that a command writes to.
_WRITES = re.compile(
    r""">\s*["']?\S*$|\b(?:tee|rm|mv|ln|(?:sed|perl) -\w*i)\b[^;&\n]*$"""
    r"""|\bcp (?:-\w+ )*[^-\s]\S* \S*$"""
)
_DELETES = "*** Delete File:"
_OWN_TOOLS = {"memory": "memory", "skill_manage": "skills", "cronjob": "jobs"}


class Notable:
    """The rules for one home, which is known by its path and by the usual names."""

    def __init__(self, home: str) -> None:
        self._home = home
        files = "|".join(f"(?P<{reason}>{names})" for reason, names in _OWN_FILES.items())
        homes = rf"\.hermes|HERMES_HOME\}}?|{re.escape(home)}"
        self._own_file = re.compile(rf"(?:{homes})/(?:profiles/[^/\s]+/)?(?:{files})(?![\w.-])")

    def of_call(self, tool: str, given: str) -> int:
        """The bits of the reasons that a call shows by its arguments."""
        if tool in _OWN_TOOLS:
            reads = as_text(arguments_of(given).get("action")).lower() in ("list", "read")
            return 0 if reads else BIT[_OWN_TOOLS[tool]]
        if tool == "terminal" and (_WORTH_A_LOOK.search(given.lower()) or self._home in given):
            command = as_text(arguments_of(given).get("command"))
            return self._of_command(command[:_LONGEST_COMMAND])
        if tool in FILE_TOOLS and (self._may_be_own(given) or _DELETES in given):
            arguments = arguments_of(given)
            deletes = _DELETES in as_text(arguments.get("patch"))
            own = sum({self.of_file(each) for each in _named_files(arguments)})
            return own | (BIT["destructive"] if deletes else 0)
        return 0

    def of_file(self, path: str) -> int:
        found = self._may_be_own(path) and self._own_file.search(path.replace("\\", "/"))
        return BIT[found.lastgroup or ""] if found else 0

    def _may_be_own(self, text: str) -> bool:
        return "hermes" in text or self._home in text

    def _of_command(self, command: str) -> int:
        reasons = {
            each.lastgroup
            for each in self._own_file.finditer(command)
            if _WRITES.search(command[max(0, each.start() - 200) : each.start()])
        }
        if "hermes " in command:
            reasons.update(each.lastgroup for each in _OWN_COMMAND.finditer(command))
        if _DESTRUCTIVE.search(command):
            reasons.add("destructive")
        return sum(BIT[each or ""] for each in reasons)


def with_result(bits: int, tool: str, verdict: Verdict) -> int:
    """The bits once the result is known. A failed write to memory, a skill or a job is no edit."""
    if verdict.outcome == "failed" and tool in _OWN_TOOLS:
        return 0
    if verdict.outcome == "blocked":
        return bits | BIT["blocked"]
    approved = tool in ("terminal", "execute_code") and verdict.result.get("approval")
    return bits | BIT["approved"] if approved else bits


def reasons_of(bits: int) -> list[str]:
    return [reason for reason in REASONS if bits & BIT[reason]]


def _named_files(arguments: Mapping[str, Any]) -> list[str]:
    if "patch" in arguments and (patched := patched_files(arguments)):
        return list(dict.fromkeys(patched))
    return [path] if (path := as_text(arguments.get("path"))) else []


def changed_files(arguments: str, verdict: Verdict) -> list[str]:
    """The files that a successful edit changed. Older releases do not report the whole paths."""
    found: list[str] = []
    for listed in filter(None, map(verdict.result.get, FILE_KEYS)):
        # A later list may repeat a file, under the shorter path that the patch gave.
        earlier = [f"/{each}" for each in found]
        for path in dict.fromkeys(as_texts(listed)):
            ending = "/" + path.removeprefix("~").removeprefix("./").lstrip("/")
            if not any(each.endswith(ending) for each in earlier):
                found.append(path)
    return found or _named_files(arguments_of(arguments))
