import json
import time
from unittest import mock
from urllib.parse import quote

from hermes.portal.sources.sqlite import Store
from hermes.portal.store import search as fts
from tests.fuzzing import MARKUP, assert_linear, mixtures, naming
from tests.support import DAY, SECRET_TAIL, Case


class Search(Case):
    def setUp(self):
        super().setUp()
        self.home.session("a")

    def say(self, *texts, **columns):
        return [self.home.message("a", text, **columns) for text in texts]

    def page(self, text, more=""):
        return self.portal().json(f"/search.json?domain=sessions&q={quote(text)}&{more}")

    def found(self, text, more=""):
        return [hit["values"]["message"] for hit in self.page(text, more)["groups"]["sessions"]]

    def test_words_then_prefixes_then_substrings(self):
        inside, prefix, weak, strong = self.say(
            "concat", "category", "a cat and many other words", "cat cat"
        )
        hits = self.page("CAT")["groups"]["sessions"]
        self.assertEqual([hit["values"]["message"] for hit in hits], [strong, weak, prefix, inside])
        self.assertEqual(
            [hit["badges"] for hit in hits][2:],
            [["via messages_fts"], ["via messages_fts_trigram"]],
        )
        self.assertEqual(hits[3]["subtitle"], "con\x02cat\x03")
        self.assertRegex(hits[3]["href"], r"^/sessions/a\?message=1&.*&mark=CAT#message-1$")

    def test_a_hit_holds_the_word_in_what_is_shown(self):
        call = {
            "id": "call_wxyz",
            "type": "function",
            "function": {"name": "ls", "arguments": "{}"},
        }
        (called,) = self.say("", role="assistant", tool_calls=json.dumps([call]))
        said, plus, _, _ = self.say("a function", "port it to C++", "14 C + cloudy", "the cooper")
        for text, want in {"function": [said], "wxy": [], "ls": [called], "C++": [plus]}.items():
            self.assertEqual(self.found(text), want, text)

    def test_a_word_that_every_call_holds_reads_only_the_calls_that_show_it(self):
        def call(command):
            function = {"name": "terminal", "arguments": json.dumps({"command": command})}
            made = json.dumps([{"id": "call_1", "type": "function", "function": function}])
            return self.say("", role="assistant", tool_calls=made)[0]

        oldest = call('jq ."name" call_log')
        for _ in range(30):
            call("ls")
        (newest,) = self.say("a name to call")
        with (
            mock.patch.object(fts, "_INDEX_SLICE", 7),
            mock.patch.object(fts, "parse_message", wraps=fts.parse_message) as parsed,
        ):
            for word in ("name", "call", "ame"):
                self.assertEqual(self.found(word), [newest, oldest], word)
        self.assertEqual(parsed.call_count, 6)

    def test_an_index_that_lacks_older_rows_is_not_trusted(self):
        (old,) = self.say("marzipan old")
        self.home.sql("DELETE FROM messages_fts; DELETE FROM messages_fts_trigram")
        (new,) = self.say("marzipan new")
        self.assertEqual(self.found("marzipan"), [new, old])

    def test_a_sort_that_cannot_cover_all_hits_says_so(self):
        for hour in range(8):
            self.say("plum", timestamp=time.time() - DAY + hour * 3600)
        with mock.patch("hermes.portal.domains.sessions.views.search.MAX_SORTED_RECORDS", 5):
            self.assertIn("Only the best 5", str(self.page("plum", "sort=at")["notes"]))
        self.assertEqual(self.found("plum", "sort=at")[0], 1)

    def test_all_words_must_occur_and_none_is_syntax(self):
        note, _, arrow, percent = self.say("NOTE: rotate the key", "rotate", "a → b", "50% off")
        for text, want in {
            "NOTE: rotate": [note],
            "key otat": [note],
            "rotate OR nothing": [],
            'NEAR( "x" -* content:': [],
            "→": [arrow],
            "%": [percent],
            "_": [],
        }.items():
            self.assertEqual(self.found(text), want, text)

    def test_chinese_is_found_inside_a_run_however_short(self):
        alone, inside = self.say("数据库", "请备份数据库吧 backup")
        self.assertEqual(self.found("数据库"), [alone, inside])
        self.assertEqual((self.found("备份"), self.found("备份 backup")), ([inside], [inside]))

    def test_escaped_text_in_calls_and_beside_images_is_found(self):
        arguments = json.dumps({"q": "请备份数据库"})
        (call,) = self.say(None, tool_calls=json.dumps([{"name": "web", "arguments": arguments}]))
        (image,) = self.say("\0json:" + json.dumps([{"type": "text", "text": "这是数据库吗"}]))
        self.assertEqual(set(self.found("数据库")), {call, image})

    def test_escaped_text_is_found_whatever_its_case_and_accents(self):
        for ascii_inside in (True, False):
            said = {"text": "Réunion à Москва, été\ncafé ÉCOLE"}
            arguments = json.dumps(said, ensure_ascii=ascii_inside)
            self.say(None, tool_calls=json.dumps([{"name": "web", "arguments": arguments}]))
        self.say("\0json:" + json.dumps([{"type": "text", "text": said["text"]}]))
        for text in ("RÉUNION", "reunion", "reuni", "москва", "ete", "cafe", "ecole reunion"):
            self.assertEqual(sorted(self.found(text)), [1, 2, 3], text)
        self.assertEqual(self.found("reussir"), [])
        for hit in self.page("reunion")["groups"]["sessions"]:
            self.assertIn("\x02Réunion\x03", hit["subtitle"])

    def test_a_count_under_the_bound_is_the_same_on_every_page(self):
        work = self.home.profile("work")
        work.session("w")
        work.message("w", "walnut")
        self.say(*["walnut"] * 25, *["walnuts"] * 6, *["awalnut"] * 6)
        self.enterContext(mock.patch.object(fts, "BLOCK", 40))
        pages = [self.page("walnut", f"limit=2&offset={offset}") for offset in (0, 24, 36)]
        self.assertEqual({(p["totals"]["sessions"], *p["bounded"]) for p in pages}, {(38,)})

    def test_a_word_in_a_long_passphrase_is_no_hit(self):
        (plain, _) = self.say("a walnut tree", f'{"filler " * 90} password: "red walnut sky 9"')
        self.assertEqual(self.found("walnut"), [plain])

    def test_a_row_that_only_the_model_sees_is_no_hit(self):
        (typed,) = self.say("walnut")
        self.say("walnut and pear", display_metadata='{"model_only": true}')
        self.assertEqual(self.found("walnut"), [typed])

    def test_the_end_of_a_long_result_is_found_or_said_to_be_out_of_reach(self):
        (hit, _) = self.say("x " * 5000 + "walnut", "later", role="tool")
        self.home.sql(
            "DROP TABLE messages_fts; DROP TABLE messages_fts_trigram;"
            "CREATE VIEW messages_fts_src AS SELECT id, substr(content, 1, 8192) AS content"
            " FROM messages; CREATE VIRTUAL TABLE messages_fts USING fts5 (content,"
            " content='messages_fts_src', content_rowid='id');"
            "INSERT INTO messages_fts (messages_fts) VALUES ('rebuild')"
        )
        self.assertEqual(self.found("walnut"), [hit])
        with mock.patch.object(fts, "MAX_SCANNED_BESIDE_INDEX", 1):
            self.assertIn("first 8,192 characters", self.portal().text("/search?q=walnut"))
            self.assertEqual(self.page("walnut")["bounded"], ["sessions"])

    def test_a_long_search_lets_a_writer_in_between_its_reads(self):
        self.say(*["walnut"] * 60)
        self.home.sql("PRAGMA journal_mode = DELETE")
        read, writes = Store.read, []

        def read_then_write(store, work):
            result = read(store, work)
            if getattr(work, "__name__", "") == "advance":
                writes.append(self.say("pear"))
            return result

        with mock.patch.object(fts, "_READ_SECONDS", -1):
            self.enterContext(mock.patch.object(Store, "read", read_then_write))
            self.assertEqual(len(self.found("walnut", "limit=100")), 60)
        self.assertGreater(len(writes), 3)

    def test_history_is_found_once_and_rewound_rows_never(self):
        (original,) = self.say("walnut", active=0, compacted=1)
        self.say("walnut")
        self.say("walnut undone", "备份", active=0)
        self.assertEqual((self.found("walnut"), self.found("备份")), ([original], []))

    def test_narrowing_by_profile_role_and_date(self):
        (old,) = self.say("walnut", role="tool", timestamp=time.time() - 400 * DAY)
        work = self.home.profile("work")
        work.session("w", title="Walnut plans")
        work.message("w", "walnut")
        hits = self.page("walnut")["groups"]["sessions"]
        self.assertEqual([hit["id"] for hit in hits][0], "session-w")
        self.assertEqual({hit["values"]["profile"] for hit in hits}, {"default", "work"})
        last_year = time.strftime("%F", time.gmtime(time.time() - 300 * DAY))
        for more in ("profile=default", "role=tool", f"to={last_year}"):
            self.assertEqual(self.found("walnut", more), [old], more)

    def test_a_bounded_count_says_so_and_paging_reaches_every_hit_once(self):
        ids = self.say(
            *(f"walnut {'x ' * (number % 5)}" for number in range(23)), "walnuts", "awalnut"
        )
        self.enterContext(mock.patch.object(fts, "BLOCK", 6))
        portal, seen = self.portal(), []
        page = portal.json("/search.json?domain=sessions&q=walnut&limit=4")
        self.assertEqual((page["bounded"], page["totals"]), (["sessions"], {"sessions": 6}))
        self.assertIn("best of the newest", page["notes"]["sessions"][0])
        while True:
            seen += [hit["values"]["message"] for hit in page["groups"]["sessions"]]
            if not page["next"]["sessions"]:
                break
            page = portal.json(page["next"]["sessions"])
        self.assertEqual((sorted(seen), page["bounded"]), (ids, []))

    def test_once_the_count_is_bounded_a_profile_gives_its_best_in_the_same_order(self):
        work = self.home.profile("work")
        work.session("w")
        self.say(*["walnut and more"] * 45)
        for number in range(30):
            work.message("w", f"walnut {'x ' * (number % 7)}", active=number % 5 != 0)
        self.enterContext(mock.patch.object(fts, "BLOCK", 40))
        portal, seen = self.portal(), []
        whole = portal.json("/search.json?domain=sessions&q=walnut&limit=500")
        self.assertEqual((whole["bounded"], whole["totals"]), ([], {"sessions": 69}))
        page = portal.json("/search.json?domain=sessions&q=walnut&limit=2")
        self.assertEqual((page["bounded"], page["totals"]), (["sessions"], {"sessions": 40}))
        while seen.extend(page["groups"]["sessions"]) or page["next"]["sessions"]:
            page = portal.json(page["next"]["sessions"])
        self.assertEqual(seen, whole["groups"]["sessions"])

    def test_a_missing_stale_or_damaged_index_falls_back_to_a_scan(self):
        (hit,) = self.say("concatenate")
        for script in (
            "CREATE TABLE state_meta AS SELECT 'fts_stale' AS key;DELETE FROM messages_fts_trigram",
            "DROP TABLE state_meta; DROP TABLE messages_fts_trigram",
            "UPDATE messages_fts_data SET block = x'ffffffffffffffff'",
        ):
            self.home.sql(script)
            self.assertEqual(self.found("caten"), [hit], script)

    def test_the_newer_layout_whose_trigrams_omit_tool_results(self):
        (hit,) = self.say("concatenate", role="tool")
        self.home.sql(
            "DROP TABLE messages_fts_trigram;"
            "CREATE VIEW spoken AS SELECT * FROM messages WHERE role <> 'tool';"
            "CREATE VIRTUAL TABLE messages_fts_trigram USING fts5 (content, tool_name,"
            " content='spoken', content_rowid='id', tokenize='trigram')"
        )
        self.assertEqual(self.found("caten"), [hit])

    def test_a_scan_that_stops_early_says_so(self):
        self.say("备份一", "备份二", "备份三")
        with mock.patch.multiple(fts, MAX_SCANNED=2, _SCAN_SLICE=1):
            page = self.page("备份")
        self.assertEqual((page["totals"], page["bounded"]), ({"sessions": 2}, ["sessions"]))
        self.assertIn("newest 2 messages", page["notes"]["sessions"][0])

    def test_an_excerpt_is_masked_before_it_is_cut_or_marked(self):
        self.say(f"{'filler ' * 40} ghp_{SECRET_TAIL} walnut")
        (hit,) = self.page("walnut")["groups"]["sessions"]
        self.assertNotIn("81", hit["subtitle"])

    def test_any_text_is_answered_without_a_failure_or_markup(self):
        self.say("walnut <script> 数据库")
        pieces = [*MARKUP, *'"*():^-+%_!\\{}', " ", " ", "AND", "NOT", "NEAR", "walnut", "数据"]
        portal = self.portal()
        for text in mixtures(pieces, count=150, longest=6):
            with naming(text):
                asked = quote(text, errors="surrogatepass")
                notes = portal.json(f"/search.json?domain=sessions&q={asked}")["notes"]
                self.assertRegex("".join(notes.get("sessions", ())), "^(Nothing matches|$)")
                self.assertNotRegex(
                    portal.text(f"/search?domain=sessions&q={asked}"), "<script>|<img src=x"
                )

    def test_search_text_is_split_in_linear_time(self):
        setup = "from hermes.portal.store.search import _term\n"
        setup += "from hermes.portal.text.search_words import search_words"
        assert_linear(
            setup, "[_term(word, True) for word in search_words(text)]", ['"', "a ", "数"]
        )
