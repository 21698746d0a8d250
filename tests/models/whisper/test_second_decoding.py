"""The transcriber on speech of which Whisper's first decoding loses words."""

from unittest.mock import patch

import pytest
import torch

from tests.models.whisper.support import slowed
from voxscreen.models.whisper import engines, transcriber
from voxscreen.models.whisper.arithmetic import Arithmetic
from voxscreen.models.whisper.mel import WINDOW_SAMPLES
from voxscreen.models.whisper.portable import PortableEngine
from voxscreen.models.whisper.transcriber import Transcriber
from voxscreen.settings import ScoringSettings

SETTINGS = ScoringSettings(device="cpu")


@pytest.fixture(scope="module")
def tiny(tiny_spec):
    return Transcriber(tiny_spec, SETTINGS)


def decoded_once(tiny, piece, speech_s):
    with patch.object(transcriber, "seems_short", return_value=False):
        return tiny.transcribe([piece], [speech_s])[0]


def stopping_early(tiny, share):
    """Keep `share` of the next batch's tokens. Whether Whisper itself stops early turns on a processor's rounding."""
    decode, shares = tiny._engine.decode, iter([share])

    def shortened(states, task):
        (rows, languages), kept = decode(states, task), next(shares, 1)
        return [row[: round(kept * len(row))] for row in rows], languages

    return patch.object(tiny._engine, "decode", shortened)


@pytest.mark.parametrize("arithmetic", [None, Arithmetic(torch.device("cpu"), torch.float32)], ids=["portable", "fast"])
def test_lost_words_come_back_and_nothing_else_changes(arithmetic, tiny_spec, windows):
    with patch.object(engines, "_fast_arithmetic", return_value=arithmetic):
        tiny = Transcriber(tiny_spec, SETTINGS)
    whole = decoded_once(tiny, windows[0], 26)
    with stopping_early(tiny, 0.45):
        (found,) = tiny.transcribe([windows[0]], [26])
    assert len(found.text.split()) == pytest.approx(len(whole.text.split()), rel=0.2)
    assert found.complete
    assert found.languages == whole.languages
    assert torch.equal(found.states, whole.states)


def test_the_second_decoding_does_not_depend_on_the_batch(tiny, windows):
    with stopping_early(tiny, 0):
        (alone,) = tiny.transcribe([windows[2]], [8])
    with stopping_early(tiny, 0):
        _, in_company = tiny.transcribe(windows[1:], [3.5, 8])
    assert in_company.text == alone.text != ""


def test_ordinary_speech_is_encoded_once(tiny, windows):
    with patch.object(PortableEngine, "encode", autospec=True, side_effect=PortableEngine.encode) as encode:
        found = tiny.transcribe(windows, [26, 3.5, 8])
    assert encode.call_count == 1
    assert all(each.complete for each in found)


def test_slow_speech_keeps_its_text_even_if_it_is_decoded_twice(tiny, windows):
    slow = slowed(windows[2], 0.5)
    with patch.object(transcriber, "seems_short", return_value=True):
        (found,) = tiny.transcribe([slow], [16])
    assert found.text == decoded_once(tiny, slow, 16).text
    assert found.complete


@pytest.mark.parametrize(("speech_s", "complete"), [(26, False), (2, True)])
def test_much_voice_that_twice_gives_one_word_is_incomplete(speech_s, complete, tiny_spec, windows):
    terse = Transcriber(tiny_spec.model_copy(update={"max_tokens": 1}), SETTINGS)
    assert terse.transcribe([windows[0]], [speech_s])[0].complete == complete


def test_a_reader_whose_segment_became_one_word_keeps_most_of_them(tiny, listen, shared):
    segment = listen(shared / "voices/readers/2609.opus")[WINDOW_SAMPLES : 2 * WINDOW_SAMPLES]
    (found,) = tiny.transcribe([segment], [25])
    assert len(found.text.split()) > 63 / 2  # large-v3-turbo hears 63
    assert found.complete


def test_an_actors_repeated_sentences_are_all_written(tiny, listen, shared):
    (found,) = tiny.transcribe([listen(shared / "voices/actors/a03.opus")[:WINDOW_SAMPLES]], [24])
    assert found.text.count("door") >= 10
