import contextlib
import io
import random
import unittest
from pathlib import Path
from unittest import mock

from hermes.core import skill_trees
from hermes.core.skill_trees import read_frontmatter, walk_skills
from tests.support import Case


class Frontmatter(unittest.TestCase):
    def test_it_reads_the_same_however_it_was_saved(self):
        clean = "---\nname: a\ntags: [x]\n---\n\nBody\n"
        for text in (clean, "\ufeff" + clean.replace("\n", "\r\n"), clean.replace("-\n", "- \n")):
            self.assertEqual(
                skill_trees.split_frontmatter(text), ({"name": "a", "tags": ["x"]}, "Body\n")
            )

    def test_invalid_yaml_is_split_at_each_first_colon(self):
        found = read_frontmatter(
            "---\nname: 'a'\ndescription: Use when: asked\nx:\n  y: [1]\n---\n"
        )
        fields = {"name": "'a'", "description": "Use when: asked", "x": "", "y": "[1]"}
        self.assertEqual(found.fields, fields)
        self.assertIn("not valid YAML", found.problem)

    def test_a_tab_may_follow_a_key_in_every_release(self):
        for ruamel in (False, True):
            found = read_frontmatter("---\nname:\ta\nplatforms: [linux]\n---\n", ruamel)
            self.assertEqual(
                (found.fields, found.problem), ({"name": "a", "platforms": ["linux"]}, "")
            )

    def test_an_open_block_or_a_list_gives_no_fields(self):
        for text, cause in (("---\nname: a\n---", "closing"), ("---\n- a\n---\n", "mapping")):
            self.assertEqual(skill_trees.parse_frontmatter(text), {})
            self.assertIn(cause, read_frontmatter(text).problem)

    def test_any_text_makes_a_card(self):
        pieces = ["---\n", "\n", "name: ", "description: ", "# ", "```", "[", "{", "'", '"', "&a "]
        pieces += [
            "*a",
            "- ",
            "  ",
            ": ",
            "|",
            "\r",
            "é",
            "\\ud800",
            "1",
            "null",
            "0x" + "f" * 4000,
        ]
        chance = random.Random(7)
        for _ in range(1500):
            text = "---\n" + "".join(chance.choices(pieces, k=chance.randrange(9))) + "\n---\n"
            card = skill_trees.make_card(
                Path("/r"), Path("/r/a/b/SKILL.md"), "", read_frontmatter(text)
            )
            self.assertTrue(card.name and card.box == "a", text)


class Discovery(Case):
    def cards(self):
        return skill_trees.discover_skills(self.home.path, "here")

    def test_a_card_falls_back_on_its_folder_and_its_body(self):
        self.home.write("ml/eval/run-it/SKILL.md", "```\n# code\n```\n")
        self.home.write("flat/SKILL.md", "---\nname: Flat\n---\n# Title\n\nFirst words.\n")
        flat, deep = self.cards()
        self.assertEqual(
            (flat.name, flat.title, flat.description, flat.origin, flat.source),
            ("Flat", "Title", "First words.", "frontmatter", "here"),
        )
        self.assertEqual(
            (deep.name, deep.title, deep.box, deep.category, deep.origin),
            ("run-it", "Run It", "ml", "ml/eval/run-it", "folder"),
        )

    def test_skills_nest_but_not_in_pruned_folders(self):
        kept = [".mine/a", "outer", "outer/inner", "scripts/b"]
        for folder in (*kept, ".archive/c", "x/node_modules/d", "outer/references/e"):
            self.home.write(f"{folder}/SKILL.md", "")
        self.assertEqual([card.category for card in self.cards()], kept)

    def test_links_are_followed_and_loops_end(self):
        self.home.write("z/real/SKILL.md", "")
        self.home.write("../outside/SKILL.md", "")
        links = {"alias": "z/real", "out": "../outside", "z/up": "..", "gone": "no", "me": "me"}
        for name, target in links.items():
            (self.home.path / name).symlink_to(target)
        self.assertEqual([card.category for card in self.cards()], ["out", "z/real"])
        skipped = walk_skills(str(self.home.path)).skipped
        self.assertEqual(sorted(Path(path).name for path, _ in skipped), ["gone", "me", "up"])

    def test_a_walk_is_bounded_and_says_so(self):
        for name in "abc":
            self.home.write(f"{name}/SKILL.md", "")
        with mock.patch("hermes.core.skill_trees.MAX_FOLDERS", 3):
            walk = walk_skills(str(self.home.path))
        self.assertEqual(len(walk.files), 2)
        self.assertIn("first 3 folders", walk.skipped[0][1])

    def test_an_unreadable_file_costs_a_warning(self):
        self.home.write("a/SKILL.md/inside", "")
        self.home.write("b/SKILL.md", "")
        with contextlib.redirect_stderr(io.StringIO()) as said:
            self.assertEqual([card.name for card in self.cards()], ["b"])
        self.assertRegex(said.getvalue(), r"warning: .*a.SKILL.md: it is not a regular file")

    def test_dedupe_keeps_case_and_filter_takes_whole_parts(self):
        for folder, name in (("ops/a", "x"), ("ops/b", "x"), ("opsec/c", "X")):
            self.home.write(f"{folder}/SKILL.md", f"---\nname: {name}\n---\n")
        kept, dropped = skill_trees.dedupe_cards(self.cards())
        self.assertEqual(([card.category for card in kept], dropped), (["ops/a", "opsec/c"], 1))
        for boxes, hidden in ((["OPS"], 1), (["ops/a/", "opsec"], 1), (None, 0), (["op"], 3)):
            self.assertEqual(skill_trees.filter_cards(self.cards(), boxes)[1], hidden, boxes)

    def test_a_profile_stands_in_for_the_shared_root(self):
        for name in ("a", "b", "Not A Name"):
            self.home.profile(name)

        def labels(*arguments):
            return [root.label for root in skill_trees.resolve_hermes_roots(*arguments)]

        self.assertEqual(labels(self.home.path), ["shared skills root"])
        self.assertEqual(labels(self.home.path / "profiles/b"), ["profile b"])
        self.assertEqual(labels(self.home.path, "b", True), ["profile b", "profile a"])
        self.assertEqual(len(labels(self.home.path, None, True)), 3)
