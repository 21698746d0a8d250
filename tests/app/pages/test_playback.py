import io
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import HEAR, listen, page_of, places_played
from tests.support.formats import encode
from tests.support.portal import actions, result, screened
from tests.support.rows import bytes_on_disk
from tests.support.servers import program, until
from tests.support.service import skip_if_missing
from tests.support.speech import wav
from voxscreen.models.audio.decode import decode
from voxscreen.spec import SAMPLE_RATE
from voxscreen.worker.sweeper import sweep

PATIENT_HZ, INTERVIEWER_HZ = 500, 1500
FORMATS = {
    ("wav", "pcm_s16le"): "audio/x-wav",
    ("flac", "flac"): "audio/x-flac",
    ("mp3", "libmp3lame"): "audio/mpeg",
    ("ipod", "aac"): "audio/mp4",
    ("mp4", "aac"): "video/mp4",
    ("adts", "aac"): "audio/aac",
    ("ogg", "libopus"): "audio/ogg",
    ("webm", "libopus"): "video/webm",
    ("asf", "wmav2"): "audio/x-ms-wma",
}


def tone(seconds, hertz=PATIENT_HZ):
    return 0.2 * np.sin(np.arange(round(seconds * SAMPLE_RATE)) * 2 * np.pi * hertz / SAMPLE_RATE)


def test_each_file_comes_back_with_its_type_and_a_name_and_all_play_as_one_wav(api, client):
    files = [encode(tone(2), format=format, codec=codec) for format, codec in FORMATS]
    address = screened(api, client, result(), *files)
    headers = [client.get(f"{address}/audio/{index}").headers for index in range(len(files))]
    assert [each["Content-Type"] for each in headers] == list(FORMATS.values())
    assert headers[-1]["Content-Disposition"] == 'inline; filename="recording-9.wma"'
    whole = client.get(f"{address}/audio").content
    scored = decode(map(io.BytesIO, files), max_s=60).samples
    assert np.abs(decode([io.BytesIO(whole)], max_s=60).samples - scored).max() < 1e-3
    assert client.get(f"{address}/audio", headers={"Range": "bytes=300000-"}).content == whole[300_000:]
    assert whole[1000:1032] not in bytes_on_disk(api.store.settings.data_dir)
    client.delete(address)
    assert client.get(f"{address}/audio").status_code == 404
    until(lambda: not len(api.app.state.parts.playable))


@pytest.mark.parametrize("coding", [("-c:a", "libmp3lame", "-q:a", "2", "-f", "mp3"), ("-c:a", "wmav2", "-f", "asf")])
def test_only_the_patient_is_heard_late_in_a_file_that_browsers_cannot_seek_in(api, client, page, coding, tmp_path):
    samples = tone(300, INTERVIEWER_HZ)
    samples[: 140 * SAMPLE_RATE] = np.random.default_rng(0).normal(0, 0.1, 140 * SAMPLE_RATE)  # takes most of the bytes
    with skip_if_missing():
        command = [program("ffmpeg"), "-v", "error", "-i", "-", *coding, tmp_path / "audio"]
    turns = [(151, 152), (223, 224)]
    for start, end in turns:
        samples[round((start - 0.2) * SAMPLE_RATE) : round((end + 0.2) * SAMPLE_RATE)] = tone(1.4)
    subprocess.run(command, input=wav(samples), check=True)
    answer = result(logits=[1], segment_s=300, patient_turns=turns)
    page.goto(page_of(screened(api, client, answer, (tmp_path / "audio").read_bytes())))
    page.evaluate(HEAR)
    page.locator(".segment").click()
    expect(page.locator("audio")).to_have_js_property("readyState", 4)
    expect(page.locator("audio")).to_have_js_property("paused", True)
    heard = page.evaluate("heard")
    assert len(heard) > 10
    assert heard == pytest.approx([PATIENT_HZ] * len(heard), abs=60)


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
    address = screened(api, client, result(), b"no audio")
    page.goto(page_of(address))
    page.locator(".segment").first.click()
    expect(page.get_by_role("alert")).to_contain_text("This recording cannot be played here")
    with page.expect_download() as saved:
        page.get_by_role("link", name="File 1 of 1").click()
    assert saved.value.suggested_filename == "recording-1.audio"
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
