import pytest
import torch

from voxscreen import demo
from voxscreen.models.audio.decode import decode
from voxscreen.models.whisper.checkpoint import read_checkpoint
from voxscreen.models.whisper.mel import WINDOW_SAMPLES, LogMel
from voxscreen.spec import SAMPLE_RATE, Pretrained, Spec


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="session")
def tiny_spec():
    tiny = Pretrained(name="openai/whisper-tiny")
    return Spec(language="en", whisper_model=tiny, text_model=Pretrained(name="unused"))


@pytest.fixture(scope="session")
def checkpoint(tiny_spec):
    return read_checkpoint(tiny_spec.whisper_model)


@pytest.fixture(scope="session")
def listen():
    """Return the float32 samples of a file."""

    def samples_of(path):
        with path.open("rb") as file:
            return decode([file], max_s=600).samples.astype("float32")

    return samples_of


@pytest.fixture(scope="session")
def sample(listen):
    return listen(demo.SAMPLE)


@pytest.fixture(scope="session")
def windows(sample):
    """Of different lengths, so that their transcripts end at different steps."""
    return [sample[:WINDOW_SAMPLES], sample[: 4 * SAMPLE_RATE], sample[-10 * SAMPLE_RATE :]]


@pytest.fixture(scope="session")
def mels(checkpoint, windows):
    return LogMel(checkpoint.n_mels)(windows)
