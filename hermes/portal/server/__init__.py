"""Serving: guards, routes, and the thin `http.server` handler."""

from collections.abc import Sequence

from hermes.portal.server.handler import serve

__all__ = ["main", "serve"]


def main(argv: Sequence[str] | None = None) -> int:
    """The `hermes-portal` command."""
    from hermes.portal import cli

    return cli.main(argv)
