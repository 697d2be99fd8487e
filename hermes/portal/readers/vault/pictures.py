"""Read a picture of the vault. Only raster formats count, since an SVG can hold a script."""

import re
from pathlib import Path

from hermes.portal.readers.vault.files import VaultFile
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.text.numbers import byte_size

MAX_PICTURE_BYTES = 20_000_000
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".bmp")
_OTHER_KIND = "it is not a PNG, JPEG, GIF, WebP, AVIF or BMP picture"
# The bytes go out unmasked, so a name alone must not make a file a picture.
_OPENING = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)"
    rb"|(?P<avif>.{4}ftypavi[fs])|(?P<bmp>BM.{4}\0{4})",
    re.S,
)


def picture_refusal(file: VaultFile) -> str:
    """Why the file is not shown, by its name and size; blank when it can be."""
    if not file.path.lower().endswith(_SUFFIXES):
        return _OTHER_KIND
    too_large = f"it is larger than the limit of {byte_size(MAX_PICTURE_BYTES)}"
    return too_large if file.size > MAX_PICTURE_BYTES else ""


def read_picture(files: Files, root: Path, file: VaultFile) -> tuple[bytes, str]:
    """Its bytes and its media type. Raises `Unreadable`."""
    path = root / file.on_disk
    if refusal := picture_refusal(file):
        raise Unreadable(path, refusal)
    data = files.read_bytes(path, MAX_PICTURE_BYTES, within=root)
    if not (opening := _OPENING.match(data)):
        raise Unreadable(path, _OTHER_KIND)
    return data, f"image/{opening.lastgroup}"
