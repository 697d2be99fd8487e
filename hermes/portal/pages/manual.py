"""Serve the manual from `hermes/docs`."""

import re
from functools import cache
from pathlib import Path

import hermes
from hermes.portal.model import Link, Record
from hermes.portal.pages.view import Tab, View
from hermes.portal.text.mask import Masked
from hermes.portal.text.times import Zone

_FOLDER = Path(hermes.__file__).parent / "docs"


@cache
def _pages() -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("*.md"))}


def manual_view(name: str, zone: Zone) -> View | None:
    pages = _pages()
    if name not in pages:
        return None
    heading, _, body = pages[name].partition("\n")
    title, targets = heading.lstrip("# "), {f"{each}.md": f"/docs/{each}" for each in pages}
    # The manual is our own text, and its examples of secrets must stay legible.
    record = Record(name, title, body=Masked(body.strip()), format="markdown", targets=targets)
    contents = re.findall(r"^\| \[([^]]+)\]\((\S+)\.md\)", pages["index"], re.M)
    return View(
        f"/docs/{name}",
        title,
        zone,
        {"domain": "docs", "record": record, "sections": []},
        section="docs",
        crumbs=[] if name == "index" else [Link("/docs", "Manual")],
        tabs=[Tab(key, label, f"/docs/{key}", current=key == name) for label, key in contents]
        if name != "index"
        else (),
        record=record,
    )
