"""Headless Chromium, with a microphone that beeps."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.portal import PASSWORD, add_user
from tests.support.servers import program
from tests.support.service import skip_if_missing

# Notes the pitch of whatever comes out of the page's player.
HEAR = """() => {
  const context = new AudioContext(), analyser = new AnalyserNode(context, { smoothingTimeConstant: 0 });
  context.createMediaElementSource(document.querySelector("audio")).connect(analyser).connect(context.destination);
  addEventListener("click", () => context.resume(), true);
  const levels = new Float32Array(analyser.frequencyBinCount);
  window.heard = [];
  setInterval(() => {
    analyser.getFloatFrequencyData(levels);
    const top = Math.max(...levels);
    if (top > -45) heard.push((levels.indexOf(top) * context.sampleRate) / analyser.fftSize);
  }, 20);
}"""


@pytest.fixture(scope="module")
def chromium():
    """Not for the session: Playwright keeps an event loop running in this thread."""
    with skip_if_missing():
        path = program("chromium")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        yield playwright.chromium.launch(executable_path=path, args=microphone)


@pytest.fixture
def visitor(chromium, api):
    """A page that nobody has signed in on. A script's error, a breach of the CSP or an outside call fails the test."""
    flaws = []
    with chromium.new_context(base_url=api.url, locale="en-GB") as context:
        page = context.new_page()
        page.on("pageerror", flaws.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and flaws.append(message.text))
        own = ("http://127.0.0.1:", "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(own) or flaws.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert not flaws


@pytest.fixture
def page(visitor, api):
    """Signed in as an admin of the clinic of `client`."""
    add_user(api.store)
    assert visitor.request.post("/v1/session", data={"name": "anna", "password": PASSWORD}).ok
    return visitor


def button(page, name):
    page.wait_for_load_state()  # a click before the scripts have run would submit the form without them
    return page.get_by_role("button", name=name, exact=True)


def listen(page):
    page.locator("audio").evaluate(
        "audio => (window.places = []) && audio.addEventListener('seeked', () => places.push(audio.currentTime))"
    )


def places_played(page):
    """Wait until the player has stopped by itself, and return where it went since `listen`."""
    expect(page.locator("audio")).to_have_js_property("paused", True)
    return page.evaluate("places")


def uploaded(page):
    """Wait for the page of the new screening, and return its address in the API."""
    page.wait_for_url(re.compile(r"/screenings/[\w-]{36}$"))
    return f"/v1/screenings/{page.url[-36:]}"


def page_of(address):
    return address.removeprefix("/v1")
