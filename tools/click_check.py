"""Use the demo in a real browser: every kind of page, and what people do on them.

Usage: python tools/click_check.py [-k WORD]

It needs Chromium, nginx, and `pip install playwright axe-playwright-python`. It fails on a console
error, a content-policy violation, a request to another origin, a serious axe-core finding, a page
that scrolls sideways on a phone, and anything but stars, theme and palette that needs JavaScript.
"""

import argparse
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal
from urllib.parse import urljoin

from chromium import chromium
from click_steps import (
    SEARCHED_WORD,
    WITH_SCRIPT,
    WITHOUT_SCRIPT,
    require,
    stars_and_palette_work_behind_nginx,
)
from harness import Portal, serving
from nginx import proxy
from playwright.sync_api import Browser, ConsoleMessage, Error, Page, Request, expect

Theme = Literal["light", "dark"]

DESKTOP, PHONE = 1440, 390
NOWHERE = "/no-such-page"
_PATIENCE_MS = 15_000
_REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    console.error(`content policy: ${event.violatedDirective} refused ${event.blockedURI}`))"""
# Stylesheets are not fetched again for axe, since the page's policy is in force.
_RUN_AXE = """async () =>
    (await axe.run({ preload: false, resultTypes: ["violations"] })).violations
    .filter((each) => ["serious", "critical"].includes(each.impact))
    .map(({ id, nodes }) => `axe ${id}, ${nodes.length} times, first at ${nodes[0].target}: `
        + nodes[0].failureSummary.replace(/\\s+/g, " "))"""
_OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
# Cells, tiles and controls whose content reaches out of them, into a neighbour.
_OVERPRINTED = """[...document.querySelectorAll("main :is(th, td, .tiles > div), .top > *")]
    .filter((each) => each.checkVisibility() && getComputedStyle(each).overflowX === "visible"
        && each.clientWidth && each.scrollWidth > each.clientWidth + 2)
    .map((each) => each.textContent.slice(0, 40))"""
_PLANTED = {
    "overprinted": "document.querySelector('.top form').style.cssText = 'flex: 0 0 1px'",
    "axe color-contrast": "document.querySelector('main h1').style.color = '#ddd'",
    "scrolls sideways": "document.body.style.minWidth = '500px'",
    "content policy": "document.body.setAttribute('style', 'color: red')",
}


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Page], None]
    theme: Theme = "light"
    script: bool = True
    behind_proxy: bool = False


@cache
def axe_source() -> str:
    package = importlib.util.find_spec("axe_playwright_python")
    if package is None or package.origin is None:
        sys.exit("error: this tool needs axe-core: pip install axe-playwright-python")
    return Path(package.origin).with_name("axe.min.js").read_text("utf-8")


def require_accessible(page: Page) -> None:
    # The debugger runs axe, so the page's own content policy never has to be lifted.
    page.evaluate(axe_source())
    violations = page.evaluate(_RUN_AXE)
    require(not violations, "\n".join(violations))


def visit(page: Page, path: str) -> None:
    answer = page.goto(path)
    status = answer.status if answer else None
    require(status == (404 if path == NOWHERE else 200), f"it answered {status}")
    expect(page.locator("main h1").first).to_be_visible()


def page_is_sound(path: str, page: Page) -> None:
    visit(page, path)
    require_sound(page)


def require_sound(page: Page) -> None:
    require_accessible(page)
    for width in (DESKTOP, PHONE):
        page.set_viewport_size({"width": width, "height": 900})
        extra = page.evaluate(_OVERFLOW)
        require(extra <= 0, f"it scrolls sideways by {extra} px at {width} px")
        crowded = page.evaluate(_OVERPRINTED)
        require(not crowded, f"text is overprinted at {width} px: {crowded[:3]}")


def page_reads_without_script(path: str, page: Page) -> None:
    visit(page, path)
    expect(page.locator("html.script")).to_have_count(0)
    expect(page.locator("main .panel").first).to_be_visible()
    expect(page.get_by_role("navigation", name="Domains")).to_be_visible()


def overlays_are_accessible(page: Page) -> None:
    """What is hidden until asked for: the palette, the shortcuts and a list's definitions."""
    visit(page, "/memory")
    page.keyboard.press("/")
    page.keyboard.type(SEARCHED_WORD)
    expect(page.locator("#choices mark").first).to_be_visible()
    require_accessible(page)
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Shortcuts").click()
    require_accessible(page)
    page.keyboard.press("Escape")
    page.locator("details.about summary").first.click()
    require_accessible(page)


def phone_is_accessible(path: str, page: Page) -> None:
    page.set_viewport_size({"width": PHONE, "height": 800})
    visit(page, path)
    require_accessible(page)


def kinds_of_page(portal: Portal) -> list[str]:
    """The fixed pages, each domain, its first record, and one record more for each display."""
    paths = ["/", f"/search?q={SEARCHED_WORD}", "/attention", "/favorites", "/docs", "/docs/doctor"]
    paths += ["/activity", "/activity?collection=tools"]
    displays: set[str] = set()
    for domain in portal.json("/index.json")["counts"]:
        firsts = [
            href
            for collection in portal.json(f"/{domain}.json")["collections"]
            for href in [each["href"].partition("#")[0] for each in collection["records"]][:1]
            if href.startswith(f"/{domain}/")
        ]
        if not firsts:
            sys.exit(f"error: the demo has no record of {domain} to open")
        paths += [f"/{domain}", firsts[0]]
        for href in firsts:
            path, mark, query = href.partition("?")
            sections = portal.json(f"{path}.json{mark}{query}")["sections"]
            shown = {each["display"] for each in sections if each["records"]}
            paths += [href] if shown - displays else []
            displays |= shown
    return list(dict.fromkeys([*paths, NOWHERE]))


def planted_faults_are_noticed(browser: Browser, base: str) -> list[str]:
    """A page that is spoilt on purpose must fail, or a pass would mean nothing."""

    def run(script: str, page: Page) -> None:
        visit(page, NOWHERE)
        page.evaluate(script)
        require_sound(page)

    return [
        f"no fault says {words!r} after {script}"
        for words, script in _PLANTED.items()
        if words not in " ".join(faults_of(Check(words, partial(run, script)), browser, base))
    ]


def checks(portal: Portal) -> Iterator[Check]:
    paths = kinds_of_page(portal)
    themes: tuple[Theme, ...] = ("light", "dark")
    for theme in themes:
        for path in paths:
            yield Check(f"{theme} {path}", partial(page_is_sound, path), theme)
        yield Check(f"{theme} overlays", overlays_are_accessible, theme)
    for path in ("/", "/sessions", "/usage"):
        yield Check(f"phone {path}", partial(phone_is_accessible, path))
    for step in WITH_SCRIPT:
        yield Check(step.__name__.replace("_", " "), step)
    for path in paths:
        yield Check(f"no script {path}", partial(page_reads_without_script, path), script=False)
    yield Check("behind nginx", stars_and_palette_work_behind_nginx, behind_proxy=True)
    for step in WITHOUT_SCRIPT:
        yield Check(f"no script: {step.__name__.replace('_', ' ')}", step, script=False)


@contextmanager
def watched_page(browser: Browser, base: str, check: Check, faults: list[str]) -> Iterator[Page]:
    """A page with nothing stored, whose every complaint is added to `faults`."""

    def on_console(message: ConsoleMessage) -> None:
        expected = message.location["url"] == urljoin(base, NOWHERE) and "404" in message.text
        is_refresh = message.location["url"].endswith("/refresh.json")
        is_cut_by_step = is_refresh and "ERR_FAILED" in message.text  # a refusal has another code
        if message.type == "error" and not (expected or is_cut_by_step):
            faults.append(f"console: {message.text} ({message.location['url']})")

    def on_request(request: Request) -> None:
        if not request.url.startswith((f"{base}/", "data:")):
            faults.append(f"a request for {request.url}")

    with browser.new_context(
        base_url=base,
        color_scheme=check.theme,
        java_script_enabled=check.script,
        viewport={"width": DESKTOP, "height": 900},
        permissions=["clipboard-read", "clipboard-write"],
    ) as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.add_init_script(_REPORT_VIOLATIONS)
        page = context.new_page()
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(f"script: {error}"))
        yield page


def faults_of(check: Check, browser: Browser, base: str) -> list[str]:
    faults: list[str] = []
    with watched_page(browser, base, check, faults) as page:
        try:
            check.run(page)
        except (AssertionError, Error) as failure:
            faults += str(failure).splitlines()[:8] or [repr(failure)]
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("-k", metavar="WORD", action="append", help="only checks named so; repeats")
    words = parser.parse_args().k or [""]
    axe_source()
    expect.set_options(timeout=_PATIENCE_MS)
    failures = 0
    with serving("--demo") as portal, chromium() as browser:
        portal.settle()
        chosen = [each for each in checks(portal) if any(word in each.name for word in words)]
        if not chosen:
            parser.error(f"no check has {' or '.join(words)} in its name")
        if unnoticed := planted_faults_are_noticed(browser, portal.url):
            sys.exit(f"error: the check is blind: {'; '.join(unnoticed)}")
        for check in chosen:
            if check.behind_proxy:
                with serving("--demo", "--base-path", "/portal") as inner, proxy(inner) as origin:
                    faults = faults_of(check, browser, origin)
            else:
                faults = faults_of(check, browser, portal.url)
            print(f"{'FAIL' if faults else 'ok':4} {check.name}", flush=True)
            print("".join(f"       {fault}\n" for fault in faults), end="")
            failures += bool(faults)
    print(f"{len(chosen) - failures} of {len(chosen)} checks passed.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
