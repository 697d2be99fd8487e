"""Keep the scan for secrets going while requests arrive, since every page masks by it."""

from contextlib import suppress
from functools import partial

from hermes.portal.domains import Registry
from hermes.portal.sources.files import signature

_SMALL_STORES_BYTES = 20_000_000  # a request waits for the scan of this much
_REST_SECONDS = 2.0


def look_for_secrets(registry: Registry) -> None:
    context = registry.context
    if "sessions" not in registry:
        return
    stores = (signature(profile.store_path) for profile in context.profiles())
    if sum(store.size for store in stores if store) <= _SMALL_STORES_BYTES:
        _scan(registry)
    elif not (context.patient or registry.starting):
        context.cache.latest("secret scan", partial(_scan, registry), max_age=_REST_SECONDS)


def _scan(registry: Registry) -> None:
    sessions = registry["sessions"]
    with suppress(Exception):  # the list of secrets meets the same failure, and shows it
        sessions.begin_scans(sessions.snapshot())
