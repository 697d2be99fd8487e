"""The prompt as a process: from a pipe, under signals, and mistaken for the agent."""

import os
import re
import signal
import subprocess
import sys
import unittest
from unittest import mock

from hermes.core import executor
from hermes.core.runtime import Runtime
from tests.core.runner_case import RunnerCase
from tests.support import ON_WINDOWS, PROJECT

SHELL = "hermes.cli.shell"
needs_signals = unittest.skipIf(ON_WINDOWS, "Windows cannot send a signal to one process")


class Prompt(RunnerCase):
    def test_a_skill_does_not_swallow_the_rest_of_a_pipe(self):
        self.skill("greedy", "import sys\nprint(repr(sys.stdin.read()))")
        script = "\ufeffrun greedy\r\n" + "\n" * 20_000 + "oops\nrun greedy\nquit\nrun greedy\n"
        done = self.run_module(SHELL, "--root", self.home.path, stdin=script)
        ran = ["''", "return code: 0"]
        mistake = "error: unknown command 'oops'; type 'help' for the commands"
        self.assertEqual((done.returncode, done.stdout.splitlines()), (0, [*ran, mistake, *ran]))

    def test_a_profile_beats_the_root(self):
        self.skill()
        path = self.home.write(
            "profiles/p.json", {"name": "p", "skills_dir": "skills", "timeout": 7}
        )
        done = self.run_module(SHELL, "--root", self.tmp, "--profile", path, stdin="skills\nhelp\n")
        self.assertRegex(done.stdout, r"(?s)\necho .*\(now 7\)")

    def test_a_profile_that_cannot_be_loaded_exits_1(self):
        done = self.run_module(SHELL, "--profile", self.tmp / "absent.json")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "^error: .*absent.json: (no such file|file not found)")

    def test_a_pipe_carries_utf_8_both_ways(self):
        self.skill()
        self.env["PYTHONIOENCODING"] = "cp1252"
        done = self.run_module(SHELL, "--root", self.home.path, stdin="run echo --a 日本\n")
        self.assertEqual(done.stdout, "['--a', '日本']\nreturn code: 0\n")

    @unittest.skipIf(ON_WINDOWS, "Windows has no termios")
    def test_on_a_terminal_a_skill_cannot_leave_typing_invisible(self):
        import termios

        self.skill("rude", "import tty\ntty.setcbreak(0)\nprint('switched off')")
        keyboard, terminal = os.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        command = [sys.executable, "-um", SHELL, "--root", self.home.path]
        pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=PROJECT, **pipes) as prompt:
            os.write(keyboard, b"run rude\n")
            self.assertTrue(any("hermes> switched off" in line for line in prompt.stdout))
            os.write(keyboard, b"exit\n")
            prompt.communicate(timeout=60)
        self.assertTrue(termios.tcgetattr(terminal)[3] & termios.ECHO)

    def signalled(self, number):
        """Signal the prompt while a skill runs; then its status, and what it printed."""
        self.stubborn_skill()
        with subprocess.Popen(
            [sys.executable, "-m", SHELL, "--root", self.home.path],
            cwd=PROJECT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # ignored in background jobs
        ) as prompt:
            print("run hang\nskills", file=prompt.stdin, flush=True)
            self.wait_until_it_runs()
            prompt.send_signal(number)
            said = prompt.communicate(timeout=60)[0]
        self.assert_it_was_ended()
        return prompt.returncode, said

    @needs_signals
    def test_ctrl_c_ends_the_skill_and_not_the_prompt(self):
        status, said = self.signalled(signal.SIGINT)
        self.assertEqual((status, said.split()[:3]), (0, ["NAME", "BOX", "TITLE"]))

    @needs_signals
    def test_a_hang_up_ends_both(self):
        self.assertEqual(self.signalled(signal.SIGHUP), (129, ""))


class Namesake(RunnerCase):
    def launcher(self, folder, text):
        path = self.home.write(f"{folder}/hermes{'.EXE' if ON_WINDOWS else ''}", text)
        path.chmod(0o755)
        return path

    def test_the_agents_arguments_lead_to_the_agent(self):
        ours = self.launcher("ours", "from hermes.cli.shell import main")
        agent = self.launcher("agent", "from hermes_cli.main import main")
        self.env["PATH"] = f"{ours.parent}{os.pathsep}{agent.parent}"
        self.env["PATHEXT"] = ".EXE"
        for words in (["gateway", "start"], ["-p", "coder", "chat"], ["--profile", "coder"]):
            done = self.run_module(SHELL, *words)
            self.assertEqual((done.returncode, done.stdout), (2, ""), words)
            self.assertIn("not Hermes Agent", done.stderr)
            line = [str(agent), *words]
            if ON_WINDOWS:
                line = ["&", *(f"'{word}'" for word in line)]
            self.assertIn(" ".join(line), done.stderr)

    def test_with_no_agent_it_says_so(self):
        self.env["PATH"] = str(self.tmp)
        done = self.run_module(SHELL, "setup")
        self.assertEqual(done.returncode, 2)
        self.assertIn("was not found on the PATH", done.stderr)
        self.assertEqual(self.run_module(SHELL, "--profile", "coder").returncode, 1)


class Manual(RunnerCase):
    def test_the_example_does_what_the_page_says(self):
        page = (PROJECT / "hermes/docs/writing-a-skill.md").read_text("utf-8")
        for name, content in re.findall(r"Save this as `(.+?)`:\n\n```\w+\n(.*?)```", page, re.S):
            self.home.write(name, content)
        *_, transcript, program = re.findall(r"```\w+\n(.*?)```", page, re.S)
        typed = "".join(re.findall(r"^hermes> (.*\n)", transcript, re.M))
        opening = re.search(r"with `hermes-portal (shell .*?)`", page)[1].split()

        def output(*words, stdin=""):
            env = self.process_env() | {"PYTHONPATH": str(PROJECT)}
            command = [sys.executable, *words]
            return subprocess.check_output(
                command, input=stdin, cwd=self.home.path, env=env, text=True
            )

        answers = re.sub(r"(?m)^hermes> .*\n", "", transcript)
        self.assertIn("HELLO, ADA!", answers)
        self.assertEqual(output("-m", "hermes.portal", *opening, stdin=typed), answers)
        self.assertEqual(output("-c", program), program.rpartition("# ")[2])


class RunOnce(RunnerCase):
    def run_once(self, script, *words):
        self.skill("one", script)
        return self.run_module("hermes.portal", "run", "--root", self.home.path, "one", *words)

    def test_it_exits_with_the_skills_code_and_passes_words_on(self):
        done = self.run_once(
            "import sys; print(sys.argv[1:]); sys.exit(3)", "--a", "1", "--", "b", "-c"
        )
        self.assertEqual((done.returncode, done.stdout), (3, "['--a', '1', 'b', '-c']\n"))

    def test_a_timeout_keeps_the_output(self):
        self.skill(
            "slow",
            "import sys; print('a'); print('b', file=sys.stderr); __import__('time').sleep(99)",
        )
        done = self.run_module(SHELL, "--root", self.home.path, stdin="run slow --timeout 5\n")
        self.assertEqual(done.stdout, "a\nb\ntimeout\nreturn code: -1\n")

    @needs_signals
    def test_a_hang_up_does_not_read_as_a_timeout(self):
        self.skill("hup", "import os, signal; os.kill(os.getpid(), signal.SIGHUP)")
        self.assertEqual(Runtime(self.home.path).run("hup").returncode, 129)

    def test_long_output_is_bounded_and_says_so(self):
        self.skill("long", "print('a' * 999 + 'z', end='')")
        with mock.patch.object(executor, "MAX_OUTPUT_BYTES", 4):
            said = Runtime(self.home.path).run("long").stdout
        self.assertEqual(said, "aa\n[996 bytes of output are left out here]\naz")
