"""The eleven domains, and the registry that holds them."""

import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.sources.context import Context, Options
from hermes.portal.sources.home import resolve_home

__all__ = ["Domain", "Registry", "SnapshotDomain", "default_registry"]

Domain = SnapshotDomain[Any]

# Each is a module here with a `build_domain`.
KEYS = (
    "agents",
    "cron",
    "graph",
    "health",
    "logs",
    "memory",
    "plugins",
    "sessions",
    "skills",
    "usage",
    "vault",
)


class Registry:
    """The domains of one portal. Each is imported when first needed, so a server starts at once."""

    def __init__(self, context: Context, only: Iterable[Domain] = ()) -> None:
        self._domains = {
            domain.key: domain for domain in sorted(only, key=lambda domain: domain.key)
        }
        self.context, self.keys = context, tuple(self._domains) or KEYS
        self.starting = False  # while the server imports the domains in the background

    def __iter__(self) -> Iterator[Domain]:
        return (self[key] for key in self.keys)

    def __contains__(self, key: object) -> bool:
        return key in self.keys

    def __getitem__(self, key: str) -> Domain:
        if key in self.keys and key not in self._domains:
            built = import_module(f"{__name__}.{key}").build_domain(self.context)
            self._domains.setdefault(key, built)
        return self._domains[key]

    def at_hand(self, key: str) -> Domain | None:
        """For pages that never wait: None while the domain is still being imported."""
        return self._domains.get(key) if self.starting else self[key]

    def forget(self) -> list[str]:
        """Drop every snapshot and cache, and name the domains."""
        self.context.forget()
        for domain in self:
            domain.forget()
        return list(self.keys)


def default_registry(
    hermes_home: str | Path | None = None,
    profile: str | None = None,
    all_profiles: bool = True,
    vault_root: str | Path | None = None,
    graph_db: str | Path | None = None,
) -> Registry:
    """All domains over a home. Nothing is read until something is asked for."""
    vault, graph = (Path(path).expanduser() if path else None for path in (vault_root, graph_db))
    options = Options(profile, all_profiles, vault, graph)
    return Registry(Context(resolve_home(hermes_home, os.environ), options))
