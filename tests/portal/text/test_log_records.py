import random
import re
import string
import unittest
from collections import Counter
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from hermes.portal.text.log_records import (
    LEVELS,
    MAX_LINE_CHARS,
    MAX_SIGNATURE_CHARS,
    pattern_of,
    record_of,
    record_spans,
    signatures_of,
)
from hermes.portal.text.mask import mask
from tests.fuzzing import MARKUP, ROUNDS, assert_linear, mixtures, naming
from tests.support import SECRET_TAIL

STAMP = "2026-03-01 09:15:02,417"
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3, in f\n    g()\n'
PIECES = (STAMP, *LEVELS, *MARKUP, TRACEBACK, *" \n\n[]:", "a.b: ", "failed", "9999-99-99 99:99:99")


def parse(text, zone=UTC):
    masked = mask(text)
    return [record_of(masked[a:b], zone) for a, b in record_spans(masked, 0, len(masked))]


def signature_of(record):
    (text,) = signatures_of({pattern_of(record): 1}).values()
    return text


def letters(text):
    return re.sub(r"\W", "", text)


def signature(message):
    return signature_of(parse(f"{STAMP} ERROR a: {message}")[0])


class Records(unittest.TestCase):
    def test_the_parts_of_a_record(self):
        (record,) = parse(f"{STAMP} WARNING [s_1] tools.web: ERROR: no", ZoneInfo("Asia/Tokyo"))
        at = datetime(2026, 3, 1, 0, 15, 2, 417_000, UTC).timestamp()
        self.assertEqual(record, (at, "WARNING", "s_1", "tools.web", "ERROR: no", False))

    def test_a_chained_traceback_is_one_record_with_or_without_a_stamp(self):
        link = "\nDuring handling of the above exception, another exception occurred:\n\n"
        chain = f"{TRACEBACK}KeyError: 1\n{link}{TRACEBACK}OSError: full"
        stamped = parse(f"{STAMP} ERROR a: oops\n{chain}\n{STAMP} INFO a: next")
        bare = parse(f"starting\n{chain}\nnext")
        self.assertEqual([each.exception for each in stamped], ["OSError: full", ""])
        self.assertEqual([each.exception for each in bare], ["", "OSError: full", ""])

    def test_a_line_without_a_level_is_judged_by_its_words(self):
        lines = ("Connection refused", "0 failed", "no error", '{"error": null}', "terror", "ok")
        self.assertEqual([e.message for e in parse("\n".join(lines)) if e.is_error], [lines[0]])

    def test_the_second_line_of_a_warning_with_no_stamp_is_part_of_it(self):
        found = parse("WARNING a.b: slow\nthe last try has failed\nERROR a.b: no\n\nfatal: gone")
        self.assertEqual([record.level for record in found], ["WARNING", "ERROR", "ERROR"])
        self.assertEqual(found[0].message, "slow\nthe last try has failed")

    def test_an_impossible_time_costs_only_the_time(self):
        (record,) = parse("2026-13-45 09:15:02,417 ERROR a: b")
        self.assertEqual((record.at, record.level, record.message), (None, "ERROR", "b"))

    def test_a_long_line_is_cut(self):
        self.assertEqual(parse("word " * 9000)[0].message, "word " * (MAX_LINE_CHARS // 5) + "…")


class Signatures(unittest.TestCase):
    def test_numbers_and_ids_become_n(self):
        text = "try 3 of 2cd8455c, deadbeefcafe, 123e4567-e89b-12d3-a456-426614174000 in 1.5 s"
        self.assertEqual(signature(text), "try N of N, N, N in N s")

    def test_codes_and_subjects_tell_troubles_apart(self):
        for form, values in {
            "call failed: HTTP {}": (401, 429),
            "Error code: {} - busy": (402, 503),
            "{{'status_code': {}}}": (404, 500),
            "Client error '{} Nope' for url": (401, 403),
            "[Errno {}] bad": (2, 13),
            "Script exited with code {}": (1, 127),
            "Job '{}': stopped": ("4023667ca673", "294aea2595c0"),
            "Job 'Backup {}' failed": (1, 2),
        }.items():
            with self.subTest(form):
                self.assertEqual(len({signature(form.format(each)) for each in values}), 2)

    def test_random_names_do_not_split_a_signature(self):
        temporary, mixed = (
            string.ascii_lowercase + string.digits + "_",
            string.ascii_letters + string.digits,
        )
        forms = (
            ("cannot open /tmp/hermes_sandbox_{}/run.py", temporary, 8),
            ("cannot remove hermes_sandbox_{}", temporary, 8),
            ("request req_{} was lost", mixed, 24),
            ("no reply to {} yet", mixed, 8),
            ("task {} is gone", mixed + "-_", 21),
        )
        for seed in range(20):
            dice = random.Random(seed)
            for form, alphabet, size in forms:
                lines = [form.format("".join(dice.choices(alphabet, k=size))) for _ in range(40)]
                counts = Counter(pattern_of(parse(f"{STAMP} ERROR a: {e}")[0]) for e in lines)
                self.assertEqual(len(set(signatures_of(counts).values())), 1, counts)

    def test_an_address_a_path_or_an_id_is_no_cause(self):
        for values in (
            ("https://a.test/news/floods", "http://shop.test:81/cart?item=lamp"),
            ("/srv/notes/plan.md", "~/tea", "C:\\Users\\ada\\x", "src/app.py", "scan.pdf"),
            ("'/srv/my notes/a'", "'/tmp/b'"),
            ("agent:main:telegram:dm:1", "agent:main:discord:group:abc:2", "ada@mail.test"),
            ("Pool(host='a.test')", "Pool(host='b.org')"),
        ):
            found = {signature(f"could not use {value}: timed out") for value in values}
            self.assertEqual(len(found), 1, found)
        kept = "acme/big-model refused state.db"
        self.assertEqual(signature(kept), kept)

    def test_the_exceptions_message_is_a_cause(self):
        found = {signature(f"oops\n{TRACEBACK}OSError: {why}") for why in ("full", "locked")}
        self.assertEqual(found, {"oops (OSError: full)", "oops (OSError: locked)"})

    def test_plain_names_stay_apart(self):
        lines = [f"Tool {name} failed after 3s" for name in ["terminal"] * 30 + ["read_file"]]
        counts = Counter(pattern_of(parse(f"{STAMP} ERROR a: {each}")[0]) for each in lines)
        self.assertEqual(len(set(signatures_of(counts).values())), 2)

    def test_the_exception_tells_equal_messages_apart(self):
        self.assertEqual(signature(f"oops\n{TRACEBACK}KeyError: 7"), "oops (KeyError: N)")
        self.assertEqual(signature(f"{TRACEBACK}KeyError: 7"), "KeyError: N")

    def test_a_secret_is_masked_before_its_digits_change(self):
        self.assertEqual(signature(f"bad key ghp_{SECRET_TAIL}"), "bad key N")


class Properties(unittest.TestCase):
    def test_written_records_are_read_back(self):
        dice = random.Random(0)
        tails = ("", "\nERROR more", "\n\n  indented", f"\n{TRACEBACK}OSError: x", " [a] INFO b: c")
        for _ in range(200 * ROUNDS):
            written = [
                (dice.choice(LEVELS), dice.choice(("", "s_1")), "a.b", "m" + dice.choice(tails))
                for _ in range(dice.randint(1, 5))
            ]
            text = "".join(
                f"{STAMP} {level}{session and f' [{session}]'} {logger}: {message}\n"
                for level, session, logger, message in written
            )
            with naming(text):
                self.assertEqual([each[1:5] for each in parse(text)], written)

    def test_any_text_gives_records_that_quote_it(self):
        for text in mixtures(PIECES, 1500):
            with naming(text):
                records = parse(text)
                self.assertEqual(bool(records), bool(re.sub("[\0\ufeff]", "", text).strip()))
                for each in records:
                    self.assertIn(each.level, ("", *LEVELS))
                    self.assertIn(letters(each.message), letters(mask(text)))
                    self.assertLess(len(signature_of(each)), MAX_SIGNATURE_CHARS * 2)

    def test_no_shape_makes_it_slow(self):
        setup = "from tests.portal.text.test_log_records import parse, signature_of"
        shapes = [" ", "\n", "1.", "a\n", "ERROR [", TRACEBACK, (f"{STAMP} ERROR a: ", "x\n", "")]
        assert_linear(setup, "[signature_of(each) for each in parse(text)]", shapes)
