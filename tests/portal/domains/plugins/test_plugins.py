import json
import random
from unittest import mock

from tests.portal.domains.skills.case import SkillCase
from tests.support import SECRET_TAIL, Home


class Loading(SkillCase):
    def setUp(self):
        super().setUp()
        self.code = Home(self.home.path / "hermes-agent")
        self.plugin("platforms/chat", "name: chat-platform\nkind: platform", self.code)

    def states(self, config="", query=""):
        self.home.write("config.yaml", config)
        found = self.portal().by_id(f"/plugins.json?{query}", "plugins")
        return {key: values["state"] for key, values in found.items()}

    def test_lists_take_a_key_or_a_name_and_disabled_wins(self):
        for folder in ("a", "b", "group/c", "d"):
            self.plugin(folder, f"name: {folder[-1]}-name\nkind: backend")
        config = "plugins:\n  enabled: [a-name, b-name, group/c]\n  disabled: [b-name]"
        self.assertEqual(
            self.states(config),
            {"user/a": "on", "user/group/c": "on", "user/b": "off", "user/d": "off"}
            | {"platforms/chat": "available"},
        )
        self.assertEqual(self.findings("plugins"), [])
        self.assertEqual(
            self.states("plugins: {disabled: [chat-platform]}")["platforms/chat"], "off"
        )

    def test_enabled_must_be_a_list(self):
        self.plugin("a")
        self.assertEqual(self.states("plugins: {enabled: a}")["user/a"], "off")
        self.assertIn("not a list", self.notes("plugins"))
        self.states("plugins: {enabled: '[]'}")
        self.assertEqual(self.findings("plugins"), [])

    def test_each_tile_counts_the_list_that_it_opens(self):
        self.plugin("a")
        self.states("plugins: {enabled: [a]}")
        self.assertEqual(self.portal().overview("/plugins.json?state=off")["on"], 1)

    def test_a_setting_selects_one_provider_and_the_bundled_one_comes_first(self):
        for name in ("vault", "other"):
            self.plugin(f"memory/{name}", home=self.code)
        self.plugin("vault")
        self.home.write("plugins/vault/__init__.py", "class Mine(MemoryProvider): ...")
        self.log((5, "INFO run_agent: Memory provider 'vault' activated"))
        self.assertEqual(
            list(self.states("memory: {provider: vault}", "state=on")), ["memory/vault"]
        )
        values = self.portal().json("/plugins/user%2Fvault.json")["record"]["values"]
        self.assertEqual((values["kind"], values["kind_source"]), ("exclusive", "inferred"))

    def test_a_users_plugin_replaces_a_bundled_one(self):
        self.plugin("tidy", home=self.code)
        self.plugin("mine", "name: tidy")
        states = self.states("plugins: {enabled: [tidy]}")
        self.assertEqual((states["tidy"], states["user/mine"]), ("off", "on"))

    def test_dashboard_tabs_need_no_plugin_yaml(self):
        for home, name in ((self.code, "board"), (self.code, "hid"), (self.home, "mine")):
            home.write(f"plugins/{name}/dashboard/manifest.json", {"name": name})
        states = self.states("dashboard: {hidden_plugins: [hid]}", "kind=Dashboard")
        self.assertEqual(states, {"board": "on", "hid": "off", "user/mine": "off"})

    def test_each_profile_has_its_own_verdict_and_command(self):
        coder = self.home.profile("coder")
        self.plugin("tidy", "name: ti dy", self.code)
        self.plugin("own", home=coder)
        self.assertEqual(self.states("plugins: {enabled: [ti dy]}")["tidy"], "on")
        states = self.states("plugins: {enabled: [ti dy]}", "profile=coder&state=off")
        self.assertEqual(list(states), ["user:coder/own", "tidy"])
        verdicts = self.portal().by_id("/plugins/tidy.json", "profiles")
        commands = [each["command"] for each in verdicts.values()]
        command = self.command("coder plugins enable 'ti dy'")
        self.assertEqual(commands, [None, command])

    def test_every_profile_sees_a_bundled_plugin_while_its_folder_keeps_changing(self):
        self.home.profile("coder")
        with mock.patch("hermes.portal.sources.context.Watch.unchanged", return_value=False):
            self.assertEqual(
                len(self.portal().records("/plugins/platforms%2Fchat.json", "profiles")), 2
            )

    def test_an_enabled_name_with_no_plugin_is_only_a_note(self):
        self.states("plugins: {enabled: [ghost, platforms/chat]}")
        (finding,) = self.findings("plugins")
        self.assertEqual((finding.kind, finding.severity), ("plugin_missing", "info"))
        (listed,) = self.portal().records("/plugins.json", "missing")
        self.assertEqual(listed["title"], "ghost")


class Installs(SkillCase):
    def test_a_pip_install_is_found_through_its_launcher(self):
        prefix, packages = Home(self.tmp / "venv"), "lib/python3.12/site-packages"
        prefix.write("bin/hermes", "")
        prefix.write(f"{packages}/hermes_cli/__init__.py", "")
        prefix.write(f"{packages}/plugins/web/seek/plugin.yml", "kind: backend")
        points = "[console_scripts]\nrun = x\n[hermes_agent.plugins]\nextra = x\n"
        prefix.write(f"{packages}/extra_pack-1.2.dist-info/entry_points.txt", points)
        self.home.write("config.yaml", "plugins: {enabled: [extra]}")
        self.env["PATH"] = str(prefix.path / "bin")
        found = self.portal().by_id("/plugins.json", "plugins")
        states = {key: values["state"] for key, values in found.items()}
        self.assertEqual(states, {"package/extra": "unknown", "web/seek": "available"})
        self.assertIn("no folder of its own", self.portal().text("/plugins/package%2Fextra"))

    def test_without_the_code_bundled_is_unknown_and_a_missing_name_is_no_alarm(self):
        self.assertIsNone(self.portal().collection("/plugins.json", "plugins")["count"]["value"])
        self.plugin("a")
        self.home.write("config.yaml", "plugins: {enabled: [disk-cleanup]}")
        self.assertIsNone(self.portal().overview("/plugins.json")["bundled"])
        self.assertEqual([each.severity for each in self.findings("plugins")], ["info"])


class Manifests(SkillCase):
    def test_a_page_shows_names_and_never_a_value(self):
        manifest = f"""\ufeffname: cal
description: <img src=x onerror=alert(1)>
kind: context-engine
hooks: [a]
provides_hooks: [a, b]
requires_env: [URL, {{name: PASS, password: true}}, TYPED={SECRET_TAIL}]
optional_env: [EXTRA]
config_schema:
  days: {{type: int, default: 7}}
  api_key: {{default: {SECRET_TAIL}}}
  login: {{type: secret, default: Zq81Zq81}}
"""
        self.plugin("cal", manifest.replace("\n", "\r\n"))
        self.home.write("plugins/cal/__init__.py", "register(toolset='days')")
        surfaces = "platform_toolsets: {cli: [days]}\nknown_plugin_toolsets: {telegram: [days]}"
        self.home.write("config.yaml", surfaces)
        self.env["PASS"] = SECRET_TAIL
        portal, page = self.portal(), "/plugins/user%2Fcal.json"
        values = portal.json(page)["record"]["values"]
        self.assertEqual((values["hooks"], values["kind"]), (["a", "b"], "standalone"))
        needs = {r["title"]: r["values"]["required"] for r in portal.records(page, "needs")}
        self.assertEqual(needs, {"URL": True, "PASS": True, "TYPED": True, "EXTRA": False})
        self.assertEqual(portal.by_id(page, "options")["days"]["default"], "7")
        on = {r["title"]: r["values"]["on"] for r in portal.records(page, "surfaces")}
        self.assertEqual(on, {"cli": True, "telegram": False})
        self.assertEqual(
            [hit.id for hit in portal.registry["plugins"].search("extra")], ["user/cal"]
        )
        pages = self.crawl(portal, "/plugins", 40)
        self.assertIn("Hermes does not know context-engine", pages)
        self.assertNotIn("Zq81Zq81", pages)

    def test_a_bad_manifest_costs_only_its_plugin(self):
        self.plugin("good")
        self.plugin("invalid", "name: [")
        self.plugin("group/list", "- a")
        self.plugin("too/deep/down")
        (self.home.path / "plugins/dangling").symlink_to("nowhere")
        self.home.write("config.yaml", "plugins: {enabled: [invalid]}")
        portal = self.portal()
        self.assertEqual(
            list(portal.by_id("/plugins.json", "plugins")), ["user/invalid", "user/good"]
        )
        skipped_folders = {
            r["title"]: r["subtitle"] for r in portal.records("/plugins.json", "manifestless")
        }
        causes = {
            "group/list": "mapping",
            "too": "no plugin",
            "dangling": "link",
        }
        self.assertEqual(skipped_folders.keys(), causes.keys())
        for name, cause in causes.items():
            self.assertIn(cause, skipped_folders[name])
        self.assertEqual(
            [each.kind for each in self.findings("plugins")],
            ["source_unreadable", "plugin_failed"],
        )
        self.assertNotIn("drift", dict(self.audit("plugins")))

    def test_manifests_on_disk_and_none_read_is_drift(self):
        self.plugin("invalid", "name: [")
        self.assertIn("drift", dict(self.audit("plugins")))

    def test_any_shape_of_any_field_is_read(self):
        chance = random.Random(3)
        keys = [
            "name",
            "kind",
            "description",
            "author",
            "hooks",
            "requires_env",
            "config_schema",
            "type",
            "default",
        ]
        keys += ["properties", "required", "version", "provides_tools", "toolsets"]

        def value(depth):
            size = range(chance.randrange(4))
            if depth and chance.random() < 0.6:
                pairs = {chance.choice(keys): value(depth - 1) for _ in size}
                return chance.choice([pairs, list(pairs.values())])
            return chance.choice([None, True, 1.5, "", " ", "object", "a=b", "<b>"])

        for number in range(40):
            self.plugin(f"p{number}", json.dumps({key: value(3) for key in keys}))
        domain = self.portal().registry["plugins"]
        for number in range(40):
            counts = [each.count.value for each in domain.detail_sections(f"user/p{number}")]
            self.assertEqual((len(counts), None in counts), (7, False), number)

    def test_the_snapshot_lasts_until_something_changes(self):
        self.plugin("a")
        with mock.patch("hermes.portal.sources.files._CLOCK_TICK_NS", 0):
            domain = self.portal().registry["plugins"]
            self.assertEqual(domain.read(), domain.read())
            self.plugin("a", "name: renamed")
            self.assertEqual(domain.read().plugins[0].plugin.name, "renamed")


class Journals(SkillCase):
    def write(self, name, rows, tail=""):
        text = "".join(f"{json.dumps(row)}\r\n" for row in rows)
        self.home.write(f"data/{name}.jsonl", f"\ufeff{text}{tail}")

    def test_verdicts_fall_on_the_profiles_days(self):
        self.home.write("config.yaml", "timezone: Asia/Kathmandu")
        stamps = {"18:14": 1, "18:15": -1, "19:00": 0}
        rows = [{"ts": f"2026-03-01T{at}:00Z", "verdict": each} for at, each in stamps.items()]
        self.write("feedback", [*rows, {"ts": "soon"}, [1]], tail='{"ts": "20')
        portal = self.portal()
        self.assertEqual(
            portal.by_id("/plugins.json", "feedback"),
            {
                "2026-03-02": {"good": 0, "other": 1, "bad": 1},
                "2026-03-01": {"good": 1, "other": 0, "bad": 0},
            },
        )
        self.assertIn("2 lines left out", portal.text("/plugins"))

    def test_a_time_with_no_offset_is_that_of_the_machine_that_wrote_it(self):
        self.home.session("20260301_090000_abcdef", started_at=1772323200)  # in Tokyo
        self.write("feedback", [{"ts": "2026-03-02T08:00:00", "verdict": 1}])
        self.assertEqual(list(self.portal().by_id("/plugins.json", "feedback")), ["2026-03-01"])

    def test_decisions_are_counted_by_tool_and_a_long_journal_says_it_is_cut(self):
        self.write("jev_compact_decisions", [{"tool": "t", "kept": k} for k in (1, False, "no", 0)])
        sizes = self.portal().by_id("/plugins.json", "compaction")["t"]
        self.assertEqual(sizes, {"kept": 1, "dropped": 3, "dropped_share": 0.75})
        with mock.patch("hermes.portal.domains.plugins.reader.loading.MAX_JOURNAL_BYTES", 40):
            found = self.portal().collection("/plugins.json", "compaction")
        self.assertEqual(found["values"]["dropped"], 1)
        self.assertEqual(["only its last 40 B" in note for note in found["notes"]], [True])

    def test_an_absent_journal_is_no_fault_and_an_unreadable_one_is(self):
        self.assertNotIn('id="feedback"', self.portal().text("/plugins"))
        self.assertIsNone(self.portal().collection("/plugins.json", "feedback")["count"]["value"])
        self.assertEqual(self.findings("plugins"), [])
        self.home.write("data/feedback.jsonl", "ts,verdict\n1,1\n")
        self.assertEqual([each.kind for each in self.findings("plugins")], ["source_unreadable"])
        self.assertIn("none of its lines", self.portal().text("/plugins"))
