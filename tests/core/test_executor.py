import os
import subprocess
import sys
from unittest.mock import patch

from hermes.core import Runtime, Skill, SkillResult, build_argv, run_skill
from tests.core.runner_case import RunnerCase, manifest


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
        self.assertIn("null byte", result.stderr)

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

    def test_a_timeout_ends_the_whole_process_group(self):
        os.mkfifo(ready := self.tmp / "ready")
        self.stubborn_skill(ready)

        class Started(subprocess.Popen):
            """Starts the clock only once the skill's child is there to be ended."""

            def __init__(self, *arguments, **options):
                super().__init__(*arguments, **options)
                ready.read_text()

        with patch("subprocess.Popen", Started):
            result = self.run_it("hang", timeout=0.01)
        self.assertEqual(result, SkillResult("hang", "", "timeout", -1))
        self.assert_its_child_was_ended()
