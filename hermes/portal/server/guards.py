"""Requests, responses and refusals as plain values, and the guards on who may ask what."""

import base64
import ipaddress
import os
import socket
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl

from hermes.portal.text.mask import resolved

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


MAX_REQUEST_LINE = 8192
MAX_BODY_BYTES = 8192
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Policy:
    host: str = "127.0.0.1"
    allowed_hosts: Sequence[str] = ()
    password: str = field(default="", repr=False)
    base_path: str = ""  # such as /portal, behind a proxy
    users: frozenset[int] = frozenset()  # who gets in beside root and the portal's own user

    @property
    def on_loopback(self) -> bool:
        address = _address(self.host)
        return address.is_loopback if address else self.host.lower() == "localhost"

    @property
    def checks_users(self) -> bool:
        """With a password, a proxy or an open port, the operator decides who gets in."""
        return self.on_loopback and not (self.password or self.allowed_hosts)


def require_method(request: Request) -> None:
    if request.method not in ("GET", "HEAD", "POST"):
        raise Refusal(HTTPStatus.NOT_IMPLEMENTED, "only GET, HEAD and POST are served")
    if len(request.target) > MAX_REQUEST_LINE:
        reason = f"the address is longer than {MAX_REQUEST_LINE:,} characters"
        raise Refusal(HTTPStatus.REQUEST_URI_TOO_LONG, reason)


def require_known_host(request: Request, policy: Policy) -> None:
    """A page on another site can point its own name at this machine; the name gives it away."""
    if "host" not in request.headers:
        return
    name = _host_name(request.headers["host"])
    if name in (*_LOOPBACK_NAMES, *map(_host_name, (policy.host, *policy.allowed_hosts))):
        return
    if not policy.on_loopback:
        machine = socket.gethostname().lower()
        short = machine.partition(".")[0]
        if _address(name) or name in (machine, short, f"{short}.local"):
            return
    reason = f"the host name {name[:100]!r} is not allowed; add it with --allow-host"
    raise Refusal(HTTPStatus.MISDIRECTED_REQUEST, reason)


def require_known_user(request: Request, policy: Policy) -> None:
    own = () if sys.platform == "win32" else (0, os.geteuid(), *policy.users)
    if request.user is not None and request.user not in own:
        raise Refusal(
            HTTPStatus.FORBIDDEN,
            "this portal answers only the user who runs it, the home's owner and root. To let "
            "another user in, start it with --allow-user NAME, or set HERMES_PORTAL_PASSWORD",
        )


def require_password(request: Request, policy: Policy) -> None:
    if not policy.password:
        return
    import hmac  # it loads OpenSSL, which most portals never need

    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        given = base64.b64decode(encoded.strip(), validate=True).partition(b":")[2]
    except ValueError:
        given = b""
    wanted = policy.password.encode("utf-8", "surrogateescape")
    if not (hmac.compare_digest(given, wanted) and scheme.lower() == "basic"):
        challenge = 'Basic realm="Hermes Portal", charset="UTF-8"'
        raise Refusal(HTTPStatus.UNAUTHORIZED, "a password is needed", WWW_Authenticate=challenge)


def require_same_site(request: Request, policy: Policy) -> None:
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site in (None, "same-origin", "none"):
        # Only the browser can set this header, so it holds whatever a proxy does to Host.
        if origin is None or site == "same-origin":
            return
        authority = origin.partition("://")[2].lower()
        behind_proxy = _host_name(authority) in map(_host_name, policy.allowed_hosts)
        if behind_proxy or (authority and authority == request.headers.get("host", "").lower()):
            return
    raise Refusal(
        HTTPStatus.FORBIDDEN,
        "a request from another site may not change anything. Behind a proxy, pass the Host header"
        " on (nginx: proxy_set_header Host $http_host), and name the site with --allow-host",
    )


def json_body(request: Request) -> bytes:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "application/json":
        raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the body as application/json")
    length = request.headers.get("content-length", "").strip()
    if not (length.isascii() and length.isdigit() and length.strip("0")):
        raise Refusal(HTTPStatus.BAD_REQUEST, "send a body, with its Content-Length")
    if len(length) > 10 or int(length) > MAX_BODY_BYTES:
        reason = f"the body is larger than {MAX_BODY_BYTES:,} bytes"
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
    return request.read_body(int(length))


def _host_name(authority: str) -> str:
    """The name in `name:port` or `[address]:port`, in lower case."""
    text = authority.strip().lower()
    if text.startswith("["):
        name, _, port = text[1:].partition("]")
        port = port.removeprefix(":")
    else:
        name, _, port = text.partition(":") if text.count(":") == 1 else (text, "", "")
    return name.removesuffix(".") if not port or port.isdigit() else text


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
