"""Turn one paragraph of Markdown into HTML: code, emphasis and links, in linear time."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping
from html import escape

_TOKEN = re.compile(
    r"(?P<escaped>\\[!-/:-@\[-`{-~])"
    r"|(?P<ticks>`++)"
    r"|!?\[\[(?P<wiki>[^\[\]\n]{1,300}+)\]\]"
    r"|(?P<image>!?)\[(?P<label>(?:!\[[^\[\]\n]{0,200}+\])?[^\[\]\n]{0,500}+)\]"
    r"\((?P<target><[^<>\n]{1,2000}+>|(?>(?:[^\s()\[]|\([^\s()]{0,200}+\)){1,2000}))"
    r"(?: \"[^\"\n]{0,200}+\")?\)"
    r"|<(?P<angled>https?://[^\s<>]{1,2000}+)>"
    r"|(?P<bare>https?://(?=[^\W_]|\[)[^\s<>\"`]++)"
    r"|(?P<run>\*++|_++|~~|==)"
    r"|(?P<newline>\n)"
)
_TICKS = re.compile(r"`++")
_SIZE = re.compile(r"\d+(?:x\d+)?")  # what follows the bar in ![[plan.png|300]]
_OUTSIDE = re.compile(r"(?:https?://|mailto:)[^\x00-\x20]+", re.I)
_EMPHASIS = {
    "*": ("<em>", "</em>"),
    "**": ("<strong>", "</strong>"),
    "***": ("<strong><em>", "</em></strong>"),
    "~~": ("<del>", "</del>"),
    "==": ("<mark>", "</mark>"),
}


def inline_html(text: str, targets: Mapping[str, str] | None, *, in_link: bool = False) -> str:
    """Render spans. `targets` maps link targets, as written, to the portal's own addresses."""
    out: list[str] = []
    openers: dict[str, list[int]] = defaultdict(list)
    tick_runs: dict[int, deque[int]] = defaultdict(deque)
    for run in _TICKS.finditer(text):
        tick_runs[len(run[0])].append(run.start())
    position = 0
    while token := _TOKEN.search(text, position):
        out.append(escape(text[position : token.start()]))
        position = token.end()
        if token["ticks"]:
            later = tick_runs[len(token[0])]
            while later and later[0] < position:
                later.popleft()
            if later:
                out.append(f"<code>{escape(text[position : later[0]])}</code>")
                position = later[0] + len(token[0])
            else:
                out.append(token[0])
        elif token["run"]:
            position = _emphasise(token, out, openers)
        elif token["escaped"]:
            out.append(escape(token[0][1]))
        elif token["newline"]:
            out.append("<br>\n")
        elif in_link and not token["image"]:
            out.append(escape(token[0]))
        elif token["bare"]:
            address = _without_punctuation(token[0])
            out.append(_anchor(address, escape(address)))
            position = token.start() + len(address)
        else:
            out.append(_link(token, targets))
    out.append(escape(text[position:]))
    return "".join(out)


def _emphasise(token: re.Match[str], out: list[str], openers: dict[str, list[int]]) -> int:
    """Open or close emphasis, or keep the signs as text. Return where to read on."""
    run, text = token[0], token.string
    before = text[token.start() - 1] if token.start() else " "
    after = text[token.end() : token.end() + 1] or " "
    if run == "***" and openers["*"] and openers["**"] and not before.isspace():
        run = "*" if openers["*"][-1] > openers["**"][-1] else "**"  # the inner one closes first
        after = "*"
    # snake_case, 2*3*4 and a==b are not emphasis.
    strict = run[0] in "_=" or run == "*"
    tags = _EMPHASIS.get(run.replace("_", "*"))
    if tags and openers[run] and not before.isspace() and not (strict and after.isalnum()):
        opened = openers[run].pop()
        for others in openers.values():
            while others and others[-1] > opened:
                others.pop()
        out[opened] = tags[0]
        out.append(tags[1])
        return token.start() + len(run)
    if tags and not after.isspace() and not (strict and before.isalnum()):
        openers[run].append(len(out))
    out.append(run)
    return token.end()


def _without_punctuation(address: str) -> str:
    """A bare address, less the end of its sentence. A bracket that it opened itself stays."""
    kept = address.rstrip(".,;:!?)]}'*_~\\")
    closes = address[len(kept) :].startswith(")") and kept.count("(") > kept.count(")")
    return kept + ")" * closes


def _link(token: re.Match[str], targets: Mapping[str, str] | None) -> str:
    if wiki := token["wiki"]:
        if targets is None:
            return escape(token[0])
        target, _, alias = wiki.replace("\\|", "|").partition("|")
        is_size = token[0].startswith("!") and _SIZE.fullmatch(alias.strip())
        label = escape(("" if is_size else alias.strip()) or target.strip())
        href = targets.get(target.strip())
        return _anchor(href, label) if href else f'<span class="unresolved">{label}</span>'
    if address := token["angled"]:
        return _anchor(address, escape(address))
    target = token["target"].removeprefix("<").removesuffix(">")
    label = inline_html(token["label"], None, in_link=True)
    if token["image"]:
        return f'<span class="placeholder">image{": " + label if label else ""}</span>'
    href = (targets or {}).get(target) or (target if _OUTSIDE.fullmatch(target) else "")
    return _anchor(href, label or escape(target)) if href else f"{label} ({escape(target)})"


def _anchor(href: str, label: str) -> str:
    outside = "" if href.startswith("/") else ' rel="noopener noreferrer"'
    return f'<a href="{escape(href)}"{outside}>{label}</a>'
