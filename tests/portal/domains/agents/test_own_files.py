import os
import unittest

from hermes.portal.domains.shared.files import MAX_SOURCE_BYTES
from tests.support import SECRET_TAIL, Case


class OwnFiles(Case):
    def pages(self):
        portal = self.portal()
        rows = portal.records("/agents/default.json", "files")
        return {each["title"]: portal.text(each["href"]) for each in rows}

    def test_hooks_and_instructions_can_be_read_but_not_their_keys(self):
        hook = f"~/.hermes/agent-hooks/guard.sh --token ghp_{SECRET_TAIL}"
        listed = f"[{{command: '{hook}', matcher: terminal}}, {{timeout: 3}}]"
        self.home.write("config.yaml", f"hooks: {{pre_tool_call: {listed}, output_spill: {{}}}}")
        self.home.write("SOUL.md", "\ufeffBe <b>brief</b>.\r\n")
        self.home.write("hooks/boot/handler.py", f"KEY = 'ghp_{SECRET_TAIL}'\nquokka()\n")
        self.home.write("agent-hooks/guard.sh", "exit 0")
        pages = self.pages()
        self.assertEqual(
            list(pages),
            ["hooks.pre_tool_call.1", "SOUL.md", "hooks/boot/handler.py", "agent-hooks/guard.sh"],
        )
        self.assertIn("<span>Be &lt;b&gt;brief&lt;/b&gt;.\n</span>", pages["SOUL.md"])
        self.assertIn("<span>quokka()\n</span>", pages["hooks/boot/handler.py"])
        self.assertIn("agent-hooks%2Fguard.sh", pages["hooks.pre_tool_call.1"])
        everything = "".join(pages.values()) + self.portal().text("/agents/default")
        self.assertNotIn(SECRET_TAIL, everything)

    def test_what_cannot_be_shown_gets_a_note(self):
        self.home.write("hooks/a/.env", "quokka")
        self.home.write("hooks/a/big", "a" * (MAX_SOURCE_BYTES + 1))
        self.home.write("hooks/a/program", b"\0quokka")
        causes = ("holds credentials", "larger than the limit", "binary")
        for page, cause in zip(self.pages().values(), causes, strict=True):
            self.assertIn(cause, page)
            self.assertNotIn("quokka", page)

    def test_an_address_leads_only_to_a_listed_file(self):
        self.home.write("hooks/a/handler.py", "")
        self.home.write("notes.txt", "quokka")
        for name in ("notes.txt", "hooks%2F..%2Fnotes.txt", "config.yaml", "hooks"):
            reply = self.portal().request(f"/agents/files%2Fdefault%2F{name}")
            self.assertEqual(reply.status, 404, name)

    @unittest.skipIf(os.name == "nt", "links need a privilege")
    def test_no_link_leads_out_or_to_a_credential_file(self):
        (self.tmp / "outside.txt").write_text("quokka")
        hooks = self.home.write("hooks/a/handler.py", "").parent
        (hooks / "out").symlink_to(self.tmp / "outside.txt")
        (hooks / "hard").hardlink_to(self.home.write(".env", "quokka"))
        (self.home.path / "SOUL.md").symlink_to(self.home.write("config.yaml", "a: quokka"))
        (self.home.path / "scripts").symlink_to(self.tmp)
        pages = self.pages()
        self.assertEqual(len(pages), 4)
        self.assertNotIn("quokka", "".join(pages.values()))
        notes = self.portal().collection("/agents/default.json", "files")["notes"]
        self.assertIn("scripts: it is a link", notes[0])
