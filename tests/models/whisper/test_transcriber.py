import re

import jiwer
import numpy as np
import pytest
import torch

from voxscreen.errors import BadInput
from voxscreen.models.whisper.mel import WINDOW_SAMPLES, LogMel
from voxscreen.models.whisper.portable import PortableEngine
from voxscreen.models.whisper.transcriber import Transcriber
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE

SETTINGS = ScoringSettings(device="cpu", batch_size=2)


@pytest.fixture(scope="module")
def transcriber(tiny_spec):
    return Transcriber(tiny_spec, SETTINGS)


@pytest.fixture(scope="module")
def portable(checkpoint):
    return PortableEngine(checkpoint, SETTINGS)


@pytest.fixture(scope="module")
def opening(transcriber, windows):
    return transcriber.transcribe([windows[1]], [3.5])[0]


def words(text):
    return re.findall(r"[\w']+", text.lower())


def silence(seconds):
    return np.zeros(seconds * SAMPLE_RATE, np.float32)


def test_one_pass_gives_text_language_and_the_states_of_the_unpadded_frames(opening, portable, mels):
    assert len(words(opening.text)) > 5
    assert opening.languages["en"] > 0.9
    assert sum(opening.languages.values()) == pytest.approx(1, abs=1e-3)
    states = portable.encode(mels[1:2])[0, : 4 * 50]
    torch.testing.assert_close(opening.states, torch.cat([states.mean(0), states.std(0, correction=0)]))


def test_pieces_keep_their_order_across_batches_and_windows(transcriber, windows, opening):
    long = np.concatenate([windows[2], silence(10), windows[1], silence(16)])
    first, second, third = transcriber.transcribe([windows[1], long, windows[2]], [3.5, 12, 8])
    assert first.text == opening.text
    assert torch.equal(first.states, opening.states)
    assert jiwer.wer(" ".join(words(f"{third.text} {opening.text}")), " ".join(words(second.text))) < 0.15


def test_listening_alone_gives_the_states_of_a_transcription(transcriber, sample, windows):
    pieces = [windows[1], sample[: WINDOW_SAMPLES + SAMPLE_RATE]]
    for piece, found in zip(pieces, transcriber.transcribe(pieces, [3.5, 28]), strict=True):
        torch.testing.assert_close(transcriber.listen(piece), found.states)


def test_a_silent_window_adds_neither_words_nor_a_language(transcriber, windows, opening):
    (found,) = transcriber.transcribe([np.concatenate([windows[1], silence(56)])], [3.5])
    assert found.text == opening.text
    assert found.languages["en"] > 0.9


def test_what_whisper_writes_for_silence_is_dropped(transcriber, portable, checkpoint):
    (tokens,), _ = portable.decode(portable.encode(LogMel(80)([silence(30)])), checkpoint.task("en", 224))
    assert tokens
    assert transcriber.transcribe([silence(30)], [0])[0].text == ""


def test_a_real_loop_is_removed_and_the_words_before_it_stay(transcriber, portable, checkpoint, windows, opening):
    """A fragment of a word, played over and over, sets whisper-tiny off."""
    fragments = [windows[1][start:][: SAMPLE_RATE * 2 // 5] for start in range(0, 3 * SAMPLE_RATE, SAMPLE_RATE // 2)]
    stutters = [np.concatenate([windows[1], np.tile(fragment, 12)]) for fragment in fragments]
    tokens, _ = portable.decode(portable.encode(LogMel(80)(stutters)), checkpoint.task("en", 224))
    longest = max(range(len(stutters)), key=lambda row: len(tokens[row]))
    assert len(words(checkpoint.tokenizer.decode(tokens[longest]))) > 60
    kept = words(transcriber.transcribe([stutters[longest]], [8.8])[0].text)
    assert len(kept) < 25
    assert kept[:8] == words(opening.text)[:8]


def test_an_actor_who_repeats_two_sentences_is_not_a_loop(transcriber, listen, shared):
    (found,) = transcriber.transcribe([listen(shared / "voices/actors/a02.opus")[:WINDOW_SAMPLES]], [25])
    assert words(found.text).count("door") >= 10


def test_no_pieces_give_no_transcriptions(transcriber):
    assert transcriber.transcribe([], []) == []


def test_an_unknown_language_is_refused_with_the_known_ones(tiny_spec):
    with pytest.raises(BadInput, match=r"'italian'.* it,"):
        Transcriber(tiny_spec.model_copy(update={"language": "italian"}), SETTINGS)
