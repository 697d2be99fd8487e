"""Run the real agent against a scripted model on 127.0.0.1. `upstream_agent.py` starts this.

It runs in Hermes's interpreter, in a network namespace of its own, and writes down what the model
was asked.
"""

import json
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple


class Step(NamedTuple):
    tool: str
    arguments: dict[str, str]  # the first is the target
    outcome: str = "ok"


def shell(command: str, outcome: str = "ok") -> Step:
    return Step("terminal", {"command": command}, outcome)


ASK, UNPAID, GOAL = "Tidy the shop, please", "Summarise my week", "Count the lines of notes.txt"
ANSWER, MEMORY, REPEATS = "The shop is tidy.", "The shop opens at nine.", 3
# Each inner list is one reply of the model.
REPLIES = [
    [Step("write_file", {"path": "notes.txt", "content": "one\ntwo\n"})],
    [shell("grep three notes.txt")],  # exit 1, which is no error
    *[[shell("./deploy.sh", "failed")]] * REPEATS,
    [Step("read_file", {"path": "notes.txt"}), Step("read_file", {"path": "gone.txt"}, "failed")],
    [Step("delegate_task", {"goal": GOAL})],
    [Step("memory", {"content": MEMORY, "action": "add", "target": "memory"})],
    *[[shell(f"seq {first} {first + 900}")] for first in range(0, 8000, 1000)],
    [shell("echo done")],
    [shell("echo done")],  # the same call again after the compaction, and so no copy
]
SUBAGENT = [[shell("wc -l notes.txt")]]
_BUSY_BEFORE, _FULL_AFTER = 1, len(REPLIES) - 2  # the replies around the retry and the compaction
_CONFIG = """\
model: {{provider: custom, default: scripted, api_key: none, context_length: 100000,
  base_url: "http://127.0.0.1:{port}/v1"}}
compression: {{protect_last_n: 4}}
memory: {{nudge_interval: 0}}
skills: {{creation_nudge_interval: 0}}
curator: {{enabled: false}}
model_catalog: {{enabled: false}}
security: {{allow_lazy_installs: false, tirith_enabled: false}}
platform_toolsets: {{cli: [file, terminal, memory, delegation]}}
"""


class Model(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.seen = {"replies": 0, "subagent": 0, "busy": 0, "unpaid": 0}
        self.subagent_done = threading.Event()

    def answer(self, request: dict[str, Any]) -> tuple[int, dict[str, Any], int]:
        """The status, the message or error, and the size to claim for the prompt."""
        asked = next(
            str(message["content"]) for message in request["messages"] if message["role"] == "user"
        )
        seen = self.seen
        if not request.get("tools"):  # a title, or a summary for the compaction
            return 200, {"content": "The shop was being tidied."}, 100
        if asked.startswith(UNPAID):
            seen["unpaid"] += 1
            return 402, {"message": "Insufficient credits", "code": 402}, 0
        if asked.startswith(GOAL):
            seen["subagent"] += 1
            if seen["subagent"] > len(SUBAGENT):
                self.subagent_done.set()
            return 200, _reply(SUBAGENT, seen["subagent"] - 1, "Two lines."), 1000
        number = seen["replies"]
        if number == _BUSY_BEFORE and not seen["busy"]:
            seen["busy"] += 1
            return 500, {"message": "Try again", "code": 500}, 0
        if number == len(REPLIES) and self.subagent_done.wait(120):
            time.sleep(3)  # a one-shot run exits with its answer, and would lose the subagent
        seen["replies"] += 1
        return 200, _reply(REPLIES, number, ANSWER), 95_000 if number == _FULL_AFTER else 1000


def _reply(replies: list[list[Step]], number: int, last: str) -> dict[str, Any]:
    if number >= len(replies):
        return {"content": last}
    calls = [
        {
            "index": place,
            "id": f"call_{number}_{place}",
            "type": "function",
            "function": {"name": step.tool, "arguments": json.dumps(step.arguments)},
        }
        for place, step in enumerate(replies[number])
    ]
    return {"content": None, "tool_calls": calls}


class _Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" not in request:
            self.send_error(404)
            return
        status, message, prompt = self.server.answer(request)
        streams = status == 200 and request.get("stream")
        choice = {
            "index": 0,
            "delta" if streams else "message": {"role": "assistant", **message},
            "finish_reason": "tool_calls" if message.get("tool_calls") else "stop",
        }
        usage = {"prompt_tokens": prompt, "completion_tokens": 10, "total_tokens": prompt + 10}
        whole = {"id": "1", "model": "scripted", "choices": [choice], "usage": usage}
        body = json.dumps(whole if status == 200 else {"error": message})
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if streams else body).encode())

    def log_message(self, *_: object) -> None:
        pass


def switch_on_loopback() -> None:
    """A new namespace has one interface, which is down."""
    import fcntl

    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


def main(report: Path) -> None:
    switch_on_loopback()
    with Model() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        config = Path(os.environ["HERMES_HOME"], "config.yaml")
        config.write_text(_CONFIG.format(port=model.server_port), encoding="utf-8")
        hermes = [sys.executable, "-I", "-m", "hermes_cli.main", "chat", "-Q", "-q"]
        subprocess.run([*hermes, ASK], check=True)
        subprocess.run([*hermes, UNPAID], check=False)
        report.write_text(json.dumps(model.seen), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
