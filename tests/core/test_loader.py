import json
import os
import random

import hermes.core
from hermes.core import Runtime, Skill, SkillRegistry, load_profile, load_skills
from tests.core.runner_case import RunnerCase, manifest
from tests.support import ON_WINDOWS, PROJECT


class Manifests(RunnerCase):
    def load(self, folder=None):
        skills, said = self.warned(lambda: load_skills(folder or self.skills))
        return [each.name for each in skills], said

    def test_the_package_exports_eight_names(self):
        names = (
            "Runtime Skill SkillRegistry SkillResult build_argv load_profile load_skills run_skill"
        )
        exported = [getattr(hermes.core, name).__name__ for name in hermes.core.__all__]
        self.assertEqual(exported, names.split())

    def test_each_fault_is_named(self):
        faults = [("name", each) for each in ("", ".", "..", "a/b", "a\\b", "a\0", 5)]
        faults += [("entrypoint", each) for each in ("", "/x.py", "a/../../x", "C:x", "a\\x")]
        faults += [("args", each) for each in ([], {"a": None}, {"a": [[1]]}, {"--": 1})]
        faults += [("title", None), ("tags", "a"), ("related", [1])]
        for key, value in faults:
            with self.subTest(key=key, value=value), self.assertRaisesRegex(ValueError, f"^{key}"):
                Skill.from_dict(manifest("a") | {key: value})
        with self.assertRaisesRegex(ValueError, "missing required fields: title, description"):
            Skill.from_dict({"name": "a"})

    def test_one_bad_manifest_is_one_warning_line(self):
        bad = {
            "big": (" " * 1_000_001, "larger than the limit"),
            "cut": ('{"name":', "invalid JSON"),
            "deep": ("[" * 200_000, "nested too deeply"),
            "latin": (b'{"name": "caf\xe9"}', "not UTF-8"),
            "list\x9b2J" if ON_WINDOWS else "list\n\x1b[2J": ("[]", "must be a JSON object"),
        }
        for folder, (content, _) in bad.items():
            self.home.write(f"skills/{folder}/skill.json", content)
        self.skill("good", unknown_key=1)
        self.home.write("skills/notes/README.md", "")
        self.home.write("skills/file.txt", "")
        names, said = self.load()
        self.assertEqual(names, ["good"])
        for line, (_, cause) in zip(said, bad.values(), strict=True):
            self.assertRegex(line, f"^warning: [^\x1b\x9b]*skill.json: .*{cause}")

    def test_a_pipe_in_a_manifests_place_does_not_hang(self):
        (self.skills / "a").mkdir(parents=True)
        os.mkfifo(self.skills / "a/skill.json")
        self.assertIn("not a regular file", self.load()[1][0])

    def test_manifests_as_editors_save_them(self):
        for name, codec in (("a", "utf-8-sig"), ("b", "utf-16")):
            text = json.dumps(manifest(name, title="Café"), indent=2, ensure_ascii=False)
            self.home.write(f"skills/{name}/skill.json", text.replace("\n", "\r\n").encode(codec))
        self.assertEqual([each.title for each in load_skills(self.skills)], ["Café", "Café"])

    def test_a_damaged_manifest_loads_or_warns(self):
        chance, whole = random.Random(11), json.dumps(manifest("a", args={"n": [1]})).encode()
        for _ in range(200):
            damaged = bytearray(whole)
            damaged[chance.randrange(len(whole))] = chance.randrange(256)
            self.home.write("skills/a/skill.json", bytes(damaged))
            names, said = self.load()
            self.assertEqual(len(said), 0 if names == ["a"] else 1, damaged)

    def test_a_repeated_name_warns_and_keeps_the_first(self):
        self.skill("a", title="first")
        self.skill("b", name="a", title="second")
        runtime, said = self.warned(lambda: Runtime(self.home.path))
        self.assertEqual([each.title for each in runtime.skills.list()], ["first"])
        self.assertRegex("\n".join(said), "does not match its directory.*\n.*already registered")

    def test_a_missing_folder_suggests_one_nearby(self):
        self.skill()
        names, said = self.load(self.tmp / "skills")
        self.assertEqual(names, [])
        self.assertIn(f"skills_dir={str(self.skills)!r}", said[0])


class Registry(RunnerCase):
    def test_lists_are_sorted_and_mistakes_raise(self):
        registry = SkillRegistry()
        for name, box in (("c", "dev"), ("a", "dev"), ("b", "Dev")):
            registry.register(Skill.from_dict(manifest(name, primary_box=box)))
        self.assertEqual((registry.names(), len(registry)), (["a", "b", "c"], 3))
        self.assertEqual([each.name for each in registry.by_box("dev")], ["a", "c"])
        self.assertNotIn("d", registry)
        self.assertRaises(KeyError, registry.get, "d")
        self.assertRaises(ValueError, registry.register, registry.get("a"))


class Profiles(RunnerCase):
    def test_the_default_profile_holds_the_example(self):
        runtime = Runtime.from_profile(PROJECT / "hermes/profiles/default.json")
        self.assertEqual((runtime.root, runtime.timeout), (PROJECT / "hermes", 60))
        lines = runtime.run("example_skill", input="-ab").stdout.splitlines()
        self.assertEqual(lines, ["input: -ab", "upper: -AB", "reversed: ba-", "length: 3"])
        self.assertEqual(runtime.run("example_skill", input=None).returncode, 2)

    def test_the_timeout_is_optional(self):
        path = self.home.write("profiles/p.json", {"name": "p", "skills_dir": "s", "other": 1})
        self.assertEqual(load_profile(path), {"name": "p", "skills_dir": "s", "timeout": 60})

    def test_a_bad_profile_names_its_fault(self):
        for key, value in (
            ("name", None),
            ("skills_dir", 1),
            *(("timeout", x) for x in (0, True, 1.5)),
        ):
            path = self.home.write("p.json", {"name": "p", "skills_dir": "s", key: value})
            with self.subTest(value=value), self.assertRaisesRegex(ValueError, f"p.json: {key}"):
                load_profile(path)
        self.assertRaises(OSError, load_profile, self.tmp / "absent.json")
