"""The plugins and providers that Hermes logged a failure for, and has not loaded since."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hermes.portal.readers.logs.matching import Logged, records_holding
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile

PLUGIN = "plugin"
_ONE_START_SECONDS = 60  # processes that start together write their lines into each other's
_STARTED = "Plugin discovery complete"
_NAMED = r"'(?P<name>[^'\n]*)'"
# What failed (a plugin, or the choice of a setting), and the line. The first match counts.
_FAILURES = (
    (PLUGIN, rf"Failed to load plugin {_NAMED}: (?P<cause>.*)"),
    (PLUGIN, rf"Plugin {_NAMED} has (?P<cause>no register\(\) function)"),
    (PLUGIN, r"Failed to load \w+ provider plugin (?P<name>\S+): (?P<cause>.*)"),
    ("memory.provider", rf"Failed to load memory provider {_NAMED}: (?P<cause>.*)"),
    ("memory.provider", rf"Memory provider {_NAMED} loaded but (?P<cause>.*)"),
    ("memory.provider", r"Memory provider (?P<name>)plugin init failed: (?P<cause>.*)"),
    ("context.engine", rf"Context engine {_NAMED} (?P<cause>(?:not found|could not).*)"),
    ("cron.provider", rf"(?:Failed to load )?cron\.provider {_NAMED} (?P<cause>.*)"),
)
_SUCCESSES = {
    "memory.provider": "Memory provider '.*' activated",
    "context.engine": "Using context engine: ",
    "cron.provider": "Using cron scheduler provider: ",
}
_TEXTS = (
    *("Failed to load ", "has no register()", "Memory provider ", "Context engine '"),
    *("cron.provider '", "Using context engine: ", "Using cron scheduler provider: ", _STARTED),
)


class Failure(NamedTuple):
    cause: str
    record: Logged


class LoadLog(NamedTuple):
    failures: Mapping[tuple[str, str], Failure]  # by what failed and its name, which may be blank
    pending: bool


def read_load_log(context: Context, profile: Profile) -> LoadLog:
    found = records_holding(context, profile, *_TEXTS)
    key, records = ("plugin failures", profile), found.records
    return LoadLog(context.cache.get(key, lambda: _open(records), version=records), found.pending)


def _open(records: Sequence[Logged]) -> dict[tuple[str, str], Failure]:
    failures, starts = dict[tuple[str, str], Failure](), list[float]()
    for record in records:
        if record.message.startswith(_STARTED):
            starts.append(record.at or 0)
        elif worked := [k for k, line in _SUCCESSES.items() if re.match(line, record.message)]:
            failures = {key: each for key, each in failures.items() if key[0] not in worked}
        else:
            for what, line in _FAILURES:
                if said := re.match(line, record.message):
                    failures[what, said["name"]] = Failure(said["cause"], record)
                    break

    def loaded_since(failure: Failure) -> bool:
        """Each start repeats the failure, and the start in which it happened ends after it."""
        at = failure.record.at or 0
        return len(starts) > 1 and starts[-2] >= at and starts[-1] > at + _ONE_START_SECONDS

    return {k: each for k, each in failures.items() if k[0] != PLUGIN or not loaded_since(each)}
