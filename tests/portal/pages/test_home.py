import time

from tests.support import DAY, Case, iso


class HomePage(Case):
    def test_jobs_that_stopped_with_their_gateway_are_counted_under_it(self):
        every_hour = {"kind": "interval", "minutes": 60}
        late = [
            {"id": f"late{n}", "schedule": every_hour, "next_run_at": iso(-9)} for n in range(5)
        ]
        self.home.write("cron/jobs.json", late)
        self.home.write("memories/MEMORY.md", "x" * 2300)
        portal = self.portal()
        self.assertEqual(
            {each["values"]["cause"] for each in portal.findings("cron_overdue")},
            {"gateway_down-1"},
        )
        page = portal.text("/")
        self.assertTrue("and 5 more" in page and "MEMORY.md" in page)

    def test_an_idle_home_charts_its_earlier_days(self):
        self.home.session("a", started_at=time.time() - 90 * DAY, estimated_cost_usd=1)
        page = self.portal().text("/")
        self.assertTrue("Nothing in the last 30 days" in page and 'class="chart"' in page)

    def test_a_missing_store_is_explained_once(self):
        page = self.portal().text("/usage")
        self.assertEqual((page.count("<section"), page.count("first chat")), (1, 1))

    def test_pages_answer_while_the_domains_are_still_being_imported(self):
        portal = self.portal()
        portal.registry.starting = True
        self.assertIn("<body data-busy>", portal.text("/docs"))
