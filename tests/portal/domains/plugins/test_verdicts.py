"""The right values are Hermes's own; tools/oracle/plugins.py asks it."""

import os
import time
from unittest import mock

from hermes.portal.domains.base import find_record
from hermes.portal.query import Query
from tests.portal.domains.skills.case import SkillCase
from tests.support import SECRET_TAIL, Home

ENABLED = "plugins: {enabled: [demo]}\n"
STARTED = "INFO hermes_cli.plugins: Plugin discovery complete: 2 found, 1 enabled"
FAILED = "WARNING hermes_cli.plugins: Failed to load plugin 'demo': No module named 'x'"
ACTIVATED = "INFO run_agent: Memory provider 'other' activated"
PROVIDER = "from agent.memory_provider import MemoryProvider\nclass Own(MemoryProvider): ..."


class VerdictCase(SkillCase):
    def setUp(self):
        super().setUp()
        self.code = Home(self.home.path / "hermes-agent")
        self.plugin("memory/other", home=self.code)
        self.home.write("config.yaml", ENABLED)

    def row(self, folder="demo"):
        portal = self.portal()
        portal.settle()
        return portal.by_id("/plugins.json", "plugins")[f"user/{folder}"]

    def make_old(self):
        for path in self.home.path.rglob("*"):
            os.utime(path, (1e9, 1e9))

    def kinds(self):
        return [(each.kind, each.severity) for each in self.findings("plugins")]


class Code(VerdictCase):
    def test_code_that_cannot_be_imported_or_registered(self):
        self.plugin("demo", code=None)
        self.assertIn("no __init__.py", self.row()["reason"])
        for code, cause in {
            "import atexit": "no register",
            "def register(ctx): ...\nreturn": "syntax error: 'return' outside function (line 2)",
            "def register(ctx): ...".encode("utf-16"): "UTF-8",
        }.items():
            self.plugin("demo", code=code)
            self.assertEqual(self.row()["state"], "off", code)
            (finding,) = self.findings("plugins")
            self.assertIn(cause, finding.detail)

    def test_code_that_may_not_load_is_unknown_until_a_start_shows_it(self):
        plain = "\ndef register(ctx): ..."
        for manifest, code in (
            ("", f"import not_installed{plain}"),
            ("", "from .main import *"),
            ("", "def register(): ..."),
            ("", "def register(ctx):\n raise KeyError"),
            ("requires_hermes: '>=99'", plain),
        ):
            self.plugin("demo", manifest, code=code)
            self.log((5, STARTED))
            self.assertEqual((self.row()["state"], self.kinds()), ("unknown", []), code)
            self.make_old()
            self.assertEqual(self.row()["state"], "on", code)

    def test_broken_code_that_nobody_enabled_is_no_finding(self):
        self.plugin("demo")
        self.plugin("idle", code="def (")
        self.assertEqual(self.kinds(), [])

    def test_a_file_opens_masked_and_nothing_outside_the_folder_does(self):
        self.plugin("demo", "version: 1.10", code=f"KEY = 'sk-{SECRET_TAIL}'\nregister = len")
        portal = self.portal()
        files = {e["id"]: e["href"] for e in portal.records("/plugins/user%2Fdemo.json", "files")}
        body = portal.json(f"{files['__init__.py']}.json")["record"]["body"]
        self.assertEqual(("register = len" in body, SECRET_TAIL in body), (True, False))
        self.assertEqual(portal.request("/plugins/user%2Fdemo%2F..%2F..%2Fconfig.yaml").status, 404)
        self.assertEqual(self.row()["version"], "1.10")


class Names(VerdictCase):
    def test_a_plugin_enabled_by_its_folder_has_one_row_and_the_right_command(self):
        self.plugin("demo", "name: weather")
        self.assertIn("knows it as weather", self.row()["reason"])
        self.assertEqual(self.portal().records("/plugins.json", "missing"), [])
        (finding,) = self.findings("plugins")
        self.assertTrue(finding.command.endswith("plugins enable weather"), finding.command)

    def test_a_manifest_that_is_not_utf8_is_an_error_with_its_effect_beneath_it(self):
        self.plugin("folder", "name: demo\n# Caf\xe9".encode("cp1252"))
        self.assertIn("UTF-8", self.row("folder")["reason"])
        cause, effect = self.findings("plugins")
        self.assertEqual((cause.severity, effect.cause_subject), ("error", cause.subject))

    def test_a_dot_folder_loads(self):
        self.plugin(".demo", "name: demo")
        self.assertEqual(self.row(".demo")["state"], "on")

    def test_0_22_skips_a_folder_only_with_underscores_at_both_ends(self):
        self.written_by("0.22")
        self.home.write("config.yaml", "plugins: {enabled: [one, two]}")
        self.plugin("__one", "name: one")
        self.plugin("__two__", "name: two")
        self.assertEqual([self.row(name)["state"] for name in ("__one", "__two__")], ["on", "off"])

    def test_settings_that_cannot_be_read_mark_skills_and_plugins_as_incomplete(self):
        self.skill("tidy")
        for page in ("/skills.json", "/plugins.json"):
            self.home.write("config.yaml", ENABLED)
            self.assertNotIn("Hermes-Unavailable", self.portal().request(page).headers)
            self.home.write("config.yaml", "plugins: [")
            self.assertIn("Hermes-Unavailable", self.portal().request(page).headers)

    def test_one_mapping_in_the_list_disables_all_of_it(self):
        self.plugin("demo")
        self.home.write("config.yaml", "plugins: {enabled: [demo, {a: true}]}")
        self.assertEqual(self.row()["state"], "off")
        self.assertEqual(self.kinds(), [("setting_ignored", "warning")])

    def test_plugin_json_depends_on_the_release(self):
        self.home.write("plugins/demo/plugin.json", {"name": "demo"})
        self.assertEqual(self.row()["state"], "unknown")
        self.make_old()
        self.log((5, STARTED))
        for release, state in {"0.19": "off", "0.22": "on"}.items():
            self.written_by(release)
            self.assertEqual(self.row()["state"], state)

    def test_a_key_given_twice_spoils_a_manifest_from_0_22(self):
        self.plugin("demo", "name: demo\nname: demo")
        for release, state in {"0.19": "on", "0.22": "off"}.items():
            self.written_by(release)
            self.assertEqual(self.row()["state"], state)

    def test_newer_rules_for_overrides_and_nested_manifests(self):
        self.written_by("0.22")
        self.plugin("demo", home=self.code)
        self.plugin("mine", "name: demo")
        self.assertEqual(self.row("mine")["state"], "off")
        schema = {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"}
        self.home.write("plugins/group/a/plugin.json", schema)
        self.home.write("plugins/group/b/plugin.json", {"name": "b"})
        found = self.portal().by_id("/plugins.json?source=user", "plugins")
        self.assertEqual(list(found), ["user/group/a", "user/mine"])

    def test_each_home_has_its_own_bundled_plugins(self):
        self.plugin("web/seek", "kind: backend", Home(self.tmp / "far/hermes-agent"))
        self.home.write("portal/settings.toml", f"[homes.far]\npath = '{self.tmp / 'far'}'")
        self.home.write("../far/config.yaml", "")
        found = find_record(self.portal().registry["plugins"], "bundled:far/web/seek", Query())
        self.assertEqual(found.record.values["profiles"], ["far.default"])


class Selected(VerdictCase):
    def test_a_name_that_matches_nothing_is_a_finding_and_a_built_in_one_is_not(self):
        for config, count in {
            "memory: {provider: recallo}": 1,
            "context: {engine: recallo}": 1,
            "cron: {provider: recallo}": 1,
            "memory: {provider: other}\ncontext: {engine: compressor}": 0,
        }.items():
            self.home.write("config.yaml", config)
            self.assertEqual(self.kinds(), [("plugin_missing", "warning")] * count, config)

    def test_a_memory_provider_needs_no_manifest_and_goes_by_its_folder(self):
        self.home.write("config.yaml", "memory: {provider: demo}")
        self.home.write("plugins/memory/demo/__init__.py", PROVIDER)
        self.assertIn("must name its folder", self.row("memory/demo")["reason"])
        self.home.write("plugins/demo/__init__.py", PROVIDER)
        self.assertEqual((self.row()["state"], self.kinds()), ("unknown", []))
        self.log((5, "INFO run_agent: Memory provider 'demo' activated"))
        self.assertEqual(self.row()["state"], "on")

    def test_only_the_log_shows_whether_a_plugin_has_an_engine_of_another_name(self):
        self.plugin("demo")
        self.home.write("config.yaml", f"{ENABLED}context: {{engine: short}}")
        for line, severities in {
            STARTED: ["info"],
            "INFO run_agent: Using context engine: short": [],
            "WARNING run_agent: Context engine 'short' not found — falling back": ["warning"],
        }.items():
            self.log((5, line))
            self.assertEqual([severity for _, severity in self.kinds()], severities, line)


class Logged(VerdictCase):
    def setUp(self):
        super().setUp()
        self.plugin("demo")
        self.make_old()

    def test_the_newest_start_decides(self):
        for lines, state in (
            ([FAILED, STARTED], "off"),
            ([FAILED, STARTED, STARTED], "on"),  # restarted within the minute
            ([FAILED, FAILED, STARTED, STARTED], "off"),  # two that started together
            ([STARTED, FAILED, STARTED], "off"),
        ):
            self.log(*((9 - place / 10, line) for place, line in enumerate(lines)))
            self.assertEqual(self.row()["state"], state, lines)
            self.assertEqual(self.kinds(), [("plugin_failed", "warning")] * (state == "off"))
        self.assertEqual(self.row()["reason"], "Hermes logged: No module named 'x'")

    def test_with_only_warnings_logged_a_change_or_a_restart_makes_it_unknown(self):
        self.log((60, FAILED))
        self.assertEqual(self.row()["state"], "off")
        gateway = mock.Mock(return_value=mock.Mock(started_at=time.time()))
        with mock.patch("hermes.portal.domains.plugins.reader.loading.gateway_of", gateway):
            self.assertEqual(self.row()["state"], "unknown")
        self.plugin("demo")
        self.assertEqual(self.kinds(), [("plugin_unknown", "info")])

    def test_what_0_22_logs_when_it_refuses_a_plugin(self):
        for line in (
            "Plugin 'demo' skipped: requires hermes >=99, running 0.22.2",
            "Refusing to load plugin 'demo' — removed from the Hermes plugin catalog",
            "Agent Plugin 'demo' disabled: its schema is unknown",
        ):
            self.log((9, f"WARNING hermes_cli.plugins: {line}"), (9, STARTED))
            self.assertEqual(self.kinds(), [("plugin_failed", "warning")], line)

    def test_a_providers_failure_holds_until_a_start_without_it(self):
        self.home.write("config.yaml", "memory: {provider: other}")
        for line, is_activated_anyway in {
            "run_agent: Memory provider plugin init failed: no key": False,
            "run_agent: ⚠ Memory provider 'other' is selected but unavailable: no key": False,
            "agent.memory_manager: Memory provider 'other' initialize failed: no key": True,
            "plugins.memory.other: OTHER_API_KEY is not set, so there is no key": True,
        }.items():
            start = [(9, f"WARNING {line}"), *[(9, ACTIVATED)] * is_activated_anyway]
            self.log(*start)
            (finding,) = self.findings("plugins")
            self.assertEqual((finding.severity, "no key" in finding.detail), ("warning", True))
            self.log(*start, (8, ACTIVATED))
            self.assertEqual(self.kinds(), [], line)
