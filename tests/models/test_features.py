import librosa
import numpy as np
import pytest
import torch
import transformers

from tests.support.speech import speak
from voxscreen.errors import BadInput
from voxscreen.models.features.descriptors import describe_prosody, describe_wording
from voxscreen.models.features.extractor import FeatureExtractor
from voxscreen.models.features.mel import LogMel
from voxscreen.models.pretrained import fetch
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, Pretrained, Spec

MINILM = Pretrained(name="sentence-transformers/all-MiniLM-L6-v2")
SPEC = Spec(language="en", whisper_model=Pretrained(name="openai/whisper-tiny"), text_model=MINILM)
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
STATES = torch.zeros(4)


def extractor(**changes):
    return FeatureExtractor(SPEC.model_copy(update=changes), ScoringSettings(device="cpu"))


@pytest.fixture(scope="module")
def reader():
    return extractor(modality="text")


@pytest.mark.parametrize(("n_fft", "hop_length", "n_mels"), [(4096, 512, 128), (2048, 256, 192), (2048, 1024, 128)])
def test_mel_features_equal_librosas(n_fft, hop_length, n_mels):
    samples = np.pad(speak(8), (0, SAMPLE_RATE))
    sizes = {"n_fft": n_fft, "hop_length": hop_length, "n_mels": n_mels}
    level = librosa.power_to_db(librosa.feature.melspectrogram(y=samples, sr=SAMPLE_RATE, **sizes), ref=np.max)
    expected = np.vstack([level, librosa.feature.delta(level), librosa.feature.delta(level, order=2)]).T
    np.testing.assert_allclose(LogMel(SPEC.model_copy(update=sizes))(torch.tensor(samples)), expected, atol=0.01)


def test_a_short_piece_is_padded_and_a_loud_neighbour_does_not_change_it():
    quiet, loud = speak(8)[: 8 * SAMPLE_RATE] / 1000, speak(8, seed=1)
    listener = extractor(modality="audio")
    (alone,) = listener.extract([quiet], [""], [STATES])
    assert (alone.audio.shape, alone.audio_frames, alone.text) == ((938, 384), 251, None)
    assert torch.equal(listener.extract([loud, quiet], ["", ""], [STATES] * 2)[1].audio, alone.audio)


def test_a_text_does_not_depend_on_its_batch(reader):
    (alone,) = reader.extract(None, ["I sleep badly."], None)
    batched = reader.extract(None, ["A much longer sentence than the other one.", "I sleep badly.", ""], None)
    torch.testing.assert_close(batched[1].text, alone.text, atol=1e-4, rtol=0)
    torch.testing.assert_close(batched[1].pooled, alone.pooled, atol=1e-4, rtol=0)
    assert len(batched[2].text) == 2


def test_a_text_longer_than_the_model_reads_is_not_cut_off(reader):
    long, short = reader.extract(None, ["word " * 600, "word"], None)
    assert (len(long.text), len(short.text)) == (604, 3)


@pytest.mark.parametrize("kind", ["Wav2Vec2", "Hubert"])
def test_audio_models_give_fifty_states_a_second(kind, tmp_path):
    convolutions = {"conv_dim": (8,) * 7, "num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
    config = getattr(transformers, f"{kind}Config")(**TINY, **convolutions)
    getattr(transformers, f"{kind}ForCTC")(config).save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    listener = extractor(modality="audio", segment_s=4, audio_model=Pretrained(name=str(tmp_path)))
    (found,) = listener.extract([speak(8)[: 2 * SAMPLE_RATE]], [""], [STATES])
    assert (found.audio.shape, found.audio_frames) == ((199, 16), 100)


def test_xlm_roberta_reads_up_to_its_last_position(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(MINILM))
    tokenizer.save_pretrained(tmp_path)
    config = transformers.XLMRobertaConfig(vocab_size=len(tokenizer), **TINY, max_position_embeddings=514)
    transformers.XLMRobertaForMaskedLM(config).save_pretrained(tmp_path)
    (found,) = extractor(modality="text", text_model=Pretrained(name=str(tmp_path))).extract(None, ["a " * 600], None)
    assert found.text.shape == (604, 16)


def test_a_model_of_the_wrong_kind_is_refused():
    with pytest.raises(BadInput, match="does not fit"):
        extractor(modality="audio", audio_model=MINILM).extract([speak(8)], [""], [STATES])


@pytest.mark.parametrize("hz", [90, 220])
def test_prosody_finds_the_pitch_whatever_the_gain(hz):
    time = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    voice = sum(np.sin(2 * np.pi * hz * harmonic * time) / harmonic for harmonic in range(1, 9)).astype(np.float32)
    for gain in (1, 0.01):
        assert 2 ** (describe_prosody(gain * voice)[0] / 12) == pytest.approx(hz, rel=0.02)


@pytest.mark.parametrize("length", [0, 100, SAMPLE_RATE])
def test_silence_and_no_words_are_described_without_nan(length):
    assert np.isfinite(describe_prosody(np.zeros(length, np.float32))).all()
    assert np.isfinite(describe_wording("." * length, 1, any_script=True)).all()


def test_the_rate_of_speech_does_not_fall_in_a_short_last_segment():
    short, full = (describe_wording("one two " * count, count / 40, any_script=True) for count in (10, 40))
    assert short[0] == full[0]
