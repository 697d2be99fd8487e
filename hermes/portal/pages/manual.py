"""Serve the manual from `hermes/docs`."""

import re
from functools import cache
from pathlib import Path

import hermes
from hermes.portal.model import Collection, Link, Record, paged
from hermes.portal.pages.domain import Tab, View
from hermes.portal.text.markdown_blocks import anchor_of
from hermes.portal.text.mask import Masked, excerpt
from hermes.portal.text.search_words import folded, search_words
from hermes.portal.text.times import Zone

_FOLDER = Path(hermes.__file__).parent / "docs"
_WRAP = re.compile(r"(?<=[^\n])\n *(?=[^\s|])(?!- |\d+\. |#)")
_MARKUP = re.compile(r"\]\([^)]*\)|[`*#|\[]|---+")
_QUESTION_WORDS = {
    *("a", "an", "the", "i", "me", "my", "it", "its", "is", "are", "was", "do", "does", "did"),
    *("can", "how", "why", "what", "where", "when", "which", "to", "of", "on", "in", "for", "so"),
}


@cache
def _pages() -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("*.md"))}


def _unwrapped(text: str) -> str:
    """Our Markdown keeps line breaks, as a chat needs, but the manual's are only wrapping."""
    pieces = text.split("```")
    pieces[::2] = [_WRAP.sub(" ", piece) for piece in pieces[::2]]
    return "```".join(pieces)


def manual_view(name: str, zone: Zone) -> View | None:
    pages = _pages()
    if name not in pages:
        return None
    heading, _, body = pages[name].partition("\n")
    title, targets = heading.lstrip("# "), {f"{page}.md": f"/docs/{page}" for page in pages}
    targets |= {match: match for match in re.findall(r"\]\((/[^)]*)\)", body)}
    # The manual is our own text, and its examples of secrets must stay legible.
    text = Masked(_unwrapped(body.strip()))
    record = Record(name, title, body=text, format="markdown", targets=targets)
    contents = re.findall(r"^\| \[([^]]+)\]\((\S+)\.md\)", pages["index"], re.M)
    tabs = [Tab(key, label, f"/docs/{key}", current=key == name) for label, key in contents]
    return View(
        f"/docs/{name}",
        title,
        zone,
        {"domain": "docs", "record": record, "sections": []},
        section="docs",
        crumbs=[] if name == "index" else [Link("/docs", "Manual")],
        tabs=[] if name == "index" else tabs,
        record=record,
        scope="",
    )


def manual_hits(text: str) -> Collection:
    """A question finds a page by its main words; a heading that holds them comes first."""
    typed = search_words(text)
    words = [folded(word) for word in typed if folded(word) not in _QUESTION_WORDS]
    words = words or list(map(folded, typed))
    plain = {name: _MARKUP.sub("", _unwrapped(page)) for name, page in _pages().items()}

    def heading_in(name: str) -> str:
        headings = re.findall(r"^#+ (.*)", _pages()[name], re.M)
        return next((line for line in headings if holds_all(line)), "")

    def holds_all(searched: str) -> bool:
        return all(map(folded(searched).__contains__, words))

    def rank(name: str) -> tuple[bool, int]:
        return not heading_in(name), -sum(map(folded(plain[name]).count, words))

    def hit(name: str) -> Record:
        title, _, body = plain[name].strip().partition("\n")
        heading = heading_in(name)
        anchor = f"#{anchor_of(heading)}" if heading not in ("", title) else ""
        shown = Masked(body[max(0, body.find(heading)) :])
        return Record(name, title, excerpt(shown, words), href=f"/docs/{name}{anchor}")

    names = sorted((name for name, page in plain.items() if holds_all(page)), key=rank)
    rule = "pages of the manual with every main word"
    return Collection.of(paged(names, hit), rule, heading="Page")
