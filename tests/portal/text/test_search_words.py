import unittest

from hermes.portal.text.mask import Masked, highlight, matching
from hermes.portal.text.search_words import search_words


class Words(unittest.TestCase):
    def test_quotes_make_a_phrase_and_symbols_stay(self):
        for text, want in {
            '"Disk  space" low': ("Disk space", "low"),
            "“Disk space”": ("Disk space",),
            '"open C++ why? why': ("open", "C++", "why"),
            '"error": ... a\0b': ('"error"', "...", "a", "b"),
        }.items():
            self.assertEqual(search_words(text), want, text)

    def test_case_and_accents_are_ignored_but_not_other_scripts_marks(self):
        texts = ["Gäste", "Ga\u0308ste", "Straße", "がく", "かく", "한국"]
        for asked, want in {
            "GASTE": texts[:2],
            "strasse": ["Straße"],
            "か": ["かく"],
            "하": [],
        }.items():
            self.assertEqual(matching(texts, asked, str), want, asked)

    def test_a_mark_lies_on_the_word_as_written(self):
        for text, words, want in (
            ("die Gäste", ["gaste"], "die [Gäste]"),
            ("cafe\u0301 Ga\u0308ste!", ["gaste", "CAFÉ"], "[cafe\u0301] [Ga\u0308ste]!"),
            ("Straße frei", ["frei", "strasse"], "[Straße] [frei]"),
            ("category cat", ["cat", "category"], "[category] [cat]"),
        ):
            marked = highlight(Masked(text), words).replace("\x02", "[").replace("\x03", "]")
            self.assertEqual(marked, want)
