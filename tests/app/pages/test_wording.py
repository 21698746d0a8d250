"""What the pages say, read without a browser."""

import html
import io
import re
from datetime import datetime, timedelta
from pathlib import Path
from string import Formatter
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import voxscreen
from tests.support.browser import page_of
from tests.support.portal import activate_model, add_model, result, screened
from tests.support.speech import speak, wav
from voxscreen.app.wording import LANGUAGES, say
from voxscreen.models.speakers.patient import Selection
from voxscreen.result import Outcome, ReasonCode
from voxscreen.spec import SAMPLE_RATE
from voxscreen.store import queue


def shape(words):
    if isinstance(words, dict):
        return {key: shape(value) for key, value in words.items()}
    return sorted(name for _, name, _, _ in Formatter().parse(words) if name is not None)


def text(client, path, language="en"):
    return html.unescape(client.get(path, headers={"Accept-Language": language}).raise_for_status().text)


def test_both_languages_have_the_same_words_and_some_for_every_code():
    assert shape(LANGUAGES["it"]) == shape(LANGUAGES["en"])
    assert set(LANGUAGES["en"]["reason"]) == set(get_args(ReasonCode))
    source = "".join(path.read_text() for path in Path(voxscreen.__file__).parent.rglob("*.py"))
    warnings = set(re.findall(r'Caution\(\s*code="(\w+)"', source)) - {"other"}
    assert "forced_model" in warnings
    assert warnings <= set(LANGUAGES["en"]["warning"])


def test_no_outcome_reads_as_a_diagnosis_or_as_reassurance_and_only_a_finding_has_predictive_values(
    api, client, tmp_path
):
    model = activate_model(api.store, tmp_path / "bundle")
    client.put("/v1/clinic", json={"prevalence": 0.1})
    for outcome in get_args(Outcome):
        path = page_of(screened(api, client, result(outcome, model)))
        english, italian = text(client, path), text(client, path, "de, it-CH;q=0.8, en;q=0.5")
        assert re.search(r"This is (not|neither .* nor) a diagnosis", english)
        assert "Suicide risk was not assessed" in english
        assert "Il rischio di suicidio non è stato valutato" in italian
        assert (" in 100" in english) == (outcome in ("positive", "negative"))
        assert ("Registra un colloquio più lungo" in italian) == (outcome == "unscorable")


def test_a_result_keeps_the_predictive_values_of_its_own_bundle(api, client, tmp_path):
    path = page_of(screened(api, client, result("negative", activate_model(api.store, tmp_path / "earlier"))))
    assert "your clinic has not entered" in text(client, path)
    client.put("/v1/clinic", json={"prevalence": 0.3})
    activate_model(api.store, tmp_path / "later", beats_chance=False, patients_missed=(0.5, 0.4, 0.6))
    assert "2 to 12 in 100" in text(client, path)
    assert "UNPROVEN MODEL" in text(client, "/models/active")
    assert "Unproven model in use" in text(client, "/")


def test_lists_mark_a_forced_models_outcome_after_it_has_been_replaced(api, client):
    screened(api, client, result("negative"))
    assert "Unproven model" not in text(client, "/")
    screened(api, client, result("negative"), forced=True)
    assert "Unproven model" in text(client, "/")
    assert [item["forced"] for item in client.get("/v1/screenings").json()["items"]] == [True, False]


def test_the_worklist_filters_and_pages(api, client):
    for number in range(52):
        screened(api, client, result("positive" if number else "negative"), patient_ref=f"<p{number}>")

    def shown(path):
        page = client.get(path).text
        return re.findall(r"&lt;p(\d+)&gt;", page), re.findall(r'class="more" href="(.*?)"', page)

    assert shown("/") == ([str(n) for n in range(51, 41, -1)], ["/?show=to_review"])
    assert shown("/?show=&outcome=negative&days=0") == (["0"], [])
    assert shown("/?show=reviewed") == ([], [])
    _, (older,) = shown("/?show=to_review&outcome=positive&days=7")
    assert shown(html.unescape(older)) == (["1"], [])


def test_positives_to_review_come_first_and_paging_shows_each_screening_once(api, client):
    for number in range(54):
        screened(api, client, result("negative" if number > 1 else "positive"), patient_ref=f"<p{number}>")
    assert '<span class="count">54</span>' in text(client, "/")
    assert re.findall(r"<p(\d+)>", text(client, "/"))[:3] == ["1", "0", "53"]
    first = text(client, "/?show=to_review")
    second = text(client, re.findall(r'class="more" href="(.*?)"', first)[0])
    assert list(map(int, re.findall(r"<p(\d+)>", first + second))) == [1, 0, *range(53, 1, -1)]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_the_worklists_days_are_those_of_the_readers_zone(api, client, zone):
    uploaded = client.get(screened(api, client, patient_ref="p-1")).json()["created_at"]
    day = datetime.fromisoformat(uploaded).astimezone(ZoneInfo(zone)).date()
    near = [day + timedelta(days=offset) for offset in (-1, 0, 1)]
    found = ["p-1" in text(client, f"/?first_day={each}&last_day={each}&zone={zone}") for each in near]
    assert found == [False, True, False]


def test_the_history_shows_warnings_and_consent(api, client):
    address = screened(api, client, result(warnings=[{"code": "some_noise", "message": ""}]), consent="true")
    client.delete(f"{address}/consent")
    shown = text(client, f"{page_of(address)}/history")
    assert ("There is background noise." in shown, ">Withdrawn<" in shown) == (True, True)


def test_a_failed_screening_offers_another_try_but_not_to_a_reader(api, client):
    path = page_of(client.submit(b"audio"))
    for _ in range(queue.MAX_ATTEMPTS):
        with api.store.write() as tx:
            queue.fail(tx, queue.claim(tx, 30), "It crashed.")
    assert f"POST /v1{path}/retry" in text(client, path)
    assert re.findall(r'data-call="(.*?)"', text(api.client(role="reader"), path)) == ["DELETE /v1/session"]


@pytest.mark.parametrize("then", ["//example.org", "https://example.org", "/\\example.org", "javascript:alert(1)"])
def test_signing_in_never_leads_to_another_site(client, then):
    response = client.get("/sign-in", params={"then": then})
    assert 'data-then="/"' in response.text
    assert "script-src 'self';" in response.headers["Content-Security-Policy"]


def test_every_refusal_of_a_recording_has_words_that_its_values_fill(screener):
    speech, quiet = speak(30), np.zeros(30 * SAMPLE_RATE)
    noise = np.random.default_rng(0).normal(0, speech.std(), len(speech))
    cases = {
        "silent": ([wav(quiet)], Selection()),
        "silent_channel": ([wav(np.stack([quiet[: len(speech)], speech[: len(quiet)]], axis=1))], Selection("left")),
        "not_stereo": ([wav(speech)], Selection("right")),
        "cut_short": ([wav(speech), wav(speech)[:100_000]], Selection()),
        "short_speech": ([wav(speech[: 5 * SAMPLE_RATE])], Selection("all")),
        "short_turns": ([wav(speech)], Selection(turns=[(0, 5)])),
        "turns_overrun": ([wav(speech)], Selection(turns=[(0, 500)])),
        "noisy": ([wav(speech + 0.6 * noise)], Selection("all")),
        "distorted": ([wav(np.clip(30 * speech, -0.9, 0.9))], Selection("all")),
    }
    for cause, (files, selection) in cases.items():
        (reason,) = screener.screen(map(io.BytesIO, files), selection).reasons
        assert reason.cause == cause
        assert all(say(words, "cause", cause, reason.values) for words in LANGUAGES.values())


def test_italian_readers_meet_no_english_and_no_clinician_meets_a_word_of_the_api(api, client):
    message = "In English, with patient_speech=auto."
    reason = {"code": "damaged_audio", "message": message, "cause": "partly_lost"}
    reason["values"] = {"seconds": 12, "file": 2, "files": 3}
    gap = {"code": "recording_gap", "message": message, "values": {"seconds": 7.5}}
    path = page_of(screened(api, client, result("unscorable", reasons=[reason], warnings=[gap])))
    italian = text(client, path, "it")
    assert "File 2 di 3: La registrazione è danneggiata o incompleta: circa 12 s" in italian
    assert "per circa 7,5 s" in italian
    assert message not in italian + text(client, path)
    refusals = [
        ({"turns": b"start,end,speaker\n5,1,patient"}, "Il turno alla riga 2"),
        ({"turns": b"0,1,Rossi"}, 'compaiono "Rossi"'),
        ({"patient_label": "Rossi"}, "ma non il file"),
        ({"recorded_at": "2999-01-01"}, "nel futuro"),
    ]
    for fields, words in refusals:
        assert words in client.upload(b"audio", headers={"Accept-Language": "it"}, **fields).json()["wording"]


def test_a_models_warnings_are_in_the_pages_language_unless_its_bundle_has_no_codes(api, client, tmp_path):
    coded = [{"code": "shortcut_duration", "message": "Duration alone...", "values": {"auc": 0.71}}]
    new = add_model(api.store, tmp_path / "new", training={"warnings": ["Duration alone..."], "cautions": coded})
    old = add_model(api.store, tmp_path / "old", training={"warnings": ["An earlier text."]})
    assert "La sola durata della registrazione raggiunge un'AUC di 0,71" in text(client, f"/models/{new}", "it")
    assert '<li lang="en">An earlier text.' in text(client, f"/models/{old}", "it")
