import os

from hermes.portal.readers.logs.files import PAGE_BYTES, log_files, read_page
from hermes.portal.readers.logs.tails import MAX_FILES_READ
from tests.portal.domains.logs.fixtures import LogsCase, line
from tests.support import SECRET_TAIL

TRACEBACK = '\nTraceback (most recent call last):\n  File "a.py", line 3\nKeyError: 7'


class Records(LogsCase):
    def test_a_record_in_three_files_counts_once_and_twice_in_one_file_twice(self):
        for name in ("agent.log", "errors.log", "gateway.log"):
            self.log(line(f"try 1{TRACEBACK}", 3), *[line(f"try 2{TRACEBACK}", 2)] * 2, name=name)
        client = self.client()
        (signature,) = client.records("/logs.json", "signatures")
        self.assertEqual(signature["title"], "try N (KeyError)")
        values = [signature["values"][key] for key in ("count", "first_at", "last_at")]
        self.assertEqual(values, [3, "2026-05-13T09:00:00+00:00", "2026-05-13T10:00:00+00:00"])
        self.assertEqual(self.titles(url=f"{signature['href']}.json"), ["try 2", "try 2", "try 1"])
        self.assertEqual(len(self.titles()), 3)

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


class Paging(LogsCase):
    def test_older_pages_hold_every_record_once_and_whole(self):
        text = "".join(line(f"n{n} é{TRACEBACK}{' pad' * 200}") for n in range(250))
        for encoding in ("utf-8", "utf-16"):
            self.home.write("logs/agent.log", text.encode(encoding))
            client, url, found = self.client(), "/logs/agent.log.json", []
            while url:
                found += client.records(url, "errors")
                links = {label: href for href, label in client.json(url)["record"]["links"]}
                url = links.get("Older", "").replace("?", ".json?")
            self.assertEqual([e["title"] for e in found], [f"n{n} é" for n in range(249, -1, -1)])
            self.assertTrue(all("KeyError" in each["body"] for each in found))

    def test_only_the_end_of_a_huge_file_is_read(self):
        path = self.log(line("first"))
        os.truncate(path, 200_000_000)
        with path.open("a") as file:
            file.write("\n" + line("last"))
        self.assertEqual(self.titles(), ["last"])
        context = self.context()
        page = read_page(context.files, path)
        self.assertLessEqual(page.end - page.start, PAGE_BYTES)
        (listed,) = log_files(context, context.profile("default")).files
        self.assertEqual(read_page(context.files, listed.path).text.strip(), line("last").strip())

    def test_a_secret_that_the_page_begins_inside_is_masked(self):
        self.log(f"key ghp_{SECRET_TAIL}", " " + "." * (PAGE_BYTES - 30))
        self.assertNotIn("Zq81", self.client().text("/logs/agent.log.json"))

    def test_a_position_past_the_end_gives_the_last_page(self):
        self.log(line("a"))
        self.assertEqual(self.titles(url="/logs/agent.log.json?before=999999999999"), ["a"])


class OddFiles(LogsCase):
    def test_a_file_reads_the_same_however_it_was_saved(self):
        text = line("one", 2) + line(f"two{TRACEBACK}")
        for saved in ("\ufeff" + text, text.replace("\n", "\r\n"), "\0" * 9 + text):
            self.log(saved, name="Agent.LOG")
            self.assertEqual(self.titles("signatures"), ["two (KeyError)", "one"])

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

    def test_beyond_the_newest_files_the_rest_are_listed_and_read_on_request(self):
        for number in range(MAX_FILES_READ + 1):
            os.utime(self.log(line(f"n{number}"), name=f"{number}.log"), (number, number))
        self.assertEqual(len(self.titles()), MAX_FILES_READ)
        self.assertIn("newest files are counted", self.notes())
        self.assertEqual(self.titles(url="/logs/0.log.json"), ["n0"])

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
