import sqlite3
from contextlib import closing

from tests.support import SECRET_TAIL, Case, insert

COLUMNS = (
    "id title body assignee status priority created_by created_at started_at completed_at result"
)


class Tasks(Case):
    def board(self, *tasks, at="kanban.db", columns=COLUMNS):
        with closing(sqlite3.connect(self.home.write(at, b""))) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute(f"CREATE TABLE tasks ({', '.join(columns.split())})")
            for task in tasks:
                insert(db, "tasks", **{"title": "A task", "status": "todo"} | task)

    def test_a_profile_has_its_own_from_every_board_open_ones_first(self):
        self.home.profile("coder")
        self.board(
            {"id": "done", "assignee": "coder", "status": "done", "created_at": 1_790_000_000},
            {"id": "theirs", "assignee": "default"},
        )
        self.board({"id": "open", "assignee": "Coder"}, at="kanban/boards/site/kanban.db")
        portal = self.portal()
        own = portal.by_id("/agents/coder.json", "tasks")
        self.assertEqual(list(own), ["task/site/open", "task/default/done"])
        self.assertEqual(len(portal.records("/agents.json", "tasks")), 3)

    def test_a_tasks_page_is_masked_and_holds_no_markup_of_its_own(self):
        body = f"**Use** ghp_{SECRET_TAIL} <script>x</script>"
        self.board({"id": 7, "body": body, "result": "Watered the ferns"})
        portal = self.portal()
        (hit,) = portal.registry["agents"].search("ferns")
        page = portal.text(hit.href)
        self.assertIn("<strong>Use</strong>", page)
        self.assertIn("Watered the ferns", page)
        self.assertNotIn(SECRET_TAIL, page)
        self.assertNotIn("<script>x", page)

    def test_an_odd_value_costs_only_itself(self):
        self.board({"id": "t", "title": None, "priority": "high", "created_at": "soon"})
        (task,) = self.portal().records("/agents.json", "tasks")
        values = task["values"]
        self.assertEqual(
            (task["title"], values["priority"], values["created_at"]), ("t", None, None)
        )

    def test_a_lost_column_is_named(self):
        self.board({"id": "t"}, columns=COLUMNS.replace("priority", "rank"))
        tasks = self.portal().collection("/agents.json", "tasks")
        self.assertEqual(tasks["count"]["value"], 1)
        self.assertIn("priority", tasks["notes"][0])

    def test_a_corrupt_board_is_a_finding_and_spares_the_others(self):
        self.home.write("kanban.db", "not a database" * 400)
        self.board({"id": "t"}, at="kanban/boards/site/kanban.db")
        portal = self.portal()
        self.assertEqual(len(portal.records("/agents.json", "tasks")), 1)
        titles = [each["title"] for each in portal.findings("source_unreadable")]
        self.assertEqual(titles, ["kanban.db cannot be read"])

    def test_no_board_is_unavailable_and_an_empty_file_is_none(self):
        self.assertIsNone(self.portal().collection("/agents.json", "tasks")["count"]["value"])
        self.home.write("kanban.db", b"")
        self.assertEqual(self.portal().records("/agents.json", "tasks"), [])

    def test_the_environment_moves_the_board(self):
        self.board({"id": "t"}, at="elsewhere/queue.db")
        self.env["HERMES_KANBAN_DB"] = str(self.home.path / "elsewhere" / "queue.db")
        self.assertEqual(list(self.portal().by_id("/agents.json", "tasks")), ["task/default/t"])
