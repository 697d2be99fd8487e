import csv
import io
import json
import re
import time
from unittest import mock

from tests.support import DAY, Case


class Formats(Case):
    def test_json_is_what_the_standard_encoder_would_write(self):
        self.home.session("a", title='quote " 数 \\ \n', estimated_cost_usd=1e-7)
        text = self.portal().text("/sessions.json")
        self.assertEqual(text, json.dumps(json.loads(text), indent=2, ensure_ascii=False) + "\n")

    def test_numbers_that_json_lacks_become_null(self):
        self.home.session("a", estimated_cost_usd=1e308, input_tokens=1)
        self.home.session("b", estimated_cost_usd=1e308, input_tokens=1)
        portal = self.portal()
        self.assertNotRegex(portal.text("/usage.json"), r": -?(inf|nan)")
        self.assertEqual(
            [portal.request(url).status for url in ("/usage", "/", "/metrics")], [200] * 3
        )

    def test_csv_holds_everything_and_no_formula(self):
        for number, start in enumerate("=+-@" * 15):
            self.home.session(f"s{number}", title=f"{start}1+{number}")
        rows = list(
            csv.DictReader(io.StringIO(self.portal().text("/sessions.csv?collection=sessions")))
        )
        self.assertEqual((len(rows), {row["title"][0] for row in rows}), (60, {"'"}))

    def test_markdown_keeps_a_message_from_acting(self):
        self.home.session("a", title="![x](https://example.test) <b>")
        self.home.message("a", "```\n# Heading <img src=x>")
        text = self.portal().text("/sessions/a.md")
        self.assertTrue(text.startswith(r"# \!\[x\](https://example.test) \<b\>"))
        self.assertIn("````text\n```\n# Heading <img src=x>\n````", text)

    def test_an_id_may_end_in_a_suffix(self):
        self.home.session("a", title="Plain")
        self.home.session("a.json", title="Suffixed")
        portal = self.portal()
        self.assertIn("<h1>Suffixed", portal.text("/sessions/a.json"))
        self.assertEqual(portal.json("/sessions/a.json.json")["record"]["title"], "Suffixed")

    def test_metrics_are_labelled_by_profile_and_omit_the_unknown(self):
        self.home.session("a", estimated_cost_usd=2)
        self.home.profile("new")
        lines = self.portal().text("/metrics").splitlines()
        self.assertIn('hermes_sessions_sessions{profile="default"} 1', lines)
        self.assertEqual([e for e in lines if e.startswith("hermes_usage") and '"new"' in e], [])
        sample = re.compile(r'# (HELP|TYPE) \w+ .+|[a-z0-9_]+(\{(\w+="[^"\n]*",?)+\})? [-\d.e+]+')
        self.assertEqual([line for line in lines if not sample.fullmatch(line)], [])

    def test_a_chart_keeps_the_slots_of_quiet_days(self):
        for name, back in (("a", 9), ("b", 0)):
            self.home.session(name, started_at=time.time() - back * DAY, estimated_cost_usd=1)
        slots = re.findall(
            r'class="slot" x="([\d.]+)%"', self.portal().text("/usage?collection=by-day")
        )
        self.assertEqual([int(float(each) // 10) for each in slots], [0, 9] * 2)  # and tokens

    def test_a_failed_look_for_drift_is_a_finding(self):
        with mock.patch("hermes.portal.doctor.examine", side_effect=KeyError("odd")):
            self.assertEqual(len(self.portal().findings("source_unreadable")), 1)

    def test_an_adapter_that_fails_costs_only_its_own_page(self):
        self.home.session("a")
        portal = self.portal()
        with mock.patch.object(portal.registry["usage"], "read", side_effect=KeyError("odd")):
            self.assertEqual(
                [portal.request(u).status for u in ("/", "/usage", "/usage/x", "/metrics")],
                [200] * 4,
            )
            self.assertEqual(
                portal.json("/usage.json")["collections"][0]["notes"], ["KeyError: 'odd'"]
            )
            self.assertEqual(len(portal.findings("source_unreadable")), 1)
