import io
import os
import sys
from contextlib import redirect_stderr
from unittest.mock import patch

from tests.support import PROJECT, Case

with patch.object(sys, "path", [str(PROJECT / "tools"), *sys.path]):
    import upstream_check
    import upstream_home


class UpstreamCheck(Case):
    def verdicts(self, theirs, ours):
        return [line.split()[0] for line in upstream_check.compare(theirs, ours)]

    def test_only_rounding_is_forgiven(self):
        theirs = {"close": 0.1 + 0.2, "cent": 0.31, "count": 3, "unknown": 0.0}
        ours = {"close": lambda: 0.3, "cent": lambda: 0.3, "count": lambda: 4}
        ours["unknown"] = lambda: None
        self.assertEqual(self.verdicts(theirs, ours), ["ok", "DIFFERS", "DIFFERS", "DIFFERS"])

    def test_a_figure_that_the_portal_cannot_give_differs(self):
        self.assertEqual(
            self.verdicts({"a": None, "b": 1}, {"a": lambda: {}["x"]}), ["DIFFERS"] * 2
        )

    def test_it_reads_the_portals_own_answers(self):
        self.home.session("a", input_tokens=7)
        self.home.write("memories/MEMORY.md", "ab\n§\ncd")
        ours = upstream_check.our_figures(self.portal().json, "default")
        theirs = {"sessions": 1, "input_tokens": 7, "memory": [2, 7], "messages": 1}
        self.assertEqual(self.verdicts(theirs, ours), ["ok", "ok", "ok", "DIFFERS"])

    def test_the_release_gets_none_of_the_callers_keys(self):
        with patch.dict(os.environ, OPENAI_API_KEY="k", HERMES_HOME="/real", HTTPS_PROXY="p"):
            env = upstream_check.Scratch(self.tmp).env()
        self.assertFalse({"OPENAI_API_KEY", "HTTPS_PROXY"} & env.keys())
        self.assertEqual(env["HERMES_HOME"], str(self.tmp / ".hermes"))

    def test_the_hook_refuses_connections_and_look_ups(self):
        for event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
            self.assertRaises(OSError, upstream_home.refuse_network, event, ())
        self.assertIsNone(upstream_home.refuse_network("open", ()))

    def test_a_check_that_cannot_run_exits_2_with_the_cause(self):
        with redirect_stderr(io.StringIO()) as said:
            self.assertEqual(upstream_check.main(["--python", str(self.tmp / "none")]), 2)
            with self.assertRaises(SystemExit) as stopped:
                upstream_check.main(["1.0; other"])
        self.assertEqual(stopped.exception.code, 2)
        self.assertIn("finding hermes-agent failed", said.getvalue())
        self.assertIn("must be a version", said.getvalue())
