import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import listen, page_of, places_played
from tests.support.formats import encode
from tests.support.portal import actions, result, screened
from voxscreen.spec import SAMPLE_RATE
from voxscreen.worker.sweeper import sweep

PLAYABLE = {
    ("wav", "pcm_s16le"): "audio/x-wav",
    ("flac", "flac"): "audio/x-flac",
    ("mp3", "libmp3lame"): "audio/mpeg",
    ("ipod", "aac"): "audio/mp4",
    ("mp4", "aac"): "video/mp4",
    ("adts", "aac"): "audio/aac",
    ("ogg", "libopus"): "audio/ogg",
    ("webm", "libopus"): "video/webm",
}


def tone(seconds):
    return 0.2 * np.sin(np.arange(round(seconds * SAMPLE_RATE)) * 0.2)


def test_every_format_is_sought_in_and_the_parts_of_an_upload_play_on_one_clock(api, client, page):
    files = [encode(tone(10), format=format, codec=codec) for format, codec in PLAYABLE]
    starts = [10 * index for index in range(len(files))]
    turns = [(start + 7, start + 7.2) for start in starts]
    answer = result(logits=[1], segment_s=10 * len(files), file_starts_s=starts, patient_turns=turns)
    answer.segments[0].start_s = 0
    address = screened(api, client, answer, *files)
    types = [client.get(f"{address}/audio/{index}").headers["Content-Type"] for index in range(len(files))]
    assert types == list(PLAYABLE.values())
    page.goto(page_of(address))
    listen(page)
    page.locator(".segment").click()
    expect(page.get_by_label("File to play")).to_have_js_property("selectedIndex", len(files) - 1)
    assert places_played(page) == pytest.approx([7] * len(files), abs=0.15)


def test_a_segment_chosen_by_keyboard_shows_its_words_and_plays_only_the_patient(api, client, page):
    turns = [(0, 9), (11, 11.3), (19, 19.3), (21, 29)]
    answer = result(segment_s=10, patient_turns=turns)
    address = screened(api, client, answer, encode(tone(30), format="wav", codec="pcm_s16le"))
    page.goto(page_of(address))
    listen(page)
    assert "played" not in actions(client, address)
    page.locator(".segment").first.focus()
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".transcript li:visible [lang]")).to_have_text(["Words 10 <b>"])
    assert places_played(page) == pytest.approx([11, 19], abs=0.15)
    assert "played" in actions(client, address)
    page.get_by_label("whole transcript").check()
    expect(page.locator(".transcript li:visible")).to_have_count(3)
    page.locator(".transcript button").first.click()
    expect(page.locator(".transcript [aria-current] [lang]")).to_have_text("Words 0 <b>")
    page.locator("audio").evaluate("audio => (audio.currentTime = 23)")
    expect(page.locator(".transcript [aria-current] [lang]")).to_have_text("Words 20 <b>")


def test_a_recording_that_cannot_be_played_or_has_expired_says_so(api, client, page, open_store):
    address = screened(api, client, result(), encode(tone(1), format="asf", codec="wmav2"))
    page.goto(page_of(address))
    page.locator(".segment").first.click()
    expect(page.get_by_role("alert")).to_contain_text("This browser cannot play this file")
    sweep(open_store(audio_retention_days=1e-9))
    page.locator(".segment").last.click()
    expect(page.get_by_role("alert")).to_contain_text("deleted at the end of its retention period")
    page.reload()
    page.locator(".segment").last.click()
    expect(page.get_by_text("Words 60")).to_be_visible()
    expect(page.get_by_text("deleted at the end of its retention period")).to_be_visible()


def test_an_upload_is_never_served_as_something_that_a_browser_would_run(client):
    response = client.get(f"{client.submit(b'<!doctype html><svg onload=alert(1)>')}/audio/0")
    assert response.headers["Content-Type"] == "application/octet-stream"
