"""The eleven domains, and the registry that holds them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hermes.portal.domains import (
    agents,
    cron,
    graph,
    health,
    logs,
    memory,
    plugins,
    sessions,
    skills,
    usage,
    vault,
)
from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.sources.context import Context, Options
from hermes.portal.sources.home import resolve_home

__all__ = ["Domain", "Registry", "SnapshotDomain", "build_registry", "default_registry"]

Domain = SnapshotDomain[Any]

_ADAPTERS = (agents, cron, graph, health, logs, memory, plugins, sessions, skills, usage, vault)


class Registry:
    """The domains of one portal, in alphabetical order, over one context."""

    def __init__(self, context: Context, domains: Iterable[Domain]) -> None:
        self.context = context
        self._domains = {each.key: each for each in sorted(domains, key=lambda each: each.key)}

    def __iter__(self) -> Iterator[Domain]:
        return iter(self._domains.values())

    def __contains__(self, key: object) -> bool:
        return key in self._domains

    def __getitem__(self, key: str) -> Domain:
        return self._domains[key]

    def forget(self) -> list[str]:
        """Drop every snapshot and cache, and name the domains."""
        self.context.forget()
        for domain in self:
            domain.forget()
        return list(self._domains)


def build_registry(context: Context) -> Registry:
    return Registry(context, (adapter.build_domain(context) for adapter in _ADAPTERS))


def default_registry(
    hermes_home: str | Path | None = None,
    profile: str | None = None,
    all_profiles: bool = True,
    vault_root: str | Path | None = None,
    graph_db: str | Path | None = None,
) -> Registry:
    """All domains over a home. Nothing is read until something is asked for."""
    vault, graph = (Path(each).expanduser() if each else None for each in (vault_root, graph_db))
    options = Options(profile, all_profiles, vault, graph)
    return build_registry(Context(resolve_home(hermes_home, os.environ), options))
