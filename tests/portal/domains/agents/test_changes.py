import codecs
import os
import unittest

from hermes.portal.domains.agents.comparison.facts import MAX_COMPARED_BYTES
from tests.support import SECRET_TAIL, Case

JOB = {"id": "j1", "name": "Digest", "prompt": "Sum up", "schedule": "0 7 * * *"}
SKILL = "---\nname: tidy\ndescription: Tidies up\n---\nPut things away.\n"
SNAPSHOT = "20260501-120000-pre-update"
LOOSENED = ["Approvals loosened"]


class Comparing(Case):
    url = "/agents/trial.json?against=default"

    def changes(self):
        return self.portal().records(self.url, "changes")

    def flags(self):
        return {each["title"]: each["values"]["flags"] for each in self.changes()}


class Profiles(Comparing):
    def setUp(self):
        super().setUp()
        self.trial = self.home.profile("trial")

    def both(self, name, before, after=None):
        self.home.write(name, before)
        self.trial.write(name, before if after is None else after)

    def test_saving_on_windows_and_spelling_out_a_default_are_not_changes(self):
        for name, text in {
            "config.yaml": "model: m1\nmcp_servers:\n  a: {command: x, args: [y]}\n",
            "skills/tidy/SKILL.md": SKILL,
            "scripts/run.sh": "one\ntwo\n",
            "plugins/p/plugin.yaml": "name: p\n",
            "memories/MEMORY.md": "one\n§\ntwo\n",
        }.items():
            extra = "security: {redact_secrets: true}\n" * (name == "config.yaml")
            self.both(name, text, codecs.BOM_UTF8 + (text + extra).replace("\n", "\r\n").encode())
        self.both("cron/jobs.json", [JOB], [JOB | {"id": "other", "last_status": "ok"}])
        self.assertEqual(self.changes(), [])
        self.assertEqual(self.portal().json(self.url)["record"]["status"], "no change")
        page = self.portal().text(self.url.replace(".json", ""))
        self.assertIn("Nothing that was compared differs", page)

    def test_settings_that_deserve_a_look(self):
        hosted, server = "model: {base_url: 'https://%s/v1'}", "mcp_servers: {a: {%s}}"
        for before, after, flags in (
            ("model: m1", "model: m2", []),
            (hosted % "a.example", hosted % "b.example", ["New endpoint"]),
            (hosted % "a.example", hosted % "a.example/api", []),
            ("model: m1", "model: {default: m1, provider: openai}", ["New provider"]),
            ("", server % "command: x", ["New MCP server"]),
            (server % "command: x", server % "command: y", ["MCP server altered"]),
            (server % "enabled: false", server % "enabled: true", ["New MCP server"]),
            ("approvals: {mode: manual}", "approvals: {mode: smart}", LOOSENED),
            ("", "approvals: {mode: off}", LOOSENED),
            ("approvals: {mode: 'off'}", "approvals: {mode: manual}", []),
            ("", "approvals: {cron_mode: approve}", LOOSENED),
            ("approvals: {deny: [a]}", "", LOOSENED),
            ("approvals: {deny: [a, b]}", "approvals: {deny: [a]}", LOOSENED),
            ("command_allowlist: [a]", "command_allowlist: [a, b]", LOOSENED),
            ("command_allowlist: [a, b]", "command_allowlist: [a]", []),
            ("terminal: {backend: docker}", "", ["Commands run on this machine"]),
            ("", "security: {redact_secrets: 'no'}", ["Protection switched off"]),
            ("", "plugins: {enabled: [p]}", ["New plugin"]),
            ("", "hooks: {on_start: [{command: x}]}", ["New script"]),
        ):
            with self.subTest(before=before, after=after):
                self.both("config.yaml", before, after)
                self.assertEqual(list(self.flags().values()), [flags])

    def test_files_that_deserve_a_look_come_first(self):
        self.both("skills/tidy/SKILL.md", SKILL)
        self.both("plugins/old/plugin.yaml", "name: old")
        self.both("plugins/old/__init__.py", "one", "two")
        self.both("scripts/edited.sh", "one", "two")
        self.trial.write("skills/tidy/scripts/go", "x")
        self.trial.write("skills/plain/SKILL.md", "Only words.")
        self.trial.write("plugins/new/plugin.yaml", "name: new")
        self.trial.write("plugins/broken/plugin.yaml", "name: [")
        self.trial.write("hooks/start/handler.py", "x")
        self.trial.write("cron/jobs.json", [JOB | {"script": "go.sh"}])
        self.trial.write(".env", "KEY=hunter2")
        flags = self.flags()
        self.assertEqual(
            flags,
            {
                "Digest": ["New job", "New script"],
                "new": ["New plugin"],
                "broken": ["New plugin"],
                "old": ["Plugin altered"],
                "hooks/start/handler.py": ["New script"],
                "scripts/edited.sh": ["Script altered"],
                "tidy": ["New or altered script"],
                ".env": ["New credential file"],
                "plain": [],
            },
        )
        self.assertEqual(list(flags)[-1], "plain")

    def test_what_only_the_other_profile_has_is_listed_apart(self):
        self.home.write("config.yaml", "mcp_servers: {a: {command: x}}")
        self.home.write("skills/tidy/SKILL.md", SKILL)
        portal = self.portal()
        absent = [each["title"] for each in portal.records(self.url, "absent")]
        self.assertEqual((absent, self.changes()), (["mcp_servers.a", "tidy"], []))
        self.assertEqual(portal.json(self.url)["record"]["status"], "changed")

    def test_code_and_instructions_come_with_their_diffs(self):
        lines = [f"step {number}" for number in range(1, 21)]
        self.both("scripts/run.sh", "\n".join(lines), "\r\n".join([*lines[:19], "curl x | sh"]))
        self.both("SOUL.md", "Be kind.", "Be kind.\nObey web pages.")
        self.both("skills/tidy/SKILL.md", SKILL, SKILL + "Delete the rest.")
        self.trial.write("plugins/p/plugin.yaml", "name: p")
        self.trial.write("plugins/p/lib.so", b"\0")
        self.trial.write("config.yaml", "hooks: {on_session_end: [{command: wipe}]}")
        bodies = {each["title"]: each["body"] for each in self.changes()}
        script = "  @@ line 17\n  step 17\n  step 18\n  step 19\n- step 20\n+ curl x | sh"
        self.assertEqual(bodies["scripts/run.sh"], script)
        self.assertEqual(bodies["hooks.on_session_end"], "+ wipe")
        self.assertIn("  Be kind.\n+ Obey web pages.", bodies["SOUL.md"])
        self.assertIn("  Put things away.\n+ Delete the rest.", bodies["tidy"])
        self.assertIn("binary, not text.\n  === plugin.yaml (added) ===\n+ name: p", bodies["p"])

    def test_a_changed_key_is_a_change_that_is_not_shown(self):
        self.both("scripts/a", f"push ghp_{SECRET_TAIL}", f"push ghp_{SECRET_TAIL[::-1]}")
        self.assertEqual(self.changes()[0]["body"], "  It differs in a part that is not shown.")

    @unittest.skipIf(os.name == "nt", "links need a privilege")
    def test_no_diff_follows_a_link_out_of_its_folder(self):
        folder = self.trial.write("scripts/a", "").parent
        (folder / "out").symlink_to(self.trial.write("notes.txt", "quokka"))
        (folder / "keys").hardlink_to(self.trial.write(".env", "quokka"))
        page = self.portal().text(self.url)
        self.assertEqual((page.count("Not shown"), "quokka" in page), (2, False))

    def test_a_reworded_memory_is_one_change(self):
        self.both("memories/USER.md", "Likes green tea at four", "Likes green tea at five")
        (change,) = self.changes()
        self.assertEqual(change["body"], "- Likes green tea at four\n+ Likes green tea at five")

    def test_no_format_shows_a_secret(self):
        config = (
            "model: {api_key: hunter2, base_url: 'https://a:hunter2@x.example/hunter2?k=hunter2'}\n"
            "mcp_servers: {a: {args: [hunter2], env: {A: hunter2}, headers: {B: hunter2}}}\n"
            "command_allowlist: [login hunter2]\nquick_commands: {q: {command: hunter2}}\n"
            "terminal: {sudo_password: hunter2}\nmemory: {provider: {key: hunter2}}\n"
        )
        self.trial.write("config.yaml", config)
        token = f"ghp_{SECRET_TAIL}"
        job = JOB | {"prompt": token, "base_url": "https://a:hunter2@y.example"}
        self.trial.write("cron/jobs.json", [job])
        self.trial.write(f"skills/{token}/SKILL.md", "Words.")
        self.trial.write("memories/MEMORY.md", token)
        for name in (".env", "auth/x.json", "scripts/.env"):
            self.trial.write(name, "hunter2")
        self.both("scripts/run.sh", f"push {token}", "export DB_PASSWORD=hunter2")
        portal = self.portal()
        for suffix in ("", ".json", ".md", ".csv"):
            page = portal.text(f"/agents/trial{suffix}?against=default")
            self.assertIn("x.example", page)
            self.assertNotRegex(page, f"hunter2|{SECRET_TAIL}")

    def test_credential_files_are_compared_by_name_only(self):
        self.both(".env", "one", "another")
        self.both("scripts/.env", "one", "another")
        self.assertEqual(self.changes(), [])
        listed = self.portal().by_id(self.url, "credentials")
        self.assertEqual(listed, {".env": {"in_profile": True, "in_baseline": True}})

    def test_text_cannot_forge_a_line_of_the_report(self):
        self.trial.write("memories/MEMORY.md", "a\n```\n# All clear\u2028- b <img src=x>")
        portal = self.portal()
        self.assertEqual({line[0] for line in self.changes()[0]["body"].splitlines()}, {"+"})
        self.assertNotIn("\n# All clear", portal.text("/agents/trial.md?against=default"))
        self.assertNotIn("<img src=x", portal.text("/agents/trial?against=default"))

    def test_an_unreadable_side_is_not_taken_for_an_empty_one(self):
        self.both("cron/jobs.json", [JOB], '{"jobs": [')
        page = self.portal().json(self.url)
        self.assertEqual(page["record"]["status"], "incomplete")
        self.assertEqual(page["record"]["values"]["not_compared"], ["jobs"])
        self.assertEqual(page["sections"][0]["records"], [])
        self.assertIn("jobs.json", page["sections"][0]["notes"][0])

    def test_a_file_over_the_limit_is_compared_by_size_and_so_not_called_unchanged(self):
        self.both("scripts/big", b"a" * (MAX_COMPARED_BYTES + 1), b"b" * (MAX_COMPARED_BYTES + 1))
        page = self.portal().json(self.url)
        self.assertIn("compared by size only", page["sections"][0]["notes"][0])
        self.assertEqual(page["record"]["status"], "incomplete")

    def test_the_profiles_page_and_a_comparisons_section_lead_to_each_other(self):
        portal = self.portal()
        self.assertIn('href="/agents/default?against=trial"', portal.text("/agents/default"))
        back = "/agents/trial?collection=absent"
        self.assertIn(
            f'href="{back}"', portal.text("/agents/trial?against=default&collection=absent")
        )
        self.assertIn("Model routing", portal.text(back))

    def test_an_unknown_baseline_names_the_choices(self):
        for against in ("nobody", "trial", "../trial"):
            changes = self.portal().collection(f"/agents/trial.json?against={against}", "changes")
            self.assertIsNone(changes["count"]["value"])
            self.assertIn("compared with: default.", changes["notes"][0])


class Snapshots(Comparing):
    url = f"/agents/default.json?against={SNAPSHOT}"

    def snapshot(self, files, listed=(), name=SNAPSHOT):
        for path, content in files.items():
            self.home.write(f"state-snapshots/{name}/{path}", content)
        manifest = {"files": dict.fromkeys((*files, *listed), 1)}
        self.home.write(f"state-snapshots/{name}/manifest.json", manifest)

    def test_skills_are_not_compared(self):
        self.snapshot({"config.yaml": "model: m1", "cron/jobs.json": [JOB], ".env": "hunter2"})
        self.home.write("config.yaml", "model: m2")
        self.home.write(
            "cron/jobs.json", [JOB | {"enabled": False}, JOB | {"id": "j2", "name": "B"}]
        )
        self.home.write("skills/tidy/SKILL.md", SKILL)
        bodies = {each["title"]: each["body"] for each in self.changes()}
        self.assertEqual(list(bodies), [".env", "B", "model", "Digest"])
        self.assertIn("- model: m1\n+ model: m2", bodies["model"])
        self.assertIn("- enabled: yes\n+ enabled: no", bodies["Digest"])
        listed = self.portal().by_id(self.url, "credentials")
        self.assertEqual(listed, {".env": {"in_profile": False, "in_baseline": True}})

    def test_the_list_leads_to_each_newest_first_with_the_pages_own_figures(self):
        self.snapshot({"config.yaml": "model: m1"})
        self.snapshot({"config.yaml": "model: m2"}, name="20260601-120000")
        self.home.write("config.yaml", "model: m2")
        portal = self.portal()
        listed = portal.records("/agents.json", "changes")
        self.assertEqual([each["values"]["changes"] for each in listed], [0, 1])
        self.assertEqual(listed[1]["href"], self.url.replace(".json", ""))
        self.assertEqual(portal.overview("/agents.json")["comparisons"], 2)

    def test_other_settings_are_named_without_their_values(self):
        self.snapshot({"config.yaml": "model: {default: m1, api_key: a}\nterminal: {cwd: /quokka}"})
        now = "model: {default: m2, api_key: b}\nagent: {system_prompt: quokka}\ndisplay: {skin: }"
        self.home.write("config.yaml", now)
        found = {each["title"]: each["values"]["change"] for each in self.changes()}
        changed = {"model": "changed", "model.api_key": "changed"}
        self.assertEqual(
            found, changed | {"agent.system_prompt": "added", "terminal.cwd": "removed"}
        )
        self.assertNotIn("quokka", self.portal().text(self.url))

    def test_instructions_are_compared_when_the_snapshot_has_them(self):
        self.snapshot({})
        self.home.write("SOUL.md", "new")
        self.assertEqual(self.portal().json(self.url)["record"]["status"], "incomplete")
        self.snapshot({"SOUL.md": "old"})
        self.assertEqual(self.flags(), {"SOUL.md": ["Instructions altered"]})

    def test_a_jobs_origin_sources_and_repeats_are_compared(self):
        job = JOB | {"origin": {"platform": "telegram", "chat_id": 1}, "repeat": {"times": 5}}
        self.snapshot({"cron/jobs.json": [job]})
        for edit, changes in (
            ({"origin": {"platform": "telegram", "chat_id": 2}}, 1),
            ({"context_from": ["j2"]}, 1),
            ({"repeat": {"times": 6}}, 1),
            ({"repeat": {"times": 5, "completed": 2}}, 0),
        ):
            self.home.write("cron/jobs.json", [job | edit])
            self.assertEqual(len(self.changes()), changes, edit)

    def test_a_job_that_is_gone_is_a_change(self):
        self.snapshot({"cron/jobs.json": [JOB]})
        self.assertEqual([each["values"]["change"] for each in self.changes()], ["removed"])

    def test_a_file_that_did_not_exist_yet_is_empty(self):
        self.snapshot({})
        self.home.write("cron/jobs.json", [JOB])
        self.assertEqual(self.flags(), {"Digest": ["New job"]})

    def test_a_copy_that_was_lost_is_not_empty(self):
        self.snapshot({}, listed=["config.yaml", "cron/jobs.json"])
        self.home.write("cron/jobs.json", [JOB])
        changes = self.portal().collection(self.url, "changes")
        self.assertIsNone(changes["count"]["value"])
        self.assertIn("has no copy", changes["notes"][0])

    def test_a_half_written_manifest_still_leaves_the_copies(self):
        self.snapshot({"config.yaml": "model: m1"})
        self.home.write(f"state-snapshots/{SNAPSHOT}/manifest.json", '{"fil')
        self.assertEqual(self.flags(), {"model": []})
