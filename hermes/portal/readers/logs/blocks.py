"""Read a log file forwards, in blocks of whole records that know their byte positions."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import BinaryIO

from hermes.portal.text.log_records import (
    MAX_LINE_CHARS,
    NOT_TEXT,
    STAMPED_LINE,
    LogRecord,
    has_own_head,
    record_of,
    record_spans,
)
from hermes.portal.text.mask import MARGIN, find_secrets, hide, mask
from hermes.portal.text.secret_values import Secret

BLOCK_BYTES = 128_000
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LAST_STAMP = re.compile(rf"(?s:.*)\n(?={STAMPED_LINE})")
_NEXT_STAMP = re.compile(rf"\n(?={STAMPED_LINE})")


@dataclass
class Block:
    """`text[first:last]` is the block. The rest is there for secrets that cross its ends."""

    text: str
    first: int
    last: int
    start: int  # in bytes, like `end`
    end: int
    codec: str
    is_last: bool

    def __post_init__(self) -> None:
        self._measured = self.first, self.start

    def spans(self) -> Iterator[tuple[int, int]]:
        return record_spans(self.text, self.first, self.last)

    def spans_holding(self, texts: Sequence[str]) -> Iterator[tuple[int, int]]:
        """Faster than `spans`, as it splits only the text between the stamps around a match."""
        text, position, last = self.text, self.first, self.last
        for hit in sorted(at for each in texts for at in _places(text, each, position, last)):
            if hit < position:
                continue
            line_end = found if (found := text.find("\n", hit, last)) >= 0 else last
            before = _LAST_STAMP.match(text, position, line_end)
            after = _NEXT_STAMP.search(text, hit, last)
            begin, position = before.end() if before else position, after.end() if after else last
            for span in record_spans(text, begin, position):
                if any(text.find(each, *span) >= 0 for each in texts):
                    yield span

    def record(self, span: tuple[int, int], zone: tzinfo | None) -> LogRecord:
        if has_own_head(self.text, span[0]) and not self._holds_private_key:
            return record_of(mask(self.text[slice(*span)]), zone)
        # Here a secret can span several records.
        return record_of(hide(self.text, self.secrets, *span), zone)

    def position(self, index: int) -> int:
        """The byte at which a character lies. It is cheapest when asked in rising order."""
        known, byte = self._measured if index >= self._measured[0] else (self.first, self.start)
        self._measured = index, byte + _size(self.text[known:index], self.codec)
        return self._measured[1]

    def faults(self) -> tuple[str, ...]:
        body = self.text[self.first : self.last]
        found = {
            "bytes": not body.isascii() and NOT_TEXT.search(body),
            "unfinished": self.is_last and body[-1:] not in "\r\n",
            "long": max(map(len, body.replace("\0", "").split("\n"))) > MAX_LINE_CHARS,
        }
        return tuple(fault for fault, present in found.items() if present)

    @cached_property
    def secrets(self) -> list[Secret]:
        return find_secrets(self.text)

    @cached_property
    def _holds_private_key(self) -> bool:
        return "PRIVATE KEY" in self.text


def blocks(file: BinaryIO, start: int, end: int, mid_record: bool = False) -> Iterator[Block]:
    """From byte `start` to byte `end`. With `mid_record`, from the first line after `start`."""
    codec = _codec(file)
    start, end = (start, end) if codec == "utf-8" else (start - start % 2, end - end % 2)
    while start < end:
        file.seek(start)
        data = file.read(min(BLOCK_BYTES, end - start))
        if not (body := _decode(data, codec)):
            return
        if mid_record and start:
            stamp = _NEXT_STAMP.search(body)
            start += _size(body[: stamp.end() if stamp else body.find("\n") + 1], codec)
            mid_record = False
            continue
        mid_record, stop = False, start + _size(body, codec)
        if len(data) == BLOCK_BYTES:
            stamp = _LAST_STAMP.match(body)
            spans = record_spans(body, stamp.end() if stamp else 0, len(body))
            # A record longer than a block is cut at a line, or anywhere if it has none.
            cut = max(spans, default=(0, 0))[0] or body.rfind("\n") + 1 or len(body)
            stop = start + _size(body[:cut], codec)
        yield block_between(file, start, stop, is_last=len(data) < BLOCK_BYTES or stop >= end)
        start = stop


def block_between(file: BinaryIO, start: int, end: int, is_last: bool = False) -> Block:
    codec = _codec(file)
    origin = file.seek(max(0, start - MARGIN))
    sizes = start - origin, end - start, MARGIN
    lead, body, rest = (_decode(file.read(size), codec) for size in sizes)
    return Block(lead + body + rest, len(lead), len(lead + body), start, end, codec, is_last)


def _places(text: str, wanted: str, start: int, end: int) -> Iterator[int]:
    while (start := text.find(wanted, start, end)) >= 0:
        yield start
        start += len(wanted) or 1


def _codec(file: BinaryIO) -> str:
    file.seek(0)
    return _WIDE.get(file.read(2), "utf-8")


# Both keep bad bytes, so that characters can be counted back into bytes.
def _decode(data: bytes, codec: str) -> str:
    if codec == "utf-8":
        return data.decode(codec, "surrogateescape")
    return data[: len(data) // 2 * 2].decode(codec, "surrogatepass")


def _size(text: str, codec: str) -> int:
    return len(text.encode(codec, "surrogateescape" if codec == "utf-8" else "surrogatepass"))
