import random
import unittest
from pathlib import Path

from hermes.core import yaml_subset
from hermes.portal.domains.agents.comparison.facts import config_facts
from hermes.portal.domains.agents.reader.routing import SIDE_TASKS, further_than_main, routes_of
from hermes.portal.domains.agents.reader.settings import mcp_servers
from hermes.portal.sources.config import Config
from hermes.portal.sources.release import Release
from tests.fuzzing import ROUNDS, naming

LOCAL = "model: {default: m1, provider: custom, base_url: 'http://localhost:8080/v1'}\n"


def config(text, is_new=False):
    settings = yaml_subset.load(text) or {}
    return Config(Path("config.yaml"), settings, release=Release(has_new_rules=is_new))


def reaches(text, is_new=False):
    return {route.key: route.reach for route in routes_of(config(text, is_new))}


def leaving(text):
    return [route.key for route in further_than_main(routes_of(config(text)))]


class MainModel(unittest.TestCase):
    def test_every_shape(self):
        for text, model in {
            "model: m1": "m1",
            "model:\n  default: m1\n  name: other": "m1",
            "model: {model: m1}": "m1",
            "model: {name: m1}": "m1",
            "model: {default: {provider: p, model: m1}}": "m1",
            "model: 4.5": "4.5",
            "model: ''": "",
            "model:": "",
            "model: [m1]": "",
        }.items():
            self.assertEqual(routes_of(config(text))[0].model, model, text)

    def test_side_tasks_are_called_local_only_if_they_stay_so_outside_a_turn(self):
        hosted = LOCAL.replace("custom", "deepseek")
        for text, reach in {LOCAL: "local", hosted: "automatic"}.items():
            found = reaches(text, is_new=True)
            self.assertEqual((found["model"], found["auxiliary"]), ("local", reach))

    def test_top_level_settings_fill_gaps(self):
        main = routes_of(config("model: m1\nprovider: custom\napi_base: http://[::1]:1/v1"))[0]
        self.assertEqual((main.provider, main.endpoint), ("custom", "http://[::1]:1/v1"))

    def test_reach(self):
        for text, reach in {
            LOCAL: "local",
            "model: {provider: lmstudio}": "local",
            "model: {provider: 'custom:My Box'}\n"
            "custom_providers: [{name: my box, base_url: 'http://127.0.0.1:1'}]": "local",
            "model: {provider: anthropic}": "remote",
            "model: {base_url: 'http://192.168.0.4:1/v1'}": "remote",
            "model: {default: 'big:cloud', base_url: 'http://localhost:11434/v1'}": "remote",
            "model: m1": "automatic",
            "model: {provider: Auto}": "automatic",
            "model: {provider: custom}": "automatic",
            "model: {base_url: '${URL}'}": "automatic",
        }.items():
            self.assertEqual(reaches(text)["model"], reach, text)


class OtherRoutes(unittest.TestCase):
    def test_a_gateway_that_hands_its_chats_to_another_hermes(self):
        text = f"{LOCAL}gateway: {{proxy_url: 'https://far.example'}}"
        for is_new in (False, True):
            self.assertEqual(reaches(text, is_new)["gateway.proxy_url"], "remote")

    def test_an_endpoint_alone_counts_for_reviews_and_voice_chat(self):
        for task in ("review", "voice_chat"):
            text = f"{LOCAL}auxiliary: {{{task}: {{base_url: 'https://far.example/v1'}}}}"
            self.assertEqual(reaches(text, is_new=True)[f"auxiliary.{task}"], "remote", task)

    def test_side_tasks(self):
        text = (
            f"{LOCAL}auxiliary:\n  transient_retries: 2\n  vision: {{provider: gemini}}\n"
            "  compression: {provider: main}\n  monitor: {provider: auto, model: ''}\n"
        )
        self.assertEqual(
            reaches(text),
            {
                "model": "local",
                "auxiliary.vision": "remote",
                "auxiliary.compression": "local",
                "auxiliary.monitor": "automatic",
                "auxiliary": "automatic",
            },
        )
        self.assertEqual(leaving(text), ["auxiliary.vision", "auxiliary.monitor", "auxiliary"])

    def test_nothing_leaves_once_every_side_task_is_pinned(self):
        pinned = "".join(f"  {task}: {{provider: main}}\n" for task in SIDE_TASKS)
        self.assertEqual(leaving(f"{LOCAL}auxiliary:\n{pinned}"), [])

    def test_a_hosted_main_model_gives_no_warning(self):
        self.assertEqual(leaving("model: {provider: anthropic}"), [])

    def test_fallbacks_need_both_parts_and_are_not_repeated(self):
        routes = routes_of(
            config(
                "fallback_providers: [{provider: a, model: x}, {provider: b}, 7]\n"
                "fallback_model: [{provider: A, model: X}, {provider: c, model: z}]"
            )
        )
        self.assertEqual([each.provider for each in routes if each.role == "fallback"], ["a", "c"])

    def test_subagents_follow_the_main_model_unless_they_name_a_provider(self):
        self.assertEqual(reaches(f"{LOCAL}delegation: {{model: m2}}")["delegation"], "local")
        self.assertIn("delegation", leaving(f"{LOCAL}delegation: {{provider: openai}}"))


HERE = "base_url: 'http://127.0.0.1:1/v1'"
NAMED = f"providers: {{box: {{{HERE}}}, idle: {{{HERE}, enabled: false}}, nous: {{{HERE}}}}}\n"


class AsHermesResolvesThem(unittest.TestCase):
    def check(self, key, template, cases):
        for given, reach in cases.items():
            self.assertEqual(reaches(NAMED + template.replace("@", given))[key], reach, given)

    def test_some_providers_ignore_the_main_models_address(self):
        ignoring = "openrouter nous openai-codex anthropic copilot xai bedrock qwen-oauth google"
        cases = dict.fromkeys(ignoring.split(), "remote")
        cases |= dict.fromkeys(("deepseek", "gemini", "openai-api", "Ollama", "box"), "local")
        cases |= {"openai": "unknown", "idle": "unusable", "'custom:gone'": "unusable"}
        self.check("model", f"model: {{provider: @, {HERE}}}", cases)

    def test_an_ignored_address_is_not_the_endpoint(self):
        main = routes_of(config(f"model: {{provider: openrouter, {HERE}}}"))[0]
        self.assertEqual((main.endpoint, main.target.ignored), ("", "http://127.0.0.1:1/v1"))

    def test_anthropic_takes_an_address_that_speaks_its_protocol(self):
        text = "model: {provider: anthropic, base_url: 'http://localhost:1/anthropic'}"
        self.assertEqual(reaches(text)["model"], "local")

    def test_a_side_task_has_other_rules(self):
        cases = dict.fromkeys(("openrouter", "anthropic", "minimax", "nous"), "remote")
        cases |= dict.fromkeys(("xai", "openai", "custom", "nous, api_key: k"), "local")
        cases |= {"ollama": "unusable", "auto": "automatic"}
        self.check("auxiliary.mcp", f"auxiliary: {{mcp: {{provider: @, {HERE}}}}}", cases)
        cases = {"ollama": "local", "openrouter": "remote", "codex": "automatic"}
        self.check("auxiliary.vision", f"auxiliary: {{vision: {{provider: @, {HERE}}}}}", cases)

    def test_main_names_the_main_provider_but_not_its_address(self):
        text = f"model: {{provider: @, {HERE}}}\nauxiliary: {{mcp: {{provider: main}}}}"
        cases = {"custom": "local", "deepseek": "remote", "ollama": "unusable"}
        self.check("auxiliary.mcp", text, cases)

    def test_the_curator_needs_a_model_to_leave_the_main_one(self):
        cases = {"provider: nous": "local", "provider: nous, model: m": "remote"}
        self.check("auxiliary.curator", LOCAL + "auxiliary: {curator: {@}}", cases)

    def test_a_review_with_an_unusable_provider_goes_to_the_main_model(self):
        text = "model: {provider: nous}\nauxiliary: {background_review: {provider: @, model: m}}"
        self.check("auxiliary.background_review", text, {"idle": "remote", "box": "local"})

    def test_a_fallback_is_judged_by_the_further_of_its_two_ways(self):
        text = f"fallback_model: {{provider: @, model: m, {HERE}}}"
        self.check("fallback.1", text, {"openrouter": "remote", "ollama": "local"})

    def test_every_other_place_is_a_route(self):
        own = "{provider: @, model: m}"
        for key, text in {
            "auxiliary.mcp.fallback_chain.1": f"auxiliary: {{mcp: {{fallback_chain: [{own}]}}}}",
            "auxiliary.curator": f"curator: {{auxiliary: {own}}}",
            "channel.discord.7": f"discord: {{channel_overrides: {{7: {own}}}}}",
            "model_routes.fast": f"api_server: {{extra: {{model_routes: {{fast: {own}}}}}}}",
            "moa.mix.aggregator": f"moa: {{presets: {{mix: {{aggregator: {own}}}}}}}",
            "model": "model: {provider: moa, default: mix}\nmoa: {presets: {mix: "
            f"{{reference_models: [{own}], aggregator: {{provider: box, model: m}}}}}}}}",
        }.items():
            self.check(key, text, {"box": "local", "gemini": "remote"})

    def test_speech(self):
        cases = {"local": "local", "groq": "remote", "own": "unknown"}
        cases[f"openai, openai: {{{HERE}}}"] = "remote"
        cases[f"openai, openai: {{{HERE}, api_key: k}}"] = "local"
        self.check("stt", "stt: {provider: @}", cases)
        self.check("tts", "tts: {provider: @}", {"piper": "local", "edge": "remote"})
        self.assertNotIn("stt", reaches("stt: {provider: groq, enabled: false}"))


class ByRelease(unittest.TestCase):
    def test_rules_that_flip(self):
        webhook = "hooks: {outbound: [{url: 'https://x.example', events: [post_tool_call]}]}"
        for key, text, old, new, unknown in (
            ("model", f"model: {{provider: openrouter, {HERE}}}", "remote", "local", "automatic"),
            ("auxiliary", LOCAL, "automatic", "local", "automatic"),
            ("auxiliary", f"model: {{{HERE}}}", "automatic", "automatic", "automatic"),
            (
                "auxiliary.mcp",
                LOCAL + "auxiliary: {mcp: {provider: ollama}}",
                "unusable",
                "local",
                "automatic",
            ),
            ("cron", LOCAL + "cron: {model_provider: nous}", None, "remote", "remote"),
            ("hooks.outbound.1", webhook, None, "remote", "remote"),
        ):
            with self.subTest(text):
                found = [reaches(text, is_new).get(key) for is_new in (False, True, None)]
                self.assertEqual(found, [old, new, unknown])

    def test_what_takes_text_from_a_local_setup(self):
        for key, text in {
            "channel.slack.7": "slack: {channel_overrides: {7: {model: 'glm:cloud'}}}",
            "cron": "cron: {model: 'gpt-oss:20b-cloud'}",
            "model_routes.a": "api_server: {model_routes: {a: {model: m, provider: nous}}}",
            "tts": "voice: {auto_tts: true}",
        }.items():
            routes = routes_of(config(LOCAL + text, True))
            self.assertEqual([route.key for route in further_than_main(routes)], [key])


class OddSettings(unittest.TestCase):
    def test_no_shape_of_any_setting_raises(self):
        sections = "model auxiliary delegation providers custom_providers fallback_providers"
        sections += " moa stt tts platforms curator"
        sections += " mcp_servers approvals hooks plugins platform_toolsets memory toolsets"
        keys = [
            "default",
            "provider",
            "model",
            "name",
            "base_url",
            "mode",
            "deny",
            "enabled",
            3,
            None,
        ]
        scalars = [None, True, 0, 1.5, "", "main", "custom:", "http://[", "http://localhost"]
        dice = random.Random(0)

        def value(depth):
            kind = dice.randrange(4 if depth else 1)
            if kind == 1:
                return [value(depth - 1) for _ in range(2)]
            if kind > 1:
                return {key: value(depth - 1) for key in dice.sample(keys, 3)}
            return dice.choice(scalars)

        for _ in range(150 * ROUNDS):
            odd = Config(Path("config.yaml"), {key: value(3) for key in sections.split()})
            with naming(odd.settings):
                self.assertEqual(routes_of(odd)[0].role, "main")
                self.assertTrue(all(each.name for each in mcp_servers(odd)))
                shown = [text for fact in config_facts(odd) for text in fact.shown.values()]
                self.assertTrue(all(isinstance(text, str) for text in shown))
