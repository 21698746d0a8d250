"""The main flow in Firefox, which records in another format than Chromium. Playwright cannot drive Debian's build."""

import io
import os

import numpy as np
import pytest
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By

from tests.support.browser import HEAR, page_of
from tests.support.formats import encode
from tests.support.portal import PASSWORD, add_user, result, screened
from tests.support.servers import SoundServer, program, until
from tests.support.service import skip_if_missing
from voxscreen.models.audio.decode import decode


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    for name in ("media.navigator.streams.fake", "media.navigator.permission.disabled"):
        options.set_preference(name, True)
    with skip_if_missing(), SoundServer() as sound:
        options.binary_location = program("firefox-esr")
        environment = os.environ | {"PULSE_SERVER": f"unix:{sound.folder}/socket"}
        with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"), env=environment)) as browser:
            yield browser


def test_a_take_is_recovered_screened_heard_and_reviewed(api, client, firefox):
    def soon(act):
        return until(lambda: act() is not False, 12, ignoring=[WebDriverException])

    def click(text):
        def once_loaded():
            target = firefox.find_element(By.XPATH, f"//*[self::button or self::label][normalize-space()='{text}']")
            return firefox.execute_script("return document.readyState") == "complete" and target.click()

        soon(once_loaded)

    def shows(text):
        soon(lambda: text in firefox.find_element(By.TAG_NAME, "main").text)

    add_user(api.store)
    firefox.get(f"{api.url}/new")
    for name, value in (("name", "anna"), ("password", PASSWORD)):
        firefox.find_element(By.NAME, name).send_keys(value)
    click("Sign in")
    click("Record")
    shows("0:02")
    click("Pause")
    click("Resume")
    shows("0:07")
    firefox.refresh()
    click("Use this recording")
    firefox.find_element(By.NAME, "patient_ref").send_keys("p-7")
    click("Italiano")
    click("Avvia lo screening")
    shows("Analisi della registrazione")
    address = f"/v1/screenings/{firefox.current_url[-36:]}"
    audio = decode([io.BytesIO(client.get(f"{address}/audio/0").content)], max_s=60)
    assert (audio.seconds > 4, audio.samples.any(), audio.warnings) == (True, True, [])

    api.finish(result())
    click("English")
    click("I agree with the outcome")
    click("Save review")
    shows("Agreed with the outcome")
    assert client.get(address).json()["patient_ref"] == "p-7"

    pitches = np.repeat([1500, 500, 1500], np.array([19, 2, 9]) * 16_000)
    wma = encode(0.2 * np.sin(np.cumsum(2 * np.pi * pitches / 16_000)), format="asf", codec="wmav2")
    answer = result(logits=[1], patient_turns=[(19.5, 20.5)])
    firefox.get(api.url + page_of(screened(api, client, answer, wma)))
    firefox.execute_script(f"({HEAR})()")
    click("Show the whole transcript (automatic, so it may have errors)")
    click("Segment 1")
    soon(
        lambda: firefox.execute_script(
            "const a = document.querySelector('audio'); return a.paused && a.currentTime > 20"
        )
    )
    heard = firefox.execute_script("return heard")
    assert heard and heard == pytest.approx([500] * len(heard), abs=60)
