import hashlib
import os
from unittest import mock

from hermes.portal.domains.skills.reader import files
from tests.portal.domains.skills.case import SkillCase
from tests.support import ON_WINDOWS, SECRET_TAIL, Home


class Lists(SkillCase):
    def setUp(self):
        super().setUp()
        self.coder = self.home.profile("coder")
        self.skill("mlops/eval/bench", "description: Scores models\ntags: llm, speed")
        self.skill("mlops/train")
        self.skill("Ops/ship", "name: deploy", "ours")
        self.skill("ops/deploy", body="coder's", home=self.coder)
        self.skill("web/forms", home=self.coder)
        self.home.profile("notes")

    def names(self, query="", **options):
        return list(
            self.portal(**options).by_id(f"/skills.json?collection=skills&{query}", "skills")
        )

    def test_names_files_and_boxes_stand_side_by_side(self):
        portal = self.portal()
        counts = portal.overview("/skills.json")
        self.assertEqual([counts[key] for key in ("names", "files", "boxes")], [4, 5, 3])
        deploy = portal.by_id("/skills.json", "skills")["deploy"]
        self.assertEqual((deploy["copies"], deploy["profiles"]), (2, ["default", "coder"]))
        roots = {k: v["files"] for k, v in portal.by_id("/skills.json", "roots").items()}
        self.assertEqual(
            roots, {"shared skills root": 3, "profile coder": 2, "profile notes": None}
        )
        self.assertEqual(self.findings("skills"), [])

    def test_filters_combine_and_box_repeats(self):
        for query, names in {
            "box=MLOPS/eval&box=web": ["bench", "forms"],
            "box=ml": [],
            "box=ops&profile=coder": ["deploy"],
            "group=agents": ["bench", "train"],
            "group=other": ["deploy", "forms"],
            "q=SPEED+scores": ["bench"],
            "origin=hub": [],
            "profile=nobody": [],
        }.items():
            self.assertEqual(self.names(query), names, query)

    def test_the_box_menu_ignores_the_filter_and_still_shows_it(self):
        found = self.portal().collection("/skills.json?box=mlops/eval", "box-mlops/eval")
        options = [value for value, _ in found["picker"]["options"]]
        self.assertEqual(options, ["mlops", "Ops", "web", "mlops/eval"])

    def test_the_command_line_narrows_the_lists_but_breaks_no_link(self):
        self.assertEqual(self.names(all_profiles=False), ["bench", "deploy", "train"])
        self.assertEqual(self.names(profile="coder"), ["deploy", "forms"])
        portal = self.portal(profile="coder")
        self.assertEqual(portal.json("/skills/deploy.json")["record"]["body"], "coder's\n")
        self.assertEqual(portal.request("/skills/bench").status, 200)
        self.assertIn("leaves out: default", portal.text("/skills"))

    def test_use_is_added_over_profiles_and_unknown_is_not_zero(self):
        self.assertIsNone(self.portal().overview("/skills.json")["unused"])
        self.home.write("skills/.usage.json", "")
        self.assertIsNone(self.portal().overview("/skills.json")["unused"])
        used = {"use_count": 2, "last_used_at": "2026-03-01T09:00:00Z"}
        self.home.write("skills/.usage.json", {"deploy": used, "train": {"use_count": "many"}})
        uses = {k: v["uses"] for k, v in self.portal().by_id("/skills.json", "skills").items()}
        self.assertEqual(uses, {"bench": 0, "deploy": 2, "forms": None, "train": None})
        self.assertEqual(list(self.portal().by_id("/skills.json", "unused")), ["bench"])
        self.coder.write("skills/.usage.json", {"deploy": {"use_count": "3"}})
        deploy = self.portal().by_id("/skills.json", "skills")["deploy"]
        self.assertEqual((deploy["uses"], deploy["last_used_at"]), (5, "2026-03-01T09:00:00+00:00"))

    def test_a_skill_is_disabled_by_its_name_or_folder_in_each_profile(self):
        config = "skills:\n  disabled: [ship, train]\n  platform_disabled: {telegram: bench}\n"
        self.home.write("config.yaml", config)
        self.assertEqual(self.names("state=disabled&profile=coder"), [])
        self.assertEqual(self.names("state=disabled"), ["deploy", "train"])
        self.assertIn("off on telegram", self.portal().text("/skills/bench"))

    def test_each_tile_counts_the_list_that_it_opens(self):
        self.home.write("config.yaml", "skills: {disabled: [train]}")
        self.assertEqual(self.portal().overview("/skills.json?state=active")["disabled"], 1)

    def test_search_puts_the_name_first(self):
        self.skill("a/about", "description: How to train")
        hits = self.portal().registry["skills"].search("train")
        self.assertEqual([hit.href for hit in hits], ["/skills/train", "/skills/about"])

    def test_one_edit_reads_one_file(self):
        with mock.patch("hermes.portal.sources.files._CLOCK_TICK_NS", 0):
            domain = self.portal().registry["skills"]
            first = domain.read()
            self.assertIs(domain.read(), first)
            self.skill("mlops/train", "description: New words")
            spy = mock.patch.object(files, "make_card", wraps=files.make_card)
            with spy as parsed:
                skill = domain.read().everything.by_name["train"]
        self.assertEqual((parsed.call_count, skill.file.card.description), (1, "New words"))


class Shadows(SkillCase):
    def test_the_own_root_beats_an_external_one_and_the_page_shows_how_they_differ(self):
        self.env["TEAM"] = str(self.tmp / "team")
        Home(self.tmp / "team").write("deploy/SKILL.md", "---\nname: deploy\n---\ntheirs\n")
        self.home.write("config.yaml", "skills:\n  external_dirs: ['${TEAM}', gone]\n")
        self.written_by("0.19")
        self.skill("it's ours", "name: deploy", "ours")
        portal = self.portal()
        (finding,) = self.findings("skills")
        self.assertEqual((finding.kind, finding.severity), ("skill_shadowed", "warning"))
        self.assertIn("it''s ours" if ON_WINDOWS else "it'\"'\"'s ours", finding.command)
        copies = portal.records("/skills/deploy.json", "copies")
        self.assertEqual([each["values"]["wins"] for each in copies], [True, False])
        (difference,) = portal.records("/skills/deploy.json", "differences")
        self.assertTrue(difference["body"].endswith("- theirs\n+ ours"), difference["body"])
        self.assertIn("gone is named in config.yaml but does not exist", self.notes("skills"))

    def test_an_equal_copy_is_a_finding_and_a_disabled_or_a_projects_one_is_not(self):
        text = self.skill("a/same").read_text()
        self.home.write("skills/b/same/SKILL.md", "\ufeff" + text.replace("\n", "\r\n"))
        self.skill("a/off", body="one")
        self.skill("b/off", body="two")
        self.skill("mine", body="the profile's")
        Home(self.tmp / "app").write(".hermes/skills/mine/SKILL.md", "the project's")
        config = f"skills:\n  disabled: 'off'\n  trusted_project_dirs: {self.tmp / 'app'}\n"
        self.home.write("config.yaml", config)
        shadowed = self.portal().records("/skills.json", "shadowed")
        self.assertEqual([each["title"] for each in shadowed], ["off", "same"])
        self.assertEqual([each.subject for each in self.findings("skills")], ["same"])
        self.assertIn("wins in its project", self.portal().text("/skills/mine"))


class Pages(SkillCase):
    def test_origins(self):
        digests = {
            name: hashlib.md5(b"SKILL.md" + self.skill(name).read_bytes()).hexdigest()
            for name in ("bundled", "edited", "hub", "agent", "local")
        }
        manifest = "".join(f"{name}:{digests[name]}\r\n" for name in ("bundled", "edited"))
        self.home.write("skills/.bundled_manifest", manifest)
        self.home.write("skills/edited/references/more.md", "added")
        self.home.write("skills/.hub/lock.json", {"installed": {"hub": {"identifier": "a/b"}}})
        self.home.write("skills/.usage.json", {"agent": {"created_by": "Agent"}})
        portal = self.portal()
        for name in digests:
            self.assertEqual(
                portal.json(f"/skills/{name}.json")["record"]["values"]["origin"], name
            )

    def test_only_files_inside_the_folder_open(self):
        folder = self.skill("a", body="See [this](./references/my%20notes.md).").parent
        self.home.write("skills/a/references/my notes.md", "**inside**")
        self.home.write("skills/a/run.sh", "echo")
        (folder / "out.md").symlink_to(self.home.write("private.md", "outside words"))
        portal, address = self.portal(), "/skills/a%2Freferences%2Fmy%20notes.md"
        self.assertIn(f'<a href="{address}">this</a>', portal.text("/skills/a"))
        self.assertIn("<strong>inside</strong>", portal.text(address))
        self.assertEqual(len(portal.records("/skills/a.json", "references")), 3)
        self.assertIn("link that leaves", portal.text("/skills/a%2Fout.md"))
        self.assertNotIn("outside words", portal.text("/skills/a%2Fout.md"))
        self.assertEqual(portal.json("/skills/a%2Frun.sh.json")["record"]["body"], "echo")
        for name in ("gone.sh", "..%2F..%2Fprivate.md"):
            self.assertEqual(portal.request(f"/skills/a%2F{name}").status, 404)

    def test_no_page_shows_a_secret_or_markup_and_every_link_resolves(self):
        markup, token = "<img src=x onerror=alert(1)>", f"ghp_{SECRET_TAIL}"
        config = f"[{{key: api_key, default: {SECRET_TAIL}}}]"
        fields = f"name: twin\ndescription: {markup}\npassword: {SECRET_TAIL}\nconfig: {config}"
        self.skill("a&b/c#d" if ON_WINDOWS else f"{markup}/a?b#c", fields, f"{markup} {token}")
        self.skill("z/twin", body=f"other {token}")
        self.skill("named", f"name: {token}")
        pages = self.crawl(self.portal(), "/skills")
        self.assertIn("config.1.default", pages)
        self.assertNotIn("Zq81Zq81", pages)


class BadInput(SkillCase):
    def test_no_folder_is_unavailable_and_no_fault(self):
        found = self.portal().collection("/skills.json", "skills")
        self.assertEqual((found["count"]["value"], found["sources"][0]["present"]), (None, False))
        self.assertEqual((self.findings("skills"), self.audit("skills")), ([], []))

    def test_a_bad_file_costs_only_itself(self):
        self.skill("good")
        self.home.write("skills/huge/SKILL.md", "x" * 1_000_001)
        self.home.write("skills/binary/SKILL.md", b"\x89PNG\0\0")
        self.home.write("skills/lower/skill.md", "words")
        self.home.write("skills/.usage.json", "{")
        for name in ("pipe", "keys"):
            (self.home.path / "skills" / name).mkdir()
        os.mkfifo(self.home.path / "skills/pipe/SKILL.md")
        (self.home.path / "skills/keys/SKILL.md").symlink_to(self.home.write(".env", "A=1"))
        self.assertEqual(list(self.portal().by_id("/skills.json", "skills")), ["good"])
        notes = self.notes("skills")
        for cause in ("1.0 MB", "binary", "exactly", "valid JSON", "regular", "credentials"):
            self.assertIn(cause, notes)
        findings = self.findings("skills")
        self.assertEqual([each.kind for each in findings], ["source_unreadable"] * 5)
        self.assertEqual({self.portal().request(each.href).status for each in findings}, {200})
        self.assertNotIn("drift", dict(self.audit("skills")))

    def test_files_on_disk_and_none_read_is_drift(self):
        self.home.write("skills/a/SKILL.md", b"\0\1\2")
        self.assertEqual(list(dict(self.audit("skills"))), ["drift"])

    def test_a_skill_that_hermes_would_not_list_is_shown_with_the_reason(self):
        self.written_by("0.19")
        self.skill("invalid", "description: Use when: asked\nplatforms: [linux, macos, windows]")
        self.skill("foreign", "platforms: [plan9]")
        self.skill("number", "name: 2048")
        self.home.write("skills/latin/SKILL.md", "Caf\xe9".encode("latin-1"))
        portal = self.portal()
        causes = {"invalid": "first colon", "foreign": "plan9", "2048": "quotes", "latin": "UTF-8"}
        for name, cause in causes.items():
            values = portal.json(f"/skills/{name}.json")["record"]["values"]
            self.assertEqual(values["state"], "hidden")
            self.assertIn(cause, values["warning"])

    def test_decomposed_accents_read_like_composed_ones(self):
        self.skill("cafe\u0301/menu\u0301")
        self.home.write("skills/.usage.json", {"men\u00fa": {"use_count": 1}})
        found = self.portal().by_id("/skills.json?box=CAF%C3%89&collection=skills", "skills")
        self.assertEqual(found["men\u00fa"]["uses"], 1)

    def test_odd_values_cost_only_themselves(self):
        self.skill("big", f"description: 0x{'f' * 4000}\ntags: [0x{'f' * 4000}]")
        self.skill("nulls", "name:\ndescription: {a: 1}\nmetadata: 3\ntags: [null, 1, [x]]\n1: 2")
        self.skill("lone", 'name: "a\\ud800"\ndescription: "\\0"')
        self.home.write("config.yaml", "skills: {disabled: 3, external_dirs: [null, {}]}")
        portal = self.portal()
        records = portal.records("/skills.json", "skills")
        self.assertEqual(len(records), 3)
        for record in records:
            counts = [
                s["count"]["value"] for s in portal.json(f"{record['href']}.json")["sections"]
            ]
            self.assertNotIn(None, counts)
