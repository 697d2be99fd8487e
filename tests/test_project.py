"""The layout of the code, and the manual's hold on it."""

import ast
import graphlib
import re
import sys
import unittest

from hermes.portal import cli
from hermes.portal.pages import activity, attention, search
from hermes.portal.server.routes import ROUTES
from tests.support import PROJECT, Case

LAYERS = ["text", "paging", "model", "query", "sources", "readers", "fts", "state", "taxonomy"]
LAYERS += ["domains", "doctor", "pages", "render", "server", "demo", "check"]
LAYERS += ["check_against", "cli", "__main__"]
DOCS = PROJECT / "hermes" / "docs"


def imports():
    """Each module of the package, with those that it imports anywhere in its text."""
    paths = {
        ".".join(path.relative_to(PROJECT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (PROJECT / "hermes").rglob("*.py")
    }
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found[name].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                found[name].update(each if each in paths else node.module for each in members)
    found["hermes.portal.server"].remove("hermes.portal.cli")  # the entry point, when it is called
    return found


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

    def test_adapters_never_import_each_other(self):
        for name, used in self.pairs:
            if all(each.startswith("hermes.portal.domains.") for each in (name, used)):
                self.assertIn(part(used, 3), (part(name, 3), "base", "parts", "shared"), name)

    def test_no_sql_stands_above_the_readers(self):
        sql = re.compile(r"\b(SELECT|PRAGMA|WHERE|ORDER BY) |\bdb\.(all|value|select)\(")
        for layer in ("text", "domains", "doctor", "pages", "render", "server"):
            for path in (PROJECT / "hermes" / "portal" / layer).rglob("*.py"):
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
