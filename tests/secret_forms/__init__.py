"""Seeded texts that hold a secret, and harmless ones that resemble them.

Each line of pasted.txt and harmless.txt is a form, in which «…» is filled in at random. A form's
hash puts it in the half that the rules were tuned on, or in the half that was held out.
`python3 -m tests.secret_forms` prints the rates that the manual gives.
"""

import base64
import random
import re
import string
import sysconfig
import uuid
import zlib
from pathlib import Path

ALNUM, HEX = string.ascii_letters + string.digits, "0123456789abcdef"
SERVICES = ("shop", "mistral", "acme", "weather", "mail", "crm", "")
NAMES = ("api key", "token", "secret", "access token", "client secret", "secret key", "auth token")
PREFIXES = (
    "sk-proj-",
    "sk-ant-api03-",
    "ghp_",
    "xoxb-",
    "hf_",
    "gsk_",
    "glpat-",
    "sk_live_",
    "AIza",
)


def forms(name, held_out):
    lines = (Path(__file__).parent / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [each for each in lines if zlib.crc32(each.encode()) % 2 == held_out]


def chars(dice, alphabet, size):
    return "".join(dice.choices(alphabet, k=size))


def key(dice):
    return dice.choice(
        (
            chars(dice, ALNUM, dice.choice((20, 24, 32, 40, 64))),
            chars(dice, HEX, dice.choice((32, 40, 64))),
            chars(dice, string.ascii_lowercase + string.digits, 32),
            chars(dice, string.ascii_uppercase + string.digits, 20),
            chars(dice, ALNUM + "-_", 43),
            base64.b64encode(dice.randbytes(dice.choice((30, 32)))).decode(),
            str(uuid.UUID(int=dice.getrandbits(128), version=4)),
        )
    )


def password(dice):
    symbols = dice.choice(("", "!@#$%^&*", "!#%()*+-./:=?@[]^_{}~"))
    return chars(dice, ALNUM + symbols, dice.choice((12, 16, 20, 24)))


def filled(form, dice):
    """The text, and the secrets in it."""
    words = f"{dice.choice(SERVICES)} {dice.choice(NAMES)}".split()
    plain = {
        "NAME": "_".join(words).upper(),
        "name": "_".join(words),
        "camel": words[0] + "".join(map(str.title, words[1:])),
        "words": " ".join(words).replace("api", "API"),
        "aws": "AKIA" + chars(dice, string.ascii_uppercase + "234567", 16),
        "sha": chars(dice, HEX, 40),
        "sha7": chars(dice, HEX, 7),
        "hex": chars(dice, HEX, 64),
        "id": chars(dice, ALNUM, 24),
        "b64": chars(dice, ALNUM + "+/", 43),
        "uuid": str(uuid.UUID(int=dice.getrandbits(128), version=4)),
        "session": "20260314_091502_" + chars(dice, HEX, 6),
    }
    secrets = []

    def fill(found):
        if found[1] in plain:
            return plain[found[1]]
        if found[1] in ("key", "pw"):
            secrets.append(key(dice) if found[1] == "key" else password(dice))
            return secrets[-1]
        secrets.append(chars(dice, ALNUM, 96 if found[1] == "wrapped" else 36))
        if found[1] == "wrapped":
            return f"sk-proj-{secrets[-1][:60]}\n{secrets[-1][60:]}"
        return ("github\\_pat\\_" if found[1] == "escaped" else dice.choice(PREFIXES)) + secrets[-1]

    text = form.replace("\\n", "\n").replace("\\t", "\t").replace("\\e", "\x1b")
    return re.sub("«(\\w+)»", fill, text), secrets


def shows(masked, secret):
    """Whether any six characters in a row can still be read."""
    return any(secret[at : at + 6] in masked for at in range(len(secret) - 5))


def failures(mask, name, held_out, rounds=20, seed=0):
    """The texts that leak a secret, or that have none and are changed; and how many were tried."""
    dice = random.Random(seed)
    cases = [filled(form, dice) for form in forms(name, held_out) for _ in range(rounds)]
    failed = [
        text
        for text, secrets in cases
        if (any(shows(mask(text), e) for e in secrets) if secrets else mask(text) != text)
    ]
    return failed, len(cases)


def changed_library_lines(mask, files=None):
    """The lines of the standard library's top-level modules that it changes, and the total."""
    changed, total = [], 0
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:files]:
        text = path.read_text(encoding="utf-8", errors="replace")
        kept = set(mask(text).splitlines())
        changed += [line for line in text.splitlines() if line not in kept]
        total += text.count("\n")
    return changed, total
