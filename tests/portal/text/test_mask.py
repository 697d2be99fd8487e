import base64
import json
import random
import unittest

from hermes.portal.text.mask import clip, excerpt, highlight, mask, preview
from hermes.portal.text.secret_search import find_secrets, secret_keys
from tests import fuzzing, secret_forms
from tests.support import SECRET_TAIL as TAIL

PREFIXES = """sk- sk-ant-api03- sk-or-v1- sk-proj-a. sk_ sk_live_ sk_test_ rk_live_ whsec_ ghp_ gho_
ghu_ ghs_ ghr_ github_pat_ xoxb- xoxa- xoxp- xoxr- xoxs- xapp-1- pplx- fal_ fc- bb_live_ SG. hf_ r8_
npm_ pypi- dop_v1_ doo_v1_ am_ tvly- exa_ gsk_ syt_ retaindb_ hsk- mem0_ brv_ ntn_ gAAAA AIza xai-
fw- fw_ fpk_ pk-lf- GR1348941 glpat- gloas- gldt- glrt- glrtr- glcbt- glptt- glft- glimt- glagent-
glsoat- glffct- glwt- ya29. GOCSPX- LTAI nvapi-"""
PEM = "-----BEGIN RSA {0}-----\n{1}\n{1}\n-----END RSA {0}-----".format("PRIVATE KEY", TAIL * 2)
# In each, § stands for the secret.
SETTINGS = (
    "export OPENAI_API_KEY=§ # mine",
    "aws_secret_access_key = §",
    "DB_PASS='§'",
    "AccountKey=§",
    "smtp.password: §",
    '{"apiKey": "§", "model": "m"}',
    '{\\"refresh_token\\": \\"§\\"}',
    '{"key_material":"§"}',
    "'api_key' => '§'",
    "**API key:** §",
    "<password>§</password>",
    'api_keys: ["§", "§"]',
    "api_key: >-\n  §\nmodel: m",
    "token:\r\n  §\r\n",
    "secrets:\n- §\n- §\n",
    "Authorization: Basic §",
    "curl -H 'Proxy-Authorization: Bearer §' host",
    "x-goog-api-key: §",
    "Cookie: §",
    "tool --api-key § --verbose",
    "curl -u me:§ host",
    "https://host/cb?state=1&code=§&next=2",
    "https://host/blob?sv=1&sig=§#top",
    "code=§&grant_type=x",
    "postgres://app:§@db/main",
    "redis://:§@cache",
    "https://§@host/repo.git",
    "https://host/bot123456789:§/send",
    "https://hooks.slack.com/services/§",
    "https://host/api/webhooks/123456789012/§",
)
ORDINARY = (
    "max_tokens: 4096, input_tokens=500, token count: 5",
    "the task-force-meeting-notes and the risk-assessment-framework",
    "hf_hub_download(repo); npm_config_registry; sk-learn-is-a-library",
    "token = get_token()",
    "api_key=api_key",
    "api_key = os.environ['KEY']",
    "def login(token: str, password: Optional[str] = None):",
    "if token == other:",
    "api_key: ${OPENAI_API_KEY}\npassword: <your-password>\ntoken: ***\nsecret: {secret_v2}",
    "secrets: [first_name_of_one, second_name_of_one]",
    "author: Jane; Secretary: Bob Smith; compass: north; keyboard=us",
    "pass: 3, fail: 0",
    "error: invalid token: unexpected end",
    "Bearer authentication is used",
    "PWD=/srv/app token_file=/run/t",
    "ssh://git@host/x http://host:8080/users/a@b.test",
    "2026-01-01T10:00:00+0900 session 20260101_120000_ab12cd commit " + "3f9a" * 10,
)
SYNTAX = ("sk-", "key", "token", "password", "Authorization", "Cookie", "bearer ", "://", "eyJ")
SYNTAX += ("=", ": ", '"', "'", "\\", "@", "&", "?", " ", "\n", "[", "{", "a", "12345678", TAIL)


class Hiding(unittest.TestCase):
    def test_every_prefix(self):
        for prefix in PREFIXES.split():
            self.assertEqual(mask(f"use {prefix}{TAIL}, then"), "use [masked], then", prefix)

    def test_shapes_without_a_name(self):
        for secret in ("AKIA" + "Q7ZP" * 4, f"eyJ{TAIL}.eyJ{TAIL}.{TAIL}", PEM, "+4915112345678"):
            self.assertEqual(mask(f"before {secret} after"), "before [masked] after")

    def test_a_private_key_that_was_cut_short(self):
        self.assertEqual(mask(PEM[:90]), "[masked]")

    def test_only_the_value_of_a_name_is_hidden(self):
        for setting in SETTINGS:
            self.assertEqual(mask(setting.replace("§", TAIL)), setting.replace("§", "[masked]"))

    def test_a_key_after_an_escape_or_other_script(self):
        for before in (
            "\\n",
            "%20",
            "\\u0022",
            "\x1b[1;31m",
            "\\u001b[0m",
            "\x1b[K",
            "密钥",
            "İİ ",
        ):
            self.assertEqual(mask(f"{before}ghp_{TAIL}"), f"{before}[masked]")
        self.assertEqual(mask(f"İİİ token={TAIL} ok"), "İİİ token=[masked] ok")

    def test_passwords_as_people_choose_them(self):
        self.assertEqual(mask('password: "two words"'), 'password: "[masked]"')
        self.assertEqual(mask("password=hunter"), "password=[masked]")
        self.assertEqual(mask("mysql://app:a/b7@db/main"), "mysql://app:[masked]@db/main")
        for first in "*{<[":
            self.assertNotIn("Zq81", mask(f"PASSWORD={first}{TAIL}"))

    def test_words_and_code_are_left_alone(self):
        for text in ORDINARY:
            self.assertEqual(mask(text), text)

    def test_only_a_likely_credential_is_worth_an_alarm(self):
        def alarms(text):
            return [each.kind for each in find_secrets(text) if each.confident]

        self.assertEqual(alarms(f"sk-ant-{TAIL} and {PEM}"), ["Anthropic key", "private key"])
        self.assertEqual(alarms("sk-your-key-goes-here-123 ghp_xxxxxxxxxxxx1 password=hunter"), [])


VALUE = "kT7mQ2vX9pLw4ZrB8nYc3HdF6sJa5GeU"
HEX = "9f3a7c1e5b8d2046"


class AsPeoplePaste(unittest.TestCase):
    def test_the_rates_on_generated_forms(self):
        for held_out in (False, True):
            for name, most in (("pasted", 0.1), ("harmless", 0.05)):
                failed, tried = secret_forms.failures(mask, name, held_out, rounds=5)
                self.assertLessEqual(len(failed) / tried, most, (name, held_out))

    def test_real_code_is_left_almost_whole(self):
        changed, total = secret_forms.changed_library_lines(mask, files=40)
        self.assertLess(len(changed) / total, 0.001, changed)

    def test_a_known_key_is_listed_whatever_stands_before_it(self):
        key = f"ghp_{VALUE}"
        forms = (f"-{key}", f"_{key}_", f"a%3d{key}", f"x{key}", key.replace("_", "\\_"))
        for text in (*forms, f"\x1b[31mghp_\x1b[0m{VALUE}", f"TOKEN={key}"):
            self.assertEqual(secret_keys(text), secret_keys(key), text)
            self.assertNotIn(VALUE[:6], mask(text))

    def test_a_known_prefix_is_listed_though_its_tail_was_typed_by_hand(self):
        self.assertEqual(len(secret_keys("sk-" + "STAGING-0003-for-the-shop")), 1)

    def test_tokens_with_no_prefix(self):
        uuid = "-".join((HEX[:8], HEX[:4], HEX[4:8], HEX[8:12], HEX[:12]))
        for kind, token in {
            "Discord bot token": ".".join(("M" + VALUE[:23], VALUE[:6], VALUE)),
            "Z.AI key": f"{HEX * 2}.{VALUE[:16]}",
            "fal key": f"{uuid}:{HEX * 2}",
            "Airtable token": f"pat{VALUE[:14]}.{HEX * 4}",
            "Microsoft client secret": f"abc8Q~{VALUE}ab",
            "Meta access token": f"EAA{VALUE * 4}",
            "Matrix recovery key": " ".join(["EsTc", *(VALUE[at : at + 4] for at in range(11))]),
        }.items():
            self.assertEqual(mask(f"it is {token} now"), "it is [masked] now")
            self.assertEqual([each.kind for each in secret_keys(token)], [kind])

    def test_a_generated_password_is_hidden_whole(self):
        for password in (
            "kT7(mQ2vX9pLw4Zr",
            "Xq9/z#4Lk@w8?Rt2",
            "$kT7mQ2vX9pLw4Zr",
            "7{Qz]k2&Wv<9xL",
        ):
            for form in ("DB_PASSWORD={}", "https://app:{}@host/x", "my password is {} ok"):
                self.assertEqual(mask(form.format(password)), form.format("[masked]"))

    def test_both_halves_of_a_pair_and_both_lines_of_a_key(self):
        csv = "Access key ID,Secret access key\n{},{}"
        self.assertEqual(
            mask(csv.format("AKIA" + "Q7ZP" * 4, f"{VALUE}/x+Q7zPk")), csv.format(*["[masked]"] * 2)
        )
        self.assertEqual(mask(f"sk-{VALUE}\n{VALUE[::-1]}\nthanks"), "[masked]\n[masked]\nthanks")

    def test_look_alikes_are_left_alone(self):
        for text in (
            "export API_KEY=$(pass show api)",
            "password: choose a strong one",
            "Reset password: ask Robin first",
            "The secret: patience.",
            "id-token: write",
            "+1500000 tokens",
            f"app-20261225:{HEX * 2}01234abc",
            "[[Call +14155550123]]",
            f"task-{HEX * 2} stream_{VALUE}",
        ):
            self.assertEqual(mask(text), text)

    def test_encoded_data_raises_no_alarm(self):
        data = random.Random(1).randbytes(600_000) + bytes([0, 0, 0, 32, 0, 0, 0, 7]) * 99
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            self.assertEqual(secret_keys(encode(data).decode()), ())


class Cutting(unittest.TestCase):
    def test_no_cut_shows_part_of_a_secret(self):
        text = f"one ghp_{TAIL} two password={TAIL} three {PEM} four"
        for cut in range(1, len(text)):
            for shown in (mask(text, cut), mask(text, start=cut), preview(text, cut)):
                self.assertNotRegex(shown, "[Zq81]", cut)

    def test_a_cut_is_marked(self):
        self.assertEqual(mask("abcdefgh", 5, 2), "…cde…")
        self.assertEqual(clip(mask("abc defgh"), 5), "abc…")
        self.assertEqual(preview(" a\n\n b "), "a b")

    def test_an_excerpt_opens_near_its_word(self):
        shown = excerpt("x " * 5000 + "the Needle. " + "y " * 5000, ["needle", ""], 40)
        self.assertRegex(shown, "^…[x ]+the \x02Needle\x03\\. [y ]+…$")

    def test_searching_for_a_secret_does_not_show_it(self):
        self.assertNotIn("Zq81", excerpt(f"{'x ' * 200} sk-{TAIL * 9}", ["Zq81"]))

    def test_marks_come_only_from_the_search(self):
        self.assertEqual(highlight(mask("\x02a\x03 c++"), ["C++"]), "a \x02c++\x03")


class Properties(unittest.TestCase):
    def test_text_outside_the_secrets_is_kept(self):
        for text in fuzzing.mixtures(SYNTAX, 1500):
            with fuzzing.naming(text):
                hidden = {at for each in find_secrets(text) for at in range(each.start, each.end)}
                kept = "".join(sign for at, sign in enumerate(text) if at not in hidden)
                self.assertEqual(mask(text).replace("[masked]", ""), kept)

    def test_a_key_is_hidden_whatever_surrounds_it(self):
        dice, prefixes = random.Random(2), PREFIXES.split()
        for noise in fuzzing.mixtures(SYNTAX):
            at = dice.randint(0, len(noise))
            text = f"{noise[:at]} {dice.choice(prefixes)}{'Wv72' * 9} {noise[at:]}"
            with fuzzing.naming(text):
                self.assertNotIn("Wv72", mask(text))
                self.assertNotIn("Wv72", mask(json.dumps(text)))

    def test_work_is_linear(self):
        shapes = ["key", "token=", "password='", "sk-a.", "xeyJ", "-----BEGIN PRIVATE KEY-----"]
        shapes += ["://a:", "mysql://a:/", "12345678:", "?key=${", 'cookie:a="', "token=[", "code="]
        shapes += [" aaaaaaaaaaaaaaaa.token=\n", ("bearer", " ", ""), ("hf_", "a-", "A"), "<token>"]
        shapes += [
            "password aB3$x ",
            "token,a1\n",
            "key ",
            "密码a1",
            "\x1b[0m",
            "+123456789 ",
            "a1.",
            "Ab1-",
        ]
        shapes += [
            ("a,token\n", f"a,{TAIL}token\n", ""),
            f"ghp_{TAIL}\n",
            ("password ", "a1:", ""),
            "AIza",
        ]
        setup = "from hermes.portal.text.mask import mask"
        fuzzing.assert_linear(setup, "mask(text)", shapes, size=200_000)
