import re
import shutil

import pytest

import genfair
from tests.views.made_up import rated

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
    text = page.inner_text("main")
    assert (requests, errors) == ([address], [])
    assert page.locator("script, i, a, img, link").count() == 0
    assert all(
        name in text for name in ("<script>document.title", "$5 & 10%", "東京", "<i>rating</i>", "n/a")
    )
    assert not re.search(r"\b(None|nan)\b", text)
    assert page.locator("h2").first.inner_text() == "Verdicts"


@pytest.mark.parametrize(("media", "width"), [("screen", 1100), ("print", A4_PRINTABLE_PIXELS)])
def test_nothing_runs_off_the_screen_or_the_paper(page, awkward, tmp_path, media, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(media=media)
    page.goto(awkward.save(tmp_path).as_uri())
    too_wide = """[...document.querySelectorAll('table')]
        .filter(table => table.offsetWidth > table.parentElement.clientWidth + 1)
        .map(table => table.caption.innerText)"""
    assert page.evaluate(too_wide) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_forest_plot_is_drawn_to_scale(page, tmp_path):
    result = genfair.audit(rated({"A": 0.7, "B": 0.6}), by="site", score="rating", margin=0.05)
    pair = result.to_dict()["attributes"]["site"]["metrics"]["rating"]["pairs"][0]
    page.goto(result.save(tmp_path).as_uri())
    band, dot, line = (
        page.locator(each).evaluate(
            "shape => { const box = shape.getBBox(); return [box.x, box.x + box.width] }"
        )
        for each in (".band", ".estimate.bad circle", ".estimate.bad line")
    )

    def value(x):
        return (x - sum(band) / 2) / (band[1] - band[0]) * 0.1

    assert value(sum(dot) / 2) == pytest.approx(0.1, abs=1e-3)
    assert [value(end) for end in line] == pytest.approx(pair["ci"], abs=1e-3)


def test_the_notebook_view_styles_nothing_around_it(page):
    view = genfair.audit(rated({"A": 0.7, "B": 0.6}), by="site", score="rating")._repr_html_()
    outside = "<h1>Mine</h1><table><tr><td>1</td></tr></table>"
    styles = """['body', 'h1', 'td'].map(tag => getComputedStyle(document.querySelector(tag)))
        .map(style => [style.font, style.margin, style.padding, style.color, style.border])"""
    seen = []
    for html in (outside, outside + view):
        page.set_content(html)
        seen.append(page.evaluate(styles))
    assert seen[0] == seen[1]
    assert "served worse" in page.inner_text("main")
