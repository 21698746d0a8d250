"""Every page is accessible and fits a tablet and a phone, and a result prints."""

import re
from itertools import product

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import page_of
from tests.support.commands import command_line
from tests.support.portal import activate_model, add_user, result, screened
from voxscreen.app.wording import LANGUAGES
from voxscreen.store.followup import MAX_NOTE

# Text that leaves its cell or button, and words that are broken in the middle. Over 24 letters is no word.
SQUEEZED = """() => {
  const found = [...document.querySelectorAll("th, td, button, li")]
    .filter((each) => each.clientWidth && each.scrollWidth > each.clientWidth + 1).map((each) => each.innerText);
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    for (const word of text.parentElement.closest(".unseen, .skip") ? [] : text.data.matchAll(/\\p{L}+/gu)) {
      const range = new Range();
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      if (word[0].length <= 24 && range.getClientRects().length > 1) found.push(word[0]);
    }
  }
  return found;
}"""


def crowded(api, client, model):
    """Three hours, with all the warnings that can come at once, and the longest reference and note."""
    codes = LANGUAGES["en"]["warning"].keys() - {"noise_left_out", "clinician_not_heard", "clinician_voice_unusable"}
    warnings = [{"code": code, "message": "The speech is only 17 dB above the noise."} for code in sorted(codes)]
    voices = [
        {"id": str(number), "turns": [(0, 9)], "speech_seconds": 9, "role": role, "name": "Room 1" if number else None}
        for number, role in enumerate(("patient", "clinician"))
    ]
    answer = result("negative", model, [number % 7 - 4 for number in range(360)], warnings=warnings, voices=voices)
    address = screened(api, client, answer, forced=True, patient_ref="W" * 200)
    note = ("Wakes early.\n" * MAX_NOTE)[:MAX_NOTE]
    client.put(f"{address}/review", json={"decision": "override", "assessment": "positive", "note": note})
    client.put(f"{address}/confirmation", json={"diagnosis": "depression", "phq9": 16})
    client.put(f"{address}/consent")
    return page_of(address)


def test_every_page_passes_axe_and_fits_a_tablet_and_a_phone(api, client, page, tmp_path, location):
    demo = page_of(screened(api, client, result("demo_only"), patient_ref="p"))
    model = activate_model(api.store, tmp_path / "bundle", beats_chance=False)
    client.put("/v1/clinic", json={"prevalence": 0.1})
    positive, _ = (page_of(screened(api, client, result(model=model), patient_ref="p", age="50")) for _ in range(2))
    client.put(f"/v1{positive}/confirmation", json={"diagnosis": "depression"})
    voices = [{"id": "1", "turns": [(0, 9)], "speech_seconds": 9, "words": "Well"}]
    others = [screened(api, client, result("unscorable"), voices=each) for each in ([], voices)]
    paths = [
        "/sign-in",
        "/",
        "/new",
        "/settings",
        "/corpus",
        "/access",
        "/audit",
        "/models/active",
        "/screenings/unknown",
    ]
    paths.append(
        page_of(screened(api, client, result("collected"), patient_ref="c", consent="true", sex="male", age="70"))
    )
    paths += [crowded(api, client, model), demo, positive, f"{positive}/history"]
    paths += map(page_of, [*others, client.submit(b"audio")])
    add_user(api.store, "maria.rossi@ospedale.example.org")
    api.client("Ospedale di Comunità Sant'Anna")
    command_line(location)("users", "add", "anna", "--clinic", "Ospedale di Comunità Sant'Anna")
    page.set_viewport_size({"width": 768, "height": 1024})
    page.context.add_cookies([{"name": "language", "value": "it", "url": api.url}])  # its words are the longer
    for path in paths:
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        found = Axe().run(page)
        assert not found.violations_count, path + found.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= 768, path
    page.set_viewport_size({"width": 360, "height": 740})
    for language, path in product(LANGUAGES, paths):
        page.context.add_cookies([{"name": "language", "value": language, "url": api.url}])
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        assert (page.evaluate("document.documentElement.scrollWidth"), page.evaluate(SQUEEZED)) == (360, []), path


def test_a_result_prints_on_one_page_with_its_title_and_marks_and_without_its_words(api, client, page, tmp_path):
    client.put("/v1/clinic", json={"prevalence": 0.1})
    page.context.add_cookies([{"name": "language", "value": "it", "url": api.url}])
    answer = result(
        model=activate_model(api.store, tmp_path / "bundle"), warnings=[{"code": "some_noise", "message": ""}]
    )
    address = screened(api, client, answer, forced=True, patient_ref="PT-0300", consent="true", phq9="16", sex="male")
    client.put(f"{address}/review", json={"decision": "override", "assessment": "negative", "note": "One.\nTwo."})
    page.goto(page_of(address))
    page.get_by_role("checkbox").first.check()
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1, paper
    page.emulate_media(media="print")
    expect(page.locator("p.on-paper")).to_have_text(re.compile(r"depressione.* Stampato: .*20\d\d"))
    assert page.locator("p.note").inner_text() == "One.\nTwo."
    expect(page.get_by_text("MODELLO NON VALIDATO.")).to_be_visible()
    expect(page.get_by_text("Words 30 <b>")).to_be_hidden()


def test_the_api_reference_shows_without_the_internet(visitor):
    visitor.goto("/docs")
    visitor.get_by_text("Create Screening").click()
    expect(visitor.get_by_text("Your own reference for the patient")).to_be_visible()
