"""Serve the manual from `hermes/docs`."""

import re
from functools import cache
from pathlib import Path

import hermes
from hermes.portal.model import Collection, Link, Record, paged
from hermes.portal.pages.domain import Tab, View
from hermes.portal.text.mask import Masked, excerpt, matching
from hermes.portal.text.search_words import search_words
from hermes.portal.text.times import Zone

_FOLDER = Path(hermes.__file__).parent / "docs"
_WRAP = re.compile(r"(?<=[^\n])\n *(?=[^\s|])(?!- |\d+\. |#)")
_MARKUP = re.compile(r"\]\([^)]*\)|[`*#|\[]|---+")


@cache
def _pages() -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("*.md"))}


def _unwrapped(text: str) -> str:
    """Our Markdown keeps line breaks, as a chat needs, but the manual's are only wrapping."""
    pieces = text.split("```")
    pieces[::2] = [_WRAP.sub(" ", each) for each in pieces[::2]]
    return "```".join(pieces)


def manual_view(name: str, zone: Zone) -> View | None:
    pages = _pages()
    if name not in pages:
        return None
    heading, _, body = pages[name].partition("\n")
    title, targets = heading.lstrip("# "), {f"{each}.md": f"/docs/{each}" for each in pages}
    targets |= {each: each for each in re.findall(r"\]\((/[^)]*)\)", body)}
    # The manual is our own text, and its examples of secrets must stay legible.
    text = Masked(_unwrapped(body.strip()))
    record = Record(name, title, body=text, format="markdown", targets=targets)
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


def manual_hits(text: str) -> Collection:
    def hit(name: str) -> Record:
        heading, _, body = _pages()[name].partition("\n")
        words = excerpt(Masked(_MARKUP.sub("", body)), search_words(text))
        return Record(name, heading.lstrip("# "), words, href=f"/docs/{name}")

    names = matching(_pages(), text, lambda name: _MARKUP.sub("", _unwrapped(_pages()[name])))
    return Collection.of(paged(names, hit), "pages of the manual with every word", heading="Page")
