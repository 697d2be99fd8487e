from unittest import mock

from hermes.portal.domains.logs.reader import scan
from hermes.portal.domains.logs.reader.scan import call_log, records_holding
from hermes.portal.domains.logs.reader.summary import logs_of
from hermes.portal.text.times import UTC_ZONE
from tests.support import Case

KEY = "sk-" + "ant-" + "Qm7vX2pL9wR4tZ8kB3nD6"


def line(second, text, level="INFO"):
    return f"2026-03-01 09:{second // 60 % 60:02}:{second % 60:02},000 {level} [s1] app.x: {text}\n"


class Matching(Case):
    def setUp(self):
        super().setUp()
        self.logs = self.home.path / "logs"
        self.live = self.context()
        self.live.waits_for_scans = True

    def found(self, *texts):
        return records_holding(self.live, self.live.profiles()[0], *texts)

    def messages(self, *texts):
        return [each.message for each in self.found(*texts).records]

    def append(self, name, text):
        with (self.logs / name).open("a", encoding="utf-8") as file:
            file.write(text)

    def test_a_record_comes_once_masked_with_its_traceback_and_its_position(self):
        opening, failed = (
            line(1, "café"),
            line(2, f"Job 'a' failed {KEY}\nTraceback\nOSError", "ERROR"),
        )
        self.home.write("logs/agent.log", opening + failed + line(3, "after"))
        self.home.write("logs/errors.log", failed)
        (record,) = self.found("OSError", "Job 'a'").records
        self.assertEqual(record.message, "Job 'a' failed [masked]\nTraceback\nOSError")
        self.assertEqual((record.level, record.session, record.logger), ("ERROR", "s1", "app.x"))
        self.assertEqual((record.file, record.position), ("agent.log", len(opening.encode())))

    def test_it_follows_growth_rotation_and_rewriting(self):
        self.home.write("logs/agent.log", line(1, "call 1"))
        first = self.found("call")
        self.assertIs(self.found("call"), first)
        self.append("agent.log", "more\n" + line(2, "call 2"))
        self.assertEqual(self.messages("call"), ["call 1\nmore", "call 2"])
        (self.logs / "agent.log").rename(self.logs / "agent.log.1")
        self.append("agent.log", line(3, "call 3"))
        files = [each.file for each in self.found("call").records]
        self.assertEqual(files, ["agent.log.1", "agent.log.1", "agent.log"])
        self.home.write("logs/agent.log.1", line(0, "call 0") * 3)
        self.assertEqual(self.messages("call"), ["call 0"] * 3 + ["call 3"])

    def test_every_position_in_a_file_of_many_blocks_is_its_records_first_byte(self):
        messages = [f"call {n} 日本\n  frame" for n in range(3500)]
        for codec in ("utf-8", "utf-16"):
            data = "".join(line(*each) for each in enumerate(messages)).encode(codec)
            self.home.write("logs/agent.log", data)
            self.assertEqual(self.messages("call"), messages)
            opening = "2026".encode(codec.replace("16", "16-le"))
            records = self.found("call").records
            self.assertTrue(all(data.startswith(opening, e.position) for e in records[1:]))

    def test_past_the_memory_limit_the_oldest_go_and_it_says_so(self):
        self.home.write(
            "logs/agent.log", "".join(line(n, f"call {n} " + "x " * 90) for n in range(3500))
        )
        with mock.patch.object(scan, "MAX_MATCH_BYTES", 700_000):
            found = self.found("call")
        self.assertTrue(found.cut)
        self.assertLess(len(found.records), 1500)
        self.assertIn("call 3499", found.records[-1].message)

    def test_new_lines_are_read_once_for_all_questions(self):
        self.home.write("logs/agent.log", line(1, "one"))
        profile = self.live.profiles()[0]
        self.found("one"), self.found("two"), logs_of(self.live, profile)
        self.append("agent.log", line(2, "two"))
        with mock.patch.object(scan, "open_log", wraps=scan.open_log) as opened:
            self.assertEqual((self.messages("one"), self.messages("two")), (["one"], ["two"]))
            self.assertEqual(logs_of(self.live, profile).records.size, 2)
        self.assertEqual(opened.call_count, 1)

    def test_only_a_review_that_names_no_origin_is_unrecorded(self):
        turn = "conversation turn: session=s1 model=m history=2 msg='{}'{}"
        call = "API call #{}: model=m provider=p in={} out={} total=9 latency=1.0s{}"
        texts = (
            turn.format("hello origin=background_review", ""),
            call.format(1, "?", "?", " usage=unavailable"),
            call.format(2, 100, 1, " cache=60/100 (60%) write=5 id=x upstream=Acme"),
            turn.format("Review the conversation above", ""),
            call.format(1, 200, 2, ""),
            turn.format("Review the conversation above", " origin=background_review"),
            call.format(1, 300, 3, ""),
            turn.format("Why?", " origin=side_question"),
            call.format(1, 400, 4, ""),
        )
        self.home.write("logs/agent.log", "".join(line(*pair) for pair in enumerate(texts)))
        log = call_log(self.live, self.live.profiles()[0], UTC_ZONE)
        self.assertEqual(list(log.sums.values()), [(5, 5.0, 1000, 60, 10, 202)])
        self.assertEqual([call.background for call in log.of("s1")], [False] * 2 + [True] * 3)
        self.assertEqual([call.has_usage for call in log.of("s1")], [False] + [True] * 4)
