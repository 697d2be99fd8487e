import io
import random
from contextlib import redirect_stdout
from unittest.mock import patch

from hermes.cli.commands import Mistake, obey, parse_flags
from hermes.cli.shell import completions
from hermes.core import Runtime, SkillResult
from tests.core.runner_case import RunnerCase


class Lines(RunnerCase):
    def setUp(self):
        super().setUp()
        self.skill(args={"n": [1, 2], "text": "a b"}, title="Echo\x1b[2J", description="Says it.")

    def say(self, line):
        with redirect_stdout(io.StringIO()) as said:
            obey(Runtime(self.home.path), line, share_streams=False)
        return said.getvalue()

    def test_flags(self):
        words = ["--a", "1", "--b=-2", "--c", "--d", "x", "--d=y", "--e=", "--f", ""]
        expected = {"a": "1", "b": "-2", "c": True, "d": ["x", "y"], "e": "", "f": ""}
        self.assertEqual(parse_flags(words), expected)

    def test_the_table_cannot_drive_the_terminal(self):
        lines = ["NAME  BOX  TITLE", "----  ---  -----------", r"echo  x    Echo\x1b[2J"]
        self.assertEqual(self.say("skills").splitlines(), lines)

    def test_help_for_a_skill(self):
        said = self.say("help echo")
        self.assertIn("Says it.\n", said)
        self.assertIn("default flags: --n 1 --n 2 --text 'a b'\n", said)

    def test_timeout_limits_the_run_and_is_not_passed_on(self):
        with patch("hermes.cli.commands.execute", return_value=SkillResult("", "", "", 0)) as run:
            self.say("run echo --timeout 5 --n 3")
        self.assertEqual(run.call_args.args[2:4], ({"n": "3"}, 5))

    def test_on_windows_a_path_keeps_its_backslashes(self):
        execute = patch("hermes.cli.commands.execute", return_value=SkillResult("", "", "", 0))
        with execute as run, patch("sys.platform", "win32"):
            self.say(r'run echo --a C:\Users\me --b "D:\My notes\"')
        self.assertEqual(run.call_args.args[2], {"a": r"C:\Users\me", "b": "D:\\My notes\\"})

    def test_a_failure_shows_both_streams(self):
        self.skill("loud", "print('out')\nraise SystemExit('why')")
        self.skill("quiet", "print('out')\nraise SystemExit(4)")
        self.assertEqual(self.say("run loud"), "out\nwhy\nreturn code: 1\n")
        self.assertEqual(self.say("run quiet"), "out\nreturn code: 4\n")

    def test_each_mistake_says_how_to_put_it_right(self):
        for line, advice in {
            "skils": "did you mean 'skills'",
            "echo": "did you mean 'run echo'",
            "run ecko": "did you mean 'echo'",
            "help zzz": "there are: echo",
            "run": "run needs a skill",
            "run echo 'open": "no closing quotation",
            "run echo --n -1": "--key=value",
            "run echo --text a b": "quote a value",
            "run echo --timeout": "positive number",
            "run echo --timeout nan": "positive number",
        }.items():
            with self.subTest(line), self.assertRaisesRegex(Mistake, advice):
                self.say(line)

    def test_any_line_is_obeyed_or_is_a_mistake(self):
        chance, outcomes = random.Random(7), set()
        words = [
            "echo",
            "--timeout",
            "--",
            "--=",
            "--a=",
            "'",
            "\\",
            "1e999",
            "5",
            "\0",
            "\udcff",
            "#",
        ]
        with patch("hermes.cli.commands.execute", return_value=SkillResult("", "", "", 0)):
            for _ in range(300):
                opening = chance.choice(["run echo", "run", "help", "skills", ""])
                try:
                    self.say(" ".join([opening, *chance.choices(words, k=chance.randrange(4))]))
                    outcomes.add("obeyed")
                except Mistake:
                    outcomes.add("mistake")
        self.assertEqual(outcomes, {"obeyed", "mistake"})

    def test_completion(self):
        skills = Runtime(self.home.path).skills
        for (before, begun), expected in {
            ("", "sk"): ["skills "],
            ("run ", "e"): ["echo "],
            ("run echo ", "--t"): ["--text ", "--timeout "],
            ("run echo --text 'a ", ""): [],
        }.items():
            self.assertEqual(completions(skills, before, begun), expected)
