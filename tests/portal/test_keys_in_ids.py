import json
import re

from hermes.portal.text import mask
from tests.support import SECRET_TAIL, Case

KEY = f"ghp_{SECRET_TAIL}"
CONTROLS = "[\x1b\u202e]"


class KeysInIds(Case):
    def setUp(self):
        super().setUp()
        self.home.session("a", model=f"m-{KEY}", input_tokens=5)
        self.home.write(f"logs/{KEY}.log", "hello\n")
        self.home.write(f"vault/{KEY}.md", "note")
        self.home.write(f"skills/{KEY}/SKILL.md", "---\ndescription: d\n---\nbody")
        job = {
            "id": "j\x1b[2J\u202ex",
            "last_status": "error",
            "last_error": "no",
            "enabled": False,
        }
        self.home.write("cron/jobs.json", json.dumps({"jobs": [job, job | {"id": KEY}]}))

    def client(self):
        return self.portal(vault=self.home.path / "vault")

    def test_no_page_shows_the_key_or_a_control_and_every_stand_in_opens(self):
        client, links = self.client(), set()
        for name in ("index", "attention", "sessions", "usage", "logs", "vault", "skills", "cron"):
            for suffix in ("", ".json", ".csv"):
                text = client.request(f"/{name}{suffix}").text
                # JSON is data, and keeps the controls in a title.
                hidden = "Zq81" if suffix == ".json" else f"Zq81|{CONTROLS}"
                self.assertNotRegex(text, hidden, name + suffix)
                links.update(re.findall(r'href="([^"#&]*masked-[^"#&]*)"', text))
        self.assertGreaterEqual(len(links), 5, links)
        for link in links:
            self.assertNotRegex(client.text(link), f"Zq81|{CONTROLS}", link)

    def test_a_stand_in_opens_after_a_restart(self):
        (note,) = self.client().records("/vault.json", "notes")
        mask._known.clear()
        self.assertEqual(self.client().request(note["href"]).status, 200)
