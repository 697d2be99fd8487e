"""Whether anything runs a profile's jobs: its gateway, its ticker, or something else."""

from dataclasses import dataclass

from hermes.portal.readers.config import read_config
from hermes.portal.readers.cron.job_status import OVERDUE_SECONDS, is_active
from hermes.portal.readers.cron.jobs import read_jobs
from hermes.portal.readers.cron.ticker import Ticker, is_fresh, ticker_of
from hermes.portal.readers.health.gateway import Gateway, gateway_of
from hermes.portal.readers.health.heartbeats import Backends, backends_of
from hermes.portal.readers.values import as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile

_BUILT_IN_SCHEDULERS = ("", "builtin", "in-process", "inprocess")


@dataclass(frozen=True)
class Liveness:
    """One profile's gateway and ticker, and the jobs that depend on them."""

    profile: Profile
    gateway: Gateway
    ticker: Ticker
    backends: Backends
    jobs: int | None  # enabled and with a next run; None when jobs.json cannot be read
    scheduler: str  # what fires the jobs in the ticker's place; blank when nothing does
    just_started: bool  # so the ticker's stamps may still be the last gateway's

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def waiting(self) -> int:
        """The jobs that stop when the gateway or its ticker does."""
        return 0 if self.scheduler else self.jobs or 0

    @property
    def is_down(self) -> bool:
        """Stopped although it should run. A shared gateway's crash is its owner's fault."""
        crashed = self.gateway.claims_to_run and not self.gateway.served_by
        return self.gateway.state == "stopped" and (crashed or bool(self.waiting))

    @property
    def scheduler_state(self) -> tuple[str, float | None]:
        """`running`, `failing`, `stopped` or `unknown`, and when it stopped."""
        if self.ticker.state == "stale":
            return "stopped", self.ticker.heartbeat_at
        if self.ticker.state != "unknown":
            return "running" if self.ticker.state == "ticking" else "failing", None
        return self.gateway.state, None

    @property
    def ticker_is_stuck(self) -> bool:
        if self.ticker.state not in ("stale", "failing") or self.scheduler or self.just_started:
            return False
        # A shared gateway need not tick for a profile that has no jobs.
        return bool(self.waiting) or (
            self.gateway.state == "running" and not self.gateway.served_by
        )


def liveness_of(context: Context, profile: Profile) -> Liveness:
    now = context.now()
    gateway, file = gateway_of(context, profile), read_jobs(context, profile.path)
    next_runs = [job.next_run_at for job in file.jobs if is_active(job) and job.next_run_at]
    provider = as_text(read_config(context, profile.path).get("cron.provider")).strip()
    scheduler = "" if provider.lower() in _BUILT_IN_SCHEDULERS else f"the provider {provider}"
    # `hermes cron tick` leaves no heartbeat. Only a run after the gateway's last sign shows it.
    last_run = max((job.last_run_at or 0 for job in file.jobs), default=0)
    ran_without = last_run > (gateway.last_seen_at or 0) + OVERDUE_SECONDS
    on_time = now - min(next_runs, default=now) <= OVERDUE_SECONDS
    if gateway.state == "stopped" and ran_without and on_time:
        scheduler = scheduler or "something other than a gateway"
    return Liveness(
        profile,
        gateway,
        ticker_of(context, profile),
        backends_of(context, profile),
        None if file.problem and not file.problem.missing else len(next_runs),
        scheduler,
        is_fresh(gateway.started_at, now),
    )
