"""A key that is masked once is masked everywhere, and no search confirms it."""

import json
import random
import re
import sqlite3
import tempfile
import time
from collections import deque
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock
from urllib.parse import quote

from hermes.portal.server import routes
from hermes.portal.text import known_secrets
from hermes.portal.text.mask import clip, mask, mask_generated
from hermes.portal.text.secret_search import secret_keys
from tests.secret_forms import ALNUM, HEX, chars
from tests.support import Case, Home

KEY = "9f2c47e1b8d0436aa5c3e7719b04d2f8"
NAMED = ("my API key is {}", "here is the key {}", "curl -u me:{} https://a.test", "TOKEN={}")
BARE = ("{}", "https://a.test/v1/{}/today", "saved {} for later", "x" * 100 + " {}")


class Recurring(Case):
    def test_a_conversation_hides_it_before_any_scan(self):
        self.home.session("a")
        self.home.message("a", f"walnut {KEY}", role="assistant")
        for _ in range(60):
            self.home.message("a", "and so on")
        self.home.message("a", f"my API key is {KEY}")
        with (
            mock.patch.object(routes, "_scan"),
            mock.patch(
                "hermes.portal.domains.sessions.views.page.flagged_sessions", return_value=()
            ),
        ):
            first = self.portal().collection("/sessions/a.json", "messages")["records"][0]
        self.assertEqual(first["body"], "walnut [masked]")

    def test_a_page_that_was_kept_hides_it_once_it_is_named(self):
        self.home.session("a", title=f"walnut {KEY}")
        portal = self.portal()
        for suffix in ("", ".json", ".csv", ".md"):
            self.assertIn(KEY, portal.text(f"/sessions{suffix}"))
        secret_keys(f"my API key is {KEY}")
        for suffix in (".csv", "", ".json", ".md"):
            self.assertNotIn(KEY[:8], portal.text(f"/sessions{suffix}"))

    def test_words_are_not_spread(self):
        self.assertEqual(secret_keys("password: Summertime2024"), ())
        self.assertEqual(mask("Summertime2024 it is"), "Summertime2024 it is")

    def test_many_values_and_their_spelling_in_an_address(self):
        dice = random.Random(1)
        values = [f"{chars(dice, ALNUM, 9)}+/{chars(dice, ALNUM, 9)}" for _ in range(200)]
        for value in values:
            known_secrets.remember(value)
        for number, value in enumerate(values):
            lead = "." * (number % 7)
            text = f"{lead}{value} {quote(value, safe='')}"
            self.assertEqual(mask(text), f"{lead}[masked] [masked]")

    def test_a_cut_leaves_no_half_of_a_value(self):
        self.assertEqual(clip(mask(f"saved {KEY}"), 30), "saved…")
        self.assertEqual(mask(f"saved {KEY}", 30), "saved …")

    def test_keys_planted_in_the_demo_are_in_no_page(self):
        portal, dice = self.demo(), random.Random(7)
        keys = [chars(dice, dice.choice((ALNUM, HEX)), 32) for _ in range(6)]
        for key in keys:
            plant(portal.context, dice, dice.choice(NAMED).format(key), _SCANNED)
            for place in (*_SCANNED, _note, _skill):
                plant(portal.context, dice, dice.choice(BARE).format(key), [place])
        portal.findings()
        pieces = "|".join(key[at : at + 10] for key in keys for at in (0, 11, 22))
        planted = 0
        for address, text in crawl(portal):
            self.assertIsNone(re.search(pieces, text), address)
            planted += "planted" in text
        self.assertGreater(planted, 40)


def plant(context, dice, text, places):
    dice.choice(places)(context, dice, f"planted {text}")


def _update(context, dice, table, column, condition, text):
    with closing(sqlite3.connect(context.root / "state.db")) as db, db:
        rows = db.execute(f"SELECT rowid FROM {table} WHERE {condition}").fetchall()
        change = f"UPDATE {table} SET {column} = ? || '\n\n\n\n' || {column} WHERE rowid = ?"
        db.execute(change, (text, *dice.choice(rows[-30:])))


def _append(path, text):
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def _message(context, dice, text):
    _update(context, dice, "messages", "content", "content != ''", text)


def _title(context, dice, text):
    _update(context, dice, "sessions", "title", "title NOT LIKE 'planted%'", text)


def _log(context, _dice, text):
    stamp = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S},000"
    _append(
        context.root / "logs/agent.log", f"{stamp} ERROR tools.web: {text}\n" + "." * 300 + "\n"
    )


def _memory(context, _dice, text):
    _append(context.root / "memories/MEMORY.md", f"\n§\n{text}")


def _report(context, dice, text):
    _append(dice.choice(sorted((context.root / "cron/output").rglob("*.md"))), f"\n{text}\n")


def _note(context, dice, text):
    _append(dice.choice(sorted(context.options.vault.rglob("*.md"))), f"\n- [ ] {text}\n")


def _skill(context, dice, text):
    _append(dice.choice(sorted((context.root / "skills").rglob("SKILL.md"))), f"\n{text}\n")


_SCANNED = (_message, _title, _log, _memory, _report)


def crawl(portal):
    """Each list in each format, and each page that a record with a planted text links to."""
    names = (*portal.registry.keys, "activity", "attention", "index")
    queue = deque([*(f"/{name}?profile=*" for name in names), "/search?q=planted&limit=100"])
    seen = set(queue)
    while queue:
        path, _, query = queue.popleft().partition("#")[0].partition("?")
        texts = {s: portal.request(f"{path}{s}?{query}").text for s in ("", ".json", ".csv", ".md")}
        yield from ((path + suffix, text) for suffix, text in texts.items())
        page = json.loads(texts[".json"])
        lists = page.get("collections", [])
        records = [record for found in page.get("groups", {}).values() for record in found]
        records += [record for found in lists for record in found["records"]]
        links = [record["href"] for record in records if "planted" in json.dumps(record)]
        if "collection=" not in query:
            links += [f"{path}?{query}&collection={found['key']}" for found in lists]
        queue.extend(link for link in dict.fromkeys(links) if link and link not in seen)
        seen.update(links)


class Listing(Case):
    def listed(self, *turns):
        # A home of its own: in one process, a writer cannot share a store with a portal's scans.
        self.home = Home(Path(tempfile.mkdtemp(dir=self.tmp)))
        self.home.session("a")
        for role, text in turns:
            self.home.message("a", text, role=role)
        portal = self.portal()
        shown = KEY in portal.text("/sessions/a")
        return [found["status"] for found in portal.records("/sessions.json", "secrets")], shown

    def test_a_value_after_a_weak_word_is_listed(self):
        self.assertEqual(self.listed(("user", f"my key: {KEY}")), (["probable"], False))

    def test_a_value_only_near_a_word_is_listed_and_raises_no_alarm(self):
        said = f"{KEY} was the token"
        self.assertEqual(self.listed(("user", said)), (["possible"], False))
        (finding,) = self.portal().findings("secret_exposed")
        self.assertEqual(finding["values"]["severity"], "info")

    def test_a_value_alone_is_a_secret_only_when_one_was_asked_for(self):
        self.assertEqual(self.listed(("assistant", "Which checksum?"), ("user", KEY)), ([], True))
        asked = ("assistant", "Paste your API key."), ("user", f"`{KEY}`")
        self.assertEqual(self.listed(*asked), (["probable"], False))

    def test_a_value_for_one_connection_is_masked_and_not_listed(self):
        said = f"connected to wss://a.test/ws?fpid=4&access_key={KEY}&next_page_token={KEY[::-1]}"
        self.assertEqual(self.listed(("user", said)), ([], False))

    def test_a_refresh_token_of_google(self):
        self.assertEqual(mask("1//" + chars(random.Random(2), ALNUM, 40)), "[masked]")


class Guessing(Case):
    def test_no_search_tells_a_right_guess_from_a_wrong_one(self):
        said = f"walnut API key is {KEY} and password: hunter2secret"
        self.home.session("a", title=said)
        self.home.message("a", said)
        self.home.write("memories/MEMORY.md", said)
        self.home.write("logs/agent.log", f"2026-01-01 10:00:00,000 ERROR web: {said}\n")
        self.home.write("skills/s/SKILL.md", f"---\ndescription: walnut {KEY}\n---\n{said}")
        self.home.write("cron/jobs.json", {"jobs": [{"id": "j", "prompt": said}]})
        self.home.write("vault/n.md", f"{said}\n\n\n\n\n- [ ] walnut {KEY}")
        portal = self.portal(vault=self.home.path / "vault")
        portal.findings()
        totals = portal.json("/search.json?q=walnut")["totals"]
        found = {key for key, total in totals.items() if total}
        self.assertEqual(found, {"sessions", "memory", "logs", "skills", "cron", "vault"})
        for guess in (KEY[:7], KEY[5:14], KEY, "hunter2"):
            totals = portal.json(f"/search.json?q=walnut+{guess}")["totals"]
            self.assertEqual({key for key, total in totals.items() if total}, set(), guess)

    def test_a_key_in_more_messages_than_one_block_gives_no_hit(self):
        self.home.session("a")
        rows = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1100)"
        self.home.sql(
            f"{rows} INSERT INTO messages (session_id, role, content, timestamp)"
            f" SELECT 'a', 'user', 'token={KEY}', {time.time()} FROM n"
        )
        found = self.portal().json(f"/search.json?domain=sessions&q={KEY[:9]}")
        self.assertEqual((found["totals"]["sessions"], found["bounded"]), (0, []))


class Sending(Case):
    def test_generated_values_go_and_names_stay(self):
        kept = "job 4cc249b9fd43 in 20260314_091502_a1b2c3d4 ran claude-sonnet-4-5 in /srv/my-app/x"
        self.assertEqual(mask_generated(kept), kept)
        self.assertEqual(
            mask_generated(f"GET /v1/{KEY}/x as xK9mQ2vL7pZr"), "GET /v1/[masked]/x as [masked]"
        )

    def test_check_and_digest_quote_no_generated_value(self):
        job = {"id": "j", "last_status": "error", "last_error": f"404 for /v1/{KEY}/walnut"}
        self.home.write("cron/jobs.json", {"jobs": [job | {"name": f"walnut {KEY}"}]})
        for command in (["check"], ["check", "--json"], ["digest"]):
            said = self.run_module("hermes.portal", *command, "--hermes-home", self.home.path)
            self.assertEqual(("walnut" in said.stdout, KEY[8:] in said.stdout), (True, False))
