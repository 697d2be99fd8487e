"""The stylesheet, the script and the icon. A server loads this before any page."""

import zlib
from functools import cache
from pathlib import Path

from hermes.portal.taxonomy import GROUPS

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
# The content policy allows no inline style, so each gradient is a rule.
_TILE_STYLES = "".join(
    f'[data-accent="{group.key}"] {{ --gradient: {group.gradient}; }}\n' for group in GROUPS
)


@cache
def asset(name: str) -> bytes:
    joined = b"\n".join((_FOLDER / part).read_bytes() for part in ASSETS[name][1])
    return joined + _TILE_STYLES.encode() if name == "app.css" else joined


@cache
def asset_url(name: str) -> str:
    return f"/{name}?v={zlib.crc32(asset(name)):08x}"
