import json
import time

from tests.support import Case

SUMMARY = "[CONTEXT COMPACTION — REFERENCE ONLY] Earlier talk."
THEN = time.time() - 3 * 86400
COMPACTED, SUPERSEDED = {"active": 0, "compacted": 1}, {"active": 0, "compacted": 0}


class Copies(Case):
    def say(self, content, seconds, session="a", **columns):
        return self.home.message(session, content, timestamp=THEN + seconds, **columns)

    def values(self, key, session="a"):
        rows = self.portal().records(f"/sessions/{session}.json", "messages")
        return [each["values"][key] for each in rows]

    def hits(self, word):
        found = self.portal().json(f"/search.json?domain=sessions&q={word}")["groups"]["sessions"]
        return sorted(e["values"]["message"] for e in found if e["values"]["message"])

    def chain(self, pause=0.001):
        ended = {"ended_at": THEN + 50, "end_reason": "compression"}
        self.home.session("a", started_at=THEN, title="Pantry", **ended)
        self.home.session("b", started_at=THEN + 50, parent_session_id="a")
        self.say("first word", 1)
        self.say("yes", 2)
        self.say("Sure?", 3, role="assistant")
        self.say("quince", 4)
        for number, (text, role) in enumerate(
            [(SUMMARY, "user"), ("Sure?", "assistant"), ("quince", "user"), ("yes", "user")]
        ):
            self.say(text, 60 + number * pause, "b", role=role)
        self.say("last word", 70, "b", role="assistant")

    def test_the_block_around_a_summary_is_folded_and_later_words_are_a_turn(self):
        self.home.session("a", started_at=THEN, title="Pantry")
        first = self.say("yes", 1, **COMPACTED)
        again = self.say("yes", 2, **COMPACTED)
        self.say(SUMMARY, 9)
        self.say("yes", 9.001)
        later = self.say("yes", 2 * 86400)
        self.assertEqual(self.values("copy_of"), [None, None, None, again, None])
        self.assertEqual(self.hits("yes"), [first, again, later])
        html = self.portal().text("/sessions/a")
        self.assertEqual((html.count('class="turn"'), html.count('class="divider"')), (3, 1))

    def test_texts_that_only_begin_alike_differ(self):
        self.home.session("a", started_at=THEN)
        self.say("same " * 300 + "one", 1, **COMPACTED)
        self.say('\0json:[{"type": "text", "text": "a leaf"}]', 2, **COMPACTED)
        self.say(SUMMARY, 9)
        self.say("same " * 300 + "two", 9.001)
        self.say('\0json:[{"type": "text", "text": "a root"}]', 9.002)
        self.assertEqual(self.values("copy_of"), [None] * 5)

    def test_a_carried_row_of_a_newer_release_was_not_taken_back(self):
        self.home.session("a", started_at=THEN, title="Pantry")
        self.say("first", 1, **COMPACTED)
        tail = self.say("quince", 2, **SUPERSEDED)
        self.say(SUMMARY, 9)
        live = self.say("quince", 2)
        self.say("never mind", 20, **SUPERSEDED)
        self.assertEqual(self.values("state"), ["compacted"] * 2 + ["live"] * 2 + ["rewound"])
        self.assertEqual((self.values("copy_of")[3], self.hits("quince")), (tail, [live]))

    def test_a_continuation_repeats_its_parent_up_to_the_first_new_turn(self):
        self.chain()
        self.assertEqual(self.values("copy_of", "b"), [None, 3, 4, None, None])
        self.assertEqual((self.hits("quince"), self.hits("yes")), ([4], [2, 8]))

    def test_a_block_that_a_slow_disk_stored_row_by_row(self):
        self.chain(pause=0.3)
        self.assertEqual(self.values("copy_of", "b"), [None, 3, 4, None, None])

    def test_a_star_stays_on_a_chat_through_compression(self):
        self.chain()
        portal = self.portal()
        star = json.dumps({"domain": "sessions", "id": "a", "action": "add"}).encode()
        portal.request("/favorites.json", "POST", star, {"Content-Type": "application/json"})
        self.assertRegex(portal.text("/sessions/b"), 'data-id="a"[^>]* aria-pressed="true"')

    def test_a_chain_reads_and_exports_as_one_conversation(self):
        self.chain()
        for url in ("/sessions/a", "/sessions/b", "/sessions/a.md", "/sessions/b.md"):
            self.assertRegex(self.portal().text(url), "(?s)first word.*Earlier talk.*last word")
        self.assertEqual(self.portal().text("/sessions/b.md").count("quince"), 1)
        onward = self.portal().json("/sessions/a.json")["record"]["links"][0][0]
        self.assertEqual(onward, "/sessions/b?message=5#message-5")
        self.assertIn('id="message-5"', self.portal().text("/sessions/b?message=5&limit=2"))
