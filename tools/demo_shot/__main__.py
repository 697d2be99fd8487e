"""Capture the README's screenshots from the demo.

Usage: python tools/demo_shot [--out FOLDER]

It needs Chromium, and `pip install playwright`.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from chromium import chromium
from harness import PROJECT, Portal, serving


@dataclass(frozen=True)
class Shot:
    name: str
    path: str
    theme: Literal["light", "dark"] = "light"


def shots(portal: Portal) -> list[Shot]:
    return [
        Shot("home", "/"),
        Shot("usage", "/usage?profile=*&days=30", "dark"),
        Shot("transcript", fullest_transcript(portal)),
        Shot("activity", "/activity"),
    ]


def fullest_transcript(portal: Portal) -> str:
    """Of the newest conversations, the one with the most to show."""
    listed = portal.json("/sessions.json?profile=*&collection=conversations&limit=12")

    def messages(href: str) -> int:
        path, mark, query = href.partition("?")
        sections = portal.json(f"{path}.json{mark}{query}")["sections"]
        return int(next(each for each in sections if each["key"] == "messages")["count"]["value"])

    return max((str(each["href"]) for each in listed["collections"][0]["records"]), key=messages)


def main() -> int:
    parser = argparse.ArgumentParser(prog="demo_shot", description=(__doc__ or "").splitlines()[0])
    parser.add_argument(
        "--out", metavar="FOLDER", type=Path, default=PROJECT / ".github", help="default: .github"
    )
    folder = parser.parse_args().out
    with serving("--demo") as portal, chromium() as browser:
        portal.settle()
        for shot in shots(portal):
            target = folder / f"{shot.name}.png"
            with browser.new_context(
                color_scheme=shot.theme, viewport={"width": 1440, "height": 900}
            ) as context:
                page = context.new_page()
                answer = page.goto(portal.url + shot.path)
                if answer is None or not answer.ok:
                    sys.exit(f"error: {shot.path} answered {answer and answer.status}")
                page.wait_for_selector("body:not([data-busy])")
                page.screenshot(path=target, animations="disabled")
            print(f"{target} ({target.stat().st_size // 1000} KB)")
    return 0


if __name__ == "__main__":
    sys.exit(main())
