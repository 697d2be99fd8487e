import csv
import io
import json
import re
import time

from tests.support import SECRET_TAIL, Case, Request


def calls(name, arguments, id="c1"):
    return json.dumps([{"id": id, "function": {"name": name, "arguments": json.dumps(arguments)}}])


class Transcript(Case):
    def setUp(self):
        super().setUp()
        self.home.session("a")

    def say(self, content, **columns):
        return self.home.message("a", content, **columns)

    def rows(self, query=""):
        return self.portal().records(f"/sessions/a.json?{query}", "messages")

    def test_rows_come_by_id_even_when_the_clock_steps_back(self):
        for number in range(7):
            self.say(f"turn {number}", timestamp=time.time() - number)
        self.assertEqual([e["body"] for e in self.rows("limit=3")], [f"turn {n}" for n in range(7)])

    def test_a_result_lies_inside_its_call_and_takes_its_name(self):
        self.say(None, role="assistant", tool_calls=calls("terminal", {"command": "ls"}))
        self.say(json.dumps({"output": "one\ntwo", "exit_code": 2}), role="tool", tool_call_id="c1")
        html = self.portal().text("/sessions/a")
        self.assertRegex(
            html, r'(?s)<details class="fold call" id="call-1-1">.*?failed.*?one\ntwo.*?</details>'
        )
        self.assertEqual(self.rows("limit=1")[1]["values"]["tool"], "terminal")

    def test_tool_call_is_shown_as_the_tools_that_it_runs(self):
        job = {"name": "cronjob_manage", "arguments": {"action": "pause", "job_id": "j1"}}
        for inner, stored in (([job], "cronjob_manage"), ([job, {"name": "mail"}], "tool_call")):
            self.say(None, role="assistant", tool_calls=calls("tool_call", {"calls": inner}))
            self.say("{}", role="tool", tool_call_id="c1", tool_name=stored)
        one, its_result, both, their_result = self.rows()
        self.assertEqual(one["children"][0]["title"], "cronjob_manage")
        self.assertIn("j1", one["children"][0]["subtitle"])
        self.assertEqual(both["children"][0]["title"], "cronjob_manage, mail")
        tools = [row["values"]["tool"] for row in (its_result, their_result)]
        self.assertEqual(tools, ["cronjob_manage", "cronjob_manage, mail"])
        self.assertEqual(self.rows("raw=1")[0]["children"][0]["title"], "tool_call")

    def test_a_failed_turn_gives_its_cause(self):
        cause = {"error": "HTTP 429", "error_surface": {"resets_at": 1_800_000_000}}
        for metadata in (json.dumps(cause), None, "{broken"):
            failed = {"display_kind": "failed_turn", "display_metadata": metadata}
            self.say("Not processed.", role="assistant", **failed)
        rows = self.rows()
        self.assertEqual([row["status"] for row in rows], ["failed"] * 3)
        self.assertEqual(
            [row["body"] for row in rows][:2], ["HTTP 429\n\nNot processed.", "Not processed."]
        )
        self.assertEqual(rows[0]["values"]["resets_at"][:10], "2027-01-15")

    def test_a_row_for_the_model_alone_is_not_a_persons_turn(self):
        self.say("one\n\ntwo", display_metadata='{"model_only": true}')
        self.say("three")
        self.assertEqual(self.rows()[0]["badges"], ["hidden", "not typed"])
        self.assertEqual(self.portal().json("/sessions/a.json")["record"]["title"], "three")

    def test_the_prompt_is_split_in_any_order_and_has_its_tools(self):
        parts = {
            "project_context": "# Project Context\nUse tabs.\n",
            "skills": "<available_skills>\n- tidy\n</available_skills>",
        }
        tool = {"function": {"name": "terminal", "description": "x" * 900}}
        self.home.add("system_prompts", hash="t", prompt=json.dumps({"tools": [tool]}))
        for name, order in (("b", list(parts)), ("c", list(parts)[::-1])):
            prompt = "Hi\n" + "\n".join(map(parts.get, order)) + "Conversation started: today"
            self.home.add("system_prompts", hash=name, prompt=prompt)
            self.home.session(name, system_prompt_hash=name, tool_names="t")
            found = self.portal().by_id(f"/sessions/{name}.json", "prompt")
            sizes = {key: values["chars"] for key, values in found.items()}
            self.assertEqual(sizes.pop("tools"), len(json.dumps(tool)))
            self.assertEqual(sum(sizes.values()), len(prompt))
            for key, text in parts.items():
                self.assertAlmostEqual(sizes[key], len(text), delta=1)
        self.home.session("d", system_prompt="Hi")
        self.assertIn(
            "left out", self.portal().collection("/sessions/d.json", "prompt")["description"]
        )

    def chain(self):
        used = {"model": "m", "input_tokens": 100, "api_call_count": 1, "message_count": 1}
        ended = {"ended_at": time.time() - 500, "end_reason": "compression"}
        self.home.session(
            "p", started_at=time.time() - 900, estimated_cost_usd=0.38, **used, **ended
        )
        self.home.session("q", parent_session_id="p", estimated_cost_usd=0.12, **used)
        self.home.message("p", "first words", timestamp=time.time() - 800)
        self.home.message("q", "last words")

    def test_a_chains_page_and_csv_hold_all_of_it(self):
        self.chain()
        portal = self.portal()
        row = portal.by_id("/sessions.json", "conversations")["q"]
        header = portal.json("/sessions/q.json")["record"]["values"]
        shared = row.keys() & header.keys()
        self.assertEqual({key: header[key] for key in shared}, {key: row[key] for key in shared})
        self.assertEqual((header["completed_cost_usd"], header["part_cost_usd"]), (0.5, 0.12))
        (usage,) = portal.by_id("/sessions/q.json", "usage").values()
        self.assertEqual(usage["total_tokens"], 200)
        rows = csv.DictReader(io.StringIO(portal.text("/sessions/q.csv")))
        said = [(row["session"], row["body"]) for row in rows]
        self.assertEqual(said, [("p", "first words"), ("q", "last words")])

    def test_a_starred_chain_outlives_its_first_part(self):
        self.chain()
        portal = self.portal()
        (starred,) = re.findall(r'data-id="(\w+)"', portal.text("/sessions/p"))
        star = json.dumps({"domain": "sessions", "id": starred}).encode()
        portal.request("/favorites.json", "POST", star, {"Content-Type": "application/json"})
        self.home.sql(
            "DELETE FROM messages WHERE session_id = 'p'; DELETE FROM sessions WHERE id = 'p'"
        )
        self.assertIn("last words", portal.text("/sessions/p"))
        self.home.sql("UPDATE sessions SET parent_session_id = NULL")
        self.assertIn('href="/sessions/q', portal.text("/favorites").partition("<main")[2])

    def test_calls_that_do_not_parse_cost_only_themselves(self):
        for stored in (
            "{broken",
            "[1, null]",
            '{"name": "flat", "arguments": {"a": 1}}',
            "[" * 5000,
        ):
            self.say("words", role="assistant", tool_calls=stored)
        self.assertEqual([each["body"] for each in self.rows()], ["words"] * 4)

    def test_an_image_is_a_placeholder(self):
        image = {
            "type": "image_url",
            "image_url": {"url": "data:image/png;base64," + "QUJD" * 99_000},
        }
        self.say("\0json:" + json.dumps([{"type": "text", "text": "what leaf"}, image]))
        for url in (
            "/sessions/a",
            "/sessions/a.json",
            "/sessions/a.md",
            "/sessions",
            "/search?q=leaf",
        ):
            text = self.portal().text(url)
            self.assertTrue("what" in text and "QUJDQUJD" not in text, url)

    def test_long_text_is_clipped_and_opens_in_full(self):
        self.say("x " * 25_000 + "THE END", role="tool")
        portal = self.portal()
        (row,) = self.rows()
        self.assertLess(len(row["body"]), 4100)
        self.assertIn("THE END", portal.text(row["links"][0][0]))
        self.assertIn("THE END", portal.text("/sessions/a.md"))

    def test_a_secret_across_the_cut_stays_in_and_flags_the_session(self):
        self.say("x" * 3980 + f" ghp_{SECRET_TAIL}", role="tool")
        self.say(
            None,
            role="assistant",
            tool_calls=calls("http", {"api_key": SECRET_TAIL}),
            reasoning=f"Bearer {SECRET_TAIL}",
        )
        portal = self.portal()
        for url in (
            "/sessions/a",
            "/sessions/a.json",
            "/sessions/a.csv",
            "/sessions/a.md",
            "/sessions",
        ):
            self.assertNotIn("Zq81", portal.text(url), url)
        self.assertEqual(portal.json("/sessions/a.json")["record"]["status"], "holds a secret")

    def test_a_permalink_opens_the_page_that_holds_its_message(self):
        ids = [self.say(f"turn {number}") for number in range(9)]
        portal = self.portal()
        page = portal.collection(f"/sessions/a.json?limit=4&message={ids[5]}", "messages")
        self.assertEqual([each["values"]["message"] for each in page["records"]], ids[4:8])
        lost = portal.collection("/sessions/a.json?message=999", "messages")
        self.assertEqual(lost["notes"], ["This session has no message 999."])

    def test_a_subagent_is_linked_where_it_was_called(self):
        now = time.time()
        for at in (now - 500, now - 100):
            self.say(None, role="assistant", tool_calls=calls("delegate_task", {}), timestamp=at)
        self.home.session(
            "kid", source="subagent", parent_session_id="a", started_at=now - 98, title="Dig"
        )
        self.assertEqual(
            [e["links"] for e in self.rows()], [[], [["/sessions/kid", "Subagent: Dig"]]]
        )

    def test_a_persons_words_stand_as_typed(self):
        self.say(
            "rm *.o a/*.so &amp;\n    - two\n```sh\n<a>\thttp://x.test\n```\nsee https://e.test/a_b_c."
        )
        self.assertIn(
            "rm *.o a/*.so &amp;amp;\n    - two\nsh<pre><code>&lt;a&gt;\thttp://x.test</code></pre>"
            'see <a href="https://e.test/a_b_c" rel="noopener noreferrer">https://e.test/a_b_c</a>.',
            self.portal().text("/sessions/a"),
        )

    def test_what_hermes_adds_is_marked_and_is_no_title(self):
        self.say("[ASYNC DELEGATION COMPLETE — d1]\nAll counted.")
        self.say(f'[Replying to: "{"long " * 40_000}"]\n\ndouble it')
        self.say("<think>twice</think>Done.", role="assistant")
        self.assertEqual(self.portal().json("/sessions/a.json")["record"]["title"], "double it")
        shown = [
            (e["title"], e["badges"], [c["title"] for c in e["children"]]) for e in self.rows()
        ]
        want = [("Subagent's result", ["not typed"], []), ("User", [], ["In reply to"])]
        self.assertEqual(shown, [*want, ("Hermes", [], ["Reasoning"])])
        self.assertEqual([each["body"] for each in self.rows()[1:]], ["double it", "Done."])

    def test_words_at_the_end_of_a_long_result_stand_outside_its_fold(self):
        self.say(None, role="assistant", tool_calls=calls("terminal", {"command": "make"}))
        said = "\n\n[OUT-OF-BAND USER MESSAGE]\nstop now\n[/OUT-OF-BAND USER MESSAGE]"
        self.say("line\n" * 90_000 + said, role="tool", tool_call_id="c1")
        last = self.portal().text("/sessions/a").rpartition('<li data-group="user">')[2]
        self.assertIn("stop now", last.partition("<details")[0])

    def call(self, tool, arguments, result=None, **columns):
        number = self.say(None, role="assistant", tool_calls=calls(tool, arguments), **columns)
        if result is not None:
            self.say(json.dumps(result), role="tool", tool_call_id="c1", **columns)
        return number

    def test_a_call_ends_as_activity_says(self):
        self.call("terminal", {}, {"exit_code": 1, "exit_code_meaning": "No match (not an error)"})
        self.call("terminal", {}, {"exit_code": -1, "error": "BLOCKED: denied"})
        self.call("terminal", {}, {"exit_code": 2})
        ends = [each["children"][0]["status"] for each in self.rows("limit=1")[::2]]
        self.assertEqual(ends, ["", "blocked", "failed"])
        for _ in range(2):
            self.call("terminal", {})
        self.assertEqual([e["children"][0]["status"] for e in self.rows()[-2:]], ["no result", ""])

    def test_an_edit_is_a_diff_and_a_command_reads_as_in_a_terminal(self):
        self.call("patch", {"path": "a.py", "old_string": "keep\nold", "new_string": "keep\nnew"})
        self.call("patch", {"path": "b.py", "old_string": "gone", "new_string": ""})
        output = "\x1b[32m1%\r100%\x1b[0m\r\n" + "line\n" * 2000
        self.call("terminal", {"command": "make", "timeout": 5}, {"output": output, "exit_code": 0})
        text = self.portal().text("/sessions/a.md")
        for piece in (
            "@@ path: a.py\n keep\n-old\n+new\n```",
            "@@ path: b.py\n-gone\n```",
            "$ make\n# timeout: 5\n",
            "```text\n100%\nline\n",
        ):
            self.assertIn(piece, text)
        self.assertIn("<code>100%", self.portal().text("/sessions/a"))

    def test_equal_calls_in_a_row_are_one_group(self):
        self.home.write("config.yaml", "timezone: UTC")
        for second in range(14):
            self.call("terminal", {"command": "ping"}, {"exit_code": 1}, timestamp=1.8e9 + second)
        self.call("terminal", {"command": "other"})
        html = self.portal().text("/sessions/a")
        self.assertEqual(html.count("<li data-group"), 2)
        self.assertRegex(html, "14 times.*?14 failed.*?ping.*?08:00:00 to 08:00:13")

    def test_a_call_in_the_last_row_of_a_page_has_its_result(self):
        self.call("terminal", {"command": "ls"}, {"output": "quince.txt"})
        self.assertIn("quince.txt", self.portal().text("/sessions/a?limit=1"))

    def test_each_subagent_hangs_under_the_call_with_its_goal(self):
        both = [json.loads(calls("delegate_task", {"goal": e}, e))[0] for e in ("dig", "sow")]
        caller = self.say(None, role="assistant", tool_calls=json.dumps(both))
        for goal in ("sow", "dig"):
            self.home.session(goal, parent_session_id="a")
            self.home.message(goal, goal)
        linked = [each["links"][0][0] for each in self.rows()[0]["children"]]
        self.assertEqual(linked, ["/sessions/dig", "/sessions/sow"])
        back = self.portal().json("/sessions/sow.json")["record"]["links"][0][0]
        self.assertEqual(back, f"/sessions/a?message={caller}#call-{caller}-2")

    def hit(self, word):
        found = self.portal().json(f"/search.json?domain=sessions&q={word}")["groups"]["sessions"]
        return found[0]["href"].partition("#")[0]

    def test_a_hit_opens_with_its_word_marked_in_clipped_and_folded_text(self):
        output = "straw " * 20_000 + "Café <b>" + " straw" * 20_000
        self.call("terminal", {"command": "cat"}, {"output": output.replace("é", "e")})
        self.say("**Quince** & `quince`", role="assistant")
        html = self.portal().text(self.hit("café"))
        self.assertRegex(html, '(?s)id="call-1-1" open>.*<mark class="hit">Cafe</mark> &lt;b&gt;')
        self.assertLess(html.count("straw"), 1000)
        self.assertEqual(self.portal().text(self.hit("quince")).count('<mark class="hit">'), 2)

    def test_a_hits_link_survives_retry(self):
        at = time.time()
        self.say("hello")
        self.say("quince", role="assistant", timestamp=at)
        self.say("again")
        link = self.hit("quince")
        self.home.sql("DELETE FROM messages WHERE id = 2")
        self.say("asked at the same moment", timestamp=at)
        moved = self.say("quince", role="assistant", timestamp=at)
        html = self.portal().text(link)
        self.assertTrue(f'id="message-{moved}" data-wanted' in html and "no message" not in html)
        self.assertIn("no message 2", self.portal().text("/sessions/a?message=2&at=soon"))

    def test_every_message_opens_raw(self):
        number = self.say("<think>hm</think>**bold**", role="assistant")
        self.assertIn("raw=1", self.portal().text("/sessions/a"))
        raw = self.portal().text(f"/sessions/a?message={number}&raw=1")
        self.assertIn("&lt;think&gt;hm&lt;/think&gt;**bold**", raw)

    def test_a_chat_names_its_sender_and_how_to_resume_it(self):
        self.home.session("b", source="telegram", user_id="42", cwd="/srv/shop")
        values = self.portal().json("/sessions/b.json")["record"]["values"]
        self.assertEqual((values["sender"], values["cwd"]), ("42", "/srv/shop"))
        self.assertTrue(values["resume"].endswith("hermes -p default --resume b"))

    def test_chats_that_reached_only_their_file_are_counted(self):
        for name in ("session_a.json", "session_lost.json", "sessions.json"):
            self.home.write(f"sessions/{name}", "{}")
        (note,) = self.portal().collection("/sessions.json", "conversations")["notes"]
        self.assertRegex(note, r"^1 chat is only in .*session_\*\.json.*lost")

    def test_an_export_of_large_messages_comes_whole_in_small_pieces(self):
        for number in range(6):
            self.say("word " * 220_000 + f"end{number}", role="tool")
        for suffix in ("md", "csv"):
            request = Request("GET", f"/sessions/a.{suffix}", {}, lambda _: b"")
            pieces = list(self.portal().app.answer(request).body)
            self.assertLess(max(map(len, pieces)), 2_000_000)
            self.assertEqual(len(re.findall(rb"word end\d", b"".join(pieces))), 6)

    def test_markup_stays_text(self):
        for role in ("user", "assistant"):
            self.say(
                "**bold** <script>alert(1)</script> ![x](https://example.test/a.png)", role=role
            )
        self.say(None, role="<b>odd</b>", tool_calls=calls("<i>tool</i>", {"a": "<img src=x>"}))
        html = self.portal().text("/sessions/a")
        self.assertRegex(html, "<(b|strong)>bold</")
        self.assertNotRegex(html, '<script>alert|<img src=x|<i>tool|<b>odd|src="https')
