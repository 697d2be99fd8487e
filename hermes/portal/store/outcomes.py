"""What a tool call was aimed at, how it ended, and why an owner would want to see it."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice, pairwise, takewhile
from typing import Any, Literal, NamedTuple

from hermes.portal.text.values import as_int, as_mapping, as_text, as_texts

Outcome = Literal["ok", "failed", "blocked", "staged", "unanswered"]
OUTCOMES: tuple[Outcome, ...] = ("ok", "failed", "blocked", "staged", "unanswered")
_TELLING_KEYS = (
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
    rf'[{{,]\s*"({"|".join(_TELLING_KEYS)})":\s*'
    r'("(?:[^"\\]|\\.){0,300}|0|-?[1-9][0-9]{0,8}|true|false)'
)
_EDGE = 2000  # characters at each end of such JSON
_PATCHED_FILE = re.compile(r"^\*\*\*\s*(?:Update|Add|Delete|Move)\s+File:\s*(.+?)\s*$", re.M)
_TARGETS = (
    *("command", "path", "url", "urls", "query", "name", "job_id", "goal", "tasks", "code"),
    *("question", "content", "new_text", "old_text", "prompt", "message", "text", "pattern"),
    *("session_id", "target", "ref", "action"),
)
_BATCH_TOOLS = ("memory", "skill_manage")  # they take a list of `operations`
# Hermes 0.22 renamed these, and still accepts the old names.
RENAMED_TOOLS = {
    "cronjob": "cronjob_manage",
    "process": "process_manage",
    "todo": "todo_list",
    "tour": "gui_tour",
    "tip": "show_tip",
}
_decode = json.JSONDecoder(strict=False).raw_decode

REASONS = ("destructive", "approved", "blocked", "config", "skills", "memory", "jobs")
BIT = {reason: 1 << number for number, reason in enumerate(REASONS)}
_WORST_FIRST = ("destructive", "config", "approved", "blocked", "jobs", "skills", "memory")
FILE_TOOLS = ("write_file", "patch")
_FILE_KEYS = ("files_modified", "files_created", "files_deleted")  # of their results

_LONGEST_COMMAND = 20_000  # characters that are looked at
_DEEPEST = 6  # shells inside shells
_QUOTED = r""""(?>(?:[^"\\]|\\.)*)"|'[^']*+'"""
_TOKEN = re.compile(rf"""#.*|\|\||[;&|()`\n]|(?>(?:[^\s;&|()`"'\\]|(?s:\\.|{_QUOTED}))+)""")
_SEPARATORS = ("||", *";&|()`\n")
_HERE_DOCUMENT = re.compile(
    r"""(?<!<)<<-? ?["']?([A-Z]\w*+)["']?(.*+)\n((?s:.*?))(?:^\t*\1$|\Z)""", re.M
)
_SUBSTITUTION = re.compile(r"\$\(([^()]*+)\)|`([^`]*+)`")
_SHELLS = ("sh", "bash", "zsh", "dash", "ash", "ksh", "fish", "su", "runuser")
_KEYWORD = re.compile(r"\w+=|(?:if|then|elif|else|while|until|do|[!{])$")
# Programs that run another: the options that take a value, and how many words precede the command.
_WRAPPERS = {
    **dict.fromkeys(("nohup", "setsid", "exec", "time", "busybox", "command", "eval"), ("", 0)),
    **dict.fromkeys(("sudo", "doas"), ("-u -g -h -p -C -D --user --group", 0)),
    **dict.fromkeys(("nice", "ionice", "stdbuf", "watch"), ("-n -c -i -o -e", 0)),
    **dict.fromkeys(("timeout", "flock", "chroot"), ("-s -k -w --signal --kill-after", 1)),
    **dict.fromkeys(("uv run", "poetry run", "sshpass"), ("-p -f --with", 0)),
    **dict.fromkeys(
        ("docker exec", "podman exec", "docker compose exec", "kubectl exec"),
        ("-e -u -w -c -n --env --user --workdir --namespace", 1),
    ),
    "env": ("-u -C --unset", 0),
    "xargs": ("-I -n -P -d -L -E -s -a", 0),
    "ssh": ("-p -i -o -l -F -J -L -R -D -b -c -E -S", 1),
}
_REMOVES = ("rm", "rmdir", "shred", "truncate", "unlink")
# It is matched at the start of one command, whose words hold no spaces.
_DESTRUCTIVE = re.compile(
    rf"(?:{'|'.join(_REMOVES)}|mkfs\S*|wipefs|reboot|shutdown|poweroff) (?!--help|--version)"
    r"|(?:kill|killall|pkill) (?!-0 |-l |-s 0 )"
    r"|dd .*\bof=(?!/dev/null )"
    r"|git (?:-[Cc] \S+ |--\S+ )*(?:reset .*--hard |clean (?!.*-(?:\w*n|-dry-run))|branch .*-D "
    r"|checkout (?:\S+ )?(?:--|\.|-f) |restore (?!--staged )|stash (?:drop|clear) "
    r"|push .*(?:(?<= )-f |--force|--delete))"
    r"|(?:find|rsync)\b.* --?delete"
    r"|ch(?:mod|own)\b.* (?:-R|0?777) "
    r"|(?:docker|docker-compose|podman|kubectl|terraform|systemctl)\b.*"
    r" (?:rmi?|prune|down|kill|stop|restart|disable|delete|destroy|reboot|poweroff) "
)
_DESTRUCTIVE_SQL = re.compile(r"(?i)\b(?:drop (?:table|database)|delete from|truncate table)\b")
_ONLY_TEXT = ("echo", "printf", "cat", "tee", "grep", "rg", "git", "sed", "head", "tail", "wc")
# Most commands hold none of these, and so are spared the slower patterns.
_WORTH_A_LOOK = re.compile(
    r"rm(?:dir)?\b|shred|truncate|dd |mkfs|kill|reboot|shutdown|git|delete|chmod|chown"
    "|docker|podman|kubectl|terraform|systemctl|curl|wget|drop|hermes|unlink|wipefs|poweroff"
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
    r"hermes (?:(?:-p|--profile) \S+ )?(?:"
    + "|".join(f"(?P<{reason}>{words})" for reason, words in _OWN_COMMANDS.items())
    + r")\b"
)
# What stands before a path that a command writes to.
_WRITES = re.compile(
    r""">\s*["']?\S*$|\b(?:tee|rm|mv|ln|(?:sed|perl) -\w*i)\b[^;&\n]*$"""
    r"""|\bcp (?:-\w+ )*[^-\s]\S* \S*$"""
)
_DELETES = "*** Delete File:"
_OWN_TOOLS = {
    "memory": "memory",
    "skill_manage": "skills",
    "cronjob": "jobs",
    "cronjob_manage": "jobs",
}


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
    return _judge_object(tool, _result_object(result))


def _judge_object(tool: str, data: Mapping[str, Any]) -> Verdict:
    """The same for a result that is parsed."""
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
    if isinstance(parts, list) and parts and all(as_mapping(part).get("error") for part in parts):
        return Verdict("failed", _words(parts[0]["error"]), data)
    return Verdict("ok", "", data)


def judge_part(tool: str, whole: Verdict, place: int) -> Verdict:
    """The outcome of one of several `inner_calls`, which share a result."""
    parts = whole.result.get("results")
    if isinstance(parts, list) and place < len(parts):
        return _judge_object(tool, as_mapping(parts[place]))
    return whole


def arguments_of(text: str) -> dict[str, Any]:
    """A call's arguments; empty when the model wrote something that is no JSON object."""
    return as_mapping(_parsed(text))


def _parsed(text: str) -> object:
    try:
        return _decode(text.lstrip())[0]
    except (ValueError, RecursionError):
        return None


def inner_calls(tool: str, text: str) -> list[tuple[str, str]]:
    """The tools that a call runs, with their arguments. Only `tool_call` runs others."""
    if tool != "tool_call":
        return [(tool, text)]
    arguments = arguments_of(text)
    listed = arguments.get("calls") or arguments
    if isinstance(listed, str):
        listed = _parsed(listed)
    found = []
    for call in map(as_mapping, listed if isinstance(listed, list) else [listed]):
        given = call.get("arguments") or {}
        inner = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        found.append((as_text(call.get("name")).strip(), inner))
    return found if found and all(name for name, _ in found) else [(tool, text)]


def operations_of(arguments: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The steps of a `memory` or `skill_manage` call: its `operations`, or the call itself."""
    steps = arguments.get("operations")
    if not (steps and isinstance(steps, list)):
        return [arguments]
    return [{"name": arguments.get("name")} | as_mapping(step) for step in steps]


def target_of(tool: str, text: str) -> str:
    """The command, path or other main argument, as given. Broken arguments stand as they are."""
    if not (arguments := arguments_of(text)):
        return "" if text.strip() == "{}" else text
    if tool == "patch" and (files := patched_files(arguments)):
        return ", ".join(files)
    steps = operations_of(arguments) if tool in _BATCH_TOOLS else [arguments]
    return ", ".join(dict.fromkeys(filter(None, map(_main_argument, steps))))


def description_of(tool: str, text: str) -> str:
    """What a call did, and to what, such as "remove: the old port". It is not masked."""
    arguments, target = arguments_of(text), target_of(tool, text)
    if tool == "search_files" and arguments.get("pattern") and arguments.get("path"):
        return f"{as_text(arguments['pattern'])} in {target}"
    if tool in _BATCH_TOOLS and arguments:
        return "; ".join(_step_text(step, arguments) for step in operations_of(arguments))
    return ": ".join(filter(None, dict.fromkeys((as_text(arguments.get("action")), target))))


def _step_text(step: Mapping[str, Any], call: Mapping[str, Any]) -> str:
    action = as_text(step.get("action"))
    if skill := as_text(step.get("name")):
        what = "/".join(filter(None, (skill, as_text(step.get("file_path")))))
    else:
        what = " → ".join(filter(None, (as_text(step.get("old_text")), new_text_of(step))))
        action += " (user profile)" if call.get("target") == "user" else ""
    return ": ".join(filter(None, (action.strip(), what)))


def new_text_of(step: Mapping[str, Any]) -> str:
    """What a step of a `memory` call writes."""
    return as_text(step.get("content") or step.get("new_text"))


def _main_argument(arguments: Mapping[str, Any]) -> str:
    for key in (*_TARGETS, *arguments):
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


def _pipelines(script: str, depth: int = 0) -> Iterator[list[list[str]]]:
    """The words of each command that a script runs, without quotes or wrappers, by pipeline."""
    if depth > _DEEPEST:
        return
    pipeline, words = list[list[str]](), list[str]()
    for token in (*_TOKEN.findall(_HERE_DOCUMENT.sub(_as_input, script)), "\n"):
        if token not in _SEPARATORS:
            if token[0] not in "#'":
                for inner in _SUBSTITUTION.findall(token):
                    yield from _pipelines("".join(inner), depth + 1)
            words += [] if token[0] == "#" or token == "\\\n" else [_unquoted(token)]
            continue
        command, scripts = _unwrapped(words)
        if command and command[0] in _SHELLS and not scripts and pipeline:
            scripts = pipeline[-1][1:] if pipeline[-1][0] in ("echo", "printf") else []
        for inner in scripts:
            yield from _pipelines(inner, depth + 1)
        pipeline, words = [*pipeline, command] if command else pipeline, []
        if token != "|" and pipeline:
            yield pipeline
            pipeline = []


def _as_input(document: re.Match[str]) -> str:
    """A here-document becomes one quoted word, since only a shell would run it."""
    return f" <<< {shlex.quote(document[3])}{document[2]}"


def _unquoted(word: str) -> str:
    return re.sub(rf"(?s){_QUOTED}|\\.", _without_quotes, word)


def _without_quotes(part: re.Match[str]) -> str:
    text = part[0]
    if text[0] == "\\":
        return text[1]
    return text[1:-1].replace('\\"', '"') if text[0] == '"' else text[1:-1]


def _unwrapped(words: list[str]) -> tuple[list[str], list[str]]:
    """The command inside its wrappers, and the scripts that it hands to a shell."""
    while words:
        if _KEYWORD.match(words[0]):
            words = words[1:]
            continue
        words = [words[0].rpartition("/")[2], *words[1:]]
        name = next((n for size in (1, 2, 3) if (n := " ".join(words[:size])) in _WRAPPERS), "")
        if not name or words[:2] in (["command", "-v"], ["command", "-V"]):
            break
        with_value, leading = _WRAPPERS[name]
        words = words[len(name.split()) :]
        while words and (words[0].startswith("-") or leading):
            leading -= not words[0].startswith("-")
            words = words[2 if words[0] in with_value.split() else 1 :]
        if name in ("ssh", "eval", "watch"):
            return [name], [" ".join(word for word in words if word != "<<<")]
    if words and words[0] in _SHELLS:
        return words, [text for flag, text in pairwise(words) if re.fullmatch(r"-\w*c|<<<", flag)]
    if words and words[0] == "find":
        places = (place for place, word in enumerate(words) if word in ("-exec", "-execdir"))
        return words, [shlex.join(words[place + 1 :]) for place in islice(places, 3)]
    return words, []


def _line_of(command: list[str]) -> str:
    return "".join(f"{'_'.join(word.split())} " for word in command)


def _is_destructive(pipeline: list[list[str]]) -> bool:
    programs = [command[0] for command in pipeline]
    if programs[0] in ("curl", "wget") and any(name in _SHELLS for name in programs):
        return True
    reaches_database = not all(name in _ONLY_TEXT or name in _SHELLS for name in programs)
    return any(
        _DESTRUCTIVE.match(_line_of(command)[:_EDGE])
        or (reaches_database and _DESTRUCTIVE_SQL.search(" ".join(command)))
        for command in pipeline
    )


def removed_paths(tool: str, text: str, folder: str) -> list[str]:
    """The files and folders that a call deletes or resets, in a session that works in `folder`.

    One that is on another machine, or that only the shell could work out, is not absolute.
    """
    arguments, found = arguments_of(text), []
    if tool != "terminal":
        return [_joined(folder, path) for path in patched_files(arguments)]
    command, folder = as_text(arguments.get("command")), as_text(arguments.get("workdir")) or folder
    for pipeline in _pipelines(command[:_LONGEST_COMMAND]):
        for program, *words in pipeline:
            given = takewhile(lambda word: ">" not in word, words)
            operands = (word for word in given if not word.startswith("-"))
            paths = [_joined(folder, operand) for operand in operands]
            if program == "cd":
                folder = paths[0] if paths else "~"
            elif program in _REMOVES:
                found += paths or ["?"]  # xargs supplies them
            elif program == "git" and "push" not in words and _is_destructive([[program, *words]]):
                found.append(paths[0] if words[0] == "-C" else folder)
    return ["?"] if found and re.search(r"\b(?:ssh|docker|podman|kubectl) ", command) else found


def _joined(folder: str, path: str) -> str:
    return (
        "?" if path[:1] == "~" or "$" in path else posixpath.normpath(posixpath.join(folder, path))
    )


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
            own = sum({self.of_file(path) for path in _named_files(arguments)})
            return own | (BIT["destructive"] if deletes else 0)
        return 0

    def of_file(self, path: str) -> int:
        found = self._may_be_own(path) and self._own_file.search(path.replace("\\", "/"))
        return BIT[found.lastgroup or ""] if found else 0

    def _may_be_own(self, text: str) -> bool:
        return "hermes" in text or self._home in text

    def _of_command(self, command: str) -> int:
        reasons = {
            file.lastgroup
            for file in self._own_file.finditer(command)
            if _WRITES.search(command[max(0, file.start() - 200) : file.start()])
        }
        for pipeline in _pipelines(command):
            if _is_destructive(pipeline):
                reasons.add("destructive")
            matches = (_OWN_COMMAND.match(_line_of(words)) for words in pipeline)
            reasons.update(own.lastgroup for own in matches if own)
        return sum(BIT[reason or ""] for reason in reasons)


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


@cache
def rank_of(bits: int) -> int:
    """0 for the worst of notable calls. One that was blocked did no harm, whatever it tried."""
    return min(map(_WORST_FIRST.index, ["blocked"] if bits & BIT["blocked"] else reasons_of(bits)))


def _named_files(arguments: Mapping[str, Any]) -> list[str]:
    if "patch" in arguments and (patched := patched_files(arguments)):
        return list(dict.fromkeys(patched))
    return [path] if (path := as_text(arguments.get("path"))) else []


def changed_files(arguments: str, verdict: Verdict) -> list[str]:
    """The files that a successful edit changed. Older releases do not report the whole paths."""
    found: list[str] = []
    for listed in filter(None, map(verdict.result.get, _FILE_KEYS)):
        # A later list may repeat a file, under the shorter path that the patch gave.
        earlier = [f"/{path}" for path in found]
        for path in dict.fromkeys(as_texts(listed)):
            ending = "/" + path.removeprefix("~").removeprefix("./").lstrip("/")
            if not any(whole.endswith(ending) for whole in earlier):
                found.append(path)
    return found or _named_files(arguments_of(arguments))
