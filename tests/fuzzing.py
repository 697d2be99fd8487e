"""Seeded inputs for property tests, and the properties that several parsers share.

`HERMES_FUZZ_ROUNDS=100` makes each test try a hundred times as many inputs.
"""

import json
import os
import random
import subprocess
import sys
import unittest
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import Path

ROUNDS = int(os.environ.get("HERMES_FUZZ_ROUNDS", "1"))
ODD = ("\0", "\x02", "\x03", "\x1b", "\r", "\r\n", "\t", "\x85", "\u2028", "\ufeff", "\udc80")
ODD += ("İ", "ß", "²", "٣", "数", "😀", "e\u0301")
MARKUP = ("<script>", "</p>", "<img src=x onerror=y>", '"', "'", "&", "<", ">", "javascript:x")

# Each input gets a few CPU seconds, which a busy machine does not use up. At this size a linear
# parser needs hundredths of a second, and a quadratic one takes billions of steps.
_LONG_INPUT = """
import json, resource, sys, time
setup, call, shapes, size = json.load(sys.stdin)
exec(setup)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for shape in shapes:
    head, unit, tail = ("", shape, "") if isinstance(shape, str) else shape
    text = head + unit * (size // len(unit)) + tail
    print(ascii(shape), flush=True)
    hard = resource.getrlimit(resource.RLIMIT_CPU)[1]
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 4, hard))
    try:
        exec(call)
    except ValueError:
        pass
"""


def mixtures(pieces, count=500, longest=12, seed=0):
    """Texts strung together from a parser's own syntax, with some odd characters."""
    dice = random.Random(seed)
    for _ in range(count * ROUNDS):
        size = dice.randint(1, longest)
        yield "".join(dice.choice(ODD if dice.random() < 0.03 else pieces) for _ in range(size))


def mutations(sample, pieces, count=500, seed=0):
    """A valid text with a few parts of it cut out, doubled or overwritten."""
    dice = random.Random(seed)
    for _ in range(count * ROUNDS):
        text = sample
        for _ in range(dice.randint(1, 3)):
            start = dice.randint(0, len(text))
            end = start + dice.choice((0, 1, 2, 8, 40))
            middle = dice.choice(("", text[start:end] * 2, dice.choice(pieces), dice.choice(ODD)))
            text = text[:start] + middle + text[end:]
        yield text


@contextmanager
def naming(text):
    """Make any failure inside say which input caused it."""
    try:
        yield
    except Exception as error:
        error.add_note(f"input: {text!a}")
        raise


def assert_linear(setup, call, shapes, size=60_000):
    """Run the code `call` on a long `text` of each shape, in a child with a cap on CPU time.

    A shape is a piece to repeat, or (head, piece, tail). `call` may raise `ValueError`.
    """
    if sys.platform == "win32":
        raise unittest.SkipTest("Windows has no resource limits")
    done = subprocess.run(
        [sys.executable, "-c", _LONG_INPUT],
        input=json.dumps([setup, call, shapes, size]),
        cwd=Path(__file__).resolve().parent.parent,
        text=True,
        capture_output=True,
    )
    last = done.stdout.splitlines()[-1:]
    assert done.returncode == 0, f"{call} on {last}: {done.stderr[-800:] or 'out of CPU time'}"


class _Markup(HTMLParser):
    def __init__(self, allowed):
        super().__init__()
        self.allowed, self.open = allowed, []

    def handle_starttag(self, tag, attributes):
        assert tag in self.allowed, f"the tag {tag} got through"
        for name, value in attributes:
            assert name in self.allowed[tag], f"the attribute {name} got through"
            if name == "href":
                assert value.lower().startswith(("/", "http://", "https://", "mailto:")), value
        assert tag != "a" or "a" not in self.open, "a link lies inside a link"
        self.open += [] if tag in ("br", "hr") else [tag]

    def handle_endtag(self, tag):
        assert self.open and self.open.pop() == tag, f"</{tag}> closes the wrong element"

    def handle_comment(self, data):
        raise AssertionError(f"the comment or declaration {data!r} got through")

    handle_decl = handle_pi = unknown_decl = handle_comment


def assert_only_markup(html, allowed):
    """The HTML is well nested, and has only these tags, each with only its listed attributes."""
    parser = _Markup(allowed)
    parser.feed(html)
    parser.close()
    assert not parser.open, f"{parser.open} is never closed"
