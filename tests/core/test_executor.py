import os
import subprocess
import sys
import unittest
from unittest.mock import patch

from hermes.core import Runtime, Skill, SkillResult, build_argv, run_skill
from tests.core.runner_case import STUBBORN, RunnerCase, manifest
from tests.support import UNDER_WINE


class Flags(RunnerCase):
    def test_overrides_replace_or_follow_the_manifest(self):
        skill = Skill.from_dict(manifest("a", args={"--n": 1, "on": True, "off": False, "x": "y"}))
        argv = build_argv(skill, "m.py", {"dry_run": (0, "a b"), "n": 2.5, "-x": None})
        flags = ["--n", "2.5", "--on", "--dry_run", "0", "--dry_run", "a b"]
        self.assertEqual(argv, [sys.executable, "m.py", *flags])

    def test_no_shell_reads_a_value(self):
        self.skill()
        result = Runtime(self.home.path).run("echo", text="$(echo hi); * | x")
        self.assertEqual(result.stdout, "['--text', '$(echo hi); * | x']\n")

    def test_flags_may_have_the_names_of_parameters(self):
        self.skill()
        runtime = Runtime(self.home.path)
        flags = {"skill": "a", "skill_name": "b", "skills_root": "c", "self": "d"}
        expected = f"{[word for key, value in flags.items() for word in (f'--{key}', value)]}\n"
        self.assertEqual(runtime.run("echo", timeout=30, **flags).stdout, expected)
        self.assertEqual(
            run_skill(runtime.skills.get("echo"), self.skills, **flags).stdout, expected
        )

    def test_parameters_may_still_be_given_by_name(self):
        self.skill()
        runtime = Runtime(root=self.home.path)
        self.assertEqual(runtime.run(skill_name="echo").stdout, "[]\n")
        result = run_skill(skill=runtime.skills.get("echo"), skills_root=self.skills)
        self.assertEqual(result.stdout, "[]\n")
        self.assertRaises(KeyError, runtime.run, "nope")


class Runs(RunnerCase):
    def run_it(self, name="echo", **flags):
        return Runtime(self.home.path).run(name, **flags)

    def test_failure_and_bad_bytes_are_returned(self):
        self.skill(
            script="import os\nos.write(1, b'a\\xff\\r\\n')\nos.write(2, b'no')\nos._exit(3)"
        )
        result = self.run_it()
        self.assertEqual((result, result.ok), (SkillResult("echo", "a\ufffd\n", "no", 3), False))

    def test_a_missing_entrypoint_is_127(self):
        self.skill().unlink()
        self.assertEqual(self.run_it().returncode, 127)

    def test_a_value_that_cannot_be_passed_is_126(self):
        self.skill()
        result = self.run_it(text="a\0b")
        self.assertEqual(result.returncode, 126)
        self.assertIn("embedded null", result.stderr)

    def test_a_link_may_not_leave_the_folder(self):
        outside, script = self.skill("other"), self.skill()
        script.unlink()
        script.symlink_to(outside)
        result = self.run_it()
        self.assertEqual((result.returncode, result.stdout), (126, ""))
        self.assertIn("leaves the skill's folder", result.stderr)

    def test_a_linked_skill_folder_runs(self):
        folder = self.skill().parent
        folder.symlink_to(folder.rename(self.tmp / "kept elsewhere"))
        self.assertEqual(self.run_it().stdout, "[]\n")

    def test_a_skill_built_in_code_is_checked_too(self):
        self.skill("other")
        skill = Skill(**manifest("echo", entrypoint="../other/main.py"))
        self.assertEqual(run_skill(skill, self.skills).returncode, 126)

    def test_any_text_can_be_printed_whatever_the_systems_encoding(self):
        self.skill()
        with patch.dict(os.environ, PYTHONIOENCODING="cp1252"):
            self.assertEqual(self.run_it(text="é 日本").stdout, "['--text', 'é 日本']\n")

    def test_a_timeout_ends_the_skill(self):
        self.stubborn_skill(STUBBORN)
        self.time_it_out()

    @unittest.skipIf(UNDER_WINE, "Wine's taskkill cannot end a process's children")
    def test_a_timeout_ends_its_children_too(self):
        self.stubborn_skill()
        self.time_it_out()

    def time_it_out(self):
        popen = subprocess.Popen

        def start(command, **options):
            """Starts the clock only once there is something to be ended."""
            process = popen(command, **options)
            if command[0] == sys.executable:
                self.wait_until_it_runs()
            return process

        with patch("subprocess.Popen", start):
            result = self.run_it("hang", timeout=0.01)
        self.assertEqual(result, SkillResult("hang", "", "timeout", -1))
        self.assert_it_was_ended()
