import random
import unittest
from pathlib import Path

from hermes.core import yaml_subset
from hermes.portal.domains.agents.config_facts import config_facts
from hermes.portal.readers.agents.routing import (
    SIDE_TASKS,
    further_than_main,
    mcp_servers,
    routes_of,
)
from hermes.portal.readers.config import Config
from tests.fuzzing import ROUNDS, naming

LOCAL = "model: {default: m1, provider: custom, base_url: 'http://localhost:8080/v1'}\n"


def config(text):
    return Config(Path("config.yaml"), yaml_subset.load(text) or {})


def reaches(text):
    return {route.key: route.reach for route in routes_of(config(text))}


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
    def test_side_tasks(self):
        text = (
            f"{LOCAL}auxiliary:\n  transient_retries: 2\n  vision: {{provider: gemini}}\n"
            "  compression: {provider: main}\n  curator: {provider: auto, model: ''}\n"
        )
        self.assertEqual(
            reaches(text),
            {
                "model": "local",
                "auxiliary.vision": "remote",
                "auxiliary.compression": "local",
                "auxiliary.curator": "automatic",
                "auxiliary": "automatic",
            },
        )
        self.assertEqual(leaving(text), ["auxiliary.vision", "auxiliary.curator", "auxiliary"])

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


class OddSettings(unittest.TestCase):
    def test_no_shape_of_any_setting_raises(self):
        sections = "model auxiliary delegation providers custom_providers fallback_providers"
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
