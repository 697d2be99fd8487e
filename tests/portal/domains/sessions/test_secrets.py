import json
import re
import threading
import time
from unittest import mock

from hermes.portal.domains.sessions import reader
from hermes.portal.sources.bookmarks import bookmarks
from hermes.portal.store import message_scan
from hermes.portal.store.secrets import SecretScan
from tests.support import DAY, SECRET_TAIL, Case

TOKEN, OTHER = f"ghp_{SECRET_TAIL}", f"sk-ant-{SECRET_TAIL[::-1]}"


class Secrets(Case):
    def setUp(self):
        super().setUp()
        self.home.session("a")

    def test_each_distinct_secret_is_one_record_with_its_sightings(self):
        self.home.message("a", f"use {TOKEN}", timestamp=time.time() - 900)
        self.home.message("a", None, tool_calls=json.dumps([{"arguments": f"x\n{TOKEN}"}]))
        self.home.message("a", "fine", reasoning=OTHER)
        self.home.write("logs/agent.log", f"2099-01-01 10:00:00,000 INFO a: sent {TOKEN}\n")
        portal = self.portal()
        found = {each["title"]: each for each in portal.records("/sessions.json", "secrets")}
        counts = {kind: each["values"]["sightings"] for kind, each in found.items()}
        self.assertEqual(counts, {"GitHub token": 3, "Anthropic key": 1})
        self.assertEqual(found["GitHub token"]["href"], "/sessions/a?message=1#message-1")
        self.assertIn("/logs/agent.log?byte=1", dict(found["GitHub token"]["links"]))
        findings = portal.findings("secret_exposed")
        self.assertEqual([each["values"]["severity"] for each in findings], ["warning"] * 2)
        self.assertNotRegex(json.dumps([found, findings]), "Zq81|18qZ|ghp_|sk-ant")

    def test_a_log_is_scanned_in_a_profile_that_has_no_store(self):
        self.home.profile("new").write("logs/agent.log", f"{TOKEN}\n")
        self.assertEqual(len(self.portal().records("/sessions.json?profile=new", "secrets")), 1)

    def test_every_kind_of_place_is_listed_and_its_link_opens(self):
        keys = [f"ghp_{letter}{SECRET_TAIL}" for letter in "abcdef"]
        self.home.session("b", title=f"about {keys[0]}", system_prompt=f"Be kind.\n\n{keys[1]}")
        self.home.write(
            "cron/jobs.json", json.dumps({"jobs": [{"id": "j", "name": "Sync", "prompt": keys[2]}]})
        )
        self.home.write("cron/output/j/2026-01-01_10-00-00.md", f"## Response\n\n{keys[3]}")
        self.home.write("memories/MEMORY.md", f"likes tea\n§\n{keys[4]}")
        stamped = "2026-01-01 10:00:00,000 INFO a: {}\n".format
        self.home.write("logs/agent.log.1", stamped(f"old {keys[5]}") + stamped("x " * 99) * 2000)
        portal = self.portal()
        found = {e["values"]["found_in"][0]: e for e in portal.records("/sessions.json", "secrets")}
        self.assertEqual(set(found), {"title", "prompt", "job", "report", "memory", "log"})
        for each in found.values():
            self.assertNotIn("Zq81", portal.text(each["href"].partition("#")[0]))
        self.assertIn("old [masked]", portal.text(found["log"]["href"]))
        self.assertIn("a report of the job “Sync”", found["report"]["links"][0][1])
        keys = [each["values"]["key"] for each in portal.findings("secret_exposed")]
        self.assertEqual(len(set(keys)), 6, keys)

    def test_a_generated_value_with_a_name_is_probable_unless_its_shape_is_known(self):
        self.home.message("a", f"MISTRAL_API_KEY={SECRET_TAIL}\nGITHUB_TOKEN={TOKEN}")
        self.home.message("a", f'{{"next_page_token": "{SECRET_TAIL[::-1]}"}} password=hunter')
        found = self.portal().records("/sessions.json", "secrets")
        listed = [(each["title"], each["values"]["probable"]) for each in found]
        self.assertEqual(listed, [("GitHub token", False), ("Probable key or token", True)])

    def test_a_key_that_is_removed_from_a_prompt_or_a_report_leaves_the_list(self):
        self.home.session("b", system_prompt=TOKEN)
        self.home.write("cron/output/j/a.md", OTHER)
        self.enterContext(mock.patch.multiple(reader, _REST_SECONDS=0, _FEW=0))
        portal = self.portal()
        portal.context.waits_for_scans = True
        self.assertEqual(len(portal.records("/sessions.json", "secrets")), 2)
        self.home.sql("UPDATE sessions SET system_prompt = ''")
        self.home.write("cron/output/j/a.md", "gone")
        self.assertEqual(portal.records("/sessions.json", "secrets"), [])

    def subjects(self, portal):
        return {finding["values"]["key"] for finding in portal.findings("secret_exposed")}

    def test_a_prompt_that_is_stored_apart_is_scanned_and_again_when_rewritten(self):
        self.home.add("system_prompts", hash="1", prompt=f"Be kind.\n\n{TOKEN}")
        self.home.add("system_prompts", hash="2", prompt=f"Be kind.\n\n{OTHER}")
        self.home.session("b", system_prompt_hash="1")
        self.enterContext(mock.patch.multiple(reader, _REST_SECONDS=0, _FEW=0))
        portal = self.portal()
        portal.settle()
        self.assertEqual(len(portal.records("/sessions.json", "secrets")), 1)
        self.home.sql("UPDATE sessions SET system_prompt_hash = '2' WHERE id = 'a'")
        self.assertEqual(len(portal.records("/sessions.json", "secrets")), 2)

    def test_a_rewritten_message_is_read_again_and_no_other(self):
        for text in ("look at @file:deploy.sh", "good morning"):
            self.home.message("a", text)
        portal = self.portal()
        self.assertEqual(self.subjects(portal), set())
        self.home.sql(f"UPDATE messages SET content = 'gh auth {TOKEN}' WHERE id = 1")
        with mock.patch.object(SecretScan, "clear", side_effect=AssertionError):
            self.assertEqual(len(portal.records("/sessions.json", "secrets")), 1)
        self.home.sql("UPDATE messages SET content = 'gh auth' WHERE id = 1")
        self.assertEqual(portal.records("/sessions.json", "secrets"), [])

    def test_a_call_that_is_rewritten_into_a_failure_is_seen(self):
        call = json.dumps([{"id": "c", "function": {"name": "web", "arguments": "{}"}}])
        self.home.message("a", None, role="assistant", tool_calls=call)
        self.home.message("a", "{}", role="tool", tool_call_id="c")
        self.home.message("a", "Done.", role="assistant")
        portal = self.portal()
        portal.settle()

        def outcomes():
            return [row["outcome"] for row in portal.by_id("/activity.json", "actions").values()]

        self.assertEqual(outcomes(), ["ok"])
        self.home.sql("""UPDATE messages SET content = '{"error": "no"}' WHERE id = 2""")
        self.assertEqual(outcomes(), ["failed"])

    def test_each_secret_has_a_finding_whose_key_outlives_its_first_place(self):
        keys = " ".join(f"ghp_{number:02}{SECRET_TAIL}" for number in range(14))
        self.home.session("b")
        self.home.message("a", keys)
        self.home.message("b", keys)
        before = self.subjects(self.portal())
        self.home.sql("DELETE FROM messages WHERE id = 1")
        said = self.run_module("hermes.portal", "check", "--json", "--hermes-home", self.home.path)
        self.assertEqual(len(before), 14)
        self.assertEqual(set(re.findall(r"secret_exposed:default:\w+", said.stdout)), before)

    def test_filters_narrow_the_list_of_secrets(self):
        self.home.session("b", source="telegram")
        for _ in range(30):
            self.home.message("a", TOKEN)
        self.home.message("b", f"{TOKEN} {OTHER}")
        self.home.message("a", TOKEN)
        self.home.write("cron/jobs.json", {"jobs": [{"id": "j", "prompt": f"ghp_a{SECRET_TAIL}"}]})
        portal = self.portal()
        sizes = {"": 3, "source=cli": 1, "source=telegram": 2, "job=j": 1, "to=2001-01-01": 0}
        for asked, size in sizes.items():
            self.assertEqual(len(portal.records(f"/sessions.json?{asked}", "secrets")), size, asked)

    def continued(self, earlier):
        """The secrets that a check finds, the messages that it reads, and its bookmarks."""
        portal, read, consume = self.portal(), [], SecretScan.consume
        bookmarks(portal.context).earlier = earlier

        def spy(scan, rows):
            read.extend(row.id for row in rows)
            return consume(scan, rows)

        portal.settle()
        with mock.patch.object(SecretScan, "consume", spy):
            found = self.subjects(portal)
        return found, read, json.loads(json.dumps(bookmarks(portal.context).written()))

    def test_a_check_goes_on_from_its_bookmark_unless_the_store_was_replaced(self):
        self.enterContext(mock.patch.object(message_scan.MessageScan, "recent_rows", 2))
        self.home.session("old", started_at=time.time() - 9 * DAY, system_prompt=OTHER)
        self.home.write("cron/output/j/a.md", f"ghp_a{SECRET_TAIL}")
        self.home.write("cron/output/j/b.md", "all well")
        for text in ("one", TOKEN, "three", "four", "five", "six"):
            self.home.message("a", text)
        found, _, marks = self.continued({})
        self.assertEqual(self.continued(marks)[:2], (found, [2]))
        self.home.message("a", "seven")
        self.assertEqual(len(found), 3)
        self.assertEqual(self.continued(marks)[:2], (found, [2, 5, 6, 7]))
        self.home.sql("DELETE FROM messages WHERE id >= 6")
        self.assertEqual(self.continued(marks)[:2], (found, [2, 5]))
        self.home.sql("UPDATE messages SET timestamp = timestamp + 1")
        self.assertEqual(self.continued(marks)[:2], (found, [1, 2, 3, 4, 5]))

    def test_a_digest_reads_its_period(self):
        self.home.message("a", OTHER, timestamp=time.time() - 3 * DAY)
        self.home.message("a", TOKEN)
        portal = self.portal()
        portal.context.period_start = time.time() - DAY
        (finding,) = portal.findings("secret_exposed")
        self.assertIn("GitHub token", finding["title"])

    def test_code_and_placeholders_raise_no_alarm(self):
        self.home.message(
            "a", "token = os.environ['TOKEN']; max_tokens=4096; sk-xxxxxxxxxxxxxxxxxxxxxxxx"
        )
        self.assertEqual(self.portal().findings("secret_exposed"), [])

    def test_new_messages_are_added_and_deleted_ones_forgotten(self):
        self.home.message("a", "hello")
        portal = self.portal()
        self.assertEqual(portal.findings("secret_exposed"), [])
        self.home.message("a", TOKEN)
        self.assertEqual(len(portal.findings("secret_exposed")), 1)
        self.home.sql("DELETE FROM messages WHERE id = 2")
        self.assertEqual(portal.findings("secret_exposed"), [])

    def test_pages_are_served_and_say_so_while_a_scan_runs(self):
        self.home.message("a", TOKEN)
        go_on, consume = threading.Event(), SecretScan.consume
        self.addCleanup(go_on.set)
        self.enterContext(mock.patch.object(message_scan, "SMALL_STORE", 0))
        self.enterContext(
            mock.patch.object(SecretScan, "consume", lambda *a: go_on.wait() and consume(*a))
        )
        portal = self.portal()
        self.assertTrue(portal.collection("/attention.json", "attention")["values"]["pending"])
        self.assertIn("Scanning transcripts", portal.text("/sessions"))
        self.assertNotIn("All clear", portal.text("/attention"))
        go_on.set()
        self.assertEqual(len(portal.findings("secret_exposed")), 1)

    def test_a_page_of_a_large_home_waits_for_no_first_scan_of_a_small_store(self):
        self.home.message("a", TOKEN)
        self.enterContext(mock.patch("hermes.portal.sources.context.SMALL_STORES_BYTES", 0))
        self.enterContext(mock.patch("hermes.portal.sources.context._SCAN_WAIT_SECONDS", None))
        go_on, consume = threading.Event(), SecretScan.consume
        self.addCleanup(go_on.set)
        self.enterContext(
            mock.patch.object(SecretScan, "consume", lambda *a: go_on.wait(20) and consume(*a))
        )
        portal = self.portal()
        self.assertIn("Scanning transcripts", portal.text("/attention"))
        go_on.set()
        self.assertEqual(len(portal.findings("secret_exposed")), 1)

    def test_a_scan_that_fails_is_a_finding(self):
        self.home.message("a", "hello")
        with mock.patch.object(SecretScan, "consume", side_effect=KeyError("odd")):
            (finding,) = self.portal().findings("source_unreadable")
        self.assertIn("a scan failed", finding["subtitle"])
