"""The layout of the code, and the manual's hold on it."""

import ast
import graphlib
import re
import subprocess
import sys
import unittest

from hermes.portal import cli
from hermes.portal.pages import activity, attention, search
from hermes.portal.server.routes import ROUTES
from tests.support import PROJECT, Case

LAYERS = ["text", "model", "query", "sources", "store", "state", "taxonomy", "domains", "doctor"]
LAYERS += ["pages", "render", "server", "demo", "check", "cli", "__main__"]
COMMON = ("", "base", "parts", "shared")  # in `domains`, beside the subjects
DOCS = PROJECT / "hermes" / "docs"


def imports():
    """Each module of the package, with those that it imports anywhere in its text."""
    paths = {
        ".".join(path.relative_to(PROJECT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (PROJECT / "hermes").rglob("*.py")
    }
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in run_time_nodes(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found[name].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                found[name].update(each if each in paths else node.module for each in members)
    found["hermes.portal.server"].remove("hermes.portal.cli")  # the entry point, when it is called
    return found


def run_time_nodes(node):
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from run_time_nodes(child)


def part(module, depth):
    return "".join(module.split(".")[depth : depth + 1])


class Imports(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.graph = imports()
        cls.pairs = [(name, used) for name, own in cls.graph.items() for used in own]

    def test_only_the_standard_library_is_used(self):
        self.assertEqual(
            {part(used, 0) for _, used in self.pairs} - sys.stdlib_module_names, {"hermes"}
        )

    def test_they_point_up_the_layers_and_never_in_a_circle(self):
        graphlib.TopologicalSorter(self.graph).prepare()
        for name, used in self.pairs:
            if used.startswith("hermes.portal."):
                self.assertEqual(part(name, 1), "portal", f"{name} imports {used}")
                self.assertGreaterEqual(
                    *(LAYERS.index(part(e, 2)) for e in (name, used)), f"{name}: {used}"
                )

    def test_the_command_starts_without_any_domain_or_page(self):
        script = "import sys, hermes.portal.cli; print(*sys.modules)"
        loaded = subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT, text=True)
        late = re.findall(r"hermes\.portal\.(?:domains|pages)\.(\w+)|(markdown)", loaded)
        self.assertLessEqual({"".join(names) for names in late}, {*COMMON, "domain"})

    def within_domains(self):
        prefix = "hermes.portal.domains."
        return [pair for pair in self.pairs if all(name.startswith(prefix) for name in pair)]

    def test_a_domain_imports_only_the_reader_of_another(self):
        for name, used in self.within_domains():
            if part(used, 3) not in (part(name, 3), *COMMON):
                self.assertEqual(part(used, 4), "reader", f"{name} imports {used}")

    def test_domains_form_no_circle(self):
        # Importing a reader runs its package's adapter too, so views count as well.
        subjects = graphlib.TopologicalSorter()
        for name, used in self.within_domains():
            if part(name, 3) != part(used, 3):
                subjects.add(part(name, 3), part(used, 3))
        self.assertIn("cron", list(subjects.static_order()))

    def test_a_reader_imports_no_view(self):
        for name, used in self.within_domains():
            if part(name, 4) == "reader":
                self.assertEqual(part(used, 4), "reader", f"{name} imports {used}")

    def test_sql_stands_only_in_readers(self):
        sql = re.compile(r"\b(SELECT|PRAGMA|WHERE|ORDER BY) |\bdb\.(all|value|select)\(")
        portal = PROJECT / "hermes" / "portal"
        for path in portal.rglob("*.py"):
            folders = set(path.relative_to(portal).with_suffix("").parts)
            if not folders & {"sources", "store", "reader", "demo"}:
                self.assertIsNone(sql.search(path.read_text("utf-8")), path)

    def test_only_the_job_runner_starts_background_work(self):
        sources = (PROJECT / "hermes" / "portal").rglob("*.py")
        starters = [e.name for e in sources if re.search(r"\bThread\(", e.read_text("utf-8"))]
        self.assertEqual(starters, ["background.py"])


class Patterns(unittest.TestCase):
    def test_no_group_repeats_possessively(self):
        # Python 3.11.2, which Debian 12 ships, mismatches these; an atomic group does the same.
        possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[0-9,]+\})\+")
        sources = (PROJECT / "hermes").rglob("*.py")
        self.assertEqual([e.name for e in sources if possessive.search(e.read_text("utf-8"))], [])


class Manual(Case):
    def assert_documented(self, page, names):
        text = (DOCS / f"{page}.md").read_text(encoding="utf-8")
        quoted = " ".join(re.findall("`([^`]+)`", text.replace("```", "")))
        lacking = [each for each in names if not re.search(rf"(?<![\w-]){each}(?![\w-])", quoted)]
        self.assertEqual(lacking, [], f"{page}.md")

    def test_every_flag_and_command(self):
        parsers = [cli.parser_for(each) for each in ("", "get", "check", "digest", "doctor")]
        flags = {flag for each in parsers for flag in re.findall(r"--[a-z-]+", each.format_usage())}
        self.assert_documented("cli", [*flags, *cli.COMMANDS])

    def test_every_route_and_filter(self):
        self.assert_documented("http", [each.split()[1] for each in ROUTES])
        self.assert_documented("search", [each.key for each in search.FILTERS])
        self.assert_documented("attention", [each.key for each in attention.FILTERS])
        self.assert_documented("activity", [each.key for each in activity.FILTERS])
        for domain in self.portal().registry:
            self.assert_documented(domain.key, [each.key for each in domain.filters])

    def test_every_page_is_listed_and_served_with_working_links(self):
        portal, names = self.portal(), {path.stem for path in DOCS.glob("*.md")}
        listed = re.findall(r"([\w-]+)\.md\)", (DOCS / "index.md").read_text("utf-8"))
        self.assertEqual(names - set(listed), {"index"})
        for name in names:
            self.assertNotRegex(
                portal.text(f"/docs/{name}"), r"\w \((/[\w/]+|[\w-]+\.md)\)|<br>", name
            )
