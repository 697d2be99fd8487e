"""Write findings for a person who reads them in a chat: plain words, and links to tap."""

import re
from collections.abc import Sequence

from hermes.portal.model import Finding
from hermes.portal.pages.attention import Group, grouped
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.text.controls import printable
from hermes.portal.text.mask import mask_generated, preview
from hermes.portal.text.times import exact_time

# Of a message's 4,000 characters, the rest is for the lines that Hermes's cron adds.
MAX_LENGTH = 3700
_LINE_LENGTH, _DETAIL_LENGTH, _LINK_LENGTH = 240, 400, 500
_WORDS = {"error": "Error", "warning": "Warning", "info": "Notice"}
# Hermes takes "MEDIA:" and a path as an order to send that file to the chat.
_ATTACHMENT = re.compile("(?i)(?<=MEDIA):")


def chat_length(text: str) -> int:
    """In UTF-16 units, as Telegram counts."""
    return len(text.encode("utf-16-le", "replace")) // 2


def chat_line(text: str, limit: int = _LINE_LENGTH) -> str:
    """One line that may leave the machine."""
    return _ATTACHMENT.sub(" :", printable(preview(mask_generated(text), limit)))


def chat_link(context: Context, href: str) -> str:
    """A page's whole address; blank unless `public_url` is set."""
    public = context.settings().public_url
    if not (public and href) or len(href) > _LINK_LENGTH:
        return ""
    return public + _ATTACHMENT.sub("%3A", href)


def findings_for_chat(
    context: Context, findings: Sequence[Finding], brief: bool = False
) -> list[str]:
    """A few lines for each finding. Its effects, and many more of its kind, are only counted."""
    return [group_for_chat(context, group, brief) for group in grouped(findings)]


def group_for_chat(context: Context, group: Group, brief: bool = False) -> str:
    finding = group.finding
    where = f" [{finding.profile}]" if len(context.profiles()) > 1 else ""
    lines = [chat_line(f"{_WORDS[finding.severity]}{where}: {finding.title}")]
    lines.append(chat_line(finding.detail, _LINE_LENGTH if brief else _DETAIL_LENGTH))
    if group.effects:
        lines.append(f"And {len(group.effects):,} more because of this.")
    if group.alike:
        lines.append(f"And {len(group.alike):,} more like this.")
    if finding.since and not brief:
        zone = zone_of(context, context.profile(finding.profile))
        lines.append(f"Since {exact_time(finding.since, zone)}.")
    if not brief:
        lines.append(chat_line(finding.fix, _DETAIL_LENGTH))
    if finding.chat_command:
        lines.append(chat_line(f"In this chat: {finding.chat_command}"))
    lines.append(chat_link(context, finding.href))
    return "\n".join(filter(None, lines))
