import unittest

from hermes.portal.text.markdown import MAX_NESTING, MAX_TABLE_COLUMNS, markdown_html
from hermes.portal.text.mask import mask
from tests import fuzzing

PLAIN_TAGS = "p br hr h3 h4 h5 h6 em strong del mark code pre blockquote ul li table thead tbody tr"
ALLOWED = dict.fromkeys(PLAIN_TAGS.split(), ()) | dict.fromkeys(("span", "td", "th"), ("class",))
ALLOWED |= {"a": ("href", "rel"), "ol": ("start",), "div": ("class", "tabindex")}
SYNTAX = ("*", "**", "***", "_", "~~", "==", "`", "```", "[", "]", "](", ")", "![", "[[", "]]", "|")
SYNTAX += (
    "\n",
    "\n\n",
    "# ",
    "> ",
    "- ",
    "1. ",
    "  ",
    "\\",
    "a",
    " b ",
    "http://h",
    *fuzzing.MARKUP,
)
NOTE = """\
# Plan *one*
> - [x] **do [this](http://h/a "t")** and `that`

| a | [[b\\|c]] |
|---|--:|
| [![i](x)](http://h) | <http://h> |
"""


def html(text, targets=None):
    return markdown_html(mask(text), targets).replace(' rel="noopener noreferrer"', "")


class Blocks(unittest.TestCase):
    def test_each_kind(self):
        for text, expected in {
            "# a\n## b ##\n###### C#\n#tag": "<h3>a</h3><h4>b</h4><h6>C#</h6><p>#tag</p>",
            "a\n===\nb": "<h3>a</h3><p>b</p>",
            "a\r\nb\r\n\r\nc": "<p>a<br>\nb</p><p>c</p>",
            "> a\n> > b": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>",
            "- a\n\t- b\n* * *": "<ul><li><p>a</p><ul><li><p>b</p></li></ul></li></ul><hr>",
            "a:\n3. b\n\n4. c": '<p>a:</p><ol start="3"><li><p>b</p></li><li><p>c</p></li></ol>',
            "- [ ] a": '<ul><li><span class="box">☐</span><p>a</p></li></ul>',
            "````py\n```\n*<a>*\n````": "<pre><code>```\n*&lt;a&gt;*</code></pre>",
            "~~~\nnever closed": "<pre><code>never closed</code></pre>",
            "    a\n      b": "<pre><code>a\n  b</code></pre>",
            "born in\n2020. Then": "<p>born in<br>\n2020. Then</p>",
        }.items():
            self.assertEqual(html(text), expected)

    def test_a_table(self):
        self.assertIn(
            "<thead><tr><th>a</th><th class=num>b</th></tr></thead>"
            "<tbody><tr><td>x|y</td><td class=num><em>2</em></td></tr></tbody>",
            html("| a | b |\n|:--|--:|\n| x\\|y | *2* |"),
        )

    def test_past_a_limit_no_text_is_lost(self):
        deep, wide = html("> " * 5000 + "end"), html("a|" * 99 + "end\n-|-")
        self.assertEqual(deep.count("<blockquote>"), MAX_NESTING)
        self.assertEqual(wide.count("<th>"), MAX_TABLE_COLUMNS)
        self.assertIn("end", deep)
        self.assertIn("end", wide)


class Spans(unittest.TestCase):
    def test_an_embed_size_and_a_callout_marker_are_not_shown(self):
        self.assertIn(">plan.png</a>", html("![[plan.png|300]]", {"plan.png": "/vault/p"}))
        self.assertIn("<strong>Todo</strong>", html("> [!todo]\n> soon"))

    def renders(self, cases, targets=None):
        for text, expected in cases.items():
            self.assertEqual(html(text, targets), f"<p>{expected}</p>")

    def test_emphasis_and_code(self):
        self.renders(
            {
                "*a* __b__": "<em>a</em> <strong>b</strong>",
                "~~c~~ ==d==": "<del>c</del> <mark>d</mark>",
                "**a *b***": "<strong>a <em>b</em></strong>",
                "*a **b***": "<em>a <strong>b</strong></em>",
                "``a`*b*`` `": "<code>a`*b*</code> `",
                r"\*a\*": "*a*",
                "snake_case_name 2*3*4 a==b==c": "snake_case_name 2*3*4 a==b==c",
            }
        )

    def test_a_bare_address_ends_where_a_reader_would_end_it(self):
        self.renders(
            {
                "(see http://h/a).": '(see <a href="http://h/a">http://h/a</a>).',
                "http://h/a_(b).": '<a href="http://h/a_(b)">http://h/a_(b)</a>.',
                "**http://h**": '<strong><a href="http://h">http://h</a></strong>',
                "http://...": "http://...",
            }
        )

    def test_only_web_and_mail_addresses_become_links(self):
        self.assertIn(
            'href="https://h" rel="noopener noreferrer"', markdown_html(mask("<https://h>"))
        )
        self.renders({"[*a*](mailto:a@h)": '<a href="mailto:a@h"><em>a</em></a>'})
        for target in ("JavaScript:go", "data:text/html,x", "//h", "/refresh.json", "file:///x"):
            self.renders({f"[a]({target})": f"a ({target})"})

    def test_an_image_is_never_fetched(self):
        image = '<span class="placeholder">image: a</span>'
        self.renders({"![a](http://h/i.png)": image})
        self.renders({"[![a](http://h/i.png)](http://h)": f'<a href="http://h">{image}</a>'})

    def test_links_to_notes_follow_the_targets_given(self):
        self.renders({"[[A]]": "[[A]]"})
        self.renders(
            {
                "[[A|b]] [c](A)": '<a href="/vault/A">b</a> <a href="/vault/A">c</a>',
                "[[B]]": '<span class="unresolved">B</span>',
            },
            {"A": "/vault/A"},
        )

    def test_html_stays_text(self):
        self.renders({'<b onclick="x">&amp;': "&lt;b onclick=&quot;x&quot;&gt;&amp;amp;"})


class Properties(unittest.TestCase):
    def test_no_markup_is_smuggled_in(self):
        for text in (*fuzzing.mixtures(SYNTAX, 1500, 20), *fuzzing.mutations(NOTE, SYNTAX, 300)):
            with fuzzing.naming(text):
                fuzzing.assert_only_markup(html(text, {"a": '/vault/"a'}), ALLOWED)

    def test_the_check_for_markup_can_fail(self):
        for bad in (
            "<script></script>",
            '<a href="javascript:x"></a>',
            "<p id=a></p>",
            "<em>",
            "<!-- -->",
        ):
            with self.assertRaises(AssertionError):
                fuzzing.assert_only_markup(bad, ALLOWED)

    def test_work_is_linear(self):
        shapes = [
            "*a _b ~~c ",
            "a* ",
            "` ``",
            "[",
            "[![",
            "[a](b(",
            "[a](<",
            "<http://",
            "> ",
            "- ",
        ]
        shapes += [
            "- item\n",
            "a|b\n",
            ("a|b\n|", " ", "x"),
            ("```", "a", "`"),
            ("http://h", ")", ""),
        ]
        setup = "from hermes.portal.text.markdown import markdown_html"
        fuzzing.assert_linear(setup, "markdown_html(text, {})", shapes)
