"""Tell one secret from another without keeping it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hermes.portal.text.secret_tokens import Secret


class SecretKey(NamedTuple):
    kind: str
    digest: int  # of the value; it means nothing outside this process
    certain: bool


def listed_secrets(text: str, found: Sequence[Secret]) -> Iterator[tuple[Secret, SecretKey]]:
    """Those worth rotating, of what `find_secrets` found. Two that overlap are one."""
    reached = 0
    for each in found:
        if each.confident and each.start >= reached:
            reached = each.end
            # A private key is the same one whether its line breaks are real or escaped.
            plain = "".join(
                text[each.start : each.end].replace("\\n", "").replace("\\", "").split()
            )
            yield each, SecretKey(each.kind, hash(plain), True)
