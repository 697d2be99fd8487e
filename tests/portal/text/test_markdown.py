import re
import unittest

from hermes.portal.text.markdown import (
    MAX_EMBED_DEPTH,
    MAX_EMBEDS,
    NoteTargets,
    markdown_html,
    title_html,
    typed_html,
)
from hermes.portal.text.markdown_blocks import MAX_NESTING, MAX_TABLE_COLUMNS
from hermes.portal.text.mask import Masked, mask
from tests import fuzzing

PLAIN_TAGS = "br hr em strong del mark code pre blockquote ul table thead tbody tr"
ALLOWED = dict.fromkeys(PLAIN_TAGS.split(), ()) | dict.fromkeys(("p", "td", "th"), ("class",))
ALLOWED |= dict.fromkeys(("h3", "h4", "h5", "h6", "li"), ("id",))
ALLOWED |= {"a": ("href", "rel", "title", "class"), "ol": ("start", "class"), "summary": ()}
ALLOWED |= {"span": ("class", "role", "title", "id"), "details": ("class", "data-callout", "open")}
ALLOWED |= {"td": ("class", "colspan")}
ALLOWED |= {"div": ("class", "tabindex", "data-callout", "id"), "sup": (), "time": ()}
OWN_PICTURE = r'<img src="/vault/p/picture" alt="[^"<>]*"( width="\d+")? loading="lazy">'
SYNTAX = ("*", "**", "***", "_", "~~", "==", "`", "```", "[", "]", "](", ")", "![", "[[", "]]", "|")
SYNTAX += ("\n", "\n\n", "# ", "> ", "- ", "1. ", "  ", "\\", "a", " b ", "http://h", "www.h", "!")
SYNTAX += ("[a]", "[a]: ", "&lt;", "&#34;", "a@h.io", "\n-|-\n", "\n---", "[ ] ", "[!tip]-", " '")
SYNTAX += ("[^1]", "[^1]: ", "^[", " ^x", "%%", "<details>", "</details>", "<summary>", "<br>", "$")
SYNTAX += ("</summary>", "![[a]]", "![[p|", "![[a#^x]]", "#t", *fuzzing.MARKUP)
NOTE = """\
# Plan *one*
> - [x] **do [this](http://h/a "t")** and `that`[^1] ^x

| a | [[b\\|c]] |
|---|--:|
| [![i](p)](http://h) | <http://h> ![[a#Plan one]] |

[^1]: See [it][r].

[r]: <http://h/r> 'R'
<details><summary>More</summary>

![[a]]
</details>
"""


def html(text, targets=None):
    return markdown_html(mask(text), targets).replace(' rel="noopener noreferrer"', "")


def link(address, words=None):
    return f'<a href="{address}">{words or address}</a>'


def note_targets(**embeds):
    targets = NoteTargets()
    targets.update({"a": "/vault/a", "p": "/vault/p", "#t": "/vault?tag=t", "": "/vault/own"})
    targets.lines = range(1, 99)
    targets.pictures["p"] = "/vault/p/picture"
    targets.update({name: f"/vault/{name}" for name in embeds})
    for name, text in embeds.items():
        own = NoteTargets()
        own.update(targets)
        own.embeds, targets.embeds[name] = targets.embeds, (mask(text), own)
    return targets


class Rendering(unittest.TestCase):
    def blocks(self, cases, targets=None):
        for text, expected in cases.items():
            self.assertEqual(html(text, targets), expected, text)

    def spans(self, cases, targets=None):
        self.blocks({text: f"<p>{inner}</p>" for text, inner in cases.items()}, targets)


class Blocks(Rendering):
    def test_each_kind(self):
        self.blocks(
            {
                "# a\n## b ##\n###### C#\n#tag": "<h3>a</h3><h4>b</h4><h6>C#</h6><p>#tag</p>",
                "a\n=\nb\nc\n--": "<h3>a</h3><h4>b<br>\nc</h4>",
                "a\r\nb\r\n\r\nc": "<p>a<br>\nb</p><p>c</p>",
                "> a\n> > b": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>",
                "> a\nlazy": "<blockquote><p>a<br>\nlazy</p></blockquote>",
                "- a\n\t- b\n* * *": "<ul><li>a<ul><li>b</li></ul></li></ul><hr>",
                "3. b\n\n4. c": '<ol start="3"><li><p>b</p></li><li><p>c</p></li></ol>',
                "- a\n+ b": "<ul><li>a</li></ul><ul><li>b</li></ul>",
                "born in\n2020. Then": "<p>born in<br>\n2020. Then</p>",
            }
        )

    def test_code_keeps_its_tabs_blank_lines_and_fences(self):
        for text, code in {
            "````py\n```\n*<a>*\n````": "```\n*&lt;a&gt;*",
            "```\n    ```\n```": "    ```",
            "```make\nall:\n\techo\thi\n```": "all:\n\techo\thi",
            "1. a\n   ```\n   \tb\n\n   c\n   ```": "\tb\n\nc",
            "~~~\nnever closed": "never closed",
            "    a\n\n      b\n\n": "a\n\n  b",
            ">\t\ta": "  a",
        }.items():
            self.assertIn(f"<pre><code>{code}</code></pre>", html(text))

    def test_only_a_space_or_an_x_makes_a_box(self):
        self.assertIn('title="open">☐</span>a', html("- [ ] a"))
        self.assertIn('title="done">☑</span>a', html("- [X] a"))
        self.blocks({"- [1] Smith et al.": "<ul><li>[1] Smith et al.</li></ul>"})

    def test_a_table_fills_short_rows_and_keeps_long_ones(self):
        self.assertIn(
            '<p>Sums:</p><div class="scroll" tabindex="0"><table>'
            '<thead><tr><th>a</th><th class="num">b</th></tr></thead><tbody>'
            '<tr><td>x|y</td><td class="num"><em>2</em></td></tr>'
            '<tr><td>z</td><td colspan="1"></td></tr>'
            '<tr><td>1</td><td class="num">2 | 3</td></tr></tbody>',
            html("Sums:\n| a | b |\n|:--|--:|\n| x\\|y | *2* |\n| z |\n| 1 | 2 | 3 |"),
        )
        self.assertNotIn("<table>", html("a | b\n|---|"))

    def test_callouts_have_a_tone_and_can_fold(self):
        self.assertRegex(html("> [!TODO]\n> soon"), "callout info.*>Todo</strong></p><p>soon</p>")
        self.assertRegex(
            html("> [!bug]- *It*\n> b"), '^<details class="callout bad"[^>]*"><summary>'
        )
        self.assertIn(" open><summary><strong>Tip</strong>", html("> [!tip]+\n> b"))

    def test_past_a_limit_no_text_is_lost(self):
        deep, wide = html("> " * 5000 + "end"), html("a|" * 99 + "end\n" + "-|" * 100)
        self.assertEqual(deep.count("<blockquote>"), MAX_NESTING)
        self.assertEqual(wide.count("<th>"), MAX_TABLE_COLUMNS)
        self.assertIn("end", deep)
        self.assertIn("end", wide)


class Spans(Rendering):
    def test_emphasis_and_code(self):
        self.spans(
            {
                "*a* __b__ ~~c~~": "<em>a</em> <strong>b</strong> <del>c</del>",
                "**a *b***": "<strong>a <em>b</em></strong>",
                "***a** b*": "<em><strong>a</strong> b</em>",
                "*a**b**c*": "<em>a<strong>b</strong>c</em>",
                "这是*斜体*的": "这是<em>斜体</em>的",
                "**注意：**内容": "<strong>注意：</strong>内容",  # noqa: RUF001
                "``a`*b*`` `": "<code>a`*b*</code> `",
                r"\*a\* \a": r"*a* \a",
            }
        )

    def test_what_makes_no_markup_keeps_every_character(self):
        texts = ["snake_case_name 2*3*4 ==b== ~/a ~/b", "handlers[0](event)", "[a][1] [[A]]"]
        texts += ["[ERROR]: failed", "git@host.io:a/b.git", "http://...", "a.www.b", "[x](#top)"]
        texts += [f"[a]({e})" for e in ("JavaScript:go", "data:,x", "//h", "/refresh.json")]
        self.spans({text: text for text in texts})

    def test_a_bare_address_ends_where_a_reader_would_end_it(self):
        self.spans(
            {
                "(see http://h/a).": f"(see {link('http://h/a')}).",
                "http://h/a_(b).": f"{link('http://h/a_(b)')}.",
                "**http://h**": f"<strong>{link('http://h')}</strong>",
                "见https://e.test，还有": f"见{link('https://e.test')}，还有",  # noqa: RUF001
                "http://[::1]:80/茶?a[]=1": link("http://[::1]:80/茶?a[]=1"),
                "www.e.test, a.b@e.test.": f"{link('http://www.e.test', 'www.e.test')}, "
                f"{link('mailto:a.b@e.test', 'a.b@e.test')}.",
                "first_last@e.test": link("mailto:first_last@e.test", "first_last@e.test"),
                "[http://a/b](http://c)": link("http://c", "http://a/b"),
            }
        )

    def test_links_and_references(self):
        self.assertIn('"https://h" rel="noopener noreferrer"', markdown_html(mask("<https://h>")))
        self.spans(
            {
                "[*a*](mailto:a@h)": link("mailto:a@h", "<em>a</em>"),
                "[a][1] [1]\n\n[1]: http://h": f"{link('http://h', 'a')} {link('http://h', '1')}",
                "[a](http://h 'b')": '<a href="http://h" title="b">a</a>',
            }
        )

    def test_an_image_is_never_fetched(self):
        image = '<span class="placeholder" title="http://h/i.png">image: a</span>'
        cases = {"![a](http://h/i.png)": image}
        cases["[![*a*](http://h/i.png)](http://h)"] = link("http://h", image)
        self.spans(cases)
        self.spans(cases, note_targets())

    def test_html_stays_text_and_references_are_read(self):
        self.spans(
            {'<b on="x">&amp; &#60;&copy; &no;': "&lt;b on=&quot;x&quot;&gt;&amp; &lt;© &amp;no;"}
        )
        self.spans({"<details><br>": "&lt;details&gt;&lt;br&gt;"})

    def test_a_title_holds_no_link(self):
        title = mask("**a** [b](http://h) http://h [[a|c]] ![[p]] ^id")
        self.assertEqual(title_html(title, note_targets()), "<strong>a</strong> b http://h c p")


class Documents(Rendering):
    def test_headings_get_distinct_anchors_that_the_page_does_not_use(self):
        ids = re.findall(
            'id="(.*?)"', html("# Set *up*!\n# Set up\n# Set up 1\n# Help\n# 安装", {})
        )
        self.assertEqual(ids, ["set-up", "set-up-1", "set-up-1-1", "help-section", "安装"])

    def test_relative_links_follow_the_targets(self):
        self.spans(
            {
                "[a](#Set-Up) [b](#help)": f"{link('#set-up', 'a')} {link('#help-section', 'b')}",
                "[a](./in/a%20b.md#two)": link("/skills/s?file=b#two", "a"),
                "[a](other.md#two)": "[a](other.md#two)",
            },
            {"in/a b.md": "/skills/s?file=b"},
        )


class Notes(Rendering):
    def test_spans(self):
        self.spans(
            {
                "[[a|b]] [c](a)": f"{link('/vault/a', 'b')} {link('/vault/a', 'c')}",
                "[[a#One#Two B]]": link("/vault/a#two-b", "a &gt; One &gt; Two B"),
                "[[#^k1|b]]": link("/vault/own#block-k1", "b"),
                "[[B]]": '<span class="unresolved" title="No file has this name">B</span>',
                "==a== b==c==d": "<mark>a</mark> b==c==d",
                "a<br/>b<br x>": "a<br>b&lt;br x&gt;",
                "a %%b%%c `%%d%%`": "a c <code>%%d%%</code>",
                "#T #u": '<a href="/vault?tag=t" class="tag">#T</a> #u',
                "@{2026-03-14}": "<time>2026-03-14</time>",
                "$a*b*c$, $5 or $6": "<code>$a*b*c$</code>, $5 or $6",
            },
            note_targets(),
        )

    def test_pictures(self):
        picture = '<img src="/vault/p/picture" alt="{}"{} loading="lazy">'.format
        sized = picture("p", ' width="300"')
        self.spans({"![[p|300x20]]": sized, "![A rack](p)": picture("A rack", "")}, note_targets())

    def test_items_know_their_line_and_any_sign_is_a_box(self):
        targets = note_targets()
        targets.lines = range(4, 99)
        page = html("%%\n- [ ] hidden\n%%\n- [/] a\n  - [-] b\n  - [?] c", targets)
        found = re.findall(r'<li id="(\w+)"><span[^>]* title="(.*?)"', page)
        self.assertEqual(found, [("L7", "in progress"), ("L8", "cancelled"), ("L9", "done")])

    def test_a_task_is_one_however_it_is_numbered_or_indented(self):
        page = html("a\n2. [ ] b\n\t\t- [ ] c\n\t\t- [ ] d", note_targets())
        self.assertEqual(re.findall(r'<li id="(\w+)"><span', page), ["L2", "L3", "L4"])
        self.assertEqual(page.count("<ul>"), 1)

    def test_footnotes_are_numbered_as_they_are_cited(self):
        page = html(
            "a[^z] b^[Two] c[^Z] [^no]\n\n[^y]: Three\n[^z]: One\n\n    more", note_targets()
        )
        self.assertEqual(re.findall(r'href="#footnote-(\d)"', page), ["1", "2", "1"])
        notes = re.findall(r'<li id="footnote-\d">(.*?)</li>', page)
        self.assertEqual(notes, ["<p>One</p><p>more</p>", "<p>Two</p>", "<p>Three</p>"])
        self.assertIn("[^no]", page)

    def test_details_fold(self):
        fold = "<details><summary><em>T</em></summary>{}</details><p>b</p>".format
        self.blocks(
            {
                "<details>\n<summary>*T*</summary>\n\n> a\n</details>\nb": fold(
                    "<blockquote><p>a</p></blockquote>"
                ),
                "<details><summary>*T*</summary>a</details>\nb": fold("<p>a</p>"),
                "<details id=x>\n</details>": "<p>&lt;details id=x&gt;<br>\n&lt;/details&gt;</p>",
            },
            note_targets(),
        )

    def test_an_embed_shows_a_note_a_heading_or_a_block(self):
        other = "w0 ^b0\n# A\nw1\n## B\n- w2 ^b2\n- w3\n\n^list\n# C\nw4"
        for part, words in {
            "": "01234",
            "#a": "123",
            "#A#B": "23",
            "#^b0": "0",
            "#^b2": "2",
            "#^list": "23",
            "#Nothing": "",
        }.items():
            page = html(f"![[o{part}]]", note_targets(o=other))
            self.assertEqual("".join(re.findall(r"w(\d)", page)), words, part)
            self.assertIn('href="/vault/o', page)
            self.assertNotIn(" id=", page)
        self.assertIn('<div id="block-b0"><p>w0</p></div>', html(other, note_targets()))

    def test_embeds_end_as_links(self):
        chain = note_targets(
            **{f"n{n}": f"![[n{n + 1}#h]]\n# h\n![[n{n + 1}#h]]" for n in range(9)}
        )
        self.assertEqual(html("![[n0#h]]", chain).count('"embed"'), MAX_EMBED_DEPTH)
        self.assertEqual(html("![[n8#h]] " * 99, chain).count('"embed"'), MAX_EMBEDS)
        self.assertEqual(html("![[o#h]]", note_targets(o="# h\n![[o#h]]")).count('"embed"'), 1)


class Properties(unittest.TestCase):
    def test_no_markup_is_smuggled_in(self):
        for text in (*fuzzing.mixtures(SYNTAX, 1500, 20), *fuzzing.mutations(NOTE, SYNTAX, 300)):
            targets = note_targets()
            targets.embeds["a"] = mask(text), note_targets()
            with fuzzing.naming(text):
                pages = [html(text, each) for each in (None, {"a": '/vault/"a'}, targets)]
                for page in (*pages, f'<a href="/">{title_html(mask(text), targets)}</a>'):
                    own = re.sub(OWN_PICTURE, "", page).replace('href="#', 'href="/#')
                    fuzzing.assert_only_markup(own, ALLOWED)

    def test_the_check_for_markup_can_fail(self):
        for bad in (
            "<script></script>",
            '<a href="javascript:x"></a>',
            "<em>",
            "<!-- -->",
            "<img>",
        ):
            with self.assertRaises(AssertionError):
                fuzzing.assert_only_markup(bad, ALLOWED)

    def test_work_is_linear(self):
        shapes = ["*a _b ~~c ", "a* ", "*a_ ", "a**b*", "` ``", "[", "[![", "[a](b(", "[a](<", "> "]
        shapes += [
            '[a](b "',
            "<http://",
            "- ",
            "- item\n",
            "a|b\n",
            "[a]: /b\n",
            "a@",
            "# a\n",
            "&#",
        ]
        shapes += [
            "^[a",
            "[^1]",
            "$a ",
            "<details>",
            "<details>\n",
            "%% ",
            "[a]: /b\n=\n",
            "a\n-|-|-\n",
        ]
        shapes += [
            ("a|b\n|", " ", "x"),
            ("```", "a", "`"),
            ("http://h", ")", ""),
            ("[a]: /b\n", "[]", ""),
        ]
        shapes += [("*" * 9999 + "a", "*", ""), ("![" * 9999, "](a)", ""), ("- " * 20, "\n", "a")]
        setup = "from hermes.portal.text.markdown import *"
        call = "markdown_html(text, {}); markdown_html(text, NoteTargets())"
        fuzzing.assert_linear(setup, call, shapes)


class Limits(unittest.TestCase):
    def test_a_huge_table_is_plain_text_past_the_limit_and_nothing_is_lost(self):
        text = "|a" * 40 + "\n" + "|-" * 40 + "\n" + "x\n" * 900_000 + "last"
        html = markdown_html(Masked(text))
        self.assertEqual((html.count("x"), "last" in html), (900_000 + 2, True))
        self.assertLess(len(html), 4 * len(text))

    def test_words_on_the_line_of_a_fence_stay(self):
        html = typed_html(mask("```it failed <here>\ncode\n```"))
        self.assertEqual(html, "it failed &lt;here&gt;<pre><code>code</code></pre>")
