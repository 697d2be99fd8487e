"""Requests, responses and refusals as plain values."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl

from hermes.portal.text.aliases import resolved

HEADERS = {
    "Server": "hermes-portal",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Mapping[str, str] = field(default_factory=dict)  # names in lower case
    read_body: Callable[[int], bytes] = bytes  # called only once the guards have passed
    user: int | None = None  # whose socket it came from; None where that is not checked

    @property
    def path(self) -> str:
        return self.target.partition("#")[0].partition("?")[0]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        pairs = parse_qsl(self.target.partition("#")[0].partition("?")[2])
        return [(key, resolved(value)) for key, value in pairs]


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes | Iterable[bytes]  # an iterable is streamed
    headers: Mapping[str, str]
    incomplete: tuple[str, ...] = ()  # why it leaves something out
    ignored: tuple[str, ...] = ()  # parameters that meant nothing


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str, **headers: str) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


def respond(
    content: str | bytes | Iterable[str],
    media_type: str,
    status: int = HTTPStatus.OK,
    headers: Mapping[str, str] | None = None,
) -> Response:
    body: bytes | Iterable[bytes]
    if isinstance(content, str | bytes):
        body = _encoded(content) if isinstance(content, str) else content
    else:
        body = map(_encoded, content)
    own = {"Content-Type": f"{media_type}; charset=utf-8", **(headers or {})}
    return Response(status, body, HEADERS | own)


def _encoded(text: str) -> bytes:
    # JSON in a store can hold half of a surrogate pair, which UTF-8 cannot.
    return text.encode("utf-8", "replace")
