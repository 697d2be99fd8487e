import json
import math
import random
import unittest

from hermes.core.yaml_subset import MAX_DEPTH, load, load_as_typed
from tests import fuzzing

CONFIG = """\
# chosen by hand
model:
  default: m1  # the cheap one
  base_url: http://localhost:8080/v1#x
terminal:
toolsets: [web, "a, b", {deep: true}]
shared: &shared
  timeout: 30
  note: 'it''s'
servers:
- name: one
  <<: *shared
  timeout: 5
- - nested
  - >-
    folded
    text
"""
SYNTAX = ("a", "b c", ": ", ":", "\n", "\n  ", "- ", "? ", "[", "]", "{", "}", ", ", "'", '"', "|")
SYNTAX += (">+", "|2", " #", "&x ", "*x", "<<: ", "!!int ", "!!float ", "1", "0x", "\\", "---", "%")
SYNTAX += ("\xa0", "\u201d", "\uff1a")


class Reading(unittest.TestCase):
    def reads(self, cases):
        for text, value in cases.items():
            with self.subTest(text):
                self.assertEqual(repr(load(text)), repr(value))  # tells 1 from True and 1.0

    def test_a_config(self):
        self.assertEqual(
            load(CONFIG),
            {
                "model": {"default": "m1", "base_url": "http://localhost:8080/v1#x"},
                "terminal": None,
                "toolsets": ["web", "a, b", {"deep": True}],
                "shared": {"timeout": 30, "note": "it's"},
                "servers": [
                    {"name": "one", "timeout": 5, "note": "it's"},
                    ["nested", "folded text"],
                ],
            },
        )

    def test_a_file_reads_the_same_however_it_was_saved(self):
        saved = ("\ufeff" + CONFIG, CONFIG.replace("\n", "\r\n"), CONFIG.replace("\n", " \n", 9))
        for text in (*saved, CONFIG.rstrip(), f"%YAML 1.1\n---\n{CONFIG}...\n"):
            self.assertEqual(load(text), load(CONFIG))

    def test_words_and_numbers_have_their_yaml_1_1_meaning(self):
        self.reads({"": None, "# only": None, "~": None, "NULL": None, "Yes": True, "off": False})
        self.reads({"y": "y", "nUll": "nUll", "1_000": 1000, "-0x1F": -31, "0b11": 3, "010": 8})
        self.reads({"09": "09", "1:30": 90, "1.10": 1.1, ".5": 0.5, "1e3": "1e3", "1.0e+3": 1000.0})
        self.reads({"-.inf": -math.inf, ".NaN": math.nan, "1.2.3": "1.2.3", "٣": "٣"})

    def test_yaml_1_2_keeps_words_and_numbers_as_typed(self):
        self.assertEqual(
            load_as_typed("on:\t[NO, 10:30, 010, 1.10, 2026-13-01, why?, True, ~]"),
            {"on": ["NO", "10:30", "010", "1.10", "2026-13-01", "why?", True, None]},
        )

    def test_dates_are_iso_text(self):
        self.reads(
            {
                "2026-05-01": "2026-05-01",
                "2026-5-1 7:03:00": "2026-05-01T07:03:00",
                "2026-05-01T07:03:00.25Z": "2026-05-01T07:03:00.250000+00:00",
                "2026-05-01 07:03:00 -5": "2026-05-01T07:03:00-05:00",
            }
        )

    def test_quotes_and_tags_keep_text(self):
        self.reads({"'no'": "no", "!!str 1.10": "1.10", "!!float 1": 1.0, "!!int '7'": 7})
        self.reads({r'"\t\x41\u00e9\U0001F600\""': '\tAé😀"', r"'a\n'": "a\\n"})

    def test_scalars_fold_over_lines(self):
        self.reads({"a\n b\n\n c": "a b\nc", "'a \n b'": "a b", '"a\\\n  b"': "ab"})

    def test_block_scalars(self):
        self.reads({"|\n a\n  b\n\n": "a\n b\n", "|-\n a\n": "a", "|+\n a\n\n": "a\n\n"})
        self.reads({">\n a\n b\n\n c\n  d\n": "a b\nc\n d\n", "|1\n  a": " a", "|\n # a": "# a"})

    def test_a_block_scalar_of_spaces_is_empty(self):
        self.assertEqual(load("about: |\n    \nname: a"), {"about": "", "name": "a"})

    def test_keys(self):
        self.reads({"a: 1\na: 2": {"a": 2}, "on: 1": {True: 1}, "? a\n: b": {"a": "b"}})
        self.reads({"{a, b: }": {"a": None, "b": None}, "[a: 1,\n b,]": [{"a": 1}, "b"]})

    def test_the_first_merged_mapping_wins(self):
        merged = load("a: &a {x: 1}\nb: &b {x: 2, y: 2}\nc: {<<: [*a, *b]}")["c"]
        self.assertEqual(merged, {"x": 1, "y": 2})


class AsRuamel(unittest.TestCase):
    def test_what_it_reads_otherwise(self):
        for text, value in {
            CONFIG: load(CONFIG),
            "[y, N, 'y', yy, 1e3, 1.5e3]": [True, False, "y", "yy", 1000.0, 1500.0],
            "a:\tb \t# c\nd: [e,\tf]": {"a": "b", "d": ["e", "f"]},
            "a: 'b\tc'": {"a": "b\tc"},
            "a: &v1.0 1\nb: *v1.0": {"a": 1, "b": 1},
            "<<: {a: 1}\na: 2\na: 3": {"a": 3},
        }.items():
            self.assertEqual(repr(load(text, ruamel=True)), repr(value))

    def test_a_key_given_twice_is_named_with_its_line(self):
        for text in ("a: 1\nb: 2\na: 3\nc: 4", "b:\n  a: 1\n  a: 1", "\n{a: 1,\n a: 2}"):
            with self.assertRaisesRegex(ValueError, "^line 3: the key 'a' is given twice"):
                load(text, ruamel=True)

    def test_a_tab_still_cannot_indent(self):
        self.assertRaisesRegex(ValueError, "line 2: a tab", load, "a:\n\tb: 1", ruamel=True)


class Refusing(unittest.TestCase):
    def test_an_error_names_its_line_and_cause(self):
        for text, message in {
            "a: 1\nb: Use when: asked": "line 2: .*put quotes",
            "a:\n\tb: 1": "line 2: a tab",
            "a: 1\nb: 'open\nc: 2": "line 2: .*never closed",
            "a: [1,\n 2": "line 2: unexpected end",
            "a: 1\n---\nb: 2": "line 2: only one document",
            "a: 1\nstray": "line 2: expected 'key: value'",
            "a: *nowhere": r"line 1: the alias \*nowhere",
            "a: &a [*a]": "no finished anchor",
            "a: !!python/object/apply:os.getcwd []": "tag .* is not supported",
            "a: {{name}}": "quote text",
            'a: "C:\\Users"': "unknown escape",
            "a: 1\nb: \0": r"line 2: the character U\+0000",
            "a: 2026-13-01": "line 1: month",
            "<<: 1": "needs a mapping",
        }.items():
            with self.subTest(text), self.assertRaisesRegex(ValueError, message):
                load(text)

    def test_a_character_that_only_looks_like_syntax_is_named_with_its_line(self):
        config = "about: 10\xa0km\nmodel:\n{}\n  provider: p\n  url: u".format
        for line, message in {
            "  default:\xa0m1": r"3: .*U\+00A0 \(no-break space\); replace it with an ordinary",
            "  default:\u202fm1\n  mode:\xa0x": r"3: .*U\+202F",
            "  a: 1\n\u3000\u3000b: 2": r"4: .*U\+3000",
            "  default:\u200b m1": r"3: .*zero width space\); delete it",
            "  default\uff1am1": "3: .*fullwidth colon.*a plain :",
            "  default: \u201ca: b\u201d": '3: .*quotation mark.*a plain "',
            "  a:\n  \u2013 b": "4: .*en dash",
            "  default:m1": "3: a space is missing after ':'",
            "  default:\tm1": "3: a tab",
            "  default m1": "4: .*the line above it lacks its ':'",
            "  a: 1\n    b: 2": "4: this key is indented too far",
            "  a: b: c\xa0d": "3: .*put quotes",
        }.items():
            with self.subTest(line), self.assertRaisesRegex(ValueError, f"^line {message}"):
                load(config(line))

    def test_nesting_is_bounded(self):
        self.assertTrue(load("[" * (MAX_DEPTH - 1) + "1" + "]" * (MAX_DEPTH - 1)))
        through_aliases = "a0: &a0 1\n" + "".join(
            f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)
        )
        for text in ("[" * 9999, "{a: " * 9999, "- " * 9999, "&a\n" * 9999, through_aliases):
            with self.assertRaisesRegex(ValueError, "nested deeper than 64"):
                load(text)

    def test_alias_expansion_is_bounded(self):
        rows = (f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
        with self.assertRaisesRegex(ValueError, "aliases expand to more than 1,000,000"):
            load("a0: &a0 lol\n" + "".join(rows))


class Properties(unittest.TestCase):
    def test_any_text_gives_a_value_or_an_error_with_its_line(self):
        for text in (*fuzzing.mixtures(SYNTAX, 1500), *fuzzing.mutations(CONFIG, SYNTAX, 300)):
            with fuzzing.naming(text):
                try:
                    json.dumps(load(text))
                except ValueError as error:
                    self.assertRegex(str(error), r"^line \d+: ")

    def test_json_reads_as_json(self):
        dice = random.Random(1)
        texts = [text for text in fuzzing.mixtures(SYNTAX) if "😀" not in text]

        def value(depth):
            if depth == 0 or dice.random() < 0.3:
                return dice.choice((None, True, -7, 2.5, dice.choice(texts)))
            items = [value(depth - 1) for _ in range(dice.randint(0, 3))]
            return items if dice.random() < 0.5 else {f"k{dice.choice(texts)}": v for v in items}

        for _ in range(200 * fuzzing.ROUNDS):
            document = value(3)
            self.assertEqual(load(json.dumps(document, indent=dice.choice((None, 2)))), document)

    def test_work_is_linear(self):
        shapes = ["key: value\n", "a ", "a\n", " ", "#\n", "%a\n", "1:", "!", ("a", " ", "b\n c")]
        shapes += [
            ("[", "[item], ", "]"),
            ("a: >\n", " x\n", ""),
            ('"', "\\\n", '"'),
            ("'", " ", ""),
        ]
        fuzzing.assert_linear("from hermes.core.yaml_subset import load", "load(text)", shapes)
