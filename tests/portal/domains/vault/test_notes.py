import unittest

from hermes.portal.domains.vault.reader.notes import board_of, open_work, parse_note
from hermes.portal.text.note_syntax import BLANK, prose_of
from tests.fuzzing import assert_linear, mixtures, mutations, naming

PIECES = ("\n", "\n\n", "```", "~~~", "`", "    ", "\t", "> ", "- ", "[ ] ", "[x] ", "<!--", "-->")
PIECES += ("%%", "[[a]]", "\\", "#t", " ", "## ", "---\n", "tags: ", "***", "**Status:** ", "(2)")
BOARD = """---

kanban-plugin: board

---

## Soon (1)

- [ ] Glaze the mugs
\t- [ ] Mix the glaze
- [ ] Order clay
\t- **Status:** Done
\t- [ ] Compare prices
- [x] Fix the wheel
\t- Status: blocked
- No box

A remark ends the list.

- Not a card

## Leer

## Fertig

**Fertiggestellt**
- No box, but in a complete lane

***

## Archiv

- [ ] Sweep

%% kanban:settings
```
{}
```
%%"""


def targets(text):
    return [link.target for link in parse_note(text).links]


class Prose(unittest.TestCase):
    def test_code_and_html_comments_hide_links_tags_and_tasks(self):
        for hidden in (
            "`[[No]] #no`",
            "``a ` [[No]] #no``",
            "```\n- [ ] [[No]] #no\n```",
            "````\n```\n[[No]] #no\n````",
            "- item\n  ~~~\n  [[No]] #no\n  ~~~",
            "> ```\n> - [ ] [[No]] #no",
            "    - [ ] [[No]] #no",
            "<!--\n\n```\n- [ ] [[No]] #no\n-->",
            "a <!-- [[No]] #no --> b",
            "\\[\\[No\\]\\] \\#no",
        ):
            note = parse_note(f"{hidden}\n\n[[Yes]] #yes\n- [ ] yes")
            seen = [link.target for link in note.links], note.tags, [t.text for t in note.tasks]
            self.assertEqual(seen, (["Yes"], ["yes"], ["yes"]), hidden)

    def test_what_only_looks_like_code(self):
        for text in (
            "- item\n\n    [[Yes]]",
            "words\n    [[Yes]]",
            "a ` tick\n\n[[Yes]] and ` another",
            "- a ` tick\n- [[Yes]] and ` another",
            "```a``` [[Yes]]",
            "an open <!-- [[Yes]]",
        ):
            self.assertEqual(targets(text), ["Yes"], text)

    def test_percent_comments_hide_tasks_alone(self):
        note = parse_note("%%\n- [ ] [[Kiln]] #hot\n%%")
        self.assertEqual((len(note.links), note.tags, note.tasks), (1, ["hot"], []))


class Parts(unittest.TestCase):
    def test_inline_tags(self):
        text = "#One #one, #a/b-c_d. #3d #2026 C# x#y #陶器。 #🔥hot [[A| #label]] `c`#d # no"
        self.assertEqual(parse_note(text).tags, ["one", "a/b-c_d", "3d", "陶器", "🔥hot"])

    def test_tags_in_properties(self):
        for block, tags in {
            'tags: [A, "#b", null, 7, "c d", on, NO]': ["a", "b", "on", "no"],
            "Tags: solo": ["solo"],
            "tags: a, b": [],
            "tags:": [],
            'colour: "#red"': [],
            '{"tags": ["json"]}': ["json"],
            "": [],
        }.items():
            note = parse_note(f"---\n{block}\n---")
            self.assertEqual((note.tags, note.problem, note.body), (tags, "", ""), block)

    def test_a_password_is_no_tag(self):
        self.assertEqual(parse_note("#wifi password: #Sunny4days9x\n#home").tags, ["wifi", "home"])

    def test_only_a_whole_quoted_property_is_a_link(self):
        text = '---\na: "[[A]]"\nb: [[B]]\nc: ["[x](C.md)"]\nd: "[[D]] and more"\n---\n[[E]]'
        self.assertEqual(targets(text), ["A", "C.md", "E"])

    def test_bad_properties_cost_only_themselves(self):
        note = parse_note("---\ntags: [lost]\ntitle: a: b\n---\n#kept")
        self.assertEqual(note.tags, ["kept"])
        self.assertIn("line 3", note.problem)

    def test_tasks_know_their_line_in_the_file(self):
        text = (
            "---\na: 1\n---\n- [ ] one\n\t* [/] two\n> 3) [ ] `three`\n- [] no\n- [x](no)\n[ ] no"
        )
        tasks = [(4, "one", " "), (5, "two", "/"), (6, "`three`", " ")]
        self.assertEqual([task[:3] for task in parse_note(text).tasks], tasks)


class Boards(unittest.TestCase):
    def test_lanes_and_cards(self):
        board = board_of(parse_note(BOARD))
        self.assertEqual(
            [(*lane[:3], [card.is_open for card in lane.cards]) for lane in board.lanes],
            [
                ("Soon", 1, False, [True, False, True, True]),
                ("Leer", None, False, []),
                ("Fertig", None, True, [False]),
            ],
        )
        self.assertEqual([card.text for card in board.archive], ["Sweep"])

    def test_open_work_counts_a_card_once_and_nothing_that_is_over(self):
        note = parse_note(BOARD)
        self.assertEqual(
            [task.text for task in open_work(note, board_of(note))],
            ["Glaze the mugs", "Mix the glaze", "Fix the wheel", "No box"],
        )

    def test_the_tag_makes_a_board_only_of_a_note_with_cards(self):
        self.assertIsNone(board_of(parse_note("# On boards\nProse. #kanban")))
        self.assertIsNone(board_of(parse_note("## Soon\n- [ ] a")))
        self.assertIsNone(board_of(parse_note("#kanban\n## Why\n- It shows work\n- [ ] Read on")))
        board = board_of(parse_note("# Title\n#kanban\n## Soon\n- [ ] a\n***\n## Later\n- [x] b"))
        self.assertEqual([lane.title for lane in board.lanes], ["Soon", "Later"])


class Properties(unittest.TestCase):
    def test_blanking_moves_and_adds_nothing(self):
        for text in mixtures(PIECES, 1500, 20):
            with naming(text):
                for before, after in zip(text, prose_of(text), strict=True):
                    self.assertIn(after, (before, before if before == "\n" else BLANK))

    def test_any_text_parses_and_its_work_is_on_the_lines_named(self):
        for text in (*mixtures(PIECES, 1000, 20), *mutations(BOARD, PIECES)):
            with naming(text):
                note = parse_note(text)
                lines = dict(enumerate(note.body.split("\n"), note.first_line))
                work = open_work(note, board_of(note))
                self.assertEqual(len({task.line for task in work}), len(work))
                for task in work:
                    self.assertIn(task.text.partition(" ")[0], lines[task.line])

    def test_time_is_linear(self):
        setup = "from hermes.portal.domains.vault.reader import notes"
        call = "note = notes.parse_note(text); notes.open_work(note, notes.board_of(note))"
        shapes = ["`a``", "a<!--", "%", "- ", "> ```\n\n", " #a[[b]]", "<!--\n", "#a/"]
        shapes += [
            ("#kanban\n## ", "(1", ""),
            ("#kanban\n## a\n- b\n", " *", ""),
            "#kanban\n# a\n- [ ] b\n",
        ]
        assert_linear(setup, call, shapes, 40_000)


class AsObsidianReads(unittest.TestCase):
    def test_a_wrapped_task_is_whole_and_one_in_progress_is_unfinished(self):
        note = parse_note("- [ ] buy\n  milk #shop\n- [/] paint\n  - blue\n- [x] rest\n\nlater")
        self.assertEqual([task.text for task in open_work(note, None)], ["buy milk #shop", "paint"])

    def test_a_tag_above_the_first_list_belongs_to_the_whole_note(self):
        self.assertEqual(parse_note("# Week\n#work\n\n- [ ] a #call\n\n#late").note_tags, ["work"])

    def test_reference_links_and_a_bracket_in_a_name(self):
        text = "[a][P] [b][] [c] [d][web] [[Plan 2] final]]\n\n[p]: Plan.md\n[b]: <B b.md>\n"
        links = parse_note(text + "[web]: https://a.test").links
        self.assertEqual([link.target for link in links], ["Plan.md", "B b.md", "Plan 2] final"])
