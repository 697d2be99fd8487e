"""What tools and skills add to every call, against their use."""

import json
import time

from tests.support import DAY, Case

PAGE = "/agents/default.json"
SIZES = {"terminal": 400, "process_manage": 400, "browser_exec": 8000, "clarify": 800, "own": 900}
SKILLS = ("tidy", "sweep", "mop", "hermes-agent")


class EveryCall(Case):
    def setUp(self):
        super().setUp()
        self.home.written_by("0.22")
        tools = [
            {"function": {"name": name, "description": "x" * size}} for name, size in SIZES.items()
        ]
        self.home.add("system_prompts", hash="t", prompt=json.dumps({"tools": tools}))
        lines = "".join(f"    - {name}: Keeps the house.\n" for name in SKILLS)
        self.home.session(
            "a",
            source="telegram",
            model="m",
            tool_names="t",
            system_prompt=f"<available_skills>\n  home: Chores\n{lines}</available_skills>",
            api_call_count=10,
            input_tokens=100_000,
            cache_read_tokens=900_000,
        )
        self.home.write(
            "portal/settings.toml", "[prices.m]\ninput = 10\noutput = 10\ncache_read = 1"
        )

    def call(self, tool, days_ago=0, **arguments):
        at, key = time.time() - days_ago * DAY - 9, f"{tool}-{days_ago}"
        made = {"id": key, "function": {"name": tool, "arguments": json.dumps(arguments)}}
        self.home.message("a", "", role="assistant", tool_calls=json.dumps([made]), timestamp=at)
        self.home.message(
            "a", '{"success": true}', role="tool", tool_call_id=key, tool_name=tool, timestamp=at
        )

    def test_only_a_set_with_no_call_is_offered_and_the_saving_allows_for_caching(self):
        self.call("terminal", command="ls")
        portal = self.portal()
        tools, totals = portal.by_id(PAGE, "tools"), portal.collection(PAGE, "tools")["values"]
        self.assertEqual(
            list(tools), ["browser_exec", "clarify", "own", "process_manage", "terminal"]
        )
        self.assertEqual(
            [name for name, own in tools.items() if own["command"]], ["browser_exec", "clarify"]
        )
        self.assertTrue(
            totals["command_telegram"].endswith("tools disable browser clarify --platform telegram")
        )
        tokens = (tools["browser_exec"]["chars"] + tools["clarify"]["chars"]) / 4 * 10
        self.assertAlmostEqual(totals["saved_tokens"], tokens, delta=1)
        self.assertAlmostEqual(totals["saved_usd"], tokens * (0.1 * 10 + 0.9 * 1) / 1e6)

    def test_an_older_call_is_no_use_and_with_no_price_the_money_is_unknown(self):
        self.home.write("portal/settings.toml", "")
        self.call("clarify", days_ago=31)
        self.call("terminal", command="ls")
        portal = self.portal()
        self.assertEqual(portal.by_id(PAGE, "tools")["clarify"]["calls"], 0)
        self.assertIsNone(portal.collection(PAGE, "tools")["values"]["saved_usd"])

    def test_the_command_for_skills_spares_those_in_use_and_keeps_those_that_are_off(self):
        self.call("skill_view", name="home/tidy")
        self.home.write("cron/jobs.json", [{"id": "j", "schedule": "0 7 * * *", "skills": ["mop"]}])
        self.home.write("config.yaml", "skills: {disabled: [dust]}")
        portal = self.portal()
        calls = {name: own["calls"] for name, own in portal.by_id(PAGE, "skills").items()}
        self.assertEqual(calls, {"sweep": 0, "hermes-agent": 0, "mop": 0, "tidy": 1})
        command = portal.collection(PAGE, "skills")["values"]["command"]
        self.assertRegex(command, r"config set skills.disabled .*dust.*, .*sweep")
        self.assertNotRegex(command, "tidy|mop|hermes-agent")

    def test_a_store_with_no_descriptions_says_so(self):
        self.home.sql("DROP TABLE system_prompts")
        self.assertEqual(self.portal().records(PAGE, "tools"), [])
        self.assertIn(
            "has its tools stored", self.portal().text("/agents/default?collection=tools")
        )
