"""Whatever a domain cannot read, each of its lists says so, in every format and in search."""

import shutil
from unittest import mock

from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from tests.support import Case

# A domain, and a file of the demo that it needs.
NEEDED = (
    ("sessions", "profiles/coder/state.db"),
    ("usage", "profiles/coder/state.db"),
    ("agents", "kanban.db"),
    ("cron", "cron/jobs.json"),
    ("health", "gateway_state.json"),
    ("logs", "logs/errors.log"),
    ("memory", "memories/USER.md"),
)


class Damaged(Case):
    def setUp(self):
        super().setUp()
        self.client = self.demo()
        root, open_file = self.client.context.root, Files.open
        paths = {root / name for _, name in NEEDED}
        for path in paths:
            if path.suffix == ".db":
                shutil.copyfile(root / "config.yaml", path)

        def refuse(files, path, within=None):
            if path in paths and path.suffix != ".db":
                raise Unreadable(path, "permission denied")
            return open_file(files, path, within)

        self.enterContext(mock.patch.object(Files, "open", refuse))
        self.client.settle()

    def assert_named(self, name, address):
        with self.subTest(address):
            header = self.client.request(address).headers.get("Hermes-Unavailable", "")
            self.assertIn(name.rpartition("/")[2], header)

    def test_each_list_alone_names_it(self):
        for domain, name in NEEDED:
            listed = self.client.json(f"/{domain}.json?profile=*")["collections"]
            for key in ("overview", *(collection["key"] for collection in listed)):
                for suffix in ("", ".json", ".csv", ".md"):
                    self.assert_named(name, f"/{domain}{suffix}?profile=*&collection={key}")

    def test_a_search_that_finds_nothing_names_it(self):
        for domain, name in NEEDED:
            for suffix in ("", ".json", ".csv", ".md"):
                self.assert_named(name, f"/search{suffix}?q=absentword&domain={domain}")

    def test_the_page_of_a_day_names_it(self):
        day = self.client.collection("/usage.json?profile=*", "by-day")["records"][0]["id"]
        self.assert_named("state.db", f"/usage/{day}.csv?profile=*&collection=by-model")
