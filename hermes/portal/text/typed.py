"""A person's words as HTML: as typed, with fenced code and live links and no other Markdown."""

import re
from collections.abc import Callable, Mapping
from html import escape
from typing import Any, ClassVar

from hermes.portal.text.markdown_inline import InlineParser
from hermes.portal.text.mask import Masked

_FENCED = r"(?ms)^ {0,3}(`{3,}+)[^`\n]*+\n(.*?)(?:^ {0,3}\1`*+[ \t\r]*+$\n?|\Z)"


class _Addresses(InlineParser):
    signs = re.compile(r'[<>&"]|:(?=//)|(?<=www)\.')
    handlers: ClassVar[Mapping[str, Callable[[Any, int], int]]] = {
        **InlineParser.handlers,
        **dict.fromkeys("<&", InlineParser.literal),
    }


def typed_html(text: Masked) -> str:
    pieces, position, linked = [], 0, _Addresses(None, {}).html
    for fenced in re.finditer(_FENCED, text):
        code = escape(fenced[2].removesuffix("\n"))
        pieces += [linked(text[position : fenced.start()]), f"<pre><code>{code}</code></pre>"]
        position = fenced.end()
    return "".join([*pieces, linked(text[position:])])
