"""What the store and the logs say of routes and MCP servers, and settings that have no effect."""

import os
import time
from datetime import UTC, datetime
from unittest import mock
from zoneinfo import ZoneInfoNotFoundError

from tests.support import DAY, SECRET_TAIL, Case

HERE = "provider: custom, base_url: 'http://127.0.0.1:1/v1'"
LOCAL = f"model: {{default: m1, {HERE}}}\n"
HOSTED = {"billing_provider": "openrouter", "billing_base_url": "https://openrouter.ai/api/v1"}
PAGE = "/agents/default.json"


class Profile(Case):
    def config(self, text, days_ago=1):
        then = time.time() - days_ago * DAY
        os.utime(self.home.write("config.yaml", text), (then, then))

    def call(self, session="a", minutes_ago=1, **columns):
        row = {"model": "m1", "api_call_count": 2, "last_seen": time.time() - minutes_ago * 60}
        self.home.add("session_model_usage", session_id=session, **row | columns)

    def log(self, *lines):
        """Each line is its age in minutes, and its message."""
        text = ""
        for minutes, message in lines:
            at = datetime.fromtimestamp(time.time() - minutes * 60, UTC)
            text += f"{at:%Y-%m-%d %H:%M:%S},000 WARNING some.module: {message}\n"
        self.home.write("logs/agent.log", text)

    def found(self, kind):
        return self.portal().findings(kind)


class Endpoints(Profile):
    def used(self, *keys):
        return [tuple(e[k] for k in keys) for e in self.portal().by_id(PAGE, "endpoints").values()]

    def test_usage_rows_count_and_a_session_only_when_it_has_none(self):
        self.home.session("a", model="m1", api_call_count=50, **HOSTED)
        self.home.session("old", model="m1", api_call_count=3, **HOSTED)
        self.home.session("empty", model="m9")
        self.call(**HOSTED)
        self.call(minutes_ago=9, task="vision", billing_base_url="http://localhost:1/v1")
        self.call(minutes_ago=20, task="mcp", billing_provider="custom", billing_base_url=None)
        self.assertEqual(
            self.used("task", "reach", "api_calls"),
            [("main", "remote", 5), ("vision", "local", 2), ("mcp", "unknown", 2)],
        )

    def test_a_store_from_before_usage_rows(self):
        self.home.session("a", model="m1", billing_provider="anthropic")
        self.home.sql("DROP TABLE session_model_usage")
        self.assertEqual(
            self.used("provider", "reach", "api_calls"), [("anthropic", "remote", None)]
        )

    def test_a_login_in_an_address_is_not_shown(self):
        self.home.session("a")
        self.call(billing_base_url=f"https://me:{SECRET_TAIL}@x.example/v1/{SECRET_TAIL}")
        self.assertEqual(self.used("endpoint"), [("https://x.example/v1/…",)])
        self.assertNotIn(SECRET_TAIL, self.portal().text(PAGE))

    def test_a_local_task_that_left_is_a_finding_until_the_config_changes(self):
        text = f"{LOCAL}auxiliary: {{vision: {{{HERE}}}}}"
        self.config(text)
        self.home.session("a")
        self.call(task="vision", **HOSTED)
        self.call(task="compression", **HOSTED)  # nothing says that it is local
        [found] = self.found("route_mismatch")
        self.assertEqual(found["values"]["key"], "route_mismatch:default:vision")
        statuses = {e["id"]: e["status"] for e in self.portal().records(PAGE, "routing")}
        self.assertEqual(statuses["auxiliary.vision"], "local, but a call left")
        self.assertEqual(statuses["model"], "local")
        self.config(text, days_ago=0)
        self.assertEqual(self.found("route_mismatch"), [])

    def test_a_call_by_a_subagents_own_route_is_no_mismatch(self):
        self.home.session("a")
        self.call(model="maker/m2", **HOSTED)
        self.config(LOCAL + "fallback_model: {provider: openrouter, model: m2}")
        self.assertEqual(len(self.found("route_mismatch")), 1)
        self.config(LOCAL + "delegation: {provider: openrouter, model: m2}")
        self.assertEqual(self.found("route_mismatch"), [])

    def test_a_model_chosen_by_hand_is_no_alarm(self):
        self.config(LOCAL)
        self.home.written_by("0.22")
        self.home.session("a", model="maker/m2")
        self.call(model="maker/m2", **HOSTED)
        self.call(model="maker/m2", task="title_generation", **HOSTED)
        self.assertEqual(self.found("route_mismatch"), [])
        self.home.sql("UPDATE sessions SET model = 'm1'")
        self.assertEqual([e["values"]["severity"] for e in self.found("route_mismatch")], ["info"])

    def test_the_main_model_at_another_endpoint_is_an_alarm_until_calls_stay_again(self):
        self.config(LOCAL, days_ago=5)
        self.home.session("a", model="m1")
        self.call(minutes_ago=3000, **HOSTED)
        self.assertEqual(
            [e["values"]["severity"] for e in self.found("route_mismatch")], ["warning"]
        )
        self.call(billing_provider="custom", billing_base_url="http://127.0.0.1:1/v1")
        self.assertEqual(self.found("route_mismatch"), [])


class Fallback(Profile):
    def setUp(self):
        super().setUp()
        spare = "fallback_model: {provider: anthropic, model: m2}"
        self.config(f"model: {{default: m1, provider: nous}}\n{spare}")
        self.home.session("a")
        self.call(minutes_ago=30, model="m2", billing_provider="anthropic")

    def test_each_way_of_logging_a_switch(self):
        for line in (
            "Fallback provider resolved: anthropic model=m2",
            "Fallback activated: m1 → m2 (anthropic)",
            "Job 'j1': fallback resolved to anthropic model m2",
            "Primary provider auth failed (no key). Falling through to fallback: anthropic/m2",
            "Primary provider rate-limited (429) (no quota). Falling back to anthropic/m2",
            "Profile default: m1 via nous refused for billing/credits — using fallback m2 via "
            "anthropic. Top up credits, or run `hermes model`.",
        ):
            self.log((31, line))
            [found] = self.found("fallback_in_use")
            self.assertIn("anthropic", str(found))

    def test_it_gives_the_cause_and_clears_when_the_main_model_answers(self):
        self.log(
            (31, "Primary provider auth failed: login expired — trying fallback"),
            (31, "Fallback provider resolved: anthropic model=m2"),
        )
        self.assertIn("auth failed: login expired.", str(self.found("fallback_in_use")))
        self.call(minutes_ago=5, billing_provider="nous")
        self.assertEqual(self.found("fallback_in_use"), [])

    def test_a_model_chosen_by_hand_or_long_ago_is_no_finding(self):
        self.assertEqual(self.found("fallback_in_use"), [])
        self.log((8 * 24 * 60, "Fallback activated: m1 → m2 (anthropic)"))
        self.assertEqual(self.found("fallback_in_use"), [])


class Mcp(Profile):
    PARKED = "MCP server 'a' failed initial connection after 3 attempts, parking: refused"
    CONNECTED = "MCP server 'a' (stdio): registered 2 tool(s): x, y"
    RETRY = "MCP server 'a': attempting revival after initial connection failures"

    def state(self, *lines, settings=""):
        self.config(f"mcp_servers: {{a: {{command: x, {settings}}}}}")
        self.log(*lines)
        portal = self.portal()
        findings = len(portal.findings("mcp_failing"))
        own = portal.by_id(PAGE, "mcp")["a"]
        return own["connection"], own["last_error"], findings

    def test_a_failure_that_hermes_has_not_retried_for_a_week_is_no_alarm(self):
        for days, severity in ((6, "warning"), (8, "info")):
            self.state((days * 1440, self.PARKED))
            [found] = self.found("mcp_failing")
            self.assertEqual(found["values"]["severity"], severity)

    def test_each_way_of_logging_a_failure(self):
        for line in (
            self.PARKED,
            "Failed to connect to MCP server 'a' (command=x): refused",
            "MCP server 'a' failed initial OAuth authentication, not retrying: refused",
            "Skipping suspicious MCP server 'a': refused",
            "MCP server 'a' hit a permanent error, parking without retries; will self-probe every "
            "300s (state: connected → parked): refused",
        ):
            self.assertEqual(self.state((9, self.CONNECTED), (5, line)), ("failing", "refused", 1))

    def test_the_last_word_counts(self):
        self.assertEqual(self.state(), ("unknown", None, 0))
        self.assertEqual(self.state((9, self.PARKED), (5, self.CONNECTED)), ("connected", None, 0))
        lost = "MCP server 'a' connection lost (attempt 1/5), reconnecting in 1s: reset"
        self.assertEqual(self.state((9, self.CONNECTED), (1, lost)), ("unknown", "reset", 0))

    def test_the_changes_of_state_that_newer_releases_log(self):
        for line, state in {
            ": revived (state: parked → connected)": "connected",
            ": 6 consecutive reconnects, parking (state: degraded → parked)": "failing",
            " stdio child exited; triggering reconnect (state: connected → degraded)": "unknown",
            " (lazy): registered 2 tool(s) from schema cache": "failing",
        }.items():
            self.assertEqual(self.state((9, self.PARKED), (5, f"MCP server 'a'{line}"))[0], state)

    def test_a_retry_ends_the_finding_only_when_no_failure_follows_it(self):
        self.assertEqual(self.state((9, self.PARKED), (0, self.RETRY))[0], "failing")
        self.assertEqual(self.state((9, self.PARKED), (4, self.RETRY))[0], "unknown")

    def test_a_server_that_was_switched_off_is_no_finding(self):
        self.assertEqual(self.state((5, self.PARKED), settings="enabled: false")[2], 0)


class IgnoredSettings(Profile):
    def titles(self, text):
        self.config(text)
        return [each["title"] for each in self.found("setting_ignored")]

    def test_on_an_unchecked_release_a_route_is_only_probably_ignored(self):
        self.config(LOCAL.replace("custom", "nous"))
        [found] = self.found("setting_ignored")
        self.assertEqual(
            (found["values"]["severity"], "probably" in found["title"]), ("info", True)
        )

    def test_each_kind(self):
        self.home.written_by("0.19")
        for text, title in {
            "timezone: Europe/Lisbonn": "The time zone Europe/Lisbonn does not exist",
            "mcpServers: {a: {command: x}}": "Hermes ignores mcpServers in config.yaml",
            "custom_providers: {name: a}": "Hermes cannot use custom_providers in config.yaml",
            "fallback_providers: [nous]": "Hermes ignores an entry of fallback_providers",
            "fallback_model: {provider: nous}": "Hermes ignores an entry of fallback_model",
            "mcp_servers: {a: {cmd: x}}": "Hermes cannot start mcp_servers.a",
            LOCAL.replace("custom", "openrouter"): "Hermes ignores the endpoint set for model",
            "auxiliary: {mcp: {provider: ollama}}": (
                "Hermes cannot use the provider set for auxiliary.mcp"
            ),
        }.items():
            self.assertEqual(self.titles(text), [title])

    def test_what_hermes_writes_itself_is_quiet(self):
        text = "model: {provider: openrouter, base_url: 'https://openrouter.ai/api/v1'}\n"
        text += "timezone: ''\nfallback_providers: []\nfallback_model: {provider: '', model: ''}\n"
        self.assertEqual(self.titles(text + "providers: {}\nauxiliary: {mcp: {base_url: ''}}"), [])
        self.assertEqual(self.titles("fallback_providers: '[]'\nproviders: '{}'"), [])

    def test_a_machine_with_no_zone_database(self):
        with mock.patch("hermes.portal.sources.config.ZoneInfo", side_effect=ZoneInfoNotFoundError):
            titles = self.titles("timezone: Asia/Tokyo")
        self.assertEqual(titles, ["The time zone Asia/Tokyo cannot be applied"])
