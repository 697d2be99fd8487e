import codecs
import time

from tests.support import SECRET_TAIL, Case, fingerprint, iso

JOB = {"id": "j1", "name": "Digest", "prompt": "Sum up", "schedule": "0 7 * * *"}
PAUSED = {"id": "j2", "state": "paused", "enabled": False}
LOCAL = "model:\n  default: m1\n  provider: custom\n  base_url: http://127.0.0.1:8080/v1\n"


class Cards(Case):
    def cards(self):
        return self.portal().by_id("/agents.json", "stores")

    def test_a_card_has_its_own_profiles_figures(self):
        began = time.time() - 3600
        self.home.session("a", input_tokens=5, estimated_cost_usd=0.25, started_at=began)
        self.home.session("b", input_tokens=5, estimated_cost_usd=0.5, started_at=began)
        self.home.write("config.yaml", "model: m1\nmemory: {memory_char_limit: 10}")
        self.home.write("memories/MEMORY.md", "12345")
        self.home.write("cron/jobs.json", {"jobs": [JOB]})
        self.home.write("active_profile", "Coder\r\n")
        self.home.profile("coder").session("c", input_tokens=5, estimated_cost_usd=2)
        default, coder = self.cards().values()
        wanted = {"sessions": 2, "estimated_cost_usd": 0.75, "model": "m1", "jobs": 1}
        wanted |= {"memory_share": 0.5, "active": False, "quarantine": False}
        self.assertEqual({key: default[key] for key in wanted}, wanted)
        self.assertEqual((coder["sessions"], coder["model"], coder["active"]), (1, None, True))
        self.assertEqual(default.keys(), coder.keys())
        totals = self.portal().overview("/agents.json")
        self.assertEqual((totals["sessions"], totals["estimated_cost_usd"]), (3, 2.75))

    def test_a_profile_never_used_has_unknown_figures_and_no_finding(self):
        self.home.write("config.yaml", "")
        card = self.cards()["default"]
        self.assertEqual([card[k] for k in ("sessions", "jobs", "estimated_cost_usd")], [None] * 3)
        agents = self.portal().registry["agents"]
        self.assertEqual(list(agents.inspect(agents.snapshot())), [])

    def test_a_new_session_shows_on_the_next_request(self):
        self.home.session("a")
        portal = self.portal()
        self.assertEqual(portal.overview("/agents.json")["sessions"], 1)
        self.home.session("b")
        self.assertEqual(portal.overview("/agents.json")["sessions"], 2)

    def test_a_corrupt_store_costs_only_its_own_figures(self):
        self.home.session("a")
        self.home.profile("coder").write("state.db", "not a database" * 400)
        stores = self.portal().collection("/agents.json", "stores")
        self.assertEqual([each["values"]["sessions"] for each in stores["records"]], [1, None])
        self.assertEqual(stores["records"][1]["status"], "store unreadable")
        self.assertIn("state.db", stores["notes"][0])

    def test_what_a_gateway_writes_for_a_deleted_profile_is_not_an_agent(self):
        for name in ("deleted", "kept"):
            self.home.profile(name).write("cron/ticker_heartbeat", str(time.time()))
        self.home.profile("kept").write("cron/jobs.json", [JOB])
        self.assertEqual(list(self.cards()), ["default", "kept"])

    def test_no_home_is_unavailable(self):
        portal = self.portal(self.tmp / "nowhere")
        self.assertIsNone(portal.collection("/agents.json", "stores")["count"]["value"])

    def test_files_saved_on_windows_read_like_clean_ones(self):
        self.home.write("config.yaml", codecs.BOM_UTF8 + LOCAL.replace("\n", "\r\n").encode())
        self.home.write("profile.yaml", "description: Café notes\r\n".encode("utf-16"))
        (card,) = self.portal().records("/agents.json", "stores")
        self.assertEqual((card["values"]["reach"], card["subtitle"]), ("local", "Café notes"))

    def test_a_description_that_yaml_cannot_see_is_noted(self):
        self.home.write("profile.yaml", "description:\u00a0Notes")
        self.assertIn(
            "not a mapping", self.portal().collection("/agents.json", "stores")["notes"][0]
        )

    def test_jobs_of_two_profiles_keep_apart_and_a_failed_one_says_so(self):
        self.home.write("cron/jobs.json", {"jobs": [JOB]})
        self.home.profile("coder").write("cron/jobs.json", [JOB | {"last_status": "error"}])
        jobs = self.portal().records("/agents.json", "cron")
        self.assertEqual([each["id"] for each in jobs], ["default/j1", "coder/j1"])
        self.assertEqual(jobs[1]["href"], "/cron/j1?profile=coder")
        self.assertIn("failed", jobs[1]["status"])

    def test_a_job_past_its_time_is_overdue_unless_it_is_paused(self):
        late = JOB | {"next_run_at": iso(-1)}
        self.home.write("cron/jobs.json", [late, late | PAUSED])
        jobs = self.portal().records("/agents/default.json", "jobs")
        self.assertEqual([each["status"] for each in jobs], ["overdue", ""])


class ProfilePage(Case):
    def test_it_says_when_a_local_models_text_can_leave(self):
        self.home.write("config.yaml", f"{LOCAL}fallback_model: {{provider: nous, model: m2}}")
        routing = self.portal().collection("/agents/default.json", "routing")
        self.assertIn("can leave the machine", routing["notes"][0])
        self.assertIn("Fallback 1 (remote)", routing["notes"][0])

    def test_an_active_job_with_a_provider_of_its_own_is_a_route(self):
        self.home.write("config.yaml", LOCAL)
        hosted = JOB | {"provider": "openrouter"}
        cloud = JOB | {"id": "j3", "model": "gpt-oss:120b-cloud"}
        self.home.write("cron/jobs.json", [hosted, hosted | PAUSED, cloud, JOB | {"id": "j4"}])
        routes = self.portal().by_id("/agents/default.json", "routing")
        jobs = {key: each["reach"] for key, each in routes.items() if each["role"] == "job"}
        self.assertEqual(jobs, {"job.j1": "remote", "job.j3": "remote"})

    def test_the_claim_about_a_local_setup_names_what_it_leaves_out(self):
        self.home.write("config.yaml", LOCAL)
        self.home.written_by("0.22")
        routing = self.portal().collection("/agents/default.json", "routing")
        self.assertEqual(routing["notes"], [])
        self.assertIn("text to speech", routing["description"])

    def test_the_release_and_its_evidence(self):
        self.home.write("config.yaml", "_config_version: 33")
        self.home.written_by("0.22")
        own = self.portal().by_id("/agents.json", "stores")["default"]
        signs = ["schema version 31 in state.db", "_config_version 33 in config.yaml"]
        self.assertEqual((own["release"], own["release_evidence"]), ("0.22", signs))

    def test_only_allow_listed_settings_are_shown_or_searched(self):
        self.home.write(
            "config.yaml",
            "model: {default: m1, api_key: hunter2, base_url: 'https://a:hunter2@x.example/hunter2'}\n"
            "mcp_servers:\n  files: {command: hunter2, args: [hunter2], env: {A: hunter2}}\n"
            "  web: {url: 'https://hunter2.example', enabled: 'false'}\n",
        )
        portal = self.portal()
        for url in (
            "/agents.json",
            "/agents/default",
            "/agents/default.md",
            "/agents/default.json",
        ):
            self.assertNotIn("hunter2", portal.text(url))
        servers = portal.by_id("/agents/default.json", "mcp")
        self.assertEqual(
            {k: v["enabled"] for k, v in servers.items()}, {"files": True, "web": False}
        )
        self.assertEqual(portal.registry["agents"].search("hunter2"), [])
        self.assertEqual([hit.id for hit in portal.registry["agents"].search("M1")], ["default"])

    def test_a_key_pasted_as_a_name_is_in_no_id(self):
        self.home.write("config.yaml", f"mcp_servers:\n  ghp_{SECRET_TAIL}: {{command: x}}")
        self.assertNotIn(SECRET_TAIL, self.portal().text("/agents/default.json"))

    def test_an_invalid_config_is_a_finding_and_not_an_empty_list(self):
        self.home.write("config.yaml", "model: [unclosed")
        portal = self.portal()
        routing = portal.collection("/agents/default.json", "routing")
        self.assertIsNone(routing["count"]["value"])
        self.assertIn("not valid YAML", routing["notes"][0])
        titles = [each["title"] for each in portal.findings("source_unreadable")]
        self.assertEqual(titles, ["config.yaml cannot be read"])

    def test_an_active_profile_that_is_gone_is_a_finding(self):
        self.home.write("active_profile", "gone")
        self.assertEqual(len(self.portal().findings("active_profile_missing")), 1)

    def test_doctor_hears_of_a_setting_in_an_unknown_shape(self):
        self.home.write("config.yaml", "model: {id: m1}\nauxiliary: [vision]")
        agents = self.portal().registry["agents"]
        self.assertEqual(
            [e.subject for e in agents.audit(agents.snapshot())], ["auxiliary", "model"]
        )

    def test_an_unknown_profile_is_not_found(self):
        self.assertEqual(self.portal().request("/agents/nobody").status, 404)


class Demo(Case):
    def test_every_link_resolves_and_nothing_is_written(self):
        portal = self.demo()
        before = fingerprint(portal.context.root)
        comparisons = portal.records("/agents.json", "changes")
        self.assertEqual(
            [each["status"] for each in comparisons[:3]], ["worth a look"] * 2 + ["has losses"]
        )
        self.assertIn(f'href="{comparisons[0]["href"]}"', portal.text("/agents"))
        links = set()
        for url in ("/agents.json", "/agents/airlock-trial.json?against=default"):
            page = portal.json(url)
            for collection in page.get("collections") or page["sections"]:
                self.assertTrue(
                    collection["count"]["value"], (collection["key"], collection["notes"])
                )
                links |= {each["href"] for each in collection["records"] if each["href"]}
        broken = [each for each in links if portal.request(as_json(each)).status != 200]
        self.assertEqual(broken, [])
        self.assertEqual(fingerprint(portal.context.root), before)


def as_json(href):
    path, mark, query = href.partition("?")
    return f"{path}.json{mark}{query}"
