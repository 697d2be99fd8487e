from datetime import UTC, datetime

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
