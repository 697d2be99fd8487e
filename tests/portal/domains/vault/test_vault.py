import os
import re
import time
from html import unescape
from unittest import mock

from hermes.portal.doctor import examine
from hermes.portal.domains.vault.reader import index
from hermes.portal.domains.vault.reader.index import MAX_PICTURE_BYTES
from hermes.portal.server.guards import Request
from hermes.portal.text.urls import url
from tests.support import ON_WINDOWS, SECRET_TAIL, Case, Home, fingerprint
from tests.unprivileged import read_only

PNG = b"\x89PNG\r\n\x1a\n\0"
NOTES = {
    "Start.md": "[[Kiln|the kiln]] [[kiln#Firing]] [[Glazes]] ![[plan.png]] [[#Top]] #index",
    "Shed/Kiln.md": "---\ntags: [tools/hot]\naliases: [Furnace]\n---\n[[Start]] [[glazes.md]]\n"
    "- [ ] Buy [[Cones|cones]]\n- [x] Sweep",
    "Shed/Old/Wheel.md": "A treadle wheel beside the [kiln](../Kiln.md). #tools 紅葉の陶房",
    "Shed/plan.png": PNG,
    "Work.md": "---\nkanban-plugin: board\n---\n## Soon\n"
    "- [ ] Fire the [[Kiln]] @{2026-05-01} ^k1\n"
    "- [ ] Order clay\n\t- **Status:** done\n## Soon\n## Done\n- [x] Wedge",
    ".obsidian/hidden.md": "[[Kiln]]",
    "node_modules/a/README.md": "[[Kiln]]",
}


class VaultCase(Case):
    def setUp(self):
        super().setUp()
        self.home.write("config.yaml", "")
        self.vault = Home(self.tmp / "vault")
        for name, content in NOTES.items():
            self.vault.write(name, content)

    def open(self):
        return self.portal(vault=self.vault.path)

    def ids(self, address, key="notes"):
        return sorted(self.open().by_id(address, key))

    def observed(self, portal):
        found = (each for each in examine(portal.registry).remarks if each.domain == "vault")
        return [(each.observation.severity, each.observation.subject) for each in found]

    def found(self, portal):
        domain = portal.registry["vault"]
        return [(each.kind, each.severity) for each in list(domain.inspect(domain.snapshot()))]


class Lists(VaultCase):
    def test_each_figure_is_the_size_of_its_list(self):
        portal = self.open()
        figures = portal.overview("/vault.json")
        for figure, key, size in (
            ("notes", "notes", 4),
            ("open_tasks", "tasks", 2),
            ("tags", "tags", 3),
            ("broken_links", "broken", 2),
            ("boards", "boards", 1),
        ):
            listed = portal.records("/vault.json?limit=1", key)
            self.assertEqual((figures[figure], len(listed)), (size, size), key)

    def test_tallies(self):
        portal = self.open()

        def tally(key, figure, query=""):
            return {k: v[figure] for k, v in portal.by_id(f"/vault.json{query}", key).items()}

        self.assertEqual(tally("folders", "notes"), {"/": 2, "Shed": 2})
        self.assertEqual(tally("folders", "notes", "?folder=Shed"), {"Shed": 1, "Shed/Old": 1})
        self.assertEqual(tally("tags", "notes"), {"tools": 2, "tools/hot": 1, "index": 1})
        self.assertEqual(tally("broken", "notes"), {"Glazes": 2, "Cones": 1})
        hubs = list(tally("hubs", "backlinks").items())
        self.assertEqual(hubs, [("Shed/Kiln.md", 3), ("Start.md", 1)])

    def test_filters_combine(self):
        self.assertEqual(
            self.ids("/vault.json?tag=%23Tools"), ["Shed/Kiln.md", "Shed/Old/Wheel.md"]
        )
        self.assertEqual(self.ids("/vault.json?tag=tool"), [])
        self.assertEqual(self.ids("/vault.json?folder=/", "folder-/"), ["Start.md", "Work.md"])
        both = "/vault.json?folder=shed&missing=GLAZES&collection=notes"
        self.assertEqual(self.ids(both, "folder-shed"), ["Shed/Kiln.md"])

    def test_a_board_is_drawn_as_lanes_and_status_beats_the_box(self):
        portal = self.open()
        for address in ("/vault.json", "/vault/Work.md.json"):
            cards = portal.records(address, "kanban")
            self.assertEqual(
                [(each["group"], each["title"], each["values"]["open"]) for each in cards],
                [
                    ("Soon", "Fire the Kiln", True),
                    ("Soon", "Order clay", False),
                    ("Done", "Wedge", False),
                ],
            )
        self.assertIn("Soon · 2", portal.text("/vault/Work.md"))

    def test_search(self):
        portal = self.open()
        for words, paths in {
            "TREAD whee": ["Shed/Old/Wheel.md"],
            "readle": ["Shed/Old/Wheel.md"],
            "furnace": ["Shed/Kiln.md"],
            "陶房": ["Shed/Old/Wheel.md"],
            "房陶": [],
            "treadle sweep": [],
            'treadle OR "*': [],
            "*": ["Work.md"],
        }.items():
            hits = portal.json(url("search.json", q=words, domain="vault"))["groups"]["vault"]
            self.assertEqual([each["id"] for each in hits], paths, words)
        hits = portal.records("/vault.json?q=kiln", "notes")
        self.assertEqual((hits[0]["id"], len(hits)), ("Shed/Kiln.md", 4))
        self.assertIn("<mark>treadle</mark>", portal.text("/vault?q=treadle"))


class Tasks(VaultCase):
    def titles(self, query):
        return sorted(
            each["title"] for each in self.open().records(f"/vault.json?{query}", "tasks")
        )

    def test_each_task_is_filtered_by_itself(self):
        self.vault.write(
            "Day.md", "Errands\n- [ ] a #Work/bills\n- [ ] b #home\n- [ ] `#work`\n\nSee #home"
        )
        self.vault.write("Job.md", "---\ntags: [work]\n---\n- [ ] c\n- [/] begun")
        self.vault.write(
            "Board.md", "---\nkanban-plugin: board\n---\n# L\n- [ ] d\n  #work\n- [ ] e"
        )
        self.assertEqual(self.titles("tag=work"), ["a #Work/bills", "begun", "c", "d"])
        self.assertEqual(self.titles("tag=home"), ["b #home"])
        self.assertEqual(self.titles("q=ills"), ["a #Work/bills"])
        self.assertEqual(self.titles("q=errands"), [])
        self.assertEqual(self.open().overview("/vault.json?tag=work")["open_tasks"], 4)

    def test_a_task_is_rendered_and_opens_at_its_line(self):
        self.vault.write("Day.md", "---\na: 1\n---\n%%\nb\n%%\n\n- [ ] **Pay** [it](Start.md) ^p")
        portal = self.open()
        (task,) = portal.records("/vault.json?q=pay", "tasks")
        self.assertEqual((task["title"], task["href"]), ("Pay it", "/vault/Day.md#L8"))
        self.assertIn("<strong>Pay</strong> it</a>", portal.text("/vault?collection=tasks"))
        self.assertRegex(portal.text("/vault/Day.md"), '<li id="L8">.*<strong>Pay')

    def test_a_masked_key_above_a_task_does_not_move_its_line(self):
        key = "\n".join(f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
        self.vault.write("Day.md", key.replace("\n", f"\n{SECRET_TAIL * 2}\n") + "\n- [ ] Pay")
        page = self.open().text("/vault/Day.md")
        self.assertRegex(page, r'<p>\[masked\]</p><ul><li id="L4">')

    def test_each_lane_is_paged_by_itself(self):
        cards = "".join(f"- [ ] card {number}\n" for number in range(60))
        last = "## Doing\n- [/] *Glaze*\n\t- [ ] Mix\n"
        self.vault.write("Work.md", f"---\nkanban-plugin: board\n---\n## Soon\n{cards}{last}")
        portal = self.open()
        for address in ("/vault", "/vault/Work.md"):
            page = portal.text(address)
            self.assertRegex(page, '<h3>Soon <span class="dim">60<.*Doing <span class="dim">1<')
            self.assertRegex(page, "<em>Glaze</em></a><span [^>]*>in progress<")
            self.assertRegex(page, r'Work.md\?collection=lane-1"[^>]*>Showing 49 of 60')
        lane = portal.records("/vault/Work.md.json?collection=lane-1", "lane-1")
        self.assertEqual([each["title"] for each in lane], [f"card {n}" for n in range(60)])
        self.assertEqual(self.titles("q=mix"), ["Mix"])

    def test_excluded_notes_have_no_open_tasks_and_no_broken_links(self):
        for name in ("Templates/Day.md", "Shed/draft-12.md", "Shed/Templates/Kept.md"):
            self.vault.write(name, f"[[{{{{{name}}}}}]]\n- [ ] todo {name}")
        filters = ["templates/", r"/draft-\d+/", "/(a+)+b/", "/[/", None]
        self.vault.write(".obsidian/app.json", {"userIgnoreFilters": filters})
        self.assertEqual(self.titles("q=todo"), ["todo Shed/Templates/Kept.md"])
        broken = ["Cones", "Glazes", "{{Shed/Templates/Kept.md}}"]
        self.assertEqual(self.ids("/vault.json", "broken"), broken)
        portal = self.open()
        self.assertIn("excluded in Obsidian", portal.text("/vault/Templates%2FDay.md"))
        cause = portal.by_id("/vault.json", "unread")[".obsidian/app.json"]["cause"]
        self.assertRegex(cause, r"\+b/ is not applied .*too long.*/\[/ is not applied")
        self.vault.write(".obsidian/app.json", "{")
        self.assertEqual((len(self.titles("q=todo")), self.found(self.open())), (3, []))


class Pictures(VaultCase):
    def test_a_picture_is_shown_in_its_note_and_on_its_page(self):
        self.vault.write("Plan.md", "![A plan](Shed/plan.png)")
        portal, address = self.open(), "/vault/Shed%2Fplan.png/picture"
        for page in ("Start.md", "Plan.md", "Shed%2Fplan.png"):
            self.assertIn(f'<img src="{address}"', portal.text(f"/vault/{page}"))
        answer = portal.app.answer(Request("GET", address, {"host": "localhost"}))
        headers = answer.headers["Content-Type"], answer.headers["X-Content-Type-Options"]
        self.assertEqual((answer.status, headers), (200, ("image/png", "nosniff")))
        self.assertEqual(answer.body, PNG)

    def test_nothing_else_is_served(self):
        self.vault.write("a.svg", "<svg/>")
        self.vault.write("text.png", "<html>")
        self.vault.write(".obsidian/b.png", PNG)
        os.truncate(self.vault.write("big.png", PNG), MAX_PICTURE_BYTES + 1)
        (self.vault.path / "out.png").symlink_to(self.home.write("out.png", PNG))
        self.vault.write("All.md", "![[a.svg]] ![[big.png]] ![[out.png]] ![](../home/out.png)")
        portal = self.open()
        self.assertNotIn('/picture"', portal.text("/vault/All.md"))
        for name, cause in {
            "a.svg": "not a PNG",
            "text.png": "not a PNG",
            "big.png": "limit of 20",
            **dict.fromkeys(
                ("out.png", "../home/out.png", ".obsidian/b.png", "All.md"), "no picture"
            ),
        }.items():
            answer = portal.request(f"{url('vault', name)}/picture")
            self.assertEqual(answer.status, 404, name)
            self.assertIn(cause, answer.text, name)


class Pages(VaultCase):
    def test_an_embed_is_masked_and_its_links_start_from_its_own_folder(self):
        self.vault.write("Top.md", "![[Wheel]] ![[Keys#Two]] ![[Top]]")
        self.vault.write("Keys.md", f"# One\nfirst\n# Two\nghp_{SECRET_TAIL}")
        page = self.open().text("/vault/Top.md")
        self.assertIn('treadle wheel beside the <a href="/vault/Shed%2FKiln.md">', page)
        self.assertRegex(page, r"</p><h\d>Two</h\d><p>\[masked\]</p>")
        self.assertEqual(page.count('class="embed"'), 2)

    def test_properties_are_as_typed_and_their_links_lead_to_headings(self):
        self.vault.write("P.md", '---\ncountry: NO\nstart: 10:30\nup: "[[Kiln#Firing]]"\n---')
        found = self.open().records("/vault/P.md.json", "properties")
        self.assertEqual([each["values"]["value"] for each in found[:2]], ["NO", "10:30"])
        self.assertEqual(found[2]["links"][0][0], "/vault/Shed%2FKiln.md#firing")

    def test_links_out_and_backlinks(self):
        portal = self.open()
        links = portal.by_id("/vault/Start.md.json", "links-out")
        self.assertEqual(
            {key: each["resolved"] for key, each in links.items()},
            {"Shed/Kiln.md": True, "Glazes": False, "Shed/plan.png": True, "Start.md": True},
        )
        self.assertEqual(self.ids("/vault/Start.md.json", "backlinks"), ["Shed/Kiln.md"])
        self.assertEqual(self.ids("/vault/Shed%2Fplan.png.json", "backlinks"), ["Start.md"])
        self.assertIn(
            '<a href="/vault/Shed%2FKiln.md">the kiln</a>', portal.text("/vault/Start.md")
        )

    def test_every_link_resolves_and_nothing_is_written(self):
        name = "Odd & #1/50% b.md" if ON_WINDOWS else "Odd & #1?/50% <b>.md"
        self.vault.write(name, "[[Start]] [[a/b?c&d]] #é\n- [ ] <script>x</script>")
        before, portal = fingerprint(self.vault.path), self.open()
        waiting = ["/vault"]
        for address in waiting:
            html = portal.text(address)
            if html.startswith("<!doctype"):
                self.assertNotRegex(html, "<script>x|% <b>", address)
            for href in map(unescape, re.findall(r'href="(/vault[^"]*)"', html)):
                if href not in waiting and "&" not in href and "collection=" not in href:
                    waiting.append(href)
        self.assertGreater(len(waiting), 20)
        self.assertEqual(fingerprint(self.vault.path), before)

    def test_only_listed_files_have_pages(self):
        portal = self.open()
        self.home.write("outside.md", "x")
        for name in ("../home/outside.md", ".obsidian/hidden.md", "Shed", "Nothing.md"):
            self.assertEqual(portal.request(url("vault", name)).status, 404, name)

    def test_secrets_stay_in(self):
        token = f"ghp_{SECRET_TAIL}"
        self.vault.write(
            "Keys.md",
            f"---\npassword: {SECRET_TAIL}\ndb: {{api_key: {SECRET_TAIL}}}\n"
            f"tags: [kanban, {token}]\n---\n"
            f"## {token}\n- [ ] {token} [[{token}]] #{token}\n\t- Status: {token}\n"
            f"[hook](example.test/in?token={SECRET_TAIL})",
        )
        portal = self.open()
        for address in ("/vault", "/vault/Keys.md"):
            for suffix in ("", ".json", "?q=hook"):
                self.assertNotIn(SECRET_TAIL[:12].lower(), portal.text(address + suffix).lower())

    def test_bad_properties_are_unknown_and_say_why(self):
        self.vault.write("Bad.md", "---\na: b: c\n---\n[[Start]]")
        portal = self.open()
        properties = portal.collection("/vault/Bad.md.json", "properties")
        self.assertIsNone(properties["count"]["value"])
        self.assertIn("line 2", properties["notes"][0])
        self.assertIn(("warn", "vault.tags"), self.observed(portal))

    def test_the_demo_has_a_board_and_no_fault(self):
        demo = self.demo()
        self.assertEqual(len(demo.records("/vault.json", "kanban")), 6)
        self.assertEqual(list(demo.by_id("/vault.json", "broken")), ["Pricing tiers"])
        self.assertEqual(self.found(demo), [])


class AwkwardVaults(VaultCase):
    def test_windows_and_mac_files_read_like_clean_ones(self):
        text = "---\ntags: [thé]\n---\n[[Start]] #café\n- [ ] Brûlée\n"

        def read(name, content):
            path = self.vault.write(name, content)
            portal = self.open()
            record = portal.json(url("vault", "Crème.md") + ".json")["record"]
            hits = portal.json("/search.json?q=brulee&domain=vault")["totals"]
            path.unlink()
            return record["id"], record["body"], record["values"]["tags"], hits

        clean = read("Crème.md", text)
        self.assertEqual(clean[2:], (["thé", "café"], {"vault": 1}))
        windows = text.replace("\n", "\r\n")
        self.assertEqual(read("Crème.md", windows.encode("utf-8-sig")), clean)
        self.assertEqual(read("Crème.md", windows.encode("utf-16")), clean)
        self.assertEqual(read("Crème.md", text + "\0" * 50), clean)
        self.assertEqual(read("Crème.md", text.replace(" #", "\0 #")), clean)
        self.assertEqual(read("Cre\u0300me.md", text.replace("é", "e\u0301")), clean)

    def test_huge_and_binary_notes_cost_only_themselves(self):
        self.vault.write("Glazes.md", b"\x89PNG\0\0\1")
        self.vault.write("Huge.MD", "x" * (index.MAX_NOTE_BYTES + 1))
        portal = self.open()
        causes = {key: own["cause"] for key, own in portal.by_id("/vault.json", "unread").items()}
        self.assertIn("binary", causes["Glazes.md"])
        self.assertIn("limit of 2", causes["Huge.MD"])
        values = portal.json("/vault/Glazes.md.json")["record"]["values"]
        self.assertEqual((values["open_tasks"], values["backlinks"]), (None, 2))
        self.assertEqual(self.found(portal), [])

    def test_links_and_pipes_are_skipped_with_their_cause(self):
        root, outside = self.vault.path, self.home.write("outside.md", "zebra")
        links = {"Out.md": outside, "Loop.md": "Loop.md", "Shed/up": root, "Twin.md": "Start.md"}
        for name, target in (links | {"Conf.md": ".obsidian/hidden.md"}).items():
            (root / name).symlink_to(target)
        os.mkfifo(root / "Pipe.md")
        unread = self.open().by_id("/vault.json", "unread")
        self.assertEqual(sorted(unread), ["Conf.md", "Loop.md", "Out.md", "Pipe.md", "Shed/up"])
        self.assertIn("leaves the vault", unread["Out.md"]["cause"])
        self.assertEqual(
            self.ids("/vault.json?folder=/", "folder-/"), ["Start.md", "Twin.md", "Work.md"]
        )

    def test_a_note_swapped_for_a_link_out_is_not_shown(self):
        portal = self.open()
        portal.text("/vault/Start.md")
        (self.vault.path / "Start.md").unlink()
        (self.vault.path / "Start.md").symlink_to(self.home.write("outside.md", "zebra"))
        self.assertNotIn("zebra", portal.request("/vault/Start.md").text)

    def test_closed_files_are_one_finding(self):
        portal, closed = self.open(), [self.vault.path / "Start.md", self.vault.path / "Shed/Old"]
        with read_only(self.tmp, closed):
            self.assertEqual(self.found(portal), [("source_unreadable", "error")])
        self.assertEqual(sorted(portal.by_id("/vault.json", "unread")), ["Shed/Old/", "Start.md"])

    def test_a_missing_vault_is_unknown_and_says_how_to_point_at_one(self):
        portal = self.portal()
        page = portal.json("/vault.json")
        self.assertEqual({each["count"]["value"] for each in page["collections"]}, {None})
        self.assertIn("--vault", page["overview"]["notes"][0])
        self.assertEqual(
            (self.found(portal), self.observed(portal)), ([], [("info", "vault.notes")])
        )
        self.assertEqual(
            self.found(self.portal(vault=self.tmp / "typo")), [("vault_missing", "info")]
        )
        a_file = self.portal(vault=self.vault.path / "Start.md")
        self.assertEqual(self.found(a_file), [("source_unreadable", "error")])

    def test_where_the_vault_is_looked_for(self):
        user = Home(self.tmp / "nobody")
        for folder, variable in (
            ("Documents/Obsidian Vault", "UNUSED"),
            ("second", "OBSIDIAN_VAULT_PATH"),
            ("first", "HERMES_VAULT"),
        ):
            user.write(f"{folder}/{variable}.md", "")
            self.env[variable] = f"~/{folder}"
            self.assertEqual(list(self.portal().by_id("/vault.json", "notes")), [f"{variable}.md"])
        self.assertIn("Start.md", self.ids("/vault.json"))

    def test_too_many_entries(self):
        with mock.patch.object(index, "MAX_ENTRIES", 3):
            self.assertIn(
                "first 3 entries", self.open().json("/vault.json")["overview"]["notes"][0]
            )

    def test_doctor_notices_when_no_link_is_read(self):
        self.assertEqual(self.observed(self.open()), [("info", "vault.notes")])
        with mock.patch("hermes.portal.domains.vault.reader.notes.links_in", return_value=[]):
            self.assertIn(("drift", "vault.hubs"), self.observed(self.open()))


class Changes(VaultCase):
    def setUp(self):
        super().setUp()
        self.shared = self.context(vault=self.vault.path)

    def read(self):
        time.sleep(0.03)  # a file written this very moment is read again to be safe
        with mock.patch.object(index, "parse_note", wraps=index.parse_note) as parse:
            return index.read_vault(self.shared), parse.call_count

    def test_editing_one_note_parses_one_note(self):
        first, parsed = self.read()
        self.assertEqual((parsed, self.read()), (4, (first, 0)))
        self.vault.write("Shed/Old/Wheel.md", "Electric now. [[Start]]")
        vault, parsed = self.read()
        self.assertEqual((parsed, len(vault.backlinks["Start.md"])), (1, 2))

    def test_a_search_reads_a_changed_note_anew_and_follows_no_link_put_in_its_place(self):
        files, vault = self.shared.files, self.read()[0]
        note, path = vault.notes["Start.md"], self.vault.path / "Start.md"
        self.vault.write("Start.md", "Electric now.")
        self.assertEqual(vault.searched_text(files, note), "Electric now.")
        path.unlink()
        self.home.write(".env", "TOKEN=abc")
        os.link(self.home.path / ".env", path)
        files.credentials.forget()
        self.assertEqual(vault.searched_text(files, note), "")

    def test_adding_and_removing_notes_fixes_and_breaks_links(self):
        self.read()
        self.vault.write("Glazes.md", "")
        (self.vault.path / "Start.md").unlink()
        vault, parsed = self.read()
        self.assertEqual((parsed, sorted(vault.missing)), (1, ["cones", "start"]))
