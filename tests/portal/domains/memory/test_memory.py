import io
import os
import shutil
import time
import zipfile
from pathlib import PureWindowsPath
from unittest import mock

from hermes.portal.domains.memory.reader import backups
from tests.portal.domains.skills.case import SkillCase
from tests.support import DAY, SECRET_TAIL, Home, fingerprint
from tests.unprivileged import read_only

MEMORY, USER = "memories/MEMORY.md", "memories/USER.md"
COPY = "/memory/history%2Fold%2Fdefault%2Fmemory"


def joined(*entries):
    return "\n§\n".join(entries)


class MemoryCase(SkillCase):
    def file(self, key="default/memory"):
        return self.portal().by_id("/memory.json", "files")[key]

    def notes(self, key):
        return " ".join(self.portal().collection("/memory.json", key)["notes"])

    def findings(self, now=time.time):
        domain = self.portal(now=now).registry["memory"]
        return list(domain.inspect(domain.snapshot()))

    def backup(self, members, name="old", method=zipfile.ZIP_DEFLATED):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", method) as archive:
            for member, content in members.items():
                archive.writestr(member, content)
        return self.home.write(f"backups/{name}.zip", packed.getvalue())


class Counting(MemoryCase):
    def test_entries_are_counted_as_hermes_counts_them_however_they_were_saved(self):
        text = joined(" ab ", "", "c § 😀\nd", "ab") + "\n"
        for saved in (text, "\ufeff" + text, text.replace("\n", "\r\n")):
            self.home.write(MEMORY, saved)
            file = self.file()
            self.assertEqual((file["entries"], file["chars"], file["repeats"]), (2, 12, 1))
        entries = self.portal().records("/memory.json", "entries")
        self.assertEqual([each["body"] for each in entries], ["ab", "c § 😀\nd"])

    def test_each_profile_has_its_own_limit_or_the_default(self):
        coder = self.home.profile("coder")
        for home in (self.home, coder):
            home.write(MEMORY, "x" * 2400)
        self.home.write(USER, "x" * 1374)
        self.home.write("config.yaml", "memory:\n")
        coder.write("config.yaml", "memory:\n  memory_char_limit: 3200\n")
        files = self.portal().by_id("/memory.json", "files")
        self.assertEqual(
            {
                key: (each["limit"], each["limit_source"], each["used"])
                for key, each in files.items()
            },
            {
                "default/memory": (2200, "the default", 1),
                "default/user": (1375, "the default", 0.99),
                "coder/memory": (3200, "from config.yaml", 0.75),
            },
        )
        self.assertEqual(files["coder/memory"]["free"], 797)

    def test_a_limit_that_cannot_be_read_is_the_default_with_a_note(self):
        self.home.write(MEMORY, "a")
        for config, note in (("memory: {memory_char_limit: big}", "not a number"), ("[", "YAML")):
            self.home.write("config.yaml", config)
            self.assertEqual(self.file()["limit"], 2200)
            self.assertIn(note, self.notes("files"))

    def test_filters_narrow_the_lists_and_the_overview_alike(self):
        self.home.write(MEMORY, joined("a", "b"))
        self.home.write(USER, "c")
        self.home.profile("coder").write(MEMORY, "d")
        portal = self.portal()
        for query, size in {"": 4, "kind=user": 1, "profile=default&kind=memory": 2}.items():
            self.assertEqual(len(portal.records(f"/memory.json?{query}", "entries")), size)
            self.assertEqual(portal.overview(f"/memory.json?{query}")["entries"], size)
        self.assertEqual(portal.request("/memory.json?kind=other").status, 400)

    def test_an_entry_also_opens_under_its_number(self):
        self.home.write(MEMORY, joined("a", "b", "c"))
        portal = self.portal()
        beside = portal.records("/memory/default%2Fmemory%2F2.json", "neighbours")
        self.assertEqual([each["body"] for each in beside], ["a", "c"])
        for number in ("0", "4", "01", "-1", "%C2%B2", "9" * 99):
            self.assertEqual(portal.request(f"/memory/default%2Fmemory%2F{number}").status, 404)

    def test_the_snapshot_is_new_only_after_a_change(self):
        self.home.write(MEMORY, "a")
        domain = self.portal().registry["memory"]
        first = domain.read()
        self.assertEqual(domain.read(), first)
        self.home.write(MEMORY, "b")
        self.assertEqual(domain.read().files[0].entries, ("b",))


class BadFiles(MemoryCase):
    def test_no_memories_yet_is_unknown_and_no_fault(self):
        files = self.portal().collection("/memory.json", "files")
        self.assertIsNone(files["count"]["value"])
        self.assertEqual(self.findings(), [])

    def test_a_bad_byte_is_shown_with_a_warning(self):
        self.home.write(MEMORY, b"a\nth\xe9 vert")
        (entry,) = self.portal().records("/memory.json", "entries")
        (finding,) = self.findings()
        self.assertEqual((entry["body"], finding.kind), ("a\nth\ufffd vert", "memory_unloadable"))
        self.assertIn("byte E9 on line 2", finding.detail)

    def test_a_separator_with_a_space_joins_entries_as_in_hermes_and_says_so(self):
        self.home.write(MEMORY, "a\n§ \nb")
        self.assertEqual(self.file()["entries"], 1)
        self.assertIn("only an exact § line separates", self.notes("files"))

    def test_a_huge_file_costs_only_itself(self):
        self.home.write(MEMORY, "x" * 1_000_001)
        self.home.write(USER, "a")
        self.assertEqual((self.file()["chars"], self.file("default/user")["chars"]), (None, 1))
        self.assertIn("limit of 1.0 MB", self.notes("entries"))
        self.assertEqual([each.kind for each in self.findings()], ["source_unreadable"])

    def test_a_closed_file_is_neither_empty_nor_removed(self):
        path = self.home.write(MEMORY, "a")
        self.backup({MEMORY: "a"})
        portal = self.portal()
        portal.text("/index.json")  # as root, what is imported lazily may be out of reach below
        with read_only(self.tmp, closed=[path]):
            portal.refresh()
            self.assertIsNone(portal.overview("/memory.json")["entries"])
            self.assertIsNone(portal.collection(f"{COPY}.json", "removed")["count"]["value"])

    def test_a_link_to_a_credential_is_not_followed(self):
        (self.home.path / "memories").mkdir()
        (self.home.path / MEMORY).symlink_to(self.home.write(".env", "hunter two"))
        self.assertNotIn("hunter", self.portal().text("/memory.json"))
        self.assertIn("holds credentials", self.notes("files"))

    def test_secrets_and_markup_stay_out_of_every_view(self):
        self.home.write(MEMORY, f"<script>deploy\nsk-{SECRET_TAIL} now")
        self.backup({MEMORY: joined(f"<script>deploy\nsk-{SECRET_TAIL}", f"token={SECRET_TAIL}")})
        portal = self.portal()
        pages = ("/memory", "/memory/default%2Fmemory%2F1", COPY)
        for url in (*pages, "/search?q=deploy"):
            self.assertNotRegex(portal.text(url), "Zq81|<script>deploy")
        for url in (f"{COPY}.json", f"{COPY}.md", f"{COPY}.csv?collection=reworded"):
            self.assertIn("[masked]", portal.text(url))
            self.assertNotIn("Zq81", portal.text(url))


class Verdicts(MemoryCase):
    """The right values are those of hermes-agent 0.19.0; tools/oracle/memory.py asks it."""

    def setUp(self):
        super().setUp()
        self.written_by("0.19")

    def test_untidy_separators_and_an_overlong_entry_stop_edits(self):
        for text, editable in {
            "a\n\n§\n\nb": False,
            "a\n§\n": False,
            "x" * 2201: False,
            "\na\r\n§\r\na\n\n": True,
        }.items():
            self.home.write(MEMORY, text)
            kinds = [each.kind for each in self.findings()]
            self.assertEqual(self.file()["editable"], editable, text[:9])
            self.assertEqual(not kinds, editable, text[:9])

    def test_what_only_0_19_objects_to(self):
        for name, content, alarm in (
            (MEMORY, "a\n\n§\n\nb", "warning"),
            (MEMORY, "\ufeffa", "warning"),
            ("config.yaml", "memory: {user_char_limit: big, user_profile_enabled: no}", "error"),
        ):
            self.home.write(MEMORY, "a")
            self.home.write(USER, "a")
            self.home.write(name, content)
            for release, found in {"0.19": [alarm], "0.20": ["info"], "0.22": []}.items():
                self.written_by(release)
                self.assertEqual([f.severity for f in self.findings()], found, (content, release))

    def test_from_0_22_a_bad_file_stops_only_itself_and_words_switch_memory_off(self):
        self.written_by("0.22")
        self.home.write(MEMORY, "a")
        self.home.write(USER, "é".encode("cp1252"))
        self.assertEqual([finding.subject for finding in self.findings()], ["USER.md"])
        for value, loaded in {"": True, "'false'": False, "'on'": True}.items():
            self.home.write("config.yaml", f"memory:\n  memory_enabled: {value}")
            self.assertEqual(self.file()["loaded"], loaded, value)

    def test_from_0_22_a_bad_limit_for_the_first_file_stops_both(self):
        self.written_by("0.22")
        self.home.write(USER, "a")
        self.home.write("config.yaml", "memory: {memory_char_limit: '3000'}")
        self.assertFalse(self.file("default/user")["loaded"])

    def test_one_bad_file_stops_both_even_when_it_is_switched_off(self):
        self.home.write(MEMORY, "a")
        self.home.write(USER, "a".encode("utf-16"))
        for config in ("", "memory: {user_profile_enabled: false}"):
            self.home.write("config.yaml", config)
            (finding,) = self.findings()
            self.assertEqual((self.file()["loaded"], finding.subject), (False, "USER.md"))

    def test_settings_that_are_not_what_they_look_like(self):
        self.home.write(MEMORY, "a")
        for setting, loaded in {
            "memory_char_limit: '3000'": False,
            "nudge_interval:": False,
            "memory_enabled:": False,
            "memory_enabled: 'false'": True,
            "user_char_limit: big": True,
        }.items():
            self.home.write("config.yaml", f"memory:\n  {setting}")
            self.assertEqual(self.file()["loaded"], loaded, setting)

    def test_a_byte_order_mark_withholds_the_first_entry(self):
        self.home.write(MEMORY, joined("\ufeffa", "Send it to Robin."))
        found = self.portal().by_id("/memory.json", "entries").values()
        mark = "the invisible byte order mark, U+FEFF"
        self.assertEqual([each["withheld"] for each in found], [mark, None])
        self.assertEqual([each.kind for each in self.findings()], ["memory_blocked"])

    def test_a_logged_block_counts_until_the_file_changes(self):
        path = self.home.write(MEMORY, "a")
        said = "WARNING tools.memory_tool: Memory entry from MEMORY.md blocked at load time: new"
        self.home.write("logs/agent.log", f"2020-03-01 09:00:00,000 {said}\n")
        self.assertEqual(self.findings(), [])
        os.utime(path, (1e9, 1e9))
        self.assertEqual([each.kind for each in self.findings()], ["memory_blocked"])


class Entries(MemoryCase):
    def test_an_id_stays_on_its_entry_while_others_go_and_while_it_grows(self):
        self.home.write(MEMORY, joined("one", "two", "three"))
        page = self.portal().records("/memory.json", "entries")[2]["href"] + ".json"
        for text in ("three", "three, and more"):
            self.home.write(MEMORY, joined("two", text, "four"))
            self.assertEqual(self.portal().json(page)["record"]["body"], text)
        self.home.write(MEMORY, joined("two", "four", "five"))
        self.assertEqual(self.portal().request(page).status, 404)

    def test_entries_that_differ_only_in_a_secret_have_two_ids(self):
        self.home.write(MEMORY, joined(*(f"sk-{SECRET_TAIL}{end}" for end in "ab")))
        self.assertEqual(len(self.portal().by_id("/memory.json", "entries")), 2)

    def test_an_entry_names_the_conversation_that_wrote_it(self):
        self.home.write(MEMORY, joined("by the agent", "by hand"))
        self.home.session("s")
        self.call("s", "memory", {"action": "add", "content": "by the agent"}, {})
        portal = self.portal()
        portal.settle()
        found = portal.by_id("/memory.json", "entries").values()
        self.assertEqual([each["written_in"] for each in found], ["s", None])


class Fullness(MemoryCase):
    def test_the_warning_starts_over_the_limit_and_gives_the_command(self):
        coder = self.home.profile("coder")
        coder.write(MEMORY, "x" * 2200)
        self.assertEqual(self.findings(), [])
        coder.write(MEMORY, "x" * 2201)
        (finding,) = self.findings()
        self.assertEqual((finding.kind, finding.profile), ("memory_full", "coder"))
        self.assertEqual(
            finding.command, self.command("coder config set memory.memory_char_limit 3400")
        )

    def test_the_command_names_the_default_profile_too_as_another_may_be_active(self):
        self.home.write(USER, "x" * 1376)
        self.assertIn("hermes -p default config set memory.user_", self.findings()[0].command)

    def test_a_file_that_is_switched_off_raises_nothing(self):
        self.home.write(USER, "x" * 5000)
        self.home.write("config.yaml", "memory:\n  user_profile_enabled: false\n")
        self.assertEqual(self.findings(), [])

    def test_a_refused_write_is_a_warning_until_its_text_is_in_the_file(self):
        self.home.write(MEMORY, "x" * 2195)
        self.home.session("s")
        refusal = {"success": False, "error": "Adding this entry would exceed the limit."}
        self.call("s", "memory", {"action": "add", "content": "Likes tea"}, refusal)
        (finding,) = self.findings()
        self.assertEqual((finding.kind, finding.severity), ("memory_write_refused", "warning"))
        self.assertEqual(finding.href, "/sessions/s?message=1#message-1")
        self.assertIn("Likes tea", finding.detail)
        self.home.write(MEMORY, "Likes tea")
        self.assertEqual(self.findings(), [])


class History(MemoryCase):
    def test_an_old_copy_shows_what_changed(self):
        self.home.write(MEMORY, joined("kept", "the NAS is attic now", "fresh"))
        self.backup({MEMORY: joined("the NAS is attic", "dropped", "kept"), ".env": "A=1"})
        before, portal = fingerprint(self.home.path), self.portal()

        def bodies(key):
            return [each["body"] for each in portal.records(f"{COPY}.json", key)]

        self.assertEqual((bodies("added"), bodies("removed")), (["fresh"], ["dropped"]))
        self.assertEqual(bodies("reworded"), ["- the NAS is attic\n+ the NAS is attic now"])
        self.assertEqual(fingerprint(self.home.path), before)

    def test_a_stored_call_outranks_the_guess(self):
        self.backup({MEMORY: joined("Likes tea", "The red door sticks")}, "old")
        os.utime(self.home.path / "backups/old.zip", (1e9, 1e9))
        self.home.write(MEMORY, joined("Drinks only coffee", "The red door is new"))
        self.home.session("s")
        replaced = {"action": "replace", "old_text": "tea", "content": "Drinks only coffee"}
        for arguments in (replaced, {"action": "remove", "old_text": "sticks"}):
            self.call("s", "memory", arguments, {})
        portal = self.portal()
        portal.settle()
        found = [portal.records(f"{COPY}.json", key) for key in ("reworded", "removed", "added")]
        self.assertEqual(
            [record["body"] for (record,) in found],
            ["- Likes tea\n+ Drinks only coffee", "The red door sticks", "The red door is new"],
        )

    def test_the_time_in_a_name_is_that_of_the_machine_that_wrote_it(self):
        self.home.session("20260301_090000_abcdef", started_at=1772323200)  # in Tokyo
        self.backup({MEMORY: "a"}, "pre-update-2026-03-01-090000")
        self.assertEqual(backups.read_backups(self.context())[0].taken_at, 1772323200)

    def test_a_damaged_backup_is_no_finding_once_there_is_a_newer_one(self):
        os.utime(self.home.write("backups/cut.zip", "PK"), (1e9, 1e9))
        self.assertEqual([finding.kind for finding in self.findings()], ["backup_unreadable"])
        self.backup({MEMORY: "a"})
        self.assertEqual(self.findings(), [])

    def test_a_file_created_since_the_newest_backup_is_all_added(self):
        self.home.write(MEMORY, joined("a", "b"))
        self.backup({USER: "c"})
        self.assertEqual(len(self.portal().records(f"{COPY}.json", "added")), 2)

    def test_a_backup_made_by_hand_is_read_unless_it_is_another_homes(self):
        user = Home(self.tmp / "nobody")
        self.backup({MEMORY: "a"}).rename(user.path / "hermes-backup-2026-03-01-090000.zip")
        for _ in ("with an empty folder", "with none"):
            self.assertEqual(len(self.portal().records("/memory.json", "snapshots")), 1)
            shutil.rmtree(self.home.path / "backups", ignore_errors=True)
        user.write(".hermes/config.yaml", "")
        self.assertIsNone(self.portal().collection("/memory.json", "archives")["count"]["value"])

    def test_only_memory_members_are_opened(self):
        wanted = [f"hermes/{MEMORY}", "profiles\\coder\\memories\\USER.md"]
        self.backup(dict.fromkeys([*wanted, ".env", f"../{USER}", f"skills/{USER}"], "a"))
        real = zipfile.ZipFile.open
        with mock.patch.object(zipfile.ZipFile, "open", autospec=True, side_effect=real) as opened:
            (found,) = backups.read_backups(self.context())
        names = [call.args[1].orig_filename for call in opened.call_args_list]
        self.assertEqual(list(map(PureWindowsPath, names)), list(map(PureWindowsPath, wanted)))
        self.assertEqual(list(found.copies), ["default/memory", "coder/user"])

    def test_copies_are_newest_first_by_the_time_in_their_name(self):
        for name in ("b-2026-03-01-090000", "a-2026-02-01-090000", "c-2026-01-01-090000"):
            self.backup({MEMORY: "a"}, name)
        listed = self.portal().by_id("/memory.json", "snapshots")
        self.assertEqual([key.split("/")[1][0] for key in listed], ["b", "a", "c"])

    def test_search_finds_what_only_a_backup_has(self):
        self.home.write(MEMORY, "printer works")
        self.backup({MEMORY: joined("printer works", "Printer jams on card")})
        hits = self.portal().registry["memory"].search("PRINTER")
        (entry,) = self.portal().records("/memory.json", "entries")
        self.assertEqual([each.href for each in hits], [entry["href"], COPY])

    def test_a_half_written_zip_is_a_note_and_later_a_finding(self):
        self.backup({MEMORY: "a"})
        half = self.backup({MEMORY: "a"}, "half")
        half.write_bytes(half.read_bytes()[:60])
        self.assertEqual(len(self.portal().records("/memory.json", "snapshots")), 1)
        self.assertIn("half.zip: it is half written", self.notes("snapshots"))
        self.assertEqual(self.findings(), [])
        later = self.findings(now=lambda: time.time() + DAY)
        self.assertEqual([each.kind for each in later], ["backup_unreadable"])

    def test_a_bad_member_costs_only_itself(self):
        self.backup({MEMORY: "x" * 1_000_001, USER: "a"}, "huge")
        flipped = self.backup({MEMORY: "intact", USER: "a"}, "flipped", zipfile.ZIP_STORED)
        flipped.write_bytes(flipped.read_bytes().replace(b"intact", b"broken"))
        listed = self.portal().by_id("/memory.json", "snapshots")
        self.assertEqual([key.rpartition("/")[2] for key in listed], ["user", "user"])
        for cause in ("larger than the limit of 1.0 MB", "Bad CRC"):
            self.assertIn(cause, self.notes("snapshots"))

    def test_an_archive_has_limits_of_its_own(self):
        self.backup({f"profiles/p{n}/{MEMORY}": "x" * 900_000 for n in range(6)})
        (found,) = backups.read_backups(self.context())
        self.assertEqual(len(found.copies), 5)
        self.assertIn("limit of 5.0 MB", found.skipped[0])
        with mock.patch.object(backups, "MAX_INDEX_BYTES", 100):
            (found,) = backups.read_backups(self.context())
        self.assertIn("member list is over the limit", found.problem.cause)
