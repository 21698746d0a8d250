import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxscreen.models.whisper.guard import spoken

REAL = "Last week I went to see my sister, who lives by the sea."


@pytest.mark.parametrize("invented", ["you", "Siamo a fare il mio tempo.", "Sottotitoli a cura di QTSS"])
def test_nothing_is_said_without_a_voice(invented):
    assert spoken(invented, 0.1, finished=True) == ""


@pytest.mark.parametrize(
    ("text", "speech_s"),
    [
        ("I do not want to talk about it. " * 14, 24),
        ("No, no, no, no, no, no. I never said that.", 3),
        ("Non lo so, non lo so, non lo so.", 1.5),
        ("我不知道。" * 15, 15),
        ("I work in an office in the middle of town.", 1.3),
    ],
)
def test_a_person_may_repeat_themselves_or_hurry(text, speech_s):
    assert spoken(text, speech_s, finished=True) == text.strip()


@pytest.mark.parametrize(
    ("before", "loop"),
    [
        (REAL, " I don't know."),
        (REAL, " We walked by the sea."),  # it ends as the real words do
        (REAL, " Yes. No, I did not."),
        ("Well, no, no, no, no. And then", " we went"),
        ("今天天气很好。", "谢谢观看。"),
    ],
)
@pytest.mark.parametrize("cut_short", [0, 3])
def test_a_loop_that_never_ends_is_said_once_and_costs_nothing_before_it(before, loop, cut_short):
    text = before + loop * 12 + loop[:cut_short] + "\ufffd"
    assert spoken(text, 25, finished=False) == before + loop


@pytest.mark.parametrize(("loop", "times", "speech_s"), [(" Thank you.", 12, 5), (" la", 40, 28), (" Oh,", 19, 4.5)])
def test_a_loop_that_ends_costs_nothing_around_it(loop, times, speech_s):
    assert spoken(f"{REAL}{loop * times} That was all.", speech_s, finished=True) == f"{REAL}{loop} That was all."


def test_only_the_longest_repetition_goes_if_the_rest_fits():
    said = "I tried it. I tried it. It did not help."
    assert spoken(said + " Thank you very much." * 9, 3, finished=True) == f"{said} Thank you very much."


@pytest.mark.parametrize(
    "invented",
    [
        " Thank you all for watching this video and see you in the next one. Please subscribe to my channel.",
        "".join(f" That is the end of chapter number {number}." for number in range(20)),
    ],
)
def test_more_than_the_voice_had_time_for_is_cut_after_the_real_words(invented):
    assert spoken(REAL + invented, 3.5, finished=True) == REAL


def test_a_transcript_that_is_only_cut_short_is_kept():
    assert spoken(f"{REAL} We took a", 20, finished=False) == f"{REAL} We took a"


@given(
    st.lists(st.tuples(st.text("ab .,\n谢", max_size=12), st.integers(1, 25)), max_size=5),
    st.floats(0, 30),
    st.booleans(),
)
def test_the_guard_only_removes_and_leaves_what_could_be_said(parts, speech_s, finished):
    text = "".join(part * times for part, times in parts)
    kept = spoken(text, speech_s, finished=finished)
    remaining = iter(text)
    assert all(character in remaining for character in kept)
    assert len(kept) <= 30 * (speech_s + 0.5) + 1
