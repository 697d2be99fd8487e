import re
from datetime import UTC, datetime

from tests.support import Case

NOON = datetime(2026, 6, 10, 12, tzinfo=UTC).timestamp()


def line(second, text, session="a"):
    stamp = f"{datetime.fromtimestamp(NOON + second, UTC):%Y-%m-%d %H:%M:%S},000"
    return f"{stamp} INFO [{session}] agent.conversation_loop: {text}\n"


def call(second, number, prompt=100, session="a", model="m", cached=0, seconds=1.0):
    cache = f" cache={cached}/{prompt} (1%)" if cached else ""
    figures = f"in={prompt} out=10 total={prompt + 10} latency={seconds}s{cache}"
    return line(second, f"API call #{number}: model={model} provider=p {figures}", session)


def turn(second, words="hello"):
    return line(second, f"conversation turn: session=a model=m history=1 msg={words!r}")


def review(second):
    return turn(second, "Review the conversation above and update")


class Calls(Case):
    def setUp(self):
        super().setUp()
        self.home.session("a", model="m", started_at=NOON, api_call_count=2, input_tokens=200)

    def calls(self, *lines):
        self.home.write("logs/agent.log", "".join(lines))
        return [each["values"] for each in self.portal().records("/sessions/a.json", "calls")][::-1]

    def background(self, *lines):
        return [each["background"] for each in self.calls(*lines)]

    def test_calls_straddle_a_rotation_and_other_logs_do_not_count(self):
        self.home.write("logs/agent.log.1", "\ufeff" + call(1, 1, 100).replace("\n", "\r\n"))
        self.home.write("logs/gateway.log", call(1, 1, 100))
        quoted = turn(2, call(3, 9).strip())
        found = self.calls(call(2, 1, session="b"), quoted, call(5, 2, 300, cached=90, seconds=2.5))
        figures = [(e["prompt_tokens"], e["cached_tokens"], e["seconds"]) for e in found]
        self.assertEqual(figures, [(100, 0, 1), (300, 90, 2.5)])

    def test_a_review_stands_beside_the_totals(self):
        self.home.write("logs/agent.log.1", turn(0) + call(1, 1) + call(2, 2) + review(3))
        lines = call(4, 1, 500), call(5, 2, 600), turn(6), call(7, 3)
        self.assertEqual(self.background(*lines), [False, False, True, True, False])
        portal = self.portal()
        got = portal.overview("/usage.json")
        self.assertEqual((got["unrecorded_tokens"], got["total_tokens"]), (1120, 200))
        for narrowed in ("from=2026-06-11", "source=cli"):
            self.assertIsNone(portal.overview(f"/usage.json?{narrowed}")["unrecorded_tokens"])

    def test_a_review_that_overlaps_the_next_turn(self):
        lines = call(1, 7), review(2), turn(3), call(4, 1), call(5, 8), call(6, 2), call(7, 9)
        self.assertEqual(self.background(*lines), [False, True, False, True, False])

    def test_a_review_that_never_ran_takes_no_calls_from_a_new_process(self):
        lines = call(1, 7), review(2), turn(3), call(4, 1), call(5, 2)
        self.assertEqual(self.background(*lines), [False] * 3)

    def test_a_jump_names_only_a_result_that_could_fill_it(self):
        for second, size in ((2, 40_000), (3, 9), (5, 9)):
            self.home.message("a", "x" * size, role="tool", tool_name="t", timestamp=NOON + second)
        found = self.calls(call(1, 1), call(4, 2, 10_100), call(6, 3, 30_100))
        self.assertEqual(
            [(e["growth_tokens"], e["cause"]) for e in found],
            [(None, None), (10_000, 1), (20_000, None)],
        )
        self.assertIn("message=1#message-1", self.portal().text("/sessions/a?collection=calls"))

    def test_lines_that_rotated_away_are_said_to_be_missing(self):
        self.calls(call(60, 2))
        (note,) = self.portal().collection("/sessions/a.json", "calls")["notes"]
        self.assertRegex(note, r"lacks 1 of this session's 2 calls: .*12:01.* rotated away")

    def test_speed_and_cache_share_by_model(self):
        self.calls(call(1, 1, cached=50), call(2, 2, 300, seconds=4), call(3, 3, model="n"))
        got = self.portal().by_id("/usage.json", "model-calls")["m"]
        self.assertEqual(
            (got["calls"], got["mean_seconds"], got["cache_hit_share"]), (2, 2.5, 0.125)
        )

    def test_with_no_log_nothing_is_known(self):
        self.assertIsNone(self.portal().overview("/usage.json")["unrecorded_tokens"])


class Prompt(Case):
    PARTS = (
        ("base", "Be kind.\n"),
        ("skills", "<available_skills>\n- é\n</available_skills>"),
        ("base", "\nHost: Linux\n"),
        ("project_context", "# Project Context\nSee <available_skills> above.\n"),
        ("user_profile", "══\nUSER PROFILE (who the user is)\n══\nShort answers.\n"),
        ("base", "Conversation started: today"),
    )

    def check(self):
        wanted = {name: sum(len(t) for n, t in self.PARTS if n == name) for name, _ in self.PARTS}
        found = self.portal().by_id("/sessions/a.json", "prompt")
        self.assertEqual({name: each["chars"] for name, each in found.items()}, wanted)

    def test_the_parts_add_up(self):
        self.home.session("a", system_prompt="".join(text for _, text in self.PARTS))
        self.check()

    def test_a_prompt_that_is_stored_apart(self):
        self.home.session("a", system_prompt_hash="h")
        self.home.add("system_prompts", hash="h", prompt="".join(text for _, text in self.PARTS))
        self.check()


class Charts(Case):
    def opens_on(self):
        page = self.portal().text("/usage?collection=by-day")
        return re.findall(r'id="by-day-chart-(\w+)" checked', page)

    def test_it_opens_on_tokens_until_something_has_a_price(self):
        self.home.session("a", input_tokens=9, cost_status="unknown", started_at=NOON)
        self.assertEqual(self.opens_on(), ["tokens"])
        self.home.session("b", estimated_cost_usd=1, started_at=NOON)
        self.assertEqual(self.opens_on(), ["money"])

    def test_only_the_newest_bar_is_a_tab_stop(self):
        for day in range(3):
            self.home.session(str(day), estimated_cost_usd=1, started_at=NOON + day * 86_400)
        page = self.portal().text("/usage?collection=by-day")
        chart = re.search(r"<svg width.*?</svg>", page)[0]
        self.assertEqual(re.findall(r'<a href="([^"]+)"', chart), ["/usage/2026-06-12"])
        self.assertEqual(chart.count("<a "), 3)
