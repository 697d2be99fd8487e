"""The manual's table of findings has every kind that the source can raise, and no other."""

import ast
import re
from collections import defaultdict
from itertools import chain, pairwise

from hermes.portal.domains.agents.views import tasks
from hermes.portal.domains.cron.reader.scheduler import PROBLEMS
from hermes.portal.domains.cron.views import jobs
from hermes.portal.domains.logs import findings as log_findings
from hermes.portal.domains.logs import troubles
from hermes.portal.pages.activity import problems
from hermes.portal.pages.attention import SEVERITIES
from tests.support import PROJECT, Case

ROW = re.compile(r"^\| `(\w+)` \| ([^|]+) \| ([^|]+) \| ([^|]+) \|$", re.M)
KIND = re.compile(r"'\w+_\w+(?<!_at)'")  # and not a column of times beside the column "error"
# The modules that work a kind out, and how each one writes it. `kinds_in_tables` has their kinds.
WORKED_OUT = {
    "cron/findings.py": {"f'cron_{kind}'"},
    "views/tasks.py": {"f'task_{words.state}'"},
    "logs/findings.py": {"trouble.kind", "run.kind"},
    "activity/problems.py": {"wording.finding"},
    "health/findings.py": {"kind"},
    "memory/findings.py": {"trouble.kind"},
}


def documented():
    text = (PROJECT / "hermes/docs/attention.md").read_text(encoding="utf-8")
    return [(kind, set(re.split(", | or ", severity))) for kind, severity, *_ in ROW.findall(text)]


def branches(node):
    return [*branches(node.body), *branches(node.orelse)] if isinstance(node, ast.IfExp) else [node]


def is_severity(node):
    words = {ast.unparse(branch).strip("'") for branch in branches(node)}
    return words <= {*SEVERITIES, "severity"}


def kinds_and_severities(node):
    """The expressions of both, wherever a finding is made, prepared or changed."""
    if isinstance(node, ast.Call):
        name, named = ast.unparse(node.func), {word.arg: word.value for word in node.keywords}
        if name in ("Finding", "Trouble") and len(node.args) > 2:
            yield node.args[:2]
        if name == "replace" and "kind" in named and named.keys() & {"severity", "title"}:
            yield named["kind"], named.get("severity", node)
    for kind, severity in pairwise(getattr(node, "elts", None) or getattr(node, "args", ())):
        if KIND.fullmatch(ast.unparse(kind)) and is_severity(severity):
            yield kind, severity


def kinds_in_tables():
    for name in (*PROBLEMS, *jobs._WARNINGS, "missing_skill", "removed"):
        yield f"cron_{name}", None
    yield from ((f"task_{words.state}", words.severity) for words in tasks.WORDS.values())
    yield from ((kind, "warning") for kind in log_findings._LEADS)
    for trouble in troubles._TROUBLES:
        yield trouble.kind, "error" if trouble.is_logged_once else "warning"
    yield from ((wording.finding, "warning") for wording in problems._WORDING.values())


class Kinds(Case):
    def raised(self):
        """Each kind in the source, with the severities that are written beside it."""
        found = defaultdict(set)
        for kind, severity in kinds_in_tables():
            found[kind].add(severity)
        for path in (PROJECT / "hermes/portal").rglob("*.py"):
            tree = ast.parse(path.read_text(encoding="utf-8"))
            nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Tuple))
            for kinds, severities in chain.from_iterable(map(kinds_and_severities, nodes)):
                written = {getattr(node, "value", None) for node in branches(severities)}
                for node in branches(kinds):
                    if not isinstance(node, ast.Constant):
                        known = WORKED_OUT.get("/".join(path.parts[-2:]), ())
                        self.assertIn(ast.unparse(node), known, f"{path} has a new source of kinds")
                    else:
                        found[node.value] |= written if node is kinds else set()
        return {kind: severities & {*SEVERITIES} for kind, severities in found.items() if kind}

    def test_the_table_and_the_source_have_the_same_kinds(self):
        self.assertCountEqual([kind for kind, _ in documented()], self.raised())

    def test_the_table_has_each_severity(self):
        table, raised = dict(documented()), self.raised()
        for finding in self.demo().findings():
            raised[finding["values"]["kind"]].add(finding["values"]["severity"])
        for kind, severities in raised.items():
            self.assertLessEqual(severities, table[kind], kind)
            self.assertLessEqual(table[kind], {*SEVERITIES}, kind)
