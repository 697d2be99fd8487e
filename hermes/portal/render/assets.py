"""The stylesheet, the script and the icon, with addresses that change when they do."""

import zlib
from functools import cache
from pathlib import Path

from hermes.portal.pages.tiles import tile_styles

_FOLDER = Path(__file__).parent.parent / "static"
# Each asset is served as one file, joined from parts that each have one job.
ASSETS = {
    "app.css": (
        "text/css",
        (
            "theme.css",
            "frame.css",
            "collections.css",
            "prose.css",
            "thread.css",
            "charts.css",
            "icons.css",
        ),
    ),
    "app.js": ("text/javascript", ("app.js", "palette.js", "thread.js")),
    "favicon.svg": ("image/svg+xml", ("favicon.svg",)),
}


@cache
def asset(name: str) -> bytes:
    joined = b"\n".join((_FOLDER / part).read_bytes() for part in ASSETS[name][1])
    return joined + tile_styles().encode() if name == "app.css" else joined


@cache
def asset_url(name: str) -> str:
    return f"/{name}?v={zlib.crc32(asset(name)):08x}"
