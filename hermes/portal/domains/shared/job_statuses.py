"""The words and tones for a job and its runs, the same on every page."""

from hermes.portal.model import Status

PROBLEM_STATUS = {
    "failed": Status("failed", "bad"),
    "overdue": Status("overdue", "bad"),
    "never_runs": Status("will never run", "warn"),
    "undelivered": Status("ran, not delivered", "warn"),
    "missed": Status("missed a run", "warn"),
}
OUTCOMES = {
    "ok": Status("ok", "ok"),
    "silent": Status("nothing to report", "ok"),
    "failed": Status("failed", "bad"),
    "blocked": Status("blocked", "bad"),
    "undelivered": PROBLEM_STATUS["undelivered"],
    "queued": Status("delivery queued", "info"),
    "interrupted": Status("interrupted", "bad"),
    "unfinished": Status("never finished", "bad"),
    "running": Status("running", "info"),
    "unknown": Status("unknown", "idle"),
}
