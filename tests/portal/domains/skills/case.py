"""What the tests of skills, plugins and memory share."""

import html
import json
import re
import time
from datetime import UTC, datetime

from hermes.portal.query import Query
from tests.support import Case


class SkillCase(Case):
    def written_by(self, release, home=None):
        state = {"gateway_state": "stopped", "code_version": release}
        (home or self.home).write("gateway_state.json", state)

    def skill(self, folder, fields="", body="Body", home=None):
        text = f"---\n{fields}\n---\n{body}\n"
        return (home or self.home).write(f"skills/{folder}/SKILL.md", text)

    def plugin(self, folder, fields="", home=None, code="def register(ctx): ..."):
        if code is not None:
            (home or self.home).write(f"plugins/{folder}/__init__.py", code)
        return (home or self.home).write(f"plugins/{folder}/plugin.yaml", fields)

    def call(self, session, tool, arguments, result):
        """A stored tool call that succeeded, with more keys in its result."""
        call = {"id": "c", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        self.home.message(session, "", role="assistant", tool_calls=json.dumps([call]))
        answer = json.dumps({"success": True} | result)
        self.home.message(session, answer, role="tool", tool_call_id="c", tool_name=tool)

    def log(self, *lines):
        """Each line is its age in minutes, and all that follows its stamp."""
        stamps = (datetime.fromtimestamp(time.time() - line[0] * 60, UTC) for line in lines)
        pairs = zip(stamps, lines, strict=True)
        text = "".join(f"{at:%Y-%m-%d %H:%M:%S},000 {line[1]}\n" for at, line in pairs)
        self.home.write("logs/agent.log", text)

    def findings(self, key, portal=None):
        domain = (portal or self.portal()).registry[key]
        return list(domain.inspect(domain.snapshot()))

    def audit(self, key):
        domain = self.portal().registry[key]
        return [(each.severity, each.detail) for each in domain.audit(domain.snapshot())]

    def notes(self, key):
        return "\n".join(self.portal().registry[key].overview(Query()).notes)

    def crawl(self, portal, start, most=60):
        """All that links lead to in a domain. Each page must answer, free of planted markup."""
        queue, pages = [start], []
        for address in queue:
            pages.append(portal.text(address))
            self.assertFalse(
                pages[-1].startswith("<!doctype") and "<img src=x" in pages[-1], address
            )
            links = map(html.unescape, re.findall(rf'href="({start}[^"#]*)', pages[-1]))
            fresh = [each for each in dict.fromkeys(links) if each not in queue]
            fresh = [each for each in fresh if not re.search(r"sort=|\.(csv|json)\?", each)]
            queue += fresh[: most - len(queue)]
        return "".join(pages)
