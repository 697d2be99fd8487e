"""The portal's own addresses, and the endpoints of others without their login or key."""

import ipaddress
import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from urllib.parse import quote, quote_plus, urlsplit

from hermes.portal.text.mask import aliased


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


_VARIABLE = re.compile(r"\$\{[\w:]+\}")
_HOST = re.compile(r"(?:[\w.-]|\$\{\w+\})+|\[[0-9a-fA-F:.]+\]")
_PORT = re.compile(r":(?:\d{1,5}|\$\{\w+\})$")
_PLAIN_SEGMENT = re.compile(r"v\d{1,2}[a-z]{0,5}\d?|api|openai|anthropic|inference|mcp|sse|")
_SAME_MACHINE = (".localhost", ".docker.internal", ".containers.internal", ".lima.internal")
_PRIVATE_NAMES = (".local", ".lan", ".internal", ".home.arpa", ".ts.net")
HIDDEN = "(not shown)"


class Distance(IntEnum):
    MACHINE = 0
    NETWORK = 1
    INTERNET = 2


def shown_endpoint(address: str) -> str:
    """Scheme, host and port, and only the well-known part of the path, as keys hide there."""
    if not address or _VARIABLE.fullmatch(address):
        return address
    if not (parts := _split(address)):
        return HIDDEN
    scheme, authority, path = parts
    kept = []
    for segment in path.rstrip("/").split("/"):
        kept.append(segment if _PLAIN_SEGMENT.fullmatch(segment) else "…")
        if kept[-1] == "…":
            break
    return f"{scheme}{authority}{'/'.join(kept)}"


def origin(address: str) -> str:
    """The host and port, which decide who receives a request."""
    parts = _split(address)
    return parts[1].lower() if parts else shown_endpoint(address)


def host_of(address: str) -> str:
    """In lower case, without its port; "" when it cannot be told."""
    parts = _split(address)
    return _PORT.sub("", parts[1]).strip("[]").rstrip(".").lower() if parts else ""


def distance(address: str) -> Distance | None:
    """Judged from the name alone, with no look-up. None when the host cannot be told."""
    host = host_of(address)
    if not host or "$" in host:
        return None
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        if host == "localhost" or host.endswith(_SAME_MACHINE):
            return Distance.MACHINE
        private = "." not in host or host.endswith(_PRIVATE_NAMES)
        return Distance.NETWORK if private else Distance.INTERNET
    number = getattr(number, "ipv4_mapped", None) or number
    if number.is_loopback or number.is_unspecified:
        return Distance.MACHINE
    return Distance.INTERNET if number.is_global else Distance.NETWORK


def _split(address: str) -> tuple[str, str, str] | None:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
    except ValueError:
        return None
    authority = parts.netloc.rpartition("@")[2]
    host = _PORT.sub("", authority)
    # A "/" or "#" inside a password moves the real host out of the authority.
    torn = "@" in parts.path + parts.query + parts.fragment and (
        "." not in host or host != parts.netloc
    )
    # A lone word is more likely a key pasted into the wrong setting than a host.
    lone = not parts.scheme and host == authority and "." not in host and host != "localhost"
    if torn or (lone and not _VARIABLE.fullmatch(host)) or not _HOST.fullmatch(host):
        return None
    return parts.scheme and f"{parts.scheme}://", authority, parts.path
