import os
import shutil
import sys
import unittest
from pathlib import PurePath
from unittest import mock

from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries, is_credential, list_files
from tests.support import Case, Home, link_folder
from tests.unprivileged import read_only

CREDENTIALS = (
    *(".env", ".ENV.local", "auth.json", "auth/x.json", "mcp-tokens/a.json", "home/.ssh/id"),
    *("shared/nous_auth.json", "sessions/request_dump_1.json", "whatsapp/session/a", "pastes/1"),
    *("profiles/coder/.env", "profiles/coder/platforms/a", "state-snapshots/1/pairing/a"),
    *("vault/a.md", "proxy/tokens", "browser-profile/a", "browser-profiles/a/b", "bot-desktop/a"),
    *("google_chat_user_tokens/a", ".ssh/id", ".config/gh/hosts.yml", "cache/bws_cache.enc.json"),
)


class FilesCase(Case):
    def read(self, path, **options):
        return self.context().files.read_text(path, **options)

    def refuses(self, path, cause, **options):
        with self.assertRaisesRegex(Unreadable, cause) as raised:
            self.read(path, **options)
        self.assertEqual(raised.exception.path, path)
        return raised.exception

    def link(self, target, name="link.md"):
        path = self.home.write(f"skills/a/{name}", "")
        path.unlink()
        path.symlink_to(target)
        return path


class Reading(FilesCase):
    def test_text_reads_the_same_however_it_was_saved(self):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            for newline in ("\n", "\r\n", "\r"):
                path = self.home.write("a", f"é{newline}b".encode(encoding))
                self.assertEqual(self.read(path), "é\nb")
        self.assertEqual(self.read(self.home.write("a", b"th\xe9")), "th\ufffd")

    def test_each_failure_has_its_cause_and_only_absence_is_missing(self):
        self.assertTrue(self.refuses(self.tmp / "none", "does not exist").missing)
        self.assertFalse(self.refuses(self.home.path, "not a regular file").missing)
        self.refuses(self.tmp / "a\0b", "null")

    def test_a_link_to_itself(self):
        self.refuses(self.link("link.md"), "symbolic links|cannot be resolved")

    def test_a_named_pipe(self):
        os.mkfifo(self.tmp / "pipe")
        self.refuses(self.tmp / "pipe", "not a regular file")

    def test_a_closed_file_or_folder_is_not_missing(self):
        path = self.home.write("closed/a", "")
        with read_only(self.tmp, closed=[path.parent]):
            self.assertFalse(self.refuses(path, "permission denied").missing)
            self.assertRaisesRegex(Unreadable, "permission denied", entries, path.parent)

    def test_a_file_may_be_as_large_as_the_limit(self):
        path = self.home.write("a", "x" * 10)
        self.assertEqual(self.read(path, limit=10), "x" * 10)
        self.refuses(path, "larger than the limit of 9 B", limit=9)

    def test_bad_json_says_where(self):
        read_json = self.context().files.read_json
        for text, cause in (('{\n"a": ', "not valid JSON.*line 2"), ("[" * 200_000, "too deeply")):
            self.assertRaisesRegex(Unreadable, cause, read_json, self.home.write("a.json", text))

    def test_a_link_may_not_leave_its_tree(self):
        tree = self.home.path / "skills"
        inside = self.link(self.home.write("skills/b.md", "in"), "in.md")
        self.assertEqual(self.read(inside, within=tree), "in")
        self.refuses(self.link(self.home.write("skills-2/b.md", "")), "leaves", within=tree)

    def test_nor_may_a_folder_that_becomes_a_link_after_it_was_read(self):
        path, files = self.home.write("notes/a/b.md", "in"), self.context().files
        with mock.patch("hermes.portal.sources.files.is_fresh", return_value=False):
            self.assertEqual(files.read_text(path, within=path.parents[1]), "in")
            shutil.rmtree(path.parent)
            link_folder(path.parent, self.home.write("private/b.md", "out").parent)
            with self.assertRaisesRegex(Unreadable, "leaves"):
                files.read_text(path, within=path.parents[1])

    def test_a_listing_does_not_enter_a_linked_folder(self):
        link_folder(self.home.path / "a/out", self.home.write("b/private.md", "").parent)
        self.assertEqual(
            [file.relative for file in list_files(self.home.path / "a").files], ["out"]
        )

    def test_a_parsed_file_is_kept_only_until_it_changes(self):
        context = self.context()

        def parse(files, path):
            return files.read_text(path)

        for text in ("one", "two", "six"):
            self.assertEqual(context.cached(self.home.write("a", text), parse), text)


class Credentials(FilesCase):
    def test_none_is_opened(self):
        for name in CREDENTIALS:
            path = self.home.write(name, "secret")
            self.assertTrue(is_credential(PurePath(name)), name)
            self.refuses(path, "holds credentials")

    def test_nor_through_a_link(self):
        for number, name in enumerate(CREDENTIALS):
            link = self.link(self.home.write(name, "secret"), f"{number}.md")
            self.refuses(link, "holds credentials")

    def test_nor_through_a_linked_folder(self):
        outside = Home(self.tmp / "dotfiles")
        for name, secret in (("mcp-tokens", "a.json"), (".config", "gh/hosts.yml")):
            outside.write(f"{name}/{secret}", "secret")
            for folder in (self.home.path, self.home.path / "skills"):
                link_folder(folder / name, outside.path / name)
                self.refuses(folder / name / secret, "holds credentials")

    @unittest.skipUnless(sys.platform == "win32", "only Windows has these other spellings")
    def test_nor_by_another_spelling_of_its_name(self):
        self.home.write("auth.json", "secret")
        self.home.write("mcp-tokens/a.json", "secret")
        for name in ("auth.json.", "auth.json ", "MCP-Tokens./a.json"):
            self.refuses(self.home.path / name, "holds credentials")

    def test_nor_through_a_hard_link(self):
        (self.home.path / "note.md").hardlink_to(self.home.write(".env", "secret"))
        self.refuses(self.home.path / "note.md", "holds credentials")

    def test_nor_where_they_are_kept_outside_the_home(self):
        outside = Home(self.tmp / "dotfiles")
        key, token = outside.write("keys", "secret"), outside.write("tokens/a", "secret")
        (self.home.path / ".env").symlink_to(key)
        (self.home.path / "mcp-tokens").symlink_to(token.parent)
        self.refuses(self.link(key, "1.md"), "holds credentials")
        self.refuses(self.link(token, "2.md"), "holds credentials")

    def test_the_config_is_opened_only_as_a_config(self):
        config, shared = self.home.write("config.yaml", "a: 1"), self.home.profile("coder").path
        (shared / "config.yaml").symlink_to(config)
        self.assertEqual([self.read(config), self.read(shared / "config.yaml")], ["a: 1"] * 2)
        self.refuses(self.home.write("config.yaml.bak", ""), "holds credentials")
        for name in ("SKILL.md", "config.yaml"):
            self.refuses(self.link(config, name), "holds credentials")

    def test_the_same_folder_names_are_harmless_deeper_down(self):
        for name in ("skills/auth/SKILL.md", "skills/home/config.yaml", "homework/a.md"):
            self.assertEqual(self.read(self.home.write(name, "fine")), "fine")
