"""A browser whose every page is watched, and one server for the tests that need no settings of their own."""

import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.console.driver import Console
from tests.server.probes import HASTY
from tests.support.fake_rest import FakeRest
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, USERS, Served, serve

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
REPORT_VIOLATIONS = """addEventListener('securitypolicyviolation', (event) => {
  throw new Error(`${event.violatedDirective} blocked ${event.blockedURI}`);
})"""
PATIENCE_MS = 30_000


# Playwright keeps an event loop running, which the tests of other packages must not meet.
@pytest.fixture(scope="package")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH; .ci/run installs it"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *OFFLINE])


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id="UTC") as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


@pytest.fixture
def console(page: Page) -> Iterator[Console]:
    """Fails the test after a script's error, a breach of the security policy, or a request to another origin."""
    console, errors, urls = Console(page), [], []
    page.add_init_script(REPORT_VIOLATIONS)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))
    yield console
    assert errors == []
    assert [url for url in urls if not url.removeprefix("blob:").startswith(f"{console.origin}/")] == []
    assert page.context.storage_state() == {"cookies": [], "origins": []}


@pytest.fixture(scope="package")
def server(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[Served]:
    with serve(Lakemoor(tmp_path_factory.mktemp("console"), dead_url), USERS + HASTY) as served:
        admin = served.http(ADMIN)
        admin.rows("CREATE SCHEMA home.city")
        admin.rows("CREATE TABLE home.city.stations AS SELECT 1 AS id, 'Harbour' AS station_name")
        yield served


@pytest.fixture
def shop(fake: FakeRest) -> FakeRest:
    """A catalog of two tables: `eu.orders`, with the id 17, and `us.orders`, with 18."""
    fake.catalog.drop_namespace("s")
    for schema, number in [("eu", 17), ("us", 18)]:
        fake.catalog.create_namespace(schema)
        write(fake.catalog, f"{schema}.orders", ids([number]))
    return fake


@pytest.fixture
def workbench(console: Console, server: Served) -> Console:
    console.open(server, ADMIN)
    return console
