"""Build the portal's own addresses."""

from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, quote_plus

from hermes.portal.text.aliases import aliased


def url(domain: str, record_id: str | None = None, /, **parameters: object) -> str:
    """The address of a domain or of one of its records. Empty parameters are left out."""
    path = f"/{domain}" if record_id is None else f"/{domain}/{segment(record_id)}"
    pairs = ((key.rstrip("_"), value) for key, value in parameters.items())
    return with_query(path, [(key, str(value)) for key, value in pairs if value not in (None, "")])


def under(base: str, href: str) -> str:
    """One of our addresses, as a portal with a base path gives it out."""
    return base + href if base and href.startswith("/") else href


def segment(record_id: str) -> str:
    # File names that are not UTF-8 arrive with surrogates, and must find their way back.
    return quote(aliased(record_id), safe="", errors="surrogatepass")


def with_query(path: str, pairs: Iterable[tuple[str, str]]) -> str:
    query = "&".join([f"{key}={_escaped(aliased(value))}" for key, value in pairs])
    return f"{path}?{query}" if query else path


@lru_cache(maxsize=1024)
def _escaped(value: str) -> str:
    return quote_plus(value, safe="*", errors="surrogatepass")
