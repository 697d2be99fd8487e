"""Drive the system's Chromium with Playwright, which only the development tools need."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

try:
    from playwright.sync_api import Browser, sync_playwright
except ImportError:
    sys.exit("error: this tool needs Playwright: pip install playwright")

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


@contextmanager
def chromium() -> Iterator[Browser]:
    """`$CHROMIUM` names the program, else it is the first on the path."""
    wanted = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else _NAMES
    program = next(filter(None, map(shutil.which, wanted)), None)
    if program is None:
        sys.exit(f"error: found no {' or '.join(wanted)}; install Chromium, or set $CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program,
            args=["--disable-background-networking"],
        )
        try:
            yield browser
        finally:
            browser.close()
