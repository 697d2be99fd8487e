"""Write turns into a scratch store, as Hermes does."""

import json
import time
from datetime import UTC, datetime

from tests.support import Case

HOUR = 3600
DONE, BROKEN = {"output": "", "exit_code": 0}, {"output": "no such file", "exit_code": 127}
TABLES = """
CREATE TABLE delivery_obligations (session_key, platform, state, last_error, created_at);
CREATE TABLE async_delegations (parent_session_id, state, dispatched_at, completed_at, task_json);
CREATE TABLE IF NOT EXISTS state_meta (key TEXT PRIMARY KEY, value TEXT);
"""


class Chat:
    """A session whose messages are a second apart."""

    def __init__(self, home, name, hours_ago=2.0, ask="Please do it", **columns):
        self.home, self.name, self.at = home, name, time.time() - hours_ago * HOUR
        home.session(name, started_at=self.at, **columns)
        self.say("user", ask)

    def say(self, role, text, **columns):
        self.at += 1
        row = {"role": role, "timestamp": self.at} | columns
        self.last = self.home.message(self.name, text, **row)
        return self

    def ask_for(self, *calls, **columns):
        """Each call is its id, its tool and its arguments."""
        made = [
            {"id": name, "function": {"name": tool, "arguments": _text(arguments)}}
            for name, tool, arguments in calls
        ]
        return self.say("assistant", "", tool_calls=json.dumps(made), **columns)

    def result(self, name, result, **columns):
        return self.say("tool", _text(result), tool_call_id=name, **columns)

    def call(self, tool, arguments, result):
        # One id for all: some providers repeat them.
        return self.ask_for(("call_0", tool, arguments)).result("call_0", result)

    def run(self, command, result=DONE, times=1):
        for _ in range(times):
            self.call("terminal", {"command": command}, result)
        return self

    def answer(self):
        return self.say("assistant", "Done.")

    def fail(self, error="", **surface):
        """The row that Hermes 0.22 stores in place of an answer."""
        metadata = json.dumps({"error": error, "error_surface": surface}) if error else None
        return self.say(
            "assistant", "Not processed.", display_kind="failed_turn", display_metadata=metadata
        )

    def log(self, level, message, logger="agent.conversation_loop"):
        self.at += 1
        stamp = f"{datetime.fromtimestamp(self.at, UTC):%Y-%m-%d %H:%M:%S},000"
        path = self.home.path / "logs" / "agent.log"
        path.parent.mkdir(exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(f"{stamp} {level} [{self.name}] {logger}: {message}\n")
        return self


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


class Night(Case):
    def setUp(self):
        super().setUp()
        self.home.write("config.yaml", "timezone: UTC\n")

    def chat(self, name="chat", hours_ago=2.0, **columns):
        return Chat(self.home, name, hours_ago, **columns)

    def settled(self, **options):
        portal = self.portal(**options)
        portal.settle()
        return portal

    def listed(self, key, *keys, query="", portal=None):
        """Some values of each record of a collection."""
        records = (portal or self.settled()).records(f"/activity.json?{query}", key)
        rows = [tuple(({"id": e["id"]} | e["values"])[key] for key in keys) for e in records]
        return [row[0] for row in rows] if len(keys) == 1 else rows
