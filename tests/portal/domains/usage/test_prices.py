import json
from datetime import UTC, datetime

from hermes.portal.store.prices import prompt_token_cost
from hermes.portal.store.session_table import session_table
from tests.support import DAY, Case

PRICES = (
    '[prices."M"]\ninput = 2\noutput = 10\ncache_read = 0.5\n'
    '[prices."cheap"]\ninput = 1\noutput = 1\n'
)
TOKENS = {"input_tokens": 1_000_000, "output_tokens": 100_000, "cache_read_tokens": 2_000_000}
OPENROUTER = "cache/openrouter_model_metadata.json"


def at(day, month=6):
    return datetime(2026, month, day, tzinfo=UTC).timestamp()


class Prices(Case):
    def unpriced(self, id="a", model="m", **columns):
        self.home.session(id, model=model, cost_status="unknown", **TOKENS, **columns)

    def completed(self):
        portal = self.portal()
        rows = portal.by_id("/usage.json", "prices")
        cost = portal.overview("/usage.json")["completed_cost_usd"]
        return cost, {name: row["source"] for name, row in rows.items()}

    def test_only_unpriced_tokens_get_a_price_and_the_estimate_stays(self):
        self.unpriced()
        self.home.session("b", model="m", estimated_cost_usd=7, input_tokens=1_000_000)
        self.home.session("c", model="m", cost_status="included", input_tokens=1_000_000)
        self.home.write("portal/settings.toml", PRICES)
        got = self.portal().overview("/usage.json?price_as=cheap")
        self.assertEqual((got["estimated_cost_usd"], got["completed_cost_usd"]), (7, 11))
        self.assertAlmostEqual(got["what_if_cost_usd"], 5.1)

    def test_settings_come_before_hermes_lists_and_each_price_names_its_file(self):
        for name in ("m", "vendor/n", "o", "nobody"):
            self.unpriced(name, name, billing_provider="gemini")
        listed = {"pricing": {"prompt": "0.000001", "completion": "0.00001"}}
        self.home.write("portal/settings.toml", PRICES)
        self.home.write(OPENROUTER, {"m": listed, "vendor/n": listed, "o": listed})
        cost = {"cost": {"input": 3, "output": 0, "cache_read": 0}}
        self.home.write("models_dev_cache.json", {"google": {"models": {"o": cost, "x": None}}})
        sources = {
            "m": "settings.toml",
            "vendor/n": "openrouter_model_metadata.json",
            "o": "models_dev_cache.json",
            "nobody": None,
        }
        self.assertEqual(self.completed(), (4 + 4 + 3, sources))

    def test_no_price_is_guessed(self):
        self.unpriced("a", "m", billing_provider="ollama")
        self.unpriced("b", "auto", billing_provider="openrouter")
        self.unpriced("c", "disputed", billing_provider="custom")
        prices = {"m": "0.1", "auto": "-1"}
        listed = {k: {"pricing": {"prompt": v, "completion": v}} for k, v in prices.items()}
        self.home.write(OPENROUTER, listed)
        offers = {
            f"p{n}": {"models": {"disputed": {"cost": {"input": n, "output": n}}}} for n in (1, 2)
        }
        self.home.write("models_dev_cache.json", offers)
        self.assertEqual(self.completed(), (None, dict.fromkeys(("m", "auto", "disputed"))))

    def test_an_unknown_model_and_a_broken_list_are_named(self):
        self.unpriced()
        self.home.write("models_dev_cache.json", "{")
        overview = self.portal().json("/usage.json?price_as=nothing")["overview"]
        self.assertIsNone(overview["values"]["what_if_cost_usd"])
        self.assertIn("No price is known for nothing", " ".join(overview["notes"]))
        self.assertIn("models_dev_cache.json: it is not valid JSON", " ".join(overview["notes"]))

    def test_an_edit_applies_to_the_next_request(self):
        self.unpriced()
        portal = self.portal()
        self.assertIsNone(portal.overview("/usage.json")["completed_cost_usd"])
        self.home.write("portal/settings.toml", PRICES)
        self.assertEqual(portal.overview("/usage.json")["completed_cost_usd"], 4)
        self.home.write("portal/settings.toml", PRICES.replace("input = 2", "input = 12"))
        self.assertEqual(portal.by_id("/sessions.json", "sessions")["a"]["completed_cost_usd"], 14)
        self.home.write("portal/settings.toml", "")
        self.assertIsNone(portal.overview("/usage.json")["completed_cost_usd"])

    def test_a_new_price_keeps_the_days_of_a_long_chat(self):
        self.unpriced(started_at=at(1))
        for day in (1, 3):
            self.home.message("a", "done", role="assistant", timestamp=at(day) + 9)
        portal = self.portal()
        portal.overview("/usage.json")
        self.home.write("portal/settings.toml", PRICES)
        days = portal.by_id("/usage.json", "by-day")
        self.assertEqual([day["completed_cost_usd"] for day in days.values()], [2, 2])

    def test_every_list_has_both_costs_and_marks_the_one_that_it_shows(self):
        self.unpriced("cron_ab_20260501_070000")
        self.home.write("portal/settings.toml", PRICES)
        portal = self.portal()
        rows = [
            (listing["key"], row)
            for listing in portal.json("/usage.json")["collections"]
            for row in listing["records"]
            if "estimated_cost_usd" in row["values"]
        ]
        self.assertEqual(len(rows), 10)
        for key, row in rows:
            costs = row["values"]["completed_cost_usd"], row["values"]["estimated_cost_usd"]
            self.assertEqual((costs, dict(row["fields"])["Cost"]), ((4, None), "$4.00*"), key)
        got = portal.overview("/usage.json")
        self.assertEqual((got["unpriced_sessions"], got["sessions_without_price"]), (1, 0))
        self.assertNotIn("unpriced", portal.text("/usage"))
        self.assertRegex(portal.text("/metrics"), r'model_completed_cost_usd\{.*"m".*\} 4\b')

    def test_a_price_is_shown_as_typed(self):
        self.unpriced()
        self.home.write("portal/settings.toml", "[prices.m]\ninput = 0.075\noutput = 10\n")
        (row,) = self.portal().records("/usage.json", "prices")
        shown = dict(row["fields"])
        self.assertEqual((shown["Input"], shown["Output"]), ("$0.075", "$10.00"))

    def test_a_price_for_no_model_is_named_and_a_likely_misspelling_is_a_warning(self):
        self.unpriced("a", "qwen3-32b")
        self.unpriced("b", "llama-4", billing_provider="ollama")
        names = "qwen-3-32b", "ollama/Llama-4", "for-comparison"
        prices = (f'[prices."{name}"]\ninput = 1\noutput = 1\n' for name in names)
        self.home.write("portal/settings.toml", "".join(prices))
        misspelt, other = self.portal().findings("price_unused")
        self.assertRegex(json.dumps(misspelt), "qwen-3-32b.*nearest model in use is qwen3-32b")
        severities = [found["values"]["severity"] for found in (misspelt, other)]
        self.assertEqual(severities, ["warning", "info"])

    def test_a_prompt_token_costs_less_the_more_often_prompts_are_cached(self):
        self.unpriced(api_call_count=30)
        self.home.session("b", model="n", cost_status="included", api_call_count=5, **TOKENS)
        self.home.write("portal/settings.toml", PRICES)
        context = self.context()
        (profile,) = context.profiles()
        cost = prompt_token_cost(context, profile, session_table(context, profile).ledger)
        self.assertAlmostEqual(cost * 1_000_000, 30 * (2 / 3 + 0.5 * 2 / 3))


class Budget(Case):
    def month(self, now, budget):
        self.home.write("config.yaml", "timezone: UTC\n")
        self.home.write("portal/settings.toml", f"monthly_budget_usd = {budget}\n{PRICES}")
        portal = self.portal(now=lambda: now)
        kinds = [each["values"]["kind"] for each in portal.findings()]
        return portal.overview("/usage.json"), [each for each in kinds if "budget" in each]

    def test_the_budget_covers_all_profiles_and_this_month_only(self):
        self.home.session("may", estimated_cost_usd=500, started_at=at(31, 5))
        self.home.session("a", model="m", cost_status="unknown", started_at=at(2), **TOKENS)
        coder = self.home.profile("coder")
        coder.session("a", estimated_cost_usd=6, started_at=at(3))
        coder.write("config.yaml", "timezone: UTC\n")
        got, kinds = self.month(at(11), 40)
        figures = got["month_cost_usd"], got["month_forecast_usd"], got["budget_share"]
        self.assertEqual((figures, kinds), ((4, 12, 0.25), []))
        self.assertEqual(self.month(at(11), 29)[1], ["budget_forecast"])
        self.assertEqual(self.month(at(11), 9)[1], ["budget_exceeded"])
        self.assertEqual(self.month(at(11), 0)[1], ["budget_exceeded"])

    def test_one_chat_in_the_first_hour_does_not_set_the_pace(self):
        self.home.session("a", estimated_cost_usd=1, started_at=at(1) + 60)
        got, kinds = self.month(at(1) + DAY / 24, 10)
        self.assertEqual((round(got["month_forecast_usd"]), kinds), (6, []))

    def test_a_month_with_no_prices_is_unknown(self):
        self.home.session("a", model="other", cost_status="unknown", started_at=at(2), **TOKENS)
        got, _ = self.month(at(11), 10)
        self.assertEqual((got["month_cost_usd"], got["budget_share"]), (None, None))
