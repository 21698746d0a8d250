import numpy as np
import pytest

from tests.models.whisper.support import slowed
from tests.support.speech import silence
from voxscreen.models.whisper.omissions import is_complete, says_more, seems_short

# The start of the sample takes about as long to say as each of these.
SENTENCES = {
    "en": "I have not slept well this week, and I am tired for most of the day.",
    "zh": "我这个星期一直没有睡好白天大部分时间都觉得很累",
    "ja": "今週はずっとよく眠れなくて、昼間もほとんど疲れています。",
    "th": "สัปดาห์นี้ฉันนอนไม่ค่อยหลับและรู้สึกเหนื่อยเกือบตลอดทั้งวันเลย",
}


@pytest.mark.parametrize("tempo", [1, 0.6])
@pytest.mark.parametrize("text", SENTENCES.values(), ids=SENTENCES)
def test_half_of_a_sentence_seems_short_and_all_of_it_does_not_at_any_pace(text, tempo, windows):
    window, speech_s = slowed(windows[1], tempo), 3.5 / tempo
    assert not seems_short(text, window, speech_s)
    assert seems_short(text[: len(text) // 2], window, speech_s)


def test_a_word_for_much_voice_seems_short_even_if_no_syllable_stands_out():
    assert seems_short("The", np.random.default_rng(0).normal(0, 0.1, len(silence(30))), 25)


def test_punctuation_is_not_text(windows):
    assert seems_short("The" + " ..." * 30, windows[1], 3.5)


@pytest.mark.parametrize("text", ["", "No."])
def test_a_moment_of_voice_needs_no_words(text, windows):
    assert not seems_short(text, windows[1], 2)
    assert is_complete([text, ""], [1, 1])


def test_other_spellings_and_a_stray_phrase_are_not_more_words():
    text = SENTENCES["en"]
    assert not says_more(text.replace("tired", "retired"), text)
    assert not says_more("No. Thank you.", "No.")
    assert says_more(text, text[: len(text) // 2])


@pytest.mark.parametrize("text", SENTENCES.values(), ids=SENTENCES)
def test_slow_parts_are_complete_unless_many_have_next_to_no_text(text):
    assert is_complete([text] * 4, [10] * 4)
    assert is_complete([text, text, text, text[:3]], [7] * 4)
    assert not is_complete([text, text[:3]], [7] * 2)
