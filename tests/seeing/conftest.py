import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        # So that the browser's own services reach no host either.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield (launched := playwright.chromium.launch(executable_path=program, args=[offline]))
        launched.close()


@pytest.fixture
def page(browser):
    """Fails its test on any console error or alert, and on any request beyond the page's own address."""
    page, troubles, requests = browser.new_page(viewport={"width": 1280, "height": 900}), [], []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    own = ("file://", requests[0].partition("/?")[0] + "/")
    assert (troubles, [url for url in requests if not url.startswith(own)]) == ([], [])
