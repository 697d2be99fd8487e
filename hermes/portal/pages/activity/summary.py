"""A period in a few figures and sentences, for the page, the home page and the digest."""

from collections import Counter
from functools import cached_property

from hermes.portal.model import Collection, Count, Field, Record, Status, rows_of
from hermes.portal.pages.activity.actions import REASON_WORDS
from hermes.portal.pages.activity.period import Period
from hermes.portal.readers.activity.calls import BLOCKED, FAILED
from hermes.portal.readers.activity.notable import reasons_of
from hermes.portal.text.numbers import plural

_PERIOD_KEYS = {"since", "until", "from", "to", "profile"}
_NOTABLE_NOUNS = {
    "destructive": ("destructive command", ""),
    "approved": ("approved command", ""),
    "blocked": ("blocked call", ""),
    **{
        reason: (f"change to its {REASON_WORDS[reason]}", f"changes to its {REASON_WORDS[reason]}")
        for reason in ("config", "skills", "memory", "jobs")
    },
}


class Summary:
    def __init__(self, period: Period) -> None:
        self.period, reports = period, period.reports
        self.outcomes = sum((each.actions.outcomes for each in reports), Counter[int]())
        self.notable = sum(len(each.actions.notable) for each in reports)
        self.files = len({path for each in reports for path in each.actions.files})
        self.problems = sum(len(each.folded_problems) for each in reports)
        self.approvals = sum(len(each.approvals.waiting) for each in reports)
        # It is counted as unavailable, incomplete or whole by the same rule as every list.
        self._whole = period.collection(rows_of(()), "", reads_logs=True)

    @property
    def is_known(self) -> bool:
        return self._whole.count.value is not None

    @cached_property
    def work(self) -> str:
        """Such as "50 tool calls (17 failed) in 9 conversations and jobs"."""
        if not (calls := self.outcomes.total()):
            return "no tool calls"
        groups = sum(len(each.actions.by_conversation) for each in self.period.reports)
        places = plural(groups, "conversation or job", "conversations and jobs")
        failed = f" ({self.outcomes[FAILED]:,} failed)" if self.outcomes[FAILED] else ""
        return f"{plural(calls, 'tool call')}{failed} in {places}"

    @cached_property
    def sentence(self) -> str:
        words = self.period.words
        caveat = " That counts only what could be read so far." if self._whole.incomplete else ""
        is_narrowed = self.period.query.filters.keys() - _PERIOD_KEYS
        verb = "the filters match" if is_narrowed else "the agent made"
        return f"{words[0].upper()}{words[1:]}, {verb} {self.work}.{caveat}"

    @cached_property
    def notable_kinds(self) -> str:
        """Such as "1 destructive command, 2 blocked calls". A blocked call is only that."""
        counts = Counter[str]()
        for report in self.period.reports:
            bits = Counter(map(report.calls.reasons.__getitem__, report.actions.notable))
            for each, count in bits.items():
                reasons = reasons_of(each)
                counts.update(
                    dict.fromkeys(["blocked"] if "blocked" in reasons else reasons, count)
                )
        nouns = _NOTABLE_NOUNS.items()
        return ", ".join(plural(counts[key], *noun) for key, noun in nouns if counts[key])

    def overview(self) -> Collection:
        href, outcomes = self.period.href, self.outcomes

        def tile(key: str, label: str, count: int, address: str, bad: bool = False) -> Field:
            status = Status("", "warn") if bad and count else None
            known = self.is_known or key == "approvals"
            return Field(key, label, count if known else None, "count", address, status=status)

        blocked = tile("blocked", "Blocked", outcomes[BLOCKED], href("actions", outcome="blocked"))
        metrics = [
            tile("calls", "Tool calls", outcomes.total(), href("actions")),
            tile("notable", "Notable", self.notable, href("notable")),
            tile("failed", "Failed calls", outcomes[FAILED], href("actions", outcome="failed")),
            blocked._replace(column=False),
            tile("files", "Files changed", self.files, href("files")),
            tile("problems", "Problems", self.problems, href("problems"), bad=True),
            tile("approvals", "To approve", self.approvals, href("approvals")),
        ]
        if not self.is_known:
            return self._whole.but(metrics=metrics)
        definition = f"tool calls {self.period.words}"
        count = Count(outcomes.total(), definition, self._whole.count.at_least)
        return self._whole.but(count=count, metrics=metrics, description=self.sentence, empty="")

    def lines(self) -> Collection:
        """What was done, what was notable, and what went wrong or waits."""
        if not self.is_known:
            return self._whole
        href = self.period.href
        changed = f"{plural(self.files, 'file')} changed" if self.files else ""
        notable = plural(self.notable, "notable action") if self.notable else "No notable action"
        trouble = plural(self.problems, "problem") if self.problems else "No problem found"
        waiting = f"{plural(self.approvals, 'change waits', 'changes wait')} for approval"
        records = [
            Record("calls", self.work[0].upper() + self.work[1:], changed, href=href()),
            Record("notable", notable, self.notable_kinds, href=href("notable")),
            Record("problems", trouble, waiting if self.approvals else "", href=href("problems")),
        ]
        count = Count(len(records), f"lines on what the agent did {self.period.words}")
        return self._whole.but(count=count, rows=rows_of(records), records=records, notes=())
