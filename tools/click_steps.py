"""What a person does in the portal, step by step. A step raises when the page lets them down."""

import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from playwright.sync_api import Locator, Page, expect

Step = Callable[[Page], None]

SEARCHED_WORD = "booking"  # said in the demo's conversations


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def follow(page: Page, link: Locator) -> None:
    with page.expect_navigation():
        link.click()


def rows(page: Page) -> Locator:
    """The names in the page's main list."""
    return page.locator("main section.panel").first.locator("tbody a.title")


def addresses(links: Locator) -> list[str | None]:
    return [each.get_attribute("href") for each in links.all()]


def palette_jumps_to_a_page(page: Page) -> None:
    page.goto("/")
    page.keyboard.press("/")
    expect(page.get_by_role("combobox", name="Search and jump")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#palette")).to_be_hidden()
    page.keyboard.press("Control+k")
    page.keyboard.type("memory")
    page.keyboard.press("Enter")
    expect(page).to_have_url("/memory")


def palette_opens_a_hit(page: Page) -> None:
    page.goto("/")
    page.keyboard.press("/")
    page.keyboard.type(SEARCHED_WORD)
    expect(page.locator("#choices mark").first).to_be_visible()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#choices li").nth(1)).to_have_attribute("aria-selected", "true")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("/sessions/"))


def palette_waits_for_no_slow_domain(page: Page) -> None:
    held = []
    page.route(re.compile("domain=(?!sessions|docs)"), lambda route: held.append(route))
    page.goto("/")
    page.keyboard.press("/")
    page.keyboard.type("backup")
    page.get_by_role("option").filter(has=page.get_by_text("docs", exact=True)).first.wait_for()
    page.keyboard.press("ArrowUp")
    chosen = page.locator("#choices [aria-selected=true]")
    before = page.get_by_role("option").count()
    text = chosen.text_content()
    for route in held:
        route.continue_()
    expect(page.get_by_role("option").nth(before)).to_be_attached()
    expect(chosen).to_have_text(text)


def star_survives_a_reload(page: Page) -> None:
    page.goto("/memory/default%2Fuser")
    star, in_rail = page.locator(".actions .star"), page.locator("#starred a", has_text="USER.md")
    expect(star).to_have_attribute("aria-pressed", "false")
    star.click()
    expect(in_rail).to_be_visible()
    page.reload()
    expect(star).to_have_attribute("aria-pressed", "true")
    page.goto("/favorites")
    follow(page, page.locator("main a.title", has_text="USER.md"))
    page.keyboard.press("s")
    expect(in_rail).to_have_count(0)
    page.reload()
    expect(star).to_have_attribute("aria-pressed", "false")


def theme_is_kept(page: Page) -> None:
    background = "getComputedStyle(document.body).backgroundColor"
    page.goto("/")
    light = page.evaluate(background)
    page.get_by_role("button", name="Switch theme").click()
    page.goto("/usage")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    require(page.evaluate(background) != light, "the dark theme has the light one's background")
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", light)


def refresh_reads_again(page: Page) -> None:
    page.goto("/cron")
    with page.expect_navigation(), page.expect_response("**/refresh.json") as answer:
        page.get_by_role("button", name="Refresh").click()
    require(answer.value.ok, f"the refresh was answered with {answer.value.status}")
    expect(rows(page).first).to_be_visible()


def shortcuts_are_listed(page: Page) -> None:
    page.goto("/memory")
    page.keyboard.press("j")
    expect(rows(page).first).to_be_focused()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()


def command_is_copied(page: Page) -> None:
    page.goto("/attention?kind=memory_write_refused")
    command = page.locator("main pre code").first.inner_text()
    page.get_by_role("button", name="Copy").first.click()
    expect(page.locator("#toast")).to_have_text("Copied")
    require(page.evaluate("navigator.clipboard.readText()") == command, "other text was copied")


def filter_narrows_and_is_removed(page: Page) -> None:
    page.goto("/memory")
    everything = rows(page).count()
    applies_itself = page.locator("html.script").count()  # asked before the page starts to change
    with page.expect_navigation():
        page.locator(".filters select[name=profile]").select_option("coder")
        if not applies_itself:
            page.get_by_role("button", name="Apply").click()
    expect(page).to_have_url(re.compile("profile=coder"))
    expect(rows(page)).to_have_text([re.compile("^coder")] * 2)
    follow(page, page.get_by_role("link", name="Remove Profile: coder"))
    expect(rows(page)).to_have_count(everything)


def column_sorts(page: Page) -> None:
    page.goto("/memory?collection=files")
    heading = page.get_by_role("columnheader", name="Characters")
    follow(page, heading.get_by_role("link"))
    expect(heading).to_have_attribute("aria-sort", "descending")
    biggest_first = addresses(rows(page))
    follow(page, heading.get_by_role("link"))
    require(addresses(rows(page)) == biggest_first[::-1], "a second click did not turn the order")


def pages_turn(page: Page) -> None:
    page.goto("/sessions?collection=sessions&limit=10")
    first = addresses(rows(page))
    follow(page, page.get_by_role("link", name="Next", exact=True))
    expect(page.locator(".pager")).to_contain_text("11–20")
    second = addresses(rows(page))
    require(len({*first, *second}) == 20, "two pages of ten do not hold twenty sessions")
    follow(page, page.get_by_role("link", name="Previous", exact=True))
    require(addresses(rows(page)) == first, "going back shows another first page")


def search_hit_lands_on_its_message(page: Page) -> None:
    page.goto("/")
    page.get_by_role("searchbox", name="Search").fill(SEARCHED_WORD)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    follow(page, page.locator("main #sessions a.title[href*='#message']").first)
    message = page.locator(".thread :target")
    expect(message).to_contain_text(SEARCHED_WORD, ignore_case=True)
    expect(message).to_be_in_viewport()
    expect(page.locator(".thread mark.hit").first).to_be_in_viewport()


def tool_call_unfolds(page: Page) -> None:
    hits = page.request.get(f"/search.json?q={SEARCHED_WORD}&role=tool").json()["groups"]
    page.goto("/sessions/" + hits["sessions"][0]["values"]["session"])
    call = page.locator(".thread details.fold:has(pre)").first
    expect(call.locator("pre").first).to_be_hidden()
    call.locator("summary").first.click()
    expect(call.locator("pre").first).to_be_visible()


def live_chat_grows_without_a_reload(page: Page) -> None:
    listed = page.request.get("/sessions.json?collection=conversations").json()["collections"][0]
    chat = listed["records"][0]
    page.goto(chat["href"])
    page.get_by_label("Hide tool calls").check()
    expect(page.locator(".thread .call").first).to_be_hidden()
    with closing(sqlite3.connect(listed["sources"][0]["location"])) as demo_store, demo_store:
        sql = "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', ?, ?)"
        demo_store.execute(sql, (chat["id"], "one more thing", time.time()))
    expect(page.locator(".thread > li").last).to_contain_text("one more thing", timeout=30_000)


def scripted_buttons_are_hidden(page: Page) -> None:
    page.goto("/memory/default%2Fuser")
    for name in ("Switch theme", "Refresh", "Star"):
        button = page.locator(f"button[aria-label='{name}']")
        expect(button).to_have_count(1)
        expect(button).to_be_hidden()


def back_restores_the_controls(page: Page) -> None:
    page.goto("/sessions")
    menu = page.locator(".filters select[name=source]")
    with page.expect_navigation():
        menu.select_option("cli")
    page.go_back()
    expect(page).to_have_url("/sessions")
    expect(menu).to_have_value("")


def keys_in_a_filter_wait_for_enter(page: Page) -> None:
    page.goto("/sessions?to=2020-01-01")
    page.locator(".filters select[name=source]").press("ArrowDown")
    page.locator(".filters [name=from]").fill("2021-01-01")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".filters [name=from]:invalid")).to_be_focused()
    expect(page).to_have_url("/sessions?to=2020-01-01")


def first_conversation_is_within_15_tabs(page: Page) -> None:
    page.goto("/")
    for _ in range(15):
        page.keyboard.press("Tab")
        if page.locator("#conversations a.title:focus").count():
            return
    require(False, "15 Tabs did not reach it")


def chart_is_one_tab_stop(page: Page) -> None:
    page.goto("/usage")
    stops = "each => [each, ...each.querySelectorAll('*')].filter((e) => e.tabIndex >= 0).length"
    found = page.locator(".chart svg").first.evaluate(stops)
    require(found <= 1, f"it has {found} stops")


def stars_and_palette_work_behind_nginx(page: Page) -> None:
    page.goto("/portal")
    page.keyboard.press("/")
    page.keyboard.type(SEARCHED_WORD)
    expect(page.locator("#choices mark").first).to_be_visible()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("/portal/sessions/"))
    page.locator(".actions .star").click()
    follow(page, page.locator("#starred a"))
    expect(page.locator(".actions .star")).to_have_attribute("aria-pressed", "true")
    follow(page, page.get_by_role("link", name="Cron", exact=True).last)
    expect(page).to_have_url(re.compile("/portal/cron"))


def double_click_removes_one_star(page: Page) -> None:
    for address in ("/memory/default%2Fuser", "/memory/default%2Fmemory"):
        page.goto(address)
        page.locator(".actions .star").click()
        expect(page.locator(".actions .star")).to_have_attribute("aria-pressed", "true")
    page.goto("/favorites")
    stars = page.locator("#favorites .star")
    stars.first.dblclick(delay=150)
    page.reload()
    expect(stars).to_have_count(1)
    stars.first.click()
    expect(stars).to_have_count(0)


def a_stopped_portal_is_named_in_plain_words(page: Page) -> None:
    page.goto("/cron")
    page.route("**/refresh.json", lambda route: route.abort())
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator("#toast")).to_contain_text("The portal does not answer")
    page.unroute("**/refresh.json")


def menu_keeps_the_profile_scope(page: Page) -> None:
    menu = page.get_by_role("navigation", name="Domains")
    for start, scope in (("/", "All profiles"), ("/cron?profile=coder", "coder")):
        page.goto(start)
        for name in ("Usage", "Activity", "Sessions"):
            follow(page, menu.get_by_role("link", name=name, exact=True))
            expect(page.locator(".top .switch summary")).to_have_text(scope)


def a_filter_works_after_show_all(page: Page) -> None:
    for key in ("kind", "job"):
        page.goto("/sessions")
        follow(page, page.get_by_role("link", name="Show all").first)
        with page.expect_navigation():
            options = page.locator(f"select[name={key}] option")
            page.locator(f"select[name={key}]").select_option(index=options.count() - 1)
        expect(rows(page).first).to_be_visible()


def a_filter_narrows_secrets_and_activity(page: Page) -> None:
    for address, key, value in (
        ("/sessions?collection=secrets&profile=*", "source", "telegram"),
        ("/activity?collection=actions", "outcome", "failed"),
        ("/activity?collection=notable", "tool", "terminal"),
    ):
        page.goto(address)
        tally = page.locator("main .tally").first
        before = int(tally.inner_text())
        with page.expect_navigation():
            page.locator(f"select[name={key}]").select_option(value)
        after = int(tally.inner_text())
        require(0 < after < before, f"{key} on {address} turned {before} rows into {after}")


def an_empty_session_shows_its_first_message(page: Page) -> None:
    store = page.request.get("/sessions.json").json()["collections"][0]["sources"][0]["location"]
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        sql = "INSERT INTO sessions (id, source, started_at) VALUES ('empty', 'cli', ?)"
        db.execute(sql, (time.time(),))
        page.goto("/sessions/empty")
        sql = "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', ?, ?)"
        db.execute(sql, ("empty", "at last", time.time()))
    expect(page.locator(".thread > li").last).to_contain_text("at last", timeout=30_000)


_EITHER_WAY: Sequence[Step] = (
    filter_narrows_and_is_removed,
    column_sorts,
    pages_turn,
    search_hit_lands_on_its_message,
    tool_call_unfolds,
)
WITH_SCRIPT: Sequence[Step] = (
    palette_jumps_to_a_page,
    palette_opens_a_hit,
    palette_waits_for_no_slow_domain,
    star_survives_a_reload,
    double_click_removes_one_star,
    a_stopped_portal_is_named_in_plain_words,
    menu_keeps_the_profile_scope,
    a_filter_works_after_show_all,
    a_filter_narrows_secrets_and_activity,
    theme_is_kept,
    shortcuts_are_listed,
    command_is_copied,
    back_restores_the_controls,
    keys_in_a_filter_wait_for_enter,
    first_conversation_is_within_15_tabs,
    chart_is_one_tab_stop,
    *_EITHER_WAY,
    live_chat_grows_without_a_reload,
    an_empty_session_shows_its_first_message,
    refresh_reads_again,
)
WITHOUT_SCRIPT: Sequence[Step] = (*_EITHER_WAY, scripted_buttons_are_hidden)
