"""A recording survives, and its flaws are told while they can be mended."""

import io
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, uploaded
from tests.support.portal import PASSWORD, add_user
from tests.support.servers import until
from voxscreen.models.audio.decode import decode

# In place of the microphone: tones at these pitches. `track` is the page's last one.
MICROPHONE = """(pitches) => (navigator.mediaDevices.getUserMedia = async () => {
  const context = new AudioContext(), out = context.createMediaStreamDestination();
  for (const frequency of pitches) {
    const tone = new OscillatorNode(context, { frequency });
    tone.connect(new GainNode(context, { gain: 0.1 })).connect(out);
    tone.start();
  }
  window.track = out.stream.getAudioTracks()[0];
  return out.stream;
}) && null"""
OUTBOX = """async () => {
  const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
  const database = await done(indexedDB.open("voxscreen"));
  const records = await done(database.transaction("outbox").objectStore("outbox").getAll());
  database.close();
  return records.flatMap(({ about, audio }) => [about, audio].map(({ data }) => new TextDecoder().decode(data)));
}"""


def record_until(page, seconds):
    expect(page.get_by_role("timer")).to_have_text(re.compile(f"0:(0[{seconds}-9]|[1-5].)"))


def heard(client, address):
    audio = decode([io.BytesIO(client.get(f"{address}/audio/0").content)], max_s=60)
    assert (audio.samples.any(), audio.warnings) == (True, [])
    return audio.seconds


def test_a_take_is_offered_back_whole_after_a_dead_network_and_a_crash_and_only_to_its_owner(api, client, page):
    page.goto("/new")
    page.get_by_label("Patient reference").fill("PT-0111")
    button(page, "Record").click()
    until(lambda: [each for each in page.request.get("/v1/uploads").json() if each["offset"]])
    other_tab = page.context.new_page()
    other_tab.goto("/new")
    page.context.set_offline(True)
    page.get_by_label("Patient reference").fill("PT-0300")
    expect(page.get_by_text("It is kept in this browser, encrypted")).to_be_visible()
    record_until(page, 7)
    expect(other_tab.locator("[data-lost]")).to_be_hidden()
    kept = page.evaluate(OUTBOX)
    assert kept and not re.search("PT-0300|OpusHead|webm", "".join(kept))
    page.close()

    other_tab.context.set_offline(False)
    add_user(api.store, "ben")
    for name, offered in (("ben", 0), ("anna", 1)):
        other_tab.request.post("/v1/session", data={"name": name, "password": PASSWORD})
        other_tab.goto("/")
        expect(other_tab.get_by_text("has not been submitted")).to_have_count(offered)
        other_tab.goto("/new", wait_until="networkidle")
        expect(other_tab.locator("[data-lost] li")).to_have_count(offered)
    button(other_tab, "Use this recording").click()
    button(other_tab, "Start screening").click()
    address = uploaded(other_tab)
    assert (heard(client, address) > 5.5, client.get(address).json()["patient_ref"]) == (True, "PT-0300")
    assert (other_tab.evaluate(OUTBOX), other_tab.request.get("/v1/uploads").json()) == ([], [])


def test_a_take_that_never_reached_the_service_comes_back_after_a_reload_until_it_is_discarded(page):
    page.goto("/new", wait_until="networkidle")
    page.route("**/v1/**", lambda route: route.abort())
    button(page, "Record").click()
    record_until(page, 1)
    button(page, "Stop").click()
    expect(page.get_by_text("It is kept in this browser, encrypted")).to_be_visible()
    page.unroute("**/v1/**")
    page.reload()
    button(page, "Discard").click()
    expect(page.locator("[data-lost]")).to_be_hidden()
    assert (page.evaluate(OUTBOX), page.request.get("/v1/uploads").json()) == ([], [])


def test_another_browser_gets_the_takes_in_order_under_their_last_reference_and_is_told_of_a_missing_end(api, page):
    page.goto("/new")
    button(page, "Record").click()
    record_until(page, 2)
    for _ in range(2):
        button(page, "Stop").or_(button(page, "Record")).press("Enter")
    page.get_by_label("Patient reference").fill("PT-7")
    page.wait_for_timeout(700)
    button(page, "Record").click()
    record_until(page, 0)
    until(lambda: len([each for each in page.request.get("/v1/uploads").json() if each["offset"]]) == 2)
    with page.context.browser.new_context(base_url=api.url, storage_state={"cookies": page.context.cookies()}) as other:
        elsewhere = other.new_page()
        elsewhere.on("dialog", lambda dialog: dialog.accept())
        elsewhere.goto("/new")
        first, second = (elsewhere.locator("[data-lost] li").nth(index) for index in range(2))
        expect(first).to_contain_text("PT-7")
        expect(first.get_by_text("its end has not arrived")).to_be_hidden()
        expect(second.get_by_text("its end has not arrived")).to_be_visible()
        first.get_by_role("button", name="Listen").click()
        expect(first.locator("audio")).to_have_js_property("paused", False)
        assert 1.5 < first.locator("audio").evaluate("audio => audio.seekable.end(0)") < 9
        first.get_by_role("button", name="Use this").dblclick()
        expect(elsewhere.locator(".files li")).to_have_count(1)
        button(elsewhere, "Remove").click()
        expect(elsewhere.get_by_label("Patient reference")).to_have_value("")


def test_a_pause_is_left_out_and_the_language_can_be_switched_without_losing_anything(api, client, page):
    page.goto("/new")
    page.evaluate("navigator.wakeLock.request = async () => (window.locks = (window.locks ?? 0) + 1) && null; null")
    page.get_by_label("Patient reference").fill("p-7")
    page.get_by_label("Sex").select_option("male")
    page.get_by_text("I have a file of who").click()
    page.get_by_label("Turns file").set_input_files({"name": "t.csv", "mimeType": "text/csv", "buffer": b"0,1,patient"})
    page.locator("[data-recorder] select").select_option(label="Fake Audio Input 2")
    button(page, "Record").click()
    record_until(page, 1)
    expect(page.locator("[data-recorder] :checked")).to_have_text("Fake Audio Input 2")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    button(page, "Pause").click()
    button(page, "Italiano").click()
    expect(page.get_by_text("In pausa")).to_be_visible()
    page.wait_for_timeout(2000)
    button(page, "Riprendi").click()
    record_until(page, 2)
    button(page, "Interrompi").click()
    shown_s = int(re.search(r"0:(\d+)", page.locator(".files [data-name]").inner_text())[1])
    assert page.evaluate("locks") == 2
    button(page, "Avvia lo screening").click()
    assert shown_s - 0.5 < heard(client, uploaded(page)) < shown_s + 1.5
    submission = api.finish().submission
    assert (submission.patient_ref, submission.sex, submission.turns) == ("p-7", "male", [(0, 1)])


@pytest.mark.parametrize(("pitches", "words"), [([], "only silence"), ([300, 3000], "telephone quality")])
def test_silence_and_a_narrow_band_are_told_in_the_first_seconds(page, pitches, words):
    page.goto("/new")
    page.evaluate(MICROPHONE, pitches)
    button(page, "Record").click()
    expect(page.get_by_role("alert")).to_contain_text(words)


def test_a_good_microphone_gets_no_warning_until_it_is_muted_or_unplugged(page):
    page.goto("/new")
    page.evaluate(MICROPHONE, [300, 6000])
    button(page, "Record").click()
    record_until(page, 5)
    expect(page.get_by_role("alert")).to_have_count(0)
    page.evaluate("Object.defineProperty(track, 'muted', { value: true }) && null")
    expect(page.get_by_role("alert")).to_contain_text("has been muted")
    page.evaluate("track.dispatchEvent(new Event('ended'))")
    expect(page.get_by_role("alert")).to_contain_text("recording has stopped")
    expect(page.get_by_role("link", name="Save a copy")).to_be_visible()


def test_a_files_upload_goes_on_by_itself_from_where_it_broke(client, page):
    data, offsets = bytes(range(256)) * 40_000, []

    def break_the_second(route):
        if route.request.method == "PATCH":
            offsets.append(int(route.request.headers["upload-offset"]) >> 20)
        return route.abort() if offsets == [0, 4] and route.request.method == "PATCH" else route.fallback()

    page.goto("/new")
    page.route("**/v1/uploads/*", break_the_second)
    page.set_input_files("[data-pick]", {"name": "a.wav", "mimeType": "audio/wav", "buffer": data})
    button(page, "Start screening").click()
    assert client.get(f"{uploaded(page)}/audio/0").content == data
    assert offsets == [0, 4, 4, 8]
