"""These fixtures open the leaderboard in a real browser."""

import shutil
from pathlib import Path

import pytest

import osr_bench

REFERENCE = Path(__file__).parents[2] / "results/reference"


class Visitor:
    """What a visitor does with a page of the leaderboard, and what the visitor reads there."""

    def __init__(self, page):
        self.page = page

    def follow(self, link):
        with self.page.expect_navigation():
            link.first.click()

    def open_table(self, site, name):
        self.page.goto(site)
        self.follow(self.page.get_by_role("link", name=name, exact=True))

    def build_and_open(self, name="own, given scores", **options):
        """Write the leaderboard of the test's own records, and open one of its tables."""
        self.open_table(osr_bench.leaderboard("site", **options).absolute().as_uri(), name)

    def column(self, title, table="ranking"):
        """Return the lines of each visible cell under a heading, by the row's name."""
        lines = self.page.locator(f"table.{table}:visible").evaluate(
            "table => [...table.rows].map(row => [...row.cells].map(cell => cell.innerText))"
        )
        headings, *rows = ([cell.strip().split("\n") for cell in line] for line in lines)
        index = [heading[0] for heading in headings].index(title)
        return {row[0][0]: row[index] for row in rows if row != headings}

    def methods(self):
        return list(self.column("Rank"))

    def text(self, selector):
        return self.page.locator(f"{selector}:visible").inner_text()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Yield a page that fails the test if it errs, opens a dialog or uses the network."""
    page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
    faults = []
    for event in ("pageerror", "dialog", "requestfailed"):
        page.on(event, lambda fault: faults.append(fault))
    yield page
    page.close()
    # The browser reports a download as a failed request.
    assert not [fault for fault in faults if "leaderboard.csv" not in str(fault)]


@pytest.fixture
def visitor(page):
    return Visitor(page)


@pytest.fixture(scope="session")
def reference_site(tmp_path_factory):
    """Return the address of the leaderboard of two data sets' committed records."""
    out = tmp_path_factory.mktemp("site")
    return osr_bench.leaderboard(out, REFERENCE, dataset="cifar+10,cifar10").as_uri()
