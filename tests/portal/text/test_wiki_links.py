import random
import unicodedata
import unittest

from hermes.portal.text.markdown import NoteTargets, markdown_html
from hermes.portal.text.mask import mask
from hermes.portal.text.note_syntax import Resolver, links_in
from tests.fuzzing import ROUNDS, assert_linear, mixtures, naming

PIECES = ("[[", "]]", "[", "]", "(", ")", "|", "\\|", "#", "^", "!", "<", ">", " ", "\n", "/")
PIECES += ("../", "./", "a", "Note", ".md", "%20", "%", "https:", '"')


def targets(text):
    return [link.target for link in links_in(text)]


class Finding(unittest.TestCase):
    def test_every_form_gives_its_file_part(self):
        for text, target in {
            "[[Kiln]]": "Kiln",
            "[[ Kiln.md ]]": "Kiln.md",
            "![[Shed/Kiln#Firing#Cone|hot # one]]": "Shed/Kiln",
            "[[Kiln\\|in a table]]": "Kiln",
            "[[#^block]]": "",
            "[x](Big%20kiln.md#Top)": "Big kiln.md",
            "[x](<Big kiln.md>)": "Big kiln.md",
            '![x](kiln(2).png "title")': "kiln(2).png",
            "[x](Cafe%CC%81)": "Café",
        }.items():
            self.assertEqual(targets(text), [target], text)

    def test_what_is_no_link(self):
        for text in ("[[]]", "[[ |x]]", "[[a\nb]]", "[x](https://a.test/b.md)", "[x](mailto:a)"):
            self.assertEqual(targets(text), [], text)

    def test_the_words_that_links_show(self):
        text = "Ask [[Ann Lee|Ann]] about ![[plan.png|300]] and [the kiln](Kiln.md)."
        found = [(link.label, link.is_embed) for link in links_in(text)]
        self.assertEqual(found, [("Ann", False), ("plan.png", True), ("the kiln", False)])


class Resolving(unittest.TestCase):
    def test_obsidians_order(self):
        resolver = Resolver(
            [
                *("Todo.md", "shed/Todo.md", "shed/Log.md", "yard/Log.md", "yard/old/Log.md"),
                *("shed/v1.2.md", "shed/plan.png", "shed/Crème.md", "shedding/x/Log.md"),
            ]
        )
        for (target, source), path in {
            ("todo", "shed/Log.md"): "Todo.md",
            ("./Todo", "shed/Log.md"): "shed/Todo.md",
            ("../../Todo", "yard/old/Log.md"): "Todo.md",
            ("Log", "yard/Any.md"): "yard/Log.md",
            ("Log", "shedding/Any.md"): "shedding/x/Log.md",
            ("Log", "Todo.md"): "shed/Log.md",
            ("old/Log", "Todo.md"): "yard/old/Log.md",
            ("/old/Log", "Todo.md"): None,
            ("ld/Log", "Todo.md"): None,
            ("yard/v1.2", "Todo.md"): None,
            ("v1.2", "Todo.md"): "shed/v1.2.md",
            ("plan", "Todo.md"): None,
            ("PLAN.PNG", "Todo.md"): "shed/plan.png",
            ("CRE\u0300ME", "Todo.md"): "shed/Crème.md",
            ("", "Todo.md"): "Todo.md",
        }.items():
            self.assertEqual(resolver.resolve(target, source), path, (target, source))


def plainly_resolved(paths, target, source):
    """The rules for a link that is not relative, with no index."""
    link = f"{target.lower()}.md"
    fitting = sorted(p for p in paths if f"/{p.lower()}".endswith(f"/{link}"))
    whole = [p for p in fitting if p.lower() == link]
    near = [p for p in fitting if p.startswith(source[: source.rfind("/") + 1])]
    return min(whole or near or fitting, key=len, default=None)


class Properties(unittest.TestCase):
    def vaults(self):
        dice = random.Random(4)

        def path():
            folders = dice.choices(("a", "ab", "b", "é"), k=dice.randint(0, 3))
            return "/".join([*folders, dice.choice(("x", "y", "xy", "é"))])

        for _ in range(200 * ROUNDS):
            paths = sorted({f"{path()}.md" for _ in range(dice.randint(1, 25))})
            yield dice.sample(paths, len(paths)), dice.choice(paths), [path() for _ in range(10)]

    def test_the_index_agrees_with_the_plain_rules_in_any_case_or_accent_form(self):
        for paths, source, links in self.vaults():
            resolver = Resolver(paths)
            for link in links:
                right = plainly_resolved(paths, link, source)
                for written in (
                    link,
                    link.upper(),
                    f"{link}.md",
                    unicodedata.normalize("NFD", link),
                ):
                    self.assertEqual(resolver.resolve(written, source), right, (written, paths))

    def test_a_whole_or_relative_path_always_reaches_its_file(self):
        for paths, source, _ in self.vaults():
            resolver, up = Resolver(paths), "../" * source.count("/") or "./"
            for path in paths:
                for written in (path, f"/{path[:-3]}", up + path):
                    self.assertEqual(resolver.resolve(written, source), path, (written, source))

    def test_any_text_leads_to_a_file_of_the_vault_or_nowhere(self):
        paths = ["a.md", "a/a.md", "a/Note.md"]
        resolver, reached = Resolver(paths), set()
        for text in mixtures(PIECES, 1500, 6):
            for wrapped in (text, f"[[{text}]]", f"[x]({text})"):
                with naming(wrapped):
                    reached.update(resolver.resolve(each, "a/a.md") for each in targets(wrapped))
        self.assertEqual(reached, {*paths, None})

    def test_the_renderer_looks_each_link_up_as_it_is_written(self):
        for text in mixtures(("a", "B c", " ", "#", "^", "|", "\\|", "/", ".md", "<", '"', "&")):
            for link in links_in(
                wiki := f"[[{text}]]".expandtabs(1).replace("\r", "").replace("\0", "")
            ):
                known = NoteTargets()
                known[link.target] = "/vault/found"
                html = markdown_html(mask(wiki), known)
                self.assertRegex(html, r'\A<p><a href="/vault/found[^"]*">[^<>"]*</a></p>\Z', wiki)

    def test_time_is_linear(self):
        setup = "from hermes.portal.text.note_syntax import links_in"
        assert_linear(setup, "links_in(text)", ["[", "[[a", "[a](", "[a](<", "[a](b(", "[[a]]"])
