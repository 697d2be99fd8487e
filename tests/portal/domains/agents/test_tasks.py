import sqlite3
import time
from contextlib import closing

from hermes.portal.domains.agents.reader.kanban import board_href
from tests.support import DAY, SECRET_TAIL, Case, Home, insert

COLUMNS = (
    "id title body assignee status priority created_by created_at started_at completed_at result"
)


class Board(Case):
    def board(self, *tasks, at="kanban.db", columns=COLUMNS):
        with closing(sqlite3.connect(self.home.write(at, b""))) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute(f"CREATE TABLE tasks ({', '.join(columns.split())})")
            for task in tasks:
                insert(db, "tasks", **{"title": "A task", "status": "todo"} | task)


class Tasks(Board):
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

    def test_the_menu_names_only_a_board_that_has_a_task(self):
        self.board()
        self.assertEqual(board_href(self.context()), "")
        self.board({"id": "t"})
        self.assertEqual(board_href(self.context()), "/agents?collection=tasks")

    def test_the_environment_moves_the_board(self):
        self.board({"id": "t"}, at="elsewhere/queue.db")
        self.env["HERMES_KANBAN_DB"] = str(self.home.path / "elsewhere" / "queue.db")
        self.assertEqual(list(self.portal().by_id("/agents.json", "tasks")), ["task/default/t"])


class Held(Board):
    def queue(self, *tasks, sql="", at="kanban.db"):
        """Each task is three days old, and belongs to `default`, unless it says otherwise."""
        usual = {"assignee": "default", "created_at": time.time() - 3 * DAY}
        rows = ({"id": f"t{number}"} | usual | own for number, own in enumerate(tasks))
        self.board(*rows, at=at, columns=f"{COLUMNS} claim_expires consecutive_failures")
        with closing(sqlite3.connect(self.home.path / at)) as db:
            db.executescript(
                "PRAGMA synchronous = OFF; CREATE TABLE task_links (parent_id, child_id);"
                f"CREATE TABLE task_events (task_id, kind, created_at); {sql}"
            )

    def held(self, *tasks, sql=""):
        self.queue(*tasks, sql=sql)
        return self.portal().by_id("/agents.json", "tasks")["task/default/t0"]["held"]

    def test_every_status(self):
        now = time.time()
        for task, hold in (
            ({"status": "running", "claim_expires": now - DAY}, "claim expired"),
            ({"status": "running"}, "claim expired"),
            ({"status": "running", "claim_expires": now + 600}, None),
            ({"status": "ready", "assignee": None}, "no assignee"),
            ({"status": "review", "assignee": "ghost"}, "no profile"),
            ({"status": "ready"}, "not started"),
            ({"status": "ready", "created_at": now - 60}, None),
            ({"status": "todo"}, "not started"),
            ({"status": "blocked", "consecutive_failures": 2}, "gave up"),
            ({"status": "blocked"}, "blocked"),
            ({"status": "scheduled"}, "parked"),
            ({"status": "triage"}, "parked"),
            ({"status": "done", "assignee": "ghost"}, None),
        ):
            self.assertEqual(self.held(task), hold, task)

    def test_waiting_is_counted_from_the_last_move(self):
        event = "INSERT INTO task_events VALUES ('t0', '{}', strftime('%s') - 60)"
        self.assertIsNone(self.held({"status": "ready"}, sql=event.format("promoted")))
        self.assertTrue(self.held({"status": "ready"}, sql=event.format("respawn_guarded")))

    def test_a_task_may_wait_for_another_or_for_a_free_worker(self):
        link = "INSERT INTO task_links VALUES ('t1', 't0')"
        working = {"status": "running", "claim_expires": time.time() + 600}
        self.assertIsNone(self.held({}, working, sql=link))
        self.assertIsNone(self.held({}, {"status": "done", "completed_at": time.time()}, sql=link))
        self.assertEqual(self.held({}, {"status": "done"}, sql=link), "not started")
        self.assertIsNone(self.held({"status": "ready", "created_at": time.time() - 7200}, working))

    def test_the_default_assignee_takes_an_unassigned_task(self):
        self.home.write("config.yaml", "kanban: {default_assignee: default}")
        self.assertEqual(self.held({"status": "ready", "assignee": None}), "not started")

    def test_each_task_has_a_finding_of_its_own(self):
        self.queue(*[{"status": "ready", "assignee": "ghost"}] * 2)
        keys = sorted(found["values"]["key"] for found in self.portal().findings("task_stranded"))
        self.assertEqual(keys, [f"task_stranded:default:default:t{number}" for number in (0, 1)])

    def test_each_home_has_its_own_boards_and_active_profile(self):
        other = Home(self.home.path / "other")
        other.profile("coder").write("config.yaml", "")
        other.write("active_profile", "coder")
        settings = f"[homes.laptop]\npath = '{other.path}'\ncommand = 'ssh laptop hermes'"
        self.home.write("portal/settings.toml", settings)
        self.queue({"status": "running", "assignee": "coder"}, at="other/kanban.db")
        portal = self.portal()
        tasks = portal.by_id("/agents/laptop.coder.json", "tasks")
        self.assertEqual(list(tasks), ["task/laptop.default/t0"])
        [found] = portal.findings("task_stuck")
        self.assertIn("ssh laptop hermes -p default kanban --board default reclaim t0", str(found))
        cards = portal.by_id("/agents.json", "stores")
        self.assertEqual([k for k, v in cards.items() if v["active"]], ["default", "laptop.coder"])


class Runs(Board):
    PAGE = "/agents/task%2Fdefault%2Ft_1.json"

    def runs(self, status, *runs):
        """Each run is its outcome, the minutes since it began, and its metadata."""
        task = {"id": "t_1", "assignee": "default", "status": status, "created_at": time.time()}
        self.board(task)
        columns = "task_id, profile, outcome, started_at, ended_at, summary, error, metadata"
        with closing(sqlite3.connect(self.home.path / "kanban.db")) as db, db:
            db.execute(f"CREATE TABLE task_runs (id INTEGER PRIMARY KEY, {columns})")
            for outcome, minutes, metadata in runs:
                began = int(time.time() - minutes * 60)
                times = {"started_at": began, "ended_at": outcome and began + 60}
                own = {"outcome": outcome, "error": "pid 7 not alive", "metadata": metadata}
                insert(db, "task_runs", task_id="t_1", profile="default", **times, **own)

    def worker(self, name, task, minutes, cost, **columns):
        began = time.time() - minutes * 60 + 5
        self.home.session(
            name, started_at=began, input_tokens=9, estimated_cost_usd=cost, **columns
        )
        self.home.message(name, f"work kanban task {task}", timestamp=began)

    def test_each_run_has_its_conversation_and_they_add_up(self):
        named = '{"worker_session_id": "second"}'
        self.runs(
            "done", ("spawn_failed", 40, "odd"), ("crashed", 30, None), ("completed", 20, named)
        )
        self.worker("other", "t_12", 30, 8)
        self.worker("first", "t_1", 30, 1)
        self.worker("second", "t_1", 20, 2)
        child = {"parent_session_id": "second", "model_config": '{"_delegate_from": "second"}'}
        self.worker("helper", "", 20, 0.5, **child)
        portal = self.portal()
        runs = portal.by_id(self.PAGE, "runs").values()
        self.assertEqual(
            [(run["outcome"], run["session"], run["completed_cost_usd"]) for run in runs],
            [("completed", "second", 2.5), ("crashed", "first", 1), ("spawn_failed", None, None)],
        )
        self.assertEqual(portal.json(self.PAGE)["record"]["values"]["completed_cost_usd"], 3.5)

    def test_a_store_that_cannot_be_read_leaves_the_cost_unknown(self):
        self.runs("done", ("completed", 20, None))
        self.home.write("state.db", "damaged" * 100)
        page = self.portal().json(self.PAGE)
        self.assertIsNone(page["record"]["values"]["completed_cost_usd"])
        self.assertIn("state.db", page["sections"][0]["notes"][0])

    def test_a_worker_that_crashes_again_and_again(self):
        for status, outcomes, minutes, found in (
            ("running", ("crashed", "timed_out", "crashed", None), 0, 1),
            ("running", ("crashed", "crashed", None), 0, 0),
            ("running", ("crashed", "crashed", "crashed", None), 300, 0),  # this run has lasted
            ("ready", ("crashed", "crashed", "blocked", "crashed"), 0, 0),
            ("done", ("crashed", "crashed", "crashed"), 0, 0),
        ):
            self.runs(status, *((own, minutes + 9 - n, None) for n, own in enumerate(outcomes)))
            self.assertEqual(len(self.portal().findings("task_crashing")), found, outcomes)
