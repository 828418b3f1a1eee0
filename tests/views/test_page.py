import re
import shutil

import pytest

import genfair
from tests.views.made_up import rated, reports

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
A4_PRINTABLE_PIXELS = 687


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


def test_the_page_stands_alone_and_names_stay_text(page, awkward, tmp_path):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    address = awkward.save(tmp_path).as_uri()
    page.goto(address)
    page.emulate_media(media="print")
    text = page.inner_text("main")
    assert (requests, errors) == ([address], [])
    assert page.locator("script, i, a, img, link").count() == 0
    assert all(
        name in text for name in ("<script>document.title", "$5 & 10%", "東京", "<i>rating</i>", "n/a")
    )
    assert not re.search(r"\b(None|nan)\b", text)
    assert page.locator("svg").count() == len(awkward.figure_names) > 1


@pytest.mark.parametrize(("media", "width"), [("screen", 1100), ("print", A4_PRINTABLE_PIXELS)])
def test_nothing_runs_off_the_screen_or_the_paper(page, awkward, tmp_path, media, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(media=media)
    page.goto(awkward.save(tmp_path).as_uri())
    if media == "screen":
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    too_wide = """[...document.querySelectorAll('table')]
        .filter(table => table.offsetWidth > table.parentElement.clientWidth + 1)
        .map(table => table.caption.innerText)"""
    assert page.evaluate(too_wide) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_first_screen_fits_and_the_details_fold_and_print(page, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(genfair.audit(reports(), by=["sex", "age:65"], adjust="findings").save(tmp_path).as_uri())
    assert "'65+' is served worse" in page.inner_text("h1")
    assert page.evaluate("document.querySelector('.first-screen').getBoundingClientRect().bottom") < 720
    visible = "[...document.querySelectorAll('table')].filter(table => table.checkVisibility()).length"
    assert page.evaluate(visible) == 0
    page.emulate_media(media="print")
    assert page.evaluate(visible) == page.locator("table").count() > 10
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 360, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_on_a_phone_a_wide_table_scrolls_under_its_labels(page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(genfair.audit(reports(), by="age:65", resamples=200).save(tmp_path).as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    table = page.locator(".scroll", has_text="Scores by age")
    parts = [table.locator(each).first for each in ("td", "caption span")]
    before = [part.bounding_box()["x"] for part in parts]
    assert table.evaluate("each => { each.scrollLeft = 1000; return each.scrollLeft }") > 100
    assert [part.bounding_box()["x"] for part in parts] == pytest.approx(before, abs=1)


def test_the_notebook_view_styles_nothing_around_it(page):
    view = genfair.audit(rated({"A": 0.7, "B": 0.6}), by="site", score="rating")._repr_html_()
    outside = "<h1>Mine</h1><table><tr><td>1</td></tr></table>"
    styles = """['body', 'h1', 'td'].map(tag => getComputedStyle(document.querySelector(tag)))
        .map(style => [style.font, style.margin, style.padding, style.color, style.border,
            style.strokeLinejoin])"""
    seen = []
    for html in (outside, outside + view):
        page.set_content(html)
        seen.append(page.evaluate(styles))
    assert seen[0] == seen[1]
    assert "served worse" in page.inner_text("main")
