import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.serving.binaries import skip_or_fail


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        skip_or_fail("Chromium is not installed")
    with sync_playwright() as playwright:
        # This also keeps the browser's own services from reaching any host.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        launched = playwright.chromium.launch(executable_path=program, args=[offline])
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """Yield a page. Fail the test on any console error or alert, and on any request to another address."""
    errors = []
    requests = []

    def on_console(message):
        # A live page learns from a failed request that its run is over.
        is_poll = re.search(r"/(state|story)\?token=", message.location["url"])
        if message.type == "error" and not (is_poll and re.search("net::ERR_|status of 503", message.text)):
            errors.append(message.text)

    def on_dialog(dialog):
        errors.append(dialog.message)
        dialog.dismiss()

    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(20_000)
    page.on("console", on_console)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("dialog", on_dialog)
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    own_prefixes = ("file://", requests[0].partition("/?")[0] + "/")
    assert errors == []
    assert [url for url in requests if not url.startswith(own_prefixes)] == []
