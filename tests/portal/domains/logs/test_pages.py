import threading
from unittest import mock
from urllib.parse import quote

from hermes.portal.domains.logs.reader import scan, summary
from hermes.portal.domains.logs.reader.files import BLOCK_BYTES
from hermes.portal.domains.logs.reader.scan import lines_href, record_href, records_holding
from hermes.portal.query import Query
from hermes.portal.text import known_secrets
from tests.portal.domains.logs.fixtures import NOON, LogsCase, line
from tests.support import SECRET_TAIL

TRACEBACK = '\nTraceback (most recent call last):\n  File "a.py", line 3\nKeyError: 7'


class Records(LogsCase):
    def test_a_record_in_three_files_counts_once_and_twice_in_one_file_twice(self):
        for name in ("agent.log", "errors.log", "gateway.log"):
            self.log(line(f"try 1{TRACEBACK}", 3), *[line(f"try 2{TRACEBACK}", 2)] * 2, name=name)
        client = self.client()
        (signature,) = client.records("/logs.json", "signatures")
        self.assertEqual(signature["title"], "try N (KeyError: N)")
        self.assertEqual(signature["values"]["files"], ["agent.log", "errors.log", "gateway.log"])
        values = [signature["values"][key] for key in ("count", "first_at", "last_at")]
        self.assertEqual(values, [3, "2026-05-13T09:00:00+00:00", "2026-05-13T10:00:00+00:00"])
        self.assertEqual(self.titles(url=f"{signature['href']}.json"), ["try 2", "try 2", "try 1"])
        self.assertEqual(len(self.titles()), 3)
        self.log(line("alone", 1), name="gui.log")
        files = [
            record["values"]["files"] for record in self.client().records("/logs.json", "records")
        ]
        self.assertEqual(
            [sorted(own) for own in files[:2]], [["gui.log"], signature["values"]["files"]]
        )

    def test_stamps_are_in_the_zone_of_the_machine_not_of_the_config(self):
        self.env["TZ"] = "America/New_York"
        self.home.write("config.yaml", "timezone: Europe/Berlin")
        self.log(line("a", 0))
        (record,) = self.client().records("/logs.json", "records")
        self.assertEqual(record["values"]["at"], "2026-05-13T16:00:00+00:00")
        self.assertIn(["Time", "2026-05-13 18:00:00"], record["fields"])

    def test_filters_combine_and_a_narrowed_signature_leads_to_what_it_counted(self):
        self.log(line("ERROR Sea", 4, "INFO"), line("sea low", 3, "WARNING"))
        self.log(line("sea 71", 2), line("sea 82", 1), name="errors.log")
        self.assertEqual(self.titles(url="/logs.json?level=error"), ["sea 82", "sea 71"])
        self.assertEqual(self.titles(url="/logs.json?level=warning&text=LOW+sea"), ["sea low"])
        (signature,) = self.client().records("/logs.json?text=71", "signatures")
        self.assertEqual(self.titles(url=signature["href"].replace("?", ".json?")), ["sea 71"])
        self.assertEqual(self.client().request("/logs.json?level=loud").status, 400)

    def test_a_session_id_links_to_the_session_when_it_exists(self):
        work = self.home.profile("work")
        work.session("20260513_ab12cd")
        work.write(
            "logs/agent.log", line("a", 1, "INFO [20260513_ab12cd]") + line("b", 2, "INFO [x]")
        )
        found = self.client().records("/logs.json?profile=*", "records")
        links = [[href for href, _ in each["links"]] for each in found]
        self.assertEqual(links, [["/sessions/20260513_ab12cd?profile=work"], []])

    def test_a_signature_links_to_the_sessions_that_were_open_in_its_chats(self):
        chat, noon = "agent:main:telegram:dm:{}", NOON.timestamp()
        for name, number, hours in (("old", 1, 90), ("then", 1, 9), ("later", 1, 1), ("b", 2, 9)):
            self.home.session(name, session_key=chat.format(number), started_at=noon - hours * 3600)
        self.log(*(line(f"Agent error in session {chat.format(n)}", 6 - n) for n in (1, 2)))
        (signature,) = self.client().records("/logs.json", "signatures")
        links = self.client().json(f"{signature['href']}.json")["record"]["links"]
        self.assertEqual([href for href, _ in links], ["/sessions/b", "/sessions/then"])

    def test_no_filter_or_signature_gives_away_a_key_that_becomes_known_later(self):
        key = "q7Lw2ZxN9cVb"
        self.log(line(f"refused {key} again"))
        client = self.client()
        (before,) = client.records("/logs.json", "signatures")
        known_secrets.remember(key)
        for asked in ("text", "about"):
            self.assertEqual(client.records(f"/logs.json?{asked}={key[:5]}", "records"), [])
        (after,) = self.client().records("/logs.json", "signatures")
        self.assertEqual((before["id"], before["title"]), (after["id"], "refused N again"))

    def test_an_mcp_servers_traceback_is_dated_by_either_banner(self):
        self.log(
            f"\n===== [2026-05-13 09:00:00] starting MCP server 'a' ====={TRACEBACK}\n",
            f"\n2026-05-13 10:00:00,000 ===== starting MCP server 'a' ====={TRACEBACK}\n",
            name="mcp-stderr.log",
        )
        (signature,) = self.client().records("/logs.json", "signatures")
        self.assertEqual(signature["values"]["last_day"], 2)
        records = self.client().records("/logs.json?level=error", "records")
        self.assertEqual([row["values"]["at"][11:16] for row in records], ["10:00", "09:00"])

    def test_each_tile_leads_to_as_many_records_as_it_counts(self):
        self.log(*(line(f"sea {n}", 30 - n * 3) for n in range(9)), line("sea", 1, "WARNING"))
        client = self.client()
        for filters in ({}, {"text": "7"}, {"level": "CRITICAL"}, {"to": "2026-05-12"}):
            for tile in client.registry["logs"].overview(Query().where(**filters)).metrics:
                if tile.unit == "count" and tile.href:
                    listed = client.records(
                        as_json(tile.href), tile.href.partition("collection=")[2]
                    )
                    self.assertEqual(len(listed), tile.value, (filters, tile.key))

    def test_secrets_and_markup_stay_out_of_every_view(self):
        self.log(line(f"<img src=x> key ghp_{SECRET_TAIL}"))
        client = self.client()
        signature = client.records("/logs.json", "signatures")[0]["href"]
        for path in ("/logs", "/logs/agent.log", signature):
            self.assertNotRegex(client.text(path), "Zq|<img src=x")
            self.assertNotIn("Zq", client.text(f"{path}.json"))
        self.assertEqual(client.registry["logs"].search("Zq81"), [])
        (hit,) = client.registry["logs"].search("key")
        self.assertIn("[masked]", client.text(hit.href))


def as_json(href):
    return href.replace("?", ".json?") if "?" in href else f"{href}.json"


class WholeFiles(LogsCase):
    def filler(self, count, hours_ago=100, level="WARNING"):
        return [line(f"slow {n} {'x ' * 60}", hours_ago - n / 100, level) for n in range(count)]

    def test_figures_filters_and_search_reach_the_oldest_rotation(self):
        old = [line("Polling conflict", 200 - n / 10) for n in range(316)]
        self.log(*old, *self.filler(1500), name="errors.log.1")
        self.log(*self.filler(1500, 50), line("fetch timed out"), name="errors.log")
        client = self.client()
        self.assertEqual(client.overview("/logs.json")["errors"], 317)
        first = client.records("/logs.json", "signatures")[0]["values"]
        self.assertEqual((first["count"], first["first_at"]), (316, "2026-05-05T04:00:00+00:00"))
        self.assertEqual(len(client.records("/logs.json?text=conflict", "records")), 316)
        self.assertEqual(len(client.registry["logs"].search("polling", 500)), 316)
        (warning,) = client.records("/logs.json", "warnings")
        self.assertEqual(warning["values"]["count"], 3000)

    def test_the_first_page_of_a_long_list_is_the_newest_of_all_files(self):
        self.log(*self.filler(3000, level="INFO"))
        self.log(line("between", 70.015), line("oldest", 500), name="other.log")
        titles = [each.partition(" x")[0] for each in self.titles()]
        self.assertEqual(titles[:3] + titles[-1:], ["slow 2999", "between", "slow 2998", "oldest"])
        self.assertEqual(len(set(titles)), 3002)

    def test_repeats_are_matched_however_the_blocks_fall(self):
        burst = [line(f"again {'x ' * 60}")] * 2500
        self.log(*self.filler(333, level="INFO"), *burst)
        self.log(*burst, name="errors.log")
        self.log(
            f"ERROR tools.web: again {'x ' * 60}\nERROR a.b: only here\n", name="gateway.error.log"
        )
        found = self.client().records("/logs.json", "signatures")
        self.assertEqual([each["values"]["count"] for each in found], [2500, 1])

    def test_growth_and_rotation_give_what_a_fresh_portal_does(self):
        path, client = self.log(*self.filler(1000)), self.client()
        domain = client.registry["logs"]
        domain.read()
        with path.open("a") as file:
            file.writelines([line("late", 3), *self.filler(900, 40)])
        domain.read()
        path.rename(path.with_name("agent.log.1"))
        self.log(line("late", 2))
        self.assertEqual(
            client.records("/logs.json", "records"), self.client().records("/logs.json", "records")
        )

    def test_a_files_pages_hold_every_record_once_and_whole(self):
        text = "".join(line(f"n{n} é{TRACEBACK}{' pad' * 200}") for n in range(250))
        for encoding in ("utf-8", "utf-16"):
            self.home.write("logs/agent.log", text.encode(encoding))
            found = self.client().records("/logs/agent.log.json", "errors")
            self.assertEqual([e["title"] for e in found], [f"n{n} é" for n in range(249, -1, -1)])
            self.assertTrue(all("KeyError" in each["body"] for each in found))

    def test_past_the_limit_it_says_so_and_older_leads_to_the_rest(self):
        self.log(*self.filler(2000))
        with mock.patch.object(scan, "MAX_BYTES", 100_000):
            client, url, found = self.client(), "/logs/agent.log.json", []
            self.assertIn(
                "written last are counted", client.registry["logs"].overview().incomplete[0]
            )
            while url:
                found += client.records(url, "records")
                links = {label: href for href, label in client.json(url)["record"]["links"]}
                url = links.get("Older", "").replace("?", ".json?")
        self.assertEqual([int(each["title"].split()[1]) for each in found], [*range(1999, -1, -1)])

    def test_a_secret_that_crosses_two_blocks_is_masked(self):
        self.log("." * (BLOCK_BYTES - 12), f" ghp_{SECRET_TAIL}")
        self.assertNotIn("Zq81", self.client().text("/logs/agent.log.json"))

    def test_a_link_opens_a_file_at_its_line_or_the_lines_of_one_run(self):
        runs = [line(f"Job 'a' failed {hours}", hours) for hours in (102, 101)]
        self.log(*runs, line("tagged", 101, "INFO [s_1]"), *self.filler(1500))
        client = self.client()
        context = client.context
        first = records_holding(context, context.profiles()[0], "Job 'a'").records[0]
        page = client.json(as_json(record_href(context, first)))["sections"][0]["records"]
        self.assertEqual([e["title"] for e in page if e["badges"]], ["Job 'a' failed 102"])
        at = NOON.timestamp() - 101 * 3600
        href = lines_href(context, "default", "Job 'a'", "s_1", start=at - 60, end=at)
        titles = [each["title"] for each in client.json(as_json(href))["collections"][0]["records"]]
        self.assertEqual(titles, ["tagged", "Job 'a' failed 101"])

    def test_a_signatures_figures_follow_the_filter(self):
        self.log(*(line(f"sea {n}", 30 - n) for n in range(12)))
        (signature,) = self.client().records("/logs.json", "signatures")
        page = self.client().json(f"{signature['href']}.json?text=1")
        self.assertEqual(
            (page["record"]["values"]["count"], len(page["sections"][0]["records"])), (3, 3)
        )

    def test_words_beyond_ascii_are_found_in_any_case(self):
        self.log(line("Gäste 日本"), line("Straße"), line("plain"))
        for text, found in (("GÄSTE+日本", "Gäste 日本"), ("strasse", "Straße")):
            self.assertEqual(self.titles(url=f"/logs.json?text={quote(text, safe='+')}"), [found])

    def test_search_follows_profile_and_dates(self):
        self.log(line("kelp old", 72), line("kelp new"))
        self.home.profile("work").write("logs/agent.log", line("kelp work"))
        for filters, total in {
            "": 3,
            "profile=work": 1,
            "from=2026-05-13": 2,
            "to=2026-05-12": 1,
            "to=9999-12-31": 3,
        }.items():
            found = self.client().json(f"/search.json?q=kelp&{filters}")
            self.assertEqual(found["totals"]["logs"], total, filters)

    def test_a_position_past_the_end_gives_the_last_page(self):
        self.log(line("a"))
        self.assertEqual(self.titles(url="/logs/agent.log.json?before=999999999999"), ["a"])


class OddFiles(LogsCase):
    def test_a_file_reads_the_same_however_it_was_saved(self):
        text = line("one", 2) + line(f"two{TRACEBACK}")
        for saved in ("\ufeff" + text, text.replace("\n", "\r\n"), "\0" * 9 + text):
            self.log(saved, name="Agent.LOG")
            self.assertEqual(self.titles("signatures"), ["two (KeyError: N)", "one"])

    def test_damage_is_noted_and_costs_only_its_place(self):
        text = line("caf?", 3) + line("long " * 1000, 2) + line("half")[:-3]
        self.home.write("logs/agent.log", text.encode().replace(b"?", b"\xe9"))
        self.assertEqual(self.titles()[::2], ["ha", "caf\ufffd"])
        self.assertRegex(self.notes(), "not UTF-8.*unfinished.*cut at 4,000")

    def test_links_out_folders_and_archives_are_not_read(self):
        self.home.write("logs/old.log.gz", line("packed"))
        (self.home.path / "logs/dir.log").mkdir()
        (self.home.path / "logs/leak.log").symlink_to(self.home.write("other.txt", line("out")))
        self.assertEqual((self.titles("files"), self.titles()), (["old.log.gz"], []))
        self.assertRegex(self.notes(), "not a regular file.*a link that leaves")
        packed = self.client().collection("/logs/old.log.gz.json", "records")
        self.assertIn("compressed", packed["notes"][0])

    def test_library_logs_join_the_default_profile(self):
        library = self.tmp / "nobody/Library/Logs"
        library.mkdir(parents=True)
        for name in ("hermes-gateway.log", "zoom.log"):
            (library / name).write_text("backup failed\n")
        self.assertEqual(self.titles("files"), ["hermes-gateway.log"])
        self.assertEqual(self.titles("signatures"), ["backup failed"])

    def test_no_folder_is_unavailable_and_no_fault(self):
        self.assertIsNone(self.client().collection("/logs.json", "files")["count"]["value"])
        self.assertEqual(self.findings(), [])


class Background(LogsCase):
    def test_while_large_logs_are_read_no_figure_claims_to_be_whole(self):
        self.log(line("down"))
        go_on, index_block = threading.Event(), summary.index_block
        self.addCleanup(go_on.set)
        self.enterContext(mock.patch.object(scan, "_SMALL_BYTES", 0))

        def held_back(*arguments):
            if threading.current_thread() is not threading.main_thread():
                go_on.wait(30)
            return index_block(*arguments)

        self.enterContext(mock.patch.object(summary, "index_block", held_back))
        client = self.portal(now=NOON.timestamp)
        self.assertIsNone(client.overview("/logs.json")["errors"])
        self.assertIn("Reading logs", client.text("/logs"))
        self.assertIn("down", client.text("/logs/agent.log"))
        go_on.set()
        context = client.context
        self.assertEqual(summary.logs_of(context, context.profiles()[0], wait=True).records.size, 1)
