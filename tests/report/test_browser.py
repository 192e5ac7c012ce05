"""The page in headless Chromium."""

import shutil

import pytest

from tests.report.runs import AWKWARD, CLOSING_TAG, page, run, wide

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and fails the test if it made a request, a dialog or an error."""
    report, tab, requests, complaints = tmp_path / "report.html", browser.new_page(), [], []
    tab.on("request", lambda request: requests.append(request.url))
    for event in ("pageerror", "console", "dialog"):
        tab.on(event, lambda happened: complaints.append(happened))

    def open_report(html):
        report.write_text(html, encoding="utf-8")
        tab.goto(report.as_uri())
        return tab

    yield open_report
    tab.close()
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert not complaints


@pytest.fixture(scope="module", autouse=True)
def pages():
    """Made before the browser starts, as its driver occupies this thread's event loop."""
    return {
        "awkward": page("awkward names"),
        "several": page("several methods"),
        "wide": wide(100_000).to_html(),
    }


def names(tab):
    return tab.locator("#table td.name").all_text_contents()


def sort(tab, heading, nth=0):
    tab.locator("#table th button", has_text=heading).nth(nth).click()


def test_names_stay_text(visit, pages):
    tab = visit(pages["awkward"])
    assert set(AWKWARD[:-1]) <= set(names(tab))
    assert {"<script>", "$x_1$"} <= set(tab.locator("svg text").all_text_contents())
    assert tab.locator("script").count() == 2 and tab.locator("img").count() == 0


def test_sorting_and_searching(visit, pages):
    tab, ranked = visit(pages["awkward"]), run("awkward names").top(2)
    assert names(tab)[:2] == ranked
    sort(tab, "Score")
    sort(tab, "Score")
    assert names(tab)[-3:] == [*ranked[::-1], "flat"]  # No score is last in either direction.
    tab.fill("#search", "SCRIPT>")
    assert set(names(tab)) == {"<script>", CLOSING_TAG}
    tab.fill("#search", "same value")
    assert names(tab) == ["flat"]
    tab.select_option("#show", "Kept")
    assert tab.text_content("#count") == "No column matches"


def test_sorting_by_a_second_method(visit, pages):
    tab = visit(pages["several"])
    sort(tab, "Score", 1)
    assert names(tab) == run("several methods").top(25, "pca")


def test_a_phone_needs_no_sideways_scrolling(visit, pages):
    tab = visit(pages["awkward"])
    tab.set_viewport_size({"width": 360, "height": 740})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_hundred_thousand_columns(visit, pages):
    tab = visit(pages["wide"])
    assert tab.text_content("#count") == "1–25 of 100,000"
    sort(tab, "Column")
    tab.click("#next")
    assert names(tab) == [f"sensor_{j}" for j in range(25, 50)]
    tab.fill("#search", "sensor_99999")
    assert names(tab) == ["sensor_99999"]
    assert tab.locator("*").count() < 5000 and len(pages["wide"]) < 7_000_000
