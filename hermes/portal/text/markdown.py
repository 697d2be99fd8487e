"""Markdown as safe HTML: CommonMark with GFM's tables, task boxes and autolinks.

Raw HTML stays text, no remote image is loaded, and the work is linear in the length of the text.
"""

from collections.abc import Mapping

from hermes.portal.text.markdown_blocks import BlockParser
from hermes.portal.text.markdown_inline import InlineParser
from hermes.portal.text.markdown_notes import NoteTargets, note_html, note_title_html
from hermes.portal.text.markdown_writer import Writer
from hermes.portal.text.mask import Masked


def markdown_html(text: Masked, targets: Mapping[str, str] | None = None, top: int = 3) -> str:
    """Render masked Markdown. `#` becomes a heading of level `top`, to sit below the page's own.

    `targets` maps relative links to the portal's addresses. Text that has any, even an empty
    mapping, is a document, and its headings get anchors. `NoteTargets` add Obsidian's syntax.
    """
    lines = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
    if isinstance(targets, NoteTargets):
        return note_html(lines, targets, top)
    parser = BlockParser(targets or ())
    blocks = parser.parse(lines)
    return Writer(InlineParser(targets, parser.definitions), top, targets is not None).blocks(
        blocks
    )


def title_html(text: Masked, targets: Mapping[str, str] | None = None) -> str:
    """One line of Markdown that stands inside a link, so its own links are only words."""
    if isinstance(targets, NoteTargets):
        return note_title_html(text, targets)
    return InlineParser(targets, {}).html(text, in_link=True)
