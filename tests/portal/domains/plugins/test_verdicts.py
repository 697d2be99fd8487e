"""The right values for 0.19.0 are Hermes's own; tools/oracle/plugins.py asks it."""

from hermes.portal.domains.base import find_record
from hermes.portal.query import Query
from tests.portal.domains.skills.case import SkillCase
from tests.support import SECRET_TAIL, Home

ENABLED = "plugins: {enabled: [demo]}\n"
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

    def kinds(self):
        return [(each.kind, each.severity) for each in self.findings("plugins")]


class Code(VerdictCase):
    def test_code_that_cannot_be_imported_or_registered(self):
        self.plugin("demo", code=None)
        self.assertIn("no __init__.py", self.row()["reason"])
        self.home.write("plugins/demo/part.py", "def (")
        for code, cause in {
            "import atexit\natexit.register(len)": "no register function",
            "def register(): ...": "one argument",
            "def register(ctx): ...\nreturn": "syntax error on line 2",
            "from .gone import register": "imports gone",
            "from .part import register": "part.py has a syntax error",
            "def register(ctx): ...".encode("utf-16"): "UTF-8",
        }.items():
            self.plugin("demo", code=code)
            self.assertEqual(self.row()["state"], "off", code)
            (finding,) = self.findings("plugins")
            self.assertIn(cause, finding.detail)

    def test_other_ways_to_have_a_register(self):
        self.home.write("plugins/demo/main.py", "def register(ctx): ...")
        for code in ("from .main import *", "register = len", "if 1:\n def register(a, b=1): ..."):
            self.plugin("demo", code=code)
            self.assertEqual((self.row()["state"], self.kinds()), ("on", []), code)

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

    def test_one_mapping_in_the_list_disables_all_of_it(self):
        self.plugin("demo")
        self.home.write("config.yaml", "plugins: {enabled: [demo, {a: true}]}")
        self.assertEqual(self.row()["state"], "off")
        self.assertEqual(self.kinds(), [("setting_ignored", "warning")])

    def test_plugin_json_depends_on_the_release(self):
        self.home.write("plugins/demo/plugin.json", {"name": "demo"})
        self.assertEqual(self.row()["state"], "unknown")
        for loader, state in {"'plugin.yaml'": "off", "'plugin.json'": "on"}.items():
            self.code.write("hermes_cli/plugins.py", loader)
            self.assertEqual(self.row()["state"], state)

    def test_newer_rules_for_overrides_and_nested_manifests(self):
        self.code.write("hermes_cli/plugins.py", "'plugin.json'")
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
        self.assertEqual((self.row()["state"], self.kinds()), ("on", []))

    def test_an_engine_goes_by_the_name_in_its_code_and_must_be_enabled(self):
        self.plugin("demo", code="NAME = 'short'\ndef register(c): c.register_context_engine(1)")
        for config, fails in {
            f"{ENABLED}context: {{engine: short}}": False,
            f"{ENABLED}context: {{engine: demo}}": True,
            "context: {engine: short}": True,
        }.items():
            self.home.write("config.yaml", config)
            self.assertEqual(self.row()["failing"], fails, config)


class Logged(VerdictCase):
    def log(self, *lines):
        text = (f"2026-03-01 {at}:00,000 WARNING hermes_cli.plugins: {say}\n" for at, say in lines)
        self.home.write("logs/agent.log", "".join(text))

    def test_a_logged_failure_holds_until_a_start_without_it(self):
        self.plugin("demo")
        failure, start = (
            "Failed to load plugin 'demo': No module named 'x'",
            "Plugin discovery complete",
        )
        twice = [(at, say) for at in ("09:00", "10:00") for say in (failure, start)]
        self.log(*twice)
        self.assertEqual(self.row()["reason"], "Hermes logged: No module named 'x'")
        self.assertEqual(self.kinds(), [("plugin_failed", "warning")])
        self.log(*twice, ("11:00", start))
        self.assertEqual((self.row()["state"], self.kinds()), ("on", []))

    def test_a_providers_failure_holds_until_it_is_activated(self):
        self.home.write("config.yaml", "memory: {provider: other}")
        failure = ("09:00", "Memory provider plugin init failed: refused")
        self.log(failure)
        self.assertEqual(self.kinds(), [("plugin_failed", "warning")])
        self.log(failure, ("10:00", "Memory provider 'other' activated"))
        self.assertEqual(self.kinds(), [])
